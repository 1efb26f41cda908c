"""The confusion scan, as Wang et al. (2020) apply it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from nimrod_ml.config.analysis import Confusion
from nimrod_ml.config.loading import validated
from nimrod_ml.core.records import Array, Number, Numbers
from nimrod_ml.core.resampling import GROUPS, drawn_by_weight, replicate_weights, spread
from nimrod_ml.errors import InputError
from nimrod_ml.transition.ideal import CountTable, below_and_above, voting_cells
from nimrod_ml.transition.parabola import POINTS, Vertex, resampled_vertex
from nimrod_ml.transition.sample import Sample
from nimrod_ml.transition.user_arrays import make_sample

if TYPE_CHECKING:
    from nimrod_ml.networks.classifiers import Classifiers

ESTIMATOR_NAME = "accuracy minimum (the paper's limiting-temperature estimator)"
_MAX_TRAINING_ROWS, _MAX_TRAINING_VALUES = 60_000, 12_000_000
_REPLICATES = 100


@dataclass(frozen=True)
class Scan:
    """Test accuracy against the proposed threshold."""

    thresholds: Numbers
    accuracy: Numbers
    error: Numbers
    """The standard deviation over the test runs."""
    optimal: Numbers
    """The ideal classifier, on the same test events."""
    optimal_is_exact: bool
    baseline: Numbers
    """max(p, 1 − p): what is reached without looking at the features."""
    median: Number
    minimum: Vertex
    shape: Literal["V", "W"]
    maximum: Vertex | None
    """The central peak of a W."""
    network: str
    training_steps: int
    converged: bool | None = None
    """Whether the posterior had settled; None if there is none, or older results do not say."""

    def __str__(self) -> str:
        peak = f"; central maximum {self.maximum.position:.4g}" if self.maximum else ""
        if np.isfinite(self.minimum.other_dip):
            peak = f", and as low at {self.minimum.other_dip:.4g}{peak}"
        gap = 100 * np.max(self.optimal - self.accuracy)
        return (
            f"{self.shape} shape; {ESTIMATOR_NAME} {self.minimum}{peak}; sample median "
            f"{self.median:.3g}; at most {gap:.1f} points under the ideal classifier; baseline "
            f"down to {self.baseline.min():.2f}"
        )


def confusion_scan(
    features: ArrayLike,
    control: ArrayLike,
    *,
    thresholds: int | ArrayLike = 40,
    counts: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    parents: ArrayLike | None = None,
    seed: int = 0,
    **settings: Any,
) -> Scan:
    """Train Bayesian networks to tell the two sides of each threshold apart, in any system.

    The minimum of a V follows the sample, whether or not there is a transition; the central
    maximum of a W marks one. `locate_transition` answers the question directly.

    Parameters
    ----------
    features, control, counts, weights, parents, seed
        As for `locate_transition`.
    thresholds
        How many, or their values.
    settings
        Other keys of the config's ``[confusion]`` table, such as ``network="ideal"``.
    """
    sample = make_sample(features, control, counts, weights, parents, seed)
    sample.require_enough("the confusion scan")
    if isinstance(thresholds, int | np.integer):
        checked = validated(Confusion, settings | {"thresholds": int(thresholds)}, ())
        grid = threshold_grid(sample, checked.thresholds)
    else:
        grid = np.unique(np.asarray(thresholds, float))
        checked = validated(Confusion, settings | {"thresholds": len(grid)}, ())
    with threadpool_limits(1):
        return run_scans([(sample, grid)], checked, seed)[0][0]


def threshold_grid(sample: Sample, number: int) -> Array:
    """Even steps over the central 99%; for a control with few values, points between them."""
    values = sample.control_values
    if len(values) <= POINTS:
        raise InputError(f"A scan needs more than {POINTS} values of the control variable.")
    between = (values[1:] + values[:-1]) / 2
    if len(between) <= number:
        return np.asarray(between)
    grid = np.linspace(*sample.span(0.005), number)
    if len(values) <= 400:
        grid = np.unique(
            between[np.searchsorted(values[1:-1], grid + 1e-6 * np.diff(values).min())]
        )
    if len(np.unique(grid)) < POINTS:  # nearly all the events share a few values
        grid = between[np.linspace(0, len(between) - 1, number).astype(int)]
    return np.asarray(grid)


def run_scans(
    axes: Sequence[tuple[Sample, Array]], settings: Confusion, seed: int, threads: int | None = None
) -> tuple[list[Scan], Classifiers | None]:
    """Scan several controls of the same rows, training all their networks in one loop."""
    network = "shared" if settings.network == "auto" else settings.network
    classifiers = None if network == "ideal" else _train(axes, network, settings, seed, threads)
    scans, first = [], 0
    for sample, grid in axes:
        own = slice(first, first + len(grid))
        first = own.stop
        scans.append(_test(sample, grid, classifiers, own, network, settings, seed))
    return scans, classifiers


def _train(
    axes: Sequence[tuple[Sample, Array]],
    network: str,
    settings: Confusion,
    seed: int,
    threads: int | None,
) -> Classifiers:
    from nimrod_ml.networks.runtime import start_tensorflow

    start_tensorflow(threads)
    from nimrod_ml.networks.classifiers import train_classifiers

    rows = axes[0][0].rows
    most = min(_MAX_TRAINING_ROWS, _MAX_TRAINING_VALUES // rows.shape[1])
    used, factor = axes[0][0].row_factors(most)
    below, above = [], []
    for sample, grid in axes:
        training = sample.where(~sample.is_test)
        interval = np.searchsorted(grid, training.control, side="right")
        table = training.table(interval, len(grid) + 1)[:, used].toarray().T * factor[:, None]
        # In units of independent events, since their number sets the weight of the prior.
        sides = below_and_above(table * training.effective_events / training.weight.sum())
        below.append(sides[0].astype(np.float32))
        above.append(sides[1].astype(np.float32))
    shared = network == "shared"
    return train_classifiers(rows[used], np.hstack(below), np.hstack(above), shared, settings, seed)


def _test_events(sample: Sample, settings: Confusion, seed: int) -> Array:
    """Entries [run, event], drawn by weight from the held-out third; none twice while they last."""
    pool = np.flatnonzero(sample.is_test)
    drawn = drawn_by_weight(sample.weight[pool], settings.test_runs * settings.test_events, seed)
    return np.asarray(pool[drawn].reshape(settings.test_runs, -1))


def _test(
    sample: Sample,
    grid: Array,
    classifiers: Classifiers | None,
    own: slice,
    network: str,
    settings: Confusion,
    seed: int,
) -> Scan:
    cells = voting_cells(sample)
    table = CountTable(sample, cells, grid)
    entries, votes = _test_events(sample, settings, seed), table.votes()
    runs, ideal, share = [], np.zeros(len(grid)), np.zeros(len(grid))
    right, tested = np.zeros((GROUPS, len(grid))), np.zeros(GROUPS)
    distinct = [np.unique(sample.row[events]) for events in entries]
    if classifiers is not None:
        drawn = classifiers.drawn_logits(sample.rows, distinct, own, seed)
    for run, events in enumerate(entries):
        rows, truth = sample.row[events], sample.control[events, None] >= grid
        calls = voted = votes[cells.of_row[rows]]
        if classifiers is not None:
            calls = next(drawn)[np.searchsorted(distinct[run], rows)] > 0
        member = csr_array(
            (np.ones(len(events), np.float32), (sample.group[events], np.arange(len(events)))),
            shape=(GROUPS, len(events)),
        )
        right, tested = right + member @ (calls == truth), tested + member.sum(axis=1)
        runs.append((calls == truth).mean(axis=0))
        ideal += (voted == truth).sum(axis=0)
        share += truth.sum(axis=0)
    error = np.std(runs, axis=0, ddof=1)
    # A replicate has other test events, and other training events; for those the votes stand in.
    replicates = replicate_weights(_REPLICATES, seed)
    retrained = table.retrained(replicates)
    curves = replicates @ right / (replicates @ tested)[:, None] + (retrained - retrained[0])
    peak = _central_peak(table.accuracy(replicates[:31]))
    return Scan(
        thresholds=grid,
        accuracy=curves[0],
        error=error,
        optimal=ideal / entries.size,
        optimal_is_exact=cells.exact,
        baseline=np.maximum(share, entries.size - share) / entries.size,
        median=float(sample.quantiles([0.5])[0]),
        minimum=resampled_vertex(grid, curves, error, settings.parabola),
        shape="V" if peak is None else "W",
        maximum=None if peak is None else resampled_vertex(grid, curves, error, around=peak),
        network=network,
        training_steps=0 if classifiers is None else classifiers.steps,
        converged=None if classifiers is None else classifiers.converged,
    )


def _central_peak(ideal: Array) -> int | None:
    """The inner maximum of the ideal curve of all events, if it is no accident."""
    curve = ideal[0]
    dips = np.maximum(np.minimum.accumulate(curve), np.minimum.accumulate(curve[::-1])[::-1])
    top = int(np.argmax(curve - dips))
    return top if curve[top] - dips[top] > max(0.005, 4 * spread(ideal)[top]) else None
