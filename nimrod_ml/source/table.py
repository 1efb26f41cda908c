"""The table of rebuilt events, which `reconstruct` makes and the analysis reads."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from nimrod_ml.core.events import Status, joined_columns
from nimrod_ml.core.expressions import element, split_element
from nimrod_ml.core.particles import MASS_MEASURED, Particles
from nimrod_ml.core.records import Array
from nimrod_ml.errors import ConfigError, suggestion
from nimrod_ml.source.record import Reduction

FRAGMENT_BRANCHES = ("Z", "A", "px", "py", "pz", "mass_measured")


class SelectedEvents(Protocol):
    """What the analysis needs: an `EventTable`, or an ``events.root`` too large to load."""

    @property
    def names(self) -> list[str]:
        """Of the per-event columns."""

    def __len__(self) -> int: ...

    def __getitem__(self, name: str) -> Array:
        """One whole per-event column."""

    def column_chunks(self, name: str) -> Iterator[Array]:
        """One per-event column, a part at a time."""

    def fragment_chunks(self) -> Iterator[tuple[slice, Particles, Array]]:
        """Some rows at a time: their positions, fragments and source velocities (3, rows)."""

    def where(self, keep: Array) -> SelectedEvents:
        """The events for which `keep` is true."""


def missing_column(name: str, names: Sequence[str]) -> ConfigError:
    """The error for a column that the events do not have."""
    return ConfigError(
        f"The events have no column '{name}' (carry your own branches along with branches.extra). "
        f"{suggestion(name, names)}"
    )


@dataclass(frozen=True)
class EventTable:
    """Rebuilt events. ``table["ex_per_a"]`` is a column of the selected ones.

    The rejected events are kept in `status` and `given`. The efficiency against the true Ex/A,
    for one, is ``table.selected`` against ``table.given["ex_true"]``.

    Attributes
    ----------
    columns
        A row for each selected event, named as in ``events.root``.
    fragments
        The fragments of each selected event's source.
    status
        A `Status` for every event, rejected ones too.
    given
        What was read of every event, rejected ones too: `entry`, and any weight, truth and extras.
    counts
        How many events met each fate.
    reduction
        The config, cut flow and fits; there once the table holds a whole sample.
    """

    columns: dict[str, Array]
    fragments: Particles
    status: Array
    given: dict[str, Array]
    counts: dict[str, int]
    reduction: Reduction | None = None

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def __len__(self) -> int:
        """The number of selected events."""
        return len(self.fragments)

    def __getitem__(self, name: str) -> Array:
        if name not in self.columns:
            raise missing_column(name, self.names)
        return self.columns[name]

    def __repr__(self) -> str:
        return f"<EventTable: {len(self):,} selected of {len(self.status):,} events>"

    @property
    def selected(self) -> Array:
        """For every event, whether it was selected."""
        return np.asarray(self.status == Status.SELECTED.value)

    @property
    def fragment_columns(self) -> dict[str, Array]:
        """The per-fragment branches of ``events.root``."""
        *columns, flags = self.fragments.columns
        return dict(zip(FRAGMENT_BRANCHES, (*columns, flags & MASS_MEASURED), strict=True))

    def column_chunks(self, name: str) -> Iterator[Array]:
        yield self[name]

    def fragment_chunks(self) -> Iterator[tuple[slice, Particles, Array]]:
        yield slice(0, len(self)), self.fragments, self["beta"].T

    def where(self, keep: Array, reason: Array | int = Status.FAILED_SELECTION) -> EventTable:
        """The table with only the selected events in `keep`; the others get the status `reason`."""
        if keep.all():
            return self
        status, rows = self.status.copy(), np.flatnonzero(keep)
        status[np.flatnonzero(self.selected)[~keep]] = reason
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, fragments=self.fragments.take(rows), status=status)

    @classmethod
    def joined(cls, parts: Sequence[EventTable]) -> EventTable:
        """Several tables, one after another."""
        counts: Counter[str] = Counter()
        for part in parts:
            counts.update(part.counts)
        return cls(
            joined_columns(part.columns for part in parts),
            Particles.joined([part.fragments for part in parts]),
            np.concatenate([part.status for part in parts]),
            joined_columns(part.given for part in parts),
            dict(counts),
        )

    # An expression finds its values through these three.

    @property
    def offsets(self) -> Array:
        return self.fragments.offsets

    def per_event(self, name: str) -> Array:
        array, position = split_element(name)
        if array in FRAGMENT_BRANCHES and position is not None:
            return element(self.fragment_columns[array], self.offsets, position)
        if array in FRAGMENT_BRANCHES:
            raise ConfigError(
                f"'{name}' has a value for each fragment. Use sum(), max() or min() of it, or "
                f"one fragment's, as {name}[0]."
            )
        column = self[array]
        if column.ndim == 1 and position is None:
            return column
        if column.ndim == 1 or position is None or position >= column.shape[1]:
            held = "one number" if column.ndim == 1 else f"[0] to [{column.shape[1] - 1}]"
            raise ConfigError(f"'{name}' cannot be read: '{array}' holds {held} for each event.")
        return column[:, position]

    def per_particle(self, name: str) -> Array:
        if name in FRAGMENT_BRANCHES:
            return self.fragment_columns[name]
        return np.repeat(self.per_event(name), self.fragments.counts)
