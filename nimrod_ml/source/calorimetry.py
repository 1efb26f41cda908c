"""The excitation energy of the source: Eq. 1 and Appendix A of Wang et al. (2020)."""

from dataclasses import dataclass

import numpy as np

from nimrod_ml.config.reduction import Source
from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.nuclides import NEUTRON_MASS, Nuclide, masses, tabulated_masses
from nimrod_ml.core.records import Array
from nimrod_ml.source.fits import SourceFit
from nimrod_ml.source.moving import SPECIES
from nimrod_ml.source.selection import Columns, Selection


def source_nuclide(projectile: Nuclide, charge: int) -> Nuclide:
    """The source of this charge that has the projectile's N/Z."""
    return Nuclide(charge, int(charge * projectile.a / projectile.z + 0.5))


def q_value(charge: int, mass_number: Array, fragment_mass: Array, neutrons: Array) -> Array:
    """The source's ground-state mass less that of all its products, in MeV."""
    table = masses()
    source = table[charge, np.minimum(mass_number, table.shape[1] - 1)]
    return np.asarray(source - fragment_mass - neutrons * NEUTRON_MASS)


def unseen_particles(fits: list[SourceFit], source: Nuclide) -> tuple[float, float]:
    """The energy (MeV) and mass number that the missed light particles add, on average."""
    energy = mass_number = 0.0
    for fit in fits:
        light, emitter = SPECIES[fit.species], fit.sources["quasi_projectile"]
        parent = Nuclide(source.z + light.z, source.a + light.a)
        separation = source.mass + light.mass - parent.mass
        energy += fit.unseen * (separation + emitter.barrier + 2 * emitter.temperature)
        mass_number += fit.unseen * light.a
    return energy, mass_number


@compiled
def _sum_fragments(
    charge: int,
    mass_table: Array,
    tabulated: Array,
    offsets: Array,
    columns: Columns,
    four_momentum: Array,
    invariant_mass: Array,
) -> tuple[Array, Array]:
    """Z·M(Z), and per event the six sums that `measure` unpacks."""
    z, a, px, py, pz, _ = columns
    events = len(offsets) - 1
    zm, sums = np.zeros((events, charge), np.uint8), np.empty((6, events))
    for event in range(events):
        total_x, total_y, total_z, total_energy = four_momentum[event]
        nucleons = rest_mass = untabulated = neutrons = protons = proton_energy = 0.0
        for i in range(offsets[event], offsets[event + 1]):
            mass = mass_table[z[i], a[i]]
            nucleons, rest_mass = nucleons + a[i], rest_mass + mass
            untabulated += np.isnan(tabulated[z[i], a[i]])
            if z[i] == 0:
                neutrons += a[i]
                continue
            zm[event, z[i] - 1] += z[i]
            if a[i] == 1:
                x, y, along = np.float64(px[i]), np.float64(py[i]), np.float64(pz[i])
                energy = np.sqrt(mass * mass + x * x + y * y + along * along)
                product = energy * total_energy - x * total_x - y * total_y - along * total_z
                protons += 1
                proton_energy += product / invariant_mass[event] - mass
        sums[0, event], sums[1, event], sums[2, event] = nucleons, rest_mass, untabulated
        sums[3, event], sums[4, event], sums[5, event] = neutrons, protons, proton_energy
    return zm, sums


@dataclass(frozen=True)
class Calorimetry:
    """The terms of Eq. 1 that one event decides alone. Energies in MeV, in the source frame."""

    zm: Array
    mass_number: Array
    neutrons: Array
    kinetic: Array
    q_value: Array
    protons: Array
    proton_energy: Array
    clipped: Array
    """The fragments alone had more nucleons than the projectile's N/Z allows."""
    untabulated: Array


def measure(selection: Selection, projectile: Nuclide, settings: Source) -> Calorimetry:
    """Weigh and sum the fragments of each source."""
    fragments, total, charge = selection.fragments, selection.four_momentum, settings.charge
    invariant_mass = np.sqrt(total[3] ** 2 - total[0] ** 2 - total[1] ** 2 - total[2] ** 2)
    zm, sums = _sum_fragments(
        charge,
        masses(),
        tabulated_masses(),
        fragments.offsets,
        fragments.columns,
        np.ascontiguousarray(total.T),
        invariant_mass,
    )
    nucleons, rest_mass, untabulated, measured_neutrons, protons, proton_energy = sums
    missing = np.zeros_like(nucleons)
    if settings.neutrons == "balance":
        missing = source_nuclide(projectile, charge).a - nucleons
    added = np.maximum(missing, 0)
    mass_number = (nucleons + added).astype(np.intp)
    source_untabulated = np.isnan(tabulated_masses()[charge].take(mass_number, mode="clip"))
    return Calorimetry(
        zm=zm,
        mass_number=mass_number,
        neutrons=added + measured_neutrons,
        kinetic=np.maximum(invariant_mass - rest_mass, 0),
        q_value=q_value(charge, mass_number, rest_mass, added),
        protons=protons,
        proton_energy=proton_energy,
        clipped=missing < 0,
        untabulated=(untabulated > 0) | source_untabulated,
    )


def excitation_per_nucleon(terms: dict[str, Array]) -> Array:
    """Eq. 1, from the columns that ``events.root`` stores."""
    gained = sum(terms[name] for name in ("e_kinetic", "e_neutrons", "e_unseen", "e_extra"))
    return np.asarray((gained - terms["q_value"]) / terms["a_source"])
