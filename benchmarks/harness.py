"""What the benchmark pages share: timing, table rows and the yardstick problems as models."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import lognormal_uq as lq

PAGES = Path(__file__).parent.parent / "docs" / "benchmarks"
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Row:
    """One line of a table. `met` is None where there is no target."""

    what: str
    ours: str
    peer: str = ""
    target: str = ""
    met: bool | None = None


def best_time(function, seconds=0.5, least=2):
    """The shortest wall time of `function` over at least `least` calls and `seconds` seconds."""
    times, end = [], time.perf_counter() + seconds
    while len(times) < least or time.perf_counter() < end:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def study(problem):
    """The modes, observable and equation of a `problems.Problem`, in this library's terms."""
    modes = lq.KLModes(problem.mesh, problem.psi_cells)
    if problem.observable != "outflow":
        return modes, lq.PointValues(problem.points), lq.Diffusion(source=1.0, dirichlet=0.0)

    def inlet(x):
        return x[0] == 0

    def outlet(x):
        return x[0] == 1

    return modes, lq.Outflow(outlet), lq.Diffusion(dirichlet={inlet: 1.0, outlet: 0.0})
