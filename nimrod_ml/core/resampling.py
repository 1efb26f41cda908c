"""The event bootstrap, at a cost that does not grow with the number of events.

Events are dealt into groups, those with one parent together. Every statistic is built from sums
per group, so a replicate is only a new set of group weights.
"""

import warnings

import numpy as np

from nimrod_ml.core.records import Array

GROUPS = 120  # even, for two cross-fitting folds; a multiple of three, for the test split
IS_TEST_GROUP = np.arange(GROUPS) % 3 == 0


def replicate_weights(replicates: int, seed: int) -> Array:
    """Group weights: row 0 is the sample itself, the others Bayesian-bootstrap replicates."""
    weights = np.random.default_rng([seed, GROUPS]).exponential(size=(replicates + 1, GROUPS))
    weights[0] = 1
    return np.asarray(weights / weights.mean(axis=1, keepdims=True))


def resample(weights: Array, group_sums: Array) -> Array:
    """Totals for each replicate, from sums whose first axis is the group."""
    return np.tensordot(weights, group_sums, axes=1)


def spread(replicated: Array) -> Array:
    """The standard error of row 0, from the other rows; NaN where none has a value."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.nanstd(replicated[1:], axis=0, ddof=1))


def quantiles(values: Array, weights: Array, levels: Array | list[float]) -> Array:
    """Weighted quantiles, from evenly spaced events where the sample is very large."""
    step = max(1, len(values) // 200_000)
    return np.asarray(
        np.quantile(values[::step], levels, weights=weights[::step], method="inverted_cdf")
    )


def binned_moments(x: Array, ys: list[Array], weight: Array) -> list[Array]:
    """Mean and standard deviation of x and of each y, in up to 40 bins of 500 events or more."""
    order = np.argsort(x)[: np.isfinite(x).sum()]
    bins = int(np.clip(len(order) // 500, min(5, len(order)), 40))
    where, own = np.arange(len(order)) * bins // len(order), weight[order]
    moments = []
    for values in (x, *ys):
        mean = np.bincount(where, own * values[order]) / np.bincount(where, own)
        squares = np.bincount(where, own * (values[order] - mean[where]) ** 2)
        moments += [mean, np.sqrt(squares / np.bincount(where, own))]
    return moments
