"""A detector filter for simulated or model events."""

from dataclasses import replace

import numpy as np

from nimrod_ml.config.reduction import Detector
from nimrod_ml.core.draws import Purpose, keys, mix, uniform
from nimrod_ml.core.events import Events
from nimrod_ml.core.nuclides import assumed_mass_numbers, masses
from nimrod_ml.core.particles import MASS_MEASURED, Particles, position_in_event
from nimrod_ml.core.records import Array


def threshold_of(detector: Detector, z: Array) -> Array:
    """The lowest kinetic energy per nucleon that is seen, in MeV, for each charge."""
    return np.array([0.0, *detector.thresholds])[np.minimum(z, len(detector.thresholds))]


def detect(particles: Particles, detector: Detector, event_keys: Array) -> tuple[Particles, Array]:
    """The particles as the detector would report them, and where each stood among those given.

    Neutrons are lost. A fragment whose isotope is not resolved keeps its energy and direction,
    and gets the mass number of the natural element.
    """
    low, high, efficiency = np.array(detector.rings).T
    theta = np.degrees(particles.theta)
    ring = np.maximum(np.searchsorted(low, theta, side="right") - 1, 0)
    position = position_in_event(particles.offsets).astype(np.uint64)
    luck = uniform(mix(event_keys[particles.event], position))
    kinetic = particles.energy - particles.mass
    is_seen = (
        (particles.z > 0)
        & (theta >= low[ring])
        & (theta <= high[ring])
        & (luck < efficiency[ring])
        & (kinetic > threshold_of(detector, particles.z) * particles.a)
    )
    seen = particles.where(is_seen)
    resolved = seen.z <= detector.mass_resolved_up_to
    a = np.where(resolved, seen.a, assumed_mass_numbers("natural")[seen.z]).astype(np.uint16)
    energy_plus_mass = seen.energy + seen.mass
    stretch = np.sqrt(1 + 2 * (masses()[seen.z, a] - seen.mass) / energy_plus_mass)
    px, py, pz = ((p * stretch).astype(np.float32) for p in (seen.px, seen.py, seen.pz))
    flags = np.where(resolved, seen.flags, seen.flags & ~np.uint8(MASS_MEASURED))
    return Particles(seen.offsets, seen.z, a, px, py, pz, flags), np.flatnonzero(is_seen)


def filtered(events: Events, detector: Detector, seed: int) -> Events:
    """Model events as `detector` sees them. Each event's file and entry seed its draws."""
    event_keys = keys(seed, Purpose.DETECTION, events.file, events.entry)
    return replace(events, particles=detect(events.particles, detector, event_keys)[0])
