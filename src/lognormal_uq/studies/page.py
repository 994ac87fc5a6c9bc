"""The report: one HTML page that needs no other file, script or connection."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from .. import __version__, plots
from ..plots.assessment import sample_outputs
from ..plots.style import model_of
from ..storage import StrPath
from .maps import field_moments
from .output import replacing
from .summary import output_table

if TYPE_CHECKING:
    from ..surrogate import Surrogate
    from .model_errors import ModelError

_MOST_OUTPUTS, _MOST_ROWS = 24, 500


@dataclass(frozen=True)
class _Picture:
    heading: str
    caption: str
    png: str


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
        facts=surrogate.report._rows(),
        errors=errors,
        header=header,
        rows=rows[:_MOST_ROWS],
        rows_left_out=max(len(rows) - _MOST_ROWS, 0),
        pictures=[*_site(surrogate), *_fit(surrogate), *_outputs(surrogate)],
        version=__version__,
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _picture(
    heading: str, caption: str, draw: Sequence[Callable[..., Any]], columns: int, height: float
) -> _Picture:
    """Draw panels `height` inches high, in rows of `columns`."""
    n_rows, columns = -(-len(draw) // columns), min(columns, max(len(draw), 2 * (height < 4)))
    figure = Figure(figsize=(11, n_rows * height), dpi=130)
    if len(draw) > 6:  # fixed margins take half the time of a layout engine
        margins = {"bottom": 0.5 / (n_rows * height), "top": 1 - 0.3 / (n_rows * height)}
        figure.subplots_adjust(left=0.075, right=0.98, wspace=0.42, hspace=0.62, **margins)
    else:
        figure.set_layout_engine("compressed")
    for i, panel in enumerate(draw):
        ax = figure.add_subplot(n_rows, columns, i + 1)
        panel(ax=ax)
        ax.title.set_fontsize("medium")
    figure.savefig(image := io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})
    return _Picture(heading, caption, base64.b64encode(image.getvalue()).decode())


def _site(surrogate: Surrogate) -> list[_Picture]:
    if (model := model_of(surrogate)) is None:
        return []
    modes, ln10 = model.kl_modes, np.log(10)
    mesh, mean, spread = modes.mesh, modes.log_mean / ln10, np.sqrt(modes.log_variance) / ln10
    cells = partial(plots.plot_cells, mesh)
    scale = {"clim": ((mean - 2 * spread).min(), (mean + 2 * spread).max())}
    fields = [partial(cells, mean, label="mean of log10 a", **scale)]
    fields += [partial(cells, spread, label="standard deviation of log10 a", cmap="magma")]
    fields += [partial(plots.plot_field, modes, seed=seed, **scale) for seed in range(4)]
    size = f"{mesh.nelements:,} cells and {mesh.nvertices:,} vertices."
    height = 2.4 if mesh.dim() == 1 else 3.2
    mesh_height = 2.4 if mesh.dim() == 1 else 6.0
    pictures = [
        _picture("Mesh", size, [partial(plots.plot_mesh, model)], 1, mesh_height),
        _picture("Sample fields", "The mean, the spread and four samples.", fields, 2, height),
    ]
    if moments := field_moments(surrogate):
        u, variance = (moments[key][mesh.t].mean(axis=0) for key in ("u_mean", "u_variance"))
        maps = [partial(cells, u, label="mean of u")]
        maps += [partial(cells, np.sqrt(variance), label="standard deviation of u", cmap="magma")]
        pictures.append(_picture("Solution", "From the surrogate of the field.", maps, 2, height))
    return pictures


def _fit(surrogate: Surrogate) -> list[_Picture]:
    panels: dict[str, Any] = {}
    if model_of(surrogate) is not None:
        panels["spectrum"] = plots.plot_spectrum
    panels["error against solves"] = plots.plot_convergence
    if surrogate.layers is not None:
        panels["network"] = plots.plot_network
    caption = "The error is that of the worst output, relative to that output's spread."
    draw = [partial(panel, surrogate) for panel in panels.values()]
    return [_picture(", ".join(panels).capitalize(), caption, draw, 3, 3.2)]


def _outputs(surrogate: Surrogate) -> list[_Picture]:
    """Show each output, or those with the largest errors; a field shows its most variable node."""
    groups, variance = surrogate.output_map.groups, surrogate.variance
    labels = np.unique(groups)
    worst = np.sort(np.argsort(-surrogate.report.errors, kind="stable")[:_MOST_OUTPUTS])
    shown = [int(np.where(groups == label, variance, -1).argmax()) for label in labels[worst]]
    note = f" These are the {len(shown)} outputs with the largest errors." * (
        len(labels) > len(shown)
    )
    samples, indices = sample_outputs(surrogate, shown), surrogate.sobol()
    kinds = {
        "Surrogate against held-out solves": (
            "The fit never saw these solves. They are drawn to cover the tails.",
            [partial(plots.plot_held_out, surrogate, i) for i in shown],
        ),
        "Output distributions": (
            "The lines mark the median, and the 5 % and 95 % quantiles.",
            [
                partial(plots.plot_distribution, surrogate, i, samples=values)
                for i, values in zip(shown, samples.T, strict=True)
            ],
        ),
        "Sobol indices": (
            "The share of each output's variance that a mode explains alone, and with others.",
            [partial(plots.plot_sobol, surrogate, i, indices=indices) for i in shown],
        ),
    }
    height = 2.1 if len(shown) > 3 else 3.2
    return [_picture(name, text + note, draw, 4, height) for name, (text, draw) in kinds.items()]
