"""Readers of awkward records: those handed over in Python, and an RNTuple's."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
import xxhash

from nimrod_ml.core.records import Array
from nimrod_ml.errors import ConfigError
from nimrod_ml.io.columns import (
    Column,
    IndexedReader,
    as_corruption,
    from_awkward,
    split_indices,
)


def _leaves(form: Any) -> dict[str, tuple[str, ...]]:
    """The path to every field that is not itself a record, by its dotted name."""
    if form.is_record:
        return {
            ".".join((field, *path)): (field, *path)
            for field in form.fields
            for path in (_leaves(form.content(field)).values() or [()])
        }
    return _leaves(form.content) if hasattr(form, "content") else {}


def array_fingerprint(array: Any) -> tuple[int, str]:
    """The size and digest of an awkward array."""
    form, length, buffers = ak.to_buffers(ak.to_packed(array))
    digest = xxhash.xxh3_128(f"{form.to_json()}{length}".encode())
    for buffer in buffers.values():
        digest.update(buffer.tobytes())
    return max(1, sum(buffer.nbytes for buffer in buffers.values())), digest.hexdigest()


class ArrayReader(IndexedReader):
    """An awkward array with one record per event."""

    def __init__(self, array: Any, label: str) -> None:
        self._array, self.label, self.entries = array, label, len(array)

    def _records(self, field: str, start: int, stop: int) -> Any:
        return self._array[start:stop]

    @cached_property
    def _paths(self) -> dict[str, tuple[str, ...]]:
        return _leaves(self._array.layout.form)

    @property
    def names(self) -> list[str]:
        return list(self._paths)

    def has(self, name: str) -> bool:
        return split_indices(name)[0] in self._paths

    def column(self, name: str, start: int, stop: int) -> Column:
        path = self._paths[split_indices(name)[0]]
        return from_awkward(self._records(path[0], start, stop)[path], name, self.label)


def _verify_pages(ntuple: Any) -> None:
    """uproot does not check the pages' checksums, and would read damage as numbers."""
    read_unchecked = ntuple.read_page

    def read_page(destination: Any, cluster: int, column: int, page: int, field: Any) -> None:
        description = ntuple.page_link_list[cluster][column].pages[page]
        if description.has_checksum:
            start, size = description.locator.offset, description.locator.num_bytes
            stored = bytes(ntuple.file.source.chunk(start, start + size + 8).raw_data)
            if xxhash.xxh3_64_intdigest(stored[:size]) != int.from_bytes(stored[size:], "little"):
                raise ValueError("a page fails its checksum")
        read_unchecked(destination, cluster, column, page, field)

    ntuple.read_page = read_page


class RNTupleReader(ArrayReader):
    """An RNTuple, read a cluster of one field at a time."""

    def __init__(self, ntuple: Any, label: str) -> None:
        self._ntuple, self.label, self.entries = ntuple, label, int(ntuple.num_entries)
        self._held: dict[str, tuple[int, int, Any]] = {}
        self._paths = _leaves(ntuple.to_akform()[0])
        _verify_pages(ntuple)

    def cluster_starts(self) -> Array:
        with as_corruption(f"{self.label}: its list of pages is corrupt"):
            starts = [cluster.num_first_entry for cluster in self._ntuple.cluster_summaries]
        return np.array([*starts, self.entries])

    def _records(self, field: str, start: int, stop: int) -> Any:
        first, last, records = self._held.get(field, (0, 0, None))
        if not first <= start < stop <= last:
            edges = self.cluster_starts()
            first, last = start, int(edges[np.searchsorted(edges, stop)])
            with as_corruption(
                f"{self.label}: '{field}' is corrupt in entries {first} to {last - 1}"
            ):
                records = self._ntuple.arrays([field], entry_start=first, entry_stop=last)
            self._held[field] = first, last, records
        return records[start - first : stop - first]


def arrays_by_reaction(arrays: Any, reactions: int) -> dict[int, Any]:
    """The arrays that a user hands over in place of files: one, or a list with one per reaction."""
    if arrays is None:
        return {}
    listed = arrays if isinstance(arrays, Sequence) else [arrays]
    if len(listed) != reactions:
        raise ConfigError(f"Got {len(listed)} arrays for {reactions} reactions; give one each.")
    return {index: ak.Array(array) for index, array in enumerate(listed) if array is not None}
