"""The report: one HTML page that needs no other file, script or connection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import jinja2

from .. import __version__
from ..storage import StrPath
from .output import replacing
from .pictures import pictures
from .summary import output_table

if TYPE_CHECKING:
    from ..surrogate import Surrogate
    from .model_errors import ModelError

_MOST_ROWS = 500


def write_report(
    path: StrPath, surrogate: Surrogate, title: str = "Surrogate", errors: Sequence[ModelError] = ()
) -> None:
    """Write a surrogate's report. `errors` are results of `mesh_error` and `mode_error` to show."""
    header, *rows = output_table(surrogate, statistics=True)
    for estimate in errors[::-1]:
        if len(estimate.errors) != len(rows):
            raise ValueError(f"The {estimate.source} error is for other outputs than the report.")
        header.insert(2, f"{estimate.source} error")
        for row, error in zip(rows, estimate.errors, strict=True):
            row.insert(2, f"{error:.2e}")
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    page = environment.get_template("report.html").render(
        title=title,
        surrogate=surrogate,
        facts=surrogate.report.rows(),
        errors=errors,
        header=header,
        rows=rows[:_MOST_ROWS],
        rows_left_out=max(len(rows) - _MOST_ROWS, 0),
        pictures=pictures(surrogate),
        version=__version__,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
