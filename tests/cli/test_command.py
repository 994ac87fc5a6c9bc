"""The command, from a study file to its results."""

import csv
import io
import shutil
import subprocess
import sys

import meshio
import numpy as np
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from lognormal_uq.cli import main
from lognormal_uq.storage import Journal
from tests.sites import FIELD, NAMES, write_site

Y = np.array([[0.5, -1, 0, 2], [0, 0, 0, 0]])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    assert main(["fit", str(write_site(folder)), "-q"]) == 0
    return folder


@pytest.fixture
def run(fitted, tmp_path, monkeypatch, capfd):
    """Run a command line in a copy of the fitted site; return what it printed."""
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "y.csv").write_text("name;y1;y2;y3;y4\n@wet;0,5;-1;0;2\ndry;0;0;0;0\n")

    def run(line, status=0):
        capfd.readouterr()
        found = main(line.split())
        out, err = capfd.readouterr()
        assert found == status, err
        return err if status == 1 else out + err * (status > 0)

    return run


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_eval_gives_the_surrogate_under_its_names(run):
    header, *rows = csv.reader(io.StringIO(run("eval site.h5 y.csv")))
    assert header == ["name", "'=1+1", NAMES[1], "'007", "out", "total"]
    assert [row[0] for row in rows] == ["'@wet", "dry"]
    assert_array_equal(np.array([row[1:] for row in rows], dtype=float), lq.load("site.h5")(Y))


@pytest.mark.parametrize(("using", "atol"), [("chaos", 0.02), ("network", 0.02), ("solver", 1e-12)])
def test_eval_agrees_with_the_study(run, using, atol):
    np.save("y.npy", Y)
    run(f"eval site.h5 y.npy --using {using} -o out.npy")
    assert_allclose(np.load("out.npy"), lq.read_study("site.toml").model(Y), atol=atol)


def test_random_samples_follow_their_seed(run):
    first = run("eval site.h5 --random 3")
    assert len(set(first.splitlines())) == 4
    assert run("eval site.h5 --random 5").startswith(first)
    assert run("eval site.h5 --random 3 --seed 1") != first


def test_info_on_each_kind_of_file(run):
    text = run("info site.h5 --statistics")
    assert all(f"\n{name}  " in text for name in NAMES)
    assert "converged         yes" in text
    assert text.splitlines()[-1].split() == ["total", "constant", "2", "0", "2", "2", "2"]
    assert "region            '2': 72 cells\ncell data" in run("info site.vtu")
    text = run("info site.toml")
    assert "boundary          'west': 6 facets" in text
    assert text.splitlines()[-2].split() == ["out", "1.5"]  # half the source and the through-flow


def test_report_with_estimates_and_maps(run, tmp_path):
    text = run("report site.h5 --mesh-error --mode-error --samples 16 --vtu maps.vtu --title Test")
    assert "16 solves on 576 cells instead of 144" in text
    assert "16 modes instead of 4" in text
    assert "<h1>Test</h1>" in (tmp_path / "site.html").read_text(encoding="utf-8")
    maps = meshio.read("maps.vtu")
    assert_allclose(maps.point_data["u_mean"][maps.points[:, 0] == 0], 3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit site.toml", "site.h5 exists already; choose another output, or add --overwrite"),
        ("fit site.toml -o sensors.csv --overwrite", "also an input"),
        ("fit site.toml -o none/a.h5", "folder none does not exist"),
        ("fit none.toml", "none.toml: No such file"),
        ("fit site.h5 -o a.h5", "not UTF-8 text"),
        ("fit site.toml -o a.h5 --scheduler http://127.0.0.1:1", "unknown address scheme"),
        ("fit site.toml --grow --overwrite", "give one"),
        ("eval site.h5 --random 1 -o y.csv", "exists already"),
        ("eval site.h5 y.csv -o y.csv --overwrite", "also an input"),
        ("eval site.h5 sensors.csv -o a.csv", "there are 4 modes"),
        ("eval site.h5 --random 0", "at least 1"),
        ("eval site.h5 --random 1 -o a.xlsx", "must end in"),
        ("eval site.toml y.csv", "not a file of lognormal_uq"),
        ("info none.h5", "none.h5: No such file"),
        ("info site.vtu --statistics", "needs a surrogate"),
        ("report site.h5 --vtu site.vtu", "exists already"),
        ("report site.h5 --vtu maps.vtk", "must end in .vtu"),
        ("report site.h5 --mesh-error --samples 1", "at least 8"),
        ("example .", "sensors.csv exists already"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(run, tmp_path, line, cause):
    before = files(tmp_path)
    message = run(line, status=1)
    assert message.startswith("error: ") and message.count("\n") == 1
    assert cause in message
    assert files(tmp_path) == before


def test_a_fit_that_ends_short_says_so_and_can_grow(run, tmp_path):
    write_site(tmp_path, fit="[fit]\ntol = 1e-4\nmax_solves = 8\nactivation = 'none'")
    assert "warning: " in run("fit site.toml -q -o a.h5", status=3)
    assert lq.load("a.h5").report.solves == 8
    write_site(tmp_path, fit="[fit]\ntol = 1e-3\nactivation = 'none'")
    run("fit site.toml -q -o a.h5 --grow")
    assert lq.load("a.h5").report.error < 1e-3


def test_a_fit_on_a_cluster_is_the_local_one(run):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp", **local) as cluster:
        run(f"fit site.toml -q -o far.h5 --scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].state.executed_count > 0
    assert_array_equal(lq.load("far.h5")(Y), lq.load("site.h5")(Y))


def test_overwrite_replaces_a_result_only_with_a_whole_one(run, tmp_path):
    write_site(tmp_path, field=FIELD.replace("n_modes = 4", "n_modes = 999"))
    before = files(tmp_path)
    run("fit site.toml -q --overwrite", status=1)
    assert files(tmp_path) == before
    write_site(tmp_path, field=FIELD.replace("n_modes = 4", "n_modes = 2"))
    assert "another problem" in run("fit site.toml -q --grow", status=1)
    run("fit site.toml -q --overwrite")
    assert lq.load("site.h5").n_modes == 2
    assert {path.name for path in tmp_path.iterdir()} == set(before)


def test_unfinished_work_on_another_study_goes_only_if_asked(run, tmp_path):
    Journal("a.h5", "an earlier version of the study").append({})
    assert "unfinished work" in run("fit site.toml -q -o a.h5", status=1)
    run("fit site.toml -q -o a.h5 --overwrite")
    assert [path.name for path in tmp_path.glob("a.*")] == ["a.h5"]


def test_the_example_is_a_valid_study(run):
    run("example new/aquifer")
    study = lq.read_study("new/aquifer/study.toml")
    assert len(study.observables[0].names) == 20


def test_control_characters_do_not_reach_the_terminal(run, tmp_path):
    (tmp_path / "sensors.csv").write_text("name,x,y\n\x1b[2JA,1,1\n")
    assert "\\x1b[2JA" in run("info site.toml")


@pytest.mark.parametrize(
    ("line", "unused"),
    [("example new", {"numpy"}), ("eval site.h5 y.csv", {"torch", "skfem", "matplotlib"})],
)
def test_a_new_process_imports_only_what_it_needs(run, line, unused):
    command = [sys.executable, "-X", "importtime", "-m", "lognormal_uq", *line.split()]
    log = subprocess.run(command, capture_output=True, check=True).stderr.decode()
    imported = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    assert "argparse" in imported and not imported & unused
