"""The headline numbers, their bootstrap errors, and their shifts under other choices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nimrod_ml.analysis.measurement import Measurement
from nimrod_ml.core.records import Array, Curve, Estimate
from nimrod_ml.core.resampling import spread
from nimrod_ml.observables.caloric import CaloricCurve, possible_orders
from nimrod_ml.observables.heat_capacity import HeatCapacity, heat_capacity
from nimrod_ml.results.record import InTemperature
from nimrod_ml.results.uncertainty import QUANTITIES, Variation
from nimrod_ml.transition.confusion import threshold_grid
from nimrod_ml.transition.controls import minima
from nimrod_ml.transition.finder import Transition
from nimrod_ml.transition.ideal import CountTable
from nimrod_ml.transition.sample import Sample

FROM_STORED_EVENTS = ("polynomial order", "threshold grid")
_FEWEST_THRESHOLDS = 7


@dataclass(frozen=True)
class Headline:
    """The numbers for one choice of polynomial and grid. A section that is left out gives None."""

    measurement: Measurement
    caloric: CaloricCurve | None
    thresholds: int
    replicates: Array

    @classmethod
    def of(cls, measurement: Measurement) -> "Headline":
        """With the choices of the config."""
        config = measurement.config
        wanted = "caloric" in config.analysis.sections
        caloric = measurement.caloric(config.caloric) if wanted else None
        return cls(measurement, caloric, config.confusion.thresholds, measurement.replicates)

    @property
    def transition(self) -> Transition | None:
        wanted = "transition" in self.measurement.config.analysis.sections
        return self.measurement.transition if wanted else None

    @cached_property
    def t_ap(self) -> Array:
        """Each event's apparent temperature; NaN where the caloric fit gives none."""
        control = self.measurement.partitions.control
        if self.caloric is None:
            return np.full(len(control), np.nan)
        return self.caloric.event_temperatures(control, self.measurement.temperature_keys)

    @cached_property
    def heat_capacity(self) -> HeatCapacity | None:
        if self.caloric is None:
            return None
        measurement = self.measurement
        temperatures = measurement.thermometers.temperature("d", measurement.replicates)
        return heat_capacity(self.caloric, temperatures)

    def in_temperature(self) -> InTemperature | None:
        """The finder's answer, carried through the caloric curve."""
        found = self.transition
        if found is None or self.caloric is None or self.heat_capacity is None:
            return None
        peaks = [self.caloric.measured_at(Estimate(peak.value, peak.error)) for peak in found.peaks]
        curve, capacity = found.fisher_information, self.heat_capacity.curve
        information, error = (np.interp(capacity.x, curve.x, y) for y in (curve.y, curve.error))
        error = np.hypot(error * capacity.y**2, 2 * information * capacity.y * capacity.error)
        temperature = self.caloric.temperature_at(capacity.x)
        return InTemperature(Curve(temperature, information * capacity.y**2, error), peaks)

    def _minima(self, sample: Sample) -> Array:
        grid = threshold_grid(sample, self.thresholds)
        table = CountTable(sample, self.measurement.cells, grid)
        return minima(grid, table.accuracy(self.replicates))

    def _accuracy_minima(self) -> dict[str, Estimate]:
        measurement, caloric = self.measurement, self.caloric
        in_ex = self._minima(measurement.features)
        found = {"minimum_ex_per_a": Estimate(float(in_ex[0]), float(spread(in_ex)))}
        if caloric and caloric.fit:
            # A replicate moves both the minimum along the T axis and that axis itself.
            place = np.clip(in_ex[0], *caloric.fitted_range)
            fits = caloric.refitted(measurement.thermometers.temperature("d", self.replicates))
            axis = np.array([fit(place) for fit in fits])
            in_t = self._minima(measurement.features.along(self.t_ap)) + axis - axis[0]
            found["minimum_t_ap"] = Estimate(float(in_t[0]), float(spread(in_t)))
        return found

    def estimates(self) -> dict[str, Estimate]:
        """By the keys of `QUANTITIES`."""
        found = dict.fromkeys(QUANTITIES, Estimate())
        if "confusion" in self.measurement.config.analysis.sections:
            found |= self._accuracy_minima()
        if self.heat_capacity:
            found["heat_capacity_ex_per_a"] = self.heat_capacity.ex_per_a
            found["heat_capacity_t"] = self.heat_capacity.temperature
        if self.transition and self.transition.peaks:
            strongest = self.transition.peaks[0]
            found["transition_ex_per_a"] = peak = Estimate(strongest.value, strongest.error)
            found["transition_t"] = self.caloric.measured_at(peak) if self.caloric else Estimate()
        return found

    def as_variation(self, source: str, setting: str) -> Variation:
        """These numbers, without their bootstrap, as those of a choice made differently."""
        estimates = replace(self, replicates=self.replicates[:1]).estimates()
        values = {name: estimate.value for name, estimate in estimates.items()}
        return Variation(
            source, setting, values, self.transition.verdict if self.transition else ""
        )

    def variations(self) -> Iterator[Variation]:
        """With no new reduction: the polynomial's order, and the number of thresholds."""
        measurement, config, caloric = self.measurement, self.measurement.config, self.caloric
        if caloric and caloric.fit:
            for order in possible_orders(caloric.points):
                if abs(order - caloric.fit.order) == 1:
                    other = measurement.caloric(config.caloric.model_copy(update={"order": order}))
                    varied = replace(self, caloric=other)
                    yield varied.as_variation(FROM_STORED_EVENTS[0], f"caloric.order={order}")
        if "confusion" in config.analysis.sections:
            for number in (max(_FEWEST_THRESHOLDS, self.thresholds // 2), 2 * self.thresholds):
                varied = replace(self, thresholds=number)
                yield varied.as_variation(FROM_STORED_EVENTS[1], f"confusion.thresholds={number}")
