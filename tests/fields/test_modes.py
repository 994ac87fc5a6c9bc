"""Modes that the user gives, and the covariances' formulas."""

import pickle

import numpy as np
import pytest
import skfem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special

import lognormal_uq as lq
from lognormal_uq.fields.radial import RadialTable
from lognormal_uq.fields.transfer import refined_modes
from lognormal_uq.meshes import centroids
from lognormal_uq.meshes.refine import refine_mesh

MESH = skfem.MeshTri().refined(2)


def linear(x):
    return np.array([x[0], -3 * x[1]])


def test_functions_arrays_and_nodal_values_agree():
    x, y = centroids(MESH), np.array([[1.0, 2.0], [0.0, -1.0]])
    for modes in (
        lq.KLModes(MESH, linear, log_mean=lambda x: x[1]),
        lq.KLModes(MESH, linear(x), log10_mean=x[1] / np.log(10)),
        lq.KLModes.from_nodal(MESH, linear(MESH.p), MESH.p[1]),
    ):
        for same in modes, pickle.loads(pickle.dumps(modes)):
            assert_allclose(same.log_coefficient(y), [x[0] - 5 * x[1], 4 * x[1]], atol=1e-14)
            assert same.log_coefficient(y[0]).shape == (MESH.nelements,)
            assert_allclose(same.b, [x[0].max(), 3 * x[1].max()])


def test_values_within_cells():
    basis = skfem.Basis(MESH, skfem.ElementTriP2())
    x = np.asarray(basis.global_coordinates()).reshape(2, -1)
    assert lq.KLModes(MESH, linear(centroids(MESH))).at(basis) is None
    for modes in (
        lq.KLModes(MESH, linear, {None: lambda x: x[1]}),
        lq.KLModes.from_nodal(MESH, linear(MESH.p), MESH.p[1]),
    ):
        assert_allclose(np.vstack(modes.at(basis)), [x[1], *linear(x)], atol=1e-14)


def test_modes_cannot_be_changed_from_outside():
    psi = np.ones((1, MESH.nelements))
    modes = lq.KLModes(MESH, psi)
    psi *= 2
    assert modes.psi.max() == 1
    with pytest.raises(ValueError, match="read-only"):
        modes.psi[0] = 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"psi": np.ones((32, 2))}, r"\(n_modes, 32\)"),
        ({"psi": np.ones((0, 32))}, "at least one"),
        ({"psi": lambda x: x.T}, r"\(n_modes, 32\)"),
        ({"psi": np.full((1, 32), np.nan)}, "nan"),
        ({"psi": linear, "log_mean": np.inf}, "inf"),
        ({"psi": linear, "log_mean": 0.0, "log10_mean": 0.0}, "Both"),
    ],
)
def test_bad_modes_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        lq.KLModes(MESH, **arguments)


def test_modes_follow_a_refined_mesh():
    fine, parent = refine_mesh(MESH)
    x = centroids(fine)
    for modes in (
        lq.KLModes(MESH, linear, lambda x: x[1]),
        lq.KLModes.from_nodal(MESH, linear(MESH.p), MESH.p[1]),
    ):
        moved = refined_modes(modes, fine, parent)
        assert_allclose([moved.log_mean, *moved.psi], [x[1], *linear(x)], atol=1e-14)
    tilt = lq.karhunen_loeve(MESH, lambda x, z: np.outer(x @ [1, 2], z @ [1, 2]), 1)
    assert_allclose(abs(refined_modes(tilt, fine, parent).psi[0]), x[0] + 2 * x[1])


@pytest.mark.parametrize("nu", [0.2, 0.5, 1.0, 1.5, 2.5, 7.3, 50])
def test_matern_is_a_gamma_mixture_of_gaussians(nu):
    def mixture(r):
        def density(t):
            log = nu * np.log(nu) + (nu - 1) * np.log(t) - nu * t - special.gammaln(nu)
            return np.exp(log - r * r / (2 * t))

        return integrate.quad(density, 0, 1)[0] + integrate.quad(density, 1, np.inf)[0]

    r = np.array([0, 0.3, 1, 4, 1e4])
    values = lq.Matern(nu, 2.0, 3.0)([[0.0]], 2 * r[:, None])[0]
    assert_allclose(values, [3 * mixture(distance) for distance in r], atol=1e-7)
    assert_allclose(lq.Matern(nu, 1, 1).of_distance(np.array([1e-200])), 1)


def test_exponential_gaussian_and_base_ten():
    assert_allclose(lq.Exponential(2, 3)([[0, 0]], [[3, 4]]), 3 * np.exp(-2.5))
    assert_allclose(lq.Gaussian(2, 3)([[0, 0]], [[3, 4]]), 3 * np.exp(-25 / 8))
    assert_allclose(lq.Gaussian(2, log10_variance=1).log_variance, np.log(10) ** 2)


@given(st.floats(-180, 180), st.floats(-90, 90))
def test_the_first_length_lies_along_the_turned_axis(turn, dip):
    a, d = np.radians([turn, dip])
    plane = lq.Exponential((5, 2), 1, angle=turn)
    axes = [[5 * np.cos(a), 5 * np.sin(a)], [-2 * np.sin(a), 2 * np.cos(a)]]
    assert_allclose(plane([[0, 0]], axes), np.exp(-1))
    downhill = 5 * np.array([np.cos(a) * np.cos(d), np.sin(a) * np.cos(d), -np.sin(d)])
    assert_allclose(
        lq.Exponential((5, 2, 1), 1, angle=(turn, dip, 20))([[0, 0, 0]], [downhill]), np.exp(-1)
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"nu": 0}, "nu=0"),
        ({"nu": np.nan}, "nu"),
        ({"length": -1}, "length=-1"),
        ({"length": (1, 0)}, "positive"),
        ({"log_variance": -1}, "not negative"),
        ({"log_variance": None}, "log10_variance"),
        ({"log10_variance": 1}, "Both"),
        ({"angle": 30}, "no effect"),
        ({"length": (1, 2), "angle": (1, 2, 3)}, "three in 3-D"),
    ],
)
def test_bad_covariances_are_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        lq.Matern(**{"nu": 1.5, "length": 1, "log_variance": 1} | arguments)


@pytest.mark.parametrize("nu", [0.5, 1.0, 2.5, np.inf])
def test_the_table_gives_the_covariance(nu):
    covariance, rng = lq.Matern(nu, 1, 1), np.random.default_rng(0)
    z = rng.standard_normal((500, 3)) * np.geomspace(1e-12, 10, 500)[:, None]
    table = RadialTable(covariance.of_distance, 100)
    assert_allclose(table(np.zeros((1, 3)), z), covariance(np.zeros((1, 3)), z), atol=2e-12)
    assert_array_equal(table(z, z).diagonal(), 1)
