"""How a collision goes before any source decays: its violence, and what follows from that."""

from dataclasses import dataclass, replace

import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.simulation.conditions import Conditions
from nimrod_ml.simulation.emitters import (
    EMITTED,
    MID_VELOCITY,
    PRE_EQUILIBRIUM,
    QUASI_TARGET,
    Emission,
)

_NEUTRON_EXCESS = 1.2  # fast neutrons feel no barrier, so they outnumber protons by more than N/Z
_VELOCITY_BLUR = 0.012  # of the beam's


@dataclass(frozen=True)
class Course:
    """Of each collision, unless it fuses."""

    violence: Array
    velocity: Array
    """(3, events): the source's, as fractions of the beam's."""
    counts: Array
    """[emitter, event, species of `EMITTED`]: the fast particles."""

    @classmethod
    def drawn(cls, rng: np.random.Generator, conditions: Conditions, ex_per_a: Array) -> Course:
        scatter = conditions.violence_spread * rng.standard_normal(len(ex_per_a))
        violence = (ex_per_a / conditions.usual_excitation) ** conditions.coupling
        violence *= np.exp(scatter - conditions.violence_spread**2 / 2)
        velocity = _source_velocity(rng, conditions, violence)
        return cls(violence, velocity, fast_particles(rng, conditions, violence, slice(None)))

    @property
    def packed(self) -> Array:
        """[event, number], in little memory."""
        return np.column_stack([self.violence, *self.velocity, *self.counts]).astype(np.float16)

    @classmethod
    def unpacked(cls, rows: Array) -> Course:
        numbers = rows[:, :4].astype(float).T
        counts = rows[:, 4:].astype(np.int64).reshape(len(rows), -1, len(EMITTED))
        return cls(numbers[0], numbers[1:], counts.swapaxes(0, 1))

    def varied(self, rng: np.random.Generator) -> Course:
        """With slightly other velocities, at any azimuth, so that copies of one course differ."""
        x, y, along = self.velocity
        across = (x + 1j * y) * np.exp(2j * np.pi * rng.random(len(x)))
        return replace(self, velocity=rng.normal([across.real, across.imag, along], _VELOCITY_BLUR))


def emitters_of(conditions: Conditions) -> list[tuple[Emission, int]]:
    """Each with its origin."""
    emitters = [
        (conditions.mid_velocity, MID_VELOCITY),
        (conditions.pre_equilibrium, PRE_EQUILIBRIUM),
        (conditions.from_target, PRE_EQUILIBRIUM),
    ]
    if conditions.quasi_target is not None:
        emitters.append((conditions.quasi_target, QUASI_TARGET))
    return emitters


def fast_particles(
    rng: np.random.Generator, conditions: Conditions, violence: Array, rows: Array | slice
) -> Array:
    """[emitter, event, species of `EMITTED`]: their numbers in the events at `rows`."""
    whole = conditions.beam.composite
    neutrons_per_proton = _NEUTRON_EXCESS * (whole.a / whole.z - 1)
    means = [own.means(violence, neutrons_per_proton)[rows] for own, _ in emitters_of(conditions)]
    return np.asarray(rng.poisson(means))


def _source_velocity(rng: np.random.Generator, conditions: Conditions, violence: Array) -> Array:
    """(3, events), as fractions of the beam's."""
    centre = conditions.beam.centre_velocity
    usual = np.maximum(conditions.velocity - centre, 1e-3) / (1 - centre)
    # The relative velocity decays with the violence, and so never turns round.
    mean = centre + (1 - centre) * usual ** (1 + conditions.slowing * (violence - 1))
    width = 1 + conditions.slowing * 0.6 * (np.sqrt(violence) - 1)
    spreads = (conditions.spread_across, conditions.spread_across, conditions.spread_along)
    velocity = np.array([spread * width * rng.standard_normal(len(violence)) for spread in spreads])
    azimuth = rng.uniform(0, 2 * np.pi, len(violence))
    sideways = conditions.deflection * 2 * violence / (1 + violence)
    velocity[:2] += sideways * np.array([np.cos(azimuth), np.sin(azimuth)])
    velocity[2] += np.where(conditions.velocity > centre, mean, conditions.velocity)
    return velocity
