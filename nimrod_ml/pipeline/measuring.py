"""The part of the analysis that needs no network, and that every variation repeats."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nimrod_ml.config.analysis import Caloric
from nimrod_ml.config.model import Config
from nimrod_ml.core.draws import Purpose, keys
from nimrod_ml.core.limits import MAX_ANALYSED_EVENTS
from nimrod_ml.core.records import Array, Curve, Estimate, ratio
from nimrod_ml.core.resampling import GROUPS, replicate_weights, spread
from nimrod_ml.errors import InputError
from nimrod_ml.pipeline.event_file import EventFile
from nimrod_ml.results.analysis import InTemperature
from nimrod_ml.results.reduction import Reduction
from nimrod_ml.signals.curves import MIN_BIN_EVENTS, Signals, measure_signals
from nimrod_ml.signals.observables import largest_charge
from nimrod_ml.thermometry.caloric import CaloricCurve, caloric_curve
from nimrod_ml.thermometry.heat_capacity import HeatCapacity, heat_capacity
from nimrod_ml.thermometry.thermometers import Thermometers, excitation_bins
from nimrod_ml.transition.confusion import threshold_grid
from nimrod_ml.transition.controls import minima
from nimrod_ml.transition.finder import Transition, find_transition
from nimrod_ml.transition.ideal import CountTable, voting_cells
from nimrod_ml.transition.sample import RowIndex, Sample, groups_of

ONSET_SHARE = 0.75  # while ⟨Zmax⟩/Z is above this, decay channels are still opening
# Calorimetry steps with the Q value of each partition, which makes narrow peaks of its own.
_CALORIMETRY_WINDOW = {"balance": 7.0, "measured": 4.0}  # MeV for the whole source


class Survey:
    """The selected events: their partitions, and their thermometers against Ex/A."""

    def __init__(self, events: EventFile, reduction: Reduction, config: Config) -> None:
        if reduction.events.selected > MAX_ANALYSED_EVENTS:
            raise InputError(
                f"{reduction.events.selected:,} selected events are over the limit of "
                f"{MAX_ANALYSED_EVENTS:,}. Analyse the campaign in parts, and use `compare`."
            )
        self.config, self.replicates = config, replicate_weights(config.replicates, config.seed)
        index = RowIndex()
        for chunk in events.chunks(["zm"]):
            index.add(chunk["zm"].astype(np.uint8))
        group = groups_of(events.column("parent"), config.seed)
        self.sample = sample = Sample(
            *index.finish(), events.column("ex_per_a"), events.column("weight"), group
        )
        sample.require_enough("the analysis")
        self.event_keys = keys(
            config.seed, Purpose.TEMPERATURE, events.column("file"), events.column("entry")
        )
        self.cells = voting_cells(sample)
        edges = excitation_bins(*sample.span(0.0002), config.caloric.bin_width)
        self.thermometers = Thermometers(edges)
        for rows, fragments, velocity in events.fragments():
            self.thermometers.fill(
                fragments, velocity, sample.control[rows], sample.weight[rows], group[rows]
            )

    def caloric(self, settings: Caloric) -> CaloricCurve:
        related = any(reaction.branches.parent for reaction in self.config.reactions)
        return caloric_curve(self.thermometers, settings, self.replicates if related else None)

    def onset_end(self) -> float | None:
        """The Ex/A at which ⟨Zmax⟩/Z last falls through `ONSET_SHARE`."""
        sample = self.sample
        edges = np.linspace(*sample.span(0.001), 41)
        where = np.searchsorted(edges[1:-1], sample.control)
        table = sample.table(where, 40)
        zmax = largest_charge(sample.rows) / sample.rows.shape[1]
        smooth = [
            np.convolve(sums, [1, 2, 1], "same") for sums in (table @ zmax, table.sum(axis=1))
        ]
        share, middles = ratio(*smooth), (edges[1:] + edges[:-1]) / 2
        if not (share[:20] >= ONSET_SHARE).any():
            return None
        broken = np.flatnonzero(share < ONSET_SHARE - 0.1)
        first_whole = np.argmax(share >= ONSET_SHARE)
        end = min([len(share), *broken[broken > first_whole]])
        last = np.flatnonzero(share[:end] >= ONSET_SHARE)[-1]
        if last == len(share) - 1:
            return float(edges[-1])
        pair = [last + 1, last]
        return float(np.interp(ONSET_SHARE, np.nan_to_num(share[pair]), middles[pair]))

    @cached_property
    def transition(self) -> Transition:
        config, window = self.config, 0.0
        if not all(reaction.branches.excitation for reaction in config.reactions):
            window = _CALORIMETRY_WINDOW[config.source.neutrons] / (2.25 * config.source.charge)
        onset = self.onset_end()
        return find_transition(self.sample, onset and onset + window, window, config.seed)

    def signals(self) -> Signals:
        sample, edges = self.sample, self.thermometers.edges
        bins, where = len(edges) + 1, np.searchsorted(edges, sample.control, side="right")
        weight = np.bincount(where, sample.weight, bins)
        x = ratio(np.bincount(where, sample.weight * sample.control, bins), weight)
        x[
            ~(ratio(weight**2, np.bincount(where, sample.squared_weight, bins)) >= MIN_BIN_EVENTS)
        ] = np.nan
        x[[0, -1]] = np.nan
        table = sample.table(sample.group.astype(np.intp) * bins + where, GROUPS * bins)
        return measure_signals(sample.rows, table, x, self.replicates)


@dataclass(frozen=True)
class Headline:
    """The headline numbers for one choice of polynomial and grid, with their bootstrap."""

    survey: Survey
    caloric: CaloricCurve
    thresholds: int
    replicates: Array

    @cached_property
    def t_ap(self) -> Array:
        return self.caloric.event_temperatures(self.survey.sample.control, self.survey.event_keys)

    @cached_property
    def heat_capacity(self) -> HeatCapacity:
        temperatures = self.survey.thermometers.temperature("d", self.survey.replicates)
        return heat_capacity(self.caloric, temperatures)

    def _minima(self, sample: Sample) -> Array:
        grid = threshold_grid(sample, self.thresholds)
        return minima(grid, CountTable(sample, self.survey.cells, grid).accuracy(self.replicates))

    def in_temperature(self) -> InTemperature:
        found, capacity = self.survey.transition, self.heat_capacity.curve
        peaks = [self.caloric.measured_at(Estimate(peak.value, peak.error)) for peak in found.peaks]
        curve = found.fisher_information
        information, error = (np.interp(capacity.x, curve.x, y) for y in (curve.y, curve.error))
        error = np.hypot(error * capacity.y**2, 2 * information * capacity.y * capacity.error)
        temperature = self.caloric.temperature_at(capacity.x)
        return InTemperature(Curve(temperature, information * capacity.y**2, error), peaks)

    def estimates(self) -> dict[str, Estimate]:
        """By the keys of `QUANTITIES`."""
        sample, peaks = self.survey.sample, self.survey.transition.peaks
        in_ex, in_t = self._minima(sample), np.full(len(self.replicates), np.nan)
        if self.caloric.fit:
            # A replicate moves both the minimum along the T axis and that axis itself.
            place = np.clip(in_ex[0], *self.caloric.fitted_range)
            fits = self.caloric.refitted(self.survey.thermometers.temperature("d", self.replicates))
            axis = np.array([fit(place) for fit in fits])
            in_t = self._minima(sample.along(self.t_ap)) + axis - axis[0]
        peak = Estimate(peaks[0].value, peaks[0].error) if peaks else Estimate()
        return {
            "minimum_ex_per_a": Estimate(float(in_ex[0]), float(spread(in_ex))),
            "minimum_t_ap": Estimate(float(in_t[0]), float(spread(in_t))),
            "heat_capacity_ex_per_a": self.heat_capacity.ex_per_a,
            "heat_capacity_t": self.heat_capacity.temperature,
            "transition_ex_per_a": peak,
            "transition_t": self.caloric.measured_at(peak),
        }
