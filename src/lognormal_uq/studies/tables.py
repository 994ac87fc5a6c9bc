"""CSV files as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..storage.locks import StrPath
from .numerals import parse_number

DELIMITERS = ",;\t|"
Columns = Mapping[str, Sequence[str]]
"""The columns to look for, each with the headings that it may have, as `heading` spells them."""

Row = tuple[int, list[str]]
"""A line number and the cells on that line."""

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NOT_TEXT = re.compile(
    rf"(?is)(?!(?:0|[1-9]\d{{0,10}})\Z)\s*(?:[-=+@].*|true|false|[\d$(.][\d\s.,:/%e+)-]*(?:[ap]m)?"
    rf"|\d*[-\s]?(?:{_MONTHS})[a-z]*[-\s]?\d+|\d+[-\s]?(?:{_MONTHS})[a-z]*)\s*"
)
"""What a spreadsheet would change: a formula, date, truth value, or number but a plain count."""


def text_cell(text: str) -> str:
    """Return a CSV cell that a spreadsheet keeps as text, by a leading apostrophe if needed."""
    text = "'" + text if _NOT_TEXT.fullmatch(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search('[,;"\t\r\n]', text) else text


def as_name(cell: str) -> str:
    """Return a cell's text, without the apostrophe that `text_cell` adds."""
    cell = unicodedata.normalize("NFC", " ".join(cell.split()))
    return cell[1:] if cell[:1] == "'" and _NOT_TEXT.fullmatch(cell[1:]) else cell


def is_total(cell: str) -> bool:
    """Return whether a row that starts with this cell adds up the others."""
    return heading(cell) in ("total", "totals", "grand_total", "sum")


def heading(cell: str) -> str:
    """Return a heading in lower case, with underscores, and without a unit in brackets."""
    cell = re.sub(
        r"(?i)\b(ln|log10|log)\s*\((\w+)\)", r"\1_\2", unicodedata.normalize("NFKC", cell)
    )
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"[(\[].*?[)\]]", "", cell).casefold()))


def read_text(path: StrPath, encoding: str | None) -> str:
    """Return a text file's content. The default encoding is UTF-8."""
    try:
        text = Path(path).read_text(encoding=encoding or "utf-8-sig")
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown; try cp1252 or utf-16.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text; save it as CSV UTF-8, or give its "
            "encoding, such as cp1252 or utf-16."
        )
    return text


def rows_of(text: str, delimiter: str, path: StrPath) -> Iterator[Row]:
    """Yield the rows that hold something, trimmed; a line that is only a # comment does not."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    try:
        for row in reader:
            cells = [" ".join(cell.split()) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (cells[0].startswith("#") and (len(cells) == 1 or delimiter == " ")):
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {reader.line_num}: {error}; is a quote left open?"
        ) from None


@dataclass(frozen=True)
class Table:
    """The rows below a header, and where each wanted column is."""

    path: StrPath
    header: list[str]
    rows: list[Row]
    places: Mapping[str, int]
    delimiter: str
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'decimal={self.decimal!r} must be "." or ",".')
        if not self.rows:
            raise ValueError(f"{self.path} has no rows below its header.")
        if is_total(self.rows[-1][1][0]):
            raise ValueError(f"{self.path}, line {self.rows[-1][0]}: remove this row of totals.")
        for line, cells in self.rows:
            if len(cells) > len(self.header):
                raise ValueError(
                    f"{self.path}, line {line}: {len(cells)} cells stand under {len(self.header)} "
                    f"headings; head every column, and quote cells that hold {self.delimiter!r}."
                )

    def __contains__(self, column: str) -> bool:
        return column in self.places

    @property
    def unused(self) -> list[str]:
        """The headings of the columns that were not asked for."""
        return [title for i, title in enumerate(self.header) if i not in self.places.values()]

    def _cells(self, column: str) -> list[str]:
        i = self.places[column]
        return [cells[i] if i < len(cells) else "" for _, cells in self.rows]

    def where(self, row: int, column: str) -> str:
        """Return the place of a cell, for a message."""
        return f"{self.path}, line {self.rows[row][0]}, column {self.header[self.places[column]]!r}"

    def text(self, column: str, unique: bool = False) -> list[str]:
        """Return a column of names. If `unique`, each must be there and differ from the others."""
        names = [as_name(cell) for cell in self._cells(column)]
        seen: set[str] = set()
        for row, name in enumerate(names if unique else []):
            if not name or name in seen:
                fault = f"{name!r} is used twice" if name else "the name is missing"
                raise ValueError(f"{self.where(row, column)}: {fault}; give each row its own.")
            seen.add(name)
        return names

    def numbers(self, *columns: str, missing: Iterable[str] = ()) -> Array:
        """Return columns as (n_rows, n_columns). Cells spelt as in `missing` become NaN."""
        skipped, mark = {word.casefold() for word in missing}, self._decimal_mark
        values = np.full((len(self.rows), len(columns)), np.nan)
        for j, column in enumerate(columns):
            for i, cell in enumerate(self._cells(column)):
                if cell.casefold() in skipped:
                    continue
                if (value := parse_number(cell, mark or ".")) is None:
                    fault = f"{cell!r} is not a number" if cell else "the cell is empty"
                    if any(parse_number(cell, other) is not None for other in ".,"):
                        fault += f" with the file's decimal mark, {mark or '.'!r}"
                    raise ValueError(
                        f"{self.where(i, column)}: {fault}; correct or remove the row."
                    )
                if mark is None and value != parse_number(cell, ","):
                    raise ValueError(
                        f"{self.where(i, column)}: {cell!r} may have a decimal mark or a thousands "
                        'separator; say which by setting decimal to "." or ",".'
                    )
                values[i, j] = value
        return values

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the first telling cell has; None if every cell allows both."""
        if self.decimal is not None:
            return self.decimal
        columns = [self._cells(column) for column in self.places if column != "name"]
        marked = [cell for cells in columns for cell in cells if "." in cell or "," in cell]
        for cell in marked:
            point, comma = (parse_number(cell, mark) is not None for mark in ".,")
            if point != comma:
                return "." if point else ","
        plain = self.delimiter == "," and not any("," in cell for cell in marked)
        return "." if plain else None


def read_table(
    path: StrPath,
    required: Columns,
    optional: Columns | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Table:
    """Return the table under the first row that has a heading for every required column.

    Rows above it are a title. `columns` gives the file's own heading for any of the columns.
    """
    wanted = {**required, **(optional or {})}
    if unknown := set(columns or {}) - set(wanted):
        raise ValueError(f"columns has {min(unknown)!r}, which is not one of {', '.join(wanted)}.")
    own = {column: " ".join(title.split()) for column, title in (columns or {}).items()}
    needed, text = {**required, **own}, read_text(path, encoding)
    best: tuple[int, list[str], list[str]] = (len(needed) + 1, [], list(needed))
    for delimiter in DELIMITERS:
        rows = rows_of(text, delimiter, path)
        for _, (_, header) in zip(range(100), rows, strict=False):
            found = _find_columns(header, wanted, own)
            lacking = [column for column in needed if column not in found]
            if not lacking:
                places = _single(found, header, path)
                return Table(path, header, list(rows), places, delimiter, decimal)
            if len(lacking) < best[0]:
                best = len(lacking), header, lacking
    _, header, (column, *_) = best
    titles = " or ".join(map(repr, [own[column]] if column in own else wanted[column]))
    seen = f"its header seems to be {header!r:.200}" if header else "it is empty"
    raise ValueError(
        f"{path} has no column {titles}; {seen}. It needs a header row with {', '.join(needed)}."
    )


def _find_columns(
    header: list[str], wanted: Columns, own: Mapping[str, str]
) -> dict[str, list[int]]:
    """Return where each column may be: under the first of its headings that occurs."""
    plain, found = [heading(cell) for cell in header], {}
    for column, titles in wanted.items():
        cells, titles = (header, [own[column]]) if column in own else (plain, titles)
        if title := next((title for title in titles if title in cells), None):
            found[column] = [i for i, cell in enumerate(cells) if cell == title]
    return found


def _single(found: dict[str, list[int]], header: list[str], path: StrPath) -> dict[str, int]:
    for column, places in found.items():
        if len(places) > 1:
            titles = " and ".join(repr(header[i]) for i in places)
            raise ValueError(f"{path}: both {titles} may be its {column}; rename one of them.")
    return {column: places[0] for column, places in found.items()}
