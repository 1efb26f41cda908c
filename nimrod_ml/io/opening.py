"""Opening an input as the kind of file it is, and refusing one that is not whole."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, Any

import uproot

from nimrod_ml.config.reading import Reaction
from nimrod_ml.errors import InputError, suggestion
from nimrod_ml.io import remote
from nimrod_ml.io.arrays import ArrayReader, RNTupleReader
from nimrod_ml.io.columns import FLATTEN_ADVICE, IndexedReader, Reader, as_corruption, is_ours_or_io
from nimrod_ml.io.containers import recognised
from nimrod_ml.io.friends import befriended
from nimrod_ml.io.inputs import Location, opened
from nimrod_ml.io.parquet import parquet_reader
from nimrod_ml.io.tables import FlatTree
from nimrod_ml.io.text.lines import TextFile
from nimrod_ml.io.text.readers import declared_format, text_reader
from nimrod_ml.io.ttree import TTreeReader

_TREE_CLASSES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


@contextmanager
def open_input(
    location: Location,
    reaction: Reaction | None = None,
    friends: Sequence[Location] = (),
    array: Any = None,
) -> Iterator[Reader]:
    """A reader of the file at `location`, or of `array` if one is handed over.

    `reaction` states the format, and how the rows of a table make up events.
    """
    with ExitStack() as stack:
        if array is None:
            reader = _reader(location, reaction, stack)
        else:
            reader = ArrayReader(array, str(location))
        for place in friends:
            friend = _reader(place, None, stack)
            if not isinstance(reader, IndexedReader) or not isinstance(friend, IndexedReader):
                raise InputError(f"{reader.label}, {friend.label}: only trees can be friends.")
            reader.friends += (befriended(reader, friend),)
            reader.friends[-1].alias = place.alias
        event = reaction.branches.event if reaction else ()
        yield FlatTree(reader, event) if event and isinstance(reader, IndexedReader) else reader


def _reader(location: Location, reaction: Reaction | None, stack: ExitStack) -> Reader:
    label, stated = location.name, reaction.format if reaction else "auto"
    kind, stream = recognised(stack.enter_context(opened(location)), label, stack)
    if stated not in ("auto", kind) and (kind != "text" or stated in ("root", "parquet")):
        raise InputError(f"{label} is a {kind} file, which is not what `format` says.")
    if kind == "root":
        return _root_reader(stream, location)
    if kind == "parquet":
        return parquet_reader(stream, label, reaction.branches.event if reaction else ())
    file = TextFile(stream, label)
    if label.endswith(".root") and stated == "auto" and not declared_format(file):
        raise file.fault((1, file.head[0]), "this is text, and not a ROOT file")
    return text_reader(file, reaction, reaction.branches.columns_named if reaction else ())


@contextmanager
def open_text(location: Location) -> Iterator[TextFile | None]:
    """The file as text; None if it is ROOT or Parquet."""
    with ExitStack() as stack:
        kind, stream = recognised(stack.enter_context(opened(location)), location.name, stack)
        yield TextFile(stream, location.name) if kind == "text" else None


def with_trailing_trees(locations: list[Location]) -> list[Location]:
    """In ``URL?query:name``, the name is a tree if the file has that tree, or else the token's."""
    is_tree: dict[str, bool] = {}
    found = []
    for location in locations:
        query = remote.split_url(location.path)[2] if location.is_remote else ""
        ending = remote.TRAILING_NAME.search(query)
        if ending and not location.tree:
            split = replace(location, path=location.path.removesuffix(ending[0]), tree=ending[1])
            if ending[1] not in is_tree:
                is_tree[ending[1]] = _has_tree(split)
            found.append(split if is_tree[ending[1]] else location)
        else:
            found.append(location)
    return found


def _has_tree(location: Location) -> bool:
    try:
        with open_input(location) as reader:
            return isinstance(reader, IndexedReader)
    except InputError:
        return False


def _root_reader(stream: IO[bytes], location: Location) -> IndexedReader:
    size, label = stream.seek(0, 2), location.name
    with as_corruption(f"{label} is truncated or corrupt"):
        if size < 100:
            raise EOFError
        file = uproot.reading.ReadOnlyFile(
            stream, object_cache=None, array_cache=None, use_threads=False
        )
        if file.fSeekFree == 0:
            raise InputError(
                f"{label} was never closed, so entries may be missing. If it is no longer "
                "being written, recover it with: hadd recovered.root FILE"
            )
        if size < file.fEND:
            raise InputError(
                f"{label} is truncated: it has {size:,} of its {file.fEND:,} bytes. Copy it again."
            )
        name = _tree_name(file.root_directory, location)
        key = file.root_directory.key(name)
        try:
            tree = key.get()
        except Exception as error:
            if is_ours_or_io(error) or key.data_compressed_bytes == key.data_uncompressed_bytes:
                raise
            key.get_uncompressed_chunk_cursor()  # damage shows here, and is reported as such
            raise InputError(
                f"{label}:{name} unpacks, but is stored in a way that only ROOT can read. "
                f"{FLATTEN_ADVICE}"
            ) from error
        if tree.classname == "ROOT::RNTuple":
            return RNTupleReader(tree, f"{label}:{name}")
        return TTreeReader(tree, f"{label}:{name}", stream)


def _tree_name(directory: Any, location: Location) -> str:
    classes, label = directory.classnames(), location.name
    keys = [key for key, kind in classes.items() if kind in _TREE_CLASSES]
    trees = sorted({key.partition(";")[0] for key in keys})
    wanted = location.tree.lstrip("/")
    if wanted in (*trees, *keys):
        return wanted
    if not trees and "TChain" in classes.values():
        raise InputError(f"{label} holds only a TChain. List the files of the chain instead.")
    if not trees:
        raise InputError(f"{label} holds no TTree or RNTuple.")
    if wanted:
        raise InputError(f"{label} has no tree '{wanted}'. {suggestion(wanted, trees)}")
    if len(trees) > 1:
        raise InputError(
            f"{label} holds several trees ({', '.join(trees)}). Name one, as FILE:TREE."
        )
    return str(trees[0])
