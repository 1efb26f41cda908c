"""Parquet, with a row for each particle, or a row of lists for each event."""

from collections.abc import Collection, Iterator
from typing import IO, Any

import awkward as ak

from nimrod_ml.errors import InputError
from nimrod_ml.io.arrays import ArrayReader
from nimrod_ml.io.columns import Column, Reader, SequentialReader, as_corruption, split_indices
from nimrod_ml.io.tables import Rows, TableReader

_BATCH_VALUES = 200_000  # of a column


def parquet_reader(stream: IO[bytes], label: str, event: tuple[str, ...]) -> Reader:
    """The rows are events if any column holds lists, unless `event` says how to group them."""
    import pyarrow.parquet as pq

    with as_corruption(_damaged(label)):
        file = pq.ParquetFile(
            stream, page_checksum_verification=True, pre_buffer=False, buffer_size=2**20
        )
        has_lists = any(column.max_repetition_level for column in file.schema)
    return _Events(file, label) if has_lists and not event else _Particles(file, label, event)


def _damaged(label: str) -> str:
    return f"{label} is truncated or corrupt Parquet"


def _batches(file: Any, label: str, rows: int, columns: Collection[str]) -> Iterator[Any]:
    with as_corruption(_damaged(label)):
        yield from file.iter_batches(rows, columns=sorted(columns), use_threads=False)


class _Particles(TableReader):
    def __init__(self, file: Any, label: str, event: tuple[str, ...]) -> None:
        super().__init__(label, file.schema_arrow.names, event)
        self._file = file

    def batches(self, names: Collection[str]) -> Iterator[Rows]:
        stored = {name: self._headings[self.position(name)] for name in names}
        for batch in _batches(self._file, self.label, _BATCH_VALUES, set(stored.values())):
            rows = {n: batch[at].to_numpy(zero_copy_only=False) for n, at in stored.items()}
            for name, values in rows.items():
                if values.dtype.kind not in "biuf":
                    raise InputError(
                        f"{self.label}: column '{name}' is not one number per row. If each row is "
                        "an event, leave branches.event out."
                    )
            yield rows


class _Events(SequentialReader):
    """A row group can be as large as the file, so it is streamed."""

    def __init__(self, file: Any, label: str) -> None:
        self._file, self.label, self._fields = file, label, dict[str, str]()
        for field in file.schema_arrow:
            try:
                empty = self._records(file.schema_arrow.empty_table().select([field.name]))
            except TypeError, ValueError, NotImplementedError:  # a type that holds no numbers
                continue
            self._fields |= dict.fromkeys(empty.names, field.name)

    def _records(self, table: Any) -> ArrayReader:
        return ArrayReader(ak.from_arrow(table), self.label)

    @property
    def names(self) -> list[str]:
        return list(self._fields)

    def event_batches(self, names: Collection[str]) -> Iterator[dict[str, Column]]:
        import pyarrow as pa

        if absent := [name for name in names if split_indices(name)[0] not in self._fields]:
            raise self.missing(absent[0])
        stored, about = (
            {self._fields[split_indices(name)[0]] for name in names},
            self._file.metadata,
        )
        groups = map(about.row_group, range(about.num_row_groups))
        values = sum(
            max(own.column(i).num_values for i in range(own.num_columns)) for own in groups
        )
        rows = max(16, _BATCH_VALUES * about.num_rows // max(1, values))
        for batch in _batches(self._file, self.label, rows, stored):
            records = self._records(pa.Table.from_batches([batch]))
            yield {name: records.column(name, 0, records.entries) for name in names}
