"""Events as they were read or simulated, and what can become of each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from nimrod_ml.core.particles import Particles
from nimrod_ml.core.records import Array


class Status(IntEnum):
    """The first reason for which an event was dropped, or `SELECTED` if there is none."""

    SELECTED = 0
    FAILED_EVENT_CUT = 1
    ZERO_WEIGHT = 2
    UNPHYSICAL = 3
    OTHER_CHARGE = 4
    AMBIGUOUS_RESIDUE = 5
    NOT_PROJECTILE_LIKE = 6
    NOT_CENTRAL = 7
    NO_SOURCE = 8
    NO_SOURCE_MASS = 9
    FAILED_SELECTION = 10
    """The first cut of ``[selection]``. The second cut has the next number, and so on."""


@dataclass(frozen=True)
class Events:
    """Events of one input. Those that reading has already dropped have no particles.

    Attributes
    ----------
    particles
        The detected particles.
    status
        A `Status` for each event.
    file, entry
        The input's index and each event's entry in it, which seed the event's random draws.
    values
        Per-event branches that the reconstruction uses, by their key in ``[branches]``.
    extra
        Per-event branches that are only carried along.
    """

    particles: Particles
    status: Array
    file: int
    entry: Array
    values: dict[str, Array] = field(default_factory=dict)
    extra: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.status)

    @property
    def usable(self) -> Array:
        return np.asarray(self.status == Status.SELECTED.value)

    @property
    def weight(self) -> Array:
        """The statistical weight; 0 for an event that is already dropped."""
        return np.where(self.usable, self.values.get("weight", 1.0), 0.0).astype(np.float64)

    def take(self, rows: Array) -> Events:
        """The events at these positions."""
        return Events(
            self.particles.take(rows),
            self.status[rows],
            self.file,
            self.entry[rows],
            {name: column[rows] for name, column in self.values.items()},
            {name: column[rows] for name, column in self.extra.items()},
        )

    def with_weight(self, weight: Array) -> Events:
        return replace(self, values=self.values | {"weight": weight})

    @classmethod
    def of(cls, particles: Particles, **values: Array) -> Events:
        """Events made in memory, none of them dropped."""
        size = len(particles)
        return cls(particles, np.zeros(size, np.uint8), 0, np.arange(size), values)

    @classmethod
    def joined(cls, parts: Sequence[Events]) -> Events:
        """Several chunks as one, under the first one's `file`."""
        return cls(
            Particles.joined([part.particles for part in parts]),
            np.concatenate([part.status for part in parts]),
            parts[0].file,
            np.concatenate([part.entry for part in parts]),
            joined_columns(part.values for part in parts),
            joined_columns(part.extra for part in parts),
        )


def joined_columns(parts: Iterable[dict[str, Array]]) -> dict[str, Array]:
    """Consecutive sets of columns as one. A column that some parts lack is left out."""
    listed = list(parts)
    names = [name for name in listed[0] if all(name in part for part in listed)]
    return {name: np.concatenate([part[name] for part in listed]) for name in names}
