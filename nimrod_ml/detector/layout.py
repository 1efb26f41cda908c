"""A detector's modules and their properties, as arrays."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nimrod_ml.config.detector import Detector
from nimrod_ml.core.limits import MAX_CHARGE
from nimrod_ml.core.records import Array
from nimrod_ml.errors import ConfigError

_OVERLAP = 0.02  # of a module's solid angle; less is put down to rounding in the table


class Layout(NamedTuple):
    """Angles are in degrees. The sphere is cut into cells at every edge of every module."""

    theta_edges: Array
    phi_edges: Array
    module_at: Array
    """[θ cell, φ cell]: the module there, or −1."""
    limits: Array
    """[module, (lowest θ, highest θ, lowest φ, width in φ)]."""
    ring: Array
    """Of each module, counted from 0 in the order of their angles."""
    efficiency: Array
    """Of each module; 0 for a dead one."""
    threshold: Array
    """[ring, Z], in MeV per nucleon; and so is `punch_through`."""
    punch_through: Array
    resolution: Array
    resolved_charge: Array


def _modules(detector: Detector) -> tuple[Array, Array]:
    """Rows of ring, module and the limits of θ and φ; and each module's efficiency."""
    if detector.modules:
        return np.array(detector.modules), np.full(len(detector.modules), detector.efficiency)
    rows = np.array([
        (ring, module + 1, low, high, 360 * module / count, 360 * (module + 1) / count, efficiency)
        for ring, ((low, high, efficiency), count) in enumerate(
            zip(detector.rings, detector.by_ring("segments"), strict=True), 1
        )
        for module in range(count)
    ])  # fmt: skip
    return rows[:, :6], rows[:, 6]


def _by_ring_and_charge(detector: Detector, key: str) -> Array:
    for_neutrons = 0.0 if key == "thresholds" else np.inf
    listed = ((for_neutrons, *(values or (np.inf,))) for values in detector.by_ring(key))
    return np.array([np.take(values, range(MAX_CHARGE + 1), mode="clip") for values in listed])


@lru_cache(maxsize=16)
def layout_of(detector: Detector) -> Layout:
    """The arrays that describe a detector whose geometry table, if any, has been read."""
    rows, efficiency = _modules(detector)
    names = [(int(ring), int(module)) for ring, module in rows[:, :2]]
    for module in detector.dead:
        if module not in names:
            raise ConfigError(f"detector.dead: there is no ring {module[0]}, module {module[1]}.")
        efficiency[names.index(module)] = 0
    low, high, start = rows[:, 2], rows[:, 3], rows[:, 4] % 360
    width = (
        360 - (rows[:, 4] - rows[:, 5]) % 360
    )  # so that 350 to 10 is 20 wide, and 0 to 360 whole
    theta_edges = np.unique([0, *low, *high, 180])
    phi_edges = np.unique(np.round([0, *start, *(start + width) % 360, 360], 6))
    theta, phi = ((edges[1:] + edges[:-1]) / 2 for edges in (theta_edges, phi_edges))
    module_at = np.full((len(theta), len(phi)), -1, np.int16)
    for index, name in enumerate(names):
        if not 0 <= low[index] < high[index] <= 180:
            raise ConfigError(
                f"Ring {name[0]}, module {name[1]}: θ must rise, from 0 to 180 degrees."
            )
        cells = np.ix_(
            (theta > low[index]) & (theta < high[index]), (phi - start[index]) % 360 < width[index]
        )
        size = np.outer(np.diff(theta_edges)[cells[0]], np.diff(phi_edges)[cells[1]])
        if size[module_at[cells] >= 0].sum() > _OVERLAP * size.sum():
            other = names[module_at[cells].max()]
            raise ConfigError(
                f"Ring {name[0]}, module {name[1]} overlaps ring {other[0]}, module {other[1]}."
            )
        module_at[cells] = index
    numbered = np.unique(rows[:, 0], return_inverse=True)[1]
    mean_angle = np.bincount(numbered, low + high) / np.bincount(numbered)
    return Layout(
        theta_edges=theta_edges,
        phi_edges=phi_edges,
        module_at=module_at,
        limits=np.column_stack([low, high, start, width]),
        ring=np.argsort(np.argsort(mean_angle))[numbered],
        efficiency=np.ascontiguousarray(efficiency),
        threshold=_by_ring_and_charge(detector, "thresholds"),
        punch_through=_by_ring_and_charge(detector, "punch_through"),
        resolution=np.array(detector.by_ring("energy_resolution"), float),
        resolved_charge=np.array(detector.by_ring("mass_resolved_up_to")),
    )


class Band(NamedTuple):
    """A stretch of polar angle, in degrees, as a spectrum summed over φ sees it."""

    low: float
    high: float
    coverage: float
    """The share of the azimuth that is alive, times its efficiency."""
    ring: int


def bands_of(detector: Detector) -> list[Band]:
    """One band for each ring that sees anything."""
    layout, bands = layout_of(detector), []
    cosines = np.cos(np.radians(layout.limits[:, :2]))
    seen = layout.efficiency * (cosines[:, 0] - cosines[:, 1]) * layout.limits[:, 3] / 360
    for ring in range(detector.ring_count):
        own = layout.ring == ring
        if seen[own].any():
            coverage = seen[own].sum() / np.ptp(cosines[own])
            low, high = layout.limits[own, 0].min(), layout.limits[own, 1].max()
            bands.append(Band(float(low), float(high), float(coverage), ring))
    # Where staggered rings reach into each other, they meet halfway.
    for index in range(1, len(bands)):
        if (inner := bands[index - 1]).high > (outer := bands[index]).low:
            middle = (inner.high + outer.low) / 2
            bands[index - 1], bands[index] = (
                _cut_to(inner, inner.low, middle),
                _cut_to(outer, middle, outer.high),
            )
    return bands


def _cut_to(band: Band, low: float, high: float) -> Band:
    """The band's live solid angle, spread over other limits."""
    before, after = (np.ptp(np.cos(np.radians(limits))) for limits in (band[:2], (low, high)))
    return Band(low, high, band.coverage * float(before / max(after, 1e-12)), band.ring)
