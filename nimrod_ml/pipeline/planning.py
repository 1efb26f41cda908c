"""From a config to a plan: find the inputs, choose the fit's sample, and split the work."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from nimrod_ml.config.model import Config
from nimrod_ml.core.records import Array
from nimrod_ml.errors import ConfigError, InputError, NimrodError
from nimrod_ml.pipeline.access import Access, digest_of, retried
from nimrod_ml.pipeline.plan import Input, Plan, Segment, Stage, Task, Workspace, key_of
from nimrod_ml.trees.columns import IndexedReader
from nimrod_ml.trees.inputs import Location, check_file_count, expand, fingerprint
from nimrod_ml.version import __version__

LOCAL_TASK_BYTES = 64 * 2**20
_SAMPLE_BLOCKS = 8
_SPECTRA_TASKS = 2  # for each reaction; the sample is small
_PLANNING_THREADS = 16  # they wait on storage, not on the processor
Item = TypeVar("Item")
Value = TypeVar("Value")


def make_plan(
    config: Config,
    workspace: Workspace,
    arrays: Mapping[int, Any],
    skip_bad_files: bool,
    tasks: int | None = None,
    task_bytes: int = LOCAL_TASK_BYTES,
) -> Plan:
    """Plan a reduction. Unless a split is asked for, that of a complete stored plan is kept."""
    inputs = _identified(_listed(config, arrays), arrays, skip_bad_files)
    _refuse_own_outputs(inputs, workspace)
    geometry = [
        fingerprint(Location(str(Path(config.folder) / name)))[1]
        for reaction in config.reactions
        if (name := reaction.branches.geometry)
    ]
    settings = key_of(__version__, config.seed, config.reduction_settings(), geometry)
    contents = [(item.reaction, item.location.tree, item.digest) for item in inputs]
    key = key_of(settings, contents)
    if not tasks and task_bytes == LOCAL_TASK_BYTES:
        with suppress(NimrodError):
            if (stored := workspace.load()).key == key and not stored.skip_bad_files:
                return replace(stored, config=config, inputs=inputs, skip_bad_files=skip_bad_files)

    def as_task(stage: Stage, segments: list[Segment], fit_key: str = "") -> Task:
        ranges = [(astuple(segment), contents[segment.file]) for segment in segments]
        return Task(stage, tuple(segments), key_of(stage, settings, fit_key, ranges))

    layouts = _Layouts(Access(config, inputs, arrays), skip_bad_files)
    spectra = []
    if config.source.method == "three-source":
        for reaction in range(len(config.reactions)):
            sample = _fit_sample(inputs, reaction, config.source.fit_events, layouts)
            step = math.ceil(len(sample) / _SPECTRA_TASKS) or 1
            spectra += [
                as_task("spectra", sample[i : i + step]) for i in range(0, len(sample), step)
            ]
    fit_key = key_of([task.key for task in spectra])
    total = sum(item.size for item in inputs)
    size = total / tasks if tasks else task_bytes
    reduce = [as_task("reduce", part, fit_key) for part in _split(inputs, size, layouts)]
    stages: dict[Stage, tuple[Task, ...]] = {"spectra": tuple(spectra), "reduce": tuple(reduce)}
    return Plan(config, inputs, skip_bad_files, stages, key, fit_key)


def side_by_side(function: Callable[[Item], Value], items: list[Item]) -> list[Value]:
    """Map over files in threads, stopping at the first error."""
    pool = ThreadPoolExecutor(_PLANNING_THREADS)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def _listed(config: Config, arrays: Mapping[int, Any]) -> list[Input]:
    folder, inputs = Path(config.folder), []
    for index, reaction in enumerate(config.reactions):
        if index in arrays:
            inputs.append(Input(index, Location(f"the array of reaction {index}")))
            continue
        if not reaction.files:
            raise ConfigError(f"reactions.{index}.files names no file.")
        files = [location for pattern in reaction.files for location in expand(pattern, folder)]
        check_file_count(len(inputs) + len(files))
        friends = []
        for pattern in reaction.friends:
            beside = [Location(file.path, pattern[1:]) for file in files]
            friends.append(beside if pattern.startswith(":") else expand(pattern, folder))
            if len(friends[-1]) != len(files):
                raise ConfigError(
                    f"The friend '{pattern}' matches {len(friends[-1])} files, and must match one "
                    f"for each of the {len(files)} inputs."
                )
        inputs += [
            Input(index, file, tuple(own)) for file, *own in zip(files, *friends, strict=True)
        ]
    return inputs


def _identified(listed: list[Input], arrays: Mapping[int, Any], skip: bool) -> tuple[Input, ...]:
    def identify(item: Input) -> Input:
        try:
            size, digest = retried(item, lambda: digest_of(item, arrays))
        except InputError as error:
            if not skip:
                raise
            return replace(item, lost=str(error))
        return replace(item, size=size, digest=digest)

    inputs = side_by_side(identify, listed)
    seen: dict[str, list[Input]] = {}
    for item in inputs:
        earlier = seen.setdefault(item.digest.partition("+")[0], []) if item.digest else []
        for other in earlier:
            trees = {i.location.tree.lstrip("/").partition(";")[0] for i in (item, other)}
            if (len(trees) == 1 or "" in trees) and not _is_empty(item, arrays):
                raise ConfigError(
                    f"{other.location} and {item.location} are the same file, or copies of it, "
                    "so its events would be counted twice. List it once."
                )
        earlier.append(item)
    return tuple(inputs)


def _is_empty(item: Input, arrays: Mapping[int, Any]) -> bool:
    from nimrod_ml.trees.opening import open_input

    with suppress(InputError), open_input(item.location, array=arrays.get(item.reaction)) as reader:
        return isinstance(reader, IndexedReader) and reader.entries == 0
    return False


def _refuse_own_outputs(inputs: tuple[Input, ...], workspace: Workspace) -> None:
    outputs = {(workspace.out / name).resolve() for name in ("events.root", "results.root")}
    sizes = {path.stat().st_size for path in outputs if path.exists()}
    for item in inputs:
        if item.size in sizes and Path(item.location.path).resolve() in outputs:
            raise ConfigError(f"The input {item.location.path} would be overwritten. Change --out.")


class _Layouts:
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


def _fit_sample(
    inputs: tuple[Input, ...], reaction: int, wanted: int, layouts: _Layouts
) -> list[Segment]:
    """About `wanted` events from all over a reaction's files, whatever the split into tasks.

    A few files are opened, and show how many events the size of any other stands for.
    """
    files = [i for i, item in enumerate(inputs) if item.reaction == reaction and not item.lost]
    # In golden-ratio order, any first few of the files range over the whole list.
    order = [files[i] for i in np.argsort(np.arange(len(files)) * 0.6180339887498949 % 1)]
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


def _split(inputs: tuple[Input, ...], size: float, layouts: _Layouts) -> list[list[Segment]]:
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
