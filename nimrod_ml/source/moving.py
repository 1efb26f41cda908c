"""Sources that move along the beam and emit isotropically in their own frame."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.nuclides import Nuclide
from nimrod_ml.core.records import Array, Number, Numbers

# Every lithium isotope is fitted as one species, in velocity, with the mass of 7Li.
SPECIES = {
    "p": Nuclide(1, 1), "d": Nuclide(1, 2), "t": Nuclide(1, 3), "3He": Nuclide(2, 3),
    "4He": Nuclide(2, 4), "Li": Nuclide(3, 7), "n": Nuclide(0, 1),
}  # fmt: skip
MAX_LIGHT_CHARGE = 3
SOURCES = ("quasi_projectile", "mid_velocity", "quasi_target")


@inlined
def species_of(z: Any, a: Any) -> Any:
    """The place in `SPECIES` of a light nuclide; rare isotopes go with their nearest neighbour.

    All three are in single precision, so that a compiled loop over particles runs in vectors.
    """
    single = np.float32
    hydrogen, helium = min(a - single(1), single(2)), single(3) if a < 4 else single(4)
    return hydrogen if z == 1 else helium if z == 2 else single(5) if z == 3 else single(6)


# The same as a table of [Z, min(A, 4)].
SPECIES_OF = np.array([[species_of(z, max(a, 1)) for a in range(5)] for z in range(4)], np.uint8)


@dataclass(frozen=True)
class MovingSource:
    """Mean multiplicity per event, temperature (MeV), velocity (of the beam's), barrier (MeV)."""

    multiplicity: Number
    temperature: Number
    velocity: Number
    barrier: Number


@dataclass(frozen=True)
class SourceFit:
    """The three-source fit of one light species, in one multiplicity class of one reaction."""

    reaction: int
    multiplicity_class: int
    species: str
    particles: int
    """How many were fitted; with weights, the equivalent unweighted number."""
    sources: dict[str, MovingSource]
    errors: dict[str, MovingSource]
    valid: bool
    at_limit: list[str]
    borrowed_from: str | None
    """The species whose shapes were used, where this one had too few particles for its own."""
    deviance: Number
    degrees_of_freedom: int
    unseen: Number
    """Fitted minus detected quasi-projectile multiplicity."""
    speed: Numbers
    """Bin centres in p/m, for the two spectra below, which are summed over angle."""
    observed: Numbers
    fitted: Numbers
    """One row for each source."""
    failure: str = ""
    """Why the fit is not `valid`, and so is used for nothing."""


@compiled
def _yields(
    temperature: float,
    beta: float,
    barrier: float,
    softness: float,
    surface: bool,
    mass: float,
    gamma: Array,
    along: Array,
) -> tuple[Array, Array]:
    """The factor before the exponential, and its argument, which numpy evaluates faster."""
    factor, exponent = np.empty(len(gamma)), np.empty(len(gamma))
    boost = 1 / math.sqrt(1 - beta * beta)
    norm = (1 / temperature**2 if surface else 2 / math.sqrt(math.pi * temperature**3)) / (
        4 * math.pi
    )
    for i in range(len(gamma)):
        kinetic = max(mass * ((gamma[i] - beta * along[i]) * boost - 1), 1e-9)
        if surface:
            above = kinetic - barrier
            rise = (above + math.sqrt(above * above + softness * softness)) / 2
            factor[i] = norm * rise / math.sqrt(kinetic * (kinetic + 2 * mass))
            exponent[i] = -rise / temperature
        else:
            factor[i], exponent[i] = norm / math.sqrt(kinetic + 2 * mass), -kinetic / temperature
    return factor, exponent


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
    if np.shape(gamma) != np.shape(along):
        gamma, along = (values.copy() for values in np.broadcast_arrays(gamma, along))
    numbers = (source.temperature, source.velocity * beam_velocity, source.barrier, softness)
    temperature, beta, barrier, softness = map(float, numbers)
    factor, exponent = _yields(
        temperature, beta, barrier, softness, surface, mass, np.ravel(gamma), np.ravel(along)
    )
    return np.reshape(factor * np.exp(exponent), np.shape(along))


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
