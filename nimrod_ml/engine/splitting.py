"""Cutting the inputs into ranges of entries: for the tasks, and for a sample."""

import math

import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.engine.access import Access, retried, side_by_side
from nimrod_ml.engine.plan import Input, Segment
from nimrod_ml.errors import InputError
from nimrod_ml.io.columns import IndexedReader

_SAMPLE_BLOCKS = 8
_GOLDEN_RATIO = 0.6180339887498949


class Layouts:
    """Where each input's clusters start, read only for the inputs that are asked about."""

    def __init__(self, access: Access, skip: bool) -> None:
        self._access, self._skip = access, skip
        self._known: dict[int, Array | None] = {}

    def of(self, files: list[int]) -> list[Array | None]:
        """Cluster starts and the number of entries; None for an input that must be read whole."""
        new = [file for file in files if file not in self._known]
        self._known |= zip(new, side_by_side(self._read, new), strict=True)
        return [self._known[file] for file in files]

    def _read(self, file: int) -> Array | None:
        def starts() -> Array | None:
            with self._access.open(file) as reader:
                if not isinstance(reader, IndexedReader):
                    return None
                return np.union1d(reader.cluster_starts(), [0, reader.entries])

        try:
            return retried(self._access.inputs[file], starts)
        except InputError:
            if not self._skip:
                raise
            return np.array([0])  # the task that reads it will record the loss


def spread_sample(
    inputs: tuple[Input, ...], reaction: int, wanted: int, layouts: Layouts
) -> list[Segment]:
    """About `wanted` events from all over a reaction's files, whatever the split into tasks.

    A few files are opened, and show how many events the size of any other stands for.
    """
    files = [i for i, item in enumerate(inputs) if item.reaction == reaction and not item.lost]
    # In golden-ratio order, any first few of the files range over the whole list.
    order = [files[i] for i in np.argsort(np.arange(len(files)) * _GOLDEN_RATIO % 1)]
    entries: dict[int, int] = {}
    sample, events, per_byte = [], 0.0, 0.001  # a table's events take under 1 kB each
    layouts.of(order[:_SAMPLE_BLOCKS])
    for position, file in enumerate(order):
        expected, few = inputs[file].size * per_byte, position < _SAMPLE_BLOCKS
        if events >= wanted and not few:
            break
        starts = layouts.of([file])[0] if few or expected > wanted / _SAMPLE_BLOCKS else None
        if starts is None:
            sample.append(Segment(file))
            events += expected
        elif starts[-1]:
            entries[file] = int(starts[-1])
            events += entries[file]
            per_byte = sum(entries.values()) / sum(inputs[opened].size for opened in entries)
    share = wanted / max(wanted, sum(entries.values()))
    blocks = max(1, _SAMPLE_BLOCKS // max(1, len(entries))) if share < 1 else 1
    for file, count in entries.items():
        length = math.ceil(count * share / blocks)
        starts_at = [count * block // blocks for block in range(blocks)]
        sample += [Segment(file, start, min(start + length, count)) for start in starts_at]
    return sorted(sample, key=lambda segment: (segment.file, segment.start))


def split_evenly(inputs: tuple[Input, ...], size: float, layouts: Layouts) -> list[list[Segment]]:
    """Cut the inputs, laid end to end, every `size` bytes. Only large files are cut inside."""
    large = [i for i, item in enumerate(inputs) if item.size > size]
    clusters = dict(zip(large, layouts.of(large), strict=True))
    tasks: dict[int, list[Segment]] = {}
    position = 0
    for file, item in enumerate(inputs):
        begin, position = position / size, position + item.size
        end, starts = position / size, clusters.get(file)
        if item.lost:
            continue
        if starts is None or starts[-1] == 0:
            tasks.setdefault(int((begin + end) / 2), []).append(Segment(file))
            continue
        entries_per_task, start = starts[-1] / (end - begin), 0
        for number in range(int(begin), math.ceil(end)):
            cut = min(starts[-1], (number + 1 - begin) * entries_per_task)
            nearest = starts[np.abs(starts - cut).argmin()]
            stop = int(nearest if abs(nearest - cut) < entries_per_task / 3 else cut)
            if stop > start:
                tasks.setdefault(number, []).append(Segment(file, start, stop))
                start = stop
    return list(tasks.values())
