"""Tables with one row per particle, whose rows are grouped into events as they stream past."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from itertools import chain

import numpy as np

from nimrod_ml.core.limits import MAX_MULTIPLICITY
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.io.columns import Column, IndexedReader, Reader, SequentialReader
from nimrod_ml.io.text.header import find_column

type Rows = dict[str, Array]
_NUMBERS_TO_JUDGE = 20  # before it is no chance that all of them are round


class TableReader(SequentialReader):
    """Events are runs of rows with one event number; entries count them from 0."""

    is_cut_off = False
    """Whether the last event is incomplete. It is known once the last row is read."""
    starts_midway = False
    """Whether the first event is the end of another file's last, and is read with that."""
    open_sequel: Callable[[], AbstractContextManager[Reader]] | None = None
    """Opens the file in which the last event goes on."""

    def __init__(self, label: str, headings: list[str], event: tuple[str, ...]) -> None:
        self.label, self._headings, self.event_labels = label, headings, event

    @abstractmethod
    def batches(self, names: Collection[str]) -> Iterator[Rows]:
        """The named columns, some rows at a time."""

    @property
    def names(self) -> list[str]:
        return [heading.strip() for heading in self._headings if heading.strip()]

    def position(self, name: str) -> int:
        """Of a column among the headings."""
        if (position := find_column(name, self._headings, self.label)) is None:
            raise self.missing(name)
        return position

    def event_number(self, last: bool) -> tuple[float, ...] | None:
        """That of the first or the last row; None if there are no rows."""
        number = None
        for rows in self.batches(self.event_labels):
            if len(rows[self.event_labels[0]]):
                number = tuple(rows[name][-1 if last else 0].item() for name in self.event_labels)
                if not last:
                    break
        return number

    def event_batches(self, names: Collection[str]) -> Iterator[dict[str, Column]]:
        if not self.event_labels:
            raise InputError(
                f"{self.label} has one row per particle. Set branches.event to the column "
                f"that numbers the events, one of: {', '.join(self.names)}."
            )
        numbers = []
        for columns in self._grouped(names):
            labels = (columns[name] for name in self.event_labels)
            numbers.append(np.stack([own.values[own.offsets[:-1]] for own in labels], axis=1))  # type: ignore[index]
            yield columns
        if numbers:
            self._refuse_scattered(np.concatenate(numbers))

    def _grouped(self, names: Collection[str]) -> Iterator[dict[str, Column]]:
        skipped = int(self.starts_midway)
        for rows, offsets in self._whole_events(list(dict.fromkeys([*names, *self.event_labels]))):
            if events := len(offsets) - 1:
                yield {n: Column(own, offsets).between(skipped, events) for n, own in rows.items()}
                skipped = 0

    def _starts(self, rows: Rows) -> Array:
        """The rows at which events begin."""
        labels = [rows[name] for name in self.event_labels]
        changed = np.any([label[1:] != label[:-1] for label in labels], axis=0)
        starts = np.concatenate([[0], np.flatnonzero(changed) + 1])
        for name, label in zip(self.event_labels, labels, strict=True):
            if label.dtype.kind == "f":
                self._refuse_inexact(name, label[starts])
        return starts

    def _whole_events(self, names: list[str]) -> Iterator[tuple[Rows, Array]]:
        """Batches that end where an event does; the unfinished event waits for the next."""
        rest: Rows = {}
        for batch in chain(self.batches(names), self._rows_of_sequel(names)):
            if len(batch[names[0]]) == 0:
                continue
            rows = {n: np.concatenate([rest[n], batch[n]]) for n in names} if rest else batch
            starts = self._starts(rows)
            rest = {name: values[starts[-1] :] for name, values in rows.items()}
            if len(rest[names[0]]) > MAX_MULTIPLICITY:
                raise InputError(
                    f"{self.label}: event {rest[self.event_labels[0]][0]} is over the limit of "
                    f"{MAX_MULTIPLICITY:,} particles. Check branches.event."
                )
            yield {name: values[: starts[-1]] for name, values in rows.items()}, starts
        if rest and not self.is_cut_off:
            yield rest, np.array([0, len(rest[names[0]])])

    def _rows_of_sequel(self, names: list[str]) -> Iterator[Rows]:
        if self.open_sequel is None or self.is_cut_off:
            return
        with self.open_sequel() as sequel:
            assert isinstance(sequel, TableReader)
            for rows, offsets in sequel._whole_events(names):
                if len(offsets) > 1:
                    number = "/".join(f"{rows[name][0]:.15g}" for name in self.event_labels)
                    self.notes += (
                        (
                            f"Event {number} ends {self.label} and starts {sequel.label}. "
                            "Its two parts were joined."
                        ),
                    )
                    yield {name: values[: offsets[1]] for name, values in rows.items()}
                    return

    def _refuse_inexact(self, name: str, numbers: Array) -> None:
        """Numbers that were rounded, now or in an earlier file, would merge neighbouring events."""
        if not np.isfinite(numbers).all():
            raise InputError(f"{self.label}: a row has nothing in '{name}'.")
        size = np.unique(np.abs(numbers[np.abs(numbers) >= 1e6]).astype(np.float64))
        beyond_single = size[(size > 2**24) & (size < 1e38)]
        # Six digits are what C++ streams and %g print.
        is_printed = len(size) >= _NUMBERS_TO_JUDGE and all(float(f"{n:g}") == n for n in size)
        was_single = len(beyond_single) >= _NUMBERS_TO_JUDGE and np.array_equal(
            beyond_single, beyond_single.astype(np.float32)
        )
        if size.max(initial=0) >= 2 ** (np.finfo(numbers.dtype).nmant + 1) or was_single:
            cause = "more than a float of its size holds exactly"
        elif is_printed:
            cause = "and was printed with only six digits"
        else:
            return
        raise InputError(
            f"{self.label}: the event number '{name}' reaches {size.max():.15g}, {cause}, so "
            "neighbouring events would merge. Store the event numbers as integers."
        )

    def _refuse_scattered(self, numbers: Array) -> None:
        ordered = numbers[np.lexsort(numbers.T)]
        repeated = np.flatnonzero((ordered[1:] == ordered[:-1]).all(axis=1))
        if len(repeated):
            number = "/".join(f"{part:.15g}" for part in ordered[repeated[0]])
            raise InputError(
                f"{self.label}: event {number} appears in separate places, which may be one event "
                f"or two. Sort the rows by '{self.event_labels[0]}'; or, if numbering restarts "
                'with each run, name both columns: event = ["run", "event"].'
            )


class FlatTree(TableReader):
    """A tree or array whose entries are particles."""

    def __init__(self, tree: IndexedReader, event: tuple[str, ...]) -> None:
        super().__init__(tree.label, tree.names, event)
        self._tree = tree

    def batches(self, names: Collection[str]) -> Iterator[Rows]:
        for _, columns in self._tree.chunks(names, 0, None):
            yield as_rows(columns, self.label)


def as_rows(columns: dict[str, Column], label: str) -> Rows:
    """The values of columns that must have one number in each entry."""
    for name, column in columns.items():
        if not column.per_event:
            raise InputError(
                f"{label}: '{name}' is an array, so the entries are events already. "
                "Leave branches.event out."
            )
    return {name: column.values for name, column in columns.items()}
