"""Microcanonical break-up of a hot nucleus into particle-stable isotopes.

The weight of a partition is its phase space in a free volume, times the bound levels of its
fragments, with the Coulomb energy of touching Wigner-Seitz cells. Partitions are drawn exactly
from the canonical ensemble by recursion, and kept with the chance that the kinetic energy makes
up the wanted total; what is kept does not depend on the temperature used to draw it.
"""

import math
from typing import NamedTuple

import numpy as np

from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.nuclides import AMU, NEUTRON_MASS, Nuclide, masses, tabulated_masses
from nimrod_ml.core.records import Array

_HBAR_C = 197.327  # MeV fm
_NUCLEON_VOLUME = 1 / 0.16  # fm³
_COULOMB = 0.6 * 1.44 / 1.17 / 3 ** (1 / 3)  # MeV, at a third of normal density
_DRAWING_TEMPERATURES = np.geomspace(2.03, 16, 32)  # cooler, nearly every draw is the whole source


class Isotopes(NamedTuple):
    """Every fragment that a source can give, lightest first."""

    z: Array
    a: Array
    mass: Array
    energy: Array  # mass excess less Coulomb self-energy, in MeV
    spins: Array
    ceiling: Array  # the highest bound excitation, in MeV
    spacing: Array  # the number of states grows as exp(E / this), roughly as level schemes do


def isotopes_within(source: Nuclide) -> Isotopes:
    """The nuclides inside `source` that are bound against n, p and alpha emission."""
    known, table, rows = tabulated_masses(), masses(), []
    for a in range(1, source.a + 1):
        for z in range(max(0, a - (source.a - source.z)), min(a, source.z) + 1):
            gaps = [
                table[z - dz, a - da] + table[dz, da] - known[z, a]
                for dz, da in ((0, 1), (1, 1), (2, 4))
                if z >= dz and a > da and np.isfinite(table[z - dz, a - da])
            ]
            if np.isfinite(known[z, a]) and min(gaps, default=1) > 0:
                spins = 2 if a % 2 else 3 if z % 2 else 1
                energy = known[z, a] - a * AMU - _COULOMB * z**2 / a ** (1 / 3)
                ceiling = min(gaps) if a > 5 else 0
                rows.append((z, a, known[z, a], energy, spins, ceiling, min(2.5, 40 / a)))
    z_all, a_all, *rest = np.array(rows).T.copy()
    return Isotopes(z_all.astype(np.int64), a_all.astype(np.int64), *rest)


@compiled
def _recursion(z: Array, a: Array, weights: Array, charge: int, nucleons: int) -> Array:
    """Partition functions [Z, A], from A·Q(Z, A) = Σ a·ω·Q(Z − z, A − a)."""
    table = np.zeros((charge + 1, nucleons + 1))
    table[0, 0] = 1.0
    for total_a in range(1, nucleons + 1):
        for total_z in range(min(charge, total_a) + 1):
            for k in range(len(z)):
                if z[k] <= total_z and a[k] <= total_a:
                    rest = table[total_z - z[k], total_a - a[k]]
                    table[total_z, total_a] += a[k] * weights[k] * rest / total_a
    return table


@inlined
def _log_density(kinetic: float, bodies: int, temperature: float) -> float:
    """Of the kinetic energy of `bodies` about their centre of mass."""
    shape, x = 1.5 * (bodies - 1), kinetic / temperature
    return (shape - 1) * math.log(x) - x - math.lgamma(shape)


@compiled
def _draw_partitions(
    rng: np.random.Generator,
    kinds: Isotopes,
    weights: Array,
    table: Array,
    temperature: float,
    energies: Array,
    out: Array,
) -> tuple[Array, Array, Array]:
    """Fill `out` with isotope indices; give each event's count, kinetic and gamma energy."""
    counts = np.zeros(len(energies), np.int64)
    kinetic, gamma = np.zeros(len(energies)), np.zeros(len(energies))
    slope = 1 / kinds.spacing - 1 / temperature
    rise = np.expm1(slope * kinds.ceiling)
    n = 0
    for event, energy in enumerate(energies):
        for _ in range(2000):
            charge, nucleons, bodies = table.shape[0] - 1, table.shape[1] - 1, 0
            left, levels = energy, 0.0
            while nucleons > 0:
                pick, chosen = rng.random() * nucleons * table[charge, nucleons], -1
                for k in range(len(weights)):
                    if kinds.a[k] > nucleons or pick < 0:
                        break
                    if kinds.z[k] <= charge:
                        rest = table[charge - kinds.z[k], nucleons - kinds.a[k]]
                        pick -= kinds.a[k] * weights[k] * rest
                        chosen = k if rest > 0 else chosen
                out[n + bodies], bodies = chosen, bodies + 1
                charge, nucleons = charge - kinds.z[chosen], nucleons - kinds.a[chosen]
                if rng.random() * (1 + rise[chosen] / slope[chosen] / kinds.spacing[chosen]) > 1:
                    levels += math.log1p(rng.random() * rise[chosen]) / slope[chosen]
            for k in out[n : n + bodies]:
                left -= kinds.energy[k]
            left -= levels
            # The density is highest for two bodies, where it peaks at 0.484.
            if bodies == 1 or left <= 0:
                continue
            if rng.random() * 0.484 < math.exp(_log_density(left, bodies, temperature)):
                counts[event], kinetic[event], gamma[event] = bodies, left, levels
                break
        n += counts[event]
    return counts, kinetic, gamma


class Breakup:
    """The decays of one source."""

    def __init__(self, source: Nuclide) -> None:
        self.source, self.kinds = source, isotopes_within(source)
        coulomb = _COULOMB * source.z**2 / source.a ** (1 / 3)
        self._ground = source.mass - source.a * AMU - coulomb

    def _ensemble(self, temperature: float, volume: float) -> tuple[Array, Array]:
        kinds, source = self.kinds, self.source
        slope = 1 / kinds.spacing - 1 / temperature
        levels = 1 + np.expm1(slope * kinds.ceiling) / slope / kinds.spacing
        cells = (kinds.mass * temperature / (2 * math.pi * _HBAR_C**2)) ** 1.5
        # Energies are counted from the source's own, per nucleon, to keep the sums in range.
        excess = kinds.energy - self._ground * kinds.a / source.a
        weights = kinds.spins * levels * cells * np.exp(-excess / temperature)
        weights *= volume * source.a * _NUCLEON_VOLUME
        return weights, _recursion(kinds.z, kinds.a, weights, source.z, source.a)

    def _best_temperature(self, excitation: float, volume: float) -> float:
        """The temperature at which draws are most often kept: the saddle point of ln Q + E/T."""

        def entropy_bound(t: float) -> float:
            return math.log(self._ensemble(t, volume)[1][-1, -1] / t**1.5) + excitation / t

        low, high = 0, len(_DRAWING_TEMPERATURES) - 1
        while low < high:
            middle = (low + high) // 2
            cooler, warmer = map(entropy_bound, _DRAWING_TEMPERATURES[middle : middle + 2])
            low, high = (middle + 1, high) if warmer < cooler else (low, middle)
        return float(_DRAWING_TEMPERATURES[low])

    def decay(
        self, rng: np.random.Generator, excitation: Array, volume: float
    ) -> tuple[Array, Array, Array, Array, Array]:
        """Break up sources of similar `excitation` (MeV) in `volume` normal volumes.

        Returns the count per event, Z, A and momenta (3, n) in the source frame, and the gamma
        energy per event. A source with no open channel stays whole and radiates.
        """
        kinds, source = self.kinds, self.source
        temperature = self._best_temperature(float(excitation.mean()), volume)
        chosen = np.empty((len(excitation) + 1) * source.a, np.int64)
        counts, thermal, gamma = _draw_partitions(
            rng,
            kinds,
            *self._ensemble(temperature, volume),
            temperature,
            excitation + self._ground,
            chosen,
        )
        whole = counts == 0
        chosen = np.insert(chosen[: counts.sum()], (np.cumsum(counts))[whole], len(kinds.z) - 1)
        counts, gamma = np.maximum(counts, 1), np.where(whole, excitation, gamma)
        event = np.repeat(np.arange(len(counts)), counts)
        z, mass = kinds.z[chosen], kinds.mass[chosen]
        kinetic = source.mass + excitation - gamma - np.bincount(event, mass)
        momenta = _momenta(rng, event, z * (source.z - z), mass, thermal, np.maximum(kinetic, 0))
        return counts, z, kinds.a[chosen], momenta, gamma


def _momenta(
    rng: np.random.Generator,
    event: Array,
    repulsion: Array,
    mass: Array,
    thermal: Array,
    kinetic: Array,
) -> Array:
    """Thermal momenta, pushed outward by the Coulomb energy, that sum to zero and to `kinetic`."""

    def total(values: Array) -> Array:
        return np.asarray(np.bincount(event, values)[event])

    def centred(momenta: Array) -> Array:
        return np.array([p - mass * total(p) / total(mass) for p in momenta])

    tiny = 1e-30
    momenta = centred(rng.standard_normal((3, len(mass))) * np.sqrt(mass))
    energy = (momenta**2).sum(axis=0) / (2 * mass) + tiny
    push = repulsion * (total(mass) - mass) / total(mass) + tiny
    coulomb = np.maximum(kinetic - thermal, 0)[event] * push / total(push)
    momenta = centred(momenta * np.sqrt(thermal[event] / total(energy) + coulomb / energy))
    squared = (momenta**2).sum(axis=0)
    scale = np.ones_like(mass)
    for _ in range(7):  # each pass gains a factor of about K/m on the relativistic balance
        have = total(scale * squared / (np.sqrt(mass**2 + scale * squared) + mass))
        scale *= kinetic[event] / (have + tiny)
    return np.asarray(momenta * np.sqrt(scale) * (total(mass) > mass + NEUTRON_MASS / 2))
