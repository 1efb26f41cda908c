"""A look at the first entries of every branch of an unknown file."""

import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.io.columns import FLATTEN_ADVICE, Column, Reader
from nimrod_ml.io.tables import TableReader
from nimrod_ml.io.text.blocks import BlockReader

_ENTRIES = 2000
_MEMBERS = (
    "",
    *("[][0]", "[][1]", "[][2]", "[0][]", "[1][]", "[2][]"),
    *(".fX", ".fY", ".fZ", ".fP.fX", ".fP.fY", ".fP.fZ"),
)


def first_entries(reader: Reader) -> Preview:
    """Every branch that holds numbers; arrays of arrays and vectors are taken apart."""
    columns: dict[str, Column] = {}
    faults = []
    for name in reader.names:
        for member in ("",) if isinstance(reader, TableReader | BlockReader) else _MEMBERS:
            try:
                columns[name + member] = _column(reader, name + member)
            except InputError as error:
                faults.append(str(error))
            if name in columns:
                break
    if len(columns) < 4 and not faults:
        raise InputError(f"{reader.label} has too few branches: {', '.join(columns)}.")
    if len(columns) < 4:
        raise InputError(faults[0])
    return Preview(columns, has_unsplit=any(FLATTEN_ADVICE in fault for fault in faults))


def _column(reader: Reader, name: str) -> Column:
    if isinstance(reader, TableReader):
        for batch in reader.batches([name]):
            if len(batch[name]):
                return Column(batch[name][: 10 * _ENTRIES])
    else:
        for _, columns in reader.chunks([name], 0, _ENTRIES):
            return columns[name]
    raise InputError(f"{reader.label} is empty, so there is nothing to go by. Try another file.")


class Preview:
    """The sampled columns, sorted into those of particles and those of events."""

    def __init__(self, columns: dict[str, Column], has_unsplit: bool) -> None:
        self.columns, self.has_unsplit = columns, has_unsplit
        self.is_table = all(column.per_event for column in columns.values())
        self.per_particle = [n for n, c in columns.items() if self.is_table or not c.per_event]
        self.per_event = [name for name, column in columns.items() if column.per_event]
        self.counts: Array = np.empty(0, np.intp)

    def values(self, name: str) -> Array:
        """One number for each particle, once `counts` is known."""
        column = self.columns[name]
        if column.values.ndim == 2:
            return column.values[np.arange(column.values.shape[1]) < self.counts[:, None]].astype(
                float
            )
        return column.values.astype(float)

    def alongside(self, name: str) -> list[str]:
        """The branches that have a value for each of those in `name`."""
        own = self.columns[name]
        return [
            other
            for other in self.per_particle
            if (column := self.columns[other]).values.shape == own.values.shape
            and np.array_equal(column.offsets, own.offsets)  # type: ignore[arg-type]
        ]
