"""The loop that turns stored values into checked laboratory momenta."""

import math
from typing import NamedTuple

import numpy as np

from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.limits import MAX_CHARGE, MAX_MASS_NUMBER
from nimrod_ml.core.particles import MASS_MEASURED
from nimrod_ml.core.records import Array

MOMENTUM, VELOCITY, ENERGY = 0, 1, 2
REJECTED = 4  # a flag beside those of core.particles: the particle fails `good`

# What became of an event.
USABLE, CUT, BAD_NUCLIDE, BAD_MOTION, TOO_ENERGETIC, BAD_EVENT_VALUE, WEIGHTLESS = range(7)


class Decoding(NamedTuple):
    """How to read the three kinematic columns."""

    form: int
    scale: float  # to MeV/c, c or MeV
    per_nucleon: bool
    axis: int  # which stored component lies along the beam
    sign: float
    rapidity: float  # of the stored frame in the laboratory
    keep_neutrons: bool
    assume_masses: bool  # A <= 0 means "not measured"
    max_kinetic: float  # MeV


@compiled
def decode(
    how: Decoding, mass_table: Array, assumed: Array, offsets: Array, status: Array,
    stored: tuple[Array, Array, Array, Array, Array], flags: Array, direction: Array,
    out_offsets: Array, out: tuple[Array, Array, Array, Array, Array, Array],
) -> tuple[int, float, float]:  # fmt: skip
    """Fill `out` with the particles that count, and mark events with an impossible one.

    Returns the index of the first impossible particle or -1, and the largest (p/m)² among all
    particles and among those of A >= 4.
    """
    charges, mass_numbers, first, second, third = stored
    out_z, out_a, out_x, out_y, out_pz, out_flags = out
    cosh, sinh = math.cosh(how.rapidity), math.sinh(how.rapidity)
    n, culprit, fastest, fastest_cluster = np.uint64(0), -1, 0.0, 0.0
    for event in range(len(status)):
        begin, top, top_cluster = n, 0.0, 0.0
        stop = offsets[event + 1] if status[event] == USABLE else offsets[event]
        for i in range(np.uint64(offsets[event]), np.uint64(stop)):
            flag, charge, number = flags[i], charges[i], mass_numbers[i]
            if flag & REJECTED or (charge == 0 and (number == 0 or not how.keep_neutrons)):
                continue
            fault = BAD_NUCLIDE
            if 0 <= charge <= MAX_CHARGE and number <= MAX_MASS_NUMBER:
                z, a = np.uint32(charge + 0.5), np.uint32(max(number, 0) + 0.5)
                if a == 0 and (how.assume_masses or not flag & MASS_MEASURED):
                    a, flag = np.uint32(assumed[z]), flag & ~np.uint8(MASS_MEASURED)
                    number = a
                mass = mass_table[z, a]
                # A mass that was only estimated may be stored as a fraction.
                whole = abs(number - a) < 0.01 or not flag & MASS_MEASURED
                if mass > 0 and abs(charge - z) < 0.01 and whole:
                    fault = USABLE
            if fault == USABLE:
                scale = how.scale * a if how.per_nucleon else how.scale
                x, y, along = first[i] * scale, second[i] * scale, third[i] * scale
                if how.form == VELOCITY:
                    factor = mass / np.sqrt(1 - x * x - y * y - along * along)
                    x, y, along = x * factor, y * factor, along * factor
                elif how.form == ENERGY:
                    size = np.sqrt(x) * np.sqrt(x + 2 * mass)
                    x, y = size * direction[0, i], size * direction[1, i]
                    along = size * direction[2, i]
                if how.axis == 0:
                    x, y, along = y, along, x
                elif how.axis == 1:
                    x, y, along = along, x, y
                y, along = y * how.sign, along * how.sign
                if sinh != 0:
                    energy = np.sqrt(mass * mass + x * x + y * y + along * along)
                    along = cosh * along + sinh * energy
                squared = x * x + y * y + along * along
                if not squared <= how.max_kinetic * (how.max_kinetic + 2 * mass):
                    fault = TOO_ENERGETIC if squared < math.inf else BAD_MOTION
            if fault != USABLE:
                status[event], n, top, top_cluster = fault, begin, 0.0, 0.0
                culprit = np.int64(i) if culprit < 0 else culprit  # type: ignore[assignment]
                break
            speed = squared / (mass * mass)
            top, top_cluster = max(top, speed), max(top_cluster, speed * (a >= 4))
            out_z[n], out_a[n], out_flags[n] = z, a, flag
            out_x[n], out_y[n], out_pz[n] = x, y, along
            n += np.uint64(1)
        out_offsets[event + 1] = n
        fastest, fastest_cluster = max(fastest, top), max(fastest_cluster, top_cluster)
    return culprit, fastest, fastest_cluster
