"""Compiled ReLU networks against the chaos, by quadrature and on samples of the tests' own."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import factorial

from lognormal_uq.chaos import HermiteChaos, MappedChaos
from lognormal_uq.network import AccuracyError, compile_layers, hermite_basis


def errors(truth, network, chaos, output_map=None, **sampling):
    y, w = truth.samples(chaos.dim, **sampling)
    if output_map is None:
        return truth.error(network(y), chaos(y), w, chaos.variance)
    return truth.error(network(y), output_map(chaos(y)), w)


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-8])
@pytest.mark.parametrize("degree", [1, 2, 3, 9, 30])
def test_one_hermite_polynomial_with_its_tails(truth, degree, tol):
    chaos, (x, w) = HermiteChaos([[degree]], [1.0]), truth.line()
    assert truth.error(compile_layers(chaos, tol)(x), chaos(x), w, 1.0) <= tol


@pytest.mark.parametrize("tol", [1e-2, 1e-8])
@pytest.mark.parametrize("index", [[1, 1], [15, 15], [29, 1], [10, 10, 10], [1] * 12])
def test_one_product_with_its_tails(truth, index, tol):
    chaos = HermiteChaos([index], [1.0])
    widths = (1, np.sqrt(1 + 2 * min(index)), np.sqrt(1 + 2 * max(index)))
    network = compile_layers(chaos, tol)
    assert errors(truth, network, chaos, widths=widths, wide=len(index)) <= tol


@settings(max_examples=12)
@given(st.integers(1, 12), st.integers(2, 150), st.integers(1, 4), st.integers(2, 8))
def test_random_expansions(truth, dim, n_terms, n_outputs, digits):
    chaos, tol = truth.chaos(dim, min(n_terms, 12 * dim), n_outputs, seed=digits), 10.0**-digits
    assert errors(truth, compile_layers(chaos, tol), chaos, n=12_000).max() <= tol


@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_sets_that_are_not_downward_closed(truth, seed):
    rng = np.random.default_rng(seed)
    indices = np.unique(rng.integers(0, 4, (12, 5)) * (rng.random((12, 5)) < 0.4), axis=0)
    chaos = HermiteChaos(indices, rng.standard_normal((len(indices), 2)))
    assert errors(truth, compile_layers(chaos, 1e-3), chaos, wide=5).max() <= 1e-3


@pytest.mark.parametrize("tol", [1e-6, 1e-8])
def test_far_out_along_each_axis(truth, tol):
    chaos, (x, w) = truth.cubic(5, 3, seed=0), truth.line(n=2001)
    network, others = compile_layers(chaos, tol), np.random.default_rng(0).standard_normal((10, 5))
    for axis in np.eye(5, dtype=bool):
        y = np.where(axis, x[:, None], others).reshape(-1, 5)
        assert truth.error(network(y), chaos(y), w.repeat(10) / 10, 1.0).max() <= tol


@pytest.mark.parametrize("activation", ["relu", "relu2", "relu3"])
@pytest.mark.parametrize("seed", range(3))
def test_an_exponent_that_reaches_its_cap_only_far_out(truth, seed, activation):
    chaos, output_map = truth.cubic(3, 1, seed, decay=0.1), truth.output_map([1], cap=12.0)
    network = compile_layers(chaos, 1e-5, activation, output_map)
    assert errors(truth, network, chaos, output_map, widths=(1, 2.2, 3.5), n=150_000) <= 1e-5


def test_each_output_has_its_own_scale(truth):
    base = truth.chaos(5, 40, 4)
    chaos = HermiteChaos(base.indices, base.coefficients * [1e-12, 1.0, 1e12, 0.0])
    network = compile_layers(chaos, 1e-6)
    y, w = truth.samples(5)
    assert truth.error(network(y)[:, :3], chaos(y)[:, :3], w).max() <= 1e-6
    assert_array_equal(network(y)[:, 3], 0.0)


def test_a_thousand_inputs_cost_only_those_that_are_used(truth):
    indices = sparse.csr_array(([1, 1, 1, 1], ([0, 1, 2, 2], [2, 999, 2, 999])), shape=(3, 1000))
    chaos = HermiteChaos(indices, [1.0, 2.0, 1.0])
    network = compile_layers(chaos, 1e-8)
    assert errors(truth, network, chaos, n=3000) <= 1e-8 and network.size < 400


@pytest.mark.parametrize("activation", ["relu", "relu2"])
def test_constants(truth, activation):
    network = compile_layers(HermiteChaos([[0, 0], [1, 0]], [[3.0], [0.0]]), 1e-3, activation)
    assert_array_equal(network([[1.0, 2.0]]), [[3.0]])
    output_map = truth.output_map([-1, 0, 1], [1.0, 2.0, 0.0], [0.0, 0.0, 1.0])
    network = compile_layers(HermiteChaos([[1]], [[1.0] * 3]), 1e-3, activation, output_map)
    assert_allclose(network([0.5]), [-np.e, 2.0, np.exp(0.5)], rtol=1e-2)


@pytest.mark.parametrize("tol", [1e-2, 1e-8])
@pytest.mark.parametrize(("sigma", "cap"), [(1e-4, 9), (1.0, 9), (1.0, 1.5), (2.0, 12)])
def test_exp_and_its_cap(truth, sigma, cap, tol):
    chaos, output_map = HermiteChaos([[1]], [1.0]), truth.output_map([-1], -20.0, sigma, cap)
    network, (x, w) = compile_layers(chaos, tol, output_map=output_map), truth.line()
    assert truth.error(network(x), output_map(chaos(x)), w) <= tol
    assert (network(x) <= 0).all()


@pytest.mark.parametrize(
    ("sigma", "tol"), [(0.01, 1e-11), (1.0, 1e-11), (2.0, 1e-10), (3.0, 1e-6), (5.0, 1e-3)]
)
def test_exp_where_round_off_and_the_far_tails_count(truth, sigma, tol):
    chaos, (x, w) = HermiteChaos([[1]], [1.0]), truth.line(n=50_001)
    output_map = truth.output_map([1], scale=sigma, cap=2 * sigma + 12)
    network = compile_layers(chaos, tol, output_map=output_map)
    assert truth.error(network(x), np.exp(sigma * x), w / w.sum()) <= tol


@pytest.mark.parametrize("coefficient", [8e-9, 1e-8, 2e-8])
def test_a_narrow_exponent_that_climbs_to_a_distant_cap(truth, coefficient):
    chaos = HermiteChaos([[1], [14]], [0.25, coefficient])
    output_map, (x, w) = truth.output_map([1], cap=32.0), truth.line()
    network = compile_layers(chaos, 1e-3, output_map=output_map)
    assert truth.error(network(x), output_map(chaos(x)), w) <= 1e-3
    assert network.size < 20_000


def test_powers_carry_a_wild_output_past_an_exp(truth):
    chaos = HermiteChaos([[1], [12]], [[1.0, 1.0], [0.0, 1e-3]])
    output_map = truth.output_map([1, 0])
    network, (x, w) = compile_layers(chaos, 1e-4, "relu3", output_map), truth.line(reach=15.0)
    assert truth.error(network(x), output_map(chaos(x)), w).max() <= 1e-4


def test_an_exp_out_of_reach_names_a_tolerance_that_holds(truth):
    chaos, (x, w) = HermiteChaos([[1]], [1.0]), truth.line()
    output_map = truth.output_map([1], scale=5.0, cap=19.0)
    with pytest.raises(AccuracyError, match="attainable") as caught:
        compile_layers(chaos, 1e-11, output_map=output_map)
    network = compile_layers(chaos, caught.value.attainable, output_map=output_map)
    assert truth.error(network(x), np.exp(5 * x), w) <= caught.value.attainable < 1e-2


@pytest.mark.parametrize("activation", ["relu", "relu2"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_outputs_at_and_past_the_limits_of_size(truth, sign, activation):
    chaos, (x, w) = HermiteChaos([[1], [2]], [10.0 ** (99 * sign)] * 2), truth.line()
    assert truth.error(compile_layers(chaos, 1e-8, activation)(x), chaos(x), w) <= 1e-8
    with pytest.raises(AccuracyError, match="change its units"):
        compile_layers(HermiteChaos([[1]], [10.0 ** (170 * sign)]), 0.1, activation)
    output_map = truth.output_map([1], offset=400.0 * sign)
    with pytest.raises(AccuracyError, match="change its units"):
        compile_layers(HermiteChaos([[1]], [1.0]), 0.1, activation, output_map)


@pytest.mark.parametrize("tol", [1e-2, 1e-5])
def test_components_with_and_without_exp(truth, tol):
    components = np.random.default_rng(0).uniform(-1, 1, (3, 5))
    output_map = truth.output_map([1, 0, -1, 1, 0], 0.3, 0.5, components=components)
    chaos = truth.chaos(8, 120, 3)
    network = compile_layers(chaos, tol, output_map=output_map)
    assert errors(truth, network, chaos, output_map).max() <= tol


def test_a_group_pools_its_error_and_drops_what_it_does_not_need(truth):
    components = np.random.default_rng(0).standard_normal((8, 300)) * 0.2 ** np.arange(8)[:, None]
    output_map = truth.output_map([0] * 300, components=components, groups=[7] * 300)
    chaos, (y, w) = truth.chaos(6, 60, 8), truth.samples(6, n=4000)
    network, exact = compile_layers(chaos, 1e-2, output_map=output_map), output_map(chaos(y))
    assert (w @ (network(y) - exact) ** 2).sum() <= 1e-4 * (w @ (exact - w @ exact) ** 2).sum()
    assert network.layers()[-1][0].nnz < 0.6 * components.size


@pytest.mark.parametrize("activation", ["relu", "relu2"])
def test_the_ceiling_of_an_output_map(truth, activation):
    chaos = HermiteChaos([[0], [1], [2]], [[0.2, 0.0], [1.0, 0.0], [0.0, 0.3]])
    output_map = truth.output_map([1, 0, 1], 0.1, 0.7, components=np.ones((2, 3)))
    output_map = replace(output_map, ceiling=np.array([0.5, 0.8, np.inf]))
    network, (x, w) = compile_layers(chaos, 1e-3, activation, output_map), truth.line()
    assert truth.error(network(x), output_map(chaos(x)), w).max() <= 1e-3


def test_a_pruned_exponent_does_not_explode(truth):
    # The expansion of cos(1.5 x) is tame, but its first few terms are far from it in the tails.
    k = np.arange(0, 62, 2)
    c = np.exp(-(1.5**2) / 2) * (-(1.5**2)) ** (k // 2) / np.sqrt(factorial(k))
    chaos, output_map = HermiteChaos(k[:, None], c), truth.output_map([1], cap=15.0)
    network, (x, w) = compile_layers(chaos, 1e-2, output_map=output_map), truth.line()
    assert truth.error(network(x), output_map(chaos(x)), w) <= 1e-2
    assert network.size < 1000


@pytest.mark.parametrize("logs", [[0, 0], [1, 0]])
@pytest.mark.parametrize("tol", [1e-2, 1e-8])
def test_networks_are_bounded(truth, logs, tol):
    chaos, output_map = truth.chaos(6, 80, 2), truth.output_map(logs)
    network, y = compile_layers(chaos, tol, output_map=output_map), truth.samples(6, n=500)[0]
    for size in (1e3, 1e12, 1e100, 1e307):
        assert abs(network(size * y.clip(-9, 9))).max() < 1e9


def test_sizes(truth):
    chaos = truth.chaos(20, 300)
    sizes = [compile_layers(chaos, tol).size for tol in (1e-1, 1e-2, 1e-3, 1e-4)]
    assert sizes == sorted(sizes) and sizes[-1] <= 15 * chaos.n_terms + 500
    assert 20 * sizes[-1] < hermite_basis(chaos.indices, 1e-4).size


def test_outputs_share_their_products(truth):
    one, many = (compile_layers(truth.chaos(10, 200, n), 1e-4).size for n in (1, 20))
    assert many < 8 * one


def test_compiling_is_deterministic(truth):
    chaos, output_map = truth.chaos(6, 80), truth.output_map([1])
    first, second = (compile_layers(chaos, 1e-3, output_map=output_map) for _ in range(2))
    assert_array_equal(first.weights, second.weights)


@pytest.mark.parametrize(
    ("indices", "coefficients", "tol"),
    [([[2]], [1.0], 1e-17), ([[0], [2]], [1e12, 1.0], 1e-8), ([[1], [500]], [1.0, 1e-3], 1e-6)],
)
def test_a_tolerance_out_of_reach_names_one_that_holds(truth, indices, coefficients, tol):
    chaos = HermiteChaos(indices, coefficients)
    with pytest.raises(AccuracyError, match="attainable") as caught:
        compile_layers(chaos, tol)
    tol, (x, w) = caught.value.attainable, truth.line()
    assert tol < 0.01
    assert truth.error(compile_layers(chaos, tol)(x), chaos(x), w, chaos.variance) <= tol


@pytest.mark.parametrize("tol", [0.0, -1.0, np.nan, np.inf, "0.1", None])
def test_bad_tolerances(tol):
    with pytest.raises(ValueError, match="tol="):
        compile_layers(HermiteChaos([[1]], [1.0]), tol)


def test_other_bad_input(truth):
    chaos = HermiteChaos([[1]], [1.0])
    with pytest.raises(ValueError, match="takes 2 values"):
        compile_layers(chaos, 0.1, output_map=truth.output_map([0, 0]))
    with pytest.raises(ValueError, match="pass a HermiteChaos"):
        compile_layers(MappedChaos(chaos, truth.output_map([0])), 0.1)
