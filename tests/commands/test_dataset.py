"""`lognormal-uq dataset`."""

from pathlib import Path

from numpy.testing import assert_array_equal

import lognormal_uq as lq


def test_the_command_writes_what_the_function_does(run):
    printed = run("dataset site.toml -n 40 -o a.h5 --seed 2 --jacobians --fields --noise-std 0.1")
    assert "40 samples of the solver" in printed
    model = lq.read_study("site.toml").model
    lq.write_dataset("b.h5", model, 40, seed=2, jacobians=True, fields=True, noise_std=0.1)
    assert Path("a.h5").read_bytes() == Path("b.h5").read_bytes()


def test_a_checkpoint_gives_its_surrogate_or_its_solver(run):
    run("fit site.toml -o s.h5 -q")
    surrogate = lq.load("s.h5")
    assert "samples of the surrogate (error" in run("dataset s.h5 -n 9 -o a.h5")
    run("dataset s.h5 --solver -n 9 -o b.h5")
    cheap, solved = lq.load("a.h5"), lq.load("b.h5")
    assert_array_equal(cheap["observations"], surrogate(cheap["y"]))
    assert_array_equal(solved["observations"], surrogate.model(cheap["y"]))


def test_noise_by_name(run):
    rows = 'name;noise_std\ntotal;0,5\nout;0,4\n007;0,3\n"<b>Süd</b>, $x^$";0,2\n'
    Path("noise.csv").write_text(rows + "=1+1;0,1\n", encoding="utf-8")
    run("dataset site.toml -n 9 -o a.h5 --noise noise.csv")
    assert_array_equal(lq.load("a.h5").noise["noise_std"], [0.1, 0.2, 0.3, 0.4, 0.5])
    Path("noise.csv").write_text(rows, encoding="utf-8")
    assert "'=1+1'" in run("dataset site.toml -n 9 -o b.h5 --noise noise.csv", 1)


def test_only_the_same_dataset_or_overwrite_may_reuse_a_path(run):
    run("dataset site.toml -n 9 -o a.h5")
    run("dataset site.toml -n 9 -o a.h5")
    assert "--overwrite" in run("dataset site.toml -n 10 -o a.h5", 1)
    assert "also an input" in run("dataset a.h5 -n 10 -o a.h5 --overwrite", 1)
    assert len(lq.load("a.h5")) == 9
    run("dataset site.toml -n 10 -o a.h5 --overwrite")
    assert len(lq.load("a.h5")) == 10
