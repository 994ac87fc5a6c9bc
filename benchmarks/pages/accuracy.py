"""Accuracy per solve and time to accuracy

The error is pooled over the outputs and measured on 20,000 fresh Gaussian samples (4,000 for the
peers). Ours is `fit_surrogate` with its defaults and `activation=None`, the median of three seeds.
Its time includes the solver's set-up, all solves and the assessment, on one core.

The peers fit log G and are tuned for each problem, at no charge: they rank the modes by 64 free
Jacobians, and the best of several settings counts. smolyax interpolates on nested Gaussian Leja
nodes, OpenTURNS runs LARS, and the torch network trains on values and Jacobians. A peer's time is
that of its fit plus its solves at the measured rate of the plain scikit-fem loop or of CHOLMOD,
with no assessment. Its time to an accuracy is interpolated between its runs; if no run gets there,
the two best runs are extrapolated.
"""

from typing import NamedTuple

import matplotlib.figure
import numpy as np

import lognormal_uq as lq

from ..harness import PAGES, Row, best_time
from ..peers import surrogates as peers
from ..peers.solvers import cholmod_response, plain_response
from ..problems import PROBLEMS
from ..yardsticks import Yardstick

ERRORS = {
    "line": {256: 5e-6, 1024: 1e-7},
    "smooth": {256: 4e-5, 1024: 8e-6},
    "flowcell": {256: 2.6e-2, 1024: 8e-3},
    "sensors": {1024: 6e-4},
    "cube": {1024: 1.5e-3},
}
TIMED = {"smooth": 1e-4, "flowcell": 3e-2, "sensors": 2e-3}
OURS, NETWORK = "lognormal_uq", "Jacobian-trained network"


class Run(NamedTuple):
    method: str
    solves: int
    error: float
    seconds: float


def peer_runs(case, is_timed):
    weights = peers.influence(case.model)

    def run(method, fit, n, *settings):
        function, seconds = fit(case.model, weights, n, *settings)
        return Run(method, n, case.error(function, 4000), seconds)

    trials = {price: run("smolyax", peers.smolyax_fit, 1024, price) for price in (1.5, 2.5, 4)}
    price = min(trials, key=lambda price: trials[price].error)
    runs = [trials[price]]
    runs += [run("smolyax", peers.smolyax_fit, n, price) for n in (256, 4096)[: 1 + is_timed]]
    for n in (128, 256) if case.model.n_outputs > 1 else (256, 512):
        runs.append(run("OpenTURNS", peers.openturns_fit, n, 2.0))
    budgets = [(256, 4000), (1024, 16_000)] + [(256, 1000), (512, 2000), (1024, 4000)] * is_timed
    return runs + [run(NETWORK, peers.network_fit, *budget) for budget in budgets]


def our_run(case, **options):
    fits = [case.fit(seed=seed, **options) for seed in range(3)]
    rows = [(fit.report.solves, case.error(fit), seconds) for fit, seconds in fits]
    return Run(OURS, *np.median(rows, axis=0))


def charged(runs, response, y):
    """The peers' runs with the time of their solves added."""
    value, both = (best_time(lambda f=f: f(y)) / len(y) for f in response)
    cost = {NETWORK: both}
    return [r._replace(seconds=r.seconds + r.solves * cost.get(r.method, value)) for r in runs]


def front(runs, method, axis):
    """The method's runs that no cheaper run of it beats, by rising cost."""
    kept = []
    for run in sorted(runs, key=lambda run: (getattr(run, axis), run.error)):
        if run.method == method and (not kept or run.error < kept[-1].error):
            kept.append(run)
    return kept


def soonest(runs, goal):
    """The least time at which some peer reaches the goal, and that peer."""
    times = {}
    for method in {run.method for run in runs}:
        best = front(runs, method, "seconds")
        if best[0].error <= goal:
            times[method] = best[0].seconds
        elif len(best) > 1:
            k = next((k for k, run in enumerate(best) if run.error <= goal), len(best) - 1)
            (e0, t0), (e1, t1) = np.log([run[2:] for run in best[k - 1 : k + 1]])
            times[method] = np.exp(min(t0 + (np.log(goal) - e0) * (t1 - t0) / (e1 - e0), 30))
    return min((seconds, method) for method, seconds in times.items())


def plot(curves):
    figure = matplotlib.figure.Figure((11, 6.5), layout="constrained")
    grid = figure.subplots(2, len(curves), sharey="col")
    for column, (name, runs) in zip(grid.T, curves.items(), strict=True):
        for axes, axis in zip(column, ("solves", "seconds"), strict=True):
            for method in (OURS, "smolyax", "OpenTURNS", NETWORK):
                points = [(getattr(run, axis), run.error) for run in front(runs, method, axis)]
                axes.loglog(*np.transpose(points), "o-", label=method)
            axes.axhline(TIMED[name], color="grey", linestyle=":")
            axes.set(xlabel=axis.replace("seconds", "seconds (peers on CHOLMOD)"), ylabel="error")
        column[0].set_title(name)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(PAGES / "accuracy.png", dpi=90)


def measure():
    timings, without, curves = [], [], {}
    for name, targets in ERRORS.items():
        case = Yardstick(PROBLEMS[name])
        case.fit(tol=0.1)  # compiles
        runs, ours = peer_runs(case, name in TIMED), []
        for n, target in targets.items():
            ours.append(our_run(case, tol=0, max_solves=n))
            error = ours[-1].error
            best = min((run for run in runs if run.solves <= n), key=lambda run: run.error)
            peer = f"{best.error:.1e}, {best.method}"
            yield Row(
                f"`{name}`, error at {n:,} solves",
                f"{error:.1e}",
                peer,
                f"{target:g}",
                error <= target,
            )
        best = min(
            (run for run in runs if run.solves <= 1024 and run.method != NETWORK),
            key=lambda run: run.error,
        )
        plain = lq.fit_chaos(
            case.model, case.modes.b, tol=0, max_solves=1024, activation=None, progress=False
        )
        without.append(
            Row(
                f"`{name}`, error at 1,024 solves",
                f"{case.error(plain):.1e}",
                f"{best.error:.1e}, {best.method}",
            )
        )
        if name in TIMED:
            ours += [our_run(case, tol=TIMED[name] * factor) for factor in (10, 3, 1)]
            for solver, response, target in (
                ("the plain loop", plain_response, 10),
                ("CHOLMOD", cholmod_response, 2),
            ):
                fed = charged(runs, response(case.problem), case.y[:32])
                seconds, method = soonest(fed, TIMED[name])
                ratio = seconds / ours[-1].seconds
                timings.append(
                    Row(
                        f"`{name}` to {TIMED[name]:g}, peer on {solver}",
                        f"{ours[-1].seconds:.2f} s, {ratio:.1f} times sooner",
                        f"{seconds:.1f} s, {method}",
                        f"{target} times",
                        ratio >= target and ours[-1].error <= TIMED[name],
                    )
                )
            curves[name] = fed + ours
    yield "## Time to accuracy"
    yield from timings
    plot(curves)
    yield "![Error against solves and against seconds](accuracy.png)"
    yield "## Without Jacobians\n\n`fit_chaos` on the values alone, with one seed."
    yield from without
