"""The excitation energy of the source: Eq. 1 and Appendix A of Wang et al. (2020).

    Ex = (kinetic energy of the fragments) + (that of the neutrons) + (unseen particles) − Q

Kinetic energies are relativistic, in the frame of the source's fragments.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nimrod_ml.config.reduction import Source
from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.events import Events
from nimrod_ml.core.nuclides import NEUTRON_MASS, Nuclide, masses, tabulated_masses
from nimrod_ml.core.records import Array
from nimrod_ml.source.members import Sources
from nimrod_ml.source.moving import SPECIES, SourceFit
from nimrod_ml.source.record import Calibration


@dataclass(frozen=True)
class EnergyBalance:
    """The terms of Eq. 1 for each source, in MeV."""

    e_kinetic: Array
    e_neutrons: Array
    e_unseen: Array
    q_value: Array
    """NaN for a source whose own mass is not known."""
    a_source: Array
    neutrons: Array
    clipped: Array
    """The fragments alone had more nucleons than the assumed N/Z allows."""
    untabulated: Array
    """A fragment or the source lies outside the mass table."""

    def ex_per_a(self, extra_energy: Array | float = 0.0) -> Array:
        """Eq. 1 over the mass number, in MeV; `extra_energy` is that of gammas, for one."""
        gained = self.e_kinetic + self.e_neutrons + self.e_unseen + extra_energy
        return np.asarray((gained - self.q_value) / self.a_source)


def q_value(charge: Array, mass_number: Array, fragment_mass: Array, neutrons: Array) -> Array:
    """The source's ground-state mass less that of its fragments and free neutrons, in MeV."""
    table = masses()
    source = table[charge, np.minimum(mass_number, table.shape[1] - 1)]
    return np.asarray(source - fragment_mass - neutrons * NEUTRON_MASS)


def unseen_particles(fits: list[SourceFit], source: Nuclide) -> tuple[float, float]:
    """The energy (MeV) and mass number that the missed light particles add, on average.

    Each adds its separation energy, and the mean kinetic energy of surface emission, V + 2T.
    """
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
    mass_table: Array, tabulated: Array, offsets: Array, z: Array, a: Array
) -> Array:
    """Rows of each source's nucleons, rest mass, untabulated fragments and free neutrons."""
    sums = np.empty((4, len(offsets) - 1))
    for event in range(len(offsets) - 1):
        nucleons = rest_mass = untabulated = neutrons = 0.0
        for i in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            nucleons += a[i]
            rest_mass += mass_table[z[i], a[i]]
            untabulated += np.isnan(tabulated[z[i], a[i]])
            neutrons += a[i] * (z[i] == 0)
        sums[0, event], sums[1, event] = nucleons, rest_mass
        sums[2, event], sums[3, event] = untabulated, neutrons
    return sums


def published_balance(
    sources: Sources, parent: Nuclide, settings: Source, calibration: Calibration
) -> EnergyBalance:
    """Eq. 1 as published: one temperature and one unseen correction for the whole sample.

    Parameters
    ----------
    parent
        The nucleus whose N/Z gives the number of unmeasured neutrons.
    calibration
        Gives the neutrons' temperature and, through its fits, the unseen particles.
    """
    fragments, charge, event_class = sources.fragments, sources.charge, sources.multiplicity_class
    nucleons, rest_mass, untabulated, measured_neutrons = _sum_fragments(
        masses(), tabulated_masses(), fragments.offsets, fragments.z, fragments.a
    )
    missing = per_neutron = np.zeros_like(nucleons)
    if settings.neutrons == "balance":
        missing = np.floor(charge * parent.a / parent.z + 0.5) - nucleons
        per_neutron = settings.neutron_factor * np.take(
            calibration.neutron_temperature, event_class
        )
    added = np.maximum(missing, 0)
    mass_number = (nucleons + added).astype(np.intp)

    classes = len(settings.multiplicity_classes) + 1
    unseen = np.zeros((2, classes, charge.max(initial=0) + 1))
    for index in range(classes if settings.unseen else 0):
        fits = [fit for fit in calibration.fits if fit.multiplicity_class == index and fit.valid]
        for z in np.flatnonzero(np.bincount(charge)).tolist():
            unseen[:, index, z] = unseen_particles(fits, parent.with_charge(z))
    unseen_energy, unseen_mass = unseen[:, event_class, charge]

    px, py, pz, energy = sources.four_momentum.T
    invariant_mass = np.sqrt(energy**2 - px**2 - py**2 - pz**2)
    source_mass = tabulated_masses()[charge, np.minimum(mass_number, masses().shape[1] - 1)]
    return EnergyBalance(
        e_kinetic=np.maximum(invariant_mass - rest_mass, 0).astype(np.float32),
        e_neutrons=added * per_neutron,
        e_unseen=unseen_energy,
        q_value=q_value(charge, mass_number, rest_mass, added).astype(np.float32),
        a_source=mass_number + unseen_mass,
        neutrons=added + measured_neutrons,
        clipped=missing < 0,
        untabulated=(untabulated > 0) | np.isnan(source_mass),
    )


def proton_temperature(found: Iterable[tuple[Events, Sources]], settings: Source) -> float | None:
    """Two thirds of the mean energy of the sources' protons above their barrier, in MeV.

    Sources without any proton give it from all their fragments; with no source there is none.
    """
    energy, number = np.zeros(2), np.zeros(2)  # of the protons, and of all fragments
    for events, sources in found:
        fragments = sources.fragments
        kinetic = fragments.in_frame(sources.velocity.T)[1]
        counted = np.array([(fragments.z == 1) & (fragments.a == 1), np.ones(len(kinetic))])
        counted *= events.weight[sources.rows][fragments.event]
        energy += counted @ kinetic
        number += counted.sum(axis=1)
    if not number.any():
        return None
    kind = 0 if number[0] else 1
    return max(0.0, 2 / 3 * float(energy[kind] / number[kind] - settings.proton_barrier))
