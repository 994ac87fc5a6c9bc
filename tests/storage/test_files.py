"""States round-trip exactly, and no failure leaves a file that passes for a whole one."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import lognormal_uq as lq
from lognormal_uq import storage

text = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=8)
leaves = st.one_of(
    arrays(
        st.sampled_from([np.float64, np.int32, np.int8, np.bool_]),
        array_shapes(min_dims=0, min_side=0, max_side=3),
    ),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.booleans(),
    text,
    st.lists(text, max_size=3),
)
keys = st.sampled_from(["a", "b", "c", "long_name"])
states = st.dictionaries(
    keys, st.recursive(leaves, lambda x: st.dictionaries(keys, x), max_leaves=6)
)


def save(path, state, kind="dataset"):
    with storage.create(path, kind) as file:
        storage.write_state(file.create_group("state"), state)


def read(path, kind="dataset", **options):
    with storage.open_checked(path, kind) as file:
        return storage.read_state(file["state"], **options)


@given(states)
def test_a_state_round_trips(tmp_path_factory, state):
    path = tmp_path_factory.mktemp("state") / "state.h5"
    save(path, state)
    np.testing.assert_equal(read(path), state)
    assert storage.fingerprint(read(path)) == storage.fingerprint(state)


def test_fingerprint_sees_content_and_not_layout():
    a = np.arange(6.0).reshape(2, 3)
    same = {"n": np.int64(1), "a": np.asfortranarray(a)}
    assert storage.fingerprint({"a": a, "n": 1}) == storage.fingerprint(same)
    different = [a, a.reshape(3, 2), np.nextafter(a, 9), a.astype(int), {"a": a}, "1", 1, ["1"]]
    assert len({storage.fingerprint({"a": value}) for value in different}) == len(different)


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    save(tmp_path / "x.h5", {"n": 1, "m": 2})
    with pytest.raises(TypeError, match="'f' is <function"):
        save(tmp_path / "x.h5", {"n": 2, "f": lambda: 0})
    assert read(tmp_path / "x.h5", skip=["m"]) == {"n": 1}
    assert os.listdir(tmp_path) == ["x.h5"]


def test_a_full_disk_is_an_error_and_keeps_the_old_file(tmp_path):
    save(tmp_path / "x.h5", {"n": 1})
    code = """
import resource, numpy as np
from lognormal_uq import storage
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
with storage.create("x.h5", "dataset") as file:
    storage.write_state(file, {"a": np.ones(10**5), "names": ["name"] * 10**5})
"""
    child = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert child.returncode == 1
    assert b"File too large" in child.stderr
    assert read(tmp_path / "x.h5") == {"n": 1}
    assert os.listdir(tmp_path) == ["x.h5"]


def test_truncated_and_damaged_files_are_refused(tmp_path):
    path = tmp_path / "x.h5"
    save(path, {"a": np.arange(5000.0)})
    whole = path.read_bytes()
    flipped = whole[:20_000] + bytes([whole[20_000] ^ 1]) + whole[20_001:]
    for content in [flipped, *(whole[:n] for n in (0, 5, 30, 1000, len(whole) - 1))]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"truncated or damaged|not HDF5"):
            read(path)


def test_foreign_newer_and_missing_files_are_told_apart(tmp_path):
    path = tmp_path / "x.h5"
    with pytest.raises(FileNotFoundError):
        lq.load(path)
    with pytest.raises(ValueError, match="is a folder"):
        lq.load(tmp_path)
    h5py.File(path, "w").close()
    with pytest.raises(ValueError, match="not one of lognormal_uq"):
        lq.load(path)
    save(path, {})
    with pytest.raises(ValueError, match="holds a dataset, not a posterior"):
        read(path, "posterior")
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = storage.FORMAT_VERSION + 1
    with pytest.raises(ValueError, match=r"newer format version.*upgrade"):
        lq.load(path)


def test_a_second_writer_is_refused_even_through_a_link(tmp_path):
    (tmp_path / "link.h5").symlink_to(tmp_path / "x.h5")
    with storage.exclusive(tmp_path / "x.h5"), ThreadPoolExecutor(1) as pool:
        with pytest.raises(ValueError, match="being written by another"):
            pool.submit(save, tmp_path / "link.h5", {}).result()
        save(tmp_path / "x.h5", {"n": 1})
    assert read(tmp_path / "link.h5") == {"n": 1}


def hold_lock_and_fork(path, connection):
    with storage.exclusive(path):
        if os.fork() == 0:
            connection.send(os.getpid())
        time.sleep(60)


def test_the_lock_ends_with_its_process_though_forked_workers_live_on(tmp_path):
    ours, theirs = multiprocessing.Pipe()
    holder = multiprocessing.get_context("fork").Process(
        target=hold_lock_and_fork, args=(tmp_path / "x.h5", theirs)
    )
    holder.start()
    orphan = ours.recv()
    try:
        with pytest.raises(ValueError, match="being written by another"):
            save(tmp_path / "x.h5", {})
        holder.kill()
        holder.join()
        save(tmp_path / "x.h5", {"n": 1})
    finally:
        holder.kill()
        os.kill(orphan, signal.SIGKILL)
    assert os.listdir(tmp_path) == ["x.h5"]


def test_a_journal_continues_and_refuses_another_problem(tmp_path):
    path = tmp_path / "fit.h5"
    storage.Journal(path, "ours").append({"n": 0})
    storage.Journal(path, "ours").append({"n": 1})
    with pytest.raises(ValueError, match="another problem"):
        storage.Journal(path, "theirs")
    with pytest.raises(ValueError, match="is unfinished"):
        lq.load(path)
    journal = storage.Journal(path, "ours")
    assert list(journal.parts()) == [{"n": 0}, {"n": 1}]
    journal.discard()
    assert os.listdir(tmp_path) == []
