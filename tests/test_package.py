"""What holds for the package as a whole."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import lognormal_uq as lq

PACKAGE = Path(lq.__file__).parent

QUIET = """
import os, random, sys
import numpy as np, threadpoolctl

def state():
    pools = [pool for pool in threadpoolctl.threadpool_info() if "numpy" in pool["filepath"]]
    seeds = random.getstate(), np.random.get_state()[1].tolist()
    return seeds, np.geterr(), dict(os.environ), pools

before = state()
import lognormal_uq as lq
assert not {"torch", "numba", "scipy"} & set(sys.modules)
lq.fit_chaos(lambda y: y[:, 0] ** 2, [1.0]).variance
assert "torch" not in sys.modules and state() == before
"""


def test_importing_and_fitting_change_no_global_state_and_leave_torch_unloaded():
    subprocess.run([sys.executable, "-c", QUIET], check=True)


def test_imports_between_stages_run_one_way():
    graph = {}
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                names = [node.module] if node.module else [alias.name for alias in node.names]
                graph.setdefault(parts[0], set()).update(name.split(".")[0] for name in names)
    order = list(TopologicalSorter(graph).static_order())  # raises on a cycle
    stages = ["core", "linalg", "fem", "surrogate", "inversion", "cli"]
    assert sorted(stages, key=order.index) == stages
