"""Sources that move along the beam and emit isotropically in their own frame."""

import math
from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.nuclides import Nuclide
from nimrod_ml.core.records import Array, Number

# Every lithium isotope is fitted as one species, in velocity, with the mass of 7Li.
SPECIES = {
    "p": Nuclide(1, 1), "d": Nuclide(1, 2), "t": Nuclide(1, 3), "3He": Nuclide(2, 3),
    "4He": Nuclide(2, 4), "Li": Nuclide(3, 7), "n": Nuclide(0, 1),
}  # fmt: skip
MAX_LIGHT_CHARGE = 3
SOURCES = ("quasi_projectile", "mid_velocity", "quasi_target")

# The species of [Z, min(A, 4)]; rare isotopes go with their nearest neighbour.
SPECIES_OF = np.array([[6] * 5, [0, 0, 1, 2, 2], [3, 3, 3, 3, 4], [5] * 5], np.uint8)


@dataclass(frozen=True)
class MovingSource:
    """Mean multiplicity per event, temperature (MeV), velocity (of the beam's), barrier (MeV)."""

    multiplicity: Number
    temperature: Number
    velocity: Number
    barrier: Number


def invariant_yield(
    source: MovingSource,
    surface: bool,
    mass: float,
    beam_velocity: float,
    gamma: Array,
    along: Array,
    softness: float = 0.0,
) -> Array:
    """(dN/dK)/(4πp) in the source frame, per particle emitted; times p it is d²N/dK dΩ anywhere.

    Surface emission is (K − V)·exp(−(K − V)/T), volume emission √K·exp(−K/T). `gamma` and
    `along` are the particle's laboratory E/m and pz/m; `softness` rounds the barrier, in MeV.
    """
    beta, temperature = source.velocity * beam_velocity, source.temperature
    own_gamma = (gamma - beta * along) / math.sqrt(1 - beta * beta)
    kinetic = np.maximum(mass * (own_gamma - 1), 1e-9)
    if not surface:
        norm = 2 / math.sqrt(math.pi * temperature**3) / (4 * math.pi)
        return np.asarray(norm * np.exp(-kinetic / temperature) / np.sqrt(kinetic + 2 * mass))
    above = kinetic - source.barrier
    rise = (above + np.sqrt(above**2 + softness**2)) / 2 if softness else np.maximum(above, 0)
    momentum = np.sqrt(kinetic * (kinetic + 2 * mass))
    norm = 1 / temperature**2 / (4 * math.pi)
    return np.asarray(norm * rise * np.exp(-rise / temperature) / momentum)


def projectile_share(
    sources: dict[str, MovingSource], mass: float, beam_velocity: float, along: Array, across: Array
) -> Array:
    """The chance that a particle of laboratory p/m (`along`, `across`) is the first source's."""
    gamma = np.sqrt(1 + along**2 + across**2)
    yields = [
        source.multiplicity
        * invariant_yield(source, name != "mid_velocity", mass, beam_velocity, gamma, along)
        for name, source in sources.items()
    ]
    return np.asarray(yields[0] / (sum(yields) + 1e-300))
