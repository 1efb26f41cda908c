"""From the particles that belong to the source, to the sources themselves."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nimrod_ml.core.compiled import compiled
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
def _collect(
    is_member: Array,
    charges: tuple[int, int],
    vetoed: Array,
    window: tuple[float, float, int],
    mass_table: Array,
    offsets: Array,
    columns: Columns,
    status: Array,
) -> tuple[Array, Array, Array, Array]:
    """Update `status`. Gives the sources' offsets, members, charges and four-momenta."""
    z, a, px, py, pz, _ = columns
    events = len(offsets) - 1
    own_offsets, totals = np.empty(events + 1, np.int64), np.empty((events, 4))
    source_charge, members = np.empty(events, np.int32), np.empty(len(z) + 1, np.uint64)
    kept, begin, own_offsets[0] = 0, np.uint64(0), 0
    for event in range(events):
        if status[event] != _SELECTED:
            continue
        end, charge = begin, 0
        for i in range(np.uint64(offsets[event]), np.uint64(offsets[event + 1])):
            members[end] = i  # overwritten by the next particle unless this one is a member
            end += np.uint64(is_member[i])
            charge += z[i] * is_member[i]
        status[event] = vetoed[event] if charges[0] <= charge <= charges[1] else _OTHER_CHARGE
        if status[event] != _SELECTED:
            continue
        sum_x = sum_y = sum_z = energy = 0.0
        for k in range(begin, end):
            i = members[k]
            x, y, along = np.float64(px[i]), np.float64(py[i]), np.float64(pz[i])
            sum_x, sum_y, sum_z = sum_x + x, sum_y + y, sum_z + along
            energy += np.sqrt(mass_table[z[i], a[i]] ** 2 + x * x + y * y + along * along)
        if not window[0] <= sum_z / np.sqrt(energy**2 - sum_z**2) <= window[1]:
            status[event] = window[2]
            continue
        totals[kept, 0], totals[kept, 1], totals[kept, 2] = sum_x, sum_y, sum_z
        totals[kept, 3], source_charge[kept] = energy, charge
        kept, begin = kept + 1, end
        own_offsets[kept] = end
    return own_offsets[: kept + 1], members[:begin], source_charge[:kept], totals[:kept]


def sources_of(events: Events, is_member: Array, charges: range, required: Requirements) -> Sources:
    """Gather each event's members, and keep the sources that qualify."""
    particles, status = events.particles, events.status.copy()
    offsets, members, charge, four_momentum = _collect(
        is_member,
        (charges[0], charges[-1]),
        np.zeros_like(status) if required.vetoed is None else required.vetoed,
        (*required.rapidity_window, int(required.outside_window)),
        masses(),
        particles.offsets,
        particles.columns,
        status,
    )
    columns: Iterable[Array] = particles.columns
    if len(members) < len(particles.z):
        columns = (column.take(members.view(np.int64)) for column in columns)
    fragments, rows = Particles(offsets, *columns), np.flatnonzero(status == _SELECTED)
    return Sources(status, rows, fragments, charge, four_momentum, np.zeros(len(rows), np.int8))
