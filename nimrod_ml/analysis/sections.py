"""From the selected events to the results, a section at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version

import numpy as np
from threadpoolctl import threadpool_limits

from nimrod_ml.analysis.fragment_signals import fragment_signals, isoscaling_between
from nimrod_ml.analysis.headline import Headline
from nimrod_ml.analysis.measurement import Measurement
from nimrod_ml.analysis.network_inputs import network_sample
from nimrod_ml.analysis.parts import classes, part_config
from nimrod_ml.analysis.responding import at_true_level, respond, why_no_response
from nimrod_ml.analysis.sequential import sequential_decay
from nimrod_ml.analysis.thinning import thinned
from nimrod_ml.analysis.training import Trained, train
from nimrod_ml.config.model import Config
from nimrod_ml.core.progress import stage
from nimrod_ml.core.records import Array, Curve
from nimrod_ml.core.resampling import binned_moments, subsample
from nimrod_ml.errors import InputError, TooFewEventsError
from nimrod_ml.observables.signals import SIGNALS, Signal
from nimrod_ml.response.record import preferred
from nimrod_ml.response.unfolding import Unfolded
from nimrod_ml.results.record import RESULTS_FORMAT, EventTemperatures, Provenance, Results
from nimrod_ml.results.summary import summarised
from nimrod_ml.simulation.models import ModelSample
from nimrod_ml.source.record import CutFlow, Reduction
from nimrod_ml.source.table import SelectedEvents
from nimrod_ml.transition.confusion import Scan, threshold_grid
from nimrod_ml.transition.controls import run_controls
from nimrod_ml.version import __version__

_LIBRARIES = (
    "awkward", "hist", "iminuit", "mplhep", "numba", "numpy", "periodictable", "scipy",
    "tensorflow", "tensorflow-probability", "uproot",
)  # fmt: skip
_SHOWN_EVENTS = 4000  # in the paper's Figure 2
_CHECKED_EVENTS = 200_000  # against their true Ex/A
# Sorting by one of these sorts by the very fragments whose change is being looked for.
_FROM_THE_PARTITION = ("z_bound", "z_max", "z_2", "mult_total", "mult")


@dataclass(frozen=True)
class Analysed:
    """The results, and what else an output folder stores."""

    results: Results
    measurement: Measurement
    trained: Trained


def analyse_table(
    events: SelectedEvents,
    reduction: Reduction,
    config: Config,
    *,
    threads: int | None = None,
    signals: tuple[Signal, ...] = SIGNALS,
    warnings: Sequence[str] = (),
    models: Sequence[ModelSample] = (),
    on_the_way: Callable[[Results], None] | None = None,
) -> Analysed:
    """Work out the sections that ``config.analysis`` names.

    Parameters
    ----------
    events, reduction
        The selected events, and the record of how they were made.
    signals
        The fragment signals to measure.
    warnings
        What is already known to be wrong with the events.
    models
        The config's, for the response and the comparison.
    on_the_way
        Is given the results so far, before the response and before the networks.
    """
    split_by = config.analysis.split_by
    if split_by:
        next(events.column_chunks(split_by))  # a mistake in the name is reported before the work
    # The matrices are small: BLAS threads would only spin, and make sums depend on their number.
    with threadpool_limits(1):
        if config.wants_response and (obstacle := why_no_response(events, reduction)):
            warnings = [*warnings, f"Nothing is corrected for the detector. {obstacle}."]
        whole = _analysed(events, reduction, config, threads, signals, models, on_the_way)
        notes, parts = [*whole.results.warnings, *warnings], {}
        ends: list[Measurement] = []
        events = whole.measurement.events
        for name, keep in classes(events, config, split_by) if split_by else ():
            try:
                _require_some(keep)
                own = _analysed(
                    events.where(keep), reduction, part_config(config), threads, signals, ()
                )
                parts[name] = summarised(replace(own.results, inputs=[], fits=[]))
                ends = [*ends[:1], own.measurement]
            except (TooFewEventsError, InputError) as error:
                notes.append(f"The class {name} is left out. {error}")
        scaling = isoscaling_between(*ends) if len(ends) == 2 and whole.results.signals else None
    if scaling:
        scaling = replace(scaling, samples=(next(iter(parts)), next(reversed(parts))))
    results = replace(whole.results, warnings=notes, parts=parts, isoscaling=scaling)
    return replace(whole, results=summarised(results))


def _with_response(results: Results, unfolded: Unfolded) -> Results:
    found = results.transition
    return replace(
        results,
        transition=found and at_true_level(found, unfolded.response),
        reconstructed_transition=found,
        response=unfolded.response,
        corrected=unfolded.corrected,
        sensitivity=unfolded.sensitivity,
        models=list(unfolded.models),
        preferred_model=preferred(list(unfolded.models)),
        mixing_fraction=unfolded.mixing,
    )


def _require_some(keep: Array) -> None:
    if not keep.any():
        raise TooFewEventsError("It has no events.")


def _analysed(
    every: SelectedEvents,
    reduction: Reduction,
    config: Config,
    threads: int | None,
    signals: tuple[Signal, ...],
    models: Sequence[ModelSample],
    on_the_way: Callable[[Results], None] | None = None,
) -> Analysed:
    wanted = config.analysis.sections
    advance = stage("Measuring temperatures, signals and controls", 3)
    events = thinned(every, config)
    measurement = Measurement(events, config)
    features, replicates = measurement.features, measurement.replicates
    features.require_enough("the analysis")
    inputs = network_sample(events, features, config) if "confusion" in wanted else features
    headline = Headline.of(measurement, signals)
    advance()
    sequential = None
    if "sequential" in wanted and not why_no_response(every, reduction):
        sequential = sequential_decay(measurement, reduction, signals)
    advance()
    controls = None
    if "confusion" in wanted:
        grid = threshold_grid(features, config.confusion.thresholds)
        controls = run_controls(features, measurement.cells, grid, replicates, config.seed)
    advance()

    results = Results(
        format_version=RESULTS_FORMAT,
        seed=config.seed,
        simulated=config.simulated or reduction.config.simulated,
        events=_cut_flow(reduction.events, len(every)),
        measured_events=len(events),
        warnings=[],
        transition=headline.transition,
        transition_in_temperature=headline.in_temperature(),
        confusion={},
        controls=None,
        caloric=headline.caloric,
        heat_capacity=headline.heat_capacity,
        uncertainties=headline.uncertainties({}),
        thermometers=headline.temperatures,
        plateaus=headline.plateaus(),
        sequential=sequential,
        event_temperatures=_event_temperatures(headline, every),
        signals=fragment_signals(measurement, signals, headline.places)
        if "signals" in wanted
        else None,
        latent=None,
        calorimetry_check=_calorimetry_check(events, features.weight),
        fits=reduction.fits,
        neutron_temperature=reduction.neutron_temperature,
        config=config.shareable(),
        inputs=reduction.inputs,
        provenance=Provenance(__version__, {n: version(n) for n in _LIBRARIES}, reduction.key),
    )
    if config.wants_response and not why_no_response(every, reduction):
        if on_the_way:
            on_the_way(results)
        # Before TensorFlow is loaded, so that the two do not need their memory at once.
        results = _with_response(results, respond(events, reduction, config, models, threads))
    if on_the_way and {"latent", "confusion"} & set(wanted):
        on_the_way(results)
    trained = train(measurement, inputs, headline.t_ap, threads)
    scans = headline.with_caloric_error(trained.scans)
    results = replace(
        results,
        warnings=_warnings(headline, reduction, scans),
        confusion=scans,
        controls=controls,
        uncertainties=headline.uncertainties(scans),
        latent=trained.latent,
    )
    return Analysed(results, measurement, trained)


def _cut_flow(stored: CutFlow, analysed: int) -> CutFlow:
    """The reduction's cut flow, with a row for any events that were left out since."""
    if analysed == stored.selected:
        return stored
    cuts = stored.failed_selection | {"after the reduction": stored.selected - analysed}
    return replace(stored, selected=analysed, failed_selection=cuts)


def _warnings(headline: Headline, reduction: Reduction, scans: dict[str, Scan]) -> list[str]:
    found, measurement, caloric = reduction.warnings, headline.measurement, headline.caloric
    if caloric and caloric.fit and np.isnan(caloric.scanned_range[0]):
        found.append(
            "The caloric curve does not rise steadily with Ex/A, so one T_ap would stand for both "
            "cold and hot events. No event gets a T_ap, and nothing is scanned along it. Another "
            "caloric.thermometer, or a caloric.range in which the curve rises, may give one."
        )
    if measurement.config.confusion.tolerance and any(s.converged is False for s in scans.values()):
        found.append(
            "The networks' posterior was still changing at confusion.max_steps, so their "
            "uncertainty may be too small. Raise that limit."
        )
    if measurement.axis in _FROM_THE_PARTITION:
        found.append(
            f"{measurement.axis} is computed from the same fragments as the partition, so some "
            "change of the partition along it is built in."
        )
    return found


def _event_temperatures(headline: Headline, every: SelectedEvents) -> EventTemperatures | None:
    if headline.caloric is None:
        return None
    t_ap, control = headline.t_ap, headline.measurement.partitions.control
    number = min(len(t_ap) // 10, _SHOWN_EVENTS)
    shown = subsample(headline.measurement.partitions.weight, number)[0]
    low, high = headline.caloric.scanned_range
    energies = (chunk.astype(float) for chunk in every.column_chunks("ex_per_a"))
    inside = sum(int(np.count_nonzero((own >= low) & (own <= high))) for own in energies)
    return EventTemperatures(len(every) - inside, control[shown].round(3), t_ap[shown].round(3))


def _calorimetry_check(events: SelectedEvents, weight: Array) -> Curve | None:
    """The calorimetry's Ex/A against the true one, or against a model's that has replaced it."""
    is_replaced = "ex_calorimetry" in events.names
    if "ex_true" not in events.names and not is_replaced:
        return None
    some, weight = subsample(weight, _CHECKED_EVENTS)
    truth = events["ex_true" if "ex_true" in events.names else "ex_per_a"][some]
    measured = events["ex_calorimetry" if is_replaced else "ex_per_a"][some]
    if not np.isfinite(truth).any():
        return None
    x, _, mean, width = binned_moments(truth, [measured], weight)
    return Curve(x, mean, width)
