"""The Karhunen-Loeve expansion, against closed forms and dense linear algebra."""

import pickle
import tracemalloc

import numpy as np
import pytest
import skfem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

import lognormal_uq as lq
from lognormal_uq.fields import eigenpairs
from lognormal_uq.fields.lanczos import largest_eigenpairs
from lognormal_uq.fields.symmetric import Symmetric
from lognormal_uq.meshes import cell_sizes, centroids

ROUGH = lq.Exponential(0.3, 1.5)


def graded(n, dim=2):
    """An unstructured mesh of the unit cube whose cells differ widely in size."""
    corners = np.array(np.meshgrid(*[[0, 1]] * dim)).reshape(dim, -1).T
    points = np.vstack([corners, np.random.default_rng(0).random((n, dim)) ** 1.5])
    kind = skfem.MeshTri if dim == 2 else skfem.MeshTet
    return kind(points.T.copy(), Delaunay(points).simplices.T.copy())


SMALL = graded(40)


def dense(mesh, covariance, holes=None, mean=0.0):
    """Return the conditional mean, covariance and eigenvalues by the textbook's formulas."""
    x, root = centroids(mesh).T, np.sqrt(cell_sizes(mesh))
    matrix, field = covariance(x, x), np.full(len(x), mean)
    if holes is not None:
        cross = covariance(holes.points, x)
        data = covariance(holes.points, holes.points) + np.diag(holes.noise_std**2)
        gain = np.linalg.solve(data, cross)
        matrix, field = matrix - cross.T @ gain, field + (holes.log_values - mean) @ gain
    return field, matrix, linalg.eigvalsh(matrix * root * root[:, None])[::-1]


def assert_orthogonal(modes):
    gram = modes.psi * cell_sizes(modes.mesh) @ modes.psi.T
    assert_allclose(gram, np.diag(modes.eigenvalues), atol=1e-11 * modes.eigenvalues[0])


@pytest.fixture
def through_landmarks(monkeypatch):
    """Send meshes that are small enough for a dense check down the path for large ones."""
    monkeypatch.setattr(eigenpairs, "_DIRECT", 0)
    monkeypatch.setattr(eigenpairs, "_first_landmarks", lambda zone, n: 8 * (n + len(zone.holes)))


@pytest.mark.parametrize("n_cells", [1000, 8000])
def test_the_exponential_covariance_on_a_line(n_cells):
    mesh = skfem.MeshLine(np.linspace(0, 1, n_cells + 1) ** 1.3)
    modes = lq.karhunen_loeve(mesh, lq.Exponential(1.0, 1.0), 5)
    exact = [0.7388108, 0.1380038, 0.0450885, 0.0213289, 0.0122789]
    assert_allclose(modes.eigenvalues, exact, atol=4e-7)  # the midpoint rule's error
    assert_allclose(modes.captured, sum(exact), atol=2e-6)
    assert (modes.psi[0] > 0).all()
    assert_orthogonal(modes)


@pytest.mark.parametrize(
    "mesh",
    [SMALL, graded(20, 3), skfem.MeshQuad().refined(3), skfem.MeshHex().refined(2)],
    ids=["triangles", "tetrahedra", "quadrilaterals", "hexahedra"],
)
def test_all_modes_give_back_the_covariance(mesh):
    modes = lq.karhunen_loeve(mesh, ROUGH, captured=1.0)
    assert modes.n_modes == mesh.nelements
    assert_allclose(modes.psi.T @ modes.psi, dense(mesh, ROUGH)[1], atol=1e-10)


def test_an_eigenvalue_repeated_many_times_is_found_each_time():
    def in_blocks(x, z):
        return ((x * 12).astype(int) == (z * 12).astype(int).T) * lq.Exponential(0.1, 1)(x, z)

    modes = lq.karhunen_loeve(skfem.MeshLine(np.linspace(0, 1, 1081)), in_blocks, 12)
    assert_allclose(modes.eigenvalues, modes.eigenvalues[0], rtol=1e-10)


@pytest.mark.parametrize("size", [1, 6, 128, 129, 1283])
def test_a_triangle_multiplies_as_the_whole_matrix_does(size):
    rng = np.random.default_rng(size)
    entries, scale, rows = rng.random((size, size)), rng.random(size), rng.random((8, size))
    entries += entries.T
    matrix = Symmetric(lambda i, j: entries[np.ix_(i, j)], scale)
    whole = entries * np.outer(scale, scale)
    assert_allclose(matrix.product(rows), rows @ whole, rtol=1e-13)
    assert_allclose(np.tril(matrix.lower()), np.tril(whole), rtol=1e-15)


def test_lanczos_finds_repeated_eigenvalues():
    mesh = skfem.MeshHex.init_tensor(*[np.linspace(0, 1, 11)] * 3)
    modes = lq.karhunen_loeve(mesh, ROUGH, 30)
    assert_allclose(modes.eigenvalues, dense(mesh, ROUGH)[2][:30], rtol=1e-9)
    assert_orthogonal(modes)


@pytest.mark.parametrize("rank", [0, 3, 800])
def test_lanczos_survives_exact_invariant_subspaces(rank):
    matrix = Symmetric(np.equal.outer, 1.0 * (np.arange(800) < rank))
    values, vectors, _ = largest_eigenpairs(matrix, 40, 1e-10)
    assert_allclose(values, np.arange(40) < rank, atol=1e-13)
    assert_allclose(vectors @ vectors.T, np.eye(40), atol=1e-13)


@pytest.mark.parametrize(
    ("covariance", "dim"),
    [
        (ROUGH, 2),
        (ROUGH, 3),
        (lq.Exponential(0.02, 1), 2),
        (lq.Matern(1.2, (0.5, 0.05), 1, angle=30), 2),
        (lq.Gaussian(0.4, 1), 2),
        (lambda x, z: np.outer(1 + (x[:, 0] > 0.3), 1 + (z[:, 0] > 0.3)) * ROUGH(x, z), 2),
    ],
)
@pytest.mark.usefixtures("through_landmarks")
def test_large_meshes_have_eigenvalues_within_one_percent(covariance, dim):
    mesh = graded(800 if dim == 2 else 260, dim)
    modes, (_, matrix, exact) = lq.karhunen_loeve(mesh, covariance, 30), dense(mesh, covariance)
    assert_allclose(modes.eigenvalues, exact[:30], rtol=1e-2)
    assert_orthogonal(modes)
    weighted = modes.psi * cell_sizes(mesh)
    kept = np.einsum("jc,jc->j", weighted @ matrix, weighted) / modes.eigenvalues
    assert_allclose(kept, exact[:30], rtol=1e-2)  # the modes are right too


def test_a_large_mesh_against_a_product_of_lines_in_little_memory():
    axis = np.linspace(0, 1, 161)
    line = dense(skfem.MeshLine(axis), lq.Gaussian(0.15, 1))[2]
    tracemalloc.start()
    modes = lq.karhunen_loeve(skfem.MeshQuad.init_tensor(axis, axis), lq.Gaussian(0.15, 1), 60)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(modes.eigenvalues, np.sort(np.outer(line, line), None)[:-61:-1], rtol=5e-3)
    assert peak < 8 * 160**4 / 20


@pytest.mark.parametrize("length", [0.5, 5.0])
@pytest.mark.parametrize("large", [False, True])
def test_modes_beyond_the_rank_are_zero(length, large, request):
    if large:
        request.getfixturevalue("through_landmarks")
    mesh, covariance = skfem.MeshLine(np.linspace(0, 1, 901)), lq.Gaussian(length, 1)
    modes = lq.karhunen_loeve(mesh, covariance, 40)
    assert modes.n_modes == 40
    assert modes.b[20:].max() < 1e-5
    x = centroids(mesh).T
    assert_allclose(modes.psi.T @ modes.psi, covariance(x, x), atol=1e-3 if large else 1e-9)


@pytest.mark.usefixtures("through_landmarks")
def test_modes_do_not_depend_on_the_run_or_the_threads():
    mesh, holes = skfem.MeshQuad().refined(5), lq.Boreholes([[0.3, 0.3]], [1.0])
    with lq.threads(1):
        first = lq.karhunen_loeve(mesh, ROUGH, 20, boreholes=holes)
    with lq.threads(3):
        assert_array_equal(lq.karhunen_loeve(mesh, ROUGH, 20, boreholes=holes).psi, first.psi)


@given(st.floats(0.05, 0.999))
def test_captured_gives_the_fewest_modes_that_reach_it(share):
    mesh = skfem.MeshQuad().refined(4)
    modes, exact = lq.karhunen_loeve(mesh, ROUGH, captured=share), dense(mesh, ROUGH)[2]
    assert modes.n_modes == np.searchsorted(np.cumsum(exact) / 1.5, share) + 1
    assert_allclose(modes.captured, exact[: modes.n_modes].sum() / 1.5)


def test_map_coordinates_lose_nothing():
    far = skfem.MeshTri(1000 * SMALL.p + [[5e5], [5e6]], SMALL.t)
    modes = lq.karhunen_loeve(far, lq.Exponential(300, 1.5), 10)
    assert_allclose(modes.psi, lq.karhunen_loeve(SMALL, ROUGH, 10).psi, atol=1e-8)


def test_zones_are_independent_and_ranked_together():
    mesh = SMALL.with_subdomains({"a": lambda x: x[0] < 0.3, "b": lambda x: x[0] >= 0.3})
    a, other = centroids(mesh)[0] < 0.3, lq.Matern(1.5, 0.2, 4.0)

    def blocks(x, z):
        first, second = x[:, :1] < 0.3, z[:, 0] < 0.3
        return (first & second) * ROUGH(x, z) + (~first & ~second) * other(x, z)

    holes = lq.Boreholes([[0.02, 0.5], [0.9, 0.5]], [1.0, -1.0], 0.1)
    modes = lq.karhunen_loeve(mesh, {"a": ROUGH, "b": other}, 25, boreholes=holes)
    mean, _, exact = dense(mesh, blocks, holes)
    assert_allclose(modes.eigenvalues, exact[:25])
    assert_allclose(modes.log_mean, mean, atol=1e-12)
    assert (modes.psi[:, a].any(axis=1) != modes.psi[:, ~a].any(axis=1)).all()
    known = lq.karhunen_loeve(mesh, {"a": None, "b": other}, 5, log10_mean={"a": -4, "b": 0})
    assert_allclose(np.exp(known.log_coefficient(np.ones(5)))[a], 1e-4)


@pytest.mark.parametrize("noise", [0.0, 0.3])
@pytest.mark.parametrize("large", [False, True])
def test_conditioning_comes_first_with_more_boreholes_than_modes(noise, large, request):
    if large:
        request.getfixturevalue("through_landmarks")
    mesh, rng = graded(500), np.random.default_rng(1)
    holes = lq.Boreholes(rng.random((30, 2)), rng.normal(-9, 1, 30), noise)
    modes = lq.karhunen_loeve(mesh, ROUGH, 12, log_mean=-9.0, boreholes=holes)
    mean, _, exact = dense(mesh, ROUGH, holes, -9.0)
    assert_allclose(modes.log_mean, mean, atol=1e-9)
    assert_allclose(modes.eigenvalues, exact[:12], rtol=1e-2 if large else 1e-9)
    assert_allclose(modes.captured, exact[:12].sum() / exact.sum(), rtol=5e-3)


@given(
    st.sampled_from([ROUGH, lq.Gaussian(0.2, 1)]),
    st.sets(st.integers(0, 80), min_size=1, max_size=4),
)
def test_an_exact_value_holds_for_every_y_and_may_be_repeated(covariance, cells):
    cells = sorted(cells)
    points = centroids(SMALL).T[cells]
    values = np.sin(3 * points.sum(axis=1))
    once = lq.karhunen_loeve(SMALL, covariance, 6, boreholes=lq.Boreholes(points, values))
    holes = lq.Boreholes(np.tile(points, (2, 1)), np.tile(values, 2))
    twice = lq.karhunen_loeve(SMALL, covariance, 6, boreholes=holes)
    assert_array_equal(twice.log_coefficient(np.full(6, 40.0))[cells], values)
    assert_allclose(twice.eigenvalues, once.eigenvalues, rtol=1e-7)
    assert_allclose(twice.log_mean, once.log_mean, atol=1e-7)


def test_a_trend_is_taken_at_the_boreholes_themselves():
    points = np.array([[0.9, 0.9], [0.9, 0.901], [0.2, 0.6]])
    holes = lq.Boreholes(points, log10_values=5 * points[:, 1])
    modes = lq.karhunen_loeve(SMALL, ROUGH, 3, boreholes=holes, log10_mean=lambda x: 5 * x[1])
    assert_allclose(modes.log_mean, 5 * np.log(10) * centroids(SMALL)[1], atol=1e-10)


def test_noise_is_in_the_logarithm_of_the_values():
    for arguments in (
        {"log10_values": [2], "noise_std": 0.5},
        {"log10_values": [2], "log10_noise_std": 0.5},
        {"log_values": [np.log(100)], "log10_noise_std": 0.5},
    ):
        holes = lq.Boreholes([[0, 0]], **arguments)
        assert_allclose([holes.log_values, holes.noise_std], np.log([[100], [10**0.5]]))


def test_close_values_under_a_smooth_covariance_get_a_warning():
    holes = lq.Boreholes([[0.5, 0.5], [0.5, 0.501]], [0.0, 1.0])
    with pytest.warns(UserWarning, match="too smooth"):
        lq.karhunen_loeve(SMALL, lq.Gaussian(0.3, 1), 3, boreholes=holes)


def test_gstools_models_keep_their_own_conventions():
    gstools = pytest.importorskip("gstools")
    pair = skfem.MeshLine(np.array([0, 0.5, 1]))
    for model, value in [
        (gstools.Matern(dim=1, len_scale=1, nu=0.5), 0.70218850),
        (gstools.Exponential(dim=1, len_scale=1), 0.60653066),
    ]:
        psi = lq.karhunen_loeve(pair, model, 2).psi
        assert_allclose(psi.T @ psi, [[1, value], [value, 1]], atol=1e-8)
    model = gstools.Spherical(dim=2, var=2, len_scale=[0.8, 0.3], angles=0.5, nugget=0.1)

    def reference(x, z):
        steps = (x[:, None] - z).reshape(-1, 2).T
        return model.cov_spatial(steps).reshape(len(x), -1) + 0.1 * (cdist(x, z) == 0)

    mesh = graded(300)
    assert_allclose(
        lq.karhunen_loeve(mesh, model, 9).eigenvalues, dense(mesh, reference)[2][:9], 1e-6
    )
    with pytest.raises(ValueError, match="dim=3"):
        lq.karhunen_loeve(mesh, gstools.Gaussian(dim=3), 9)


def test_the_prior_is_stored_unless_it_holds_a_function():
    holes = lq.Boreholes([[0.5, 0.5]], [1.0], names=["B1"])
    modes = lq.karhunen_loeve(SMALL, lq.Gaussian((0.3, 0.2), 1, angle=9), 4, boreholes=holes)
    again = pickle.loads(pickle.dumps(modes))
    assert_array_equal(again.psi, modes.psi)
    assert (again.captured, again.prior.boreholes.names) == (modes.captured, ("B1",))
    assert vars(again.prior.covariances[0]) == vars(modes.prior.covariances[0])
    own = lq.karhunen_loeve(SMALL, lambda x, z: ROUGH(x, z), 4)
    assert pickle.loads(pickle.dumps(own)).prior is None


def left(x):
    return x[0] < 0.5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"n_modes": None}, "either n_modes"),
        ({"captured": 0.9}, "either n_modes"),
        ({"n_modes": 0}, "at least 1"),
        ({"n_modes": 2.5}, "whole number"),
        ({"n_modes": 1000}, "exceeds the mesh's 82 cells"),
        ({"n_modes": None, "captured": 95}, "captured=95"),
        ({"n_modes": None, "captured": 0}, "captured=0"),
        ({"covariance": 1.0}, "must be a Matern"),
        ({"covariance": lq.Matern}, "with its parameters"),
        ({"covariance": lq.Gaussian(1, 0)}, "no variance"),
        ({"covariance": lq.Gaussian((1, 2, 3), 1)}, "3 axes"),
        ({"covariance": lambda x, z: np.ones(len(x))}, "one for each pair"),
        ({"covariance": lambda x, z: np.nan * cdist(x, z)}, "nan"),
        ({"covariance": lambda x, z: ROUGH(x, z) * (1 + x[:, :1])}, "not symmetric"),
        ({"covariance": lambda x, z: 1.0 * (cdist(x, z) < 0.4)}, "not positive semi-definite"),
        ({"covariance": {left: ROUGH}}, "leaves out"),
        ({"covariance": {left: ROUGH, None: ROUGH}}, "overlaps"),
        ({"boreholes": ([[0, 0]], [1])}, "Boreholes object"),
        ({"boreholes": lq.Boreholes([[2, 0]], [1], names=["B9"])}, "'B9'.* outside"),
        ({"boreholes": lq.Boreholes([[0, 0, 0]], [1])}, "2-D"),
        ({"boreholes": lq.Boreholes([[0.5, 0.5]] * 2, [1, 1.00001])}, "conflicts"),
    ],
)
def test_bad_input_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        lq.karhunen_loeve(SMALL, **{"covariance": ROUGH, "n_modes": 3} | arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[0, 0]], [1, 2, 3]), "shape"),
        (([[0, 0]], [np.nan]), "nan"),
        (([[0, 0]], [1], -1), "negative"),
    ],
)
def test_bad_boreholes_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        lq.Boreholes(*arguments)


def test_an_expansion_that_cannot_fit_is_refused():
    mesh = skfem.MeshLine(np.linspace(0, 1, 1_000_001))
    with pytest.raises(ValueError, match="GB of memory"):
        lq.karhunen_loeve(mesh, ROUGH, 900_000)
