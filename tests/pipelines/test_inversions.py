"""The inversion pipelines at small size."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lognormal_uq as lq

PIPELINES = Path(__file__).parents[2] / "pipelines"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(PIPELINES / script), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.filterwarnings("ignore:The chains have not mixed")
def test_the_aquifers_dataset_is_inverted(run):
    run("aquifer_dataset.py", "--samples", 40)
    printed = run("aquifer_inversion.py", "--draws", 20)
    error, prior = re.search(r"log a: (\S+) \(the prior's is (\S+)\)", printed).groups()
    assert float(error) < 0.85 * float(prior)
    assert int(re.search(r"interval: (\d+)%", printed)[1]) > 75
    assert np.isnan(lq.load("results/aquifer_posterior.nc").observations.values[-2:]).all()
    assert Path("results/aquifer_posterior.png").exists()


def test_the_benchmarks_model_gives_the_published_outputs(outside):
    model = runpy.run_path(str(PIPELINES / "aristoff_bangerth.py"))["benchmark_model"]()
    folder = outside / "aristoff_bangerth"
    for i in range(5):
        y = (np.log(np.loadtxt(folder / f"input.{i}.txt")) - 4) / 2
        assert_allclose(model(y), np.loadtxt(folder / f"output.{i}.z.txt"), rtol=1e-9)


def test_a_short_run_of_the_benchmark_is_near_the_published_means(run, outside):
    data = outside / "aristoff_bangerth" / "z_hat.txt"
    printed = run("aristoff_bangerth.py", data, "--chains", 16, "--draws", 150)
    errors = np.array(re.findall(r"([+-]\d+\.\d+)%", printed), dtype=float)
    assert (np.abs(errors) < [4, 3, 3, 7]).all()  # four standard errors of 2,000 effective draws
