"""What a detector makes of simulated or model events."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from nimrod_ml.config.detector import Detector
from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.draws import Purpose, keys, mix, uniform
from nimrod_ml.core.events import Events
from nimrod_ml.core.nuclides import assumed_mass_numbers, masses
from nimrod_ml.core.particles import MASS_MEASURED, Columns, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.detector.layout import Layout, layout_of

_ANGLES = ("exact", "centre", "random")
_DOUBLE_HITS = ("separate", "lost", "merged")
_EXACT, _CENTRE, _SEPARATE, _LOST = 0, 1, 0, 1
_UNSEEN, _NEUTRON = -1, -2  # in place of a module


@inlined
def _cell(edges: Array, value: float) -> int:
    low, high = 0, len(edges) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if edges[middle] <= value else (low, middle)
    return low


@compiled
def _hits(
    layout: Layout, event_keys: Array, mass_table: Array, offsets: Array, columns: Columns
) -> tuple[Array, Array, Array]:
    """Each particle's module, if it leaves a signal in one; its kinetic energy; and its key."""
    z, a, px, py, pz, _ = columns
    module, kinetic = np.full(len(z), _UNSEEN, np.int32), np.empty(len(z))
    particle_keys, falling = np.empty(len(z), np.uint64), -np.cos(np.radians(layout.theta_edges))
    for event in range(len(event_keys)):
        place = 0  # among the charged particles, so that the draws do not depend on any neutrons
        for i in range(offsets[event], offsets[event + 1]):
            square, mass = np.float64(px[i] ** 2 + py[i] ** 2 + pz[i] ** 2), mass_table[z[i], a[i]]
            kinetic[i] = square / (math.sqrt(square + mass * mass) + mass)
            if z[i] == 0:
                module[i] = _NEUTRON
                continue
            particle_keys[i], place = mix(event_keys[event], np.uint64(place)), place + 1
            around = 0
            if len(layout.phi_edges) > 2:
                around = _cell(layout.phi_edges, math.degrees(math.atan2(py[i], px[i])) % 360)
            hit = layout.module_at[_cell(falling, -pz[i] / math.sqrt(square + 1e-30)), around]
            if hit >= 0 and uniform(particle_keys[i]) < layout.efficiency[hit]:
                ring, per_nucleon = layout.ring[hit], kinetic[i] / a[i]
                if layout.threshold[ring, z[i]] < per_nucleon <= layout.punch_through[ring, z[i]]:
                    module[i] = hit
    return module, kinetic, particle_keys


@compiled
def _pile_up(
    rule: int, modules: int, offsets: Array, z: Array, module: Array, kinetic: Array
) -> None:
    """Lose the particles that share a module, or give the heaviest of them all their energy."""
    heaviest, shared = np.full(modules, -1), np.zeros(len(z), np.bool_)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            if module[i] < 0:
                continue
            hit, other = module[i], heaviest[module[i]]
            heaviest[hit] = i
            if other >= offsets[event]:
                kept, gone = (i, other) if z[i] > z[other] else (other, i)
                kinetic[kept] += kinetic[gone]
                heaviest[hit], module[gone], shared[kept] = kept, _UNSEEN, True
    for i in range(len(z)):
        if shared[i] and rule == _LOST:
            module[i] = _UNSEEN


@inlined
def _in_module(limits: Array, across: float, around: float) -> tuple[float, float, float]:
    """The direction that lies these shares of the way through a module's cos θ and φ."""
    first, last = math.cos(math.radians(limits[0])), math.cos(math.radians(limits[1]))
    cosine, phi = first + across * (last - first), math.radians(limits[2] + around * limits[3])
    sine = math.sqrt(1 - cosine * cosine)
    return sine * math.cos(phi), sine * math.sin(phi), cosine


@inlined
def _draw(key: Any, number: int) -> float:
    return float(uniform(mix(key, np.uint64(number))))


@compiled
def _report(
    layout: Layout,
    angles: int,
    assumed: Array,
    mass_table: Array,
    hits: tuple[Array, Array, Array],
    seen: Columns,
) -> None:
    """Replace the true mass, energy and direction of each seen particle by the measured ones."""
    z, a, px, py, pz, flags = seen
    module, kinetic, particle_keys = hits
    for i in range(len(z)):
        if module[i] == _NEUTRON:
            continue
        ring, limits, key = layout.ring[module[i]], layout.limits[module[i]], particle_keys[i]
        if z[i] > layout.resolved_charge[ring]:
            a[i], flags[i] = assumed[z[i]], flags[i] & ~np.uint8(MASS_MEASURED)
        energy = kinetic[i]
        if layout.resolution[ring] > 0:
            normal = math.sqrt(-2 * math.log(_draw(key, 0))) * math.cos(2 * math.pi * _draw(key, 1))
            energy *= max(0.01, 1 + layout.resolution[ring] * normal)
        size = math.sqrt(np.float64(px[i] ** 2 + py[i] ** 2 + pz[i] ** 2))
        direction = (px[i] / size, py[i] / size, pz[i] / size)
        if angles == _CENTRE:
            middle = (limits[0] + limits[1]) / 2
            direction = _in_module(np.array([middle, middle, limits[2], limits[3]]), 0.0, 0.5)
        elif angles != _EXACT:
            direction = _in_module(limits, _draw(key, 2), _draw(key, 3))
        size = math.sqrt(energy * (energy + 2 * mass_table[z[i], a[i]]))
        px[i], py[i], pz[i] = size * direction[0], size * direction[1], size * direction[2]


def detect(
    particles: Particles, detector: Detector, event_keys: Array, keep_neutrons: bool = False
) -> tuple[Particles, Array]:
    """The particles as the detector reports them, and where each stood among those given.

    A fragment whose isotope is not resolved keeps its energy and direction, and gets the mass
    number of the natural element. Neutrons are lost, or with `keep_neutrons` kept as they are.
    """
    layout = layout_of(detector)
    hits = _hits(layout, event_keys, masses(), particles.offsets, particles.columns)
    module = hits[0]
    if (rule := _DOUBLE_HITS.index(detector.double_hits)) != _SEPARATE:
        _pile_up(rule, len(layout.ring), particles.offsets, particles.z, module, hits[1])
    is_seen = module != _UNSEEN if keep_neutrons else module >= 0
    seen, index = particles.where(is_seen), np.flatnonzero(is_seen)
    own = (module[index], hits[1][index], hits[2][index])
    angles = _ANGLES.index(detector.angles)
    _report(layout, angles, assumed_mass_numbers("natural"), masses(), own, seen.columns)
    return seen, index


def counted_neutrons(particles: Particles, detector: Detector, event_keys: Array) -> Array:
    """What the neutron ball counts in each event: some of the neutrons, and a background."""
    from scipy.stats import binom, poisson

    free = particles.total(particles.z == 0)
    first, second = (uniform(mix(~event_keys, np.full(1, n, np.uint64))) for n in range(2))
    seen = np.nan_to_num(binom.ppf(first, free, detector.neutron_efficiency))
    return np.asarray(seen + poisson.ppf(second, detector.neutron_background), np.int32)


def filtered(events: Events, detector: Detector, seed: int, keep_neutrons: bool = False) -> Events:
    """Model events as `detector` sees them. Each event's file and entry seed its draws."""
    event_keys, values = keys(seed, Purpose.DETECTION, events.file, events.entry), events.values
    if detector.neutron_efficiency:
        values = values | {
            "neutron_count": counted_neutrons(events.particles, detector, event_keys)
        }
    seen = detect(events.particles, detector, event_keys, keep_neutrons)[0]
    return replace(events, particles=seen, values=values)
