"""A surrogate's outputs as a table of text, for the terminal and the report."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ..surrogate import Surrogate


def output_table(surrogate: Surrogate, statistics: bool) -> list[list[str]]:
    """Return a header and a row for each output. A field has one row, without statistics."""
    report = surrogate.report
    _, first, sizes = np.unique(surrogate.output_map.groups, return_index=True, return_counts=True)
    rows = [
        [name, "constant" if constant else f"{error:.2e}"]
        for name, error, constant in zip(report.names, report.errors, report.constant, strict=True)
    ]
    if not statistics:
        return [["output", "error"], *rows]
    if (sizes == 1).any():
        spread, quantiles = np.sqrt(surrogate.variance), surrogate.quantile([0.05, 0.5, 0.95])
    for row, i, size in zip(rows, first, sizes, strict=True):
        values = [surrogate.mean[i], spread[i], *quantiles[:, i]] if size == 1 else []
        row += [_to_resolve(value, spread[i]) for value in values] or [""] * 5
    return [["output", "error", "mean", "std", "5 %", "median", "95 %"], *rows]


def _to_resolve(value: float, spread: float) -> str:
    """Return a value with the digits that show a hundredth of the spread, and at least three."""
    if spread == 0 or value == 0:
        return f"{value:.6g}"
    extra = math.floor(math.log10(abs(value))) - math.floor(math.log10(spread))
    return f"{value:#.{3 + min(max(extra, 0), 12)}g}".rstrip(".")
