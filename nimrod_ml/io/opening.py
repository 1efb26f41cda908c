"""Opening an input as the kind of file it is, and refusing one that is not whole."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import uproot

from nimrod_ml.errors import InputError, suggestion
from nimrod_ml.io.arrays import ArrayReader, RNTupleReader
from nimrod_ml.io.columns import IndexedReader, Reader, as_corruption
from nimrod_ml.io.inputs import PARQUET_MAGIC, ROOT_MAGIC, Location, opened
from nimrod_ml.io.tables import flat_tree, parquet_table, text_table
from nimrod_ml.io.ttree import TTreeReader

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


@contextmanager
def open_input(
    location: Location,
    event: tuple[str, ...] = (),
    friends: Sequence[Location] = (),
    array: Any = None,
) -> Iterator[Reader]:
    """A reader of the file at `location`, or of `array` if one is handed over.

    `event` names the columns that number the events of a table with one row per particle.
    """
    with ExitStack() as stack:

        def open_one(place: Location) -> Reader:
            return _reader(stack.enter_context(opened(place)), place, event)

        reader = open_one(location) if array is None else ArrayReader(array, str(location))
        for friend in map(open_one, friends):
            if not isinstance(reader, IndexedReader) or not isinstance(friend, IndexedReader):
                raise InputError(f"{reader.label}, {friend.label}: only trees can be friends.")
            if friend.entries != reader.entries:
                raise InputError(
                    f"{reader.label} has {reader.entries} entries and its friend {friend.label} "
                    f"has {friend.entries}. Their lengths must be equal."
                )
            reader.friends += (friend,)
        yield flat_tree(reader, event) if event and isinstance(reader, IndexedReader) else reader


def _reader(stream: IO[bytes], location: Location, event: tuple[str, ...]) -> Reader:
    magic = stream.read(4)
    if magic == ROOT_MAGIC:
        return _root_reader(stream, location)
    if magic == PARQUET_MAGIC:
        return parquet_table(stream, location.path, event)
    if not magic or location.path.endswith(".root"):
        state = "not a ROOT file, or its start is corrupt" if magic else "empty (zero bytes)"
        raise InputError(f"{location.path} is {state}. Copy it again, or leave it out.")
    return text_table(stream, location.path, event)


def _root_reader(stream: IO[bytes], location: Location) -> IndexedReader:
    size = stream.seek(0, 2)
    with as_corruption(f"{location.path} is truncated or corrupt"):
        if size < 100:
            raise EOFError(f"it has only {size} bytes")
        file = uproot.reading.ReadOnlyFile(stream, array_cache=None, use_threads=False)
        if file.fSeekFree == 0:
            raise InputError(
                f"{location.path} was never closed, so entries may be missing. If it is no longer "
                "being written, recover it with: hadd recovered.root FILE"
            )
        if size < file.fEND:
            raise InputError(
                f"{location.path} is truncated: it has {size:,} of its {file.fEND:,} bytes. "
                "Copy it again."
            )
        name = _tree_name(file.root_directory, location)
        tree = file.root_directory[name]
        kind = RNTupleReader if tree.classname == "ROOT::RNTuple" else TTreeReader
        return kind(tree, f"{location.path}:{name}")


def _tree_name(directory: Any, location: Location) -> str:
    keys = [key for key, kind in directory.classnames().items() if kind in _TREE_CLASSES]
    trees = sorted({key.partition(";")[0] for key in keys})
    wanted = location.tree.lstrip("/")
    if wanted in (*trees, *keys):
        return wanted
    if not trees:
        raise InputError(f"{location.path} holds no TTree or RNTuple.")
    if wanted:
        raise InputError(f"{location.path} has no tree '{wanted}'. {suggestion(wanted, trees)}")
    if len(trees) > 1:
        raise InputError(
            f"{location.path} holds several trees ({', '.join(trees)}). Name one, as FILE:TREE."
        )
    return str(trees[0])
