"""Each of the paper's blocks against the bound that the paper states for it."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import eval_hermitenorm

from lognormal_uq import network as nn

BOUNDS = st.sampled_from([1e-3, 0.5, 1.0, 7.0, 100.0])
RELATIVE = st.sampled_from([0.3, 1e-2, 1e-6, 1e-11])


def exact_hermite(n, x):
    return eval_hermitenorm(n, x) / math.sqrt(math.factorial(n))


def box(bound, dim):
    inside = np.random.default_rng(0).uniform(-1, 1, (3000, dim))
    return bound * np.vstack([inside, np.sign(inside[:200]), np.zeros(dim)])


@given(st.integers(1, 12), st.floats(-2, 2), st.floats(-2, 2))
def test_piecewise_linear(n, left, right):
    rng = np.random.default_rng(n)
    knots, values = rng.uniform(0.1, 1, n).cumsum() - 3, rng.standard_normal(n)
    network, x = nn.piecewise_linear(knots, values, left, right), np.linspace(-20, 20, 999)
    outer = left * (x - knots[0]).clip(max=0) + right * (x - knots[-1]).clip(0)
    assert_allclose(network(x[:, None])[:, 0], np.interp(x, knots, values) + outer, atol=1e-11)
    assert network.depth == 1 and network.size <= 3 * n + 4


@pytest.mark.parametrize("margin", [1.0, 1e-2, 1e-9])
@pytest.mark.parametrize(
    "inner",
    [nn.square(3.0, 1e-6), nn.piecewise_linear([-1, 2.5], [4, -2], 3, -5), nn.affine([[2]], 1)],
)
def test_truncation(inner, margin):
    network = nn.truncate(inner, 3.0, margin)
    x = np.linspace(-3 + margin, 3 - margin, 1001)[:, None]
    assert_allclose(network(x)[1:-1], inner(x)[1:-1], atol=1e-12)
    outside = np.array([[3.0], [3 + 1e-12], [4.0], [1e9], [1e300]])
    assert_array_equal(network(np.vstack([outside, -outside])), 0.0)
    edge = np.linspace(3 - margin, 3, 101)[:, None]
    assert (abs(network(edge)) <= abs(inner(edge)) + 1e-12).all()
    assert network.size <= 4 * inner.size + 30 and network.depth <= inner.depth + 4


@given(BOUNDS, RELATIVE)
def test_square(bound, relative):
    network, x = nn.square(bound, relative * bound**2), box(bound, 1)
    assert abs(network(x) - x**2).max() <= relative * bound**2
    assert network.size <= 12 + 3.5 * math.log2(1 / relative)


@given(st.integers(1, 7), BOUNDS, RELATIVE)
def test_product(d, bound, relative):
    network, x = nn.product(d, bound, relative * bound**d), box(bound, d)
    assert abs(network(x)[:, 0] - x.prod(axis=1)).max() <= relative * bound**d
    digits = 3 + math.log2(d / relative)
    assert network.size <= 12 * d * digits and network.depth <= math.log2(2 * d) * digits


@given(st.integers(0, 13), BOUNDS, RELATIVE)
def test_polynomial(degree, bound, relative):
    rng = np.random.default_rng(degree)
    c = rng.standard_normal(degree + 1) * (rng.random(degree + 1) < 0.8)
    c /= bound ** np.arange(degree + 1)
    network, x = nn.polynomial(c, bound, relative), box(bound, 1)
    assert abs(network(x) - np.polynomial.polynomial.polyval(x, c)).max() <= relative


@pytest.mark.parametrize(
    ("n", "bound", "eps"), [(0, 3, 0.1), (1, 6, 1e-3), (4, 9, 1e-4), (7, 14, 1e-8)]
)
def test_hermite_with_a_given_bound(truth, n, bound, eps):
    network, (x, w) = nn.hermite(n, eps, bound), truth.line()
    values = network(x)
    tail = math.sqrt(2**n * math.factorial(n)) * (3 * bound) ** n * math.exp(-(bound**2) / 4)
    assert truth.error(values, exact_hermite(n, x), w, 1.0) <= eps + tail
    assert not values[abs(x) > bound].any() and abs(values).max() <= 1 + (3 * bound) ** n
    assert abs(values - exact_hermite(n, x))[abs(x) < bound - 1e-3].max() <= eps


@pytest.mark.parametrize(("n", "eps"), [(1, 0.3), (2, 1e-12), (5, 1e-3), (12, 1e-8), (30, 1e-4)])
def test_hermite_with_the_papers_bound(truth, n, eps):
    network, (x, w) = nn.hermite(n, eps), truth.line()
    assert truth.error(network(x), exact_hermite(n, x), w, 1.0) <= 2 * eps
    bound = nn.hermite_bound(n, eps)
    assert bound == pytest.approx(math.sqrt(24 * (n * math.log(2 * n) - math.log(eps))))
    assert_array_equal(network([[bound], [-1e30]]), 0.0)
    assert network.size <= 30 * (1 + n**2 * math.log(bound) + n * math.log(n / eps))
    assert network.depth <= 3 * (1 + math.log(n)) * (n * math.log(bound) - math.log(eps))


@pytest.mark.parametrize("eps", [0.1, 1e-8])
def test_hermite_basis(truth, eps):
    indices = np.array([nu for nu in itertools.product(range(5), repeat=3) if sum(nu) <= 4])
    y, w = truth.samples(3, n=3000)
    exact = np.array([math.prod(map(exact_hermite, nu, y.T)) for nu in indices]).T
    assert truth.error(nn.hermite_basis(indices, eps)(y), exact, w, 1.0).max() <= eps


@pytest.mark.parametrize(
    ("build", "exact", "dim"),
    [
        (lambda eps: nn.square(1e3, eps), lambda x: x[:, 0] ** 2, 1),
        (lambda eps: nn.product(5, 1e3, eps), lambda x: x.prod(axis=1), 5),
        (
            lambda eps: nn.polynomial([1, 2, 0, -3, 0, 1], 1e3, eps),
            lambda x: np.polyval([1, 0, -3, 0, 2, 1], x[:, 0]),
            1,
        ),
    ],
)
def test_an_accuracy_out_of_reach_names_one_that_holds(build, exact, dim):
    with pytest.raises(nn.AccuracyError, match="attainable") as caught:
        build(1e-12)
    eps, x = caught.value.attainable, box(1e3, dim)
    assert abs(build(eps)(x)[:, 0] - exact(x)).max() <= eps


@pytest.mark.parametrize("n", [1, 8, 30])
def test_the_finest_hermite_block_holds(truth, n):
    with pytest.raises(nn.AccuracyError) as caught:
        nn.hermite(n, 1e-17)
    eps, (x, w) = caught.value.attainable, truth.line()
    assert truth.error(nn.hermite(n, eps)(x), exact_hermite(n, x), w, 1.0) <= 2 * eps


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.square(-1.0, 0.1), "bound"),
        (lambda: nn.square(1e200, 1.0), "no correct digit"),
        (lambda: nn.product(0, 1.0, 0.1), "d=0"),
        (lambda: nn.hermite(2, 0.5), "1/e"),
        (lambda: nn.hermite(200, 0.1), "no correct digit"),
        (lambda: nn.hermite_basis([[200, 1]], 0.1), "no correct digit"),
        (lambda: nn.piecewise_linear([1, 1], [0, 1]), "increasing"),
        (lambda: nn.truncate(nn.identity(1), 1.0, 2.0), "margin"),
        (lambda: nn.truncate(nn.identity(2), 1.0, 0.5), "1 value to 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
