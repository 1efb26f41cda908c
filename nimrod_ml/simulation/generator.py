"""Whole events: a quasi-projectile's break-up, and light particles from two other sources."""

import math
from dataclasses import dataclass

import numpy as np

from nimrod_ml.config.reduction import Emitter, Simulation
from nimrod_ml.core.kinematics import Beam, boost
from nimrod_ml.core.nuclides import masses, parse_nuclide
from nimrod_ml.core.particles import MASS_MEASURED, Particles, offsets_of
from nimrod_ml.core.records import Array
from nimrod_ml.errors import ConfigError
from nimrod_ml.simulation.breakup import Breakup
from nimrod_ml.source.moving import SPECIES

ORIGIN_SHIFT = 4  # the upper bits of a particle's flags hold the index of its source
_SLICE = 0.125  # MeV/u of excitation that share one break-up volume


@dataclass(frozen=True)
class _Emitted:
    event: Array
    z: Array
    a: Array
    momenta: Array  # (3, n) in the laboratory
    origin: int


def _to_laboratory(momenta: Array, mass: Array, beta: Array) -> Array:
    return boost(momenta, mass, -beta)[0]


def emit(
    rng: np.random.Generator, emitter: Emitter, surface: bool, beam: Beam, events: int, origin: int
) -> _Emitted:
    """Poisson numbers of light particles from one moving source."""
    counts = rng.poisson(np.maximum(emitter.multiplicities, 0), (events, 6))
    event, species = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 6)
    z, a = np.array(list(SPECIES.values()))[species].T
    mass = masses()[z, a]
    kinetic = emitter.barrier * z + rng.gamma(2 if surface else 1.5, emitter.temperature, len(z))
    direction = rng.standard_normal((3, len(z)))
    momenta = direction * np.sqrt(kinetic * (kinetic + 2 * mass) / (direction**2).sum(axis=0))
    beta = np.array([[0], [0], [emitter.velocity * beam.velocity]])
    return _Emitted(event, z, a, _to_laboratory(momenta, mass, beta), origin)


def assemble(parts: list[_Emitted], events: int) -> Particles:
    """The particles of all sources, event by event."""
    event = np.concatenate([part.event for part in parts])
    order = np.argsort(event, kind="stable")
    flags = [np.full(len(p.z), MASS_MEASURED | p.origin << ORIGIN_SHIFT, np.uint8) for p in parts]
    px, py, pz = np.hstack([part.momenta for part in parts]).astype(np.float32)
    z = np.concatenate([part.z for part in parts]).astype(np.uint8)
    a = np.concatenate([part.a for part in parts]).astype(np.uint16)
    columns = (column[order] for column in (z, a, px, py, pz, np.concatenate(flags)))
    return Particles(offsets_of(np.bincount(event, minlength=events)), *columns)


class Generator:
    """Draws unfiltered events and their truth."""

    def __init__(self, settings: Simulation) -> None:
        self._settings = settings
        projectile = parse_nuclide(settings.projectile)
        self.beam = Beam(projectile, parse_nuclide(settings.target), settings.beam_energy)
        low, high = settings.charges
        if high > projectile.z:
            raise ConfigError(
                f"charges reach {high}, but {settings.projectile} has {projectile.z}."
            )
        self._breakups = [Breakup(projectile.with_charge(z)) for z in range(low, high + 1)]
        if any(b.kinds.a[-1] != b.source.a for b in self._breakups):
            raise ConfigError(f"With the N/Z of {settings.projectile}, some charges are unbound.")

    def _volume(self, ex_per_a: float) -> float:
        change = self._settings.planted_change
        step = 0.0 if change is None else math.tanh((ex_per_a - change) / 0.5)
        return self._settings.free_volume * math.exp(self._settings.planted_size * step)

    def generate(self, rng: np.random.Generator, events: int) -> tuple[Particles, dict[str, Array]]:
        """Particles in the laboratory, and the per-event truth branches."""
        settings, beam = self._settings, self.beam
        kind = rng.integers(len(self._breakups), size=events)
        ex_per_a = rng.uniform(*settings.excitation, events)
        along, across = settings.velocity_spread
        beta = rng.standard_normal((3, events)) * [[across], [across], [along]]
        beta = (beta + np.array([[0], [0], [settings.velocity]])) * beam.velocity
        if (beta**2).sum(axis=0).max() >= 1:
            raise ConfigError("velocity and velocity_spread reach the speed of light.")

        parts, gamma = [], np.zeros(events)
        # With one volume throughout, a slice only has to share a drawing temperature.
        width = 8 * _SLICE if settings.planted_change is None else _SLICE
        slices = (ex_per_a / width).astype(int) * len(self._breakups) + kind
        for number in np.unique(slices):
            members = np.flatnonzero(slices == number)
            step, index = divmod(int(number), len(self._breakups))
            breakup = self._breakups[index]
            counts, z, a, momenta, gamma[members] = breakup.decay(
                rng, ex_per_a[members] * breakup.source.a, self._volume((step + 0.5) * width)
            )
            event = np.repeat(members, counts)
            momenta = _to_laboratory(momenta, masses()[z, a], beta[:, event])
            parts.append(_Emitted(event, z, a, momenta, 0))
        parts.append(emit(rng, settings.mid_velocity, False, beam, events, 1))
        parts.append(emit(rng, settings.quasi_target, True, beam, events, 2))
        z_true, a_true = np.array([breakup.source for breakup in self._breakups])[kind].T
        truth = {
            "ex_true": ex_per_a.astype(np.float32),
            "e_gamma": gamma.astype(np.float32),
            "z_true": z_true.astype(np.int32),
            "a_true": a_true.astype(np.int32),
        }
        return assemble(parts, events), truth
