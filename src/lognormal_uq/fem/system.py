"""The equation assembled: everything about the discrete problem that does not depend on y."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from skfem.quadrature import get_quadrature

from ..core.arrays import Array, IntArray
from ..meshes import evaluate, locate, select_facets
from ..meshes.geometry import format_point
from ..meshes.locate import as_points
from ..meshes.parts import label_of, values_at
from .equation import Diffusion
from .readout import Readout
from .space import FacetRule, Space
from .stiffness import Edges, conductances, join

_KINDS = ("dirichlet", "inflow", "robin")


@dataclass(frozen=True)
class System:
    """K(a) v = load at the free nodes and v = `values` at the `fixed` ones, for u = level + v.

    Taking out the level keeps the digits of small differences between large heads. In `edges`,
    point -1 has a = 1 and node `len(load)` has v = 0; Robin boundaries use both.
    """

    degree: int
    points_per_cell: int
    edges: Edges
    load: Array
    level: Array
    fixed: IntArray
    values: Array
    facets: IntArray
    """The facets that have a condition."""
    outflows: Readout
    """The flow out through each of `facets`."""


def assemble(space: Space, pde: Diffusion, points_per_cell: int) -> System:
    """Assemble `pde`, with the coefficient at this many points in each cell."""
    parts = _parts(space, pde)
    facets = {kind: np.concatenate([np.zeros(0, int), *parts[kind].values()]) for kind in _KINDS}
    held, fed, leaky = (space.facet_rule(facets[kind]) for kind in _KINDS)
    load = _sources(space, pde)
    fixed, values = _fixed_values(space, pde, parts["dirichlet"], held)
    inflow = fed.integrals(_on_facets(pde.conditions("inflow"), parts["inflow"], fed.x, "inflow"))
    c, g = (
        _on_facets(
            {k: v[i] for k, v in pde.conditions("robin").items()}, parts["robin"], leaky.x, n
        )
        for i, n in enumerate(("c of robin", "g of robin"))
    )
    if (c < 0).any():
        raise ValueError(
            f"c of robin is {c.min():g}, but must not be negative: -a du/dn = c (u - g)."
        )

    edges = conductances(space, pde.anisotropy, points_per_cell > 1)
    anchors = np.broadcast_to(leaky.nodes[:, :1], c.shape)[c > 0], g[c > 0]
    level = _levels(space, edges, (fixed, values), anchors)
    leakage, supply = leaky.integrals(c), leaky.integrals(c * (g - level[leaky.nodes[:, :1]]))
    load += space.sum_to_nodes(fed.nodes, inflow) + space.sum_to_nodes(leaky.nodes, supply)

    sizes = np.broadcast_to(held.ds.sum(axis=1, keepdims=True), held.nodes.shape)
    shares = space.rows(held.nodes, sizes / space.sum_to_nodes(held.nodes, sizes)[held.nodes])
    counts = len(sizes), len(inflow), len(leakage)
    outflows = Readout(
        sparse.vstack([_zeros(space, sum(counts[:2])), space.rows(leaky.nodes, leakage)], "csr"),
        sparse.vstack([shares, _zeros(space, sum(counts[1:]))], "csr"),
        np.r_[np.zeros(counts[0]), -inflow.sum(axis=1), -supply.sum(axis=1)],
    )
    edges = join(edges, *_robin_edges(space, leaky, c, leakage))
    all_facets = np.concatenate(list(facets.values()))
    shifted = values - level[fixed]
    return System(
        pde.degree, points_per_cell, edges, load, level, fixed, shifted, all_facets, outflows
    )


def _zeros(space: Space, rows: int) -> sparse.csr_array:
    return sparse.csr_array((rows, space.n_nodes))


def _parts(space: Space, pde: Diffusion) -> dict[str, dict[Any, IntArray]]:
    """Return the facets of each condition, refusing two conditions on one facet."""
    mesh, labels = space.mesh, []
    taken = np.full(mesh.nfacets, -1)
    parts: dict[str, dict[Any, IntArray]] = {kind: {} for kind in _KINDS}
    for kind in _KINDS:
        for key in pde.conditions(kind):
            facets = parts[kind][key] = select_facets(mesh, key)
            labels.append(f"{kind} on {'the whole boundary' if key is None else label_of(key)}")
            if len(shared := facets[taken[facets] >= 0]):
                where = format_point(mesh.p[:, mesh.facets[:, shared[0]]].mean(axis=1))
                raise ValueError(
                    f"{len(shared)} facets, the first at {where}, have two conditions: "
                    f"{labels[taken[shared[0]]]} and {labels[-1]}. Use boundaries that do not "
                    "overlap."
                )
            taken[facets] = len(labels) - 1
    return parts


def _on_facets(data: dict[Any, Any], parts: dict[Any, IntArray], x: Array, name: str) -> Array:
    """Return values by boundary at the points x (dim, facets, n) of the parts' facets, in order."""
    values, start = np.empty(x.shape[1:]), 0
    for key, facets in parts.items():
        rows, value = slice(start, start := start + len(facets)), data[key]
        if callable(value):
            label = name if key is None else f"{name}[{label_of(key)}]"
            value = evaluate(value, x[:, rows].reshape(len(x), -1), label).reshape(len(facets), -1)
        values[rows] = value
    return values


def _sources(space: Space, pde: Diffusion) -> Array:
    pieces = pde.source.values() if isinstance(pde.source, dict) else [pde.source]
    reference = get_quadrature(space.mesh.refdom, space.order)[0]
    x = space.points(reference if any(map(callable, pieces)) else reference[:, :1])
    source = values_at(space.mesh, pde.source, x, "source", default=0.0)
    load = space.cell_integrals(source, space.order) if source.any() else np.zeros(space.n_nodes)
    if pde.wells is not None and (pde.wells[0].size or pde.wells[1].size):
        points, rates = as_points(pde.wells[0], space.mesh.dim(), "The wells' points"), pde.wells[1]
        if rates.shape not in ((), (len(points),)):
            raise ValueError(
                f"There are {len(points)} wells, but their rates have shape {rates.shape}; "
                "give one rate for each well."
            )
        names = [f"well {i}" for i in range(len(points))]
        probes = space.probes(*locate(space.mesh, points, names))
        load += probes.T @ np.broadcast_to(rates, len(points))
    return load


def _fixed_values(
    space: Space, pde: Diffusion, parts: dict[Any, IntArray], rule: FacetRule
) -> tuple[IntArray, Array]:
    """Return the fixed nodes, and for each the mean of the values that its boundaries give it."""
    x = space.nodes[rule.nodes].transpose(2, 0, 1)
    values = _on_facets(pde.conditions("dirichlet"), parts, x, "dirichlet").ravel()
    part = np.repeat(np.arange(len(parts)), [len(facets) for facets in parts.values()])
    once = np.unique(rule.nodes + space.n_nodes * part[:, None], return_index=True)[1]
    nodes, values = rule.nodes.ravel()[once], values[once]
    fixed, first, inverse = np.unique(nodes, return_index=True, return_inverse=True)
    excess = np.bincount(inverse, values - values[first][inverse]) / np.bincount(inverse)
    return fixed, values[first] + excess


def _levels(space: Space, edges: Edges, *anchors: tuple[IntArray, Array]) -> Array:
    """Return each node's level: the nearest to zero in the range of its component's given heads.

    `anchors` are nodes with heads, in order of preference. A component with none is refused.
    """
    links = np.ones(len(edges.i), dtype=bool), (edges.i, edges.j)
    count, part = connected_components(sparse.csr_array(links, (space.n_nodes,) * 2), False)
    level = np.full(count, np.nan)
    for nodes, heads in anchors:
        low, high = np.full((2, count), np.nan)
        np.fmin.at(low, part[nodes], heads)
        np.fmax.at(high, part[nodes], heads)
        level = np.where(np.isnan(level), np.clip(0.0, low, high), level)
    if (floating := np.isnan(level[part])).any():
        x = format_point(space.nodes[floating.argmax()])
        where = f"a part of the domain with {floating.sum()} nodes, one of them at {x}"
        raise ValueError(
            f"Nothing fixes the level of u in {'the domain' if floating.all() else where}, so the "
            "solution is not unique; give it a dirichlet boundary, or a robin one with c > 0."
        )
    return level[part]


def _robin_edges(space: Space, rule: FacetRule, c: Array, leakage: Array) -> list[Edges]:
    """Write the integral of c u v as conductances: to the ground, and negative between nodes."""
    i, j = np.triu_indices(rule.nodes.shape[1], 1)
    between = -np.einsum("fpq,fpq,fq->fp", rule.phi[:, i], rule.phi[:, j], c * rule.ds)
    ends = (
        (rule.nodes[:, i], rule.nodes[:, j]),
        (rule.nodes, np.full_like(rule.nodes, space.n_nodes)),
    )
    return [
        Edges(start[w != 0], end[w != 0], np.full(np.count_nonzero(w), -1), w[w != 0])
        for (start, end), w in zip(ends, (between, leakage), strict=True)
    ]
