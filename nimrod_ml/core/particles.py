"""The jagged list of particles that every stage works on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.kinematics import boost
from nimrod_ml.core.nuclides import masses
from nimrod_ml.core.records import Array

# Bits of `Particles.flags`.
MASS_MEASURED = 1
TAGGED = 2  # it passes `branches.source_tag`, or a simulation knows it to be the source's

type Columns = tuple[Array, Array, Array, Array, Array, Array]  # Z, A, px, py, pz, flags


def offsets_of(counts: Array) -> Array:
    """Where each event starts among the particles, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def position_in_event(offsets: Array) -> Array:
    """0, 1, 2, ... through each event."""
    return np.asarray(np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets)))


@compiled
def _particles_of(events: Array, offsets: Array) -> tuple[Array, Array]:
    """The offsets of these events alone, and the positions of their particles."""
    own = np.zeros(len(events) + 1, np.int64)
    for k, event in enumerate(events):
        own[k + 1] = own[k] + offsets[event + 1] - offsets[event]
    index = np.empty(own[-1], np.int64)
    for k, event in enumerate(events):
        for i in range(own[k], own[k + 1]):
            index[i] = offsets[event] + i - own[k]
    return own, index


@compiled
def _particles_in(keep: Array, offsets: Array) -> tuple[Array, Array]:
    """The offsets with only the particles in `keep`, and the positions of those."""
    index, before, kept = np.empty(len(keep) + 1, np.int64), np.empty(len(keep) + 1, np.uint32), 0
    for i in range(len(keep)):
        index[kept], before[i] = i, kept  # overwritten by the next particle unless this one is kept
        kept += keep[i]
    before[len(keep)], own = kept, np.empty(len(offsets), np.int64)
    for event in range(len(offsets)):
        own[event] = before[offsets[event]]
    return own, index[:kept]


@dataclass(frozen=True)
class Particles:
    """Flat arrays, in which event i is ``offsets[i]:offsets[i + 1]``. Lab momenta in MeV/c."""

    offsets: Array
    z: Array
    a: Array
    px: Array
    py: Array
    pz: Array
    flags: Array

    def __len__(self) -> int:
        """The number of events."""
        return len(self.offsets) - 1

    @property
    def counts(self) -> Array:
        """The number of particles in each event."""
        return np.diff(self.offsets)

    @property
    def columns(self) -> Columns:
        return self.z, self.a, self.px, self.py, self.pz, self.flags

    @cached_property
    def event(self) -> Array:
        """The event that each particle belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    @cached_property
    def mass(self) -> Array:
        return np.asarray(masses()[self.z, self.a])

    @cached_property
    def momentum(self) -> Array:
        return np.asarray(np.sqrt(self.px**2 + self.py**2 + self.pz**2), np.float64)

    @property
    def energy(self) -> Array:
        return np.asarray(np.sqrt(self.momentum**2 + self.mass**2))

    @property
    def kinetic_energy(self) -> Array:
        return np.asarray(self.energy - self.mass)

    @property
    def phi(self) -> Array:
        return np.asarray(np.arctan2(self.py, self.px))

    @property
    def theta(self) -> Array:
        return np.asarray(np.arctan2(np.sqrt(self.px**2 + self.py**2), self.pz))

    def where(self, keep: Array) -> Particles:
        """The same events with only the particles in `keep`."""
        offsets, index = _particles_in(keep.astype(bool, copy=False), self.offsets)
        return Particles(offsets, *(column.take(index) for column in self.columns))

    def take(self, events: Array) -> Particles:
        """The events at these positions, with all their particles."""
        offsets, index = _particles_of(events, self.offsets)
        return Particles(offsets, *(column.take(index) for column in self.columns))

    def total(self, values: Array) -> Array:
        """The sum of a per-particle quantity in each event."""
        return np.bincount(self.event, values, len(self))

    @classmethod
    def joined(cls, parts: Sequence[Particles]) -> Particles:
        """The events of all the parts, one part after another."""
        columns = zip(*(part.columns for part in parts), strict=True)
        offsets = offsets_of(np.concatenate([part.counts for part in parts]))
        return cls(offsets, *map(np.concatenate, columns))

    def in_frame(self, velocity: Array) -> tuple[Array, Array]:
        """Momenta (3, n) and kinetic energies seen from each event's `velocity` (3, events)."""
        momenta = np.array([self.px, self.py, self.pz], np.float64)
        return boost(momenta, self.mass, velocity[:, self.event].astype(np.float64))
