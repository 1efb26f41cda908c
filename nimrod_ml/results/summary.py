"""The results in plain words, for the terminal, the notebook and the report."""

import html
import math
from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.records import Estimate
from nimrod_ml.results.analysis import Results
from nimrod_ml.transition.confusion import ESTIMATOR_NAME

AXES = {"ex_per_a": "Ex/A", "t_ap": "T_ap"}
SIGNAL_NAMES = {
    "zmax_variance": "Zmax variance, peak",
    "imf_multiplicity": "IMF multiplicity, peak",
    "multiplicity_derivative": "Multiplicity derivative, peak",
    "gamma2": "Campi γ₂, peak",
    "entropy": "Information entropy, peak",
    "fisher_tau": "Fisher τ, minimum",
    "zipf": "Zipf exponent = 1",
    "bimodality": "Bimodality = 0",
}
# Measured on GEMINI++ decays of 27Mg, which have no transition; a test holds this list to it.
ALSO_WITHOUT_TRANSITION = {"accuracy_minimum", *SIGNAL_NAMES}


@dataclass(frozen=True)
class Marker:
    """One estimate of where the transition lies."""

    name: str
    ex_per_a: Estimate
    temperature: Estimate
    also_without_transition: bool


def markers(results: Results) -> list[Marker]:
    """Every estimate, those that have no value included."""
    errors, peak = results.uncertainties.statistical, results.heat_capacity

    def minimum(axis: str) -> Estimate:
        scan = results.confusion.get(axis)
        if scan is None or not scan.minimum.valid:
            return Estimate()
        return Estimate(
            scan.minimum.value, max(scan.minimum.error, errors[f"minimum_{axis}"].error)
        )

    places = {
        "fisher": (
            "Fisher information, peak",
            errors["transition_ex_per_a"],
            errors["transition_t"],
        ),
        "heat_capacity": ("Heat capacity, peak", peak.ex_per_a, peak.temperature),
        "accuracy_minimum": (
            "Accuracy minimum (the paper's)",
            minimum("ex_per_a"),
            minimum("t_ap"),
        ),
    }
    for key, place in results.signals.markers.items():
        places[key] = (SIGNAL_NAMES[key], place, results.caloric.measured_at(place))
    return [Marker(*row, key in ALSO_WITHOUT_TRANSITION) for key, row in places.items()]


def _verdict(results: Results) -> list[str]:
    found, temperatures = results.transition, results.transition_in_temperature.peaks
    if found.verdict == "localised":
        places = "; and at ".join(
            f"Ex/A = {Estimate(peak.value, peak.error)} MeV ({peak.significance:.1f}σ"
            + (f", T = {t} MeV)" if math.isfinite(t.value) else ")")
            for peak, t in zip(found.peaks, temperatures, strict=True)
        )
        text = (
            f"Localised: the charge partitions change rapidly at {places}. That is a rapid change "
            "in the partitions; by itself it is no proof of a phase transition."
        )
    elif found.verdict == "gradual":
        text = (
            "Gradual: the charge partitions change with Ex/A, but no place stands out. That does "
            "not rule a transition out: in a small nucleus, or at this resolution in Ex/A, one "
            "can look this smooth."
        )
    else:
        text = "No dependence: the charge partitions do not change measurably with Ex/A."
    if math.isnan(found.ignore_below) or found.verdict == "no-dependence":
        return [text]
    onset = ", ".join(f"{peak.value:.1f}" for peak in found.ignored_peaks)
    opening = (
        f"Below Ex/A = {found.ignore_below:.1f} MeV the largest fragment still holds most of the "
        f"charge. Rapid change there{f' (at {onset} MeV)' if onset else ''} is the opening of "
        "decay channels, which every model shows, and is not counted as a transition."
    )
    return [text, opening]


def _minimum(results: Results) -> str:
    scan, controls = results.confusion["ex_per_a"], results.controls
    place = f"is at Ex/A = {scan.minimum}"
    if not scan.minimum.valid:
        place = f"has no valid parabola; the lowest point is at {scan.minimum.extreme_point:.2f}"
    bootstrap = results.uncertainties.statistical["minimum_ex_per_a"].error
    text = (
        f"The {ESTIMATOR_NAME} {place} MeV (resampling the events moves it by {bootstrap:.2f}), "
        f"and the sample median is at {scan.median:.2f} MeV. "
    )
    moves = f"it moves by {controls.slope} MeV for each MeV that the median is moved"
    if controls.follows_sample:
        return (
            text
            + f"The minimum is following the sample: {moves}, so it does not locate a transition."
        )
    return text + f"The minimum stays largely in place when the sample is reweighted: {moves}."


def conclusions(results: Results) -> list[str]:
    """What a referee should be told, most important first."""
    peak, lines = results.heat_capacity, [*_verdict(results), _minimum(results)]
    if results.caloric.fit is None:
        lines.append(
            "There is no caloric curve, T_ap or heat capacity: too few bins hold enough deuterons "
            "of measured mass."
        )
    elif peak.reported:
        lines.append(
            f"The heat capacity peaks at Ex/A = {peak.ex_per_a} MeV, which gives the traditional "
            f"limiting temperature T = {peak.temperature} MeV."
        )
    else:
        lines.append(f"No heat-capacity peak is reported: {peak.reason}.")
    if results.caloric.fit and not results.caloric.fit.acceptable:
        lines.append("No polynomial describes the caloric curve well, so T_ap is only approximate.")
    if skipped := sum(record.skipped is not None for record in results.inputs):
        lines.append(f"{skipped} of {len(results.inputs)} input files were bad, and were skipped.")
    if results.simulated:
        lines.append("These events are simulated: the numbers describe a model, not a measurement.")
    return lines


def headline(results: Results) -> list[tuple[str, str]]:
    """The summary table."""
    events, peak = results.events, results.heat_capacity
    charge = results.config.source.charge
    rows = [
        ("Events", f"{events.selected:,} with Z = {charge}, of {events.read:,} read"),
        ("Transition finder", str(results.transition)),
    ]
    for axis, scan in results.confusion.items():
        lowest, curves = np.argmin(scan.accuracy), (scan.accuracy, scan.optimal, scan.baseline)
        rows += [
            (f"{AXES[axis]}: {ESTIMATOR_NAME}", f"{scan.minimum} MeV"),
            (f"{AXES[axis]}: sample median", f"{scan.median:.2f} MeV"),
            (
                f"{AXES[axis]}: lowest accuracy; ideal classifier and baseline there",
                "{:.3f}; {:.3f} and {:.3f}".format(*(curve[lowest] for curve in curves)),
            ),
        ]
    return [
        *rows,
        ("d(minimum)/d(median)", str(results.controls.slope)),
        ("Minimum with shuffled labels", f"{results.controls.shuffled_minimum:.2f} MeV"),
        ("Heat-capacity peak", f"T = {peak.temperature} MeV" if peak.reported else "not reported"),
        ("Rank correlation of latent and Ex/A", f"{results.latent.correlations['ex_per_a']:.2f}"),
    ]


def as_text(results: Results) -> str:
    return "\n".join([*conclusions(results), "", *(f"{k}: {v}" for k, v in headline(results))])


def as_html(results: Results) -> str:
    text = "".join(f"<p>{html.escape(line)}</p>" for line in conclusions(results))
    rows = (
        f"<tr><th>{html.escape(k)}</th><td>{html.escape(v)}</td></tr>" for k, v in headline(results)
    )
    return f"{text}<table>{''.join(rows)}</table>"
