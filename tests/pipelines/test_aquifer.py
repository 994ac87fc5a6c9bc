"""The aquifer study runs, and its answers are those of the solver."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np

import lognormal_uq as lq

SCRIPT = Path(__file__).parents[2] / "pipelines" / "aquifer.py"


def test_the_aquifer_study(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [SCRIPT.name, "--tol", "0.1"])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    written = sorted(path.name for path in Path("results").iterdir())
    assert written == ["aquifer.h5", "aquifer.html", "aquifer.vtu"]

    surrogate = lq.load("results/aquifer.h5")
    y = np.random.default_rng(0).standard_normal((2000, surrogate.n_modes))
    truth = surrogate.model(y)
    assert (np.mean((surrogate(y) - truth) ** 2, axis=0) < 0.1**2 * truth.var(axis=0)).all()
    printed = float(re.search(r"at OW-05: (\S+)", capsys.readouterr().out)[1])
    assert abs(printed - np.mean(truth[:, 4] < 99.7)) < 0.025  # 4 standard errors
