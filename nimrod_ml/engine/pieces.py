"""A task's result on disk: a run of Arrow tensors, and a summary that vouches for them.

Once merged, the arrays are deleted. A later merge that needs them reads them from ``events.root``.
"""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import IO

import numpy as np
import pyarrow
import xxhash
from pydantic import TypeAdapter, ValidationError

from nimrod_ml.core.files import replacing, write_file
from nimrod_ml.core.records import Array
from nimrod_ml.engine.plan import Task, Workspace
from nimrod_ml.errors import InputError, NimrodError
from nimrod_ml.io.columns import IndexedReader
from nimrod_ml.io.inputs import Location
from nimrod_ml.io.opening import open_input
from nimrod_ml.io.tally import Tally

PIECE_FORMAT = 3


@dataclass(frozen=True)
class Block:
    """Some named arrays, which follow the last block's in the data file."""

    size: int
    digest: str
    events: int
    types: dict[str, str]
    """Of each array, by its name."""


@dataclass
class Part:
    """What came of one segment."""

    file: int
    tally: Tally = field(default_factory=Tally)
    blocks: list[Block] = field(default_factory=list)
    lost: str = ""
    marks: str = ""
    """Of a sample of its events; see `io.repeats`."""


@dataclass(frozen=True)
class Summary:
    key: str
    fits_digest: str
    parts: list[Part]
    format_version: int = PIECE_FORMAT


@cache
def _adapter() -> TypeAdapter[Summary]:
    return TypeAdapter(Summary)


def _digest(arrays: dict[str, Array]) -> str:
    digest = xxhash.xxh3_64()
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class PieceWriter:
    """Appends blocks to a task's data file."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._sink, self._finished = stream, pyarrow.PythonFile(stream, "w"), 0
        self.parts: list[Part] = []

    def append(self, arrays: dict[str, Array]) -> Block:
        position = self._stream.tell()
        try:
            for array in arrays.values():
                numbers = array.view(np.uint8) if array.dtype == bool else array
                tensor = pyarrow.Tensor.from_numpy(np.ascontiguousarray(numbers))
                pyarrow.ipc.write_tensor(tensor, self._sink)
        except OSError as error:  # a full disk must not be blamed on the input, and skipped
            raise NimrodError(f"Cannot write the output: {error}") from error
        types = {name: array.dtype.str for name, array in arrays.items()}
        size = self._stream.tell() - position
        return Block(size, _digest(arrays), len(arrays["entry"]), types)

    def rewind(self) -> None:
        """Forget all that was appended since the last finished part."""
        # Once a file has been truncated, ext4 writes it to disk on closing, which is slow.
        if self._stream.tell() > self._finished:
            self._stream.truncate(self._stream.seek(self._finished))

    def finish(self, part: Part) -> None:
        self.parts.append(part)
        self._finished = self._stream.tell()


@contextmanager
def writing_piece(workspace: Workspace, task: Task, fits_digest: str) -> Iterator[PieceWriter]:
    """Two copies of a task write the same bytes, so whichever finishes last does no harm."""
    with replacing(workspace.data_path(task)) as scratch, scratch.open("wb") as stream:
        writer = PieceWriter(stream)
        yield writer
    summary = Summary(task.key, fits_digest, writer.parts)
    write_file(workspace.summary_path(task), _adapter().dump_json(summary))


def _discarded(workspace: Workspace, task: Task, fault: str) -> InputError:
    workspace.summary_path(task).unlink(missing_ok=True)
    return InputError(
        f"The piece {workspace.data_path(task)} is {fault}, and now counts as missing. "
        "Run or resubmit again to remake it."
    )


def read_summary(workspace: Workspace, task: Task, fits_digest: str) -> Summary:
    """A finished task's summary, if it is really that task's."""
    try:
        summary = _adapter().validate_json(workspace.summary_path(task).read_bytes())
    except ValidationError as error:
        raise _discarded(workspace, task, "damaged") from error
    if summary.key != task.key:
        raise _discarded(workspace, task, "another task's, doubled or stale")
    if summary.fits_digest != fits_digest:
        raise _discarded(workspace, task, "stale, for it was made with other source fits")
    return summary


def read_blocks(
    workspace: Workspace, task: Task, parts: list[Part]
) -> Iterator[tuple[Part, dict[str, Array]]]:
    """The arrays of all of a task's `parts`, a block at a time."""
    blocks = [(part, block) for part in parts for block in part.blocks]
    is_merged = task.key in workspace.merged_rows and not workspace.data_path(task).exists()
    read = _from_events if is_merged else _from_data_file
    for arrays, (part, _) in zip(
        read(workspace, task, [b for _, b in blocks]), blocks, strict=True
    ):
        yield part, arrays


def _from_data_file(
    workspace: Workspace, task: Task, blocks: list[Block]
) -> Iterator[dict[str, Array]]:
    path, pool = os.fsencode(workspace.data_path(task)), pyarrow.system_memory_pool()
    with pyarrow.OSFile(path, memory_pool=pool) as stream:
        for block in blocks:
            try:
                arrays = {
                    name: pyarrow.ipc.read_tensor(stream).to_numpy().view(dtype)
                    for name, dtype in block.types.items()
                }
            except (pyarrow.ArrowException, OSError, ValueError) as error:
                if getattr(error, "errno", None):  # the storage has failed, not the piece
                    raise
                raise _discarded(workspace, task, "damaged") from error
            if _digest(arrays) != block.digest:
                raise _discarded(workspace, task, "damaged")
            yield arrays


def _from_events(
    workspace: Workspace, task: Task, blocks: list[Block]
) -> Iterator[dict[str, Array]]:
    path, start = workspace.out / "events.root", workspace.merged_rows[task.key]
    try:
        with open_input(Location(str(path), "events")) as reader:
            assert isinstance(reader, IndexedReader)
            for block in blocks:
                if (stop := start + block.events) > reader.entries:
                    raise InputError(f"{path} has too few entries.")
                arrays = {
                    name: reader.column(name, start, stop).values.astype(dtype)
                    for name, dtype in block.types.items()
                }
                if _digest(arrays) != block.digest:
                    raise InputError(f"{path} differs in entries {start} to {stop - 1}.")
                yield arrays
                start = stop
    except InputError as error:
        workspace.forget_merge()
        raise InputError(
            f"{path} has changed since it was merged, so the tasks that it held now count as "
            "missing. Run or resubmit again to remake them."
        ) from error


def is_whole(workspace: Workspace, task: Task, parts: list[Part]) -> bool:
    """Whether a finished task's arrays are all there. An error says that they have changed."""
    if (path := workspace.data_path(task)).exists():
        return path.stat().st_size == sum(block.size for part in parts for block in part.blocks)
    deque(read_blocks(workspace, task, parts), maxlen=0)
    return True
