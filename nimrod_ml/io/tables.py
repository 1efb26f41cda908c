"""Tables with one row per particle, whose rows are grouped into events as they stream past."""

from collections.abc import Callable, Collection, Iterator
from typing import IO

import numpy as np

from nimrod_ml.core.limits import MAX_MULTIPLICITY
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.io.columns import Column, IndexedReader, Reader, as_corruption
from nimrod_ml.io.text import TextTable, find_column

Batches = Callable[[Collection[str]], Iterator[dict[str, Array]]]


class TableReader(Reader):
    """Events are runs of rows with one event number; entries count them from 0."""

    def __init__(
        self, label: str, headings: list[str], batches: Batches, event: tuple[str, ...]
    ) -> None:
        self.label, self._headings, self.batches, self._event = label, headings, batches, event

    @property
    def names(self) -> list[str]:
        return [heading.strip() for heading in self._headings if heading.strip()]

    def chunks(
        self, names: Collection[str], start: int, stop: int | None
    ) -> Iterator[tuple[int, dict[str, Column]]]:
        if not self._event:
            raise InputError(
                f"{self.label} has one row per particle. Set branches.event to the column "
                f"that numbers the events, one of: {', '.join(self.names)}."
            )
        wanted = {*names, *self._event}
        first, numbers = 0, []
        for rows, offsets in self._whole_events(wanted):
            numbers.append(np.stack([rows[name][offsets[:-1]] for name in self._event], axis=1))
            events = len(offsets) - 1
            low, high = max(start - first, 0), events if stop is None else min(events, stop - first)
            if low < high:
                yield first + low, {n: Column(rows[n], offsets).between(low, high) for n in names}
            first += events
        if numbers:
            self._refuse_scattered(np.concatenate(numbers))

    def _whole_events(self, names: set[str]) -> Iterator[tuple[dict[str, Array], Array]]:
        """Batches that end where an event does; the unfinished event waits for the next."""
        rest: dict[str, Array] = {}
        for batch in self.batches(names):
            rows = {n: np.concatenate([rest[n], batch[n]]) for n in names} if rest else batch
            labels = [rows[name] for name in self._event]
            if len(labels[0]) == 0:
                continue
            if any(np.isnan(label).any() for label in labels):
                raise InputError(f"{self.label}: a row has nothing in {', '.join(self._event)}.")
            changed = np.any([label[1:] != label[:-1] for label in labels], axis=0)
            starts = np.concatenate([[0], np.flatnonzero(changed) + 1])
            rest = {name: values[starts[-1] :] for name, values in rows.items()}
            if len(labels[0]) - starts[-1] > MAX_MULTIPLICITY:
                raise InputError(
                    f"{self.label}: event {labels[0][-1]} is over the limit of "
                    f"{MAX_MULTIPLICITY:,} particles. Check branches.event."
                )
            yield {name: values[: starts[-1]] for name, values in rows.items()}, starts
        if rest:
            yield rest, np.array([0, len(rest[self._event[0]])])

    def _refuse_scattered(self, numbers: Array) -> None:
        ordered = numbers[np.lexsort(numbers.T)]
        repeated = np.flatnonzero((ordered[1:] == ordered[:-1]).all(axis=1))
        if len(repeated):
            number = "/".join(f"{part:.15g}" for part in ordered[repeated[0]])
            raise InputError(
                f"{self.label}: event {number} appears in separate places, which may be one event "
                f"or two. Sort the rows by '{self._event[0]}'; or, if numbering restarts with "
                'each run, name both columns: event = ["run", "event"].'
            )


def _checked(reader: TableReader, headings: list[str], name: str) -> int:
    if (position := find_column(name, headings, reader.label)) is None:
        raise reader.missing(name)
    return position


def text_table(stream: IO[bytes], label: str, event: tuple[str, ...]) -> TableReader:
    """A CSV or any other delimited text."""
    table = TextTable(stream, label)

    def batches(names: Collection[str]) -> Iterator[dict[str, Array]]:
        for name in names:
            _checked(reader, table.headings, name)
        return table.batches(names)

    reader = TableReader(label, table.headings, batches, event)
    return reader


def parquet_table(stream: IO[bytes], label: str, event: tuple[str, ...]) -> TableReader:
    """A Parquet file of flat columns."""
    import pyarrow.parquet as pq

    damaged = f"{label} is truncated or corrupt Parquet"
    with as_corruption(damaged):
        file = pq.ParquetFile(stream, page_checksum_verification=True)
    headings = file.schema_arrow.names

    def batches(names: Collection[str]) -> Iterator[dict[str, Array]]:
        stored = {name: headings[_checked(reader, headings, name)] for name in names}
        with as_corruption(damaged):
            for batch in file.iter_batches(200_000, columns=sorted(set(stored.values()))):
                rows = {n: batch[at].to_numpy(zero_copy_only=False) for n, at in stored.items()}
                for name, values in rows.items():
                    if values.dtype.kind not in "biuf":
                        raise InputError(f"{label}: column '{name}' is not one number per row.")
                yield rows

    reader = TableReader(label, headings, batches, event)
    return reader


def flat_tree(tree: IndexedReader, event: tuple[str, ...]) -> TableReader:
    """A tree or array whose entries are particles."""

    def batches(names: Collection[str]) -> Iterator[dict[str, Array]]:
        for _, columns in tree.chunks(names, 0, None):
            for name, column in columns.items():
                if not column.per_event:
                    raise InputError(
                        f"{tree.label}: '{name}' is an array, so the entries are events already. "
                        "Leave branches.event out."
                    )
            yield {name: column.values for name, column in columns.items()}

    return TableReader(tree.label, tree.names, batches, event)
