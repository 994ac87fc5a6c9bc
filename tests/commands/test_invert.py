"""`lognormal-uq invert`."""

from pathlib import Path

import meshio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq

SHORT = "--chains 8 --draws 200 -o p.nc"
DATA = [2.9, np.nan, 2.7, 3.6, np.nan]


def save(text, name="data.csv", encoding="utf-8"):
    Path(name).write_text(text, encoding=encoding, newline="")


def test_a_table_gives_the_functions_posterior_with_maps_and_a_plot(run):
    save("name,value,noise_std\nout,3.6,0.2\n=1+1,2.9,0.05\ntotal,NA,\n007,2.7,0.05\n")
    assert ": mixed" in run(f"invert site.toml data.csv {SHORT} --plot p.png --vtu p.vtu")
    model, saved = lq.read_study("site.toml").model, lq.load("p.nc")
    expected = lq.invert(model, DATA, [0.05, 1, 0.05, 0.2, 1], chains=8, draws=200)
    assert_array_equal(saved.samples, expected.samples)
    assert_allclose(meshio.read("p.vtu").cell_data["log_a_std"][0], saved.log_coefficient_std)
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffName;Observed\r\nout;3,6\r\n=1+1;2,9\r\n\r\n007;2,7\r\n",
        "Heads of May\n\nvalue\tnote\tSensor\n3.6\tdry\tout\n2.9\t\t=1+1\n2.7\t\t007\n-\t\ttotal\n",
    ],
)
def test_tables_as_spreadsheets_save_them(run, text):
    save(text)
    run(f"invert site.toml data.csv --noise-std 0.2 {SHORT}")
    assert_array_equal(lq.load("p.nc").observations.values, DATA)


@pytest.mark.parametrize(
    "matrix", ["0.04,0.01\n0.01,0.09\n", "name,=1+1,out\n=1+1,0.09,0.01\nout,0.01,0.04\n"]
)
def test_a_covariance_follows_the_datas_rows_or_its_own_names(run, matrix):
    save("name,value\nout,3.6\n=1+1,2.9\n")
    save(matrix, "c.csv")
    run(f"invert site.toml data.csv --noise-covariance c.csv {SHORT}")
    noise = lq.load("p.nc").observations.noise
    assert_array_equal(noise[np.ix_([0, 3], [0, 3])], [[0.09, 0.01], [0.01, 0.04]])


def test_a_row_of_a_dataset_through_a_surrogate(run):
    run("fit site.toml -o s.h5 -q")
    run("dataset site.toml -n 5 -o d.h5 --noise-std 0.05")
    assert "screened by" in run(f"invert s.h5 d.h5 --sample 3 {SHORT}")
    posterior = lq.load("p.nc")
    assert (np.abs(posterior.mean - lq.load("d.h5")["y"][3]) < 4 * posterior.std).all()
    assert "not checked" in run(f"invert s.h5 d.h5 --sample 3 {SHORT} --surrogate-only --overwrite")
    assert "between 0 and 4" in run("invert s.h5 d.h5 --sample 5 -o q.nc", 1)
    assert "add --sample" in run("invert s.h5 d.h5 -o q.nc", 1)


def test_unmixed_chains_are_saved_with_status_3(run):
    save("name,value\nout,3.6\n")
    line = "invert site.toml data.csv --noise-std 0.2 --chains 2 --draws 8 -o p.nc"
    assert "NOT MIXED" in run(line, 3)
    assert not lq.load("p.nc").mixed
    assert "exists already" in run(line, 1)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("name,value\nout,3.6\n", "", "--noise-std"),
        ("name,value,std\nwell,3.6,1\n", "", "no output 'well'"),
        ("name,value,std\nout,3.6,1\nout,3.7,1\n", "", "out"),
        ("name,value,std\nout,dry,1\n", "", "dry"),
        ("name,value,std\nout,3.6,0\n", "", "positive"),
        ("name,value,std\nout,3.6,1\n", "--plot p.txt", ".png"),
        ("name,value,std\nout,3.6,1\n", "--vtu data.csv", "also an input"),
        ("name,value\nout,3.6\n", "--noise-covariance sensors.csv", "1 x 1 matrix"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(run, text, options, message):
    save(text)
    before = set(Path().iterdir())
    assert message in run(f"invert site.toml data.csv -o p.nc {options}", 1)
    assert set(Path().iterdir()) == before
