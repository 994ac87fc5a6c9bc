"""Files of samples y, from one row typed by hand to millions written by a program."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import SchemaValidator
from pydantic_core.core_schema import float_schema, list_schema

from ..core.arrays import Array, as_samples
from ..core.memory import require_memory
from .numerals import parse_number
from .tables import DELIMITERS, Table, as_name, heading, is_total, read_text, rows_of

_LABELS = ("name", "id", "label", "sample", "")
_JSON_ROWS = SchemaValidator(list_schema(list_schema(float_schema(strict=True))))
Samples = tuple[Array, list[str] | None]


def read_samples(
    path: Path, n_modes: int, encoding: str | None = None, decimal: str | None = None
) -> Samples:
    """Return y (n, n_modes) from a .npy or text file, and the rows' names if it has any.

    A text file has a column for each mode. Under a header, the first column may hold names, and
    columns headed y1, y2, ... may come in any order.
    """
    if path.suffix.lower() == ".npy":
        try:
            return as_samples(np.lib.format.open_memmap(path, mode="r"), n_modes)[0], None
        except ValueError as error:
            raise ValueError(f"Cannot use {path} as samples: {error}") from None
    require_memory(path.stat().st_size, f"Reading {path}", "split it, or save it as .npy")
    if decimal != ",":
        with suppress(ValueError):  # whatever is wrong or unusual, the general reader will say
            return _read_plain(path, n_modes, encoding)
    require_memory(12 * path.stat().st_size, f"Reading {path}", "save it as plain CSV or .npy")
    return _read_spreadsheet(path, n_modes, encoding, decimal)


def _is_number(cell: str) -> bool:
    special = cell.lower().lstrip("+-") in ("nan", "inf", "infinity")
    return special or any(parse_number(cell, mark) is not None for mark in ".,")


def _layout(cells: list[str], n_modes: int) -> tuple[bool, dict[str, int]] | None:
    """Return whether a first row is a header and where the columns are, if it can be the first."""
    modes = [f"y{j + 1}" for j in range(n_modes)]
    counted = n_modes > 2 and cells[-n_modes:] == list(map(str, range(n_modes)))  # from pandas
    if len(cells) == n_modes and any(map(_is_number, cells)) and not counted:
        return False, dict(zip(modes, range(n_modes), strict=True))
    titles = [heading(cell).replace("_", "") for cell in cells]
    label = next((label for label in _LABELS if label in titles), None)
    named = {} if label is None else {"name": titles.index(label)}
    for start in (1, 0):
        numbered = [f"y{j + start}" for j in range(n_modes)]
        if sorted(t for t in titles if t[:1] == "y" and t[1:].isdigit()) == sorted(numbered):
            return True, named | dict(zip(modes, map(titles.index, numbered), strict=True))
    others = [i for i in range(len(cells)) if i not in named.values()]
    if len(others) == n_modes and (counted or not any(map(_is_number, cells))):
        return True, named | dict(zip(modes, others, strict=True))
    return None


def _read_plain(path: Path, n_modes: int, encoding: str | None) -> Samples:
    """Read what programs write, with commas or spaces, with no Python step for each cell."""
    with path.open(encoding=encoding or "utf-8-sig") as file:
        first = file.readline()
        delimiter = "," if "," in first else " " if " " in first.strip() else ","
        # `numpy.savetxt` starts its header with a #.
        cells = next(rows_of(first.removeprefix("# "), delimiter, path), (0, []))[1]
        if (layout := _layout(cells, n_modes)) is None:
            raise ValueError("not a plain file")
        has_header, places = layout
        name, columns = places.pop("name", None), list(places.values())
        lines = file if has_header else itertools.chain([first], file)
        if name is None:
            blocks = iter(lambda: list(itertools.islice(lines, 1 + 2**14 // len(cells))), [])
            y = np.vstack([_numbers(block, delimiter, len(cells))[:, columns] for block in blocks])
            if len(y) == 0:
                raise ValueError("not a plain file")
            return as_samples(y, n_modes)[0], None
        kinds = [(str(i), object if i == name else float) for i in range(len(cells))]
        rows = _load(lines, delimiter, kinds)
    if len(rows) == 0 or is_total(rows[str(name)][-1]):
        raise ValueError("not a plain file")
    y = np.column_stack([rows[str(i)] for i in columns])
    return as_samples(y, n_modes)[0], [as_name(cell) for cell in rows[str(name)]]


def _numbers(lines: list[str], delimiter: str, width: int) -> Array:
    """Return rows of `width` numbers. Most are also JSON, whose parser is over twice as fast."""
    with suppress(ValueError):
        text = f"[[{'],['.join(lines)}]]".replace(delimiter, ",")
        return np.reshape(_JSON_ROWS.validate_json(text), (len(lines), width))
    return _load(lines, delimiter, [("y", float, (width,))])["y"]


def _load(lines: Iterable[str], delimiter: str, kinds: list[Any]) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):  # of blank lines, and of there being no others
        separator = delimiter.strip() or None
        return np.loadtxt(lines, kinds, comments=None, delimiter=separator, ndmin=1, quotechar='"')


def _read_spreadsheet(
    path: Path, n_modes: int, encoding: str | None, decimal: str | None
) -> Samples:
    text, widths = read_text(path, encoding), [0]
    # A decimal comma splits rows at commas too, so the other delimiters get the first try.
    others = [mark for mark in DELIMITERS[1:] if mark in text]
    one_column = n_modes == 1 and "," not in text.partition("\n")[0]
    for delimiter in [*others, *";" * one_column, ",", " "]:
        rows = rows_of(text, delimiter, path)
        for line, cells in itertools.islice(rows, 100):
            if layout := _layout(cells, n_modes):
                has_header, places = layout
                header = cells if has_header else list(places)
                body = [*([] if has_header else [(line, cells)]), *rows]
                table = Table(path, header, body, places, delimiter, decimal)
                y = table.numbers(*(column for column in places if column != "name"))
                return y, table.text("name") if "name" in table else None
            numbers = sum(map(_is_number, cells))
            widths.append(numbers or sum(heading(cell)[:1] == "y" for cell in cells))
            if 2 * widths[-1] >= len(cells) or len(cells) >= max(n_modes, 2):
                break  # no title, but a header or data for other modes
    raise ValueError(
        f"{path} has {max(widths)} columns of samples, but there are {n_modes} modes; give one for "
        f"each, with no header or under y1 to y{n_modes}. Names need a column headed 'name'."
    )
