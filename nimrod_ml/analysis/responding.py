"""The response for a table of selected events, where one can be made."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.progress import stage
from nimrod_ml.core.threads import thread_count
from nimrod_ml.response.observed import Observed
from nimrod_ml.response.record import Response
from nimrod_ml.response.reference import Experiment
from nimrod_ml.response.tilts import STEP_WIDTH
from nimrod_ml.response.unfolding import Prepared, Unfolded, prepare, unfold
from nimrod_ml.simulation.models import ModelSample
from nimrod_ml.source.record import Reduction
from nimrod_ml.source.selectors import selector_for
from nimrod_ml.source.table import SelectedEvents
from nimrod_ml.transition.finder import Transition
from nimrod_ml.transition.peaks import Peak

_MOST_EVENTS = 400_000  # with more, the fit's errors would be those of the reference alone
_WIDTH_AT_HALF = 1.763  # of the slope of tanh, in units of its scale


def why_no_response(events: SelectedEvents, reduction: Reduction) -> str:
    """What keeps a reference from being treated as these events were; empty if nothing does."""
    if reduction.format_version == 1:
        return "The events were reduced by nimrod-ml 0.1.0. Run `reduce` again to correct them"
    if len(events) != reduction.events.selected:
        return "Events were cut after the reduction. Put the cut in [selection] to correct them"
    return ""


def prepared_for(
    events: SelectedEvents,
    reduction: Reduction,
    config: Config,
    models: Sequence[ModelSample],
    threads: int | None,
) -> tuple[Observed, Prepared | None]:
    """The data as the response sees them, and their reference."""
    total = events["weight"].sum()
    if len(events) > _MOST_EVENTS:
        events = events.where(np.arange(len(events)) % -(-len(events) // _MOST_EVENTS) == 0)
    data = Observed.of(events, selector_for(config, 0).seeks_projectile)
    data = replace(data, weight=data.weight * total / data.weight.sum())
    reaction, velocity = events["reaction"], events["beta"]
    experiments = [
        Experiment(config, index, calibration, data.take(rows), velocity[rows])
        for index, calibration in enumerate(reduction.calibrations)
        if len(rows := np.flatnonzero(reaction == index))
    ]
    return data, prepare(experiments, models, thread_count(threads))


def respond(
    events: SelectedEvents,
    reduction: Reduction,
    config: Config,
    models: Sequence[ModelSample],
    threads: int | None,
) -> Unfolded:
    """Make the reference, fit it, and judge."""
    advance = stage("Folding a reference through the detector", 2)
    data, prepared = prepared_for(events, reduction, config, models, threads)
    advance()
    family = np.unique(events["parent"], return_counts=True)[1]
    copies = max(1.0, float(family @ family / family.sum()) * len(data) / len(events))
    unfolded = unfold(data, prepared, copies)
    advance()
    return unfolded


def at_true_level(found: Transition, response: Response) -> Transition:
    """The finder's record, with the verdict and the place that the response gives."""
    peaks = []
    if change := response.change:
        steepest = (change.size.value / (2 * STEP_WIDTH)) ** 2
        width = _WIDTH_AT_HALF * STEP_WIDTH
        peaks = [Peak(change.place.value, change.place.error, change.significance, width, steepest)]
    return replace(
        found, verdict=response.verdict, peaks=peaks, ignored_peaks=[], ignore_below=response.onset
    )
