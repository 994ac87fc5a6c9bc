"""How the solver's cost grows

The base case is `sensors`: 8,192 cells, 100 modes, 25 outputs, and here 32 samples. Each other row
has ten times as much of one thing. Set-up runs from the modes to the first value and Jacobian, with
the kernels compiled. Times are for one sample on one core. Memory is the most that the arrays of
the model, its workspace and its results hold at once. A factorisation in 2-D needs work that grows
as cells^1.5, and a Jacobian has outputs x modes entries.
"""

import time
import tracemalloc
from dataclasses import replace

import numpy as np

import lognormal_uq as lq

from ..harness import Row, study
from ..problems import PROBLEMS
from .solver import each, samples, show


def row(what, problem, observable=None, n=32):
    (modes, sensors, pde), y = study(problem), samples(problem, n)

    def build():
        model = lq.ResponseMap(modes, observable or sensors, pde)
        model(y[:2])
        model.value_and_jacobian(y[:2])
        return model

    tracemalloc.start()
    build().value_and_jacobian(y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.perf_counter()
    model = build()
    set_up = time.perf_counter() - start
    times = f"value {show(each(model, y))}, with Jacobian {show(each(model.value_and_jacobian, y))}"
    return Row(what, f"set-up {set_up:.2f} s, {times}, {peak / 1e6:,.0f} MB")


def measure():
    base, points = PROBLEMS["sensors"], np.random.default_rng(0).random((250, 2))
    row("compile", replace(base, cells_per_side=8), lq.Field())
    row("compile", replace(base, cells_per_side=8))
    yield row("base", base)
    yield row("81,608 cells", replace(base, cells_per_side=202))
    yield row("1,000 modes", replace(base, modes=1000))
    yield row("250 outputs", base, lq.PointValues(points))
    yield row("`Field`, 4,225 outputs", base, lq.Field())
    yield row("320 samples", base, n=320)
    line = lq.ResponseMap(*study(PROBLEMS["line"]))
    for n in (1000, 10**6):
        yield Row(
            f"`line`, {n:,} samples", f"value {show(each(line, samples(PROBLEMS['line'], n)))}"
        )
