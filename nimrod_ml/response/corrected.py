"""Means of the fitted reference against the true Ex/A, with their errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nimrod_ml.core.records import Array, Curve, ratio
from nimrod_ml.core.resampling import quantiles, subsample
from nimrod_ml.response.folding import Fit, Fold
from nimrod_ml.response.record import Corrected, CorrectedCaloric, straight_beyond

BIN_WIDTH = 0.5  # MeV per nucleon
_FEWEST_EVENTS = 100  # of the data's, in a bin that is reported
_MOST_ROWS = 200_000  # of the reference, for the means over all sources
# What the fit's own errors miss of the dependence on the reference. Each is set so that the errors
# cover the truth for decay models that the reference has not seen (docs/validation.md).
_SCALE_FLOOR = 0.1  # MeV per nucleon
# MeV per nucleon, times the foreign charge ahead of the source over its own. Such particles can
# hardly be told from the source's first ones.
_FOREIGN_ERROR = 2.7
_TEMPERATURE_SHARE, _SPECTRUM_SHARE = 0.02, 0.05
# For each mean: such a share, and the part of the scale's error that it takes on through its slope.
OBSERVABLES = {
    "multiplicity": (0.02, 1.0), "largest": (0.02, 0.8), "helium": (0.08, 1.0),
    "imf": (0.02, 0.75), "neutrons": (0.03, 1.0),
}  # fmt: skip
# Of the sources that were not selected. Their number hangs on the true charge of those that were.
_UNSEEN_SHARE = 0.6
# Of the spread of the source's mass at one charge, for its neutrons: the data hardly fix that mass.
_MASS_SHARE = 0.35
# χ² per degree of freedom; above it, these errors grow as this power of it.
_GOOD_FIT, _GROWTH = 1.05, 2.3
_SLOPE_REACH = 0.7  # MeV per nucleon
_CORRECTION_KNOTS, _STIFFNESSES = 9, (0.1, 3.0, 1e3)  # the last is in effect a straight line
# Behind a changed detector, the scale is compared in this many parts of the sample.
_SHIFT_QUANTILES = (0.0, 1 / 3, 2 / 3, 1.0)


@dataclass(frozen=True)
class Binned:
    """Some events of the fitted reference, in bins of their true Ex/A."""

    ex_per_a: Array
    weight: Array
    derivatives: Array
    """[event, parameter], of the weights' logarithms."""
    covariance: Array
    bins: int

    @classmethod
    def of(cls, fold: Fold, fit: Fit, rows: Array) -> Binned:
        bins = int(fold.tilts.knots[-1] / BIN_WIDTH) + 1
        return cls(fold.tilts.ex_per_a[rows], *fold.true_weight(fit, rows), fit.covariance, bins)

    @cached_property
    def _bin(self) -> Array:
        return np.asarray(np.clip(self.ex_per_a / BIN_WIDTH, 0, self.bins - 1), np.intp)

    def total(self, values: Array | float = 1.0) -> Array:
        return np.bincount(self._bin, self.weight * values, self.bins)

    def error(self, terms: Array) -> Array:
        """Of each bin's Σ weight · `terms`: from the fit, and from the reference's own size."""
        weighted = (self.weight * terms).astype(np.float32)
        by_bin = csr_array((weighted, (self._bin, np.arange(len(terms)))), (self.bins, len(terms)))
        slopes = by_bin @ self.derivatives
        own = np.bincount(self._bin, weighted**2, self.bins)
        return np.asarray(np.sqrt(((slopes @ self.covariance) * slopes).sum(axis=1) + own))

    def mean(self, values: Array, per: Array | float = 1.0) -> tuple[Array, Array]:
        """Σ `values` over Σ `per` in each bin, and its error."""
        count = self.total(per)
        mean = ratio(self.total(values), count)
        return mean, ratio(self.error(values - np.nan_to_num(mean)[self._bin] * per), count)

    @cached_property
    def middles(self) -> Array:
        return ratio(self.total(self.ex_per_a), self.total())


def scale_shift(nominal: tuple[Array, Array], changed: tuple[Array, Array]) -> Curve:
    """How far the reconstructed Ex/A moves. Each sample is (true, reconstructed)."""
    edges, offsets = np.quantile(nominal[0], _SHIFT_QUANTILES), []
    for true, seen in (nominal, changed):
        part, parts = np.searchsorted(edges[1:-1], true), len(edges) - 1
        offsets.append(ratio(np.bincount(part, seen - true, parts), np.bincount(part, None, parts)))
    shift = np.nan_to_num(offsets[1] - offsets[0])
    return Curve((edges[1:] + edges[:-1]) / 2, shift, np.zeros_like(shift))


def true_scale_error(scale: Curve, ex_per_a: Array | float) -> Array:
    """The error of the true scale at a true Ex/A."""
    slope = np.ptp(scale.y) / np.ptp(scale.x)
    return np.asarray(np.interp(ex_per_a, scale.x, scale.error) / slope)


def _correction(seen: Binned, reconstructed: Array, populated: Array, scale: Curve) -> Curve:
    """The smooth, rising curve whose mean in each bin is the bin's true Ex/A."""
    low, high = quantiles(reconstructed, seen.weight, [0.01, 0.99])
    x = np.linspace(low, high, _CORRECTION_KNOTS)
    count, knots = seen.total()[populated], np.eye(len(x))
    means = np.column_stack(
        [seen.total(straight_beyond(reconstructed, x, own))[populated] / count for own in knots]
    )
    bend = np.diff(knots, 2, axis=0)
    for stiffness in _STIFFNESSES:
        y = np.linalg.solve(means.T @ means + stiffness * bend.T @ bend, means.T @ scale.x)
        if (np.diff(y) > 0).all():
            break
    return Curve(x, y, true_scale_error(scale, y))


def _steepness(x: Array, y: Array) -> Array:
    """The root mean square of the slope about each point, which is not 0 at a peak."""
    if len(x) < 3:
        return np.zeros_like(x)
    near = np.exp(-0.5 * ((x - x[:, None]) / _SLOPE_REACH) ** 2)
    slope = np.array([np.polyfit(x, y, 1, w=np.sqrt(own))[0] for own in near])
    return np.asarray(np.sqrt(near @ slope**2 / near.sum(axis=1)))


def _spread_at_one_charge(values: Array, charge: Array) -> float:
    if not len(values):
        return 0.0
    own = np.unique(charge, return_inverse=True)[1]
    return float(np.std(values - (np.bincount(own, values) / np.bincount(own))[own]))


def corrected(fold: Fold, fit: Fit, charges: range, shift: Curve | None) -> Corrected | None:
    """The results for the true `charges`; None if the data span too few bins for a scale.

    `shift` is how far the reconstructed Ex/A moves within the doubts about the detector.
    """
    truth, is_source = fold.tilts.truth, fold.tilts.is_source
    is_seen = is_source[fold.rows]
    seen = Binned.of(fold, fit, fold.rows[is_seen])
    in_events = fold.data.effective_events / fold.data.weight.sum()
    populated = seen.total() * in_events >= _FEWEST_EVENTS
    if populated.sum() < 3:
        return None
    x, (mean, error) = seen.middles[populated], seen.mean(fold.seen.ex_per_a[is_seen])
    moved = 0.0 if shift is None else np.interp(x, shift.x, shift.y)
    foreign = ratio(
        *(seen.total(truth[name][fold.rows[is_seen]]) for name in ("z_ahead", "charge"))
    )
    variance = (error**2 + (_FOREIGN_ERROR * foreign) ** 2)[populated] + moved**2 + _SCALE_FLOOR**2
    doubt = max(1.0, fit.chi2_per_degree / _GOOD_FIT) ** _GROWTH
    # After a poor fit, the correction itself may be wrong by its whole size.
    distrust = min(doubt - 1, 1.0) * (mean[populated] - x)
    scale = Curve(x, mean[populated], np.hypot(doubt * np.sqrt(variance), distrust))
    median = quantiles(seen.ex_per_a, seen.weight, [0.5])[0]
    correction = _correction(seen, fold.seen.ex_per_a[is_seen], populated, scale)
    del seen  # its derivatives are large

    rows = np.flatnonzero(is_source & np.isin(truth["charge"], charges))
    drawn, stands_for = subsample(np.ones(len(rows)), _MOST_ROWS)
    rows = rows[drawn]
    sources = Binned.of(fold, fit, rows)

    def curve(values: Array, errors: Array, share: float, of_scale: float = 1.0) -> Curve:
        """With the error that comes from the reference, and from the scale through the slope."""
        known = populated & np.isfinite(values) & (sources.total() > 0)
        x, y = sources.middles[known], values[known]
        through_scale = of_scale * _steepness(x, y) * true_scale_error(scale, x)
        return Curve(
            x, y, np.sqrt(errors[known] ** 2 + (doubt * share * y) ** 2 + through_scale**2)
        )

    squared, squared_error = sources.mean(truth["deuteron_energy2"][rows], truth["deuterons"][rows])
    temperature = np.sqrt(squared / 2)
    caloric = curve(temperature, ratio(squared_error, 4 * temperature), _TEMPERATURE_SHARE)
    # A fit that misses the means lowers all its counts, since that makes the misses smaller.
    per_mev = stands_for.max(initial=1) / BIN_WIDTH * fold.data.weight.sum() / fit.weight.sum()
    unseen = sources.total(~np.isin(rows, fold.rows))
    count_error = np.hypot(sources.error(np.ones(len(rows))), _UNSEEN_SHARE * unseen)
    means = {name: sources.mean(truth[name][rows]) for name in OBSERVABLES}
    mass_doubt = _MASS_SHARE * _spread_at_one_charge(truth["nucleons"][rows], truth["charge"][rows])
    means["neutrons"] = means["neutrons"][0], np.hypot(means["neutrons"][1], mass_doubt)
    return Corrected(
        spectrum=curve(per_mev * sources.total(), per_mev * count_error, _SPECTRUM_SHARE),
        caloric=CorrectedCaloric(caloric.x, caloric.y, caloric.error),
        observables={name: curve(*means[name], *own) for name, own in OBSERVABLES.items()},
        scale=scale,
        correction=correction,
        scale_error=float(true_scale_error(scale, median)),
    )
