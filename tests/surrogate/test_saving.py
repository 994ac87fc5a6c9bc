import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq

Y = np.random.default_rng(0).standard_normal((20, 12))

FRESH = """
import sys, numpy as np, lognormal_uq as lq
np.save("values.npy", lq.load("s.h5")(np.load("y.npy")))
assert not {"torch", "skfem", "matplotlib"} & set(sys.modules)
"""


def test_a_fresh_process_gives_identical_values(fitted, tmp_path):
    fitted.save(tmp_path / "s.h5")
    np.save(tmp_path / "y.npy", Y)
    subprocess.run([sys.executable, "-c", FRESH], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "values.npy"), fitted(Y))


def test_everything_survives(fitted, tmp_path):
    fitted.save(tmp_path / "s.h5")
    lq.load(tmp_path / "s.h5").save(tmp_path / "again.h5")
    for copy in (lq.load(tmp_path / "again.h5"), pickle.loads(pickle.dumps(fitted))):
        assert str(copy.report) == str(fitted.report) and copy.names == fitted.names
        assert_array_equal(copy.model(Y), fitted.model(Y))
        assert_array_equal(copy.variance, fitted.variance)
        assert torch.equal(copy.network(torch.tensor(Y)), fitted.network(torch.tensor(Y)))


def test_a_loaded_surrogate_grows(fitted, tmp_path, true_errors):
    fitted.save(tmp_path / "s.h5")
    grown = lq.load(tmp_path / "s.h5").grow(tol=1e-3)
    assert grown.report.converged and true_errors(grown, fitted.model, 12).max() < 1e-3
    assert grown.report.history[: len(fitted.report.history)] == fitted.report.history


def test_growing_pays_only_for_new_solves(tmp_path):
    seen = []

    def g(y):
        seen.extend(map(tuple, y))
        return np.sin(y @ [1, 0.5, 0.2])

    options = {"tol": 0, "test_solves": 50, "activation": None}
    first = lq.fit_chaos(g, [1, 1, 1], max_solves=100, **options)
    first.save(tmp_path / "s.h5")
    loaded = lq.load(tmp_path / "s.h5")
    with pytest.raises(ValueError, match="pass function="):
        loaded.grow(max_solves=400)
    with pytest.raises(ValueError, match="does not give the values"):
        loaded.grow(max_solves=400, function=lambda y: y[:, 0])
    with pytest.raises(ValueError, match="leaves no room"):
        loaded.grow(max_solves=100, function=g)
    grown = loaded.grow(max_solves=400, function=g)
    assert grown.report.solves == 400 and len(set(seen)) <= 500
    assert grown.report.error < first.report.error / 5


def test_a_checkpoint_grows_and_refuses_another_problem(square, tmp_path):
    path, centre = tmp_path / "s.h5", lq.PointValues([[0.5, 0.5]])
    coarse = lq.fit_surrogate(square, centre, checkpoint=path)
    fine = lq.fit_surrogate(square, centre, tol=1e-4, checkpoint=path)
    assert fine.report.converged and fine.report.history[0] == coarse.report.history[0]
    before = path.read_bytes()
    with pytest.raises(ValueError, match="another problem"):
        lq.fit_surrogate(square, lq.Average(), checkpoint=path)
    assert path.read_bytes() == before
    assert_allclose(lq.load(path)(Y), fine(Y), rtol=0)


def test_asking_a_checkpoint_for_less_loses_nothing(square, tmp_path):
    path, centre = tmp_path / "s.h5", lq.PointValues([[0.5, 0.5]])
    fine = lq.fit_surrogate(square, centre, tol=1e-4, checkpoint=path)
    lq.fit_surrogate(square, centre, tol=1e-1, checkpoint=path)
    assert_array_equal(lq.load(path)(Y), fine(Y))
