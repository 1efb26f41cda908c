"""The peak of dE/dT (Eq. 3), reported only if it is not an invention of the polynomial."""

from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.records import Array, Curve, Estimate, Number, ratio
from nimrod_ml.core.resampling import spread
from nimrod_ml.observables.caloric import (
    CaloricCurve,
    PolynomialFit,
    fit_polynomial,
    possible_orders,
)

NEEDED_CHI2_GAIN = 14.0
_TOLERATED_SHIFT = 0.12  # of the fitted range
_SURVIVING_SHARE = 0.9


@dataclass(frozen=True)
class HeatCapacity:
    """The traditional limiting temperature is `temperature`."""

    reported: bool
    reason: str
    chi2_gain: Number
    """Of the fit over a quadratic, which can have no peak."""
    ex_per_a: Estimate
    temperature: Estimate
    curve: Curve
    """c̃ against Ex/A; NaN where the caloric curve does not rise significantly."""


def _flattest(fit: PolynomialFit, grid: Array) -> float:
    """Where dT/dE has its deepest inner minimum; NaN if it has none."""
    slope = fit.slope(grid)
    dips = 1 + np.flatnonzero((slope[1:-1] < slope[:-2]) & (slope[1:-1] <= slope[2:]))
    return float(grid[dips[slope[dips].argmin()]]) if len(dips) else np.nan


def heat_capacity(caloric: CaloricCurve, temperatures: Array) -> HeatCapacity:
    """Test for a peak. `temperatures` holds the bootstrap replicates of the caloric points."""
    points, none = caloric.points, Estimate()
    if caloric.fit is None:
        empty = Curve(*np.empty((3, 0)))
        return HeatCapacity(False, "there is no caloric curve", np.nan, none, none, empty)
    grid = np.linspace(points.x[0], points.x[-1], 601)
    fits = caloric.refitted(temperatures)
    slopes = np.array([fit.slope(grid[::6]) for fit in fits])
    capacity = ratio(1, np.where(slopes[0] > 2 * spread(slopes), slopes[0], 0))
    curve = Curve(grid[::6], capacity, spread(slopes) * capacity**2)

    fit, reach = caloric.fit, _TOLERATED_SHIFT * np.ptp(grid)
    bent = fit if fit.order > 2 else fit_polynomial(points, 3)
    gain = fit_polynomial(points, 2).chi2 - bent.chi2
    peaks = np.array([_flattest(replicate, grid) for replicate in fits])
    near = np.abs(peaks - peaks[0]) < reach

    def survives(keep: slice, order: int) -> bool:
        part = Curve(points.x[keep], points.y[keep], points.error[keep])
        other = fit_polynomial(part, min(order, len(part.x) - 2))
        return not other.acceptable or abs(_flattest(other, grid) - peaks[0]) < reach

    neighbours = [
        order for order in possible_orders(points) if order > 2 and abs(order - fit.order) == 1
    ]
    reason = ""
    if gain <= NEEDED_CHI2_GAIN:
        reason = f"order {bent.order} beats a quadratic by Δχ² = {gain:.1f}"
        reason += f", and {NEEDED_CHI2_GAIN:g} is needed"
    elif not fit.acceptable:
        reason = (
            f"the polynomial fits badly (χ² = {fit.chi2:.0f} for {fit.degrees_of_freedom} d.o.f.)"
        )
    elif np.isnan(peaks[0]):
        reason = "the heat capacity has no maximum inside the fitted range"
    elif not all(survives(keep, fit.order) for keep in (np.s_[1:], np.s_[:-1])):
        reason = "the peak does not survive dropping the first or the last bin"
    elif not all(survives(np.s_[:], order) for order in neighbours):
        reason = "the peak moves with the order of the polynomial"
    elif near[1:].mean() < _SURVIVING_SHARE:
        reason = f"the peak survives in only {near[1:].mean():.0%} of the bootstrap replicates"
    if reason:
        return HeatCapacity(False, reason, gain, none, none, curve)
    at_peak = np.array([replicate(peak) for replicate, peak in zip(fits, peaks, strict=True)])
    found = [Estimate(float(v[0]), float(spread(v[near]))) for v in (peaks, at_peak)]
    return HeatCapacity(True, "it passes every test", gain, found[0], found[1], curve)
