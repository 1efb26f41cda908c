"""The vertex of a confusion curve, by an iminuit fit to five points."""

import math
from dataclasses import dataclass, replace

import numpy as np
from iminuit import Minuit
from scipy.ndimage import minimum_filter1d

from nimrod_ml.core.records import Array, Number, Numbers, Quoted
from nimrod_ml.core.resampling import central_spread, spread

POINTS = 5
_RIVAL = 2.0  # standard errors; another dip that is no higher than this could as well be the lowest


@dataclass(frozen=True)
class Vertex:
    """The fit of accuracy = height + curvature · (threshold − value)²."""

    value: Number
    """The vertex; in a scan whose parabola is not valid, the extreme point."""
    error: Number
    """In a scan, the whole statistical error, from the bootstrap."""
    valid: bool
    """The fit converged, opens the right way, and has its vertex among its own points."""
    converged: bool
    convex: bool
    inside: bool
    height: Number
    curvature: Number
    points: Numbers
    extreme_point: Number
    """The threshold with the lowest accuracy (the highest, for a maximum)."""
    systematic: Number = math.nan
    other_dip: Number = math.nan
    """Where the minimum is double: the other place that is as low, within the errors."""

    @property
    def quoted(self) -> Quoted:
        return Quoted(
            self.position, self.error if self.value == self.position else math.nan, self.systematic
        )

    @property
    def position(self) -> float:
        """The vertex if it can be trusted, and else the extreme point."""
        return self.value if self.valid else self.extreme_point

    def __str__(self) -> str:
        return f"{self.quoted}{'' if self.valid else ' (the extreme point: no parabola fits)'}"


def resampled_vertex(
    x: Array, curves: Array, error: Array, rule: str = "neighbours", around: int | None = None
) -> Vertex:
    """The vertex of ``curves[0]``, with the error that its replicates, the other rows, give.

    The fit's own error would be too small: its points share their events, and were chosen for
    being low.
    """
    is_near = np.abs(np.arange(len(x)) - (around or 0)) <= POINTS // 2
    fits = [
        fit_vertex(x, y, error, rule, is_replicate=row > 0)
        if around is None
        else fit_vertex(x, y, error, around=int((y * is_near).argmax()), is_replicate=row > 0)
        for row, y in enumerate(curves)
    ]
    places = np.array([fit.position for fit in fits])
    scatter = float(central_spread(places))
    # An extreme point stays on the grid, however little the curve moves.
    floor = 0.0 if fits[0].valid else np.median(np.diff(x)) / math.sqrt(12)
    other = _other_dip(x, curves) if around is None else math.nan
    return replace(fits[0], value=places[0], error=max(scatter, floor), other_dip=other)


def _other_dip(x: Array, curves: Array) -> float:
    y, lowest = curves[0], int(curves[0].argmin())
    dips = np.flatnonzero(y == minimum_filter1d(y, POINTS))
    dips = dips[np.abs(dips - lowest) > POINTS // 2]
    for other in dips[np.argsort(y[dips])]:
        if y[other] - y[lowest] < _RIVAL * spread(curves[:, other] - curves[:, lowest]):
            return float(x[other])
    return math.nan


def fit_vertex(
    x: Array,
    y: Array,
    error: Array,
    rule: str = "neighbours",
    around: int | None = None,
    is_replicate: bool = False,
) -> Vertex:
    """Fit the lowest point and its neighbours, the five lowest, or a maximum at `around`.

    A replicate needs no error of its own, and so no more than linear least squares.
    """
    centre = int(np.argmin(y)) if around is None else around
    first = int(np.clip(centre - POINTS // 2, 0, len(x) - POINTS))
    chosen = np.sort(np.argsort(y)[:POINTS]) if rule == "lowest" else np.arange(POINTS) + first
    scale = np.ptp(x[chosen])
    # Polynomial coefficients keep the fit linear, so a flat curve cannot send it astray.
    weight = 1 / np.maximum(error[chosen], 1e-5)
    design = np.vander((x[chosen] - x[centre]) / scale, 3, increasing=True) * weight[:, None]
    target = y[chosen] * weight

    def chi2(coefficients: Array) -> float:
        residual = design @ coefficients - target
        return float(residual @ residual)

    coefficients, converged = np.linalg.lstsq(design, target)[0], True
    covariance = np.full((3, 3), np.nan)
    if not is_replicate:
        minuit = Minuit(chi2, coefficients)
        minuit.errors, minuit.tol = 1 / weight.mean(), 1e-4
        coefficients, converged = np.array(minuit.migrad().values), bool(minuit.valid)
        covariance = np.array(minuit.hesse().covariance) if converged else covariance
    constant, slope, bend = coefficients.tolist()
    value = error_of_value = height = math.nan
    if converged and bend != 0:
        offset = -slope / (2 * bend)
        gradient = np.array([0, -1 / (2 * bend), -offset / bend]) * scale
        value, height = x[centre] + offset * scale, constant + slope * offset / 2
        error_of_value = math.sqrt(gradient @ covariance @ gradient)
    flags = (
        converged,
        bool(bend > 1e-9 if around is None else bend < -1e-9),
        bool(x[chosen[0]] <= value <= x[chosen[-1]]),
    )
    return Vertex(
        float(value),
        error_of_value,
        all(flags),
        *flags,
        float(height),
        bend / scale**2,
        x[chosen],
        float(x[centre]),
    )
