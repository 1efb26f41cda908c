"""From the data and a reference to the verdict and the corrected results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nimrod_ml.core.records import Array, Curve, Estimate, ratio
from nimrod_ml.response.building import behind_two_detectors, build_reference
from nimrod_ml.response.corrected import corrected, scale_shift, true_scale_error
from nimrod_ml.response.experiment import Experiment
from nimrod_ml.response.folding import Fit, Fold, pilot_of
from nimrod_ml.response.observed import TITLES, Observed, equal_edges
from nimrod_ml.response.record import Agreement, Change, Corrected, ModelTest, Response, Sensitivity
from nimrod_ml.response.reference import Pilot, Reference
from nimrod_ml.response.search import WORST_FIT, search, size_of
from nimrod_ml.response.tilts import Tilts
from nimrod_ml.simulation.models import ModelSample

# χ² per degree of freedom. A step is claimed only from a better fit than "gradual" needs.
WORST_FIT_WITH_STEP = 1.6
_WORST_CORRECTED = 3.0  # up to here there are corrected results, with errors that grow with χ²
BLIND = 3.5  # spreads; a search that needs more than this everywhere has seen nothing
_FEWEST_REFERENCE_EVENTS = 1000  # selected, and counted by their weights
_SIZE_SHARE = 0.2  # of a step's size: the smooth weights take up some of it, or add to it
_PLACE_FLOOR = 0.18  # MeV per nucleon: they also shift it
_FAR_OFF, _MOST_PILOTS = 4.0, 4  # a first pilot with such a χ² per degree is followed by more
_SHOWN_BINS = 24


@dataclass(frozen=True)
class Unfolded:
    """`corrected` and `sensitivity` are None where the reference does not describe the data."""

    response: Response
    corrected: Corrected | None = None
    sensitivity: Sensitivity | None = None
    models: Sequence[ModelTest] = ()
    mixing: Curve | None = None


@dataclass(frozen=True)
class Prepared:
    """A reference that is ready for any sample of the experiments that it was made for."""

    name: str
    reference: Reference
    tilts: Tilts
    charges: range
    shift: Curve | None
    """Of the reconstructed Ex/A, behind a detector that is a little worse than described."""
    pilot: Pilot | None
    """Kept only if there are models to set in its collisions."""


def prepare(
    experiments: Sequence[Experiment], models: Sequence[ModelSample], threads: int
) -> Prepared | None:
    """Make the reference; None if hardly any of its events pass the data's selection."""
    needs_pilot = any(sample.model.at_rest for sample in models)
    models = [sample for sample in models if sample.model.has_true_excitation]
    first = build_reference(experiments, models, None, threads, 0)
    if len(first.seen) < _FEWEST_REFERENCE_EVENTS:
        return None
    data = Observed.joined([experiment.data for experiment in experiments])
    pilot = pilot_of(data, first)
    # A heavy source's events scatter little, so that few of the first ones are like the data.
    for number in range(1, _MOST_PILOTS if pilot.chi2_per_degree > _FAR_OFF else 1):
        widely = replace(pilot, narrowing=1.0)
        pilot = pilot_of(data, build_reference(experiments, models, widely, threads, number))
    reference = build_reference(experiments, models, pilot, threads, None)
    largest = max(experiments, key=lambda experiment: len(experiment.data))
    pair = behind_two_detectors(largest, pilot)
    name = " and ".join(["the simulator", *(sample.model.name for sample in models)])
    return Prepared(
        name,
        reference,
        Tilts(reference),
        largest.config.source.charges,
        scale_shift(*pair) if pair else None,
        pilot if needs_pilot else None,
    )


def _agreement(fold: Fold, fit: Fit) -> dict[str, Agreement]:
    data, seen = fold.data, fold.seen
    edges = equal_edges(data.ex_per_a, data.weight, _SHOWN_BINS)

    def summed(events: Observed, weight: Array) -> Array:
        return np.asarray(np.histogram(events.ex_per_a, edges, weights=weight.astype(float))[0])

    count, squares, fitted = (
        summed(data, data.weight),
        summed(data, data.weight**2),
        summed(seen, fit.weight),
    )
    middles, shown = (edges[1:] + edges[:-1]) / 2, count > 0
    curves = {"events": (count, np.sqrt(squares), fitted)}
    for name, values in data.numbers.items():
        mean, square = (ratio(summed(data, data.weight * values**power), count) for power in (1, 2))
        error = ratio(np.sqrt(np.abs(square - mean**2) * squares), count)
        curves[name] = mean, error, ratio(summed(seen, fit.weight * seen.numbers[name]), fitted)
    chi2 = dict(
        zip(
            fold.cells.moment_names,
            (fit.residual.reshape(fold.sums.shape) ** 2).mean(axis=0),
            strict=True,
        )
    )
    return {
        name: Agreement(
            Curve(middles[shown], mean[shown], error[shown]), model[shown], float(chi2[name])
        )
        for name, (mean, error, model) in curves.items()
        if name in chi2
    }


def _misfit(response: Response, per_degree: float, worst_allowed: float) -> str:
    """Why the reference does not describe the data; empty if it does."""
    if not per_degree <= worst_allowed:
        worst = max(response.agreement, key=lambda name: response.agreement[name].chi2)
        return (
            f"no reweighting of {response.reference} describes the data (χ² per degree of freedom "
            f"is {per_degree:.1f}, and worst for the {TITLES[worst]}). Check [detector], or give "
            "[[models]] that are closer"
        )
    if response.reference_events < _FEWEST_REFERENCE_EVENTS:
        return (
            f"too few events of {response.reference} are like the data. "
            "Give [[models]] that are closer"
        )
    return ""


def unfold(data: Observed, prepared: Prepared | None, copies: float = 1.0) -> Unfolded:
    """The whole response. `copies` is how many of the events share a parent, on average."""
    if prepared is None:
        return Unfolded(Response("inconclusive", "hardly any simulated events pass this selection"))
    fold = Fold(data, prepared.reference, prepared.tilts, copies)
    found = search(fold)
    fit, reach = found.fit, found.sensitivity
    response = Response(
        verdict="inconclusive",
        onset=found.onset,
        reference=prepared.name,
        reference_events=float(fit.weight.sum() ** 2 / (fit.weight @ fit.weight)),
        chi2=fit.chi2,
        degrees_of_freedom=fit.degrees_of_freedom,
        agreement=_agreement(fold, fit),
    )
    is_usable = not _misfit(response, fit.chi2_per_degree, _WORST_CORRECTED)
    results = corrected(fold, fit, prepared.charges, prepared.shift) if is_usable else None
    if reason := _misfit(
        response, fit.chi2_per_degree, WORST_FIT_WITH_STEP if fit.step else WORST_FIT
    ):
        return Unfolded(replace(response, reason=reason), results)
    if results is None or not len(reach.size):
        reason = "the sample spans too little of Ex/A above the onset of decay for a change to show"
        return Unfolded(replace(response, reason=reason), results)
    response = replace(response, verdict="gradual", steps=found.steps)
    if step := fit.step:
        size, error = size_of(fit, step)
        scale_error = true_scale_error(results.scale, step.place)
        place_error = np.sqrt(fit.covariance[-1, -1] + scale_error**2 + _PLACE_FLOOR**2)
        change = Change(
            Estimate(float(step.place), float(place_error)),
            Estimate(float(size), float(np.hypot(error, _SIZE_SHARE * size))),
            found.significance,
        )
        response = replace(response, verdict="localised", change=change)
    elif reach.size.min() > BLIND:
        reason = (
            "with these events and this resolution, only a step of "
            f"{reach.size.min():.1f} spreads or more could have been seen"
        )
        response = replace(response, verdict="inconclusive", reason=reason)
    return Unfolded(response, results, reach)
