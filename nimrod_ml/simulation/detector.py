"""A detector filter for simulated or model events."""

import numpy as np

from nimrod_ml.config.reduction import Detector
from nimrod_ml.core.draws import mix, uniform
from nimrod_ml.core.nuclides import assumed_mass_numbers, masses
from nimrod_ml.core.particles import MASS_MEASURED, Particles, position_in_event
from nimrod_ml.core.records import Array
from nimrod_ml.source.acceptance import threshold_of


def detect(particles: Particles, detector: Detector, event_keys: Array) -> Particles:
    """The particles that hit a ring above threshold, as the detector would report them.

    Neutrons are lost. A fragment whose isotope is not resolved keeps its energy and direction,
    and gets the mass number of the natural element.
    """
    low, high, efficiency = np.array(detector.rings).T
    theta = np.degrees(particles.theta)
    ring = np.maximum(np.searchsorted(low, theta, side="right") - 1, 0)
    position = position_in_event(particles.offsets).astype(np.uint64)
    luck = uniform(mix(event_keys[particles.event], position))
    kinetic = particles.energy - particles.mass
    seen = particles.where(
        (particles.z > 0)
        & (theta >= low[ring])
        & (theta <= high[ring])
        & (luck < efficiency[ring])
        & (kinetic > threshold_of(detector, particles.z) * particles.a)
    )
    resolved = seen.z <= detector.mass_resolved_up_to
    a = np.where(resolved, seen.a, assumed_mass_numbers("natural")[seen.z]).astype(np.uint16)
    energy_plus_mass = seen.energy + seen.mass
    stretch = np.sqrt(1 + 2 * (masses()[seen.z, a] - seen.mass) / energy_plus_mass)
    px, py, pz = ((p * stretch).astype(np.float32) for p in (seen.px, seen.py, seen.pz))
    flags = np.where(resolved, seen.flags, seen.flags & ~np.uint8(MASS_MEASURED))
    return Particles(seen.offsets, seen.z, a, px, py, pz, flags)
