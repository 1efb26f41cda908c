"""Tables of numbers in text files, as model codes and spreadsheets save them."""

import io
import re
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import Any

import numpy as np

from nimrod_ml.core.records import Array
from nimrod_ml.errors import InputError
from nimrod_ml.io.text.header import UNIT, Header, cells_of, find_column, plain_name
from nimrod_ml.io.text.lines import (
    NUMBER,
    OWN_READER_ADVICE,
    REMARK,
    SPREADSHEET_ERROR,
    Line,
    TextFile,
    is_cut_short,
    is_plainly_whole,
    shown,
    unfused,
)

_NO_VALUE = ("", "nan", "-nan", "na", "n/a", "null", "none")
_FIRST_ROWS = 10  # in which a fault suggests that the text is no table at all
_ROWS_AT_THE_END = 2000  # that show how a last row ought to look


class TextTable:
    """Rows of numbers below a header. Units, comments and empty rows are passed over."""

    def __init__(self, file: TextFile, header: Header) -> None:
        self.file, self.label = file, file.label
        self._separator, self._lines_above, self.headings = header
        self._plain_headings = list(map(plain_name, self.headings))
        self.is_cut_off = False
        """Whether the last row was found to be incomplete, so that its event must be dropped."""
        first_rows = list(enumerate(file.head[:-1], 1))[self._lines_above :][:_FIRST_ROWS]
        for line in takewhile(lambda line: line[1].count('"') % 2 == 0, first_rows):
            self._cells(line, f"Its columns were taken to be: {', '.join(self.headings)}. ")

    def batches(self, names: Collection[str]) -> Iterator[dict[str, Array]]:
        """The named columns of a table of events, some rows at a time. An empty cell is NaN."""
        where = self.positions(names)
        for first, text in self.file.blocks(self._lines_above):
            block = text if text.endswith("\n") else self._with_whole_end(first, text)
            columns = self._if_plain(block, where)
            yield self._row_by_row(first, block, where) if columns is None else columns

    def complete_columns(self, names: Collection[str]) -> dict[str, Array]:
        """The named columns of a small table, in which every row must have every value."""
        rows = [row for block in self.file.blocks(self._lines_above) for row in self._rows(*block)]
        lines, columns = [line for line, _ in rows], {}
        for name, at in self.positions(names).items():
            columns[name] = self.numbers([cells[at] for _, cells in rows], lines, name)
            if len(lacking := np.flatnonzero(~np.isfinite(columns[name]))):
                raise self.file.fault(lines[lacking[0]], f"it has no number for '{name}'")
        return columns

    def positions(self, names: Collection[str]) -> dict[str, int]:
        """Of those `names` that are columns."""
        found = {name: find_column(name, self.headings, self.label) for name in names}
        return {name: at for name, at in found.items() if at is not None}

    def whole_rows(self) -> Iterator[list[tuple[Line, list[str]]]]:
        """Some lines at a time, each with its cells. A last one with no line end is dropped."""
        for first, block in self.file.blocks(self._lines_above):
            whole, _, rest = block.rpartition("\n")
            if rest.strip():
                self.file.note_cut_off((first + block.count("\n"), rest))
            yield self._rows(first, whole)

    def _with_whole_end(self, first: int, block: str) -> str:
        """A last row that was cut off is filled up from the one before, to show its event."""
        above, _, last = block.rpartition("\n")
        line = first + block.count("\n"), last
        earlier = [
            cells
            for text in above.rsplit("\n", _ROWS_AT_THE_END)[1:]
            if not REMARK.match(text) and len(cells := self._split(text)) >= len(self.headings)
        ]
        cells = self._split(last)
        if not earlier or REMARK.match(last) or self._is_no_row(cells):
            return block
        is_short = len(cells) < len(self.headings) and any(map(NUMBER.fullmatch, cells[:1]))
        endings = [own[-1] for own in earlier]
        if is_short or (len(cells) == len(self.headings) and is_cut_short(cells[-1], endings)):
            self.is_cut_off = True
            self.file.note_cut_off(line)
            whole = cells[:-1] + earlier[-1][len(cells) - 1 :]
            quoted = (f'"{cell}"' if self._separator in cell else cell for cell in whole)
            return f"{above}\n{self._separator.join(quoted)}"
        if not is_plainly_whole(cells[-1], endings):
            self.file.note_open_end(line)
        return block

    def _if_plain(self, block: str, where: dict[str, int]) -> dict[str, Array] | None:
        """The quick way, for a block in which every row is whole and every number is plain."""
        import pandas as pd

        separator, width = self._separator, len(self.headings)
        if "#" in block and re.search(SPREADSHEET_ERROR, block):  # it would pass for a comment
            return None
        try:
            frame = pd.read_csv(
                io.BytesIO(block.encode()), sep=r"\s+" if separator == " " else separator,
                header=None, skipinitialspace=True, comment="#", low_memory=False,
            )  # fmt: skip
        except ValueError:
            return None
        if frame.shape[1] < width or frame.iloc[:, width:].notna().any(axis=None):
            return None
        if frame[0].dtype.kind not in "biuf" and re.search(r"^\s*(//|[!%])", block, re.MULTILINE):
            return None
        columns = {name: np.asarray(frame[at]) for name, at in where.items()}
        is_plain = all(
            own.dtype.kind in "biuf" and not np.isnan(own).any() for own in columns.values()
        )
        return columns if is_plain and frame[width - 1].notna().all() else None

    def _split(self, text: str) -> list[str]:
        if "#" in text or "//" in text or "!" in text:
            text = re.sub(rf'(\s(?!{SPREADSHEET_ERROR})(#|//|!)|(?<=\d)#)[^"]*$', "", text)
        cells = cells_of(text, self._separator)
        if self._separator == " " and len(cells) < len(self.headings):
            return cells_of(unfused(text), " ")
        return cells

    def _is_no_row(self, cells: list[str]) -> bool:
        """Files joined with cat repeat their header, and AMD ends its tables with two zeros."""
        if cells == ["0", "0"]:
            return True
        if any(map(NUMBER.fullmatch, cells)):
            return False
        names = [plain_name(cell) for cell in cells if not UNIT.fullmatch(cell)]
        return list(filter(None, names)) in ([], list(filter(None, self._plain_headings)))

    def _cells(self, line: Line, context: str = "") -> list[str] | None:
        """One cell for each heading; None for a line that is no row."""
        if REMARK.match(line[1]) or self._is_no_row(cells := self._split(line[1])):
            return None
        width = len(self.headings)
        if len(cells) == width:
            return cells
        # Between spaces a missing cell leaves no trace, and would shift the others.
        is_short = len(cells) < width and (self._separator == " " or len(cells) < 3)
        if not is_short and not any(cell.strip() for cell in cells[width:]):
            return [*cells, *[""] * width][:width]
        advice = "Correct it, or start the line with # if it is a remark."
        if context:
            advice = context + OWN_READER_ADVICE
        if self._separator == "," and not is_short:
            advice += " If its numbers have decimal commas, save it with semicolons between cells."
        raise self.file.fault(line, f"it has {len(cells)} values for {width} columns", advice)

    def _rows(self, first: int, block: str) -> list[tuple[Line, list[str]]]:
        rows, held = [], ""
        for number, text in enumerate(block.split("\n"), first):
            line = number, held + text
            # A spreadsheet's quoted cell can go on in the next line.
            is_open = line[1].count('"') % 2 and re.search(r'(^|[,;\t|])"[^"]*$', line[1])
            held = f"{line[1]} " if is_open and not REMARK.match(line[1]) else ""
            if len(held) > 10_000:
                raise self.file.fault(line, "a quotation mark above it is never closed")
            if not held and (cells := self._cells(line)):
                rows.append((line, cells))
        if held:
            raise self.file.fault(line, "a quotation mark above it is never closed")
        return rows

    def _row_by_row(self, first: int, block: str, where: dict[str, int]) -> dict[str, Array]:
        rows = self._rows(first, block)
        lines = [line for line, _ in rows]
        return {
            name: self.numbers([cells[at] for _, cells in rows], lines, name)
            for name, at in where.items()
        }

    def numbers(self, cells: list[str], lines: list[Line], name: str) -> Array:
        """The values of the column `name`, from its cells and the line of each."""
        import pandas as pd

        for plain in (np.int64, np.float64):
            try:
                return np.array(cells, plain)
            except ValueError, OverflowError:
                continue
        text = _respelt(pd.Series(cells, dtype="string"))
        commas = text[text.str.contains(",")]
        grouped = commas.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all() and self._separator != ";"
        is_mixed = grouped or text.str.contains(".", regex=False).any()
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        if (wrong := numbers.isna() & ~text.isin(_NO_VALUE)).any():
            advice = "Correct it, or start the line with # if it is a remark."
            if "**" in cells[wrong.idxmax()]:
                advice = "Fortran writes stars for a number that is too wide. Widen its format."
            raise self._wrong(cells, lines, wrong.idxmax(), name, "is not a number", advice)
        if len(commas) and is_mixed:
            what = "has a comma that may mark decimals or thousands"
            advice = "Save the numbers without thousands separators."
            raise self._wrong(cells, lines, commas.index[0], name, what, advice)
        return np.asarray(numbers.to_numpy(float, na_value=np.nan))

    def _wrong(
        self, cells: list[str], lines: list[Line], row: int, name: str, what: str, advice: str
    ) -> InputError:
        cell = shown(cells[row])
        return self.file.fault(lines[row], f"in the column '{name}', '{cell}' {what}", advice)


def _respelt(cells: Any) -> Any:
    """Numbers without the habits of Fortran, spreadsheets and typesetters."""
    text = cells.str.normalize("NFKC").str.strip(" \t\u200b\ufeff'").str.lower()
    text = text.replace({"true": "1", "false": "0"}).str.replace("[−–]", "-", regex=True)
    text = text.str.replace(r"(?<=[\d.])d(?=[-+]?\d)", "e", regex=True)
    text = text.str.replace(r"(?<=\d)[ '’](?=\d{3}\b)", "", regex=True)
    # A number that has both marks shows which of them groups the thousands.
    for pattern, mark in ((r"\d,\d{3}\.", ","), (r"\d\.\d{3},", ".")):
        if text.str.contains(pattern).any():
            text = text.str.replace(mark, "", regex=False)
    return text
