"""The report, the maps, and the estimates of the errors that a fit leaves out."""

import base64
from html.parser import HTMLParser

import meshio
import numpy as np
import pytest
import skfem
from numpy.testing import assert_allclose

import lognormal_uq as lq
from tests.sites import NAMES, write_site


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.images, self.links = set(), [], {}, []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        attributes = dict(attrs)
        self.links += [attributes[key] for key in ("src", "href") if key in attributes]
        if tag == "img":
            self.images[attributes["alt"]] = base64.b64decode(attributes["src"].split(",")[1])

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_page_is_whole_and_names_stay_text(tmp_path):
    surrogate = lq.read_study(write_site(tmp_path)).fit()
    errors = [lq.mesh_error(surrogate), lq.mode_error(surrogate)]
    lq.write_report(tmp_path / "a.html", surrogate, title="<script>1</script>", errors=errors)
    page = Page(tmp_path / "a.html")
    assert not page.tags & {"script", "b", "link"}
    assert all(link.startswith(("data:image/png", "#")) for link in page.links)
    assert {"<script>1</script>", *NAMES, "constant"} <= set(page.texts)
    assert {f"{error:.2e}" for estimate in errors for error in estimate.errors} <= set(page.texts)
    assert len(page.images) == 9
    assert all(image.startswith(b"\x89PNG") for image in page.images.values())


def test_a_page_for_a_plain_function_without_network_or_test(tmp_path):
    options = {"tol": 0, "max_solves": 32, "test_solves": 0, "activation": None}
    surrogate = lq.fit_chaos(lambda y: 5 + y[:, 0], [1, 1], names=["水位"], **options)
    lq.write_report(tmp_path / "a.html", surrogate)
    page = Page(tmp_path / "a.html")
    row = page.texts[page.texts.index("水位") :]
    assert_allclose([float(text) for text in row[2:7]], [5, 1, 3.355, 5, 6.645], atol=0.02)
    assert "Mesh" not in page.images


@pytest.fixture(scope="module")
def rod():
    """u = x (1 - x) / (2 a) with a = exp(y / 4), as a field and at the middle."""
    mesh = skfem.MeshLine(np.linspace(0, 1, 9))
    modes = lq.KLModes(mesh, np.full((1, 8), 0.25))
    return lq.fit_surrogate(modes, [lq.Field(), lq.PointValues([0.5], ["middle"])], tol=1e-3)


@pytest.mark.parametrize(("sampled", "rtol"), [(False, 3e-3), (True, 0.1)])
def test_maps_hold_the_moments(tmp_path, rod, sampled, rtol):
    lq.write_vtu(tmp_path / "a.vtu", rod.model if sampled else rod)
    maps = meshio.read(tmp_path / "a.vtu")
    shape, spread = maps.points[:, 0] * (1 - maps.points[:, 0]) / 2, np.exp(1 / 16)
    assert_allclose(maps.point_data["u_mean"], shape * spread**0.5, rtol / 4, 1e-14)
    assert_allclose(maps.point_data["u_variance"], shape**2 * spread * (spread - 1), rtol, 1e-14)
    assert_allclose(maps.cell_data["log10_a_variance"][0], (0.25 / np.log(10)) ** 2)
    assert ("u_mean_standard_error" in maps.point_data) == sampled


def test_a_field_is_one_row_beside_the_other_outputs(tmp_path, rod):
    lq.write_report(tmp_path / "a.html", rod, errors=[lq.mesh_error(rod)])
    texts = Page(tmp_path / "a.html").texts
    quantiles = [float(text) for text in texts[texts.index("middle") :][5:8]]
    assert_allclose(quantiles, np.exp(np.array([-1.645, 0, 1.645]) / 4) / 8, rtol=0.01)
    assert texts.count(rod.report.names[0]) == 1 and "u[3]" not in texts


def distance(values, truth):
    return np.sqrt(np.mean((values - truth) ** 2, axis=0) / truth.var(axis=0))


@pytest.mark.parametrize("kind", [skfem.MeshTri, skfem.MeshQuad])
def test_the_mesh_error_is_the_distance_to_a_much_finer_mesh(kind):
    def model(level):
        modes = lq.KLModes(kind().refined(level), lambda x: 0.3 * np.cos(np.pi * x))
        return lq.ResponseMap(modes, [lq.PointValues([[0.25, 0.375]]), lq.Average(), lq.Outflow()])

    y, estimate = np.random.default_rng(0).standard_normal((400, 2)), lq.mesh_error(model(3), 400)
    assert_allclose(estimate.errors[0], distance(model(3)(y), model(6)(y))[0], rtol=0.2)
    assert estimate.errors[2] == 0  # the total outflow is constant
    assert estimate.worst == "average"


def test_the_mode_error_is_the_distance_to_all_modes():
    mesh, sensors = skfem.MeshLine(np.linspace(0, 1, 129)), lq.PointValues([0.3, 0.5])
    few, every = (
        lq.ResponseMap(lq.karhunen_loeve(mesh, lq.Exponential(0.5, 0.2), n), sensors)
        for n in (5, 128)
    )
    y = np.random.default_rng(0).standard_normal((2000, 128))
    ratio = lq.mode_error(few, 2000).errors / distance(few(y[:, :5]), every(y))
    assert_allclose(ratio, 1, atol=0.15)  # each side is a mean of 2,000 heavy-tailed squares


def test_estimates_that_cannot_be_made_say_why(rod):
    with pytest.raises(ValueError, match="only for a field from karhunen_loeve"):
        lq.mode_error(rod)
    with pytest.raises(ValueError, match="no finite-element model"):
        lq.mesh_error(rod.model.kl_modes)
