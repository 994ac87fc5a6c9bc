"""Datasets

The rate of `write_dataset`, from the call to the finished file on disk, is set beside the rate at
which the same model computes the same arrays in memory from samples that are drawn already. The
fastest of two runs counts. A sample with fields takes 100 kB, so that row also measures the disk.
Memory is the peak resident size of a new process.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import lognormal_uq as lq

from ..harness import CORES, Row, best_time, study
from ..problems import PROBLEMS, Problem

PEAK = """
import sys, lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import PROBLEMS
lq.write_dataset(sys.argv[1], lq.ResponseMap(*study(PROBLEMS["line"])), int(sys.argv[2]))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def writing(path, what, model, n, jacobians=False, fields=False):
    y = np.random.default_rng(0).standard_normal((n, model.n_modes))

    def solve():
        for part in np.array_split(y, 16 if fields else 1):
            model.evaluate(part, jacobians, fields)
            if fields:
                model.kl_modes.log_coefficient(part)

    def write():
        lq.write_dataset(path, model, n, jacobians=jacobians, fields=fields, progress=False)
        sizes.append(path.stat().st_size)
        path.unlink()

    sizes = []
    model.evaluate(y[:8], jacobians, fields)
    times = np.array([[best_time(f, 0, 1) for f in (solve, write)] for _ in range(2)])
    solving, written = times.min(axis=0)
    return Row(
        f"{what}, {n:,} samples, {sizes[0] / 1e6:,.0f} MB",
        f"{n / written:,.0f} a second: {solving / written:.0%}",
        f"{n / solving:,.0f} a second",
        "85 %",
        solving / written >= 0.85,
    )


def disk(path):
    def write():
        with open(path, "wb") as file:
            file.writelines([bytes(8_000_000)] * 100)
            file.flush()
            os.fsync(file.fileno())
        path.unlink()

    return Row("the disk alone, 800 MB", "", f"{800 / best_time(write, 0, 1):,.0f} MB a second")


def peak_megabytes(path, n):
    command = [sys.executable, "-c", PEAK, f"{path}-{n}", str(n)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout) / 1000


def measure():
    problems = PROBLEMS | {"large": Problem(2, 256, 64, 4.0, 0.3, 1.0, "centre")}
    names = ("line", "smooth", "sensors", "cube", "large")
    line, smooth, sensors, cube, large = (lq.ResponseMap(*study(problems[k])) for k in names)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "dataset.h5"
        yield writing(path, "`line`", line, 300_000)
        yield writing(path, "`smooth`", smooth, 20_000)
        yield writing(path, "`smooth` with fields", smooth, 8_000, fields=True)
        yield disk(path)
        yield writing(path, "`sensors` with Jacobians", sensors, 3_000, jacobians=True)
        yield writing(path, "`cube`", cube, 3_000)
        yield writing(path, "`smooth` with 65,025 unknowns", large, 800)
        with lq.threads(len(CORES)):
            yield writing(path, f"`smooth` on {len(CORES)} cores", smooth, 40_000)
        small, big = (peak_megabytes(path, n) for n in (100_000, 1_000_000))
        yield Row(
            "memory for 1,000,000 samples of `line`",
            f"{big:.0f} MB",
            f"{small:.0f} MB for 100,000",
            "no growth (10 %)",
            big < 1.1 * small,
        )
