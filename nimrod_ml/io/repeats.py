"""Finding events that are read twice, in memory that does not grow with their number.

Each event's momenta are hashed, and each input keeps its smallest hashes as marks. An event and its
copy have the same hash, so the marks of two inputs are a sample of the same events.
"""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nimrod_ml.config.reading import Reaction
from nimrod_ml.core.compiled import compiled, inlined
from nimrod_ml.core.events import Events
from nimrod_ml.core.records import Array
from nimrod_ml.errors import ConfigError
from nimrod_ml.io.inputs import Location

MARK = np.dtype([("hash", "<u8"), ("entry", "<i8")])
_MARKS_IN_ALL, _FEWEST_MARKS, _MOST_MARKS = 2**16, 16, 2048
# In coarsely digitised data, events with fewer particles can be alike by chance.
_TELLING_MULTIPLICITY = 4
_ENOUGH_TWINS = 3
_TELLING_SHARE = 0.02  # of an input's marks; chance, or a pulser, makes a few twins in any campaign
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_LARGEST_HASH = np.uint64(2**64 - 1)
_LEADING_BITS = 8
_LEADING = ~(_LARGEST_HASH >> np.uint64(_LEADING_BITS))


def marks_for_each(inputs: int) -> int:
    """How many marks each of so many inputs keeps."""
    return min(max(_MARKS_IN_ALL // inputs, _FEWEST_MARKS), _MOST_MARKS)


@inlined
def _particle_hash(px: Array, py: Array, pz: Array, i: Any) -> Any:
    mixed = (np.uint64(px[i]) << np.uint64(32) | np.uint64(pz[i])) * _MIXER + np.uint64(py[i])
    return (mixed ^ mixed >> np.uint64(29)) * _MIXER


@compiled
def _hashes_below(
    limit: np.uint64, offsets: Array, px: Array, py: Array, pz: Array
) -> tuple[Array, Array]:
    """The events whose hash is under `limit`, and their hashes. Lone particles get none.

    The leading bits come from two particles alone, so most events need no more. The last bit says
    whether the multiplicity is telling.
    """
    rows, hashes, found = np.empty(len(offsets), np.int64), np.empty(len(offsets), np.uint64), 0
    for event in range(len(offsets) - 1):
        first, count = np.uint64(offsets[event]), offsets[event + 1] - offsets[event]
        if count < 2:
            continue
        own = _particle_hash(px, py, pz, first) + _particle_hash(px, py, pz, first + np.uint64(1))
        if own & _LEADING >= limit:
            continue
        whole = np.uint64(0)
        for i in range(first, first + np.uint64(count)):
            whole += _particle_hash(px, py, pz, i)
        rest = whole >> np.uint64(_LEADING_BITS + 1) << np.uint64(1)
        own = own & _LEADING | rest | np.uint64(count >= _TELLING_MULTIPLICITY)
        rows[found], hashes[found] = event, own
        found += int(own < limit)
    return rows[:found], hashes[:found]


class Marker:
    """Collects the marks of one stretch of an input."""

    def __init__(self, wanted: int) -> None:
        self._wanted, self.marks = wanted, np.empty(0, MARK)

    def add(self, events: Events) -> None:
        particles, is_full = events.particles, len(self.marks) == self._wanted
        bits = (own.view(np.uint32) for own in (particles.px, particles.py, particles.pz))
        limit = self.marks["hash"].max() if is_full else _LARGEST_HASH
        rows, hashes = _hashes_below(limit, particles.offsets, *bits)
        new = np.empty(len(rows), MARK)
        new["hash"], new["entry"] = hashes, events.entry[rows]
        self.marks = _smallest(np.concatenate([self.marks, new]), self._wanted)

    def text(self) -> str:
        """The marks, as a task's summary stores them."""
        return base64.b64encode(self.marks.tobytes()).decode()


def _smallest(marks: Array, wanted: int) -> Array:
    if len(marks) <= wanted:
        return marks
    return marks[np.argpartition(marks["hash"], wanted - 1)[:wanted]]


def joined_marks(marks: Array | None, text: str, wanted: int) -> Array:
    """The marks of an input, with those of one more stretch of it."""
    new = np.frombuffer(base64.b64decode(text), MARK)
    return new if marks is None else _smallest(np.concatenate([marks, new]), wanted)


@dataclass(frozen=True)
class _Repeat:
    """An event, and its copy in the same or a later input."""

    file: int
    entry: int
    copy_file: int
    copy_entry: int
    share: float
    """Of the marks of `copy_file` that are copies."""


def _how_many_alike(*columns: Array) -> Array:
    """For each row, the number of rows that equal it."""
    rows = np.column_stack(columns)
    _, group, sizes = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    return np.asarray(sizes[group.ravel()])


def _find_repeats(marks: Mapping[int, Array]) -> tuple[_Repeat | None, _Repeat | None]:
    """An example of events that two inputs share, and one of events that an input repeats."""
    if not marks:
        return None, None
    file = np.repeat(list(marks), [len(own) for own in marks.values()])
    joined = np.concatenate(list(marks.values()))
    order = np.lexsort((joined["entry"], file, joined["hash"]))
    hashes, entry, file = joined["hash"][order], joined["entry"][order], file[order]
    first = np.flatnonzero(hashes[1:] == hashes[:-1])
    one, other = file[first], file[first + 1]
    is_inside = one == other
    is_recurrent = np.isin(hashes[first], hashes[first[is_inside]])
    # A copied run of events lies at one distance from the original, which chance does not give.
    in_step = _how_many_alike(one, other, entry[first + 1] - entry[first])
    is_run = (in_step >= _ENOUGH_TWINS) & (in_step >= _how_many_alike(one, other) / 2)
    is_telling = (hashes[first] & np.uint64(1)).astype(bool) & (is_inside | ~is_recurrent)
    held = np.bincount(file)
    twinned = sum(np.bincount(own, is_telling, len(held)) for own in (one, other))
    has_many = twinned >= np.maximum(_ENOUGH_TWINS, _TELLING_SHARE * held)
    is_sure = (is_run & ~is_recurrent) | (is_telling & (has_many[one] | has_many[other]))

    def example(twins: Array) -> _Repeat | None:
        if len(np.unique(hashes[twins])) < _ENOUGH_TWINS:
            return None
        at = twins[np.lexsort((entry[twins], file[twins]))[0]]
        share = np.count_nonzero(file[twins + 1] == file[at + 1]) / len(marks[file[at + 1]])
        return _Repeat(int(file[at]), int(entry[at]), int(file[at + 1]), int(entry[at + 1]), share)

    return example(first[is_sure & ~is_inside]), example(first[is_sure & is_inside])


def check_repeats(
    marks: Mapping[int, Array], locations: Mapping[int, Location], reaction: Reaction
) -> list[str]:
    """Refuse inputs that share events. One that repeats its own may be meant to, and is named."""
    shared, inside = _find_repeats(marks)
    if shared:
        raise ConfigError(
            f"{locations[shared.file]} and {locations[shared.copy_file]} hold the same events, "
            f"which would be counted twice: entry {shared.entry} of one is entry "
            f"{shared.copy_entry} of the other. Leave out a file that was merged from the others "
            "(by hadd, say), or one of two jobs that shared a seed."
        )
    if inside is None or reaction.branches.parent:
        return []
    warning = (
        f"About {inside.share:.1%} of the events in {locations[inside.file]} are duplicates: entry "
        f"{inside.copy_entry} repeats entry {inside.entry}. They are counted twice, so the errors "
        "are too small. Check for jobs that shared a seed, or set branches.parent."
    )
    return [warning]
