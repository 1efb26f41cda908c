"""The selected events as the statistics see them. Each part is worked out when first needed."""

from functools import cached_property

import numpy as np

from nimrod_ml.analysis.guards import guarded_transition
from nimrod_ml.config.analysis import Caloric
from nimrod_ml.config.model import Config
from nimrod_ml.core.draws import Purpose, keys
from nimrod_ml.core.limits import MAX_ANALYSED_EVENTS
from nimrod_ml.core.records import Array, Curve, ratio
from nimrod_ml.core.resampling import GROUPS, replicate_weights
from nimrod_ml.errors import ConfigError, InputError
from nimrod_ml.observables.caloric import CaloricCurve, caloric_curve
from nimrod_ml.observables.partitions import scaled_by_charge
from nimrod_ml.observables.signal_curves import MIN_BIN_EVENTS, Signals, measure_signals
from nimrod_ml.observables.signals import SIGNALS, Partitions, Signal
from nimrod_ml.observables.thermometers import Thermometers, round_edges
from nimrod_ml.source.table import SelectedEvents
from nimrod_ml.transition.finder import Transition
from nimrod_ml.transition.ideal import Cells, voting_cells
from nimrod_ml.transition.sample import RowIndex, Sample, groups_of

_UNBINNED_TAIL = 0.0002  # of the events at each end, so that one outlier adds no empty bins


def numbers_in(events: SelectedEvents, name: str) -> Array:
    """A column that events can be sorted or split by."""
    values = events[name]
    if values.ndim != 1 or not np.isfinite(values).all():
        raise ConfigError(f"Events cannot be sorted by '{name}': it is not one number in each.")
    return values.astype(np.float64, copy=False)


class Measurement:
    """The partitions and thermometers of some events, against ``analysis.sort_by``.

    Attributes
    ----------
    partitions
        The events, with Z·M(Z) as their features.
    features
        The same, with Z·M(Z) scaled by each source's charge: what the finder and networks see.
    """

    def __init__(self, events: SelectedEvents, config: Config) -> None:
        if len(events) > MAX_ANALYSED_EVENTS:
            raise InputError(
                f"{len(events):,} selected events are over the limit of {MAX_ANALYSED_EVENTS:,}. "
                "Analyse the campaign in parts, and use `compare`."
            )
        self.events, self.config, self.axis = events, config, config.analysis.sort_by
        self.replicates = replicate_weights(config.replicates, config.seed)
        index = RowIndex()
        for zm in events.column_chunks("zm"):
            index.add(zm.astype(np.uint8))
        group = groups_of(events["parent"], config.seed)
        control = numbers_in(events, self.axis)
        self.partitions = Sample(*index.finish(), control, events["weight"], group)
        self.features = self.partitions.with_rows(scaled_by_charge(self.partitions.rows))

    @property
    def sorted_by_excitation(self) -> bool:
        return self.axis == "ex_per_a"

    @property
    def has_related_events(self) -> bool:
        """Whether some events share a parent, and so are not independent."""
        return any(reaction.branches.parent for reaction in self.config.reactions)

    @cached_property
    def temperature_keys(self) -> Array:
        """What seeds each event's draw in Eq. 4."""
        events = self.events
        return np.asarray(
            keys(self.config.seed, Purpose.TEMPERATURE, events["file"], events["entry"])
        )

    @cached_property
    def cells(self) -> Cells:
        return voting_cells(self.features)

    @cached_property
    def edges(self) -> Array:
        """Of the bins in the sorting variable."""
        return round_edges(*self.partitions.span(_UNBINNED_TAIL), self.config.caloric.bin_width)

    @cached_property
    def thermometers(self) -> Thermometers:
        sample, thermometers = self.partitions, Thermometers(self.edges)
        for rows, fragments, velocity in self.events.fragment_chunks():
            own = (sample.control[rows], sample.weight[rows], sample.group[rows])
            thermometers.fill(fragments, velocity, *own)
        return thermometers

    def caloric(self, settings: Caloric) -> CaloricCurve:
        """The caloric curve. With another sorter it has a point at each bin's Ex/A, and no fit."""
        if self.sorted_by_excitation:
            replicates = self.replicates if self.has_related_events else None
            return caloric_curve(self.thermometers, settings, replicates)
        excitation = self._bin_means(self.events["ex_per_a"])
        curves = []
        for probe in ("d", "d_source_frame"):
            curve, x = (
                self.thermometers.quadrupole(probe),
                excitation[self.thermometers.usable(probe)],
            )
            curves.append(Curve(*(values[np.argsort(x)] for values in (x, curve.y, curve.error))))
        lab, source_frame = curves
        return CaloricCurve(lab.x, lab.y, lab.error, source_frame, None, None, (np.nan, np.nan))

    @cached_property
    def transition(self) -> Transition:
        return guarded_transition(self.features, self.partitions.rows, self.config)

    @property
    def _bin(self) -> Array:
        """Each event's bin, counting the underflow as 0."""
        return np.searchsorted(self.edges, self.partitions.control, side="right")

    def _bin_means(self, values: Array) -> Array:
        where, weight, bins = self._bin, self.partitions.weight, len(self.edges) + 1
        return ratio(np.bincount(where, weight * values, bins), np.bincount(where, weight, bins))

    def signals(self, definitions: tuple[Signal, ...] = SIGNALS) -> Signals:
        """The fragment signals, in the bins that hold enough events."""
        sample, where, bins = self.partitions, self._bin, len(self.edges) + 1
        events = ratio(
            np.bincount(where, sample.weight, bins) ** 2,
            np.bincount(where, sample.squared_weight, bins),
        )
        x = np.where(events >= MIN_BIN_EVENTS, self._bin_means(sample.control), np.nan)
        x[[0, -1]] = np.nan
        table = sample.table(sample.group.astype(np.intp) * bins + where, GROUPS * bins)
        rows = Partitions(sample.rows, self.config.source.charges)
        return measure_signals(rows, table, x, self.replicates, definitions)
