"""One chunk's columns, lined up particle by particle and event by event."""

import numpy as np

from nimrod_ml.core.expressions import element, split_element
from nimrod_ml.core.limits import MAX_MULTIPLICITY
from nimrod_ml.core.particles import offsets_of
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.io.columns import Column


class Chunk:
    """Checks the structure of the columns as it hands them out. Its faults always refuse."""

    def __init__(
        self, label: str, first: int, columns: dict[str, Column], leading: str, count: str | None
    ) -> None:
        self.label, self.first, self._columns = label, first, columns
        self._leading, self._reference = leading, count or leading
        lead = columns[leading]
        if lead.per_event:
            raise InputError(
                f"{label}: '{leading}' holds one number per entry. If each entry is a particle, "
                "set branches.event to the branch that numbers the events."
            )
        if count is not None:
            self.counts = self._counter(count)
        elif lead.offsets is not None:
            self.counts = np.diff(lead.offsets)
        else:
            raise InputError(
                f"{label}: '{leading}' is a fixed-size array, whose unused slots may hold old "
                "values. Set branches.count to its counter."
            )
        if len(busy := np.flatnonzero(self.counts > MAX_MULTIPLICITY)):
            raise InputError(
                f"{self.place(busy[0])}: '{self._reference}' gives {self.counts[busy[0]]:,} "
                f"particles, which exceeds the limit of {MAX_MULTIPLICITY:,}."
            )
        self.offsets = offsets_of(self.counts) if count or lead.offsets is None else lead.offsets

    def place(self, event: int) -> str:
        """File, tree and entry, for a message."""
        return f"{self.label}, entry {self.first + event}"

    def _counter(self, name: str) -> Array:
        counts = self.per_event(name)
        if len(wrong := np.flatnonzero(~(counts >= 0) | (counts != np.floor(counts)))):
            raise InputError(
                f"{self.place(wrong[0])}: the counter '{name}' is {counts[wrong[0]]}, which is "
                "negative or not a whole number. Check branches.count."
            )
        return np.asarray(np.minimum(counts.astype(np.float64), 2**40), np.int64)

    def per_event(self, name: str) -> Array:
        """One value per event; in a table, the value that all its rows repeat."""
        if name not in self._columns:
            return self._element(name)
        column = self._columns[name]
        if column.per_event:
            return column.values
        if column.offsets is not None and (counts := np.diff(column.offsets)).all():
            values = column.values[column.offsets[:-1]]
            if np.array_equal(np.repeat(values, counts), column.values, equal_nan=True):
                return np.asarray(values)
        raise InputError(
            f"{self.label}: '{name}' is used per event, but differs from particle to particle "
            f"in entries {self.first} to {self.first + len(column) - 1}."
        )

    def _element(self, name: str) -> Array:
        """The value of a name such as ``Z[0]``, of which the whole array was read."""
        array, position = split_element(name)
        column, lead = self._columns[array], self._columns[self._leading]
        if position is not None and column.offsets is not None:
            return element(column.values, column.offsets, position)
        if position is None or column.per_event or position >= column.values.shape[1]:
            raise InputError(f"{self.label}: '{array}' has no element {position}.")
        if column.values.shape != lead.values.shape:  # it has nothing to do with the particles
            return column.values[:, position]
        return np.where(self.counts > position, column.values[:, position], np.nan)

    def per_particle(self, name: str) -> Array:
        """One value per particle. An event's value stands for all of its particles."""
        if name not in self._columns or self._columns[name].per_event:
            return np.repeat(self.per_event(name), self.counts)
        return self.particle_branch(name)

    def particle_branch(self, name: str) -> Array:
        """A branch that must hold one value per particle."""
        column = self._columns[name]
        if column.per_event:
            raise InputError(f"{self.label}: '{name}' has one value per event, not particle.")
        if column.offsets is None:
            slots = column.values.shape[1]
            if len(over := np.flatnonzero(self.counts > slots)):
                raise InputError(
                    f"{self.place(over[0])}: the count in '{self._reference}' is "
                    f"{self.counts[over[0]]}, which exceeds the {slots} slots of '{name}'. "
                    "Particles were lost when the tree was written; enlarge the arrays."
                )
            return np.asarray(column.values[np.arange(slots) < self.counts[:, None]])
        if not np.array_equal(column.offsets, self.offsets):
            lengths = np.diff(column.offsets)
            event = np.flatnonzero(lengths != self.counts)[0]
            raise InputError(
                f"{self.place(event)}: unequal lengths. '{name}' has {lengths[event]} values and "
                f"'{self._reference}' gives {self.counts[event]}. Check the code that fills them."
            )
        return column.values
