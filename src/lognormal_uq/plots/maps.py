"""The mesh and values on it. A 3-D mesh is seen obliquely from outside, on ordinary axes."""

from __future__ import annotations

from typing import Any

import numpy as np
import skfem
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.tri import Triangulation
from numpy.typing import ArrayLike

from ..core.arrays import Array, IntArray, finite
from ..core.streams import gaussian_rows
from ..meshes import cell_sizes, cell_values, centroids, select_cells, select_facets
from ..meshes.geometry import axes_of
from ..meshes.locate import as_points
from ..meshes.topology import facets_of
from .style import GREY, axes, model_of, modes_of, plain

_VIEW = np.array([[0.866, 0.5, 0], [-0.25, 0.433, 0.866], [0.433, -0.75, 0.5]])
"""Right, up and towards the viewer, for a 3-D mesh."""

_MOST_EDGES, _MOST_LABELS, _MOST_GROUPS = 20_000, 40, 10
_CONDITIONS = {"dirichlet": "fixed", "inflow": "inflow", "robin": "Robin"}


def _project(mesh: skfem.Mesh, x: Array) -> Array:
    """Take points (..., dim) to the page and their depth, (..., 3)."""
    if mesh.dim() < 3:
        return np.concatenate([x, np.zeros((*x.shape[:-1], 3 - mesh.dim()))], axis=-1)
    extent = np.ptp(mesh.p, axis=1)
    return (
        (x - mesh.p.min(axis=1))
        / np.maximum(extent, 1e-300)
        * np.clip(extent / extent.max(), 0.25, 1)
        @ _VIEW.T
    )


def _surface(mesh: skfem.Mesh, cut: bool = False) -> tuple[Any, IntArray, Any]:
    """Return the polygons to paint, far ones first, with the cell and, in 3-D, facet of each.

    `cut` takes away the octant of a 3-D mesh that is nearest to the viewer.
    """
    nodes = _project(mesh, mesh.p.T)
    if mesh.dim() == 2:
        return nodes[mesh.t.T, :2], np.arange(mesh.nelements), None
    middle = (mesh.p.min(axis=1) + mesh.p.max(axis=1)) / 2
    kept = np.flatnonzero(((centroids(mesh).T - middle) * _VIEW[2] <= 0).any(axis=1) | (not cut))
    sides = facets_of(mesh)[1][:, kept]
    side, cells = np.nonzero(np.bincount(sides.ravel())[sides] == 1)
    corners = nodes[mesh.facets[:, sides[side, cells]].T]
    order = np.argsort(corners[..., 2].mean(axis=1))
    return corners[order, :, :2], kept[cells[order]], sides[side, cells][order]


def _frame(mesh: skfem.Mesh, ax: Axes) -> None:
    ax.use_sticky_edges = False
    ax.margins(0.02)
    ax.autoscale_view()
    if mesh.dim() == 3:
        ax.set_axis_off()
    extent = np.ptp(mesh.p, axis=1)
    if mesh.dim() == 3 or (mesh.dim() == 2 and extent.max() < 6 * extent.min()):
        ax.set_aspect("equal")
    ax.ticklabel_format(useOffset=False, scilimits=(-4, 9))
    ax.locator_params(nbins=5)
    ax.tick_params(labelsize="small")


def plot_cells(
    mesh: skfem.Mesh, values: ArrayLike, ax: Axes | None = None, label: str = "", **style: Any
) -> Axes:
    """Draw one value for each cell, with a colour bar. `style` may give cmap and clim.

    A 3-D mesh has a corner cut away, to show its inside.
    """
    ax, values = axes(ax), cell_values(mesh, values, "values")
    if mesh.dim() == 1:
        order = np.argsort(x := centroids(mesh)[0])
        ax.plot(x[order], values[order])
        ax.set(xlabel=axes_of(mesh), ylabel=label)
        return ax
    polygons, cells, _ = _surface(mesh, cut=True)
    style = {"cmap": "viridis", "antialiased": False, "linewidths": 0, "rasterized": True, **style}
    painted = ax.add_collection(PolyCollection(polygons, array=values[cells], **style))
    ax.figure.colorbar(painted, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label=label)
    _frame(mesh, ax)
    return ax


def plot_nodes(
    mesh: skfem.Mesh, values: ArrayLike, ax: Axes | None = None, label: str = "", **style: Any
) -> Axes:
    """Draw values at the nodes, such as `ResponseMap.solution` gives, with contours in 2-D.

    The colours leave out the extremes of 0.2 % of the domain, since a well's cone would take all.
    """
    u = finite(values, "values")
    if u.ndim != 1 or len(u) < mesh.nvertices:
        raise ValueError(f"values has shape {u.shape}, but the mesh has {mesh.nvertices} vertices.")
    means = u[mesh.t].mean(axis=0)
    limits = np.quantile(means, [0.001, 0.999], weights=cell_sizes(mesh), method="inverted_cdf")
    ax = plot_cells(mesh, means, ax, label, **{"clim": limits} | style)
    if mesh.dim() == 2 and limits[1] > limits[0]:
        triangles = np.hstack([mesh.t[[0, i, i + 1]] for i in range(1, len(mesh.t) - 1)]).T
        x, levels = mesh.p[:, : mesh.nvertices], MaxNLocator(10).tick_values(*limits)
        lines: dict[str, Any] = {"colors": "white", "linewidths": 0.5, "linestyles": "solid"}
        ax.tricontour(Triangulation(x[0], x[1], triangles), u[: mesh.nvertices], levels, **lines)
    return ax


def plot_field(
    source: Any, y: ArrayLike | None = None, ax: Axes | None = None, *, seed: int = 0, **style: Any
) -> Axes:
    """Draw log10 a for one sample y, by default a random one, of the field of `source`."""
    modes = modes_of(source)
    y = gaussian_rows(seed, "plot", 0, 1, modes.n_modes)[0] if y is None else y
    return plot_cells(modes.mesh, modes.log_coefficient(y) / np.log(10), ax, "log10 a", **style)


def plot_mesh(source: Any, ax: Axes | None = None) -> Axes:
    """Draw a mesh with its regions and boundaries.

    `source` is a mesh or `KLModes`, which add their boreholes, or a `ResponseMap` or surrogate,
    which add their boundary conditions, wells and sensors.
    """
    ax, model = axes(ax), model_of(source)
    modes = None if isinstance(source, skfem.Mesh) else modes_of(source)
    mesh = source if modes is None else modes.mesh
    legend = _draw_cells(mesh, ax, _boundaries(mesh, getattr(model, "pde", None)))
    for label, points, names, style in _sites(modes, model):
        x = _project(mesh, as_points(points, mesh.dim()))
        legend.append((ax.scatter(*x.T[:2], linewidths=0.8, zorder=4, **style), label))
        for name, place in zip(names if len(x) <= _MOST_LABELS else (), x, strict=False):
            offset: dict[str, Any] = {"xytext": (3, 3), "textcoords": "offset points"}
            ax.annotate(plain(name, 16), place[:2], fontsize="x-small", zorder=5, **offset)
    if legend:
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
        handles, labels = zip(*legend, strict=True)
        # matplotlib would leave out a label that starts with an underscore
        ax.legend(
            handles, [f" {text}" for text in labels], fontsize="small", frameon=False, **place
        )
    _frame(mesh, ax)
    if mesh.dim() == 1:
        ax.set_yticks([])
    return ax


def _boundaries(mesh: skfem.Mesh, pde: Any) -> list[tuple[str, IntArray]]:
    """Return the parts that have a condition, then the mesh's other boundaries."""
    parts = []
    for kind, word in _CONDITIONS.items() if pde is not None else ():
        for part in pde.conditions(kind):
            label = word if part is None or callable(part) else f"{plain(part)} ({word})"
            parts.append((label, select_facets(mesh, part)))
    taken = np.concatenate([np.zeros(0, dtype=int), *(facets for _, facets in parts)])
    for name, members in (mesh.boundaries or {}).items():
        if np.size(members) and len(free := np.setdiff1d(select_facets(mesh, name), taken)):
            parts.append((plain(name), free))
    return parts[:_MOST_GROUPS]


def _draw_cells(mesh: skfem.Mesh, ax: Axes, boundaries: list[tuple[str, IntArray]]) -> list[Any]:
    legend: list[Any] = []
    shades = np.tile([0.96, 0.96, 0.96, 1], (mesh.nelements, 1))
    regions = [(k, c) for k, c in (mesh.subdomains or {}).items() if 0 < np.size(c) < len(shades)]
    for i, (name, _) in enumerate(regions[:_MOST_GROUPS]):
        shades[select_cells(mesh, name)] = shade = colormaps["Pastel2"](i % 8)
        legend.append((Patch(color=shade), plain(name)))
    nodes = _project(mesh, mesh.p.T)[:, :2]
    if mesh.dim() == 1:
        ax.add_collection(LineCollection(nodes[mesh.t.T], colors=shades * [0.8, 0.8, 0.8, 1], lw=8))
    else:
        polygons, cells, shown = _surface(mesh)
        shades = shades[cells]
    for i, (label, facets) in enumerate(boundaries):
        colour, corners = colormaps["tab10"](i), nodes[mesh.facets[:, facets].T]
        if mesh.dim() == 1:
            legend.append((ax.scatter(*corners[:, 0].T, color=colour, marker="s", zorder=3), label))
        elif mesh.dim() == 2:
            lines = LineCollection(corners, colors=[colour], lw=2.2, zorder=3, capstyle="round")
            legend.append((ax.add_collection(lines), label))
        else:
            shades[np.isin(shown, facets)] = pale = 0.45 + 0.55 * np.array(colour)
            legend.append((Patch(color=pale), label))
    if mesh.dim() > 1:
        edges = GREY if len(cells) <= _MOST_EDGES else "face"
        ax.add_collection(PolyCollection(polygons, fc=shades, ec=edges, lw=0.12, rasterized=True))
    return legend


def _sites(modes: Any, model: Any) -> list[tuple[str, Array, Any, dict[str, Any]]]:
    """Return the label, points, names and marker of each kind of point that there is."""
    sites: list[tuple[str, Array, Any, dict[str, Any]]] = []
    holes = modes and modes.prior and modes.prior.boreholes
    if holes:
        marker = {"marker": "s", "s": 16, "facecolors": "white", "edgecolors": "black"}
        sites.append(("boreholes", holes.points, (), marker))
    if model is not None and model.pde is not None and model.pde.wells is not None:
        marker = {"marker": "v", "s": 48, "facecolors": "crimson", "edgecolors": "white"}
        sites.append(("wells", model.pde.wells[0], (), marker))
    sensors = [item for item in getattr(model, "observable", None) or () if hasattr(item, "points")]
    if sensors:
        points = [as_points(item.points, modes.mesh.dim()) for item in sensors]
        pairs = zip(sensors, points, strict=True)
        names = [name for item, x in pairs for name in item.names or [""] * len(x)]
        sites.append(("sensors", np.vstack(points), names, {"s": 14, "color": "black"}))
    return sites
