"""The results in plain words, for the terminal, the notebook and the report."""

import math
from dataclasses import dataclass, replace

import numpy as np

from nimrod_ml.core.records import Estimate
from nimrod_ml.results.record import Results
from nimrod_ml.results.response_summary import (
    model_conclusions,
    response_conclusions,
    response_rows,
)
from nimrod_ml.results.uncertainty import QUANTITIES
from nimrod_ml.transition.confusion import ESTIMATOR_NAME
from nimrod_ml.transition.finder import Transition

_SYMBOLS = {"ex_per_a": "Ex/A", "t_ap": "T_ap"}
_IN_MEV = ("ex_per_a", "t_ap", "ex_true", "e_t12")


def symbol_of(axis: str) -> str:
    """What a sentence calls a variable."""
    return _SYMBOLS.get(axis, axis)


def _amount(axis: str, value: object) -> str:
    """A value of the variable `axis`, with its unit."""
    text = f"{value:.2f}" if isinstance(value, float) else str(value)
    return f"{text} MeV" if axis in _IN_MEV else text


def _place(axis: str, value: object) -> str:
    return f"{symbol_of(axis)} = {_amount(axis, value)}"


def _level(results: Results) -> str:
    """The word for what stays at the detector level, beside results that do not."""
    return "reconstructed " if results.response else ""


def _corrected(results: Results, axis: str, value: float) -> str:
    """A reconstructed position on the true scale, as a remark."""
    if results.corrected is None or axis != "ex_per_a" or not math.isfinite(value):
        return ""
    return f", or {results.corrected.true_scale(value):.1f} MeV on the true scale"


def quantity_titles(results: Results) -> dict[str, str]:
    """What each key of ``results.uncertainties`` is called."""
    return {
        name: title.format(axis=symbol_of(results.axis))
        + (" (reconstructed)" if results.response else "")
        for name, title in QUANTITIES.items()
    }


@dataclass(frozen=True)
class Marker:
    """One estimate of where the transition lies."""

    name: str
    place: Estimate
    """In the variable that the events are sorted by."""
    temperature: Estimate
    also_without_transition: bool
    """GEMINI++ decays of 27Mg, which have no transition, give one too; a test holds this to it."""


def markers(results: Results) -> list[Marker]:
    """Every estimate of the sections that were run, those that have no value included."""
    errors, found = results.uncertainties.statistical, []

    def minimum(axis: str, key: str) -> Estimate:
        scan = results.confusion.get(axis)
        if scan is None or not scan.minimum.valid:
            return Estimate()
        return Estimate(scan.minimum.value, max(scan.minimum.error, errors[key].error))

    if results.finder:
        peak = errors["transition_ex_per_a"], errors["transition_t"]
        found.append(Marker("Fisher information, peak", *peak, False))
    if (capacity := results.heat_capacity) and results.axis == "ex_per_a":
        found.append(Marker("Heat capacity, peak", capacity.ex_per_a, capacity.temperature, False))
    if results.confusion:
        minima = minimum(results.axis, "minimum_ex_per_a"), minimum("t_ap", "minimum_t_ap")
        found.append(Marker("Accuracy minimum (the paper's)", *minima, True))
    if signals := results.signals:
        for name, place in signals.markers.items():
            temperature = results.caloric.measured_at(place) if results.caloric else Estimate()
            found.append(Marker(signals.titles[name], place, temperature, True))
    return found


def _verdict(results: Results, found: Transition) -> str:
    symbol = symbol_of(results.axis)
    if found.verdict == "gradual":
        return (
            f"Gradual: the charge partitions change with {symbol}, but no place stands out. That "
            "does not rule a transition out: in a small nucleus, or at this resolution in "
            f"{symbol}, one can look this smooth."
        )
    if found.verdict == "no-dependence":
        return f"No dependence: the charge partitions do not change measurably with {symbol}."
    places, in_temperature = [], results.transition_in_temperature
    for index, peak in enumerate(found.peaks):
        remark = f"{peak.significance:.1f}σ"
        if in_temperature and math.isfinite(in_temperature.peaks[index].value):
            remark += f", T = {in_temperature.peaks[index]} MeV"
        places.append(f"{_place(results.axis, Estimate(peak.value, peak.error))} ({remark})")
    return (
        f"Localised: the charge partitions change rapidly at {'; and at '.join(places)}. That is a "
        "rapid change in the partitions; by itself it is no proof of a phase transition."
    )


def _onset(axis: str, found: Transition) -> list[str]:
    side, edge = "Below", found.ignore_below
    if math.isnan(edge):
        side, edge = "Above", found.ignore_above
    if math.isnan(edge) or found.verdict == "no-dependence":
        return []
    peaks = ", ".join(f"{peak.value:.1f}" for peak in found.ignored_peaks)
    where = f" (at {_amount(axis, peaks)})" if peaks else ""
    return [
        (
            f"{side} {_place(axis, f'{edge:.1f}')} the largest fragment still holds most of the "
            f"charge. Rapid change there{where} is the opening of decay channels, which every "
            "model shows, and is not counted as a transition."
        )
    ]


def _minimum(results: Results) -> list[str]:
    axis, controls = results.axis, results.controls
    if controls is None:
        return []
    scan = results.confusion[axis]
    level = _level(results)
    place = (
        f"is at {level}{_place(axis, scan.minimum)}{_corrected(results, axis, scan.minimum.value)}"
    )
    if not scan.minimum.valid:
        lowest = level + _place(axis, scan.minimum.extreme_point)
        place = f"has no valid parabola; the lowest point is at {lowest}"
    bootstrap = results.uncertainties.statistical["minimum_ex_per_a"].error
    moves = f"it moves {controls.slope} times as far as the median is moved"
    judgement = f"The minimum stays largely in place when the sample is reweighted: {moves}."
    if controls.follows_sample:
        judgement = (
            f"The minimum is following the sample: {moves}, so it does not locate a transition."
        )
    return [
        (
            f"The {ESTIMATOR_NAME} {place} (resampling the events moves it by {bootstrap:.2f}), "
            f"and the sample median is at {_amount(axis, scan.median)}. {judgement}"
        )
    ]


def _caloric(results: Results) -> list[str]:
    caloric, peak = results.caloric, results.heat_capacity
    if caloric is None or peak is None:
        return []
    if results.axis != "ex_per_a":
        return [
            (
                f"The caloric curve has a point for each bin of {results.axis}, at its mean Ex/A. "
                "T_ap and the heat capacity need events sorted by Ex/A."
            )
        ]
    if caloric.fit is None:
        return [
            (
                "There is no caloric curve, T_ap or heat capacity: too few bins hold enough "
                "deuterons of measured mass."
            )
        ]
    lines = [f"No heat-capacity peak is reported: {peak.reason}."]
    if peak.reported:
        lines = [
            (
                f"The {_level(results)}heat capacity peaks at Ex/A = {peak.ex_per_a} MeV"
                f"{_corrected(results, 'ex_per_a', peak.ex_per_a.value)}, which gives the "
                f"traditional limiting temperature T = {peak.temperature} MeV."
            )
        ]
    if not caloric.fit.acceptable:
        lines.append("No polynomial describes the caloric curve well, so T_ap is only approximate.")
    return lines


def _conclusions(results: Results) -> list[str]:
    lines = []
    if results.response:
        lines += response_conclusions(results.response, results.corrected, results.sensitivity)
    elif found := results.transition:
        lines += [_verdict(results, found), *_onset(results.axis, found)]
    lines += model_conclusions(results.models, results.preferred_model)
    lines += [*_minimum(results), *_caloric(results)]
    if results.simulated:
        lines.append("These events are simulated: the numbers describe a model, not a measurement.")
    return lines


def _table(results: Results) -> dict[str, str]:
    events, charge = results.events, results.config.source.charge_label
    rows = {"Events": f"{events.selected:,} with Z = {charge}, of {events.read:,} read"}
    if results.response:
        rows |= response_rows(results.response, results.corrected, results.sensitivity)
    elif results.transition:
        rows["Transition finder"] = str(results.transition)
    for axis, scan in results.confusion.items():
        symbol, lowest = _level(results).capitalize() + symbol_of(axis), np.argmin(scan.accuracy)
        rows[f"{symbol}: {ESTIMATOR_NAME}"] = _amount(axis, scan.minimum) + _corrected(
            results, axis, scan.minimum.value
        )
        rows[f"{symbol}: sample median"] = _amount(axis, scan.median) + _corrected(
            results, axis, scan.median
        )
        rows[f"{symbol}: lowest accuracy"] = (
            f"{scan.accuracy[lowest]:.3f} (ideal {scan.optimal[lowest]:.3f}, "
            f"baseline {scan.baseline[lowest]:.3f})"
        )
    if controls := results.controls:
        rows["d(minimum)/d(median)"] = str(controls.slope)
        rows["Minimum with shuffled labels"] = _amount(results.axis, controls.shuffled_minimum)
    if peak := results.heat_capacity:
        rows["Heat-capacity peak"] = (
            f"{_level(results)}T = {peak.temperature} MeV" if peak.reported else "not reported"
        )
    if results.latent:
        correlation = results.latent.correlations[results.axis]
        rows[f"Rank correlation of latent and {symbol_of(results.axis)}"] = f"{correlation:.2f}"
    for name, part in results.parts.items():
        verdict = f"; {part.transition}" if part.transition else ""
        rows[f"Class {name}{' (reconstructed)' if results.response else ''}"] = (
            f"{part.events.selected:,} events{verdict}"
        )
    return rows


def summarised(results: Results) -> Results:
    """`results` with its `conclusions` and `summary` written from its numbers."""
    return replace(results, conclusions=_conclusions(results), summary=_table(results))
