"""The deuteron caloric curve, its polynomials, and event temperatures (Eq. 4)."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import chdtrc, ndtri

from nimrod_ml.config.analysis import Caloric
from nimrod_ml.core.draws import uniform
from nimrod_ml.core.records import Array, Curve, Estimate, Number, Numbers
from nimrod_ml.core.resampling import spread
from nimrod_ml.errors import TooFewEventsError
from nimrod_ml.observables.thermometers import Thermometers

MAX_ORDER = 6
MIN_BINS = 4
ACCEPTABLE = 0.01  # χ² probability
_WORTH_A_TERM = 4.0  # the fall in χ² that one more coefficient must bring


@dataclass(frozen=True)
class PolynomialFit:
    """Coefficients in rising powers of Ex/A."""

    coefficients: Numbers
    chi2: Number
    degrees_of_freedom: int

    @property
    def order(self) -> int:
        return len(self.coefficients) - 1

    @property
    def acceptable(self) -> bool:
        return bool(chdtrc(self.degrees_of_freedom, self.chi2) > ACCEPTABLE)

    def __call__(self, x: Array | float) -> Array:
        return np.asarray(Polynomial(self.coefficients)(x))

    def slope(self, x: Array | float) -> Array:
        return np.asarray(Polynomial(self.coefficients).deriv()(x))


def fit_polynomial(curve: Curve, order: int) -> PolynomialFit:
    """Weighted least squares."""
    fitted = Polynomial.fit(curve.x, curve.y, order, w=1 / curve.error)
    chi2 = float((((fitted(curve.x) - curve.y) / curve.error) ** 2).sum())
    coefficients = fitted.convert().coef
    padded = np.pad(coefficients, (0, order + 1 - len(coefficients)))
    return PolynomialFit(padded, chi2, len(curve.x) - order - 1)


def possible_orders(curve: Curve) -> range:
    """Those that leave two degrees of freedom."""
    return range(1, min(MAX_ORDER, len(curve.x) - 3) + 1)


def best_fit(curve: Curve) -> PolynomialFit:
    """The order that the data ask for."""
    fits = [fit_polynomial(curve, order) for order in possible_orders(curve)]
    return min(fits, key=lambda fit: fit.chi2 + _WORTH_A_TERM * fit.order)


@dataclass(frozen=True)
class CaloricCurve:
    """Laboratory-frame deuteron temperatures in MeV; empty where deuterons are too few."""

    ex_per_a: Numbers
    temperature: Numbers
    error: Numbers
    source_frame: Curve
    fit: PolynomialFit | None
    smearing: PolynomialFit | None
    """ΔT of Eq. 4."""
    fitted_range: tuple[Number, Number]

    @property
    def points(self) -> Curve:
        return Curve(self.ex_per_a, self.temperature, self.error)

    def covers(self, ex_per_a: Array | float) -> Array:
        return np.asarray((ex_per_a >= self.fitted_range[0]) & (ex_per_a <= self.fitted_range[1]))

    def temperature_at(self, ex_per_a: Array | float) -> Array:
        """The polynomial; NaN outside its range, for it is never extrapolated."""
        return np.where(self.covers(ex_per_a), self.fit(ex_per_a) if self.fit else np.nan, np.nan)

    def measured_at(self, place: Estimate) -> Estimate:
        """T at some Ex/A, between the measured points: the polynomial can miss a sudden change."""
        if not self.covers(place.value):
            return Estimate()
        around = place.value + np.array([-1, 0, 1]) * np.nan_to_num(place.error)
        low, middle, high = np.interp(around, self.ex_per_a, self.temperature)
        own = np.interp(place.value, self.ex_per_a, self.error)
        return Estimate(float(middle), float(np.hypot((high - low) / 2, own)))

    def event_temperatures(self, ex_per_a: Array, event_keys: Array) -> Array:
        """Eq. 4, with each event's own normal draw."""
        width = np.maximum(self.smearing(ex_per_a), 0) if self.smearing else 0
        return np.asarray(self.temperature_at(ex_per_a) + width * ndtri(uniform(event_keys)))

    def refitted(self, temperatures: Array) -> list[PolynomialFit]:
        """The same order fitted to each replicate of the points."""
        order = self.fit.order if self.fit else 0
        return [
            fit_polynomial(Curve(self.ex_per_a, row, self.error), order) for row in temperatures
        ]


def caloric_curve(
    thermometers: Thermometers, settings: Caloric, replicates: Array | None = None
) -> CaloricCurve:
    """Measure and fit the curve.

    Give `replicates` where events share parents: the profile's errors take them as independent,
    and are then scaled up to the bootstrap's.
    """
    points, bins = thermometers.quadrupole("d"), thermometers.usable("d")
    fit = smearing = None
    fitted_range = (np.nan, np.nan)
    if len(bins) >= MIN_BINS and (points.error > 0).all():
        if replicates is not None:
            scale = np.mean(spread(thermometers.temperature("d", replicates)) / points.error)
            points = Curve(points.x, points.y, points.error * max(1.0, scale))
        if settings.order and settings.order not in possible_orders(points):
            raise TooFewEventsError(
                f"Too few events for caloric.order = {settings.order}: {len(bins)} bins have "
                "enough deuterons. Lower it, or leave it out."
            )
        fit = fit_polynomial(points, settings.order) if settings.order else best_fit(points)
        width = points.error
        if settings.smearing == "spread":
            width = width * np.sqrt(thermometers.sums("qxy2", "d").entries[bins])
        smearing = fit_polynomial(Curve(points.x, width, width), min(2, len(bins) - 3))
        # The range ends where the deuterons of the outer bins do, which may be short of the edges.
        ex = thermometers.sums("ex", "d")
        reach = (ex.error * np.sqrt(3 * ex.entries))[bins]
        low, high = thermometers.edges[[bins[0] - 1, bins[-1]]]
        fitted_range = (max(low, points.x[0] - reach[0]), min(high, points.x[-1] + reach[-1]))
    source_frame = thermometers.quadrupole("d_source_frame")
    return CaloricCurve(points.x, points.y, points.error, source_frame, fit, smearing, fitted_range)
