"""The default calorimetry: Eq. 1 of Wang et al. (2020), with each term from the event itself.

It differs from the published recipe in four ways. Each particle counts with its chance of being the
source's. A light particle also stands for its like that the detector missed. A fragment whose mass
was not measured is taken for an evaporation residue, not for the natural isotope. And neutrons take
the temperature of their own event. Nothing but energy conservation links the partition to Ex.
"""

import math

import numpy as np

from nimrod_ml.config.reduction import Source
from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.limits import MAX_CHARGE, MAX_MASS_NUMBER
from nimrod_ml.core.nuclides import AMU, NEUTRON_MASS, Nuclide, masses, tabulated_masses
from nimrod_ml.core.particles import MASS_MEASURED, Columns
from nimrod_ml.core.records import Array
from nimrod_ml.source.calorimetry import EnergyBalance
from nimrod_ml.source.members import Sources
from nimrod_ml.source.record import Assignment

# T² over Ex/A, in MeV, for the temperature at which a cooling Fermi gas emits its average neutron.
COOLING_FERMI_GAS = 6.25
# A = 2.072 Z + 0.0023 Z²: the line toward which evaporation drives a residue, from either side.
_RESIDUE_LINE = (2.072, 0.0023)


@inlined
def _mass_excess(mass_table: Array, z: float, a: float) -> float:
    """M − A·u, in MeV, interpolated between the nuclides about a charge and mass number."""
    excess, neutrons = 0.0, a - z
    for own_z in range(int(z), int(z) + 2):
        for own_n in range(int(neutrons), int(neutrons) + 2):
            share = (1 - abs(z - own_z)) * (1 - abs(neutrons - own_n))
            if share > 1e-9:
                known = own_z <= MAX_CHARGE and own_z + own_n <= MAX_MASS_NUMBER
                excess += (
                    share * (mass_table[own_z, own_z + own_n] - (own_z + own_n) * AMU)
                    if known
                    else np.nan
                )
    return excess


@compiled
def _sums(
    weights: Array,
    efficiency: Array,
    residue_mass: Array,
    heaviest_resolved: int,
    mass_table: Array,
    tabulated: Array,
    offsets: Array,
    columns: Columns,
) -> Array:
    """Rows: charge, nucleons, mass excess, kinetic energy, free neutrons, untabulated masses."""
    z, a, px, py, pz, flags = columns
    sums = np.empty((6, len(offsets) - 1))
    for event in range(len(offsets) - 1):
        charge = nucleons = excess = neutrons = untabulated = 0.0
        sum_x = sum_y = sum_z = energy = rest_mass = 0.0
        for i in range(offsets[event], offsets[event + 1]):
            weight, mass = weights[i] / efficiency[z[i]], mass_table[z[i], a[i]]
            x, y, along = np.float64(px[i]), np.float64(py[i]), np.float64(pz[i])
            sum_x, sum_y, sum_z = sum_x + weight * x, sum_y + weight * y, sum_z + weight * along
            energy += weight * math.sqrt(mass * mass + x * x + y * y + along * along)
            own_a, own_excess = float(a[i]), mass - a[i] * AMU
            if z[i] > 2 and (z[i] > heaviest_resolved or flags[i] & MASS_MEASURED == 0):
                own_a = residue_mass[z[i]]
                own_excess = _mass_excess(mass_table, float(z[i]), own_a)
            charge, nucleons = charge + weight * z[i], nucleons + weight * own_a
            excess, rest_mass = excess + weight * own_excess, rest_mass + weight * mass
            neutrons += weight * a[i] * (z[i] == 0)
            untabulated += weights[i] > 0.5 and np.isnan(tabulated[z[i], a[i]])
        kinetic = math.sqrt(energy**2 - sum_x**2 - sum_y**2 - sum_z**2) - rest_mass
        sums[0, event], sums[1, event], sums[2, event] = charge, nucleons, excess
        sums[3, event], sums[4, event], sums[5, event] = max(kinetic, 0.0), neutrons, untabulated
    return sums


@compiled
def _source_excess(mass_table: Array, z: Array, a: Array) -> Array:
    excess = np.empty(len(z))
    for i in range(len(z)):
        excess[i] = _mass_excess(mass_table, z[i], max(a[i], z[i]))
    return excess


def weighted_balance(
    sources: Sources,
    parent: Nuclide,
    settings: Source,
    assignment: Assignment | None,
    counted_neutrons: Array | None,
    extra_energy: Array,
) -> EnergyBalance:
    """The terms of Eq. 1 for each source, in MeV.

    Parameters
    ----------
    parent
        The nucleus whose N/Z gives the number of unmeasured neutrons.
    assignment
        If the members were learnt: it knows the efficiencies, and which masses were measured.
    counted_neutrons
        The source's free neutrons according to a neutron ball, in place of the balance.
    extra_energy
        It heats the source too.
    """
    particles, weights = sources.candidates or (
        sources.fragments,
        np.ones(len(sources.fragments.z), np.float32),
    )
    efficiency, charges = np.ones(MAX_CHARGE + 1), np.arange(MAX_CHARGE + 1)
    if assignment and settings.unseen:
        efficiency[1:3] = assignment.light_efficiency
    residue_mass = charges * np.minimum(
        _RESIDUE_LINE[0] + _RESIDUE_LINE[1] * charges, max(2, parent.a / parent.z)
    )
    charge, nucleons, excess, kinetic, measured, untabulated = _sums(
        weights,
        efficiency,
        residue_mass,
        assignment.heaviest_resolved if assignment else MAX_CHARGE,
        masses(),
        tabulated_masses(),
        particles.offsets,
        particles.columns,
    )
    missing = np.zeros_like(nucleons)
    if counted_neutrons is not None:
        missing = counted_neutrons
    elif settings.neutrons == "balance":
        # A source of known charge has a whole number of nucleons, as in the published recipe.
        on_line = charge * parent.a / parent.z
        missing = (on_line if sources.candidates else np.floor(on_line + 0.5)) - nucleons
    added = np.maximum(missing, 0)
    a_source = np.maximum(nucleons + added, 1)
    q_value = _source_excess(masses(), charge, a_source) - excess - added * (NEUTRON_MASS - AMU)

    # Ex/A = cold + slope·√(Ex/A), since each neutron carries a multiple of T: a quadratic in T.
    cold = np.maximum(kinetic + extra_energy - q_value, 0) / a_source
    slope = settings.neutron_factor * math.sqrt(COOLING_FERMI_GAS) * added / a_source
    root = slope / 2 + np.sqrt(slope**2 / 4 + cold)
    return EnergyBalance(
        e_kinetic=kinetic,
        e_neutrons=slope * root * a_source,
        e_unseen=np.zeros_like(kinetic),
        q_value=q_value,
        a_source=a_source,
        neutrons=added + measured,
        clipped=missing < 0,
        untabulated=untabulated > 0,
    )
