"""The solver

Times are for one sample of a batch, on one core unless stated, and run from y to the outputs. Each
is the best of several calls after a first one. The peers are the plain scikit-fem and SuperLU loop,
CHOLMOD in the fastest of its modes and orderings, and PARDISO. The last two reuse their analysis,
assemble by one precomputed sparse product and take y psi from BLAS. MKL, and so PARDISO, is faster
on Intel's processors than on others. Unstructured meshes are Delaunay triangulations of a jittered
grid.

The share of peak counts only the multiply-adds that a plain Cholesky factorisation in the same
order needs, over the time to assemble and factorise. The peak is a loop of independent
multiply-adds.
"""

from dataclasses import replace

import numba
import numpy as np
from scipy.spatial import Delaunay

import lognormal_uq as lq
from lognormal_uq.linalg import LANES, empty_lanes
from lognormal_uq.linalg.emit import Emitter, Lanes, Value, Variable, routine

from ..harness import CORES, Row, best_time, study
from ..peers.solvers import Assembly, cholmod_response, pardiso_response
from ..problems import PROBLEMS


def sized(name, cells_per_side, jittered=False, **changes):
    problem = replace(PROBLEMS[name], cells_per_side=cells_per_side, **changes)
    if jittered:
        x = problem.mesh.p.copy()
        inner = (x > 0) & (x < 1)
        shifts = np.random.default_rng(0).uniform(-0.45, 0.45, x.shape) / cells_per_side
        x += shifts * inner
        vars(problem)["mesh"] = type(problem.mesh)(x, Delaunay(x.T).simplices.T.copy())
    return problem


def samples(problem, n):
    return np.random.default_rng(0).standard_normal((n, problem.modes))


def each(function, y, seconds=0.4):
    """Seconds for one of the samples y."""
    return best_time(lambda: function(y), seconds) / len(y)


def show(seconds):
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1e3:,.3g} ms"


def versus(what, ours, peers, target=None):
    """A row that compares seconds with the fastest of the peers' seconds, by name."""
    peer = min(peers, key=peers.get)
    ratio = peers[peer] / ours
    goal = "" if target is None else "no slower" if target == 1 else f"{target} times"
    met = None if target is None else ratio >= target
    return Row(what, f"{show(ours)}, {ratio:.1f} times", f"{peer} {show(peers[peer])}", goal, met)


class Case:
    """A problem with our model and the peers', checked to agree."""

    def __init__(self, problem, peers=None):
        self.problem, self.model = problem, lq.ResponseMap(*study(problem))
        self.size = f"{len(problem.dirichlet[0]):,} unknowns"
        self.y = samples(problem, int(np.clip(2**20 // problem.mesh.nvertices // 32 * 32, 8, 1024)))
        expected, assembly = self.model(self.y[:1]), Assembly(problem)
        self.peers, self.peer_times = {}, {}
        for name, make in (
            peers or {"CHOLMOD": cholmod_response, "PARDISO": pardiso_response}
        ).items():
            self.peers[name] = make(problem, assembly).value
            np.testing.assert_allclose(self.peers[name](self.y[:1]), expected, rtol=1e-7)
            self.peer_times[name] = each(self.peers[name], self.y[: max(1, len(self.y) // 8)])
        self.time = each(self.model, self.y)

    def alone(self, what):
        peer = {"CHOLMOD": each(self.peers["CHOLMOD"], self.y[:1])}
        return versus(f"{what}, {self.size}", each(self.model, self.y[:1]), peer, 1)

    def set_up(self, what):
        parts = study(self.problem)
        seconds = best_time(lambda: lq.ResponseMap(*parts)(self.y[:2]), 0.3, 1)
        return Row(f"{what}, {self.size}", show(seconds))

    def gradient(self, what, n):
        w = np.ones(self.model.n_outputs)
        ours = each(lambda y: self.model.value_and_vjp(y, w), self.y[:n])
        return versus(f"{what}, {n} at a time; the peer without", ours, self.peer_times)

    def share_of_peak(self, what, target=None):
        model = lq.ResponseMap(*study(self.problem), method="cholesky")
        layout = model._layout
        solver = layout.method.solver(wanted=model._engine.reading.unknowns)
        a, x = np.ones((1, layout.n_points, LANES)), empty_lanes(1, layout.n_slots)
        workspace = empty_lanes(1, solver.size)
        seconds = best_time(lambda: solver.factorize(a, workspace, x, LANES), 0.3)
        rate, peak = 2 * LANES * layout.method.multiplications / seconds, peak_rate()
        ours = f"{rate / 1e9:.1f} Gflop/s, {rate / peak:.0%}"
        met = target and rate / peak >= 1 / 3
        return Row(f"{what}, {self.size}", ours, f"peak {peak / 1e9:.1f}", target or "", met)


@routine
def _spin(e: Emitter, x: Lanes, steps: Value) -> None:
    sums, factor = [Variable(x[i]) for i in range(12)], x[12]
    for _ in e.range(0, steps):
        for total in sums:
            total.add_product(factor, factor)
    for i, total in enumerate(sums):
        x[i] = total


@numba.njit
def spin(*arguments):
    _spin(arguments)


def peak_rate(steps=10**6):
    x = np.random.default_rng(0).random((13, LANES))
    return 2 * 12 * LANES * steps / best_time(lambda: spin(x, steps), 0.1)


def two_cores(what, function, y):
    one = each(function, y, 1.0)
    with lq.threads(2):
        two = each(function, y, 1.0)
    ours = f"{show(two)}, {one / two:.2f} times"
    return Row(what, ours, f"one core {show(one)}", "1.8 times", one / two >= 1.8)


def measure():
    cases = {name: Case(problem) for name, problem in PROBLEMS.items()}
    yield "## The yardstick problems"
    for name, case in cases.items():
        main = name in ("smooth", "flowcell")
        plain = {"plain loop": each(case.problem.response, case.y[:4])}
        yield versus(f"`{name}`", case.time, plain, 20 if main else None)
        cholmod = {"CHOLMOD": case.peer_times["CHOLMOD"]}
        yield versus(f"`{name}`", case.time, cholmod, 4 if main else None)
        both, what = each(case.model.value_and_jacobian, case.y), f"`{name}` with its Jacobian"
        yield versus(f"{what}; the peer without", both, plain, 14 if main else None)
        if target := {"smooth": 4, "sensors": 1}.get(name):
            yield versus(f"{what}; the peer without", both, case.peer_times, target)

    yield "## By size"
    sizes = [
        ("2-D", Case(sized("smooth", 33)), 8),
        ("2-D", cases["smooth"], 8),
        ("2-D, 256 modes", cases["flowcell"], 8),
        ("2-D", Case(sized("smooth", 101)), 8),
        *(("2-D unstructured", Case(sized("smooth", n, True)), 8) for n in (33, 64, 101)),
        ("2-D", large := Case(sized("smooth", 256)), 4),
        ("2-D unstructured", Case(sized("smooth", 256, True)), 4),
        ("3-D", cases["cube"], 3),
        ("3-D", large_cube := Case(sized("cube", 24)), 2),
        *(
            ("3-D unstructured", Case(sized("cube", n, True)), goal)
            for n, goal in ((16, 3), (24, 2))
        ),
    ]
    for what, case, target in sizes:
        yield versus(
            f"{what}, {case.size}, by {case.model.method}", case.time, case.peer_times, target
        )

    yield "## One sample alone"
    for what, case, _ in [("1-D", cases["line"], 0), *sizes]:
        yield case.alone(what)

    yield "## A value with one gradient of 25 outputs, as in an inversion"
    for n in (1, 4, 32):
        yield cases["sensors"].gradient("`sensors`", n)

    yield "## Set-up, from the modes to the first values"
    for what, case in (("2-D", cases["smooth"]), ("2-D", large), ("3-D", large_cube)):
        yield case.set_up(what)

    yield "## The Cholesky kernel's share of the core's peak"
    yield cases["smooth"].share_of_peak("2-D")
    yield large.share_of_peak("2-D", "a third")
    yield cases["cube"].share_of_peak("3-D")
    yield large_cube.share_of_peak("3-D", "a third")

    if len(CORES) > 1:
        yield "## Two cores"
        for name, case in cases.items():
            y = samples(case.problem, int(0.1 / case.time) // 64 * 64 + 64)
            yield two_cores(f"`{name}`", case.model, y)
            if name in ("smooth", "sensors"):
                y = y[: 256 if name == "smooth" else 64]
                yield two_cores(f"`{name}` with its Jacobian", case.model.value_and_jacobian, y)
