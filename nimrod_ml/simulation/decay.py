"""The decay of many hot nuclei: by our own two models, or by those of any other."""

from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.kinematics import boost
from nimrod_ml.core.nuclides import Nuclide, masses
from nimrod_ml.core.particles import MASS_MEASURED, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.simulation.breakup import Ensemble, break_up, ensemble_for
from nimrod_ml.simulation.channels import CHANNELS, channel_table, shell_energies
from nimrod_ml.simulation.evaporation import PX, PY, PZ, A, Z, evaporate, put

# MeV, and at most this share of the excitation, is rotation, which ends in gammas. Without it, our
# decays leave about 2 MeV less to gammas than Geant4's.
_ROTATION, _ROTATION_SHARE = 2.0, 0.1


@dataclass(frozen=True)
class HotNuclei:
    """One nucleus for each event; one with no nucleons stands for none."""

    z: Array
    a: Array
    ex_per_a: Array
    velocity: Array
    """(3, events), in the laboratory, over c."""


@dataclass(frozen=True)
class DecayRules:
    """How each event's nucleus decays. A plain number holds for all."""

    one_step: Array | float = 0.0
    """The chance that it breaks up in one step before it evaporates."""
    free_volume: Array | float = 0.6
    """At break-up, in normal nuclear volumes."""
    inverse_level_density: Array | float = 9.0
    """A/a, in MeV."""
    barrier_factor: Array | float = 0.9
    cluster_factor: Array | float = 1.0
    helium_factor: Array | float = 1.0
    fragment_factor: Array | float = 1.0


@dataclass(frozen=True)
class Decays:
    """Decays at rest, with what decayed. Another model's can stand in for our own."""

    products: Particles
    ex_per_a: Array
    gamma_energy: Array

    def take(self, rows: Array) -> Decays:
        return Decays(self.products.take(rows), self.ex_per_a[rows], self.gamma_energy[rows])


@compiled
def _decay_each(
    rng: np.random.Generator,
    sources: Array,
    rules: Array,
    tables: tuple[Array, Array, Array],
    ensemble: Ensemble,
) -> tuple[Array, Array, Array]:
    """`sources` has rows Z, A, excitation and p/m; `rules` those of `DecayRules`."""
    events, nucleons, mass_table = len(sources), 0, tables[0]
    scratch = np.zeros(CHANNELS, np.float32), np.zeros(CHANNELS, np.float32)
    for event in range(events):
        nucleons += int(sources[event, A])
    offsets, gammas = np.zeros(events + 1, np.int64), np.zeros(events)
    nuclei = np.empty((nucleons, 6))  # only the pages that are filled take up memory
    for event in range(events):
        first = end = offsets[event]
        z, a, excitation = int(sources[event, Z]), int(sources[event, A]), sources[event, 2]
        if a > 0:
            spin = min(_ROTATION, _ROTATION_SHARE * excitation)
            excitation -= spin
            mass, own = mass_table[z, a] + excitation, sources[event]
            put(nuclei[first], z, a, excitation, (mass * own[PX], mass * own[PY], mass * own[PZ]))
            end += 1
            if rng.random() < rules[event, 0]:
                end = break_up(rng, nuclei, first, mass_table, ensemble, rules[event, 1])
            cooling = rules[event, 2:]
            end, cooled = evaporate(rng, nuclei, first, end, tables, cooling, scratch)
            gammas[event] = spin + cooled
        offsets[event + 1] = end
    return offsets, nuclei[: offsets[-1]], gammas


def decay(
    rng: np.random.Generator, hot: HotNuclei, rules: DecayRules, heaviest: Nuclide
) -> tuple[Particles, Array]:
    """The cold products in the laboratory, and the energy of each event's gammas in MeV.

    `heaviest` bounds the nuclei that may break up in one step, and gives their usual N/Z.
    """
    frame = hot.velocity / np.sqrt(1 - (hot.velocity**2).sum(axis=0))
    sources = np.column_stack([hot.z, hot.a, hot.ex_per_a * hot.a, *frame])
    each = np.column_stack([np.broadcast_to(rule, len(sources)) for rule in vars(rules).values()])
    known = masses(), shell_energies()
    channels = channel_table(int(hot.z.max(initial=0)), int(hot.a.max(initial=0)), *known)
    offsets, nuclei, gammas = _decay_each(
        rng, sources, each.astype(float), (*known, channels), ensemble_for(heaviest)
    )
    z, a = nuclei[:, Z].astype(np.uint8), nuclei[:, A].astype(np.uint16)
    px, py, pz = (nuclei[:, axis].astype(np.float32) for axis in (PX, PY, PZ))
    return Particles(offsets, z, a, px, py, pz, np.full(len(z), MASS_MEASURED, np.uint8)), gammas


def set_in_flight(rng: np.random.Generator, products: Particles, velocity: Array) -> Particles:
    """Decays at rest, each turned at random and given its `velocity` (3, events)."""
    # Two reflections in random planes make a rotation, so that a decay can be used many times.
    momenta = np.array([products.px, products.py, products.pz], float)
    for _ in range(2):
        normal = rng.standard_normal((3, len(products)))
        normal = (normal / np.linalg.norm(normal, axis=0))[:, products.event]
        momenta -= 2 * normal * (normal * momenta).sum(axis=0)
    px, py, pz = boost(momenta, products.mass, -velocity[:, products.event])[0].astype(np.float32)
    return Particles(products.offsets, products.z, products.a, px, py, pz, products.flags)
