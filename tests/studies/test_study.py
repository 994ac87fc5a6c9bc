"""Each key of a study file has its effect, by closed forms, and faults are named."""

import meshio
import numpy as np
import pytest
from numpy.testing import assert_allclose

import lognormal_uq as lq
from lognormal_uq.meshes import centroids
from tests.sites import COVARIANCE, EQUATION, FIELD, MESH, NAMES, OBSERVABLES, write_site

POINTS = np.array([[0.5, 0.5], [1.5, 0.25], [1.25, 0.75]])
X, Y = POINTS.T


def at_the_mean(folder, **parts):
    model = lq.read_study(write_site(folder, **parts)).model
    return model(np.zeros(model.n_modes))


@pytest.mark.parametrize(
    ("equation", "heads", "outflow"),
    [
        ("dirichlet = { west = 3, east = 2 }", 3 - X / 2, 0.5),
        ("dirichlet = { value = 1, gradient = [2, 3], at = [1, 0] }", 2 * X + 3 * Y - 1, None),
        ("dirichlet = { points = [[0, 0], [2, 0]], values = [3, 2] }", 3 - X / 2, None),
        ("dirichlet.west = 3\ndirichlet.east = { file = 'river.csv' }", 3 - X / 2, 0.5),
        ("dirichlet.east = 0\ninflow.west = 2", 4 - 2 * X, 2),
        ("dirichlet.west = 5\nrobin.east = { conductance = 0.5, level = 1 }", 5 - X, 1),
        ("dirichlet = { west = 0, east = 0 }\nsource = 2\ndegree = 2", X * (2 - X), 2),
        ("dirichlet = { west = 3, east = 2 }\nanisotropy = [4, 1]", 3 - X / 2, 2),
        ("dirichlet = { west = 5, east = 0 }\nanisotropy.2 = [[4, 0], [0, 1]]", [3, 0.5, 0.75], 4),
        ("dirichlet.east = 0\nsource = { 1 = 3 }", None, 3),
        ("dirichlet.east = 0\nsource = 'K'", None, 5),
        ("dirichlet.east = 0\nwells = 'wells.csv'", None, -0.25),
        ("dirichlet.east = 0\nwells = { points = [[0.3, 0.3]], rates = [7] }", None, 7),
    ],
)
def test_all_physics_can_be_given(tmp_path, equation, heads, outflow):
    (tmp_path / "wells.csv").write_text("well;x;y;rate (m3/s)\nA;0,3;0,3;-0,5\nB;1;0,5;0,25\n")
    (tmp_path / "river.csv").write_text("x,y,stage\n2,0,2\n2,1,2\n")
    values = at_the_mean(tmp_path, equation=f"[equation]\n{equation}")
    if heads is not None:  # these solutions lie in the element space
        assert_allclose(values[:3], heads, rtol=1e-11)
    if outflow is not None:
        assert_allclose(values[3], outflow, rtol=1e-11)


@pytest.mark.parametrize(
    "mean",
    [
        "median = 'K'",
        "median = { 1 = 1, 2 = 4 }",
        f"log_mean = {{ 1 = 0, 2 = {np.log(4)} }}",
        f"log10_mean = {{ 1 = 0, 2 = {np.log10(4)} }}",
        f"zones.1 = {{ log_mean = 0, {COVARIANCE} }}\nzones.2 = {{ median = 4 }}",
    ],
)
def test_every_way_to_give_the_mean_gives_layers_in_series(tmp_path, mean):
    field = f"[field]\nn_modes = 4\n{mean}\n" + COVARIANCE * ("zones" not in mean)
    equation = "[equation]\ndirichlet = { west = 1, east = 0 }"
    assert_allclose(at_the_mean(tmp_path, field=field, equation=equation)[3], 1 / (1 + 1 / 4))


def test_the_field_is_that_of_the_same_call(tmp_path):
    (tmp_path / "holes.csv").write_text("x,y,K (m/s)\n0.5,0.5,2e-5\n1.7,0.2,1e-4\n")
    field = """[field]
    captured = 0.9
    log10_mean = { value = -4.5, gradient = [0.1, 0] }
    covariance = { kind = "Gaussian", length = [1, 0.5], angle = 30, log10_variance = 0.2 }
    boreholes = { file = "holes.csv", log10_noise_std = 0.1 }
    """
    study = lq.read_study(write_site(tmp_path, field=field))
    holes = lq.Boreholes([[0.5, 0.5], [1.7, 0.2]], np.log([2e-5, 1e-4]), 0.1 * np.log(10))
    modes = lq.karhunen_loeve(
        study.mesh,
        lq.Gaussian([1, 0.5], 0.2 * np.log(10) ** 2, angle=30),
        captured=0.9,
        log_mean=lambda x: np.log(10) * (0.1 * x[0] - 4.5),
        boreholes=holes,
    )
    assert_allclose(study.modes.log_mean, modes.log_mean, rtol=1e-12)
    assert_allclose(study.modes.eigenvalues, modes.eigenvalues, rtol=1e-10)
    assert [path.name for path in study.files] == [
        *("site.toml", "site.vtu", "holes.csv", "sensors.csv")
    ]


def test_boreholes_in_another_unit_get_a_warning(tmp_path):
    holes = (
        "median = 1e-4\nboreholes = { points = [[0.5, 0.5]], log_values = [2.2], names = ['B'] }"
    )
    study = lq.read_study(write_site(tmp_path, field=FIELD + holes))
    with pytest.warns(UserWarning, match="'B' at .* 36 standard deviations"):
        assert study.modes.n_modes == 4


def test_boxes_make_groups_that_survive_refining(tmp_path):
    mesh = (
        MESH + "boundaries.gate = { x = [1, 'max'], y = 0 }\nregions.low.y = [0, 0.5]\nrefine = 1"
    )
    observables = (
        "[[observables]]\nkind = 'average'\nregion = 'low'\n[[observables]]\nkind = 'field'"
    )
    equation = "[equation]\ndirichlet = { value = 0, gradient = [0, 1] }"
    study = lq.read_study(write_site(tmp_path, mesh, equation=equation, observables=observables))
    assert study.mesh.nelements == 4 * 144
    assert len(study.mesh.boundaries["gate"]) == 12
    assert centroids(study.mesh)[1, study.mesh.subdomains["low"]].max() < 0.5
    assert_allclose(study.model(np.zeros(4)), [0.25, *study.mesh.p[1]], atol=1e-12)


def test_a_vertical_section_keeps_its_axes(tmp_path):
    path = write_site(tmp_path, mesh=MESH + "refine = 1", axes=(0, 2))
    with pytest.raises(ValueError, match="no column 'z' or 'elevation'"):
        lq.read_study(path)
    (tmp_path / "sensors.csv").write_text("x,y,z\n0.5,0,0.75\n")
    study = lq.read_study(path)
    assert_allclose(study.observables[0].points, [[0.5, 0.75]])
    lq.write_vtu(tmp_path / "maps.vtu", lq.KLModes.from_state(study.modes.state()))
    assert_allclose(np.ptp(meshio.read(tmp_path / "maps.vtu").points, axis=0), [2, 0, 1])


def test_paths_are_relative_to_the_study_and_options_reach_the_fit(tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    fit = "[fit]\ntol = 0\nmax_solves = 40\ntest_solves = 16\nactivation = 'none'"
    write_site(tmp_path / "a b", fit=fit)
    monkeypatch.chdir(tmp_path)
    surrogate = lq.read_study("a b/site.toml").fit()
    assert surrogate.names == NAMES
    assert (surrogate.report.solves, surrogate.report.test_solves) == (40, 16)
    assert surrogate.layers is None


@pytest.mark.parametrize(
    ("part", "text", "cause"),
    [
        ("fit", "[fitt]", "unknown key 'fitt'; did you mean 'fit'"),
        ("fit", "[fit]\nmax_solve = 9", "fit: unknown key 'max_solve'; did you mean 'max_solves'"),
        ("fit", "[fit]\ntol = '0.1'", "fit.tol: expected a valid number"),
        ("fit", "[fit]\ntol = nan", "fit.tol: expected a finite number"),
        ("fit", "[fit]\ntol = 0,1", r"not valid TOML.*line \d+"),
        ("fit", "[fit]\nactivation = 'tanh'", "tanh"),
        ("mesh", "mesh = 'none.msh'", "none.msh does not exist"),
        ("mesh", MESH + "boundaries.top.z = 1", "'top' sets z.*axes, x, y"),
        ("mesh", MESH + "boundaries.top.y = 2", "'top' selects nothing"),
        ("mesh", MESH + "boundaries.top.y = 'top'", "mesh.boundaries.top.y: expected 'min'"),
        ("mesh", MESH + "regions.1.x = [0, 1]", "group '1' already"),
        ("field", FIELD.replace("length", "lenght"), "covariance: unknown key 'lenght'"),
        ("field", FIELD.replace("nu = 2.5,", ""), "nu must be given"),
        ("field", FIELD.replace("n_modes = 4", ""), "either n_modes, or captured"),
        ("field", FIELD + "median = -4", "must be positive"),
        ("field", FIELD + "log_mean = 0\nmedian = 1", "exactly one of log_mean"),
        ("field", FIELD + "boreholes = { points = [[1, 1]], log_values = [1] }", "one of log_mean"),
        ("field", FIELD + "log_mean = { 1 = 0 }", "leaves out 72 of"),
        ("field", FIELD + "log_mean = '__import__(\"os\")'", "neither a number nor the name"),
        ("equation", "[equation]\ndirichlet.North = 1", "no boundary 'North'.*'west', 'east'"),
        ("equation", "[equation]\nsource = 1", "level"),
        ("equation", EQUATION + "inflow.west = 1", "west"),
        ("equation", EQUATION + "wells = 'none.csv'", "none.csv: No such file"),
        ("equation", EQUATION + "wells = { points = [[1]], rates = [1] }", "2-D mesh"),
        ("observables", "[[observables]]\nkind = 'flux'", 'expected kind = "sensors"'),
        ("observables", OBSERVABLES.replace('"total"', '"007"'), "2 outputs are named '007'"),
        (
            "observables",
            "[[observables]]\nkind = 'sensors'\npoints = [[3, 0]]\nnames = ['far']",
            "'far' at .* is outside",
        ),
    ],
)
def test_faults_are_named(tmp_path, part, text, cause):
    with pytest.raises(ValueError, match=f"site.toml.*{cause}"):
        lq.read_study(write_site(tmp_path, **{part: text})).fit()
