"""What every reader delivers: named columns for a range of entries."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NoReturn

import awkward as ak
import numpy as np

from nimrod_ml.core.particles import offsets_of, position_in_event
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError, NimrodError, suggestion

FLATTEN_ADVICE = "Rewrite the tree with the macro flatten.C (see `nimrod-ml macros`)."
_CHUNK_PARTICLES, _CHUNK_EVENTS = 1_000_000, 100_000


@contextmanager
def as_corruption(what: str) -> Iterator[None]:
    """Damaged bytes can make a decoder fail in any way. Only I/O errors, to be retried, pass.

    The decoder's own words mean nothing to a user, and stay in the exception's cause.
    """
    try:
        yield
    except Exception as error:
        if is_ours_or_io(error):
            raise
        raise InputError(f"{what}. Copy the file again.") from error


def is_ours_or_io(error: Exception) -> bool:
    """Whether an error says nothing about what a library made of a file's bytes."""
    if isinstance(error, OSError):
        return bool(error.errno)
    return isinstance(error, NimrodError | MemoryError)


@dataclass(frozen=True)
class Column:
    """One value per event; a fixed-size row per event; or, with `offsets`, a jagged list."""

    values: Array
    offsets: Array | None = None

    @property
    def per_event(self) -> bool:
        return self.offsets is None and self.values.ndim == 1

    def __len__(self) -> int:
        return len(self.values) if self.offsets is None else len(self.offsets) - 1

    def to_awkward(self) -> Any:
        values = ak.from_numpy(self.values.astype(self.values.dtype.newbyteorder("=")))
        return values if self.offsets is None else ak.unflatten(values, np.diff(self.offsets))

    def between(self, start: int, stop: int) -> Column:
        """The events from `start` up to `stop`."""
        if self.offsets is None:
            return Column(self.values[start:stop])
        offsets = self.offsets[start : stop + 1]
        return Column(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, events: Array) -> Column:
        """The events at these positions."""
        if self.offsets is None:
            return Column(self.values[events])
        counts = self.offsets[events + 1] - self.offsets[events]
        offsets = offsets_of(counts)
        index = np.repeat(self.offsets[events], counts) + position_in_event(offsets)
        return Column(self.values[index], offsets)


def concatenate(parts: list[Column]) -> Column:
    """Consecutive pieces of one column as one."""
    if len(parts) == 1:
        return parts[0]
    values = np.concatenate([part.values for part in parts])
    counts = [np.diff(part.offsets) for part in parts if part.offsets is not None]
    return Column(values, offsets_of(np.concatenate(counts)) if counts else None)


def split_indices(name: str) -> tuple[str, tuple[int | slice, ...]]:
    """``p[][0]`` as the name ``p`` and the index that picks its column from every event."""
    indices = re.findall(r"\[\s*(\d*)\s*\]", name)
    picked = tuple(int(index) if index else slice(None) for index in indices)
    return re.sub(r"\[\s*\d*\s*\]", "", name), (slice(None), *picked)


def from_awkward(array: Any, name: str, label: str) -> Column:
    """The column that `name`, with any indices, picks from a branch's awkward array."""
    try:
        array = array[split_indices(name)[1]]
        fixed = array.ndim == 2 and isinstance(array.type.content, ak.types.RegularType)
        if array.ndim == 1 or fixed:
            column = Column(ak.to_numpy(array, allow_missing=False))
        else:
            values = ak.to_numpy(ak.flatten(array), allow_missing=False)
            column = Column(values, offsets_of(ak.to_numpy(ak.num(array), allow_missing=False)))
    except (IndexError, ValueError, TypeError) as error:
        raise InputError(
            f"{label}: '{name}' ({array.type}) is not plain numbers, lacks some of its values, or "
            "has no such index."
        ) from error
    if column.values.dtype.kind not in "biuf" or (array.ndim > 2):
        raise InputError(
            f"{label}: '{name}' holds {array.type}, not one number per particle or event. "
            "Name a member (hit.Z) or a column (p[][0])."
        )
    return column


class Reader(ABC):
    """An open tree, table or array."""

    label: str
    """How messages name it."""
    event_labels: tuple[str, ...] = ()
    """The columns that number the events, if its rows are particles."""
    notes: tuple[str, ...] = ()
    """What the user should know of the file. It is complete once the last chunk is handed out."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Every branch, spelt as a config would."""

    @abstractmethod
    def chunks(
        self, names: Collection[str], start: int, stop: int | None
    ) -> Iterator[tuple[int, dict[str, Column]]]:
        """The first entry and the columns of each chunk from `start` up to `stop`."""

    def missing(self, name: str) -> InputError:
        """The error for a branch that is not there."""
        return InputError(f"{self.label} has no branch '{name}'. {suggestion(name, self.names)}")


class SequentialReader(Reader):
    """A reader that must start from the top, and so is read by one task."""

    @abstractmethod
    def event_batches(self, names: Collection[str]) -> Iterator[dict[str, Column]]:
        """The columns of some whole events at a time."""

    def chunks(
        self, names: Collection[str], start: int, stop: int | None
    ) -> Iterator[tuple[int, dict[str, Column]]]:
        first = 0
        # Staying one batch ahead lets the notes on a file's end go out with its last chunk.
        batches = (batch for batch in self.event_batches(names) if len(next(iter(batch.values()))))
        for batch, _ in pairwise(chain(batches, [{}])):
            events = len(next(iter(batch.values())))
            low, high = max(start - first, 0), events if stop is None else min(events, stop - first)
            if low < high:
                yield first + low, {name: batch[name].between(low, high) for name in names}
            first += events
            if stop is not None and first >= stop:
                return


class IndexedReader(Reader):
    """A reader that can start at any entry, so that tasks can share it."""

    entries: int
    friends: tuple[IndexedReader, ...] = ()
    alias = ""
    """What the tree that it is a friend of calls it."""

    @abstractmethod
    def has(self, name: str) -> bool:
        """Whether `name` leads to a branch."""

    @abstractmethod
    def column(self, name: str, start: int, stop: int) -> Column:
        """One column, for a range that is not empty."""

    def cluster_starts(self) -> Array:
        """The entries at which reading can begin without waste."""
        return np.array([0, self.entries])

    def chunks(
        self, names: Collection[str], start: int, stop: int | None
    ) -> Iterator[tuple[int, dict[str, Column]]]:
        stop = self.entries if stop is None else min(stop, self.entries)
        if start >= stop:
            return
        owners = {name: self.owner(name) or self._absent(name) for name in names}
        step, clusters = 4096, self.cluster_starts()
        while start < stop:
            # Ending where a cluster does saves joining two baskets.
            boundary = int(clusters[np.searchsorted(clusters, start + 1.25 * step) - 1])
            end = min(stop, boundary if boundary > start else start + step)
            columns = {n: owner.column(own, start, end) for n, (owner, own) in owners.items()}
            yield start, columns
            # Chunks of a steady number of particles keep memory flat at any multiplicity.
            widest = max(column.values.size for column in columns.values())
            start, step = (
                end,
                int(np.clip(_CHUNK_PARTICLES * (end - start) // (widest + 1), 16, _CHUNK_EVENTS)),
            )

    def owner(self, name: str) -> tuple[IndexedReader, str] | None:
        """This reader or the friend that has `name`, and the name that it has there."""
        for reader in (self, *self.friends):
            tree = re.split(r"[:/]", reader.label)[-1].partition(";")[0]
            for own in (name, name.removeprefix(f"{tree}."), name.removeprefix(f"{reader.alias}.")):
                if reader.has(own):
                    return reader, own
        return None

    def any_column(self, name: str, start: int, stop: int) -> Column:
        """As `column`, from whichever of this reader and its friends has it."""
        reader, own = self.owner(name) or self._absent(name)
        return reader.column(own, start, stop)

    def _absent(self, name: str) -> NoReturn:
        raise self.missing(name)
