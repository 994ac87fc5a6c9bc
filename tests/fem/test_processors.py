"""The kernels as compiled for other processors, and where no cache can be written."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lognormal_uq

WIDE = """
from numba.core.codegen import JITCPUCodegen
host = JITCPUCodegen.magic_tuple
JITCPUCodegen.magic_tuple = lambda self: (*host(self)[:2], host(self)[2] + ",+avx512f")
from lognormal_uq.linalg import LANES
assert LANES == 8
"""
CHECK = """
import numpy as np, lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import Problem

for problem in Problem(3, 9, 5, 3, 0.3, 1, "outflow"), Problem(2, 24, 30, 3, 0.2, 1, "sensors"):
    model = lq.ResponseMap(*study(problem))
    y = np.random.default_rng(0).normal(size=(11, problem.modes))
    values, jacobians = model.value_and_jacobian(y)
    np.testing.assert_allclose(values[-2:], problem.response(y[-2:]), rtol=1e-12)
    differences = (model(y + 1e-5 * y[0]) - model(y - 1e-5 * y[0])) / 2e-5
    np.testing.assert_allclose(jacobians @ y[0], differences, atol=1e-7)
    np.testing.assert_array_equal(model(y[9]), values[9])

iterative = lq.ResponseMap(*study(problem), method="multigrid")
np.testing.assert_allclose(iterative(y), values, rtol=1e-11)
np.testing.assert_array_equal(iterative(y[9]), iterative(y)[9])
"""
READ_ONLY = """
import os, numpy as np, skfem, lognormal_uq as lq
assert lq.__file__.startswith(os.environ["PYTHONPATH"])
modes = lq.KLModes(skfem.MeshLine().refined(3), np.ones((1, 8)))
np.testing.assert_allclose(lq.ResponseMap(modes, lq.PointValues([0.5]))([0.0]), 1 / 8)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 processors")
@pytest.mark.parametrize("target", ["generic", "haswell", "the blocks for AVX-512"])
def test_values_and_jacobians(target):
    is_named = " " not in target
    environment = os.environ | ({"NUMBA_CPU_NAME": target} if is_named else {})
    command = [sys.executable, "-c", CHECK if is_named else WIDE + CHECK]
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True, timeout=600)


def test_an_installation_with_nowhere_to_cache(tmp_path):
    """A file in the place of each cache folder stops even a user who may write anywhere."""
    source, skip = Path(lognormal_uq.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "lognormal_uq", ignore=skip)
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    environment = os.environ | places | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", READ_ONLY], env=environment, check=True, timeout=600)
    assert not list(tmp_path.rglob("*.nbi"))
