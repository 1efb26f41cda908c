"""Tables of numbers in text files, as model codes and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import numpy as np

from nimrod_ml.core.files import encoding_of
from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError

_HEAD_BYTES = 2**16
_ROWS = 200_000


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


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+−]?[\d.,]*\d[\d.,]*([eEdD][-+]?\d+)?\s*", cell))


class TextTable:
    """A header line and rows of numbers. Titles above, comments and empty rows are passed over."""

    def __init__(self, stream: IO[bytes], label: str) -> None:
        self.label = label
        stream.seek(0)
        head = stream.read(_HEAD_BYTES)
        self._stream, self._encoding = stream, encoding_of(head, label)
        with self._text() as text:
            lines = [line.rstrip("\n") for line in islice(text, 200)]
        self._separator, self._header_line, self.headings = self._find_header(lines)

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

    def _find_header(self, lines: list[str]) -> tuple[str, int, list[str]]:
        """The header is the nearest line of names above the first row of numbers."""
        candidates: list[tuple[int, int, str, int, list[str]]] = []
        for separator in (";", "\t", "|", ",", " "):
            header = None
            for number, line in enumerate(lines):
                cells = _cells(line.lstrip("# "), separator)
                filled = [cell for cell in cells if cell.strip(' "')]
                numbers = sum(map(_is_number, filled))
                if len(filled) >= 3 and not numbers:
                    if header is None or len(filled) >= sum(map(bool, header[1])):
                        header = number, cells
                elif header and numbers >= 3 and not line.lstrip().startswith("#"):
                    break
            if header:
                named = sum(bool(re.match(r"\s*[^\W\d]", cell)) for cell in header[1])
                candidates.append((separator != " ", named, separator, *header))
                if number < len(lines) - 1 or numbers >= 3:
                    return candidates[-1][2:]
        if not candidates:
            raise InputError(
                f"{self.label} is neither a ROOT file, nor Parquet, nor a table with a line of "
                "column names above its numbers. If it should be, it is damaged."
            )
        return max(candidates, key=lambda candidate: candidate[:2])[2:]

    def batches(self, names: Collection[str]) -> Iterator[dict[str, Array]]:
        """The named columns, some rows at a time. An empty cell is NaN."""
        import pandas as pd

        where = {name: find_column(name, self.headings, self.label) for name in names}
        width = len(self.headings)
        try:
            with self._text(self._header_line + 1) as text, pd.read_csv(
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
        # Files that were joined with cat repeat their header.
        first = next(i for i, heading in enumerate(self.headings) if heading.strip())
        return rows[rows[first] != self.headings[first]]

    def _numbers(self, cells: Any, name: str) -> Array:
        import pandas as pd

        if cells.dtype.kind in "biuf":
            return np.asarray(cells)
        text = cells.astype("string").str.strip().str.lower().replace({"true": "1", "false": "0"})
        text = text.str.replace("−", "-").str.replace(r"(?<=[\d.])d(?=[-+]?\d)", "e", regex=True)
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
