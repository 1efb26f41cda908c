"""The paper's random draw on each particle's share in the three-source fits."""

import math

import numpy as np

from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.draws import Purpose, keys, mix, uniform
from nimrod_ml.core.events import Events
from nimrod_ml.core.kinematics import Beam
from nimrod_ml.core.nuclides import MASS_COLUMNS, flat_masses
from nimrod_ml.core.particles import Columns
from nimrod_ml.core.records import Array
from nimrod_ml.source.moving import (
    MAX_LIGHT_CHARGE,
    SPECIES,
    SourceFit,
    projectile_share,
    species_of,
)
from nimrod_ml.source.veto import faster_than

# The shares are tabulated in p/m, in steps that are small beside any thermal spread.
SHARE_STEP = 0.004
SHARE_BACKWARD = 0.4  # how far the table reaches behind the target
_REACH = 0.6  # and how far beyond the beam, and across it
_HEAVY = 0  # their cell. It is also that of a proton far behind the target, whose share is nil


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
    """The tabulated share of a light particle; for a heavy one, 1 above the rapidity `cut`."""
    z, a, px, py, pz, _ = columns
    single = np.float32  # throughout, which doubles the particles that an instruction takes
    rows, width, flat = single(tables.shape[2]), single(tables.shape[3]), tables.ravel()
    last_row, last_column, zero, sinh = rows - single(1), width - single(1), single(0), single(cut)
    chances, cell = np.empty(len(z), single), np.empty(len(z), np.uint32)
    # Look-ups and arithmetic are kept in separate loops, so that the arithmetic runs in vectors.
    for i in range(len(z)):
        chances[i] = mass_table[np.uint32(z[i] * MASS_COLUMNS + a[i])]  # the mass, for now
    for i in range(len(z)):
        mass, is_light = chances[i], z[i] <= MAX_LIGHT_CHARGE
        steps = single(1 / SHARE_STEP) / mass
        row = min(max(pz[i] * steps + single(SHARE_BACKWARD / SHARE_STEP), zero), last_row)
        column = min(np.sqrt(px[i] * px[i] + py[i] * py[i]) * steps, last_column)
        table = single(first_table[i]) + species_of(single(z[i]), single(a[i]))
        place = np.int32(table * rows + np.floor(row)) * np.int32(width) + np.int32(column)
        cell[i] = place if is_light else _HEAVY
        chances[i] = faster_than(sinh, mass, px[i], py[i], pz[i])
    for i in range(len(z)):
        share = flat[cell[i]]
        chances[i] = chances[i] if cell[i] == _HEAVY else share
    return chances


@compiled
def _draw(
    chances: Array, file_key: np.uint64, entry: Array, offsets: Array, z: Array
) -> tuple[Array, Array]:
    is_member, charge = np.empty(len(z), np.bool_), np.empty(len(entry), np.int32)
    for event in range(len(entry)):
        begin, key, total = np.uint64(offsets[event]), mix(file_key, np.uint64(entry[event])), 0
        for i in range(begin, np.uint64(offsets[event + 1])):
            is_member[i] = joins = uniform(mix(key, i - begin)) < chances[i]
            total += z[i] * joins
        charge[event] = total
    return is_member, charge


def drawn_members(
    events: Events, tables: Array, event_class: Array, cut: float, seed: int
) -> tuple[Array, Array]:
    """Whether each particle joins the source, and the charge of each event's.

    A light particle joins by a draw on its share, and a heavy one above the rapidity `cut`. A draw
    depends only on the seed, the file, the entry and the particle's place in the event.
    """
    particles = events.particles
    first_table = np.zeros(len(particles.z), np.int8)
    if len(tables) > 1:
        first_table = np.repeat(event_class * np.int8(len(SPECIES)), particles.counts)
    chances = _chances(cut, tables, first_table, flat_masses(), particles.columns)
    file_key = keys(seed, Purpose.ASSIGNMENT, events.file)[0]
    return _draw(chances, file_key, events.entry, particles.offsets, particles.z)
