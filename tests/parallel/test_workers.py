"""A model travels once, results do not depend on the workers, and workers may die."""

import multiprocessing
import os
import time
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import lognormal_uq as lq
from lognormal_uq.cli import main
from lognormal_uq.parallel import distribute
from tests.sites import write_site

Y = np.random.default_rng(0).standard_normal((700, 3))


class Logged:
    """sin(y), with a record of each arrival in a process and of each row evaluated."""

    n_modes = 3

    def __init__(self, folder, fatal=False):
        self.folder, self.fatal = folder, fatal

    def __setstate__(self, state):
        vars(self).update(state)
        self.log("arrivals", os.getpid())

    def log(self, name, value):
        with open(self.folder / name, "a") as file:
            print(value, file=file)

    def read(self, name):
        return [int(line) for line in (self.folder / name).read_text().split()]

    def __call__(self, y):
        self.log("rows", len(y))
        if self.fatal and (y == Y[300]).all(axis=1).any() and not (self.folder / "died").exists():
            (self.folder / "died").touch()
            os._exit(1)
        time.sleep(0.005)
        return np.sin(y)

    def value_and_jacobian(self, y):
        return self(y), np.cos(y)[:, :, None] * np.eye(3)


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as c,
    ):
        yield c


@pytest.fixture(params=["threads", "fork", "spawn", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client")
    elif request.param == "threads":
        with ThreadPoolExecutor(3) as pool:
            yield pool
    else:
        with ProcessPoolExecutor(2, multiprocessing.get_context(request.param)) as pool:
            yield pool


def test_results_are_the_models_and_it_reaches_each_worker_once(executor, tmp_path):
    model = Logged(tmp_path)
    (tmp_path / "arrivals").touch()
    with distribute(model, executor) as shared:
        assert shared.n_modes == 3
        for y in (Y, Y[:5], Y[0], Y[:0]):
            assert_array_equal(shared(y), np.sin(y))
        assert_array_equal(shared.value_and_jacobian(Y)[1], model.value_and_jacobian(Y)[1])
    arrivals = model.read("arrivals")
    assert len(arrivals) == len(set(arrivals)) <= 2
    with distribute(lambda y: 2 * y, executor) as shared:
        assert_array_equal(shared(Y), 2 * Y)
    with distribute(lambda y: 1 / 0, executor) as shared, pytest.raises(ZeroDivisionError):
        shared(Y)


def test_workers_on_other_machines_get_the_model_with_a_task(tmp_path):
    class Remote(Executor):
        """Workers that cannot see this machine's files."""

        _max_workers = 1

        def submit(self, function, *arguments):
            hidden = [tmp_path / "nothing" if isinstance(a, Path) else a for a in arguments]
            sent.append(any(isinstance(a, bytes) for a in arguments))
            return pool.submit(function, *hidden)

    sent = []
    with ProcessPoolExecutor(1) as pool, distribute(Logged(tmp_path), Remote()) as shared:
        assert_array_equal(shared(Y), np.sin(Y))
    assert sum(sent) == 1


def test_datasets_fits_and_posteriors_on_dask_are_the_local_ones(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = lq.read_study(write_site(tmp_path)).model
    remote = f"--scheduler {client.scheduler.address}"
    assert main(f"dataset site.toml -n 20000 --noise-std 0.1 -o far.h5 {remote}".split()) == 0
    dataset = lq.write_dataset("near.h5", model, 20_000, noise_std=0.1)
    assert Path("far.h5").read_bytes() == Path("near.h5").read_bytes()

    def fit(executor):
        options = {"pde": model.pde, "tol": 0.02, "activation": None, "executor": executor}
        return lq.fit_surrogate(model.kl_modes, model.observable, **options)

    surrogate = fit(None)
    assert_array_equal(fit(client)(dataset["y"]), surrogate(dataset["y"]))
    surrogate.save("s.h5")
    assert main(f"invert s.h5 far.h5 --sample 0 --draws 4 -o p.nc {remote}".split()) == 3
    with pytest.warns(RuntimeWarning, match="not mixed"):
        near = lq.invert(surrogate, dataset["noisy_observations"][0], 0.1, draws=4)
    assert_array_equal(lq.load("p.nc").samples, near.samples)


def test_a_dask_worker_that_dies_costs_little(client, tmp_path):
    model = Logged(tmp_path, fatal=True)
    with distribute(model, client) as shared:
        assert_array_equal(shared(Y), np.sin(Y))
    assert (tmp_path / "died").exists()
    assert sum(model.read("rows")) <= len(Y) + 6 * 32  # at most the batches in flight run again


def test_a_broken_process_pool_is_reported_and_the_work_finished(tmp_path):
    model = Logged(tmp_path, fatal=True)
    with ProcessPoolExecutor(2) as pool, distribute(model, pool) as shared:
        with pytest.warns(RuntimeWarning, match="worker died"):
            assert_array_equal(shared(Y), np.sin(Y))
        assert sum(model.read("rows")) <= len(Y) + 6 * 32


def test_what_is_no_executor_is_refused():
    for wrong in (4, "tcp://scheduler", ProcessPoolExecutor):
        with pytest.raises(ValueError, match="cannot run tasks"), distribute(np.sin, wrong):
            pass
