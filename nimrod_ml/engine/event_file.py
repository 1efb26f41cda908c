"""Reading ``events.root``, the only file that the analysis reads."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from nimrod_ml.core.particles import Particles
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.io.columns import Column, IndexedReader
from nimrod_ml.io.inputs import Location
from nimrod_ml.io.opening import open_input
from nimrod_ml.io.seal import is_broken
from nimrod_ml.io.writing import stored_text
from nimrod_ml.source.record import EVENTS_FORMAT, Reduction
from nimrod_ml.source.table import FRAGMENT_BRANCHES, missing_column


def read_reduction(out: Path) -> Reduction:
    """The cut flow, fits and settings stored beside the events."""
    path = out / "events.root"
    if not path.exists():
        raise InputError(f"{path} does not exist. Run `nimrod-ml reduce` first.")
    if (text := stored_text(path, "reduction")) is None:
        raise InputError(f"{path} is damaged, or was not written by `nimrod-ml reduce`.")
    if is_broken(path):
        raise InputError(f"{path} has been damaged since it was written. Run `reduce` again.")
    table = json.loads(text)
    if table["format_version"] > EVENTS_FORMAT:
        raise InputError(f"{path} is from a newer nimrod-ml. Upgrade to read it.")
    if table["format_version"] == 1:
        table = _from_format_1(table)
    return TypeAdapter(Reduction).validate_python(table)


def _from_format_1(table: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew only the paper's recipe, and kept all reactions' fits in one list."""
    table["config"]["source"]["recipe"] = "paper"
    calibrations = [
        {
            "fits": [fit for fit in table["fits"] if fit["reaction"] == reaction],
            "neutron_temperature": temperatures,
        }
        for reaction, temperatures in enumerate(table["neutron_temperature"])
    ]
    return table | {"calibrations": calibrations}


def _native(column: Column) -> Array:
    return column.values.astype(column.values.dtype.newbyteorder("="))


class EventFile:
    """The selected events on disk. Columns are read when asked for, and fragments in chunks."""

    def __init__(self, reader: IndexedReader, keep: Array | None = None) -> None:
        self._reader = reader
        self._keep = np.ones(reader.entries, bool) if keep is None else keep

    @property
    def names(self) -> list[str]:
        return [name for name in self._reader.names if name not in FRAGMENT_BRANCHES]

    def __len__(self) -> int:
        return int(np.count_nonzero(self._keep))

    def __getitem__(self, name: str) -> Array:
        return np.concatenate(list(self.column_chunks(name)))

    def _chunks(self, names: Sequence[str]) -> Iterator[tuple[dict[str, Column], Array]]:
        for first, columns in self._reader.chunks(names, 0, None):
            yield columns, self._keep[first : first + len(columns[names[0]])]

    def column_chunks(self, name: str) -> Iterator[Array]:
        if name not in self.names:
            raise missing_column(name, self.names)
        for columns, keep in self._chunks([name]):
            values = _native(columns[name])
            yield values if keep.all() else values[keep]

    def fragment_chunks(self) -> Iterator[tuple[slice, Particles, Array]]:
        done = 0
        for columns, keep in self._chunks((*FRAGMENT_BRANCHES, "beta")):
            offsets, velocity = columns["Z"].offsets, _native(columns["beta"])
            assert offsets is not None
            fragments = Particles(offsets, *(_native(columns[name]) for name in FRAGMENT_BRANCHES))
            if not keep.all():
                fragments, velocity = fragments.take(np.flatnonzero(keep)), velocity[keep]
            yield slice(done, done + len(fragments)), fragments, velocity.T
            done += len(fragments)

    def where(self, keep: Array) -> EventFile:
        narrowed = self._keep.copy()
        narrowed[self._keep] = keep
        return EventFile(self._reader, narrowed)


@contextmanager
def open_events(out: Path) -> Iterator[EventFile]:
    """The selected events in an output folder."""
    with open_input(Location(str(out / "events.root"), "events")) as reader:
        assert isinstance(reader, IndexedReader)
        yield EventFile(reader)
