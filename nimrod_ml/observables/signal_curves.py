"""The fragment signals against the sorting variable, and where each would put a transition."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nimrod_ml.core.records import Array, Curve, Estimate, Numbers, ratio
from nimrod_ml.core.resampling import resample, spread
from nimrod_ml.observables import partitions
from nimrod_ml.observables.signals import SIGNALS, Partitions, Signal, axis_labels

MIN_BIN_EVENTS = 30
_SURVIVING_SHARE = 0.9  # of the bootstrap replicates, which must also point somewhere
_PEAK_SIGNIFICANCE = 3  # standard errors by which a peak must stand above both its sides
_ROWS_AT_ONCE = 100_000
_CAMPI_CELL = 0.1  # points closer than this in both logarithms are drawn as one


@dataclass(frozen=True)
class Campi:
    """Where events lie in Campi's plane, and their share."""

    log_s2: Numbers
    log_zmax: Numbers
    share: Numbers


@dataclass(frozen=True)
class Signals:
    curves: dict[str, Curve]
    markers: dict[str, Estimate]
    """The place that each signal points to; none if it has no stable one inside the range."""
    campi: Campi
    labels: dict[str, str]
    """Of each curve's axis."""
    titles: dict[str, str]
    """Of each marker."""


def measure_signals(
    rows: Partitions, table: Any, x: Array, replicates: Array, signals: tuple[Signal, ...] = SIGNALS
) -> Signals:
    """Measure each signal in each bin.

    Parameters
    ----------
    table
        The sparse weight [group · bins + bin, row of `rows`].
    x
        Each bin's mean of the sorting variable; NaN for a bin to leave out.
    replicates
        Group weights, the first row being the sample itself.
    """
    table, used = table.tocsc(), np.isfinite(x)

    def totals(sums: Array) -> Array:
        return resample(replicates, sums.reshape(replicates.shape[1], len(x), -1)[:, used])

    def summed(signal: Signal) -> Array:
        blocks = (slice(i, i + _ROWS_AT_ONCE) for i in range(0, len(rows.zm), _ROWS_AT_ONCE))
        terms = ((own, signal.terms(replace(rows, zm=rows.zm[own]))) for own in blocks)
        return np.asarray(sum(table[:, own] @ values.astype(float) for own, values in terms))

    weight, curves, markers = totals(table.sum(axis=1)), {}, {}
    for signal in signals:
        at, values = x[used], signal.from_means(totals(summed(signal)) / weight)
        if signal.is_slope:
            at, values = (at[1:] + at[:-1]) / 2, np.diff(values) / np.diff(at)
        known = np.isfinite(values[0])
        curves[signal.name] = Curve(at[known], values[0, known], spread(values)[known])
        if signal.points_to is not None:
            markers[signal.name] = _marker(at[known], values[:, known], signal.points_to)
    titles = {signal.name: signal.title or signal.name for signal in signals}
    campi = _campi(rows, table.sum(axis=0))
    return Signals(curves, markers, campi, axis_labels(signals, rows.charges), titles)


def _crossing(x: Array, y: Array, level: float) -> float:
    """Where y first passes through `level`, in the direction in which it runs overall."""
    above = y >= level if y[0] >= y[-1] else y < level
    for step in np.flatnonzero(above[:-1] & ~above[1:]):
        return float(
            x[step] + (x[step + 1] - x[step]) * (level - y[step]) / (y[step + 1] - y[step])
        )
    return np.nan


def _marker(x: Array, replicated: Array, rule: str | float) -> Estimate:
    def place(y: Array) -> float:
        if not isinstance(rule, str):
            return _crossing(x, y, rule)
        top = int(np.argmax(y if rule == "maximum" else -y))
        if not 0 < top < len(y) - 1:
            return np.nan
        bend, slope, _ = np.polyfit(x[top - 1 : top + 2], y[top - 1 : top + 2], 2)
        return float(-slope / (2 * bend)) if bend else np.nan

    if len(x) < 3:
        return Estimate()
    if isinstance(rule, str):
        # A peak must stand clear of the noise on both sides.
        signed = replicated if rule == "maximum" else -replicated
        top = int(signed[0].argmax())
        drops = signed[:, top, None] - signed
        clear = drops[0] > _PEAK_SIGNIFICANCE * spread(drops)
        if not (clear[:top].any() and clear[top:].any()):
            return Estimate()
    places = np.array([place(y) for y in replicated])
    if np.isnan(places[0]) or np.isfinite(places).mean() < _SURVIVING_SHARE:
        return Estimate()
    return Estimate(float(places[0]), float(spread(places)))


def _campi(rows: Partitions, weight: Array) -> Campi:
    step = max(1, len(weight) // _ROWS_AT_ONCE)
    rows, weight = replace(rows, zm=rows.zm[::step]), weight[::step]
    s2 = rows.scaled(
        ratio(partitions.campi_moment(rows.zm, 2), partitions.campi_moment(rows.zm, 1))
    )
    broken = np.isfinite(s2) & (weight > 0)
    points = np.log([s2[broken], rows.scaled(partitions.largest_charge(rows.zm))[broken]])
    cell = np.unique(np.rint(points / _CAMPI_CELL), axis=1, return_inverse=True)[1].ravel()
    share = np.bincount(cell, weight[broken])
    log_s2, log_zmax = (np.bincount(cell, weight[broken] * values) / share for values in points)
    return Campi(log_s2, log_zmax, share / weight.sum())
