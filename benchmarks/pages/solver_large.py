"""The solver on large meshes

One core, the default method, and the same peers as on the [solver's page](solver.md), with PyAMG's
classical and smoothed-aggregation solvers under conjugate gradients. PyAMG stops at a relative
residual of 1e-10; our multigrid stops at 1e-13. The problems are `smooth` and
`cube` with 32 modes. Memory is the peak of a process that builds the problem and our model, and
solves eight samples. Set-up runs from the modes to the first solution.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import lognormal_uq as lq

from ..harness import Row, best_time, study
from ..peers.solvers import Assembly, cholmod_response, pardiso_response, pyamg_response
from .solver import samples, sized, versus

PARDISO = {"PARDISO": pardiso_response}
DIRECT = {"CHOLMOD": cholmod_response} | PARDISO
CLASSICAL = {"PyAMG classical": pyamg_response}
AGGREGATION = {"PyAMG aggregation": partial(pyamg_response, method="smoothed_aggregation_solver")}


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def ours(make):
    problem = make()
    parts, y, start = study(problem), samples(problem, 8), time.perf_counter()
    model = lq.ResponseMap(*parts)
    value, set_up = model(y[:1]), time.perf_counter() - start
    batch, alone = best_time(lambda: model(y), 1, 1) / len(y), best_time(lambda: model(y[:1]), 1, 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return value, model.method, set_up, batch, alone, peak


def theirs(make, peers, expected):
    problem = make()
    y, assembly, times = samples(problem, 1), Assembly(problem), {}
    for name, make in peers.items():
        value = make(problem, assembly).value
        np.testing.assert_allclose(value(y), expected, rtol=1e-7)
        times[name] = best_time(partial(value, y), 1, 1)
    return len(assembly.free), times


def measure():
    for kind, make, peers, target in (
        ("2-D", partial(sized, "smooth", 501), DIRECT, 3),
        ("2-D unstructured", partial(sized, "smooth", 501, jittered=True), DIRECT, 3),
        ("2-D", partial(sized, "smooth", 1001), DIRECT | CLASSICAL | AGGREGATION, 1),
        ("3-D", partial(sized, "cube", 62), PARDISO | CLASSICAL | AGGREGATION, 1),
    ):
        make = partial(make, modes=32)
        value, method, set_up, batch, alone, peak = in_new_process(ours, make)
        n, times = in_new_process(theirs, make, peers, value)
        what = f"{kind}, {n:,} unknowns"
        yield versus(f"{what}, by {method}", batch, times, target)
        peer = {"CHOLMOD": times["CHOLMOD"]} if "CHOLMOD" in times else times
        yield versus(f"{what}, one sample alone", alone, peer, 1)
        yield Row(f"{what}, memory", f"{peak / 1e9:.1f} GB", "", "12 GB", peak <= 12e9)
        yield Row(f"{what}, set-up", f"{set_up:.1f} s")
