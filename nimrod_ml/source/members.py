"""From each particle's chance of belonging to the source, to the sources themselves."""

from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.compiled import compiled
from nimrod_ml.core.draws import Purpose, keys, mix, uniform
from nimrod_ml.core.events import Events, Status
from nimrod_ml.core.nuclides import masses
from nimrod_ml.core.particles import Columns, Particles
from nimrod_ml.core.records import Array

_SELECTED, _OTHER_CHARGE = int(Status.SELECTED), int(Status.OTHER_CHARGE)


@dataclass(frozen=True)
class Sources:
    """The sources found in some events. All but `status` have one entry for each source."""

    status: Array
    """Of every event."""
    rows: Array
    """The positions of the events that have a source."""
    fragments: Particles
    charge: Array
    four_momentum: Array
    """[source, (px, py, pz, E)] of the fragments together, in the laboratory."""
    multiplicity_class: Array
    candidates: tuple[Particles, Array] | None = None
    """Where membership is a matter of degree: all the events' particles, and the weight of each."""

    @property
    def velocity(self) -> Array:
        """[source, 3], over c."""
        return np.asarray(self.four_momentum[:, :3] / self.four_momentum[:, 3:])


@dataclass(frozen=True)
class Requirements:
    """What a source must be, besides having a wanted charge.

    Attributes
    ----------
    vetoed
        For each event, the `Status` that it gets if it has a wanted charge; 0 lets it pass.
    rapidity_window, outside_window
        The range of sinh(y) that the source must lie in, and the `Status` of one that does not.
    """

    vetoed: Array | None = None
    rapidity_window: tuple[float, float] = (-np.inf, np.inf)
    outside_window: Status = Status.NOT_PROJECTILE_LIKE


@compiled
def _draw(
    chances: Array,
    file_key: np.uint64,
    entry: Array,
    charges: tuple[int, int],
    vetoed: Array,
    window: tuple[float, float, int],
    mass_table: Array,
    offsets: Array,
    columns: Columns,
    status: Array,
    out: Columns,
) -> tuple[Array, Array, Array]:
    """Update `status`, and copy each source to `out`. Gives offsets, charges and four-momenta."""
    z, a, px, py, pz, flags = columns
    out_z, out_a, out_px, out_py, out_pz, out_flags = out
    events = len(offsets) - 1
    out_offsets, totals = np.zeros(events + 1, np.int64), np.empty((events, 4))
    source_charge, members = np.empty(events, np.int32), np.empty(len(z) + 1, np.uint32)
    kept, copied = 0, 0
    for event in range(events):
        if status[event] != _SELECTED:
            continue
        begin, size, charge = np.uint64(offsets[event]), np.uint64(0), 0
        key = mix(file_key, np.uint64(entry[event]))
        for i in range(begin, np.uint64(offsets[event + 1])):
            joins = uniform(mix(key, i - begin)) < chances[i]
            members[size] = i  # overwritten by the next particle unless this one joins
            size += np.uint64(joins)
            charge += z[i] * joins
        status[event] = vetoed[event] if charges[0] <= charge <= charges[1] else _OTHER_CHARGE
        if status[event] != _SELECTED:
            continue
        sum_x = sum_y = sum_z = energy = 0.0
        for k in range(size):
            i, at = members[k], copied + np.int64(k)
            x, y, along = np.float64(px[i]), np.float64(py[i]), np.float64(pz[i])
            sum_x, sum_y, sum_z = sum_x + x, sum_y + y, sum_z + along
            energy += np.sqrt(mass_table[z[i], a[i]] ** 2 + x * x + y * y + along * along)
            out_z[at], out_a[at], out_flags[at] = z[i], a[i], flags[i]
            out_px[at], out_py[at], out_pz[at] = px[i], py[i], pz[i]
        if not window[0] <= sum_z / np.sqrt(energy**2 - sum_z**2) <= window[1]:
            status[event] = window[2]
            continue
        totals[kept, 0], totals[kept, 1], totals[kept, 2] = sum_x, sum_y, sum_z
        totals[kept, 3], source_charge[kept] = energy, charge
        kept, copied = kept + 1, copied + int(np.int64(size))
        out_offsets[kept] = copied
    return out_offsets[: kept + 1], source_charge[:kept], totals[:kept]


def draw_sources(
    events: Events, chances: Array, charges: range, required: Requirements, seed: int
) -> Sources:
    """Let each particle join by a random draw on its chance, and keep the sources that qualify.

    A draw depends only on the seed, the file, the entry and the particle's place in the event.
    Chances of 0 and 1 leave nothing to chance.
    """
    particles, status = events.particles, events.status.copy()
    out = tuple(np.empty_like(column) for column in particles.columns)
    offsets, charge, four_momentum = _draw(
        chances.astype(np.float32, copy=False),
        keys(seed, Purpose.ASSIGNMENT, events.file)[0],
        events.entry,
        (charges[0], charges[-1]),
        np.zeros_like(status) if required.vetoed is None else required.vetoed,
        (*required.rapidity_window, int(required.outside_window)),
        masses(),
        particles.offsets,
        particles.columns,
        status,
        out,  # type: ignore[arg-type]
    )
    fragments = Particles(offsets, *(column[: offsets[-1]] for column in out))
    rows = np.flatnonzero(status == _SELECTED)
    return Sources(status, rows, fragments, charge, four_momentum, np.zeros(len(rows), np.int8))
