"""Nuclide names and nuclear masses in MeV, from AME2020 as periodictable carries it."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
import periodictable

from nimrod_ml.core.limits import MAX_CHARGE, MAX_MASS_NUMBER
from nimrod_ml.core.records import Array

AMU = 931.49410242
ELECTRON_MASS = 0.51099895
NEUTRON_MASS = 939.56542052
MASS_COLUMNS = MAX_MASS_NUMBER + 1

# How far outside the mass table a nuclide may lie and still be taken for a model's output.
_MAX_UNBOUND_NUCLEONS = 12
_LIGHT_NAMES = {"p": (1, 1), "d": (1, 2), "t": (1, 3), "alpha": (2, 4)}


class Nuclide(NamedTuple):
    """Charge and mass number."""

    z: int
    a: int

    @property
    def mass(self) -> float:
        return float(masses()[self])

    @property
    def name(self) -> str:
        """Such as '40Ar'."""
        return f"{self.a}{periodictable.elements[self.z].symbol}"

    def with_charge(self, z: int) -> Nuclide:
        """The nuclide of charge `z` that comes nearest to this one's N/Z."""
        return Nuclide(z, int(z * self.a / self.z + 0.5))


@cache
def parse_nuclide(name: str) -> Nuclide:
    """Read '40Ar', 'Ar40', 'Ar-40', 'p', 'd', 't' or 'alpha', in any letter case."""
    text = name.strip().lower()
    if text in _LIGHT_NAMES:
        return Nuclide(*_LIGHT_NAMES[text])
    if match := re.fullmatch(r"(\d{1,3})[- ]?([a-z]+)|([a-z]+)[- ]?(\d{1,3})", text):
        symbol, a = match[2] or match[3], int(match[1] or match[4])
        for element in periodictable.elements:
            if element.symbol.lower() == symbol and a in element.isotopes:
                return Nuclide(element.number, a)
    raise ValueError(f"'{name}' is not a known nuclide; write it like '40Ar'")


@cache
def tabulated_masses() -> Array:
    """Nuclear masses indexed by [Z, A]; NaN where the evaluation has none."""
    table = np.full((MAX_CHARGE + 1, MASS_COLUMNS), np.nan)
    for z in range(1, MAX_CHARGE + 1):
        # The electrons, less the usual fit to their total binding energy in eV.
        electrons = z * ELECTRON_MASS - (14.4381 * z**2.39 + 1.55468e-6 * z**5.35) * 1e-6
        for isotope in periodictable.elements[z]:
            table[z, isotope.isotope] = isotope.mass * AMU - electrons
    table[0, 1] = NEUTRON_MASS
    return table


@cache
def masses() -> Array:
    """Masses indexed by [Z, A]; NaN for what cannot be a nucleus.

    A nuclide just outside the table weighs as much as its lightest split into a tabulated core
    and free nucleons. A liquid drop would be tens of MeV off for the light ones.
    """
    known = tabulated_masses()
    table = known
    for _ in range(_MAX_UNBOUND_NUCLEONS):
        grown = np.full_like(table, np.nan)
        grown[:, 1:] = table[:, :-1] + NEUTRON_MASS
        grown[1:, 1:] = np.fmin(grown[1:, 1:], table[:-1, :-1] + known[1, 1])
        table = np.where(np.isnan(known), np.fmin(table, grown), known)
    return table


@cache
def flat_masses() -> Array:
    """`masses` in single precision at [Z · MASS_COLUMNS + A], for loops that run in vectors."""
    return masses().astype(np.float32).ravel()


@cache
def assumed_mass_numbers(formula: str) -> Array:
    """A for each Z, for fragments whose mass was not measured.

    'natural' rounds the element's atomic weight; '2Z' doubles the charge, but keeps protons.
    """
    if formula == "2Z":
        numbers = 2 * np.arange(MAX_CHARGE + 1)
    else:
        numbers = np.rint([periodictable.elements[z].mass for z in range(MAX_CHARGE + 1)])
    numbers[:2] = 1
    return numbers.astype(np.int16)
