"""Reading a TTree branch of bare numbers, which most branches of a DAQ's tree are.

uproot finds the baskets. Building its objects for each would take as long as unpacking a small
one, so their numbers go straight into the chunk's arrays, in this machine's byte order.
"""

import struct
from bisect import bisect_right
from typing import IO, Any, NamedTuple

import deflate
import numpy as np
import uproot
import zstandard
from numba.extending import intrinsic
from uproot.interpretation.numerical import AsDtype

from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.particles import offsets_of
from nimrod_ml.core.records import Array
from nimrod_ml.io.columns import Column, as_corruption

# Of a basket's key, as ROOT's TKey and TBasket write it.
_KEY_START = struct.Struct(">i2xi4xh")  # its bytes as stored, its bytes unpacked, the key's own
_KEY_END = struct.Struct(">iix")  # its entries, and where their values end
_BLOCK_HEADER, _LARGEST_BLOCK = 9, 2**24 - 1
# These take half the time of uproot's choices.
_QUICK_CODECS = {b"ZL": deflate.zlib_decompress, b"ZS": zstandard.decompress}
_BAD_HEADER = "its header does not match the tree's"
_BAD_TABLE = "its table of entries does not match its contents"


class _Stretch(NamedTuple):
    """The entries of one basket, or some of them."""

    basket: int
    values: Array
    """As bytes."""
    starts: Array
    """Of the entries, if they are lists. Big-endian, though typed as native."""
    first_byte: int
    """Where `values` begin, as `starts` count."""


def is_plain(interpretation: Any, fields: tuple[str, ...]) -> bool:
    """Whether a branch, or its leaf in `fields`, is bare numbers."""
    jagged = isinstance(interpretation, uproot.AsJagged)
    content = interpretation.content if jagged else interpretation
    if type(content) is not AsDtype:
        return False
    dtype = content.from_dtype
    if len(fields) == 1 and fields[0] in (dtype.names or ()) and not jagged:
        dtype, fields = dtype[fields[0]], ()
    return not fields and dtype.base.kind in "biuf"


@intrinsic  # type: ignore[untyped-decorator]
def _swapped(_: Any, word: Any) -> Any:
    """An unsigned number with its bytes reversed."""
    return word(word), lambda _, code, __, own: code.bswap(own[0]) if word.bitwidth > 8 else own[0]


@inlined
def _copy_words(words: Array, out: Array, at: int) -> None:
    for i in range(np.uint64(len(words))):
        out[np.uint64(at) + i] = _swapped(words[i])


@compiled
def _copy_rows(values: Array, out: Array) -> None:
    _copy_words(values.view(out.dtype), out, 0)


@compiled
def _copy_lists(
    values: Array, starts: Array, first_byte: int, sizes: tuple[int, int], ends: Array, out: Array
) -> bool:
    """Append the entries to `out`, which is full up to `ends[0]`, and fill in the other `ends`.

    `sizes` are the bytes of an entry's header and of one item. False if `starts` make no sense.
    """
    (header, item), entries, filled = sizes, len(starts), ends[0]
    sound, per_item = True, 1 / item  # a multiplication is much quicker than a division
    for k in range(1, entries):
        start, before = np.int32(_swapped(starts[k])), np.int32(_swapped(starts[k - 1]))
        used = np.float64(start) - first_byte - header * np.float64(np.int32(k))
        items = np.floor(used * per_item + 0.5)
        sound &= (items * item == used) & (start - before >= header)
        ends[k] = filled + np.int32(items)
    items, rest = divmod(len(values) - header * entries, item)
    ends[entries] = filled + items
    words = item // out.itemsize
    if not sound or rest or ends[entries] < ends[entries - 1] or ends[entries] * words > len(out):
        return False
    if not header:
        _copy_words(values.view(out.dtype), out, filled * words)
        return True
    for k in range(entries):
        begin = (ends[k] - filled) * item + header * (k + 1)
        own_bytes = values[begin : begin + (ends[k + 1] - ends[k]) * item]
        _copy_words(own_bytes.view(out.dtype), out, ends[k] * words)
    return True


class PlainBranch:
    """Keeps its last basket for the next chunk, and its last column for its other leaves."""

    def __init__(self, branch: Any, interpretation: Any, stream: IO[bytes], label: str) -> None:
        self._branch, self._stream, self._label = branch, stream, label
        self._is_jagged = isinstance(interpretation, uproot.AsJagged)
        self._header = interpretation.header_bytes if self._is_jagged else 0
        self._dtype = (interpretation.content if self._is_jagged else interpretation).from_dtype
        self._edges, on_disk = (
            branch.entry_offsets,
            branch.num_baskets - len(branch.embedded_baskets),
        )
        self._seeks = branch.member("fBasketSeek")[:on_disk].tolist()
        self._sizes = branch.member("fBasketBytes")[:on_disk].tolist()
        self._held: _Stretch | None = None
        self._last: tuple[int, int, Column] | None = None
        self._at_work = 0  # the basket that is to blame for any error

    def column(self, name: str, start: int, stop: int) -> Column:
        """The entries from `start` up to `stop`; a leaf list's as records. Errors say `name`."""
        if self._last is None or self._last[:2] != (start, stop):
            try:
                self._last = start, stop, self._joined(self._stretches(start, stop), stop - start)
            except Exception:
                first, last = self._edges[self._at_work : self._at_work + 2]
                with as_corruption(corrupt_entries(self._label, name, first, last)):
                    raise
        return self._last[2]

    def _joined(self, stretches: list[_Stretch], entries: int) -> Column:
        base, shape, item = self._dtype.base, self._dtype.shape, self._dtype.itemsize
        if base.names:
            return Column(np.concatenate([own.values for own in stretches]).view(base))
        size = sum(len(own.values) for own in stretches) - self._header * entries
        words = np.empty(size // base.itemsize, f"u{base.itemsize}")
        offsets, done = np.zeros(entries + 1, np.int64) if self._is_jagged else None, 0
        for self._at_work, values, starts, first_byte in stretches:
            if offsets is None:
                _copy_rows(values, words[done:])
                done += len(values) // base.itemsize
            elif _copy_lists(
                values, starts, first_byte, (self._header, item), offsets[done:], words
            ):
                done += len(starts)
            else:
                raise ValueError(_BAD_TABLE)
        return Column(words.view(base.newbyteorder("=")).reshape(-1, *shape), offsets)

    def _stretches(self, start: int, stop: int) -> list[_Stretch]:
        stretches, index = [], bisect_right(self._edges, start) - 1
        while (first := self._edges[index]) < stop:
            self._at_work, last = index, self._edges[index + 1]
            if self._held is None or self._held.basket != index:
                self._held = self._checked(self._unpacked(index), last - first)
            if first < start or stop < last:
                stretches.append(self._part(self._held, max(start - first, 0), stop - first))
            elif first < last:
                stretches.append(self._held)
            index += 1
        return stretches

    def _part(self, whole: _Stretch, start: int, stop: int) -> _Stretch:
        basket, values, starts, first_byte = whole
        low, high = start * self._dtype.itemsize, stop * self._dtype.itemsize
        if self._is_jagged:
            places = starts.view(">u4")
            low = int(places[start]) - first_byte
            high = int(places[stop]) - first_byte if stop < len(places) else len(values)
            if not 0 <= low <= high <= len(values):
                raise ValueError(_BAD_TABLE)
        return _Stretch(basket, values[low:high], starts[start:stop], first_byte + low)

    def _unpacked(self, index: int) -> _Stretch:
        if index >= len(self._seeks):  # it is stored inside the tree's own record
            return self._through_uproot(index)
        self._stream.seek(self._seeks[index])
        stored = memoryview(self._stream.read(self._sizes[index]))
        stored_size, size, key_length = _KEY_START.unpack_from(stored)
        entries, end = _KEY_END.unpack_from(stored, key_length - _KEY_END.size)
        content, border = stored[key_length:stored_size], end - key_length
        if len(content) != size:
            codec = _QUICK_CODECS.get(bytes(content[:2]))
            if codec is None or size > _LARGEST_BLOCK:
                return self._through_uproot(index)
            content = memoryview(codec(content[_BLOCK_HEADER:], size)).toreadonly()
        if len(content) != size or not 0 <= border <= size:
            raise ValueError(_BAD_HEADER)
        if self._is_jagged and border == size:  # ROOT has left the starts to the counter
            return self._through_uproot(index)
        table = content[border + 4 : border + 4 + 4 * entries] if self._is_jagged else b""
        values = np.frombuffer(content, np.uint8, border)
        return _Stretch(index, values, np.frombuffer(table, np.uint32), key_length)

    def _through_uproot(self, index: int) -> _Stretch:
        basket, starts = self._branch.basket(index), np.zeros(1)
        if self._is_jagged and (starts := basket.byte_offsets) is None:
            starts = offsets_of(basket.counts) * self._dtype.itemsize
        values = np.frombuffer(memoryview(basket.data).toreadonly(), np.uint8)
        table = np.frombuffer(starts[:-1].astype(">u4").tobytes(), np.uint32)
        return _Stretch(index, values, table, 0)

    def _checked(self, basket: _Stretch, entries: int) -> _Stretch:
        held = len(basket.starts) if self._is_jagged else len(basket.values) / self._dtype.itemsize
        if held != entries:
            raise ValueError(_BAD_HEADER)
        if len(basket.starts) and int.from_bytes(basket.starts[:1].tobytes()) != basket.first_byte:
            raise ValueError(_BAD_TABLE)
        return basket


def corrupt_entries(label: str, name: str, first: int, stop: int) -> str:
    """The start of the message for a damaged basket."""
    return f"{label}: branch '{name}' is corrupt in entries {first} to {stop - 1}"
