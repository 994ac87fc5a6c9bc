"""The report's figures."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import skfem
from matplotlib.figure import Figure

from .. import plots
from ..core.arrays import Array
from ..fields.logarithms import LN10
from ..plots.assessment import sample_outputs
from ..plots.style import model_of
from .maps import solution_moments

if TYPE_CHECKING:
    from ..chaos import SobolIndices
    from ..surrogate import Surrogate

_MOST_OUTPUTS, _WIDTH = 24, 11.0
Panels = Sequence[Callable[..., Any]]


@dataclass(frozen=True)
class Picture:
    heading: str
    caption: str
    png: str
    """The image, in base 64."""


def pictures(surrogate: Surrogate) -> list[Picture]:
    """Return every figure that applies to the surrogate, in the page's order."""
    indices = surrogate.sobol()
    if model_of(surrogate) is None:
        return [_fit(surrogate), *_outputs(surrogate, indices)]
    modes = _modes(surrogate, indices)
    return [*_site(surrogate), _fit(surrogate), *_outputs(surrogate, indices), modes]


def _figure(panels: Panels, columns: int, height: float) -> Figure:
    """Draw panels `height` inches high, in rows of `columns`."""
    n_rows = -(-len(panels) // columns)
    figure = Figure(figsize=(_WIDTH, n_rows * height), dpi=130, layout="constrained")
    for i, panel in enumerate(panels):
        panel(ax=figure.add_subplot(n_rows, columns, i + 1)).title.set_fontsize("medium")
    return figure


def _png(figure: Figure) -> str:
    with warnings.catch_warnings():  # a script that the font lacks still reads well in the tables
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image := io.BytesIO(), format="png", pil_kwargs={"compress_level": 3})
    return base64.b64encode(image.getvalue()).decode()


def _maps(mesh: skfem.Mesh, panels: Panels, columns: int) -> str:
    """Draw maps in panels of the mesh's shape. Only a map that stands alone shows coordinates."""
    extent, width = np.ptp(mesh.p, axis=1), _WIDTH / columns - (2.5 if columns == 1 else 1.1)
    shape = (0.3, extent[-1] / extent[0], 0.75)[mesh.dim() - 1]
    figure = _figure(panels, columns, np.clip(width * max(shape, 0.4), 1.3, 6.5) + 0.4)
    figure.set_layout_engine("compressed")
    for ax in figure.axes if mesh.dim() > 1 and columns > 1 else ():
        ax.set(xticks=[], yticks=[])
    return _png(figure)


def _gallery(panels: Panels) -> str:
    """Draw one panel for each output, with the labels that they share only once."""
    columns = int(np.clip(len(panels), 2, 4))
    figure = _figure(panels, columns, 1.8 if len(panels) > 4 else 2.9)
    for i, ax in enumerate(figure.axes):
        ax.tick_params(labelsize="small")
        ax.yaxis.label.set_visible(i % columns == 0)
        ax.xaxis.label.set_visible(i + columns >= len(panels))
        if i > 0 and (legend := ax.get_legend()):
            legend.remove()
    if len(panels) > 4:  # fixed margins take half the time of a layout engine
        height = figure.get_figheight()
        figure.set_layout_engine(None)
        margins = {"bottom": 0.5 / height, "top": 1 - 0.3 / height, "left": 0.08, "right": 0.98}
        figure.subplots_adjust(wspace=0.3, hspace=0.5, **margins)
    return _png(figure)


def _site(surrogate: Surrogate) -> list[Picture]:
    modes = surrogate.model.kl_modes
    mesh, mean, spread = modes.mesh, modes.log_mean / LN10, np.sqrt(modes.log_variance) / LN10
    cells, nodes = partial(plots.plot_cells, mesh), partial(plots.plot_nodes, mesh)
    scale: dict[str, Any] = {"clim": ((mean - 2 * spread).min(), (mean + 2 * spread).max())}
    field = [partial(cells, mean, label="mean of log10 a", **scale)]
    field += [partial(cells, spread, label="std of log10 a", cmap="magma")]
    samples = [partial(plots.plot_field, modes, seed=seed, **scale) for seed in range(6)]
    n = int(np.clip(2**22 // mesh.nvertices, 32, 512))
    moments = solution_moments(surrogate, n)
    origin = f"{n} solves" if "u_mean_standard_error" in moments else "the surrogate of the field"
    u = [partial(nodes, moments["u_mean"], label="mean of u")]
    u += [partial(nodes, moments["u_variance"] ** 0.5, label="std of u", cmap="magma")]
    size = f"{mesh.nelements:,} cells and {mesh.nvertices:,} vertices."
    return [
        Picture("Mesh", size, _maps(mesh, [partial(plots.plot_mesh, surrogate)], 1)),
        Picture(
            "Coefficient", "Its mean and the spread that the modes hold.", _maps(mesh, field, 2)
        ),
        Picture("Sample fields", "Six random draws.", _maps(mesh, samples, 3)),
        Picture("Solution", f"Its mean and spread, from {origin}.", _maps(mesh, u, 2)),
    ]


def _modes(surrogate: Surrogate, indices: SobolIndices) -> Picture:
    modes, groups = surrogate.model.kl_modes, surrogate.output_map.groups
    shares = (1 / np.bincount(groups)[groups]) @ indices.total

    def draw(j: int, ax: Any) -> Any:
        psi: Array = modes.psi[j] / LN10
        scale = {"cmap": "RdBu_r", "clim": np.abs(psi).max() * np.array([-1, 1])}
        plots.plot_cells(modes.mesh, psi, ax, "log10 a", **scale).set_title(f"mode {j + 1}")
        return ax

    panels = [partial(draw, j) for j in np.argsort(-shares, kind="stable")[:3]]
    caption = "The patterns in the coefficient that matter most, by their total Sobol indices."
    return Picture("Influential modes", caption, _maps(modes.mesh, panels, 3))


def _fit(surrogate: Surrogate) -> Picture:
    panels: dict[str, Any] = {}
    if model_of(surrogate) is not None:
        panels["spectrum"] = plots.plot_spectrum
    panels["error against solves"] = plots.plot_convergence
    if surrogate.layers is not None:
        panels["network"] = plots.plot_network
    caption = "The error is that of the worst output, relative to that output's spread."
    draw = [partial(panel, surrogate) for panel in panels.values()]
    return Picture(
        ", ".join(panels).capitalize(), caption, _png(_figure(draw, max(len(draw), 2), 3.2))
    )


def _outputs(surrogate: Surrogate, indices: SobolIndices) -> list[Picture]:
    """Show each output, or those with the largest errors; a field shows its most variable node."""
    groups, variance = surrogate.output_map.groups, surrogate.variance
    labels = np.unique(groups)
    worst = np.sort(np.argsort(-surrogate.report.errors, kind="stable")[:_MOST_OUTPUTS])
    shown = [int(np.where(groups == label, variance, -1).argmax()) for label in labels[worst]]
    note = f" These are the {len(shown)} outputs with the largest errors."
    kinds = {
        "Surrogate against held-out solves": (
            "The fit never saw these solves. They are drawn to cover the tails.",
            [partial(plots.plot_held_out, surrogate, i) for i in shown],
        ),
        "Output distributions": (
            "The lines mark the median, and the 5 % and 95 % quantiles.",
            [
                partial(plots.plot_distribution, surrogate, i, samples=values)
                for i, values in zip(shown, sample_outputs(surrogate, shown).T, strict=True)
            ],
        ),
        "Sobol indices": (
            "The share of each output's variance that a mode explains alone, and with others.",
            [partial(plots.plot_sobol, surrogate, i, indices=indices) for i in shown],
        ),
    }
    return [
        Picture(heading, caption + note * (len(labels) > len(shown)), _gallery(panels))
        for heading, (caption, panels) in kinds.items()
    ]
