"""Reading text, and writing files so that a crash never leaves half of one."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nimrod_ml.errors import InputError


def encoding_of(head: bytes, name: object) -> str:
    """The text encoding of a file that starts with `head`."""
    from charset_normalizer import from_bytes

    match = from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None:
        raise InputError(f"{name} is not a text file. Save it as UTF-8.")
    return match.encoding.replace("utf_8", "utf_8_sig")


def read_text(path: Path) -> str:
    """A small text file with plain line ends, however its editor saved it."""
    return path.read_text(encoding=encoding_of(path.read_bytes(), path))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path that takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    """Write a whole file atomically."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
