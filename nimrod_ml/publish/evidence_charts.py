"""The figures that say whether to believe the result."""

import math
from dataclasses import replace

import numpy as np

from nimrod_ml.core.records import Curve
from nimrod_ml.publish.charts import EX, EX_LABEL, Chart, Mark, Panel, Series, from_curve
from nimrod_ml.publish.paper_charts import SPECIES_LABELS, baseline_series, ideal_series, scan_panel
from nimrod_ml.results.analysis import Results
from nimrod_ml.results.summary import markers

_SIGNAL_LABELS = {
    "zmax": r"$\langle Z_\mathrm{max}\rangle$",
    "zmax_variance": r"Var($Z_\mathrm{max}$)/$\langle Z_\mathrm{max}\rangle$",
    "imf_multiplicity": "IMF multiplicity",
    "multiplicity_derivative": rf"d$M$/d({EX}) (1/MeV)",
    "gamma2": r"Campi $\gamma_2$",
    "fisher_tau": r"Fisher $\tau$",
    "zipf": r"Zipf exponent $\lambda$",
    "entropy": "Information entropy (nats)",
    "bimodality": "Bimodality",
}
_OBSERVABLES = {
    "ex_per_a": EX,
    "first_component": "First principal component",
    "zmax": r"$Z_\mathrm{max}$",
    "multiplicity": "Multiplicity",
    "imf_multiplicity": "IMF multiplicity",
    "bimodality": "Bimodality",
    "gamma2": r"Campi $\gamma_2$",
}


def _information_panel(x_label: str, curve: Curve, onset: float, peaks: list[float]) -> Panel:
    marks = [Mark("Significant peak", peak) for peak in peaks if math.isfinite(peak)]
    if onset > curve.x[0]:
        marks.append(Mark("Onset of decay", curve.x[0], end=onset))
    # The onset can be a thousand times higher than the tail.
    top = 2 * max(np.nanmax(curve.y + curve.error), 1e-6)
    limits = (min(max(np.nanquantile(curve.y, 0.1) / 4, top / 1e5), top / 30), top)
    series = [from_curve("Fisher information, with its 1σ band", curve, "band")]
    return Panel(
        x_label, "Fisher information (1/MeV$^2$)", series, marks, y_limits=limits, log_y=True
    )


def fisher_information(results: Results) -> Chart:
    """The transition finder's curve, against Ex/A and against T."""
    found, in_t = results.transition, results.transition_in_temperature
    peaks = [peak.value for peak in found.peaks]
    panels = [_information_panel(EX_LABEL, found.fisher_information, found.ignore_below, peaks)]
    if np.isfinite(in_t.fisher_information.y).sum() > 1:
        capacity = results.heat_capacity.curve
        # The onset is a stretch of T only if the caloric curve rises all through it.
        rises = np.isfinite(capacity.y[capacity.x < found.ignore_below]).all()
        onset = float(results.caloric.temperature_at(found.ignore_below)) if rises else math.nan
        peaks = [peak.value for peak in in_t.peaks]
        panels.append(_information_panel("$T$ (MeV)", in_t.fisher_information, onset, peaks))
    caption = (
        "How fast the partitions change, whatever the population of the sample. The verdict, "
        f"'{found.verdict}', is taken against Ex/A. Against T the curve is multiplied by (dE/dT)², "
        "so a plateau of the caloric curve shows there as a peak."
    )
    return Chart(caption, panels)


def controls(results: Results) -> Chart:
    """Shuffled labels, reweighted samples and other grids."""
    own, scan = results.controls, results.confusion["ex_per_a"]
    shuffled = [
        ideal_series(scan),
        from_curve("With shuffled labels", own.shuffled, "band"),
    ]
    windows = [
        from_curve("Accuracy minimum", own.windows),
        Series("Minimum = median", own.windows.x, own.windows.x, style="line"),
    ]
    y_label, middle = f"Minimum in {EX_LABEL}", own.grids.y.mean()
    reach = max(1.0, 1.3 * np.max(np.abs(own.grids.y - middle) + own.grids.error))
    panels = [
        Panel(
            f"Threshold in {EX_LABEL}",
            "Test accuracy",
            shuffled,
            [Mark("Sample median", scan.median)],
            "Shuffled labels",
        ),
        Panel(f"Median {EX_LABEL}", y_label, windows, title=f"Reweighted: slope {own.slope}"),
        Panel(
            "Number of thresholds",
            y_label,
            [from_curve("Accuracy minimum", own.grids)],
            title="Other grids",
            y_limits=(middle - reach, middle + reach),
        ),
    ]
    caption = (
        "Controls on the accuracy minimum. A V remains when there is nothing to learn; and a slope "
        "near 1 under reweighting means that the minimum follows the sample."
    )
    return Chart(caption, panels, columns=3)


def heat_capacity(results: Results) -> Chart | None:
    """Eq. 3 of the paper."""
    peak = results.heat_capacity
    if np.isfinite(peak.curve.y).sum() < 2:
        return None
    marks = [Mark(f"Peak, at $T$ = {peak.temperature} MeV", peak.ex_per_a.value)] * peak.reported
    series = [from_curve("From the caloric polynomial", peak.curve, "band")]
    panel = Panel(EX_LABEL, rf"Heat capacity d({EX})/d$T$", series, marks, y_limits=(0, None))
    outcome = "A peak is reported" if peak.reported else "No peak is reported"
    return Chart(
        f"The heat capacity, where the caloric curve clearly rises. {outcome}: {peak.reason}.",
        [panel],
    )


def thermometers(results: Results) -> Chart | None:
    """Quadrupole and Albergo temperatures."""
    panels = []
    for kind in ("quadrupole", "Albergo"):
        series = [
            from_curve(SPECIES_LABELS.get(probe := name.split()[1], probe), curve)
            for name, curve in results.thermometers.items()
            if name.startswith(kind) and len(curve.x)
        ]
        panels += [Panel(EX_LABEL, "$T$ (MeV)", series, title=kind.capitalize())] * bool(series)
    caption = "Apparent temperatures, with no correction for secondary decay, barriers or recoil."
    return Chart(caption, panels) if panels else None


def signals(results: Results) -> Chart:
    """The classical observables."""
    own, panels = results.signals, []
    for name, label in _SIGNAL_LABELS.items():
        place = own.markers[name].value if name in own.markers else math.nan
        marks = [Mark("Where the signal points", place)] * math.isfinite(place)
        panels.append(
            Panel(
                EX_LABEL, label, [from_curve("Mean, with bootstrap error", own.curves[name])], marks
            )
        )
    return Chart("The classical fragment signals.", panels, columns=3)


def campi(results: Results) -> Chart:
    """Campi's plot."""
    own = results.signals.campi
    series = Series(
        "Area shows the share of events", own.log_s2, own.log_zmax, style="bubbles", size=own.share
    )
    panel = Panel("ln $S_2$", r"ln $Z_\mathrm{max}$", [series])
    return Chart("Campi's plot. S₂ is ΣZ²/ΣZ over all fragments but the largest.", [panel])


def estimates(results: Results) -> Chart:
    """Every estimate of the transition on one axis."""
    found = markers(results)
    rows = [m.name + ("" if math.isfinite(m.ex_per_a.value) else ": none") for m in found]
    rows = [row.replace("γ₂", r"$\gamma_2$").replace("Zmax", r"$Z_\mathrm{max}$") for row in rows]
    series = []
    for label, flag in (
        ("Absent in GEMINI++, which has no transition", False),
        ("Also seen in GEMINI++", True),
    ):
        own = [
            (m.ex_per_a.value, row, m.ex_per_a.error)
            for row, m in enumerate(found)
            if m.also_without_transition == flag
        ]
        x, y, error = np.array(own).T
        series.append(Series(label, x, y, x_error=error))
    scan = results.confusion["ex_per_a"]
    ends = [0, *scan.thresholds, *(m.ex_per_a.value + m.ex_per_a.error for m in found)]
    limits = (np.nanmin(ends), np.nanmax(ends) + 0.5)
    panel = Panel(
        EX_LABEL, "", series, [Mark("Sample median", scan.median)], x_limits=limits, rows=rows
    )
    caption = (
        "Every estimate of where the transition lies. Those that GEMINI++ also gives cannot by "
        "themselves show a transition, for that model has none."
    )
    return Chart(caption, [panel], wide=True)


def latent_meaning(results: Results) -> Chart:
    """What the latent variable is, and how stable."""
    latent, scan = results.latent, results.confusion["ex_per_a"]
    values = np.array([latent.correlations[name] for name in _OBSERVABLES])
    related = Series("Latent variable", values, np.arange(len(values)))
    sizes = list(dict.fromkeys(training.layers for training in latent.trainings))
    agreement = np.array([(t.agreement, sizes.index(t.layers)) for t in latent.trainings]).T
    alone = [
        from_curve("Latent variable", latent.scan_from),
        ideal_series(scan),
        baseline_series(scan),
    ]
    panels = [
        Panel(
            "Rank correlation with the latent variable",
            "",
            [related],
            title="Other observables",
            x_limits=(-1.1, 1.1),
            rows=list(_OBSERVABLES.values()),
        ),
        Panel(
            "Rank correlation with the network kept",
            "",
            [Series("Latent variable", *agreement)],
            title="Restarts and other sizes",
            x_limits=(min(0.9, np.nanmin([*agreement[0], 1]) - 0.02), 1.005),
            rows=[f"Layers {first}, {second}" for first, second in sizes],
        ),
        Panel(
            f"Threshold in {EX_LABEL}",
            "Test accuracy",
            alone,
            [Mark("Sample median", scan.median)],
            "The latent variable as the only input",
        ),
    ]
    if latent.scan_along:
        along = scan_panel(
            latent.scan_along, "Threshold in the latent variable", with_minimum=False
        )
        panels.append(replace(along, title="The latent variable as the label"))
    caption = (
        "What the latent variable is. As a label it is a function of the input, so a scan along it "
        "is perfect everywhere and can locate nothing."
    )
    return Chart(caption, panels)


def partitions(results: Results) -> Chart:
    """The commonest partitions, in the order of their latent value."""
    own = results.latent.partitions
    x, y, share = np.array([(p.latent, row, p.share) for row, p in enumerate(own)]).T
    rows = [p.name if len(p.name) <= 22 else p.name[:20].rpartition("+")[0] + "+…" for p in own]
    series = Series("Area shows the share of events", x, y, style="bubbles", size=share)
    panel = Panel("Latent variable", "Charge partition", [series], rows=rows)
    return Chart(
        "The commonest partitions in latent order; 1×4 stands for four fragments of Z = 1.", [panel]
    )
