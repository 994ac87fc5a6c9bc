"""The command

Each row is the wall time and peak memory of one new `lognormal-uq` process on one core, on the
aquifer study that `lognormal-uq example` writes: 5,429 cells, 107 modes and 22 outputs. The first
run starts from an empty numba cache. The million rows go through the same study cut to 20 modes,
so that the CSV file of samples takes 0.4 GB.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ..harness import Row

MILLION = 10**6


def run(folder, line):
    """Return the seconds and the gigabytes that a command line takes."""
    command = [sys.executable, "-m", "lognormal_uq", *line.split()]
    options = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}}
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"lognormal-uq {line} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def row(what, seconds, peak, limit=None):
    ours = f"{seconds:.{2 if seconds < 10 else 0}f} s, {peak:.2f} GB"
    return Row(what, ours, "", f"{limit} s", seconds <= limit) if limit else Row(what, ours)


def write_samples(folder, n_modes):
    """Write a million rows in blocks, since a child's peak memory starts from its parent's."""
    y = np.random.default_rng(0).standard_normal((MILLION // 100, n_modes))
    np.savetxt(folder / "y.csv", y, fmt="%.17g", delimiter=",")
    text, header = (folder / "y.csv").read_bytes(), {"descr": y.dtype.str, "fortran_order": False}
    with (folder / "y.csv").open("wb") as table, (folder / "y.npy").open("wb") as array:
        np.lib.format.write_array_header_1_0(array, header | {"shape": (MILLION, n_modes)})
        for _ in range(100):
            table.write(text)
            array.write(y.tobytes())


def rows(folder):
    def timed(line, repeats=1, limit=None, note=""):
        return row(f"`{line}`{note}", *min(run(folder, line) for _ in range(repeats)), limit)

    yield timed("--help", 3)
    yield timed("example .")
    report = "report study.h5 --mesh-error --mode-error --vtu maps.vtu"
    first = np.array([run(folder, "fit study.toml -q"), run(folder, report)])
    what = "the first `fit` and full `report`, with compilation"
    yield row(what, first[:, 0].sum(), first[:, 1].max(), 120)
    yield timed("fit study.toml -q --overwrite")
    yield timed("report study.h5 --overwrite")
    yield timed("info study.toml")
    yield timed("info study.h5", 3)
    (folder / "one.csv").write_text(",".join(["0.5"] * 107))
    yield timed("eval study.h5 one.csv", 3, limit=2, note=", one row")
    yield timed("eval study.h5 one.csv --using network", 3, limit=2, note=", one row")

    study = (folder / "study.toml").read_text().replace("captured = 0.98", "n_modes = 20")
    (folder / "few.toml").write_text(study)
    run(folder, "fit few.toml -q")
    write_samples(folder, 20)
    for line in (
        "y.npy -o a.npy",
        "y.npy -o a.csv",
        "y.csv -o b.csv",
        f"--random {MILLION} -o b.npy",
    ):
        yield timed(f"eval few.h5 {line}", note=", a million rows")


def measure():
    with tempfile.TemporaryDirectory() as folder:
        yield from rows(Path(folder))
