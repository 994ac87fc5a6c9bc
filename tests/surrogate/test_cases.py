"""Kinds of problem that chaos tools are known to get wrong."""

import numpy as np
import pytest
import skfem
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import lognormal_uq as lq

MEAN, VARIANCE = np.exp(1 / 8) / 8, (np.exp(1 / 2) - np.exp(1 / 4)) / 64
CENTRE = lq.PointValues([[0.5]])


@pytest.mark.parametrize("transform", ["auto", "none"])
@pytest.mark.parametrize(("level", "source"), [(0, 1), (1e6, 1), (0, 1e-9), (-3, -1e12), (0, -1)])
def test_offsets_and_scales_leave_the_relative_error_alone(rod, level, source, transform):
    pde = lq.Diffusion(source=source, dirichlet=level)
    s = lq.fit_surrogate(rod, CENTRE, pde=pde, tol=1e-6, transform=transform, activation=None)
    assert s.report.converged
    assert_allclose(s.mean - level, source * MEAN, rtol=1e-6)
    assert_allclose(s.variance, source**2 * VARIANCE, rtol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("tol", [1e-2, 1e-5])
def test_a_rare_change_of_sign_is_kept(rod, sign, tol):
    pde = lq.Diffusion(source=sign, dirichlet=-0.02 * sign)
    s = lq.fit_surrogate(rod, CENTRE, pde=pde, tol=tol)
    values = sign * s([[3.0], [4.2]])[:, 0]
    assert values[0] > 0 > values[1]
    if tol < 1e-3:
        tail = s.exceedance(0.0)[0]
        assert_allclose(1 - tail if sign > 0 else tail, norm.sf(2 * np.log(6.25)), rtol=0.02)


def test_constant_outputs_hold_up_nothing(square):
    everywhere = lq.Outflow(lambda x: x[0] > -1)
    s = lq.fit_surrogate(square, [lq.PointValues([[0.0, 0.5], [0.5, 0.5]]), everywhere], tol=1e-3)
    assert s.report.converged and s.report.solves < 300
    assert_array_equal(s.report.constant, [True, False, True])
    assert "constant" in str(s.report)
    assert_allclose(s.mean[[0, 2]], [0, 1], atol=1e-12)
    sobol = s.sobol()
    for figure in (s.variance, s.covariance, sobol.first, sobol.total, s.report.errors):
        assert np.isfinite(figure).all() and not figure[[0, 2]].any()
    assert_allclose(s.quantile([0.1, 0.9])[:, 2], 1)
    assert s.report.network_error <= 1e-3


@pytest.mark.parametrize("tol", [0, 1e-2])
def test_a_fit_of_constants_alone(rod, tol):
    pde = lq.Diffusion(source=1.0, dirichlet=3.0)
    s = lq.fit_surrogate(rod, lq.PointValues([[0.0]]), pde=pde, tol=tol, max_solves=100)
    assert s.report.converged and s.report.error == 0
    assert_array_equal([s([1.0]), s.mean, s.variance], [[3], [3], [0]])
    assert not s.sobol().total.any()


def with_slopes(function, jacobian, gradients):
    return {"value_and_jacobian": lambda y: (function(y), jacobian(y))} if gradients else {}


@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize(("power", "mean", "variance"), [(2, 1, 2), (4, 3, 96)])
def test_even_functions_have_no_linear_term(gradients, power, mean, variance):
    def g(y):
        return y[:, 0] ** power

    extra = with_slopes(g, lambda y: power * y ** (power - 1) * [1, 0, 0], gradients)
    s = lq.fit_chaos(g, [1, 0.5, 0.25], tol=1e-6, activation=None, **extra)
    assert s.report.converged
    assert_allclose([s.mean[0], s.variance[0]], [mean, variance], rtol=1e-6)


@pytest.mark.parametrize("gradients", [True, False])
def test_a_pure_interaction_of_minor_inputs(gradients):
    def g(y):
        return y[:, 4] * y[:, 7] * y[:, 9]

    def jacobian(y):
        return np.isin(np.arange(10), [4, 7, 9]) * g(y)[:, None] / y

    extra = with_slopes(g, jacobian, gradients)
    s = lq.fit_chaos(g, 1 / np.arange(1, 11), tol=1e-6, activation=None, **extra)
    assert s.report.converged and s.report.solves < 3000
    assert_allclose(s.sobol().total[0, [4, 7, 9]], 1, atol=1e-6)


@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize("decay", [0, 1])
def test_two_of_1000_inputs(gradients, decay):
    def g(y):
        return y[:, 2] + 2 * y[:, 10] + y[:, 2] * y[:, 10]

    def jacobian(y):
        slopes = np.zeros_like(y)
        slopes[:, 2], slopes[:, 10] = 1 + y[:, 10], 2 + y[:, 2]
        return slopes

    b = np.arange(1.0, 1001) ** -decay
    s = lq.fit_chaos(g, b, tol=1e-6, activation=None, **with_slopes(g, jacobian, gradients))
    assert s.report.converged and s.report.solves < 1000
    sobol = s.sobol()
    assert_allclose(sobol.first[0, [2, 10]], [1 / 6, 2 / 3], atol=1e-6)
    assert_allclose(sobol.total[0, [2, 10]], [1 / 3, 5 / 6], atol=1e-6)


def test_the_data_overrule_a_zero_weight():
    s = lq.fit_chaos(lambda y: y[:, 0] + y[:, 1] ** 2, [1.0, 0.0], tol=1e-6, activation=None)
    assert_allclose(s.variance, 3, rtol=1e-5)


def test_the_logarithm_is_given_up_where_it_stalls(true_errors):
    j = np.arange(1, 4)[:, None]
    modes = lq.KLModes(skfem.MeshLine().refined(6), lambda x: 2 * np.sin(np.pi * j * x[0]) / j)
    s = lq.fit_surrogate(
        modes, lq.PointValues([[0.37]]), tol=3e-3, max_solves=3000, activation=None
    )
    assert s.report.converged and true_errors(s, s.model, 3) < 3e-3


def test_a_wrong_jacobian_is_set_aside(true_errors):
    def g(y):
        return np.sin(y @ [1, 0.5])

    extra = with_slopes(g, lambda y: np.cos(y @ [1, 0.5])[:, None] * [2, 1], True)
    s = lq.fit_chaos(g, [1, 1], tol=1e-3, activation=None, **extra)
    assert s.report.converged and true_errors(s, g, 2) < 1e-3


@pytest.mark.filterwarnings("ignore::lognormal_uq.ConvergenceWarning")
def test_a_rare_jump_that_the_gradient_misses_shows_in_the_error(true_errors):
    def g(y):
        return 30 * (y[:, 0] > 3) + y[:, 1]

    extra = with_slopes(g, lambda y: 0 * y + [0, 1], True)
    s = lq.fit_chaos(g, [1, 1], tol=0.1, max_solves=1000, activation=None, **extra)
    low, high = s.report.error_interval
    assert low < true_errors(s, g, 2, n=400_000) < high


def test_the_cap_on_a_curved_exponent_costs_less_than_tol():
    s = lq.fit_chaos(lambda y: np.exp(0.1 * y**2), [1.0], tol=1e-5, activation=None)
    y = np.linspace(-20, 20, 4001)
    squared = np.trapezoid(norm.pdf(y) * (s(y[:, None])[:, 0] - np.exp(0.1 * y**2)) ** 2, y)
    assert squared < 1e-5**2 * (0.6**-0.5 - 1 / 0.8)


def test_values_stay_finite_far_out(fitted):
    y = 40 * np.random.default_rng(0).choice([-1.0, 0.0, 1.0], (200, fitted.n_modes))
    assert np.isfinite(fitted(y)).all() and np.isfinite(fitted.jacobian(y)).all()


def test_small_outputs_are_not_hidden_by_large_ones(true_errors):
    def g(y):
        return np.column_stack([1e9 * y[:, 0], 1e-9 * np.sin(y[:, 1] + y[:, 0] / 2)])

    s = lq.fit_chaos(g, [1, 1], tol=1e-3, activation=None)
    assert s.report.converged and true_errors(s, g, 2).max() < 1e-3
