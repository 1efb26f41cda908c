"""What every reader delivers: named columns for a range of entries."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from nimrod_ml.core.particles import offsets_of
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError, NimrodError, suggestion

FLATTEN_ADVICE = "Rewrite the tree with the macro flatten.C (see `nimrod-ml macros`)."


@contextmanager
def as_corruption(what: str) -> Iterator[None]:
    """Damaged bytes can make a decoder fail in any way. Only I/O errors, to be retried, pass."""
    try:
        yield
    except Exception as error:
        if isinstance(error, NimrodError) or (isinstance(error, OSError) and error.errno):
            raise
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{what} ({reason}). Copy the file again.") from error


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

    def between(self, start: int, stop: int) -> "Column":
        """The events from `start` up to `stop`."""
        if self.offsets is None:
            return Column(self.values[start:stop])
        offsets = self.offsets[start : stop + 1]
        return Column(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])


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
        reason = str(error).splitlines()[0]
        raise InputError(
            f"{label}: '{name}' ({array.type}) is not plain numbers: {reason}"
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


class IndexedReader(Reader):
    """A reader that can start at any entry, so that tasks can share it."""

    entries: int
    friends: tuple["IndexedReader", ...] = ()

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
        owners = {name: self._owner(name) for name in names}
        step, clusters = 4096, self.cluster_starts()
        while start < stop:
            # Ending where a cluster does saves joining two baskets.
            boundary = int(clusters[np.searchsorted(clusters, start + 1.25 * step) - 1])
            end = min(stop, boundary if boundary > start else start + step)
            columns = {n: owner.column(own, start, end) for n, (owner, own) in owners.items()}
            yield start, columns
            # Chunks of a steady number of particles keep memory flat at any multiplicity.
            widest = max(column.values.size for column in columns.values())
            start, step = end, int(np.clip(500_000 * (end - start) // (widest + 1), 16, 50_000))

    def _owner(self, name: str) -> tuple["IndexedReader", str]:
        for reader in (self, *self.friends):
            tree = re.split(r"[:/]", reader.label)[-1]
            for own in (name, name.removeprefix(f"{tree}.")):
                if reader.has(own):
                    return reader, own
        raise self.missing(name)
