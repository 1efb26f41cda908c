"""The learnt assignment, applied without TensorFlow.

The network sees each particle beside sums over its whole event, so the order of the particles does
not matter. It gives each particle's chance of belonging to the source, and the event's chance of
having one. No event's result depends on its neighbours, and so on the split into tasks.
`networks/assignment.py` trains the same network.
"""

import math
from typing import NamedTuple

import numpy as np

from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import masses
from nimrod_ml.core.particles import Columns, Particles, offsets_of
from nimrod_ml.core.products import WIDTH, product
from nimrod_ml.core.records import Array

FEATURES = 16
CHARGE_FEATURE = 0  # Z over the projectile's, which also weights one of the event's two sums
_TILE = 32  # events at a time
_ROOTS = np.sqrt(np.arange(256, dtype=np.float32))
_FAST_RAMP = 0.2  # of the beam velocity: over this, a fragment comes to count as fast
_UNSEEN_SOURCE = 0.85  # of the beam velocity: where to look in an event with nothing fast


class Scales(NamedTuple):
    """What the features are measured against."""

    beam_velocity: float
    fast: float
    """Of the beam velocity: a fragment above it is more likely the projectile's than not."""
    projectile_charge: float
    total_charge: float

    @classmethod
    def of(cls, beam: Beam) -> Scales:
        fast = 0.3 + beam.centre_velocity / 2
        return cls(beam.velocity, fast, float(beam.projectile.z), float(beam.composite.z))


class Layers(NamedTuple):
    """Matrices [inputs + 1, outputs], whose last row holds the biases."""

    particle: Array
    event: Array
    """Takes the plain sum and the charge-weighted sum of the first layer's outputs."""
    context: Array
    """Hands the event's summary back to each particle."""
    mixing: Array
    member: Array
    judging: Array
    has_source: Array


@inlined
def _describe(
    scales: Scales, mass_table: Array, columns: Columns, span: tuple[int, int, int], out: Array
) -> None:
    """Fill a row of `out` for each particle of an event.

    `span` is the event's first particle, their number, and the first row.
    """
    z, a, px, py, pz, _ = columns
    first, size, start = np.uint64(span[0]), np.uint64(span[1]), np.uint64(span[2])
    weight, sum_x, sum_y, sum_z = 0.5, 0.0, 0.0, 0.5 * _UNSEEN_SOURCE
    fast_charge = charge = 0.0
    for k in range(size):
        i, row = first + k, start + k
        mass = np.float32(mass_table[z[i], a[i]])
        energy = np.sqrt(mass * mass + px[i] * px[i] + py[i] * py[i] + pz[i] * pz[i])
        unit = np.float32(1 / scales.beam_velocity) / energy
        x, y, along = px[i] * unit, py[i] * unit, pz[i] * unit
        out[row, 1], out[row, 2], out[row, 3] = x, y, along
        fast = z[i] * min(max((along - scales.fast) * (1 / _FAST_RAMP) + 0.5, 0.0), 1.0)
        own = fast * z[i]  # the heaviest fragments tell the source's velocity best
        weight, fast_charge, charge = weight + own, fast_charge + fast, charge + z[i]
        sum_x, sum_y, sum_z = sum_x + own * x, sum_y + own * y, sum_z + own * along
    fast_x, fast_y = np.float32(sum_x / weight), np.float32(sum_y / weight)
    fast_z = np.float32(sum_z / weight)
    for k in range(size):
        row, own_z, own_a = start + k, z[first + k], a[first + k]
        x, y, ahead = out[row, 1], out[row, 2], out[row, 3] - fast_z
        across = (x - fast_x) * (x - fast_x) + (y - fast_y) * (y - fast_y)
        distance = np.sqrt(across + ahead * ahead)
        out[row, CHARGE_FEATURE] = own_z * (1 / scales.projectile_charge)
        out[row, 1], out[row, 2] = _ROOTS[own_z], np.sqrt(x * x + y * y)
        out[row, 4], out[row, 5], out[row, 6] = ahead, np.sqrt(across), distance
        out[row, 7] = distance * _ROOTS[min(own_a, 12)]  # the root of its energy in the source
        out[row, 8], out[row, 9], out[row, 10] = own_a == 1, own_z == 1, own_z == 2
        out[row, 11] = (own_z <= 2) & (own_a == 3)
        out[row, 12], out[row, 13] = fast_z, np.sqrt(fast_x * fast_x + fast_y * fast_y)
        out[row, 14] = fast_charge / scales.projectile_charge
        out[row, 15] = charge / scales.total_charge


@compiled
def _features(scales: Scales, mass_table: Array, offsets: Array, columns: Columns) -> Array:
    out = np.empty((offsets[-1], FEATURES), np.float32)
    for event in range(len(offsets) - 1):
        first, size = offsets[event], offsets[event + 1] - offsets[event]
        _describe(scales, mass_table, columns, (first, size, first), out)
    return out


def features_of(particles: Particles, beam: Beam) -> Array:
    """[particle, feature]: its kind, and its velocity, also against the fast fragments'."""
    return _features(Scales.of(beam), masses(), particles.offsets, particles.columns)


@inlined
def _layer(inputs: Array, matrix: Array, floor: float, out: Array) -> None:
    """out = max(floor, inputs·matrix + biases), for one tile of events."""
    product(inputs, matrix, _TILE, out)
    for row in range(_TILE):
        for j in range(out.shape[1]):
            out[row, j] = max(out[row, j] + matrix[len(matrix) - 1, j], np.float32(floor))


@inlined
def _chance(inputs: Array, row: int, matrix: Array) -> float:
    even, odd = matrix[WIDTH, 0], np.float32(0)  # two sums, so that neither waits for the other
    for j in range(0, WIDTH, 2):
        even += inputs[row, j] * matrix[j, 0]
        odd += inputs[row, j + 1] * matrix[j + 1, 0]
    return 1 / (1 + math.exp(-(even + odd)))


@compiled
def _apply(
    layers: Layers,
    scales: Scales,
    events: Array,
    mass_table: Array,
    offsets: Array,
    columns: Columns,
) -> tuple[Array, Array]:
    """Work through `events` a tile at a time. The arrays are reused, and so stay in the cache."""
    members, has_source = np.zeros(offsets[-1], np.float32), np.zeros(len(offsets) - 1, np.float32)
    width, zero, room = layers.particle.shape[1], np.float32(0), 0
    for tile in range(0, len(events), _TILE):
        size = 1
        for event in events[tile : tile + _TILE]:
            size += offsets[event + 1] - offsets[event]
        room = max(room, size)
    features = np.zeros((room, FEATURES), np.float32)
    hidden, mixed = np.zeros((room, width), np.float32), np.zeros((room, width), np.float32)
    sums, starts = np.zeros((_TILE, 2 * width), np.float32), np.zeros(_TILE + 1, np.uint64)
    summary, context = np.zeros((_TILE, width), np.float32), np.zeros((_TILE, width), np.float32)
    for tile in range(0, len(events), _TILE):
        own, rows = events[tile : tile + _TILE], 0
        for k, event in enumerate(own):
            size = offsets[event + 1] - offsets[event]
            _describe(scales, mass_table, columns, (offsets[event], size, rows), features)
            rows += size
            starts[k + 1] = rows
        product(features, layers.particle, rows, hidden)
        sums[:] = 0
        for k in range(len(own)):
            for row in range(starts[k], starts[k + 1]):
                charge = features[row, CHARGE_FEATURE]
                for j in range(width):
                    value = max(hidden[row, j] + layers.particle[FEATURES, j], zero)
                    hidden[row, j] = value
                    sums[k, j] += value
                    sums[k, width + j] += value * charge
        _layer(sums, layers.event, 0.0, summary)
        _layer(summary, layers.judging, 0.0, context)
        for k, event in enumerate(own):
            has_source[event] = _chance(context, k, layers.has_source)
        _layer(summary, layers.context, -np.inf, context)
        product(hidden, layers.mixing, rows, mixed)
        for k in range(len(own)):
            for row in range(starts[k], starts[k + 1]):
                for j in range(width):
                    mixed[row, j] = max(mixed[row, j] + context[k, j], zero)
        row = 0
        for event in own:
            for i in range(offsets[event], offsets[event + 1]):
                members[i] = _chance(mixed, row, layers.member)
                row += 1
    return members, has_source


def learnt_chances(
    particles: Particles, layers: Layers, beam: Beam, lightest: int
) -> tuple[Array, Array]:
    """Each particle's chance of belonging to the source, and each event's of having one.

    Both are 0 in an event that holds less than the charge `lightest`.
    """
    charge = np.diff(offsets_of(particles.z)[particles.offsets])
    events, scales = np.flatnonzero(charge >= lightest), Scales.of(beam)
    return _apply(layers, scales, events, masses(), particles.offsets, particles.columns)


@compiled
def likeliest_members(chances: Array, offsets: Array, z: Array) -> Array:
    """In each event, the likeliest particles that together come nearest to the expected charge.

    A cut at one half would lose charge on average, since most doubtful particles are light.
    """
    is_member = np.zeros(len(z), np.bool_)
    for event in range(len(offsets) - 1):
        missing = 0.0  # the expected charge of the doubtful particles, less that of those taken
        for i in range(offsets[event], offsets[event + 1]):
            is_member[i] = chances[i] > 0.5
            missing += z[i] * (chances[i] - is_member[i])
        while abs(missing) > 0.5:
            adding, best = missing > 0, -1
            for i in range(offsets[event], offsets[event + 1]):
                helps = is_member[i] != adding and 0 < z[i] < 2 * abs(missing)
                if helps and (best < 0 or (chances[i] > chances[best]) == adding):
                    best = i
            if best < 0:
                break
            is_member[best] = adding
            missing += -np.float64(z[best]) if adding else np.float64(z[best])
    return is_member
