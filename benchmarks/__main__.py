"""Run the benchmarks and write their pages: python -m benchmarks [page ...].

A page is a module of `benchmarks/pages/`. Its docstring is the page's title and method, and its
`measure()` yields table rows, or Markdown strings that go between tables. Each page runs in a
process of its own, with every library held to one thread; `lq.threads(2)` lifts that for ours.
"""

import argparse
import importlib
import itertools
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import cpuinfo

from .harness import CORES, PAGES, Row

ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
ONE_THREAD["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"


def line(row):
    verdict = {True: "yes", False: "**no**", None: ""}[None if row.met is None else bool(row.met)]
    return f"| {row.what} | {row.ours} | {row.peer} | {row.target} | {verdict} |"


def echoed(items):
    for item in items:
        print(line(item) if isinstance(item, Row) else item, flush=True)
        yield item


def write_page(name):
    module = importlib.import_module(f"benchmarks.pages.{name}")
    blocks = ["# " + module.__doc__.strip()]
    for is_table, items in itertools.groupby(echoed(module.measure()), lambda x: type(x) is Row):
        if is_table:
            head = ["| what | ours | peer | target | met |", "|---|---|---|---|---|"]
            blocks.append("\n".join([*head, *map(line, items)]))
        else:
            blocks.extend(items)
    info = cpuinfo.get_cpu_info()
    simd = next((flag for flag in ("avx512f", "avx2") if flag in info["flags"]), info["arch"])
    machine = f"{info['brand_raw']}, {simd}, {len(CORES)} cores"
    blocks.append(f"Written by `python -m benchmarks {name}` on {machine}.")
    (PAGES / f"{name}.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def main():
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "pages")])]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", help=f"any of {', '.join(names)}; the default is all")
    pages = parser.parse_args().pages or names
    if len(pages) == 1 and ONE_THREAD.items() <= os.environ.items():
        return write_page(pages[0])
    for name in pages:
        command = [sys.executable, "-m", "benchmarks", name]
        subprocess.run(command, env=os.environ | ONE_THREAD, check=True)


if __name__ == "__main__":
    main()
