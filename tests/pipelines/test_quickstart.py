import runpy
import sys
from pathlib import Path

import numpy as np
from matplotlib.image import imread

import lognormal_uq as lq

SCRIPT = Path(__file__).parents[2] / "pipelines" / "quickstart.py"


def test_the_quickstart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [SCRIPT.name])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    assert imread("results/quickstart.png").std() > 0.05

    surrogate = lq.load("results/quickstart.h5")
    y = np.random.default_rng(0).standard_normal((4000, surrogate.n_modes))
    truth = surrogate.model(y)
    for function in (surrogate, surrogate.network):
        assert np.mean((function(y) - truth) ** 2) < 1e-2**2 * truth.var()
