"""Tables of numbers in text files, as model codes and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np

from nimrod_ml.core.files import encoding_of
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError

_HEAD_BYTES = 2**16
_ROWS = 200_000
_SEPARATORS = (";", "\t", "|", ",", " ")
_NUMBER = re.compile(r"\s*[-+−]?[.,]?\d[\d.,]*([eEdD][-+]?\d+)?\s*")
_UNIT = re.compile(r"\s*(-+|\[.*\]|\(.*\)|[kMG]eV\S*|deg\w*|rad\w*|[cm]m/ns|amu)\s*")


def plain_name(name: str) -> str:
    """A heading without its letter case, padding or a unit in brackets."""
    text = unicodedata.normalize("NFKC", name).strip(" \t#\"'\u200b\ufeff")
    return re.sub(r"\s*[(\[][^\d\])][^\])]*[)\]]$", "", text).casefold()


def find_column(name: str, headings: list[str], label: str) -> int | None:
    """Where a column is: by its exact name, or else by its plain one."""
    for spell in (str.strip, plain_name):
        matches = [i for i, heading in enumerate(headings) if spell(heading) == spell(name)]
        if len(matches) > 1:
            raise InputError(f"{label}: more than one column is called '{name}'. Rename one.")
        if matches:
            return matches[0]
    return None


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.strip().replace("\t", " ")
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


class _Header(NamedTuple):
    separator: str
    lines: int  # above the first row of numbers
    headings: list[str]
    has_data: bool


def _header_with(separator: str, lines: list[str]) -> _Header | None:
    """The widest line of names above the first row of numbers; the lowest, if several are."""
    headings: list[str] = []
    for number, line in enumerate(lines):
        cells = _cells(line.lstrip("# "), separator)
        filled = [cell for cell in cells if cell.strip(' "')]
        numbers, units = (sum(map(bool, map(kind.fullmatch, filled))) for kind in (_NUMBER, _UNIT))
        if headings and numbers >= 3 and not line.lstrip().startswith("#"):
            return _Header(separator, number, headings, has_data=True)
        if not numbers and 2 * units < len(filled) >= max(3, sum(map(bool, headings))):
            headings = cells
    return _Header(separator, len(lines), headings, has_data=False) if headings else None


class TextTable:
    """A header line and rows of numbers. Titles, units, comments and empty rows are passed over."""

    def __init__(self, stream: IO[bytes], label: str) -> None:
        self.label = label
        stream.seek(0)
        head = stream.read(_HEAD_BYTES)
        self._stream, self._encoding = stream, encoding_of(head, label)
        with self._text() as text:
            lines = [line.rstrip("\n") for line in islice(text, 200)]
        self._separator, self._lines_above, self.headings, _ = self._find_header(lines)

    @contextmanager
    def _text(self, skipped_lines: int = 0) -> Iterator[IO[str]]:
        self._stream.seek(0)
        text = io.TextIOWrapper(self._stream, self._encoding, errors="replace")
        try:
            for _ in range(skipped_lines):
                text.readline()
            yield text
        finally:
            if not text.closed:
                text.detach()  # the stream is its opener's to close

    def _find_header(self, lines: list[str]) -> _Header:
        found = [header for mark in _SEPARATORS if (header := _header_with(mark, lines))]
        if not found:
            raise InputError(
                f"{self.label} is neither a ROOT file, nor Parquet, nor a table with a line of "
                "column names above its numbers. If it should be, it is damaged."
            )
        return next((header for header in found if header.has_data), found[0])

    def batches(self, names: Collection[str]) -> Iterator[dict[str, Array]]:
        """The named columns, some rows at a time. An empty cell is NaN."""
        import pandas as pd

        where = {name: find_column(name, self.headings, self.label) for name in names}
        width = len(self.headings)
        try:
            with self._text(self._lines_above) as text, pd.read_csv(
                text, sep=r"\s+" if self._separator == " " else self._separator, header=None,
                names=range(width + 1), index_col=False, skipinitialspace=True, comment="#",
                chunksize=_ROWS, low_memory=False,
            ) as frames:  # fmt: skip
                for frame in frames:
                    rows = self._data_rows(frame)
                    yield {name: self._numbers(rows[at], name) for name, at in where.items()}
        except pd.errors.ParserError as error:
            raise InputError(
                f"{self.label}: a row does not fit the header ({str(error).strip()}; lines are "
                "counted from below the header)."
            ) from error

    def _data_rows(self, frame: Any) -> Any:
        rows = frame.dropna(how="all")
        if (spilled := rows[len(self.headings)].notna()).any():
            raise InputError(
                f"{self.label}: data row {spilled.idxmax() + 1} has more cells than the header. "
                "If its numbers have decimal commas, save it with semicolons between the cells."
            )
        # Between spaces a missing cell leaves no trace, and would shift the others.
        if self._separator == " " and (short := rows[len(self.headings) - 1].isna()).any():
            raise InputError(f"{self.label}: data row {short.idxmax() + 1} lacks a value.")
        # Files that were joined with cat repeat their header.
        first = next(i for i, heading in enumerate(self.headings) if heading.strip())
        return rows[rows[first] != self.headings[first]]

    def _numbers(self, cells: Any, name: str) -> Array:
        import pandas as pd

        if cells.dtype.kind in "biuf":
            return np.asarray(cells)
        text = (
            cells.astype("string")
            .str.normalize("NFKC")
            .str.strip()
            .str.lower()
            .replace({"true": "1", "false": "0"})
        )
        text = text.str.replace("−", "-").str.replace(r"(?<=[\d.])d(?=[-+]?\d)", "e", regex=True)
        text = text.str.replace(r"(?<=\d)[ '](?=\d{3}\b)", "", regex=True)
        # A number that has both marks shows which of them groups the thousands.
        for pattern, mark in ((r"\d,\d{3}\.", ","), (r"\d\.\d{3},", ".")):
            if text.str.contains(pattern, na=False).any():
                text = text.str.replace(mark, "", regex=False)
        commas = text[text.str.contains(",", na=False)]
        grouped = commas.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all() and self._separator != ";"
        if len(commas) and (grouped or text.str.contains(".", regex=False, na=False).any()):
            raise InputError(
                f"{self.label}, column '{name}', data row {commas.index[0] + 1}: the comma in "
                f"'{commas.iloc[0]}' may mark decimals or thousands. Save the numbers without "
                "thousands separators."
            )
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        if (wrong := numbers.isna() & (text.fillna("") != "")).any():
            row = wrong.idxmax()
            raise InputError(
                f"{self.label}, column '{name}', data row {row + 1}: '{cells[row]}' is not a "
                "number. Correct it, or start the line with # if it is a remark."
            )
        return np.asarray(numbers.to_numpy(float, na_value=np.nan))
