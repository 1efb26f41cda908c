"""Files behind URLs. No error that leaves this module holds a token."""

import errno
import io
import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from typing import IO, Any
from urllib.parse import unquote

from nimrod_ml.core.files import QUERY_START, without_secrets
from nimrod_ml.errors import ConfigError, InputError, import_extra

HOST = re.compile(r"[a-z][a-z0-9+]*://[^/]*", re.IGNORECASE)
# The end of a query that may be a tree's name, or else part of a token.
TRAILING_NAME = re.compile(r"(?<!zteos64):(/?[A-Za-z_][\w/.-]{0,80}(;\d+)?)$")
_WILDCARD = re.compile(r"[*?[]")
_DEEPEST = 16  # folders that "**" descends, so that a loop of links ends
# HTTP's status, or XRootD's error number.
_ABSENT, _FORBIDDEN = {404, 410, 3011}, {401, 403, 3010, 3030}


def split_url(url: str) -> tuple[str, str, str]:
    """The scheme and host, the path, and the query with its question mark."""
    host = match[0] if (match := HOST.match(url)) else ""
    query = re.search(QUERY_START, rest := url[len(host) :])
    at = query.start() if query else len(rest)
    return host, rest[:at], rest[at:]


def _file_system(url: str) -> Any:
    import fsspec

    name, is_xrootd = without_secrets(url), url.lower().startswith("root")
    import_extra("fsspec_xrootd" if is_xrootd else "aiohttp", "remote", f"Reading {name}")
    try:
        fsspec.get_filesystem_class(scheme := url.partition(":")[0])
    except ValueError, ImportError:
        raise ConfigError(f"{name}: {scheme}:// cannot be read. Use root:// or https://.") from None
    options: dict[str, Any] = {}
    if is_xrootd:
        # Asking other servers after a refusal would hide its cause; the redirector has done that.
        options["locate_all_sources"] = False
    elif scheme.lower().startswith("http"):
        options["retries"] = 0  # we try again ourselves, and fsspec would log the token
    return _guarded(url, lambda: fsspec.url_to_fs(url, **options)[0])


def _guarded(url: str, action: Callable[..., Any], *arguments: Any) -> Any:
    """Tell what trying again cannot mend from a failure of the server, which is an I/O error."""
    try:
        return action(*arguments)
    except Exception as error:
        cause = error.__cause__ or error  # fsspec says "not found" for any failure of HTTP
        number = re.search(r"\[(3\d{3})\]", str(cause))
        status = int(number[1]) if number else getattr(cause, "status", None)
        if status is None and isinstance(cause, FileNotFoundError):
            status = 404
        reason = f"HTTP status {status}" if status and not number else str(cause)
        reason = without_secrets(re.sub(r"\?\S+", "", reason)).strip() or type(cause).__name__
    # Raised out here, these carry no trace of the library's error, which may quote the URL.
    if status in _ABSENT:
        raise FileNotFoundError(errno.ENOENT, "no such file")
    if status in _FORBIDDEN:
        raise InputError(
            f"{without_secrets(url)}: the server refuses access ({reason}). Check that the token "
            "or proxy is there, and has not expired."
        )
    raise OSError(errno.EIO, reason)


class _Stream(io.RawIOBase):
    _file: Any = None

    def __init__(self, url: str) -> None:
        self._url, system = url, _file_system(url)
        self._file = _guarded(url, lambda: system.open(url, "rb", block_size=2**20))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(_guarded(self._url, self._file.seek, offset, whence))

    def readinto(self, buffer: Any) -> int:
        return int(_guarded(self._url, self._file.readinto, buffer))

    def close(self) -> None:
        if self._file is not None and not self.closed:
            _guarded(self._url, self._file.close)
        super().close()


def open_url(url: str) -> IO[bytes]:
    """The bytes behind a URL."""
    return io.BufferedReader(_Stream(url))


def matches(url: str) -> list[str]:
    """The URLs that fit one with wildcards, sorted. Its query goes with every request."""
    host, path, query = split_url(url)
    if not _WILDCARD.search(path):
        return [url]
    system = _file_system(url)

    def listing(folder: str) -> dict[str, bool]:
        ask = partial(_guarded, url, _list, system, host + folder)
        with suppress(FileNotFoundError):
            if TRAILING_NAME.search(query):
                with suppress(InputError):
                    return dict(ask(TRAILING_NAME.sub("", query)))
            return dict(ask(query))
        return {}

    def walk(start: str, parts: list[str], depth: int) -> list[str]:
        if not parts:
            return [start]
        part, *rest = parts
        if depth == 0 and not _WILDCARD.search(part):
            return walk(f"{start}/{part}", rest, 0)
        found = walk(start, rest or ["*"], depth + 1) if part == "**" else []
        for name, is_folder in listing(start).items() if depth < _DEEPEST else ():
            if part == "**":
                found += walk(f"{start}/{name}", parts, depth + 1) if is_folder else []
            elif is_folder == bool(rest) and fnmatchcase(unquote(name), unquote(part)):
                found += walk(f"{start}/{name}", rest, depth + 1)
        return found

    return [host + own + query for own in sorted(set(walk("", path.split("/")[1:], 0)))]


def _list(system: Any, folder: str, query: str) -> dict[str, bool]:
    """The names in a folder, and whether each is a folder."""
    if not folder.lower().startswith("http"):
        entries = system.ls(system._strip_protocol(folder + query), detail=True)
        return {own["name"].rpartition("/")[2]: own["type"] == "directory" for own in entries}
    # fsspec's own listing finds no links on a page whose address has a query.
    page = system.cat_file(f"{folder}/{query}").decode(errors="replace")
    names = {}
    for link in re.findall(r"""href=["']([^"'?#]+)""", page, re.IGNORECASE):
        for start in (f"{folder}/", f"{split_url(folder)[1]}/", "./"):
            link = link.removeprefix(start)  # noqa: PLW2901
        if re.fullmatch(r"[^/.][^/]*/?", link):
            names[link.rstrip("/")] = link.endswith("/")
    return names
