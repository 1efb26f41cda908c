"""Each particle's chance of joining the source, according to the three-source fits."""

import math

import numpy as np

from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import MASS_COLUMNS, flat_masses
from nimrod_ml.core.particles import Columns, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.source.moving import (
    MAX_LIGHT_CHARGE,
    SPECIES,
    SPECIES_OF,
    SourceFit,
    projectile_share,
)
from nimrod_ml.source.veto import faster_than

# The shares are tabulated in p/m, in steps that are small beside any thermal spread.
SHARE_STEP = 0.004
SHARE_BACKWARD = 0.4  # how far the table reaches behind the target
_REACH = 0.6  # and how far beyond the beam, and across it


def share_tables(fits: list[SourceFit], beam: Beam, cut: float) -> Array:
    """The quasi-projectile's share [multiplicity class, species, p/m along, p/m across].

    A species whose fit failed gets the rapidity `cut`, as the heavy fragments do.
    """
    along = np.arange(-SHARE_BACKWARD, math.sinh(beam.rapidity) + _REACH, SHARE_STEP)
    across = np.arange(0, _REACH, SHARE_STEP)
    classes = 1 + max(fit.multiplicity_class for fit in fits)
    tables = np.zeros((classes, len(SPECIES), len(along), len(across)), np.float32)
    along, across = along[:, None] + SHARE_STEP / 2, across + SHARE_STEP / 2
    for fit in fits:
        shares = faster_than(cut, 1.0, across, 0.0, along)
        if fit.valid:
            shares = projectile_share(
                fit.sources, SPECIES[fit.species].mass, beam.velocity, along, across
            )
        tables[fit.multiplicity_class, list(SPECIES).index(fit.species)] = shares
    return tables


@compiled
def _chances(
    cut: float, tables: Array, first_table: Array, mass_table: Array, columns: Columns
) -> Array:
    z, a, px, py, pz, _ = columns
    rows, width = np.int32(tables.shape[2]), np.int32(tables.shape[3])
    last_row, last_column, zero = np.float32(rows - 1), np.float32(width - 1), np.float32(0)
    flat, species_of = tables.ravel(), SPECIES_OF.ravel()
    chances, cell = np.empty(len(z), np.float32), np.empty(len(z), np.uint32)
    # Look-ups and arithmetic are kept in separate loops, so that the arithmetic runs in vectors.
    for i in range(len(z)):
        chances[i] = mass_table[np.uint32(z[i] * MASS_COLUMNS + a[i])]  # the mass, for now
        species = species_of[np.uint32(min(z[i], MAX_LIGHT_CHARGE) * 5 + min(a[i], 4))]
        cell[i] = first_table[i] + species
    for i in range(len(z)):
        mass = chances[i]
        steps = np.float32(1 / SHARE_STEP) / mass
        row = min(max(pz[i] * steps + np.float32(SHARE_BACKWARD / SHARE_STEP), zero), last_row)
        column = min(np.sqrt(px[i] * px[i] + py[i] * py[i]) * steps, last_column)
        light = np.uint32(z[i] <= MAX_LIGHT_CHARGE)
        cell[i] = ((cell[i] * rows + np.int32(row)) * width + np.int32(column)) * light
        chances[i] = faster_than(cut, mass, px[i], py[i], pz[i]) & (light == 0)
    for i in range(len(z)):
        chances[i] += flat[cell[i]] * (cell[i] != 0)  # heavy fragments have the cell 0
    return chances


def fitted_chances(particles: Particles, tables: Array, event_class: Array, cut: float) -> Array:
    """The tabulated share of a light particle; for a heavy one, 1 above the rapidity `cut`."""
    first_table = np.zeros(len(particles.z), np.int8)
    if len(tables) > 1:
        first_table = np.repeat(event_class * np.int8(len(SPECIES)), particles.counts)
    return _chances(cut, tables, first_table, flat_masses(), particles.columns)
