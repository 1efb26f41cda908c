"""Telling a quasi-projectile from a fused system, by the rapidities of the heavy fragments."""

import math
from typing import Any, NamedTuple

import numpy as np

from nimrod_ml.config.reduction import Source
from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import masses
from nimrod_ml.core.particles import Columns, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.source.moving import MAX_LIGHT_CHARGE

TARGET_LIKE = 0.35  # of the beam rapidity: the quasi-target's upper bound in the fit
DAMPED = 0.55  # of the centre-of-mass rapidity, which on a heavy target is the tighter bound
FUSED = 0.8  # of the centre-of-mass rapidity: slower residues can be a damped target
PROJECTILE_LIKE = 0.35  # of the way from the centre-of-mass rapidity to the beam's
MIN_RESIDUE_CHARGE = 5


class Landmarks(NamedTuple):
    """Rapidities y, each held as sinh(y), which is pz over the transverse mass."""

    target_like: float
    fused: float
    cut: float
    """Heavy fragments above it join the source."""
    projectile_like: float
    """A source below it is too slow to be a quasi-projectile."""


def landmarks(beam: Beam, settings: Source) -> Landmarks:
    """The rapidities that the veto and the rapidity cut use for this reaction."""
    centre = beam.centre_of_mass_rapidity
    cut = settings.rapidity_cut * beam.rapidity
    return Landmarks(
        target_like=math.sinh(min(TARGET_LIKE * beam.rapidity, DAMPED * centre)),
        fused=math.sinh(FUSED * centre),
        cut=math.sinh(cut),
        projectile_like=math.sinh(max(cut, centre + PROJECTILE_LIKE * (beam.rapidity - centre))),
    )


@inlined
def faster_than(sinh_rapidity: Any, mass: Any, px: Any, py: Any, pz: Any) -> Any:
    """Whether a particle's rapidity is above a positive one."""
    return (pz > 0) & (pz * pz > sinh_rapidity * sinh_rapidity * (mass * mass + px * px + py * py))


@compiled
def _fusion_like(
    marks: Landmarks,
    boundary: float,
    rows: Array,
    mass_table: Array,
    offsets: Array,
    columns: Columns,
) -> Array:
    z, a, px, py, pz, _ = columns
    found = np.zeros(len(offsets) - 1, np.bool_)
    for event in rows:
        ahead = behind = central = 0  # the largest charge in each region
        for i in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            charge = int(np.int64(z[i]))
            if charge <= MAX_LIGHT_CHARGE:
                continue
            mass = mass_table[z[i], a[i]]
            if faster_than(boundary, mass, px[i], py[i], pz[i]):
                ahead = max(ahead, charge)
            elif faster_than(marks.target_like, mass, px[i], py[i], pz[i]):
                behind = max(behind, charge)
                if faster_than(marks.fused, mass, px[i], py[i], pz[i]):
                    central = max(central, charge)
        residue = central if ahead >= MIN_RESIDUE_CHARGE else behind
        found[event] = residue >= MIN_RESIDUE_CHARGE and residue > ahead
    return found


def fusion_like(particles: Particles, judged: Array, marks: Landmarks, boundary: float) -> Array:
    """Look at the heavy fragments of the events in `judged`, on either side of a rapidity.

    An event is fusion-like if a residue between the target and the `boundary` is heavier than every
    fragment beyond. A residue on each side of the centre of mass makes it a damped binary
    collision instead.
    """
    rows = np.flatnonzero(judged)
    return _fusion_like(marks, boundary, rows, masses(), particles.offsets, particles.columns)


def multiplicity_classes(particles: Particles, settings: Source) -> Array:
    """Each event's class, by the number of its charged particles."""
    if not settings.multiplicity_classes:
        return np.zeros(len(particles), np.int8)
    charged = particles.total(particles.z > 0)
    return np.searchsorted(settings.multiplicity_classes, charged, side="right").astype(np.int8)


def fit_classes(particles: Particles, beam: Beam, settings: Source) -> Array:
    """Each event's multiplicity class; -1 for one that would drag the fit onto a fused system."""
    marks, judged = landmarks(beam, settings), np.full(len(particles), settings.veto)
    is_fused = fusion_like(particles, judged, marks, marks.projectile_like)
    return np.where(is_fused, -1, multiplicity_classes(particles, settings))
