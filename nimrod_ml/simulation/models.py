"""Another model's events, held in memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nimrod_ml.config.reading import Model
from nimrod_ml.core.events import Events
from nimrod_ml.core.kinematics import boost
from nimrod_ml.core.nuclides import masses
from nimrod_ml.core.particles import TAGGED, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.simulation.decay import Decays


@dataclass(frozen=True)
class ModelSample:
    """Usable events before any detector, neutrons included."""

    model: Model
    events: Events

    @cached_property
    def decays(self) -> Decays:
        """The events as lone decays, each in its own rest frame.

        Without `true_excitation`, Ex/A is what the products and `extra_energy` add up to.
        """
        particles, values = self.events.particles, self.events.values
        momenta = np.array([particles.px, particles.py, particles.pz], float)
        velocity = np.array([particles.total(p) for p in momenta]) / particles.total(
            particles.energy
        )
        own, kinetic = boost(momenta, particles.mass, velocity[:, particles.event])
        px, py, pz = own.astype(np.float32)
        products = Particles(
            particles.offsets, particles.z, particles.a, px, py, pz, particles.flags
        )
        z, a = (particles.total(numbers).astype(np.intp) for numbers in (particles.z, particles.a))
        ground = masses()[np.minimum(z, len(masses()) - 1), np.minimum(a, masses().shape[1] - 1)]
        gammas = values.get("extra_energy", np.zeros(len(particles)))
        summed = (particles.total(particles.mass + kinetic) + gammas - ground) / a
        ex_per_a = values.get("true_excitation", summed).astype(float)
        if not np.isfinite(ex_per_a).all() or np.median(ex_per_a) < 0:
            raise InputError(
                f"The decays of '{self.model.name}' do not add up to an excited nucleus. Check its "
                "units, and that it holds the neutrons; or give branches.true_excitation."
            )
        return Decays(products, np.maximum(ex_per_a, 0), gammas)

    def drawn_rows(self, rng: np.random.Generator, number: int) -> Array:
        """Events drawn by their weights. Without weights, none comes again before all have come."""
        weight = self.events.weight
        if np.ptp(weight) > 0:
            return rng.choice(len(weight), number, p=weight / weight.sum())
        return np.resize(rng.permutation(len(weight)), number)

    def rows_with_truth(self, rng: np.random.Generator, number: int) -> Array:
        """Random events among those whose source has charged members and a known Ex/A."""
        particles = self.events.particles
        has_members = particles.total((particles.flags & TAGGED != 0) & (particles.z > 0)) > 0
        usable = np.flatnonzero(has_members & np.isfinite(self.events.values["true_excitation"]))
        return np.resize(rng.permutation(usable), number)
