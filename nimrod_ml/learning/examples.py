"""The events that the assignment learns from, and what else they teach."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nimrod_ml.core.events import Events
from nimrod_ml.core.particles import TAGGED, Particles
from nimrod_ml.core.products import WIDTH
from nimrod_ml.core.records import Array, ratio
from nimrod_ml.learning.knobs import DECAY_KNOBS, KNOBS
from nimrod_ml.learning.matching import Bench
from nimrod_ml.simulation.models import ModelSample
from nimrod_ml.source.assignment import CHARGE_FEATURE, features_of

_TRAINING_NUCLEONS = 8_000_000  # 120,000 collisions of argon on aluminium
_LIKENESS_NUCLEONS = 1_200_000
_BLOCKS = 4  # made one after another, to keep the memory low
# However well the data fix a knob, it is varied by this much: the simulator is only a likeness.
_LEAST_VARIATION = 0.4
# How hot the source is and how it decays are what the experiment is to measure. A network that had
# learnt them from the match would hand them back, so they are varied more, and only half believed.
_MEASURED_VARIATION = 0.9
# In the first block the source has any charge in this range, as shares of the projectile's. A
# network that had learnt one link between charge and heat would lose the hot sources of other data.
_FREE_CHARGES = (0.5, 1.05)
_MAX_REUSE = 8  # times that one model event is turned and detected anew


def random_settings(rng: np.random.Generator, best: Array, covariance: Array, events: int) -> Array:
    """[event, knob]: widely around the settings that match the data."""
    measured = [name in (*DECAY_KNOBS, "excitation") for name in KNOBS]
    floor = np.where(measured, _MEASURED_VARIATION, _LEAST_VARIATION)
    best = np.where(measured, best / 2, best)
    root = np.linalg.cholesky(covariance + np.diag(floor**2))
    return np.asarray(best + rng.standard_normal((events, len(KNOBS))) @ root.T)


@dataclass(frozen=True)
class Examples:
    """Events with truth, behind the detector, and each source's true numbers of particles."""

    events: Events
    emitted: Array
    """[event, (hydrogen, helium, free neutrons)] of the source, before the detector."""
    all_neutrons: Array

    @classmethod
    def of(cls, rng: np.random.Generator, bench: Bench, true: Events) -> Examples:
        particles = true.particles
        is_member = particles.flags & TAGGED != 0
        emitted = np.column_stack(
            [particles.total(is_member & (particles.z == z)) for z in (1, 2, 0)]
        )
        return cls(bench.detected(rng, true), emitted, particles.total(particles.z == 0))

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        return cls(
            Events.joined([part.events for part in parts]),
            np.concatenate([part.emitted for part in parts]),
            np.concatenate([part.all_neutrons for part in parts]),
        )

    @property
    def source_weight(self) -> Array:
        """The weight of each event that has a source of the wanted kind, and else 0."""
        return np.asarray(self.events.weight * self.events.values["true_source"])

    def light_efficiency(self) -> list[float]:
        """The shares of the source's hydrogen and helium that are detected."""
        seen, weight = self.events.particles, self.source_weight
        detected = [weight @ seen.total((seen.flags & TAGGED != 0) & (seen.z == z)) for z in (1, 2)]
        shares = ratio(np.array(detected), weight @ self.emitted[:, :2])
        return [float(share) for share in np.nan_to_num(shares, nan=1).clip(0.05, 1)]

    def neutron_share(self) -> float:
        """The share of all free neutrons that are the source's; NaN for a model that has none."""
        return float(
            ratio(self.source_weight @ self.emitted[:, 2], self.source_weight @ self.all_neutrons)
        )

    def for_training(self, rng: np.random.Generator, bench: Bench) -> dict[str, Array]:
        """What `networks.assignment.train` takes."""
        events = self.events
        rows = rng.permutation(np.flatnonzero((events.particles.counts > 0) & (events.weight > 0)))
        particles, weight = (
            events.particles.take(rows),
            events.weight[rows] / events.weight[rows].mean(),
        )
        has_source, features = (
            events.values["true_source"][rows],
            features_of(particles, bench.beam),
        )
        return {
            "features": features,
            "charge": features[:, CHARGE_FEATURE],
            "offsets": particles.offsets,
            "is_member": particles.flags & TAGGED != 0,
            "member_weight": (weight * has_source).astype(np.float32)[particles.event],
            "has_source": has_source,
            "weight": weight,
            "width": np.array(WIDTH),
            "seed": np.array(rng.integers(2**31)),
        }


def simulated_examples(
    rng: np.random.Generator,
    bench: Bench,
    best: Array,
    covariance: Array,
    at_rest: Sequence[ModelSample],
) -> Examples:
    """Simulated collisions. Half have the decays of the models `at_rest`, if there are any."""
    size, parts = bench.events_for(_TRAINING_NUCLEONS) // _BLOCKS, []
    for block in range(_BLOCKS):
        shares = [None] if block % 2 == 0 or not at_rest else list(at_rest)
        for model in shares:
            settings = random_settings(rng, best, covariance, size // len(shares))
            given = (
                None if model is None else model.decays.take(model.drawn_rows(rng, len(settings)))
            )
            charges = None
            if block == 0:
                share = rng.uniform(*_FREE_CHARGES, len(settings))
                charges = np.rint(share * bench.beam.projectile.z).astype(np.int64).clip(1)
            parts.append(Examples.of(rng, bench, bench.simulate(rng, settings, given, charges)))
    return Examples.joined(parts)


def matched_examples(rng: np.random.Generator, bench: Bench, best: Array) -> Examples:
    """Simulated collisions that are as like the data as the simulator can make them."""
    size = (bench.events_for(_LIKENESS_NUCLEONS), len(KNOBS))
    return Examples.of(rng, bench, bench.simulate(rng, rng.normal(best, _LEAST_VARIATION, size)))


def model_examples(
    rng: np.random.Generator, bench: Bench, models: Sequence[ModelSample]
) -> Examples:
    """Whole collisions of the user's models, each model with the same share."""
    size, parts = bench.events_for(_TRAINING_NUCLEONS) // len(models), []
    for model in models:
        events = model.events
        weight = events.weight / events.weight.mean()
        has_source = events.values.get("true_source", np.ones(len(events), bool))
        events = replace(events, values={"weight": weight, "true_source": has_source})
        rows = np.resize(rng.permutation(len(events)), min(size, _MAX_REUSE * len(events)))
        for block in np.array_split(rows, _BLOCKS):
            own = events.take(block)
            own = replace(
                own, particles=turned_about_the_beam(rng, own.particles), entry=np.arange(len(own))
            )
            parts.append(Examples.of(rng, bench, own))
    return Examples.joined(parts)


def turned_about_the_beam(rng: np.random.Generator, particles: Particles) -> Particles:
    """Each event at a random azimuth: models tend to keep the reaction plane fixed."""
    turn = np.exp(2j * np.pi * rng.random(len(particles))).astype(np.complex64)
    across = (particles.px + 1j * particles.py) * turn[particles.event]
    return replace(particles, px=across.real.copy(), py=across.imag.copy())
