"""Files of format version 1, which every later release must open. Never write them again.

They were made by

    model = lq.ResponseMap(*study(PROBLEM))
    lq.write_dataset("dataset-1.h5", model, 16, jacobians=True, fields=True, noise_std=0.01)
    data = [None, 0.1, None, 0.14, None]
    lq.invert(model, data, 0.01, chains=4, draws=150).save("posterior-1.nc")
"""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from benchmarks.problems import Problem

HERE = Path(__file__).parent
PROBLEM = Problem(1, 8, 2, 2.0, 0.3, 0.5, "sensors")


def test_the_dataset_opens_and_its_model_solves():
    dataset = lq.load(HERE / "dataset-1.h5")
    y = dataset["y"]
    assert (len(dataset), dataset.source, dataset.seed) == (16, "solver", 0)
    assert_allclose(dataset["observations"], PROBLEM.response(y), rtol=1e-12)
    assert_allclose(dataset["log_coefficient"], y @ PROBLEM.psi_cells, atol=1e-14)
    assert_array_equal(dataset.noise["noise_std"], np.full(5, 0.01))
    assert np.abs(dataset["noisy_observations"] - dataset["observations"]).max() < 0.04
    results = dataset.model.evaluate(y, jacobian=True, solution=True)
    for name, values in zip(("observations", "jacobians", "solution"), results, strict=True):
        assert_allclose(values, dataset[name], atol=1e-13)


def test_the_posterior_opens_and_predicts():
    posterior = lq.load(HERE / "posterior-1.nc")
    assert posterior.samples.shape == (4, 150, 2) and posterior.mixed
    assert (posterior.run.method, posterior.surrogate_error) == ("direct", None)
    assert_array_equal(posterior.observations.values, [np.nan, 0.1, np.nan, 0.14, np.nan])
    y = posterior.samples[0, :8]
    misfit = np.nansum(((PROBLEM.response(y) - posterior.observations.values) / 0.01) ** 2, axis=1)
    assert_allclose(posterior.stats["lp"][0, :8], -(misfit + np.sum(y**2, axis=1)) / 2, rtol=1e-9)
    assert (np.abs(posterior.map - posterior.mean) < 0.5 * posterior.laplace.std).all()
    centre = posterior.predict(lq.PointValues([[0.5]]), n=4)[:, 0]
    assert_allclose(centre, PROBLEM.response(posterior.thinned(4))[:, 2], rtol=1e-12)
