import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import eval_hermitenorm, factorial

import lognormal_uq as lq
from lognormal_uq.chaos import MappedChaos, kernels


def random_chaos(seed, dim=5, outputs=3):
    rng = np.random.default_rng(seed)
    indices = np.unique(rng.integers(0, 5, (40, dim)) * (rng.random((40, dim)) < 0.5), axis=0)
    c = rng.normal(size=(len(indices), outputs)) * (rng.random((len(indices), outputs)) < 0.7)
    return lq.HermiteChaos(rng.permutation(indices), c), rng


def dense_values(chaos, y):
    nu = chaos.indices.toarray()
    return (eval_hermitenorm(nu, y[:, None]) / np.sqrt(factorial(nu))).prod(2) @ chaos.coefficients


def central_differences(function, y, step=1e-6):
    steps = step * np.eye(y.shape[1])
    return np.stack([function(y + e) - function(y - e) for e in steps], axis=-1) / (2 * step)


@given(st.integers(0, 999), st.integers(1, 7), st.integers(1, 3), st.integers(1, 40))
def test_values_and_jacobians_match_a_dense_basis(seed, dim, outputs, n):
    chaos, rng = random_chaos(seed, dim, outputs)
    y = rng.normal(size=(n, dim))
    assert_allclose(chaos(y), dense_values(chaos, y), atol=1e-10)
    differences = central_differences(lambda y: dense_values(chaos, y), y)
    assert_allclose(chaos.jacobian(y), differences, atol=1e-5, rtol=1e-6)
    assert_array_equal(chaos(y[-1]), chaos(y)[-1])


def test_swaps_replace_one_input_at_a_time():
    chaos, rng = random_chaos(1)
    y, other = rng.normal(size=(2, 19, 5))
    values, changes = chaos.sweep(y, kernels.SWAPS, other)
    for j in range(5):
        swapped = np.where(np.arange(5) == j, other, y)
        assert_allclose(values + changes[:, :, j], dense_values(chaos, swapped), atol=1e-10)


def test_mapped_derivatives_match_finite_differences():
    chaos, rng = random_chaos(2)
    bound = np.full(4, 0.3)
    output_map = lq.OutputMap(
        bound / 3, bound / 9, [0, 1, -1, 1], -bound, bound, np.arange(4), rng.normal(size=(3, 4))
    )
    mapped, y, w = (
        MappedChaos(chaos, output_map),
        rng.normal(size=(21, 5)),
        rng.normal(size=(21, 4)),
    )
    t = 0.1 + 0.3 / 9 * dense_values(chaos, y) @ output_map.components
    assert_allclose(mapped(y)[:, 2], -np.exp(t[:, 2].clip(-0.3, 0.3)))
    jacobians = central_differences(mapped, y)
    assert_allclose(mapped.jacobian(y), jacobians, atol=1e-7)
    assert_allclose(mapped.value_and_vjp(y, w)[1], np.einsum("nk,nkj->nj", w, jacobians), atol=1e-6)
    precision, data = np.eye(4) + 0.3, mapped(y) - w
    expected = np.einsum("nk,nkj->nj", w @ precision, jacobians)
    assert_allclose(mapped.value_and_misfit_gradient(y, data, precision)[1], expected, atol=1e-6)


def test_large_batches_do_not_depend_on_threads():
    chaos, rng = random_chaos(3)
    y = rng.normal(size=(200_001, 5))
    with lq.threads(3):
        threaded = chaos(y)
    assert_array_equal(threaded[-7:], chaos(y[-7:]))
    y[150_000, 2] = np.nan
    with pytest.raises(ValueError, match=r"y\[150000, 2\] is nan"):
        chaos(y)


def test_degree_200_at_zero():
    assert_allclose(lq.hermite(200, 0.0), 0.23737834570419, rtol=1e-12)
    assert_allclose(lq.HermiteChaos([[200]], [1.0])([0.0]), 0.23737834570419, rtol=1e-12)


def test_moments_and_sobol_indices_with_1000_inputs():
    indices = sparse.csr_array(([1, 1, 1, 1], ([1, 2, 3, 3], [3, 11, 3, 11])), shape=(4, 1000))
    chaos = lq.HermiteChaos(indices, [[7.0, 1], [1, 0], [2, 0], [1, 0]])
    assert_allclose([chaos.mean, chaos.variance], [[7, 1], [6, 0]])
    sobol = chaos.sobol()
    assert_allclose(sobol.first[:, [3, 11]], [[1 / 6, 2 / 3], [0, 0]])
    assert_allclose(sobol.total[:, [3, 11]], [[1 / 3, 5 / 6], [0, 0]])
    assert_allclose(chaos.sobol([[3, 11], [0, 3]]).first[0], [1, 1 / 6])


@pytest.mark.parametrize(
    ("indices", "coefficients", "message"),
    [
        ([[0, 1], [0, 1]], [1, 2], "same term"),
        ([[0, -1]], [1], "degree -1"),
        ([[0.5]], [1], "degree 0.5"),
        ([[1], [2]], [1], "2 terms"),
        ([[1]], [np.nan], "nan"),
        ([1, 2], [1, 2], "shape"),
    ],
)
def test_bad_expansions_are_refused(indices, coefficients, message):
    with pytest.raises(ValueError, match=message):
        lq.HermiteChaos(indices, coefficients)
