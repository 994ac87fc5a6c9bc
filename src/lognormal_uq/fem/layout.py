"""A `System` and its outputs, arranged in the order in which the kernels visit them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.arrays import Array, BoolArray, IntArray
from ..core.memory import require_memory
from ..core.streams import generator
from ..core.threads import spans
from ..linalg import TILE, Analysis, Laplacian, Method
from ..linalg.modes import LOG_LIMIT, POINTS
from .readout import Readout
from .stiffness import Edges, join
from .system import System


class Terms(NamedTuple):
    """Rows of weighted terms, each term a few indices; see `kernels`."""

    starts: IntArray
    terms: IntArray
    weights: Array

    @classmethod
    def by_row(cls, n_rows: int, row: IntArray, weights: Array, *indices: IntArray) -> Terms:
        order = np.argsort(row, kind="stable")
        starts = np.r_[0, np.cumsum(np.bincount(row, minlength=n_rows))].astype(np.uint32)
        return cls(starts, np.stack(indices, axis=1).astype(np.uint32)[order], weights[order])


class Layout:
    """Slots for the nodes and points, shared by all observables of one problem.

    A solution vector holds the free nodes in elimination order, the ground, a scratch item, and
    the fixed nodes. The points follow the elimination too; the last of them has a = 1.
    """

    def __init__(self, system: System, log_mean: Array, psi: Array, method: str) -> None:
        self.system, self.n_modes = system, len(psi)
        n_nodes, fixed = len(system.load), system.fixed
        is_free = np.ones(n_nodes + 1, dtype=bool)
        is_free[fixed] = is_free[-1] = False
        n = self.n_free = int(is_free.sum())
        self.n_slots = n_nodes + 2
        laplacian = _laplacian(system, is_free)
        analysis = Analysis(laplacian, method)
        self._position = analysis.tree.position[:n]
        self.slot = np.full(n_nodes + 1, n)
        self.slot[is_free], self.slot[fixed] = self._position, n + 2 + np.arange(len(fixed))

        i, j, point, weight = system.edges
        i, j = self.slot[i], self.slot[j]
        first_use = np.full(len(log_mean) + 1, self.n_slots)
        np.minimum.at(first_use, point, np.minimum(i, j))
        distinct, copy_of = _distinct_points(log_mean, psi)
        order = np.argsort(first_use[distinct], kind="stable")
        self.log_mean, self.psi = _padded(log_mean, psi, distinct[order])
        self.n_points, self.one = len(self.psi), len(self.psi) - 1
        place = np.r_[np.argsort(order)[copy_of], self.one]
        self.edges = join(Edges(i, j, place[point], weight))

        y = generator(0, "typical").standard_normal(self.psi.shape[1])
        logs = np.array([self.log_mean, self.log_mean + np.einsum("pj,j->p", self.psi, y)])
        laplacian = replace(laplacian, parameter=place[laplacian.parameter])
        self.method = Method(laplacian, analysis, *np.exp(logs.clip(-LOG_LIMIT, LOG_LIMIT)))

    @cached_property
    def varying(self) -> Edges:
        return self.edges.take(self.edges.point != self.one)

    @cached_property
    def by_point(self) -> Terms:
        """The arguments of `kernels.point_sensitivities`."""
        i, j, point, weight = self.varying
        return Terms.by_row(self.n_points, point, weight, i, j)

    @cached_property
    def by_node(self) -> tuple[np.ndarray, ...]:
        """The arguments of `kernels.mode_loads`."""
        node, other, point, weight = _both_ways(self.varying)
        meetings, row = np.unique(node.astype(int) * self.n_points + point, return_inverse=True)
        nodes, points = np.divmod(meetings, self.n_points)
        touches = np.searchsorted(nodes, np.arange(self.n_slots + 1)).astype(np.uint32)
        return touches, points.astype(np.uint32), *Terms.by_row(len(points), row, weight, other)

    def reading(self, readout: Readout) -> Reading:
        """Arrange the outputs of this problem for the kernels."""
        n, n_outputs, one = self.n_free, len(readout.offset), self.one
        heads, reactions = readout.heads.tocoo(), readout.reactions.tocoo()
        read, held = self.slot[heads.col], self.slot[reactions.col]
        is_held = np.zeros(self.n_slots, dtype=bool)
        is_held[held] = True
        edges = _both_ways(self.edges.take(is_held[self.edges.i] | is_held[self.edges.j]))
        shares = sparse.csr_array(
            (reactions.data, (reactions.row, held)), (n_outputs, self.n_slots)
        )
        ends = edges.weight, (edges.i, np.arange(len(edges.i)))
        flows = (shares @ sparse.csr_array(ends, (self.n_slots, len(edges.i)))).tocoo()
        flowing = edges.take(flows.col)

        row, weight = np.r_[heads.row, flows.row], np.r_[heads.data, flows.data]
        plus, minus = np.r_[read, flowing.j], np.r_[np.full(heads.nnz, n), flowing.i]
        point = np.r_[np.full(heads.nnz, one), flowing.point]
        free = plus < n
        adjoint = Terms.by_row(
            n_outputs,
            np.r_[row[free], reactions.row],
            np.r_[weight[free], reactions.data],
            np.r_[plus[free], held],
            np.r_[point[free], np.full(len(held), one)],
        )
        return Reading(
            Terms.by_row(n_outputs, row, weight, plus, minus, point),
            adjoint,
            Terms.by_row(
                n_outputs, reactions.row, reactions.data, held, *np.full((len(held), 2), (n, one)).T
            ),
            readout.offset + readout.reactions @ self.system.load,
            np.flatnonzero(np.isin(self._position, plus)),
        )


class Reading(NamedTuple):
    """Outputs as terms: G = observe(values) + offset."""

    values: Terms
    adjoint: Terms
    """The adjoint problem: loads at the free nodes and values at the fixed ones."""
    reactions: Terms
    """Reads the outputs' shares of a vector of residuals."""
    offset: Array
    unknowns: IntArray
    """The unknowns that the outputs depend on."""


def _laplacian(system: System, is_free: BoolArray) -> Laplacian:
    """Return the free nodes' equations. An edge to a fixed node leaks to the ground, and loads."""
    n, edges = int(is_free.sum()), system.edges
    number, values = np.where(is_free, np.cumsum(is_free) - 1, n), np.zeros(len(is_free))
    values[system.fixed] = system.values
    i, j = number[edges.i], number[edges.j]
    near, far = np.minimum(i, j), np.maximum(i, j)
    pull = edges.weight * (values[edges.i] + values[edges.j])
    terms = join(
        Edges(near, far, edges.point, edges.weight).take(near < n),
        Edges(near, far + 1, edges.point, pull).take((near < n) & (pull != 0)),
        Edges(np.arange(n), np.full(n, n + 1), np.full(n, -1), system.load[is_free[:-1]]),
    )
    return Laplacian(n, *terms.take(terms.weight != 0))


def _padded(log_mean: Array, psi: Array, points: IntArray) -> tuple[Array, Array]:
    """Return log_mean and psi^T at these points, with zeros to fill blocks and at least one row."""
    shape = (len(points) // POINTS + 1) * POINTS, -(-len(psi) // TILE) * TILE
    what = f"A model with {len(psi):,} modes at {len(points):,} points"
    require_memory(8 * shape[0] * shape[1], what, "use fewer modes or cells")
    mean, modes = np.zeros(shape[0]), np.zeros(shape)
    mean[: len(points)] = log_mean[points]
    for some in spans(len(points), 1 + 2**17 // len(psi)):
        modes[some, : len(psi)] = np.take(psi, points[some], axis=1).T
    return mean, modes


def _both_ways(edges: Edges) -> Edges:
    return join(edges, edges._replace(i=edges.j, j=edges.i))


def _distinct_points(log_mean: Array, psi: Array) -> tuple[IntArray, IntArray]:
    """Return one of each set of points that share their coefficient, and each point's set.

    A field that is constant by zones then costs as little as its zones.
    """
    key = log_mean.copy()
    for weight, mode in zip(generator(0, "key").uniform(1, 2, len(psi)), psi, strict=True):
        key += weight * mode
    _, distinct, copy_of = np.unique(key, return_index=True, return_inverse=True)
    if 2 * len(distinct) <= len(key) and all(
        np.array_equal(row[distinct][copy_of], row) for row in (log_mean, *psi)
    ):
        return distinct, copy_of
    return np.arange(len(key)), np.arange(len(key))
