"""The compiled loops behind the computed quantities. Neutrons count only in N/Z."""

from typing import Any, NamedTuple

import numpy as np

from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.nuclides import masses
from nimrod_ml.core.particles import Columns, Particles
from nimrod_ml.core.records import Array

# (MeV/c)² added to each sum of squares. It is far below any real motion, and gives a lone fragment
# at rest, which has only rounding errors, the shape of a sphere.
_SHAPE_FLOOR = 1e-3
# Shares of the source's velocity along the beam. Slower particles are mostly the target's.
BETWEEN, NEAR = 0.4, 0.7
_IS_LIGHT = np.array([0.0, 1.0, 1.0, 0.0])  # by Z, up to 3: hydrogen and helium


class Totals(NamedTuple):
    charge: Array
    bound_charge: Array
    multiplicity: Array
    pz: Array
    light_transverse_energy: Array
    velocity: Array
    """[event, 3]: of the charged particles' centre of mass."""


class Flow(NamedTuple):
    angle: Array
    """Degrees, from 0 to 90."""
    sphericity: Array


class Surroundings(NamedTuple):
    """Of the charged particles that are not the source's."""

    ahead: Array
    """The charge that is faster than the source."""
    near: Array
    """The charge from `NEAR` to the source's velocity."""
    between: Array
    """The charge from `BETWEEN` to `NEAR`."""
    transverse_energy: Array
    """Of the hydrogen and helium in all three."""


class SourceSums(NamedTuple):
    largest: Array
    second: Array
    n_over_z: Array
    shape: Array


@inlined
def _seen_from(frame: Any, gamma: float, mass: float, px: Any, py: Any, pz: Any) -> Any:
    """A momentum as seen from a frame whose velocity is the triple `frame`."""
    x, y, z = np.float64(px), np.float64(py), np.float64(pz)
    energy = np.sqrt(mass * mass + x * x + y * y + z * z)
    along = frame[0] * x + frame[1] * y + frame[2] * z
    kick = gamma * (gamma / (1 + gamma) * along - energy)
    return x + kick * frame[0], y + kick * frame[1], z + kick * frame[2]


@inlined
def _frame(velocity: Array, row: int) -> Any:
    """The velocity as a triple, and its Lorentz factor."""
    x, y, z = velocity[row, 0], velocity[row, 1], velocity[row, 2]
    return (x, y, z), 1 / np.sqrt(1 - x * x - y * y - z * z)


@compiled
def _totals(rows: Array, mass_table: Array, offsets: Array, columns: Columns) -> Totals:
    z, a, px, py, pz, _ = columns
    counted, summed = np.zeros((3, len(rows)), np.int32), np.zeros((2, len(rows)), np.float32)
    velocity = np.zeros((len(rows), 3))
    for k, event in enumerate(rows):
        charge = bound = multiplicity = 0
        sum_x = sum_y = sum_z = sum_energy = transverse = 0.0
        for i in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            if z[i] == 0:
                continue
            mass, across = mass_table[z[i], a[i]], np.float64(px[i] * px[i] + py[i] * py[i])
            energy = np.sqrt(mass * mass + across + pz[i] * pz[i])
            charge, bound, multiplicity = charge + z[i], bound + z[i] * (z[i] > 1), multiplicity + 1
            sum_x, sum_y, sum_z = sum_x + px[i], sum_y + py[i], sum_z + pz[i]
            sum_energy += energy
            transverse += across / (energy + mass) * (z[i] <= 2)  # K·sin²θ, as K = p²/(E + m)
        counted[0, k], counted[1, k], counted[2, k] = charge, bound, multiplicity
        summed[0, k], summed[1, k] = sum_z, transverse
        if multiplicity:
            velocity[k, 0], velocity[k, 1] = sum_x / sum_energy, sum_y / sum_energy
            velocity[k, 2] = sum_z / sum_energy
    return Totals(counted[0], counted[1], counted[2], summed[0], summed[1], velocity)


def totals(particles: Particles, rows: Array) -> Totals:
    """Sums over the charged particles of the events at `rows`."""
    return _totals(rows, masses(), particles.offsets, particles.columns)


@compiled
def _flow_tensor(
    rows: Array, velocity: Array, mass_table: Array, offsets: Array, columns: Columns
) -> Array:
    """Rows xx, yy, zz, xy, xz and yz of Σ pᵢpⱼ/m."""
    z, a, px, py, pz, _ = columns
    tensor = np.empty((6, len(rows)))
    for k, event in enumerate(rows):
        frame, gamma = _frame(velocity, k)
        xx = yy = xy = xz = yz = 0.0
        zz = _SHAPE_FLOOR**2  # an event with no motion counts as a rod along the beam
        for i in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            mass = mass_table[z[i], a[i]]
            x, y, along = _seen_from(frame, gamma, mass, px[i], py[i], pz[i])
            weight = (z[i] > 0) / mass
            xx, yy, zz = xx + weight * x * x, yy + weight * y * y, zz + weight * along * along
            xy, xz, yz = xy + weight * x * y, xz + weight * x * along, yz + weight * y * along
        tensor[0, k], tensor[1, k], tensor[2, k] = xx, yy, zz
        tensor[3, k], tensor[4, k], tensor[5, k] = xy, xz, yz
    return tensor


def flow(particles: Particles, rows: Array, velocity: Array) -> Flow:
    """The main axis and roundness of the flow tensor, in frames that move at `velocity`."""
    tensor = _flow_tensor(rows, velocity, masses(), particles.offsets, particles.columns)
    tensor /= tensor[:3].sum(axis=0)
    tensor[:3] -= 1 / 3
    xx, yy, zz, xy, xz, yz = tensor
    # The largest root of the characteristic cubic, in its trigonometric form.
    size = np.sqrt((xx**2 + yy**2 + zz**2 + 2 * (xy**2 + xz**2 + yz**2)) / 6) + 1e-30
    determinant = xx * (yy * zz - yz**2) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    top = 2 * size * np.cos(np.arccos(np.clip(determinant / (2 * size * size**2), -1, 1)) / 3)
    # The square of an eigenvector's z component is a minor over the slope of that cubic.
    along = ((top - xx) * (top - yy) - xy**2) / np.maximum(3 * (top**2 - size**2), 1e-12)
    angle = np.degrees(np.arccos(np.sqrt(np.clip(along, 0, 1))))
    return Flow(angle.astype(np.float32), np.clip(1 - 1.5 * top, 0, 1).astype(np.float32))


@compiled
def _source_sums(
    velocity: Array, mass_table: Array, offsets: Array, columns: Columns
) -> SourceSums:
    z, a, px, py, pz, _ = columns
    events = len(offsets) - 1
    ranked, ratios = np.empty((2, events), np.int32), np.empty((2, events), np.float32)
    for event in range(events):
        frame, gamma = _frame(velocity, event)
        largest = second = protons = nucleons = 0
        along, across = _SHAPE_FLOOR, 2 * _SHAPE_FLOOR
        for i in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            charge = int(np.int64(z[i]))
            largest, second = max(largest, charge), max(second, min(largest, charge))
            protons, nucleons = protons + charge, nucleons + a[i]
            x, y, own_z = _seen_from(frame, gamma, mass_table[z[i], a[i]], px[i], py[i], pz[i])
            along += own_z * own_z * (charge > 0)
            across += (x * x + y * y) * (charge > 0)
        ranked[0, event], ranked[1, event] = largest, second
        ratios[0, event], ratios[1, event] = (nucleons - protons) / protons, 2 * along / across
    return SourceSums(ranked[0], ranked[1], ratios[0], ratios[1])


def source_sums(fragments: Particles, velocity: Array) -> SourceSums:
    """The two largest charges, N/Z and shape of sources that move at `velocity`."""
    return _source_sums(velocity, masses(), fragments.offsets, fragments.columns)


@inlined
def _mask_if_above(value: Any, limit: Any) -> Any:
    """All bits set, or none. A comparison would compile to a branch, which halves the speed."""
    return np.float64(limit - value).view(np.int64) >> 63


@compiled
def _forward_sums(
    rows: Array, speed: Array, mass_table: Array, offsets: Array, columns: Columns
) -> Array:
    z, a, px, py, pz, _ = columns
    sums = np.empty((4, len(rows)))
    for k, event in enumerate(rows):
        ahead = near = between = 0
        transverse = 0.0
        for i in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            mass = np.float32(mass_table[z[i], a[i]])
            across = px[i] * px[i] + py[i] * py[i]
            energy = np.sqrt(mass * mass + across + pz[i] * pz[i])
            level = speed[k] * energy  # the momentum that would keep pace with the source
            counted = np.int64(z[i]) & _mask_if_above(pz[i], BETWEEN * level)
            is_ahead = _mask_if_above(pz[i], level)
            between, ahead = between + counted, ahead + (counted & is_ahead)
            near += counted & (is_ahead | _mask_if_above(pz[i], NEAR * level))
            transverse += across / (energy + mass) * _IS_LIGHT[min(counted, 3)]
        sums[0, k], sums[1, k], sums[2, k] = ahead, near - ahead, between - near
        sums[3, k] = transverse
    return sums


def surroundings(
    particles: Particles, rows: Array, fragments: Particles, velocity: Array
) -> Surroundings:
    """In the events at `rows`, whose sources are `fragments` and move at `velocity`."""
    speed = np.ascontiguousarray(velocity[:, 2], float)
    whole = _forward_sums(rows, speed, masses(), particles.offsets, particles.columns)
    own = _forward_sums(np.arange(len(rows)), speed, masses(), fragments.offsets, fragments.columns)
    outside = whole - own
    ahead, near, between = outside[:3].astype(np.int32)
    return Surroundings(ahead, near, between, outside[3].clip(0).astype(np.float32))


@compiled
def charge_partition(offsets: Array, z: Array, top_charge: int) -> Array:
    """Z·M(Z) of each event, for Z = 1 to `top_charge`, which no fragment may exceed."""
    zm = np.zeros((len(offsets) - 1, top_charge), np.uint8)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            if z[i] > 0:
                zm[event, z[i] - 1] += z[i]
    return zm
