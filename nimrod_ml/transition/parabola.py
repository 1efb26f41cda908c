"""The vertex of a confusion curve, by an iminuit fit to five points."""

import math
from dataclasses import dataclass

import numpy as np
from iminuit import Minuit

from nimrod_ml.core.records import Array, Estimate, Number, Numbers

POINTS = 5


@dataclass(frozen=True)
class Vertex:
    """The fit of accuracy = height + curvature · (threshold − value)²."""

    value: Number
    error: Number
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

    @property
    def position(self) -> float:
        """The vertex if it can be trusted, and else the extreme point."""
        return self.value if self.valid else self.extreme_point

    def __str__(self) -> str:
        if self.valid:
            return str(Estimate(self.value, self.error))
        flags = {
            "converged": self.converged,
            "convex": self.convex,
            "inside its points": self.inside,
        }
        failed = next(name for name, passed in flags.items() if not passed)
        return f"invalid (not {failed}); the lowest point is at {self.extreme_point:.3g}"


def fit_vertex(
    x: Array, y: Array, error: Array, rule: str = "neighbours", around: int | None = None
) -> Vertex:
    """Fit the lowest point and its neighbours, the five lowest, or a maximum at `around`."""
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

    minuit = Minuit(chi2, np.array([y[centre], 0.0, 0.0]))
    minuit.errors, minuit.tol = 1 / weight.mean(), 1e-4
    constant, slope, bend = minuit.migrad().values
    value = error_of_value = height = math.nan
    if minuit.valid and bend != 0:
        offset = -slope / (2 * bend)
        gradient = np.array([0, -1 / (2 * bend), -offset / bend]) * scale
        value, height = x[centre] + offset * scale, constant + slope * offset / 2
        error_of_value = math.sqrt(gradient @ np.array(minuit.hesse().covariance) @ gradient)
    flags = (
        bool(minuit.valid),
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
