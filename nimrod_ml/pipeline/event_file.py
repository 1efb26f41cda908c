"""Reading ``events.root``, the only thing that the analysis reads."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from nimrod_ml.core.particles import Particles
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.results.reduction import EVENTS_FORMAT, Reduction
from nimrod_ml.trees.columns import Column, Reader
from nimrod_ml.trees.inputs import Location
from nimrod_ml.trees.opening import open_input
from nimrod_ml.trees.writing import stored_text


def read_reduction(out: Path) -> Reduction:
    """The cut flow, fits and settings stored beside the events."""
    path = out / "events.root"
    if not path.exists():
        raise InputError(f"{path} does not exist. Run `nimrod-ml reduce` first.")
    if (text := stored_text(path, "reduction")) is None:
        raise InputError(f"{path} is damaged, or was not written by `nimrod-ml reduce`.")
    if json.loads(text)["format_version"] > EVENTS_FORMAT:
        raise InputError(f"{path} is from a newer nimrod-ml. Upgrade to read it.")
    return TypeAdapter(Reduction).validate_json(text)


def _native(column: Column) -> Array:
    return column.values.astype(column.values.dtype.newbyteorder("="))


class EventFile:
    """The tree ``events``, a chunk at a time."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.names = reader.names

    def chunks(self, names: Sequence[str]) -> Iterator[dict[str, Array]]:
        """Per-event branches."""
        for _, columns in self._reader.chunks(names, 0, None):
            yield {name: _native(column) for name, column in columns.items()}

    def column(self, name: str) -> Array:
        """One whole per-event branch."""
        return np.concatenate([chunk[name] for chunk in self.chunks([name])])

    def fragments(self) -> Iterator[tuple[slice, Particles, Array]]:
        """The rows of each chunk, their sources' fragments, and the sources' velocities."""
        names = ("Z", "A", "px", "py", "pz", "mass_measured")
        for first, columns in self._reader.chunks((*names, "beta"), 0, None):
            offsets, beta = columns["Z"].offsets, _native(columns["beta"])
            assert offsets is not None
            particles = Particles(offsets, *(_native(columns[name]) for name in names))
            yield slice(first, first + len(beta)), particles, beta.T


@contextmanager
def open_events(out: Path) -> Iterator[EventFile]:
    """The selected events in an output folder."""
    with open_input(Location(str(out / "events.root"), "events")) as reader:
        yield EventFile(reader)
