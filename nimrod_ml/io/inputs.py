"""From the patterns of a config to a list of files, each known by its content."""

import errno
import glob
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import xxhash

from nimrod_ml.core.files import read_text
from nimrod_ml.core.limits import MAX_FILES
from nimrod_ml.errors import ConfigError, InputError, import_extra

ROOT_MAGIC = b"root"
PARQUET_MAGIC = b"PAR1"
_URL = re.compile(r"[a-z][a-z0-9+]*://[^/]*", re.IGNORECASE)
_PROBE_BYTES = 32_768


@dataclass(frozen=True)
class Location:
    """A file or URL, and the tree in it if one was named."""

    path: str
    tree: str = ""

    def __str__(self) -> str:
        return f"{self.path}:{self.tree}" if self.tree else self.path

    @property
    def is_remote(self) -> bool:
        return bool(_URL.match(self.path))


def parse_location(text: str, folder: Path) -> Location:
    """Split ``file[:tree]``, where the file may itself hold colons."""
    host = match[0] if (match := _URL.match(text)) else ""
    path, colon, tree = text[len(host) :].rpartition(":")
    if not colon or (not host and (folder / text).exists()):
        path, tree = text[len(host) :], ""
    return Location(host + path if host else str(folder / Path(path).expanduser()), tree.strip())


def expand(pattern: str, folder: Path) -> list[Location]:
    """The files of one pattern: a path, a glob (in sorted order), a URL or ``@list``."""
    if pattern.startswith("@"):
        found = _listed_files(folder / Path(pattern[1:]).expanduser())
    else:
        location = parse_location(pattern, folder)
        found = [Location(path, location.tree) for path in _matches(location, folder)]
    if not found:
        raise ConfigError(f"No file matches '{pattern}' (looked from {folder}).")
    return found


def check_file_count(count: int) -> None:
    """Refuse more inputs than a plan can hold."""
    if count > MAX_FILES:
        raise ConfigError(f"{count:,} inputs are over the limit of {MAX_FILES:,} files; hadd them.")


def _listed_files(listing: Path) -> list[Location]:
    if not listing.is_file():
        raise ConfigError(f"The file list {listing} does not exist.")
    lines = [line.strip().strip('"') for line in read_text(listing).splitlines()]
    check_file_count(len(lines))
    found = []
    for number, line in enumerate(lines, 1):
        if line.startswith("@"):
            raise ConfigError(f"{listing}, line {number}: a list cannot name another list.")
        if line and not line.startswith("#"):
            found += expand(line, listing.parent)
    if not found:
        raise ConfigError(f"The file list {listing} is empty.")
    return found


def _matches(location: Location, folder: Path) -> list[str]:
    if location.is_remote:
        if "*" not in location.path:
            return [location.path]
        import fsspec

        _require_remote(location)
        system, pattern = fsspec.url_to_fs(location.path)
        prefix = location.path.removesuffix(pattern)
        return sorted(prefix + name for name in system.glob(pattern))
    # Brackets in the config's own folder are not a pattern.
    inside = location.path.removeprefix(f"{folder}/")
    if not re.search(r"[*?[]", inside) or Path(location.path).exists():
        return [location.path]
    names = glob.glob(inside, root_dir=folder, recursive=True)  # noqa: PTH207
    return sorted(str(folder / name) for name in names)


def _require_remote(location: Location) -> None:
    module = "fsspec_xrootd" if location.path.startswith("root") else "aiohttp"
    import_extra(module, "remote", f"Reading {location.path}")


class _RemoteStream(io.RawIOBase):
    """Gives every failure of a server as an I/O error, to be retried and not taken for damage."""

    def __init__(self, url: str) -> None:
        import fsspec

        self._file: Any = None
        self._file = self._guarded(lambda: fsspec.open(url, "rb", block_size=2**20).open())

    @staticmethod
    def _guarded(action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return action(*arguments)
        except Exception as error:
            raise OSError(errno.EIO, f"{type(error).__name__}: {error}") from error

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._guarded(self._file.seek, offset, whence))

    def readinto(self, buffer: Any) -> int:
        return int(self._guarded(self._file.readinto, buffer))

    def close(self) -> None:
        if self._file is not None and not self.closed:
            self._file.close()
        super().close()


@contextmanager
def opened(location: Location) -> Iterator[IO[bytes]]:
    """The bytes of a local or remote file, read-only."""
    stream: IO[bytes]
    try:
        if location.is_remote:
            _require_remote(location)
            stream = io.BufferedReader(_RemoteStream(location.path))
        else:
            stream = Path(location.path).open("rb")  # noqa: SIM115
    except FileNotFoundError as error:
        raise InputError(f"{location.path}: no such file. Check the path.") from error
    except (IsADirectoryError, PermissionError) as error:
        raise InputError(f"{location.path} cannot be read: {error.strerror}.") from error
    with stream:
        yield stream


def fingerprint(location: Location) -> tuple[int, str]:
    """A file's size and a digest of its content, which do not change when it is moved.

    A ROOT file is sampled at its start, middle and end, since every write changes those.
    """
    with opened(location) as stream:
        head = stream.read(_PROBE_BYTES)
        digest = xxhash.xxh3_128(head)
        size = stream.seek(0, 2)
        if head.startswith(ROOT_MAGIC):
            starts = [size // 2, max(0, size - _PROBE_BYTES)]
        else:
            starts = list(range(_PROBE_BYTES, size, _PROBE_BYTES))
        for start in starts:
            stream.seek(start)
            digest.update(stream.read(_PROBE_BYTES))
    if size == 0:
        raise InputError(f"{location.path} is empty (zero bytes). Copy it again, or leave it out.")
    return size, f"{size:x}-{digest.hexdigest()}"
