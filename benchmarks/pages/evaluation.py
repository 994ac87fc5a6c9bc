"""Evaluation, start-up, two cores and growth

The surrogate is that of `smooth` at `tol=2e-4`. The peers' surrogates are their fits from 1,024
(smolyax) and 512 (OpenTURNS) solves, which are less accurate. Rates are the best of repeated calls,
on one core unless stated. Start-up is the wall time of a new process; the first run is
`pipelines/quickstart.py` with an empty numba cache. Growth compares a fit of 128 solves, or an
evaluation, with the same at ten times one size; memory is the peak of Python's allocations.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import lognormal_uq as lq

from ..harness import CORES, PAGES, Row, best_time
from ..peers import surrogates as peers
from ..problems import PROBLEMS, Problem
from ..yardsticks import Yardstick

QUICKSTART = PAGES.parent.parent / "pipelines" / "quickstart.py"


def each(function, y, calls=1):
    """Seconds for one sample."""
    return best_time(lambda: [function(y) for _ in range(calls)]) / calls / len(np.atleast_2d(y))


def rates(case, surrogate):
    weights, y = peers.influence(case.model), case.y
    others = {
        "OpenTURNS": peers.openturns_fit(case.model, weights, 512, 2.0)[0],
        "smolyax": peers.smolyax_fit(case.model, weights, 1024, 2.5)[0],
    }
    peer, name = min((each(function, y[:2000]), name) for name, function in others.items())
    million = np.tile(y, (50, 1))
    for what, function, batch in (
        ("20,000 samples", surrogate, y),
        ("a million samples", surrogate, million),
        ("20,000 samples as a tensor", surrogate, torch.from_numpy(y)),
    ):
        ours = each(function, batch)
        text = f"{1 / ours:,.0f} a second, {peer / ours:.0f} times"
        yield Row(what, text, f"{1 / peer:,.0f}, {name}", "200 times", peer / ours >= 200)
    ours, peer = each(surrogate, y[0], 1000), each(others["OpenTURNS"], y[0], 100)
    text = f"{1e6 * ours:.1f} µs, {peer / ours:.0f} times"
    yield Row("one sample", text, f"{1e6 * peer:.0f} µs, OpenTURNS", "8 times", peer / ours >= 8)
    for batch in (y, million):
        ratio = each(surrogate.value_and_jacobian, batch) / each(surrogate, batch)
        what = f"value with gradient, {len(batch):,} samples"
        yield Row(what, f"{ratio:.1f} times the value's cost", "", "3 times", ratio <= 3)


def start_up(surrogate, folder):
    def wall(*arguments, **variables):
        start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
        subprocess.run(
            command, cwd=folder, env=os.environ | variables, check=True, capture_output=True
        )
        return time.perf_counter() - start

    surrogate.save(folder / "s.h5")
    for what, code, limit in (
        ("`import lognormal_uq`", "", 1),
        ("load a checkpoint and evaluate", "lq.load('s.h5')([0.0] * 64)", 2),
    ):
        seconds = min(wall("-c", f"import lognormal_uq as lq; {code}") for _ in range(3))
        yield Row(what, f"{seconds:.2f} s", "", f"{limit} s", seconds <= limit)
    cold, warm = (wall(QUICKSTART, NUMBA_CACHE_DIR=str(folder / "cache")) for _ in range(2))
    met = cold <= 90 and cold - warm <= 30
    yield Row(
        "the quickstart's first run",
        f"{cold:.0f} s",
        f"warm {warm:.1f} s",
        "90 s, and 30 s more than warm",
        met,
    )


def two_cores(case, surrogate):
    million, sensors, flowcell = (
        np.tile(case.y, (50, 1)),
        *(Yardstick(PROBLEMS[name]) for name in ("sensors", "flowcell")),
    )
    large = Yardstick(replace(PROBLEMS["smooth"], cells_per_side=256))
    for what, function in (
        ("evaluating a million samples", lambda: surrogate(million)),
        ("fitting `smooth` to 1e-4", lambda: case.fit(tol=1e-4)),
        ("fitting `flowcell` with 1,024 solves", lambda: flowcell.fit(tol=0, max_solves=1024)),
        ("fitting `sensors` to 2e-3", lambda: sensors.fit(tol=2e-3)),
        ("fitting `smooth` to 1e-4 on 65,025 unknowns", lambda: large.fit(tol=1e-4)),
    ):
        one = best_time(function, 2.0)
        with lq.threads(2):
            two = best_time(function, 2.0)
        yield Row(
            what,
            f"{two:.2f} s, {one / two:.2f} times",
            f"one core {one:.2f} s",
            "1.8 times",
            one / two >= 1.8,
        )


def cost(function):
    seconds = best_time(function, 0)
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak / 1e6])


def growth():
    def fit(side=32, modes=50, outputs=1, solves=128):
        case = Yardstick(Problem(2, side, modes, 3.0, 0.2, 0.7, "centre"))
        points = lq.PointValues(np.random.default_rng(0).uniform(0.2, 0.8, (outputs, 2)))
        return cost(lambda: case.fit(points, tol=0, max_solves=solves))

    def evaluate(terms=1000, samples=20_000):
        indices = lq.weighted_set(np.arange(1.0, 65) ** -2, n_terms=terms)
        chaos, y = lq.HermiteChaos(indices, np.ones(terms)), np.ones((samples, 64))
        return cost(lambda: chaos(y))

    usual, plain = fit(), evaluate()
    for what, small, large in (
        ("fit, 2,048 to 20,402 cells", usual, fit(side=101)),
        ("fit, 50 to 500 modes", usual, fit(modes=500)),
        ("fit, 128 to 1,280 solves", usual, fit(solves=1280)),
        ("fit, 10 to 100 outputs", fit(outputs=10), fit(outputs=100)),
        ("evaluation, 1,000 to 10,000 terms", plain, evaluate(terms=10_000)),
        ("evaluation, 20,000 to 200,000 samples", plain, evaluate(samples=200_000)),
    ):
        ratio = large / small
        ours = f"{large[0]:.2g} s, {large[1]:.0f} MB: {ratio[0]:.1f} and {ratio[1]:.1f} times"
        yield Row(what, ours, f"from {small[0]:.2g} s, {small[1]:.0f} MB")


def measure():
    case = Yardstick(PROBLEMS["smooth"])
    surrogate = case.fit(activation="relu", tol=2e-4)[0]
    yield from rates(case, surrogate)
    yield "## Start-up"
    with tempfile.TemporaryDirectory() as folder:
        yield from start_up(surrogate, Path(folder))
    if len(CORES) > 1:
        yield "## Two cores"
        yield from two_cores(case, surrogate)
        yield (
            "A fit gains less than its kernels do. The solver's set-up is serial, and so is the "
            "Python between the regression's kernels, which rules a short fit."
        )
    yield "## Growth"
    yield from growth()
    yield "More solves also support more terms, and the regression's work is their product."
