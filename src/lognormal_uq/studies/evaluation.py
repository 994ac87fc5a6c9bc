"""Streaming a model's outputs to CSV or .npy, in memory that does not grow with the samples."""

from __future__ import annotations

import codecs
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydantic_core import to_json

from ..core.arrays import Array, count
from ..core.streams import gaussian_rows
from ..core.threads import spans
from .output import replacing
from .tables import text_cell

Rows = Callable[[slice], Array]
Blocks = Iterator[tuple[slice, Array]]


def random_samples(n: int, seed: int, n_modes: int) -> Rows:
    """Return the function that gives any rows of n standard Gaussian samples."""
    count(n, "the number of samples")
    return lambda rows: gaussian_rows(seed, "evaluation", rows.start, rows.stop, n_modes)


def write_outputs(
    path: Path | None,
    function: Callable[[Array], Array],
    columns: Sequence[str],
    n: int,
    samples: Rows,
    names: Sequence[str] | None = None,
) -> None:
    """Write the function's values at n samples to `path`, or as CSV to standard output."""
    blocks = _blocks(function, samples, spans(n, min(16384, 1 + 2**20 // len(columns))))
    if path is None:
        return _write_csv(sys.stdout.buffer, blocks, columns, names)
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".npy":
            header = {"descr": np.dtype(float).str, "fortran_order": False}
            np.lib.format.write_array_header_1_0(file, header | {"shape": (n, len(columns))})
            file.writelines(np.ascontiguousarray(values).data for _, values in blocks)
            return
        if not all(text.isascii() for text in (*columns, *(names or ()))):
            file.write(codecs.BOM_UTF8)  # without it, Excel takes another encoding
        _write_csv(file, blocks, columns, names)


def _blocks(function: Callable[[Array], Array], samples: Rows, parts: list[slice]) -> Blocks:
    for rows in parts:
        try:
            values = function(samples(rows))
            failed = np.flatnonzero(~np.isfinite(values).all(axis=1))
        except ValueError as error:
            if not hasattr(error, "rows"):
                raise
            failed = np.asarray(error.rows)
        if len(failed):
            raise ValueError(
                f"Sample {rows.start + failed[0] + 1} has no finite result; y is standard "
                f"Gaussian, but that sample reaches {np.abs(samples(rows)[failed[0]]).max():.3g}."
            )
        yield rows, values


def _write_csv(
    file: BinaryIO, blocks: Blocks, columns: Sequence[str], names: Sequence[str] | None
) -> None:
    """Each number gets the fewest digits that give it back exactly."""
    header = [",".join(map(text_cell, [*(["name"] if names else []), *columns])).encode()]
    for rows, values in blocks:
        lines = []
        for part in spans(len(values), 1 + 2**13 // len(columns)):  # its floats stay in the cache
            lines += to_json(values[part].tolist())[2:-2].split(b"],[")  # far faster than `repr`
        if names:
            pairs = zip(names[rows], lines, strict=True)
            lines = [text_cell(name).encode() + b"," + line for name, line in pairs]
        file.write(b"\n".join([*header, *lines, b""]))
        header = []
    file.writelines(line + b"\n" for line in header)  # there were no samples
