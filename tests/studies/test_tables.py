"""Tables as spreadsheets save them give the same values, or a message with the place."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from lognormal_uq.studies.evaluation import write_outputs
from lognormal_uq.studies.numerals import parse_number
from lognormal_uq.studies.samples import read_samples
from lognormal_uq.studies.tables import as_name, text_cell


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\nSüd,1250.5,-2\n007,3,4",
        "\ufeffName;X;Y\r\nSüd;1250,5;-2\r\n007;3;4\r\n;;\r\n",
        "sep=;\nID;Easting (m);Northing [m]\nSüd;1.250,5;\u22122\n\n007;3;4\n",
        'Survey, spring\n\ny\tx\tnote\tStation\n-2\t1250.5\t"a\tb"\tSüd\n4\t3\t\t007\n',
        'name, x, y,\n Süd , "1,250.5", -2.0,\n# moved\n\'007, 3e0, 4,\n',
        "name,x,y,z\rSu\u0308d,1250.5,-2,9\r007,3,4,9\r",
    ],
)
def test_sensors_in_the_forms_of_spreadsheets(saved, text):
    sensors = lq.read_sensors(saved(text))
    assert sensors.names == ("Süd", "007")
    assert_array_equal(sensors.points, [[1250.5, -2], [3, 4]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("name,x,y\n", "no rows below"),
        ("A,1,2\n", "no column 'x' or 'easting'"),
        ("name,x,y\nA,1,n/a\n", "line 2, column 'y': 'n/a' is not a number"),
        ("name,x,y\nA,1,2\nB,,2\n", "line 3, column 'x': the cell is empty"),
        ("name,x,y\nA,1,2\nA,1,3\n", "line 3.*'A' is used twice"),
        ("name,x,y\nA,1,5,2,5\n", "5 cells stand under 3 headings"),
        ("name;x;y\nA;1.250;2\n", "decimal mark or a thousands separator"),
        ("name;x;y\nA;1,5;2.5\n", "'2.5' is not a number with the file's decimal mark"),
        ("name,x,X,y\nA,1,2,3\n", "both 'x' and 'X'"),
        ("Messstelle,x,y\nA,1,2\n", "no column 'name'.*Messstelle"),
        ("name,x,y\nA,1,2\nTotal,1,2\n", "line 3: remove this row of totals"),
    ],
)
def test_doubtful_tables_are_refused(saved, text, cause):
    with pytest.raises(ValueError, match=cause):
        lq.read_sensors(saved(text))


def test_options_settle_what_a_file_leaves_open(saved):
    path = saved("Pegel;Rechts;Hoch\nSüd;1.250;2\n", "cp1252")
    columns = {"name": "Pegel", "x": "Rechts", "y": "Hoch"}
    with pytest.raises(ValueError, match="not UTF-8"):
        lq.read_sensors(path, columns=columns)
    for decimal, x in ((",", 1250), (".", 1.25)):
        sensors = lq.read_sensors(path, columns=columns, encoding="cp1252", decimal=decimal)
        assert (sensors.names, sensors.points[0, 0]) == (("Süd",), x)


@pytest.mark.parametrize(
    "columns",
    [
        f"ln K,noise_std\n0,0,{np.log(1e-4)},{np.log(10) / 10}",
        "log10(K),noise_std\n0,0,-4,0.1",
        "Hydraulic conductivity (m/s),log10_noise_std\n0,0,1E-04,0.1",
    ],
)
def test_a_borehole_heading_says_its_logarithm(saved, columns):
    holes = lq.read_boreholes(saved(f"x,y,{columns}"))
    assert_allclose([*holes.log_values, *holes.noise_std], np.log(10) * np.array([-4, 0.1]))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("log K\n0,0,-4", "exactly one of the columns"),
        ("K\n0,0,-4", "not positive"),
        ("K,noise_std\n0,0,1,1", "could be in any unit"),
        ("log_value,sigma\n0,0,1,1", "'sigma' would be ignored"),
    ],
)
def test_boreholes_of_unknown_meaning_are_refused(saved, columns, cause):
    with pytest.raises(ValueError, match=cause):
        lq.read_boreholes(saved(f"x,y,{columns}"))


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_come_back_with_either_mark(value):
    assert parse_number(repr(value), ".") == value
    assert parse_number(f"{value:,}".translate(str.maketrans(".,", ",.")), ",") == value


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0.5,-1,2\n3,4,5\n", None),
        ("+.5,-1.,2\n\n3,4,05\n\n", None),
        ("5e-1 -1 2\r\n3 4 5", None),
        ("# y\n0.5 -1 2\n3 4 5\n", None),
        ("# y2 y1 y3\n-1 0.5 2\n4 3 5\n", None),
        ("# 7 8 9\n0.5 -1 2\n3 4 5\n", None),
        ("0,5;-1;2\n\n3;4;5\n", None),
        ("y2,y1,y3\n-1,0.5,2\n4,3,5\n", None),
        (",0,1,2\n0,0.5,-1,2\n1,3,4,5\n", ["0", "1"]),
        ("Scenarios\nName;y_0;y_1;y_2\nwet;0,5;-1;2\ndry;3;4;5\n", ["wet", "dry"]),
    ],
)
def test_samples_with_and_without_headers(saved, text, names):
    y, found = read_samples(saved(text), 3)
    assert_array_equal(y, [[0.5, -1, 2], [3, 4, 5]])
    assert found == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2\n", "2 columns.*3 modes"),
        ("1,2,3\n4,5\n", "line 2"),
        ("1,2,3\n4,5\n6,7,8,9\n", "line 3"),
        ("1,nan,3\n", "'nan'"),
        ("1,true,3\n", "'true'"),
        ("y1,y2,y3\n\n", "no rows"),
    ],
)
def test_bad_samples_are_refused(saved, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_samples(saved(text), 3)


@pytest.mark.parametrize("name", ["=A1", "+1", "-x", "@f", "007", "1E5", "3/4", "MAR1", "true"])
def test_what_a_spreadsheet_would_change_is_marked_as_text(name):
    assert text_cell(name) == "'" + name
    assert as_name(text_cell(name)) == name


@pytest.mark.parametrize("name", ["OW-01", "river gain", "0", "1042", "Süd"])
def test_other_names_are_written_as_they_are(name):
    assert text_cell(name) == name


def test_outputs_are_written_exactly_across_blocks(tmp_path):
    rng, n, columns = np.random.default_rng(0), 20_000, ["a,b", 'say "c"', "Süd"]
    values = rng.standard_normal((n, 3)) * 10.0 ** rng.integers(-300, 300, (n, 3))
    names = [f"row {i}" for i in range(n)]
    for name in ("out.csv", "out.npy"):
        write_outputs(tmp_path / name, np.negative, columns, n, values.__getitem__, names)
    assert_array_equal(np.load(tmp_path / "out.npy"), -values)
    header, *rows = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header == ["name", *columns]
    assert [row[0] for row in rows] == names
    assert_array_equal(np.array([row[1:] for row in rows], dtype=float), -values)


def test_a_failing_sample_is_named_and_the_old_result_stays(saved, tmp_path):
    path, y = saved("old"), np.array([[1.0], [np.inf]])
    with pytest.raises(ValueError, match="Sample 2 has no finite result"):
        write_outputs(path, np.negative, ["a"], 2, y.__getitem__)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("style", ["%.17g", "%.18e", "%+.17g"])
def test_many_samples_read_back_exactly(tmp_path, style):
    rng = np.random.default_rng(0)
    y = rng.standard_normal((12_000, 3)) * 10.0 ** rng.integers(-30, 30, (12_000, 3))
    np.savetxt(tmp_path / "y.csv", y, style, ",")
    assert_array_equal(read_samples(tmp_path / "y.csv", 3)[0], y)


def test_one_column_of_samples_may_have_decimal_commas(saved):
    assert_array_equal(read_samples(saved("y1\n0,5\n-1,25\n"), 1)[0], [[0.5], [-1.25]])


def test_no_samples_give_a_header_alone(tmp_path):
    write_outputs(tmp_path / "out.csv", np.sin, ["a", "b"], 0, np.zeros((0, 2)).__getitem__)
    assert (tmp_path / "out.csv").read_text() == "a,b\n"
