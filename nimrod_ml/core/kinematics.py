"""Relativistic kinematics, in MeV, MeV/c and radians with c = 1."""

import math
from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.nuclides import Nuclide
from nimrod_ml.core.records import Array

LIGHT_SPEED_CM_PER_NS = 29.9792458


@dataclass(frozen=True)
class Beam:
    """A projectile of `energy` MeV per nucleon on a target at rest."""

    projectile: Nuclide
    target: Nuclide
    energy: float

    @property
    def composite(self) -> Nuclide:
        """Projectile and target together."""
        return Nuclide(self.projectile.z + self.target.z, self.projectile.a + self.target.a)

    @property
    def kinetic_energy(self) -> float:
        return self.energy * self.projectile.a

    @property
    def rapidity(self) -> float:
        return math.acosh(1 + self.kinetic_energy / self.projectile.mass)

    @property
    def velocity(self) -> float:
        return math.tanh(self.rapidity)

    @property
    def centre_velocity(self) -> float:
        """Of the centre of mass, as a fraction of the beam's."""
        return math.tanh(self.centre_of_mass_rapidity) / self.velocity

    @property
    def centre_of_mass_rapidity(self) -> float:
        mass = self.projectile.mass
        momentum = mass * math.sinh(self.rapidity)
        return math.atanh(momentum / (mass + self.kinetic_energy + self.target.mass))


def boost(momenta: Array, mass: Array, beta: Array) -> tuple[Array, Array]:
    """Momenta (3, n) and kinetic energies as seen from a frame that moves at `beta` (3, n)."""
    gamma = 1 / np.sqrt(1 - (beta**2).sum(axis=0))
    energy = np.sqrt((momenta**2).sum(axis=0) + mass**2)
    along = (beta * momenta).sum(axis=0)
    boosted = momenta + beta * (gamma * (gamma / (1 + gamma) * along - energy))
    return boosted, gamma * (energy - along) - mass
