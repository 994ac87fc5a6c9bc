"""What a dataset holds, and who can read it."""

import os
import pickle
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import skfem
import torch
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import Problem

PROBLEM = Problem(2, 8, 5, 3.0, 0.3, 0.5, "sensors")
EVERYTHING = {"jacobians": True, "fields": True, "noise_std": 0.01}


@pytest.fixture(scope="module")
def model():
    return lq.ResponseMap(*study(PROBLEM))


@pytest.fixture(scope="module")
def dataset(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("dataset") / "all.h5"
    return lq.write_dataset(path, model, 6001, seed=3, **EVERYTHING)


def test_h5py_alone_reads_values_that_the_plain_solver_confirms(dataset):
    assert os.listdir(dataset.path.parent) == ["all.h5"]
    with h5py.File(dataset.path) as file:
        assert (file.attrs["source"], file.attrs["seed"]) == ("solver", "3")
        assert "numpy" in file.attrs["versions"] and file.attrs["equation"]
        assert_array_equal(file["nodes"], PROBLEM.mesh.p.T)
        for i in (0, 3000, 6000):
            y = file["y"][i]
            truth = PROBLEM.response([y])[0]
            assert_allclose(file["observations"][i], truth, rtol=1e-10)
            assert_allclose(PROBLEM.probes @ file["solution"][i], truth, rtol=1e-10)
            assert_allclose(file["log_coefficient"][i], y @ PROBLEM.psi_cells, atol=1e-13)
            steps = 1e-5 * np.eye(5)
            slopes = (PROBLEM.response(y + steps) - PROBLEM.response(y - steps)).T / 2e-5
            assert_allclose(file["jacobians"][i], slopes, atol=1e-9)
        assert_allclose(np.cov(file["y"][...].T), np.eye(5), atol=0.08)


def test_xarray_sees_named_dimensions(dataset, model):
    with xarray.open_dataset(dataset.path) as opened:
        assert opened.jacobians.dims == ("sample", "output", "mode")
        assert opened.solution.dims == ("sample", "node")
        column = opened.observations.sel(output=model.names[2])
        assert_array_equal(column, dataset["observations"][:, 2])


def test_the_model_is_rebuilt_though_it_held_functions(tmp_path):
    modes = lq.KLModes(skfem.MeshTri().refined(2), lambda x: np.stack([x[0], np.sin(x[1])]))
    pde = lq.Diffusion(source=lambda x: x[0], dirichlet={(lambda x: x[0] == 0): 1.0}, degree=2)
    model = lq.ResponseMap(modes, lq.PointValues([[0.4, 0.6]], ["Brunnen ü/1"]), pde)
    lq.write_dataset(tmp_path / "x.h5", model, 3, fields=True, seed=2**70)
    loaded = lq.load(tmp_path / "x.h5")
    assert (loaded.names, loaded.seed) == (["Brunnen ü/1"], 2**70)
    assert_array_equal(loaded.model(loaded["y"]), loaded["observations"])
    assert_array_equal(loaded.model.solution(loaded["y"]), loaded["solution"])
    lq.write_dataset(
        tmp_path / "x.h5", loaded.model, 3, fields=True, seed=2**70
    )  # the same problem


def test_a_sample_depends_on_the_seed_and_its_number_alone(dataset, model, tmp_path):
    short = lq.write_dataset(tmp_path / "short.h5", model, 70, seed=3)
    assert_array_equal(short["observations"], dataset["observations"][:70])
    assert not np.isin(lq.write_dataset(tmp_path / "other.h5", model, 70)["y"], short["y"]).any()


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_the_file_does_not_depend_on_the_executor(dataset, model, tmp_path, pool):
    with pool(3) as executor:
        lq.write_dataset(tmp_path / "x.h5", model, 6001, seed=3, executor=executor, **EVERYTHING)
    assert (tmp_path / "x.h5").read_bytes() == dataset.path.read_bytes()


def test_noise_has_the_given_covariance_and_is_ready_to_invert(model, tmp_path):
    covariance = 1e-6 * 0.7 ** np.abs(np.subtract.outer(np.arange(25), np.arange(25)))
    dataset = lq.write_dataset(tmp_path / "x.h5", model, 10_000, noise_covariance=covariance)
    noise = dataset["noisy_observations"] - dataset["observations"]
    assert_allclose(np.cov(noise.T), covariance, atol=6e-8)  # about four standard errors
    assert abs(np.corrcoef(noise[:, 0], dataset["y"][:, 0])[0, 1]) < 0.04
    posterior = lq.invert(
        dataset.model, dataset["noisy_observations"][7], **dataset.noise, draws=50
    )
    assert (np.abs(posterior.mean - dataset["y"][7]) < 4 * posterior.std).all()


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_torch_loader_workers_yield_every_row(dataset, start_method):
    rows = dataset.torch("y", "jacobians", dtype=torch.float32)
    assert len(pickle.dumps(rows)) < 1000 and rows[-1][1].shape == (25, 5)
    workers = 2 if start_method == "fork" else 1
    loader = torch.utils.data.DataLoader(
        rows, 500, num_workers=workers, multiprocessing_context=start_method
    )
    y, jacobians = map(torch.cat, zip(*loader, strict=True))
    assert_array_equal(y, dataset["y"].astype(np.float32))
    assert_array_equal(jacobians, dataset["jacobians"].astype(np.float32))


def test_a_fit_from_the_dataset_and_a_dataset_from_the_fit(dataset, tmp_path):
    surrogate = dataset.fit(400, activation=None)
    cheap = lq.write_dataset(tmp_path / "x.h5", surrogate, 20, seed=1, jacobians=True, fields=True)
    truth = PROBLEM.response(cheap["y"])
    assert np.linalg.norm(cheap["observations"] - truth) < 2e-2 * np.linalg.norm(
        truth - truth.mean(0)
    )
    assert (cheap.source, cheap.surrogate_error) == ("surrogate", surrogate.report.error)
    assert_array_equal(cheap.model(cheap["y"]), cheap["observations"])
    assert_allclose(cheap["solution"] @ PROBLEM.probes.T, truth, rtol=1e-10)
    with pytest.warns(RuntimeWarning, match="come from a surrogate"):
        cheap.fit(activation=None)


def test_memory_does_not_grow_with_the_samples(model, tmp_path):
    def peak(n):
        tracemalloc.start()
        with lq.threads(1):
            lq.write_dataset(tmp_path / f"{n}.h5", model, n, jacobians=True)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(100_000) < 45e6  # five batches of 8 MB, where the file has 124 MB


def test_bad_requests_are_refused_and_leave_nothing(model, tmp_path):
    for arguments, message in [
        ({"n_samples": 0}, "n_samples=0"),
        ({"n_samples": 10**14}, "needs about .* GB"),
        ({"model": np.sin}, "not a ResponseMap"),
        ({"noise_std": [1, 2]}, "25 outputs"),
        ({"executor": 2}, "cannot run tasks"),
        ({"path": tmp_path}, "is a folder"),
    ]:
        with pytest.raises(ValueError, match=message):
            lq.write_dataset(
                **{"path": tmp_path / "x.h5", "model": model, "n_samples": 8} | arguments
            )
    assert os.listdir(tmp_path) == []


def test_a_failed_solve_names_its_sample(tmp_path):
    modes = lq.KLModes(skfem.MeshLine().refined(2), np.full((1, 4), 300.0))
    with pytest.raises(ValueError, match=r"failed on sample \d+ of the dataset"):
        lq.write_dataset(tmp_path / "x.h5", lq.ResponseMap(modes, lq.Average()), 1000)
    assert not (tmp_path / "x.h5").exists()
