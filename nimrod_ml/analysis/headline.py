"""The headline numbers, their bootstrap errors, and their shifts under other choices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nimrod_ml.analysis.guards import calorimetry_step
from nimrod_ml.analysis.measurement import Measurement
from nimrod_ml.core.records import Array, Curve, Estimate
from nimrod_ml.core.resampling import spread
from nimrod_ml.observables.caloric import (
    CaloricCurve,
    caloric_curve,
    fit_polynomial,
    possible_orders,
)
from nimrod_ml.observables.heat_capacity import (
    NEEDED_CHI2_GAIN,
    HeatCapacity,
    Plateau,
    heat_capacity,
    plateau,
)
from nimrod_ml.observables.signal_places import Place, signal_places
from nimrod_ml.observables.signals import SIGNALS, Signal
from nimrod_ml.observables.thermometers import MAX_BINS, Thermometers
from nimrod_ml.results.record import InTemperature
from nimrod_ml.results.uncertainty import Uncertainties, Variation, as_shifts, combined, keys_of
from nimrod_ml.transition.confusion import Scan, threshold_grid
from nimrod_ml.transition.controls import minima
from nimrod_ml.transition.finder import Transition
from nimrod_ml.transition.ideal import CountTable
from nimrod_ml.transition.sample import Sample

FROM_STORED_EVENTS = ("polynomial order", "threshold grid", "caloric bins", "smoothing")
_FEWEST_THRESHOLDS = 7


@dataclass(frozen=True)
class Headline:
    """The numbers for one choice of polynomial and grid. A section that is left out gives None."""

    measurement: Measurement
    caloric: CaloricCurve | None
    thresholds: int
    thermometers: Thermometers | None
    places: dict[str, Place]
    """Where the classical signals point."""

    @classmethod
    def of(cls, measurement: Measurement, signals: tuple[Signal, ...] = SIGNALS) -> Headline:
        """With the choices of the config."""
        config, caloric, thermometers, places = measurement.config, None, None, {}
        if "caloric" in config.analysis.sections:
            caloric, thermometers = measurement.caloric(config.caloric), measurement.thermometers
        if "signals" in config.analysis.sections:
            places = signal_places(*measurement.finely_binned, signals, calorimetry_step(config))
        return cls(measurement, caloric, config.confusion.thresholds, thermometers, places)

    @cached_property
    def _replicated_temperatures(self) -> Array:
        measurement, settings = self.measurement, self.measurement.config.caloric
        if self.thermometers is None:
            return np.empty(0)
        reading = self.thermometers.read(settings.thermometer, measurement.replicates)
        return reading.within(settings.range).replicated

    @property
    def transition(self) -> Transition | None:
        wanted = "transition" in self.measurement.config.analysis.sections
        return self.measurement.transition if wanted else None

    @cached_property
    def t_ap(self) -> Array:
        """Each event's apparent temperature; NaN outside the rising part of the caloric fit."""
        control = self.measurement.partitions.control
        if self.caloric is None:
            return np.full(len(control), np.nan)
        return self.caloric.event_temperatures(control, self.measurement.temperature_keys)

    @cached_property
    def heat_capacity(self) -> HeatCapacity | None:
        return heat_capacity(self.caloric, self._replicated_temperatures) if self.caloric else None

    @cached_property
    def temperatures(self) -> dict[str, Curve]:
        """Of every thermometer."""
        own = self.measurement
        return (
            self.thermometers.curves(own.replicates, own.has_related_events)
            if self.thermometers
            else {}
        )

    def plateaus(self) -> dict[str, Plateau]:
        """Of the thermometers that have one against Ex/A."""
        curves = self.temperatures if self.measurement.sorted_by_excitation else {}
        return {name: found for name, curve in curves.items() if (found := plateau(curve))}

    def in_temperature(self) -> InTemperature | None:
        """The finder's answer, carried through the caloric curve."""
        found = self.transition
        if found is None or self.caloric is None or self.heat_capacity is None:
            return None
        peaks = [self.caloric.measured_at(Estimate(peak.value, peak.error)) for peak in found.peaks]
        curve, capacity = found.fisher_information, self.heat_capacity.curve
        information, error = (np.interp(capacity.x, curve.x, y) for y in (curve.y, curve.error))
        error = np.hypot(error * capacity.y**2, 2 * information * capacity.y * capacity.error)
        temperature, (low, high) = (
            self.caloric.temperature_at(capacity.x),
            self.caloric.scanned_range,
        )
        squared = np.where((capacity.x >= low) & (capacity.x <= high), capacity.y**2, np.nan)
        return InTemperature(Curve(temperature, information * squared, error), peaks)

    def _ideal_minimum(self, sample: Sample) -> Estimate:
        grid = threshold_grid(sample, self.thresholds)
        table = CountTable(sample, self.measurement.cells, grid)
        return Estimate(float(minima(grid, table.accuracy(self.measurement.replicates[:1]))[0]))

    def estimates(self) -> dict[str, Estimate]:
        """Named by `keys_of`. The minima are the ideal classifier's, and have no error."""
        features, caloric, none = self.measurement.features, self.caloric, Estimate()
        pairs = dict.fromkeys(("minimum", "heat_capacity", "transition"), (none, none))
        if "confusion" in self.measurement.config.analysis.sections:
            has_t_ap = np.isfinite(self.t_ap).any()
            in_t = self._ideal_minimum(features.along(self.t_ap)) if has_t_ap else none
            pairs["minimum"] = self._ideal_minimum(features), in_t
        if self.heat_capacity:
            pairs["heat_capacity"] = self.heat_capacity.ex_per_a, self.heat_capacity.temperature
        places = {name: place.estimate for name, place in self.places.items()}
        if self.transition and self.transition.peaks:
            strongest = self.transition.peaks[0]
            places["transition"] = Estimate(strongest.value, strongest.error)
        for name, place in places.items():
            pairs[name] = place, caloric.measured_at(place) if caloric else none
        return {
            key: estimate
            for name, pair in pairs.items()
            for key, estimate in zip(keys_of(name), pair, strict=True)
        }

    def with_caloric_error(self, scans: dict[str, Scan]) -> dict[str, Scan]:
        """Other events would also give another caloric fit, which moves the whole T_ap axis."""
        if "t_ap" not in scans or self.caloric is None:
            return scans
        minimum, grid = scans["t_ap"].minimum, np.linspace(*self.caloric.scanned_range, 201)
        fits = self.caloric.refitted(self._replicated_temperatures)
        place = np.interp(minimum.value, fits[0](grid), grid)
        error = np.hypot(minimum.error, spread(np.array([fit(place) for fit in fits])))
        return scans | {
            "t_ap": replace(scans["t_ap"], minimum=replace(minimum, error=float(error)))
        }

    def as_variation(self, source: str, setting: str) -> Variation:
        """These numbers, as those of a choice made differently."""
        values = {name: estimate.value for name, estimate in self.estimates().items()}
        return Variation(
            source, setting, values, self.transition.verdict if self.transition else ""
        )

    def _other_caloric_curves(self) -> Iterator[tuple[str, str, Headline]]:
        measurement, caloric, settings = (
            self.measurement,
            self.caloric,
            self.measurement.config.caloric,
        )
        if not (caloric and caloric.fit):
            return
        for order in possible_orders(caloric.points):
            is_ruled_out = (
                fit_polynomial(caloric.points, order).chi2 > caloric.fit.chi2 + NEEDED_CHI2_GAIN
            )
            if abs(order - caloric.fit.order) == 1 and not is_ruled_out:
                other = measurement.caloric(settings.model_copy(update={"order": order}))
                yield FROM_STORED_EVENTS[0], f"caloric.order={order}", replace(self, caloric=other)
        edges = measurement.edges
        if self.heat_capacity and self.heat_capacity.reported and 2 * len(edges) < MAX_BINS:
            finer = measurement.thermometers_in(
                np.linspace(edges[0], edges[-1], 2 * len(edges) - 1)
            )
            free = settings.model_copy(update={"order": None})
            other = caloric_curve(
                finer, free, measurement.replicates, measurement.has_related_events
            )
            setting = f"caloric.bin_width={(edges[1] - edges[0]) / 2:g}"
            yield FROM_STORED_EVENTS[2], setting, replace(self, caloric=other, thermometers=finer)

    def _variations(self) -> Iterator[Variation]:
        """With no new reduction: the caloric fit, the thresholds, and the signals' smoothing."""
        for source, setting, varied in self._other_caloric_curves():
            yield varied.as_variation(source, setting)
        if "confusion" in self.measurement.config.analysis.sections:
            for number in (max(_FEWEST_THRESHOLDS, self.thresholds // 2), 2 * self.thresholds):
                varied = replace(self, thresholds=number)
                yield varied.as_variation(FROM_STORED_EVENTS[1], f"confusion.thresholds={number}")
        for side in ("wider", "narrower") if self.places else ():
            moved = {n: Place(Estimate(getattr(own, side))) for n, own in self.places.items()}
            yield replace(self, places=moved).as_variation(FROM_STORED_EVENTS[3], f"{side} window")

    @property
    def ranges(self) -> tuple[float, float]:
        """The widths in which a peak can be found: in the sorting variable, and in T."""
        low, high = self.measurement.partitions.span(0.005)
        temperatures = self.caloric.temperature if self.caloric else np.empty(0)
        return high - low, float(np.ptp(temperatures)) if len(temperatures) else np.nan

    @cached_property
    def _varied(self) -> list[Variation]:
        return list(self._variations())

    def uncertainties(self, scans: dict[str, Scan]) -> Uncertainties:
        """Every headline number once. The accuracy minima are those of `scans`."""
        ideal, statistical = self.as_variation("", ""), self.estimates()
        for key, axis in zip(keys_of("minimum"), (self.measurement.axis, "t_ap"), strict=True):
            if scan := scans.get(axis):
                statistical[key] = Estimate(scan.minimum.value, scan.minimum.error)
        variations = [as_shifts(own, ideal, statistical) for own in self._varied]
        return combined(statistical, variations, self.ranges, trees_reread=False)
