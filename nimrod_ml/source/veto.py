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
def faster_than(sinh_rapidity: float, mass: Any, px: Any, py: Any, pz: Any) -> Any:
    """Whether a particle's rapidity is above a positive one."""
    return (pz > 0) & (pz * pz > sinh_rapidity * sinh_rapidity * (mass * mass + px * px + py * py))


class Residues(NamedTuple):
    """What the heavy fragments say about each event."""

    fusion_like: Array
    heavy_charge: Array
    """Of the heavy fragments that are ahead of the boundary."""
    light_charge: Array
    multiplicity_class: Array


@compiled
def _residues(
    marks: Landmarks,
    boundary: float,
    class_edges: Array,
    mass_table: Array,
    offsets: Array,
    columns: Columns,
) -> Residues:
    z, a, px, py, pz, _ = columns
    events = len(offsets) - 1
    fusion_like, event_class = np.zeros(events, np.bool_), np.zeros(events, np.int8)
    heavy_charge, light_charge = np.empty(events, np.int32), np.empty(events, np.int32)
    for event in range(events):
        charged = light = heavy = 0
        ahead = behind = central = 0  # the largest charge in each region
        for i in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            charge = int(np.int64(z[i]))
            charged += charge > 0
            if charge <= MAX_LIGHT_CHARGE:
                light += charge
                continue
            mass = mass_table[z[i], a[i]]
            if faster_than(boundary, mass, px[i], py[i], pz[i]):
                heavy, ahead = heavy + charge, max(ahead, charge)
            elif faster_than(marks.target_like, mass, px[i], py[i], pz[i]):
                behind = max(behind, charge)
                if faster_than(marks.fused, mass, px[i], py[i], pz[i]):
                    central = max(central, charge)
        for edge in class_edges:
            event_class[event] += charged >= edge
        residue = central if ahead >= MIN_RESIDUE_CHARGE else behind
        fusion_like[event] = residue >= MIN_RESIDUE_CHARGE and residue > ahead
        heavy_charge[event], light_charge[event] = heavy, light
    return Residues(fusion_like, heavy_charge, light_charge, event_class)


def residues(particles: Particles, marks: Landmarks, boundary: float, settings: Source) -> Residues:
    """Look at each event's heavy fragments on either side of the rapidity `boundary`.

    An event is fusion-like if a residue between the target and the boundary is heavier than every
    fragment beyond. A residue on each side of the centre of mass makes it a damped binary
    collision instead. With the veto off, no event is fusion-like.
    """
    edges = np.array(settings.multiplicity_classes, np.int64)
    found = _residues(marks, boundary, edges, masses(), particles.offsets, particles.columns)
    return found._replace(fusion_like=found.fusion_like & settings.veto)


def fit_classes(particles: Particles, beam: Beam, settings: Source) -> Array:
    """Each event's multiplicity class; -1 for one that would drag the fit onto a fused system."""
    marks = landmarks(beam, settings)
    found = residues(particles, marks, marks.projectile_like, settings)
    return np.where(found.fusion_like, -1, found.multiplicity_class)
