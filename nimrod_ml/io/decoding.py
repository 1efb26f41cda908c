"""From stored values to checked laboratory momenta.

The two loops here have no branches on the data, so that they compile to vector instructions.
"""

import math

import numpy as np

from nimrod_ml.config.reading import Reaction
from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.kinematics import LIGHT_SPEED_CM_PER_NS
from nimrod_ml.core.limits import MAX_CHARGE, MAX_MASS_NUMBER
from nimrod_ml.core.nuclides import MASS_COLUMNS
from nimrod_ml.core.particles import MASS_MEASURED
from nimrod_ml.core.records import Array

# Flags beside those of core.particles. A particle with any of them does not count.
IGNORED, BAD_NUCLIDE, BAD_MOTION, TOO_ENERGETIC = 4, 8, 16, 32
FAULTS = {
    BAD_NUCLIDE: "no such nuclide exists",
    BAD_MOTION: "a value is missing, negative, out of range or faster than light",
    TOO_ENERGETIC: "that is far more energy than the reaction has",
}
_SCALES = {
    "MeV": 1.0, "GeV": 1000.0, "c": 1.0,
    "cm": 1 / LIGHT_SPEED_CM_PER_NS, "mm": 0.1 / LIGHT_SPEED_CM_PER_NS,
}  # fmt: skip


@compiled
def identify(
    charges: Array, mass_numbers: Array, flags: Array, keep_neutrons: bool, mass_table: Array
) -> tuple[Array, Array, Array]:
    """Give Z, A and the mass, and flag gammas, unwanted neutrons and what is out of range."""
    z, a = np.empty(len(flags), np.uint8), np.empty(len(flags), np.uint16)
    mass = np.empty(len(flags), np.float32)
    zero, half, tolerance = np.float32(0), np.float32(0.5), np.float32(0.01)
    for i in range(len(flags)):
        charge, number, flag = np.float32(charges[i]), np.float32(mass_numbers[i]), flags[i]
        in_range = (
            (charge >= 0) & (charge <= MAX_CHARGE) & (number >= 0) & (number <= MAX_MASS_NUMBER)
        )
        whole_z = np.floor((charge if in_range else zero) + half)
        whole_a = np.floor((number if in_range else zero) + half)
        # A mass that was only estimated may be stored as a fraction.
        whole = (abs(number - whole_a) < tolerance) | (flag & MASS_MEASURED == 0)
        sound = in_range & whole & (abs(charge - whole_z) < tolerance)
        ignored = (charge == 0) & ((number == 0) | (not keep_neutrons))
        flags[i] = flag | ignored * IGNORED | (not sound) * BAD_NUCLIDE
        z[i], a[i] = np.int32(whole_z), np.int32(whole_a)
    for i in range(len(flags)):
        mass[i] = mass_table[np.uint32(z[i] * MASS_COLUMNS + a[i])]
    return z, a, mass


def laboratory_momenta(
    reaction: Reaction, stored: list[Array], a: Array, mass: Array
) -> list[Array]:
    """px, py and pz in MeV/c, with the beam along z.

    `stored` holds three components, or the energy and then three direction cosines.
    """
    units, form, beam = reaction.units, reaction.kinematics[0], reaction.beam
    unit = str({"px": units.momentum, "vx": units.velocity, "energy": units.energy}[form])
    scale = _SCALES[unit.partition("/")[0]] * (a if unit.endswith("/u") else 1)
    if form == "energy":
        kinetic, *stored = stored
        kinetic = kinetic.astype(float) * scale
        scale = np.sqrt(kinetic) * np.sqrt(kinetic + 2 * mass)
    elif form == "vx":
        scale = scale * mass / np.sqrt(1 - scale**2 * sum(v.astype(float) ** 2 for v in stored))
    momenta = stored if unit == "MeV/c" else [component * scale for component in stored]
    axis = "xyz".index(units.beam_axis[-1])
    px, py, pz = (momenta[(axis + step) % 3] for step in (1, 2, 0))
    if units.beam_axis.startswith("-"):
        py, pz = -py, -pz
    if beam and units.frame != "lab":
        rapidity = beam.centre_of_mass_rapidity if units.frame == "cm" else beam.rapidity
        energy = np.sqrt(mass.astype(float) ** 2 + px**2 + py**2 + pz**2)
        pz = math.cosh(rapidity) * pz + math.sinh(rapidity) * energy
    return [np.ascontiguousarray(component, np.float32) for component in (px, py, pz)]


@compiled
def check_motion(
    mass: Array, px: Array, py: Array, pz: Array, flags: Array, max_kinetic: float
) -> tuple[float, float]:
    """Flag what cannot be. Gives the largest p/m among the rest, and among their clusters."""
    limit, cluster_mass = np.float32(max_kinetic), np.float32(3000)
    fastest = fastest_cluster = np.int32(0)
    for i in range(len(flags)):
        squared, own = px[i] * px[i] + py[i] * py[i] + pz[i] * pz[i], mass[i]
        flag = flags[i] | (not own > 0) * BAD_NUCLIDE | (not squared < np.inf) * BAD_MOTION
        flag |= (squared > limit * (limit + own + own)) * TOO_ENERGETIC
        flags[i] = flag
        # Positive floats are ordered as their bits are, and only integers are maximised in vectors.
        bits = np.float32(squared / (own * own) if flag < IGNORED else np.float32(0)).view(np.int32)
        fastest = max(fastest, bits)
        fastest_cluster = max(fastest_cluster, bits if own > cluster_mass else np.int32(0))
    speeds = np.sqrt(np.array([fastest, fastest_cluster], np.int32).view(np.float32))
    return float(speeds[0]), float(speeds[1])
