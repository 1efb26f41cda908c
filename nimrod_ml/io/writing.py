"""Writing ROOT files: atomically, as TTrees, in ZSTD."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import uproot
import zstandard

from nimrod_ml.core.files import replacing
from nimrod_ml.core.records import Array

# A compressor would save only a tenth of these, which are mostly noise.
_NOISE = {"px", "py", "pz", "beta", "ex_per_a", "e_kinetic", "pz_total", "e_t12"}
_NOISE |= {"theta_flow", "sphericity", "q_shape", "e_outside"}


def _fast_zstd() -> Any:
    """python-zstandard works on whole buffers, at twice the speed of uproot's default."""
    codec = uproot.ZSTD(1)
    codec.compress = partial(zstandard.compress, level=1)
    return codec


@contextmanager
def new_root_file(path: Path) -> Iterator[Any]:
    """A writable ROOT file that appears at `path` only once it is complete."""
    # An open file keeps uproot from reading colons or brackets in the path as syntax.
    with replacing(path) as scratch, scratch.open("w+b") as stream:
        yield uproot.recreate(stream, compression=_fast_zstd())


@contextmanager
def open_root_file(path: Path) -> Iterator[Any]:
    """A local ROOT file, whatever characters its path holds."""
    with path.open("rb") as stream:
        yield uproot.open(stream, array_cache=None, use_threads=False)


def stored_text(path: Path, name: str) -> str | None:
    """A string stored in a ROOT file; None if it, or a readable file, is not there."""
    try:
        with open_root_file(path) as file:
            return str(file[name])
    except Exception:  # whatever is wrong with the file, the text is not to be had
        return None


class TreeWriter:
    """A TTree of per-event branches and, optionally, arrays counted by ``mult``."""

    def __init__(self, file: Any, name: str) -> None:
        self._file, self._name = file, name
        self._tree: Any = None

    def extend(
        self,
        per_event: dict[str, Array],
        offsets: Array | None = None,
        per_particle: dict[str, Array] | None = None,
    ) -> None:
        """Append one basket to every branch."""
        data: dict[str, Any] = dict(per_event)
        types: dict[str, Any] = {
            name: (values.dtype, values.shape[1:]) if values.ndim > 1 else values.dtype
            for name, values in data.items()
        }
        if per_particle:
            records = ak.zip(per_particle).layout
            data["_"] = ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), records))
            types["_"] = data["_"].type.content
        if self._tree is None:
            self._tree = self._file.mktree(
                self._name,
                types,
                counter_name=lambda _: "mult",
                field_name=lambda _, inner: inner,
                initial_basket_capacity=64,
            )
            codec = self._tree.compression
            self._tree.compression = {
                name: None if name in _NOISE else codec
                for name in (*per_event, *(("mult", *per_particle) if per_particle else ()))
            }
        self._tree.extend(data)
