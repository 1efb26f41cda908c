"""Laboratory spectra of the light particles, in fixed fine bins that add across tasks."""

import math
from collections.abc import Iterable

import numpy as np

from nimrod_ml.config.reduction import Source
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.particles import Particles
from nimrod_ml.core.records import Array
from nimrod_ml.source.moving import MAX_LIGHT_CHARGE, SPECIES, SPECIES_OF
from nimrod_ml.source.selection import fit_classes

# Fine enough for any ring edge: the fit regroups them once it knows the acceptance.
THETA_EDGES = np.concatenate([np.arange(0, 600) / 10, np.arange(120, 361) / 2])
_SPEED_BINS = 64
_SHAPE = (len(SPECIES), len(THETA_EDGES) - 1, _SPEED_BINS)


def speed_edges(beam: Beam) -> Array:
    """Bin edges in p/m."""
    return np.linspace(0, math.sinh(beam.rapidity) + 0.5, _SPEED_BINS + 1)


def light_spectra(
    particles: Particles, usable: Array, weight: Array, beam: Beam, settings: Source
) -> dict[str, Array]:
    """The filled bins and their weights, and Σw and Σw² of the events in each class."""
    classes = len(settings.multiplicity_classes) + 1
    event_class = np.where(usable, fit_classes(particles, beam, settings), -1)
    light = particles.where((particles.z <= MAX_LIGHT_CHARGE) & (event_class >= 0)[particles.event])
    # Half a thousandth of a degree keeps an angle stored at a bin's edge in one bin.
    tenths = ((np.degrees(light.theta) + 5e-4) * 10).astype(np.intp)
    theta = np.where(tenths < 600, tenths, 480 + np.minimum(tenths // 5, 359))
    speed = (light.momentum / light.mass / speed_edges(beam)[1]).astype(np.intp)
    cell = (event_class[light.event], SPECIES_OF[light.z, np.minimum(light.a, 4)], theta, speed)
    inside = weight[light.event] * (speed < _SPEED_BINS)
    flat = np.ravel_multi_index(cell, (classes, *_SHAPE), mode="clip")
    bins, position = np.unique(flat.astype(np.int32), return_inverse=True)
    sums = [np.bincount(event_class + 1, w, classes + 1)[1:] for w in (weight, weight**2)]
    return {"bins": bins, "counts": np.bincount(position, inside), "events": np.array(sums, float)}


def added_spectra(blocks: Iterable[dict[str, Array]], settings: Source) -> tuple[Array, Array]:
    """Counts [class, species, theta, p/m] and event sums [2, class], from `light_spectra`."""
    classes = len(settings.multiplicity_classes) + 1
    counts, events = np.zeros((classes, *_SHAPE)), np.zeros((2, classes))
    for block in blocks:
        counts.ravel()[block["bins"]] += block["counts"]
        events += block["events"]
    return counts, events
