"""The lines of a text file, with their numbers for messages."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO

from nimrod_ml.core.files import encoding_of
from nimrod_ml.errors import InputError
from nimrod_ml.io.columns import as_corruption

type Line = tuple[int, str]
BLOCK_CHARACTERS = 2**22
_HEAD_BYTES = 2**16
_LONGEST_LINE = 2**20
_SHOWN_CHARACTERS = 160
_ROWS_TO_JUDGE = 30  # before the form of their last number counts as a rule

NUMBER = re.compile(r"\s*[-+−]?[.,]?\d[\d.,]*([eEdD][-+]?\d+)?\s*")
SPREADSHEET_ERROR = r"#(N/A|DIV/0!|(REF|VALUE|NUM|NULL)!|NAME\?)"
# A comment, a code fence, an empty row, or a rule of dashes or stars.
REMARK = re.compile(rf"""\s*"?(?!{SPREADSHEET_ERROR})(#|//|[!%]|```)|[-=_*+|:;,"\s]*$""")
OWN_READER_ADVICE = (
    "If it is a model's output, set `format` (see docs/inputs.md). A log that no format describes "
    "takes a few lines of your own Python: hand the events over as run(..., arrays=events)."
)


def shown(text: str) -> str:
    """Part of a file, made fit to print."""
    text = "".join(c if c.isprintable() else " " for c in text[: 4 * _SHOWN_CHARACTERS]).strip()
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]} ..."


def unfused(line: str) -> str:
    """Fortran's fixed widths leave no space before a minus sign that fills its field."""
    return re.sub(r"(?<=[\d.])-(?=[\d.])", " -", line)


def is_cut_short(cell: str, earlier: Sequence[str]) -> bool:
    """Whether the last number of a file lacks an ending that all the `earlier` ones have."""
    if len(earlier) < _ROWS_TO_JUDGE or not all(map(NUMBER.fullmatch, earlier)):
        return bool(re.fullmatch(r"\s*([-+]|.*\d[eEdD][-+]?)", cell))
    forms = {_ending(own) for own in earlier}
    if not NUMBER.fullmatch(cell):
        return cell.strip().lower() not in ("nan", "inf", "-inf")
    if len(forms) == 1:
        return len(_ending(cell)) < len(forms.pop())
    return "" not in forms and len(_ending(cell)) < 2


def is_plainly_whole(cell: str, earlier: Sequence[str]) -> bool:
    """Whether the last number of a file has the decimals that all the `earlier` ones have."""
    return len(earlier) >= _ROWS_TO_JUDGE and {_ending(cell)} == set(map(_ending, earlier)) != {""}


def _ending(number: str) -> str:
    return re.sub(r"[-+\d]", "0", number.strip().lstrip("+-−0123456789"))


class TextFile:
    """A stream of text that can be read from the top any number of times."""

    def __init__(self, stream: IO[bytes], label: str) -> None:
        self._stream, self.label = stream, label
        self.notes: tuple[str, ...] = ()
        with self._unpacking():
            stream.seek(0)
            head = stream.read(_HEAD_BYTES)
        self._encoding = encoding_of(head, label)
        lines = re.split(r"\r\n?|\n", head.decode(self._encoding, "replace"))
        self.head = lines[:-1] if len(head) == _HEAD_BYTES and len(lines) > 1 else lines
        """The first lines."""

    def _unpacking(self) -> AbstractContextManager[None]:
        return as_corruption(f"{self.label} cannot be unpacked: it is truncated or corrupt")

    def fault(self, line: Line, what: str, advice: str = "") -> InputError:
        """The refusal of a line, which it shows."""
        message = f"{self.label}, line {line[0]}: {what}.\n    {shown(line[1])}\n{advice}"
        return InputError(message.rstrip())

    def note_cut_off(self, line: Line) -> None:
        note = (
            f"{self.label} is cut off at line {line[0]} ('{shown(line[1])}'), as when a job is "
            "killed. Its last event was dropped, and is not among those read."
        )
        self.notes = (note,)

    def note_open_end(self, line: Line) -> None:
        note = (
            f"{self.label} has no line end after its last line ('{shown(line[1])}'). If the job "
            "that wrote it was killed, its last event may be incomplete; it was kept."
        )
        self.notes = (note,)

    def blocks(self, skipped: int = 0) -> Iterator[Line]:
        """Some whole lines at a time, with the number of the first, below `skipped` lines."""
        with self._unpacking():
            self._stream.seek(0)
        text = io.TextIOWrapper(_Borrowed(self._stream), self._encoding, errors="replace")
        number = skipped + 1
        with self._unpacking():
            for _ in range(skipped):
                text.readline()
        while True:
            with self._unpacking():
                block, rest = text.read(BLOCK_CHARACTERS), text.readline(_LONGEST_LINE)
            if not block:
                return
            lines = block.count("\n")
            if len(rest) == _LONGEST_LINE:
                raise self.fault((number + lines, rest), "it is over a million characters long")
            yield number, block + rest
            number += lines + rest.count("\n")

    def lines(self) -> Iterator[Line]:
        """Every line that is not empty, with its line end."""
        for first, block in self.blocks():
            numbered = enumerate(io.StringIO(block), first)
            yield from (line for line in numbered if not line[1].isspace())


class _Borrowed(io.BufferedIOBase):
    """Keeps a text wrapper from closing a stream that is its opener's to close."""

    name = ""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        return self._stream.read(-1 if size is None else size)

    read1 = read
