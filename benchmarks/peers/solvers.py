"""Other solvers for the yardstick problems, each with its best settings.

All but the plain loop assemble by one precomputed sparse product, take exp(y psi) for a whole batch
with BLAS, and reuse their symbolic analysis.
"""

import os
import time
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..problems import diffusion


class Response(NamedTuple):
    """y (n, modes) to values (n, outputs), and to those with Jacobians (n, outputs, modes)."""

    value: callable
    value_and_jacobian: callable


class Assembly:
    """The matrix, load and outputs of a problem as sparse linear maps of the cell values of a."""

    def __init__(self, problem):
        self.problem, (self.free, self.lift) = problem, problem.dirichlet
        self.cells, n_nodes = problem.basis.element_dofs, problem.basis.N
        local = diffusion.elemental(problem.basis, a=1.0).tolocal()
        cell, i, j = np.nonzero(np.abs(local) > 1e-14 * np.abs(local).max())
        self.terms = self.cells[i, cell], self.cells[j, cell], cell, local[cell, i, j]
        self.number = np.full(n_nodes, -1)
        self.number[self.free] = np.arange(len(self.free))
        self.load = problem.load[self.free]
        self.pull = self._times(self.lift)[self.free]
        self.outlet = (problem.mesh.p[0] == 1) * float(problem.observable == "outflow")
        self.flow = self._times(self.outlet).T.tocsr()
        self.flow_cells = np.flatnonzero(np.diff(self.flow.indptr))
        self.flow = self.flow[self.flow_cells]

    def _times(self, u):
        """The matrix that maps a to K(a) u."""
        rows, columns, cell, values = self.terms
        shape = len(u), self.cells.shape[1]
        matrix = sparse.csr_array((values * u[columns], (rows, cell)), shape)
        matrix.eliminate_zeros()
        return matrix

    def pattern(self, triangle):
        """The free nodes' CSR matrix, or its upper triangle, and the map from a to its data."""
        rows, columns, cell, values = self.terms
        rows, columns, n = self.number[rows], self.number[columns], len(self.free)
        kept = (rows >= 0) & (columns >= (rows if triangle else 0))
        keys, entry = np.unique(rows[kept] * n + columns[kept], return_inverse=True)
        to_data = sparse.csr_matrix(
            (values[kept], (entry, cell[kept])), (len(keys), self.cells.shape[1])
        )
        data = to_data @ np.ones(to_data.shape[1])
        return sparse.csr_matrix((data, np.divmod(keys, n)), (n, n)), to_data

    @cached_property
    def differences(self):
        """The differences of u along each cell's edges, and their weighted sums by cell."""
        rows, columns, cell, values = (a[self.terms[0] < self.terms[1]] for a in self.terms)
        keys, edge = np.unique(rows * np.int64(len(self.lift)) + columns, return_inverse=True)
        nodes = sparse.eye_array(len(self.lift), format="csr")
        start, end = np.divmod(keys, len(self.lift))
        to_cells = sparse.csr_array((values, (cell, edge)), (self.cells.shape[1], len(keys)))
        return nodes[start] - nodes[end], to_cells

    def response(self, factorize):
        """The problem's `Response`, given factorize(a, y) -> a function that solves for loads."""
        problem, free, psi = self.problem, self.free, self.problem.psi_cells
        is_flow = problem.observable == "outflow"
        reads = None if is_flow else problem.probes[:, free].T.toarray(order="F")

        def samples(ys):
            for start in range(0, len(ys), 32):
                block = ys[start : start + 32]
                for y, a in zip(block, np.exp(block @ psi), strict=True):
                    solve, u = factorize(a, y), self.lift.copy()
                    u[free] = solve(self.load - self.pull @ a)
                    flow = [-a[self.flow_cells] @ (self.flow @ u)] if is_flow else None
                    yield flow if is_flow else problem.probes @ u, a, u, solve

        def value(ys):
            return np.array([g for g, *_ in samples(ys)])

        def value_and_jacobian(ys):
            values, jacobians, (across, to_cells) = [], [], self.differences
            for g, a, u, solve in samples(ys):
                z = np.repeat(self.outlet[:, None], len(g), axis=1)
                loads = -(a[self.flow_cells] @ self.flow)[free, None] if is_flow else reads
                z[free] = solve(loads).reshape(len(free), -1)
                by_cell = to_cells @ ((across @ z) * (across @ u)[:, None])
                values.append(g)
                jacobians.append((by_cell * a[:, None]).T @ psi.T)
            return np.array(values), np.array(jacobians)

        return Response(value, value_and_jacobian)


def plain_response(problem):
    """The loop that a user would write: scikit-fem assembles and SuperLU solves each sample."""
    free = problem.dirichlet[0]

    def factorize(a, y):
        matrix = diffusion.assemble(problem.basis, a=a[:, None])[free][:, free].tocsc()
        return splu(matrix, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True}).solve

    return Response(problem.response, Assembly(problem).response(factorize).value_and_jacobian)


def cholmod_response(problem, assembly=None):
    """CHOLMOD, in the fastest of its two modes and two orderings."""
    # CHOLMOD starts four threads whatever OMP_NUM_THREADS says, which slows it on one core.
    os.environ.setdefault("OMP_THREAD_LIMIT", "1")
    from sksparse.cholmod import analyze

    assembly = assembly or Assembly(problem)
    upper, to_data = assembly.pattern(triangle=True)
    lower = upper.T

    def seconds(factor):
        times = []
        while len(times) < 5 and sum(times) < 0.5:
            start = time.process_time()
            factor.cholesky_inplace(lower)
            factor(assembly.load)
            times.append(time.process_time() - start)
        return min(times)

    small = len(assembly.free) < (30_000 if problem.dim < 3 else 3_000)
    settings = [("supernodal", "metis")]
    settings += [("supernodal", "amd"), ("simplicial", "amd"), ("simplicial", "metis")] * small
    factors = [analyze(lower, mode=mode, ordering_method=order) for mode, order in settings]
    factor = min(factors, key=seconds) if small else factors[0]

    def factorize(a, y):
        lower.data[:] = to_data @ a
        factor.cholesky_inplace(lower)
        return factor

    return assembly.response(factorize)


def pardiso_response(problem, assembly=None):
    """MKL's PARDISO for positive definite matrices, with no iterative refinement."""
    from pypardiso import PyPardisoSolver

    assembly = assembly or Assembly(problem)
    upper, to_data = assembly.pattern(triangle=True)
    solver = PyPardisoSolver(mtype=2)
    solver.set_iparm(1, 1)  # not the defaults
    solver.set_iparm(2, 2)  # METIS

    def call(phase, loads):
        solver.set_phase(phase)
        return solver._call_pardiso(upper, np.asfortranarray(loads))

    call(11, assembly.load)

    def factorize(a, y):
        upper.data[:] = to_data @ a
        phases = iter([23])
        return lambda loads: call(next(phases, 33), loads)

    return assembly.response(factorize)


def pyamg_response(problem, assembly=None, method="ruge_stuben_solver", tol=1e-10):
    """Conjugate gradients with one of PyAMG's hierarchies, built for each sample."""
    import pyamg

    assembly = assembly or Assembly(problem)
    matrix, to_data = assembly.pattern(triangle=False)

    def factorize(a, y):
        matrix.data[:] = to_data @ a
        levels = getattr(pyamg, method)(matrix)
        return lambda loads: levels.solve(loads, tol=tol, accel="cg")

    return assembly.response(factorize)
