"""The jagged list of particles that every stage works on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nimrod_ml.core.kinematics import boost
from nimrod_ml.core.nuclides import masses
from nimrod_ml.core.records import Array

MASS_MEASURED = 1
TAGGED = 2


def offsets_of(counts: Array) -> Array:
    """Where each event starts among the particles, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def position_in_event(offsets: Array) -> Array:
    """0, 1, 2, ... through each event."""
    return np.asarray(np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets)))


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

    @property
    def columns(self) -> tuple[Array, Array, Array, Array, Array, Array]:
        return self.z, self.a, self.px, self.py, self.pz, self.flags

    @cached_property
    def event(self) -> Array:
        """The event that each particle belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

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
    def theta(self) -> Array:
        return np.asarray(np.arctan2(np.sqrt(self.px**2 + self.py**2), self.pz))

    def where(self, keep: Array) -> "Particles":
        """The same events with only the particles in `keep`."""
        index = np.flatnonzero(keep)
        offsets = np.searchsorted(index, self.offsets)
        return Particles(offsets, *(column[index] for column in self.columns))

    def in_frame(self, velocity: Array) -> tuple[Array, Array]:
        """Momenta (3, n) and kinetic energies seen from each event's `velocity` (3, events)."""
        momenta = np.array([self.px, self.py, self.pz], np.float64)
        return boost(momenta, self.mass, velocity[:, self.event].astype(np.float64))
