"""Kills, Ctrl-C and full disks lose nothing, and other people's files stay as they are."""

import errno
import itertools
import multiprocessing
import os
import resource
import signal
import time
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import Problem
from lognormal_uq.datasets import recipe, rows
from lognormal_uq.storage import files, fingerprint, read_state
from lognormal_uq.surrogate.fit import replay

STUDY = study(Problem(2, 16, 6, 3.0, 0.3, 0.7, "centre"))
FORK = multiprocessing.get_context("fork")


@pytest.fixture(scope="module")
def model():
    return lq.ResponseMap(*STUDY)


@pytest.fixture(autouse=True)
def frequent_saves(monkeypatch):
    monkeypatch.setattr(rows, "_SAVE_SECONDS", 0.01)
    monkeypatch.setattr(recipe, "_BATCH_WORK", 2**16)
    monkeypatch.setattr(replay, "SAVE_SECONDS", 0.01)


def write(path, model, **options):
    return lq.write_dataset(path, model, **{"n_samples": 20_000, "jacobians": True} | options)


def stopped_after(seconds, number, function, *arguments):
    def run():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        ready.set()
        function(*arguments)

    ready, child = FORK.Event(), FORK.Process(target=run)
    child.start()
    ready.wait(30)
    child.join(seconds)
    while child.is_alive():  # Python drops a Ctrl-C that lands in one of h5py's weak references
        os.kill(child.pid, number)
        child.join(0.04)
    assert child.exitcode in (0, 1, -number)


def content(path):
    """A digest of all that the file holds. A Ctrl-C inside h5py may move its parts about."""
    with h5py.File(path) as file:
        return fingerprint(read_state(file))


def written(path):
    with h5py.File(f"{path}.partial") as file:
        return file["n_written"][()]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_dataset_stopped_at_many_moments_ends_as_an_unbroken_one(model, tmp_path, number):
    whole, path, counts = write(tmp_path / "whole.h5", model), tmp_path / "out" / "x.h5", []
    for seconds in 0.002 * 1.3 ** np.arange(36):
        stopped_after(seconds, number, write, path, model)
        if path.exists():
            break
        with pytest.raises((ValueError, FileNotFoundError), match=r"unfinished|No such file"):
            lq.load(path)
        if os.path.exists(f"{path}.partial"):
            counts.append(written(path))
    assert counts == sorted(counts) and counts[-1] > 0
    assert content(write(path, model).path) == content(whole.path)
    assert os.listdir(path.parent) == ["x.h5"]


def test_a_disk_that_fills_up_costs_only_the_rows_that_did_not_fit(model, tmp_path, monkeypatch):
    path, plain_write, plain_rows = tmp_path / "x.h5", rows._write, recipe.Recipe.rows

    batches = itertools.count()

    def filling(stream, offset, values):
        if values.ndim == 3 and next(batches) == 80:
            raise OSError(errno.ENOSPC, "No space left on device")
        plain_write(stream, offset, values)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(rows, "_write", filling)
        write(path, model)
    saved, starts = written(path), []
    with pytest.raises(ValueError, match="unfinished, with 10,"):
        lq.load(f"{path}.partial")
    with pytest.raises(ValueError, match="another problem"):
        write(path, model, seed=1)
    monkeypatch.setattr(
        recipe.Recipe, "rows", lambda *a: starts.append(a[1].start) or plain_rows(*a)
    )
    write(path, model)
    assert min(starts) == saved
    assert path.read_bytes() == write(tmp_path / "whole.h5", model).path.read_bytes()


@pytest.mark.parametrize("limit", [5_000, 1_000_000])
def test_a_limit_on_file_size_is_an_error_and_no_crash(model, tmp_path, limit):
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with pytest.raises(OSError, match="too large"):
            write(tmp_path / "x.h5", model)

    child = FORK.Process(target=limited)
    child.start()
    child.join()
    assert child.exitcode == 0 and os.listdir(tmp_path) == []


def test_other_files_are_refused_and_untouched(model, tmp_path):
    path, other = tmp_path / "x.h5", model.with_observable(lq.PointValues([[0.5, 0.51]]))
    write(path, model, n_samples=9)
    before = path.stat().st_mtime_ns
    write(path, lq.ResponseMap(*STUDY), n_samples=9)
    for changed in ({"seed": 1}, {"n_samples": 8}, {"fields": True}, {"model": other}):
        with pytest.raises(ValueError, match="another problem"):
            write(**{"path": path, "model": model, "n_samples": 9} | changed)
    assert path.stat().st_mtime_ns == before
    path.write_text("notes")
    with pytest.raises(ValueError, match="not a file of lognormal_uq"):
        write(path, model)
    assert path.read_text() == "notes"
    assert len(write(path, model, n_samples=8, overwrite=True)) == 8


def test_a_second_writer_is_refused_while_the_first_runs(model, tmp_path):
    path = tmp_path / "x.h5"
    child = FORK.Process(target=write, args=(path, model), kwargs={"n_samples": 10**7})
    child.start()
    try:
        while child.is_alive() and not os.path.exists(f"{path}.partial"):
            time.sleep(0.01)
        with pytest.raises(ValueError, match="being written by another"):
            write(path, model, n_samples=10**7)
    finally:
        child.kill()
        child.join()


def fit(path):
    modes, observable, pde = STUDY
    return lq.fit_surrogate(modes, observable, pde=pde, tol=1e-4, activation=None, checkpoint=path)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_fit_stopped_at_many_moments_ends_as_an_unbroken_one(tmp_path, number):
    whole, path = fit(None), tmp_path / "x.h5"
    for seconds in 0.01 * 1.4 ** np.arange(25):
        stopped_after(seconds, number, fit, path)
        if path.exists():
            break
        with pytest.raises((ValueError, FileNotFoundError), match=r"unfinished|No such file"):
            lq.load(path)
    assert seconds > 0.02
    y = np.random.default_rng(0).standard_normal((50, 6))
    assert_array_equal(fit(path)(y), whole(y))
    assert lq.load(path).report.history == whole.report.history
    assert os.listdir(tmp_path) == ["x.h5"]


@pytest.mark.parametrize("writes", [0, 2, None])
def test_a_fit_on_a_disk_that_fills_up_ends_as_an_unbroken_one(tmp_path, monkeypatch, writes):
    """The disk fills after this many parts of the journal; None is at the finished file."""
    path, publish, count = tmp_path / "x.h5", files.publish, itertools.count()

    def filling(source, target):
        if target == path or (writes is not None and next(count) >= writes):
            raise OSError(errno.ENOSPC, "No space left on device")
        publish(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(replay, "time", SimpleNamespace(monotonic=itertools.count().__next__))
        patch.setattr(files, "publish", filling)
        fit(path)
    with pytest.raises(ValueError, match="unfinished"):
        lq.load(path)
    y = np.random.default_rng(0).standard_normal((50, 6))
    assert_array_equal(fit(path)(y), fit(None)(y))
    assert os.listdir(tmp_path) == ["x.h5"]
