import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import factorial

import lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import Problem

CENTRE = lq.PointValues([[0.5, 0.5]])


def test_the_main_job_meets_its_tolerance(fitted, true_errors):
    report = fitted.report
    assert report.converged and report.error <= report.error_interval[1] <= 5e-3
    assert true_errors(fitted, fitted.model, 12).max() < 5e-3
    network = true_errors(lambda y: fitted.network(torch.tensor(y)).detach(), fitted.model, 12)
    assert network.max() < 5e-3 and report.network_error <= 1.1 * report.error
    assert fitted.names[:2] == ["A", "B"]
    assert all(word in str(report) for word in ("converged", "network", "default model problem"))


def test_it_matches_the_plain_solver(true_errors):
    problem = Problem(2, 10, 20, 3.0, 0.2, 0.7, "outflow")
    modes, observable, pde = study(problem)
    s = lq.fit_surrogate(modes, observable, pde=pde, tol=3e-3, activation=None)
    assert true_errors(s, problem.response, 20, n=500) < 3e-3


def test_the_set_is_downward_closed(fitted):
    indices = fitted.latent_chaos.indices.toarray()
    members = set(map(tuple, indices))
    for step in np.eye(12, dtype=int):
        assert members >= set(map(tuple, np.maximum(indices - step, 0)))


def test_the_parts_make_the_whole(fitted):
    y = np.random.default_rng(0).standard_normal((9, 12))
    assert_allclose(fitted.output_map(fitted.latent_chaos(y)), fitted(y), rtol=1e-13)
    steps = 1e-6 * np.eye(12)
    differences = np.stack([fitted(y + e) - fitted(y - e) for e in steps], axis=-1) / 2e-6
    assert_allclose(fitted.jacobian(y), differences, atol=1e-8)
    assert fitted(y[0]).shape == (3,) and fitted.jacobian(y[0]).shape == (3, 12)
    assert fitted(y[:0]).shape == (0, 3)


def test_tensors_give_differentiable_tensors(fitted):
    y = torch.randn(4, 12, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for function in (fitted, fitted.latent_chaos):
        (slopes,) = torch.autograd.grad(function(y.requires_grad_())[:, 1].sum(), y)
        assert_allclose(slopes, function.jacobian(y.detach().numpy())[:, 1], atol=1e-12)


def test_every_solve_is_counted():
    calls = []

    def g(y):
        calls.append(len(y))
        return np.exp(y @ [0.4, 0.2]) + 0.1 * np.exp(y[:, 1])

    s = lq.fit_chaos(g, [1, 1], tol=0, max_solves=150, test_solves=40, activation=None)
    assert (s.report.solves, s.report.test_solves, sum(calls)) == (150, 40, 190)


def test_held_out_solves_shape_nothing(square):
    a, b = (
        lq.fit_surrogate(square, CENTRE, tol=0, max_solves=48, test_solves=n, activation=None)
        for n in (0, 64)
    )
    assert_array_equal(a.latent_chaos.coefficients, b.latent_chaos.coefficients)
    assert np.isnan(a.report.error) and not a.report.converged and "not assessed" in str(a.report)


def test_the_seed_alone_fixes_the_result(square):
    def fit(seed, threads):
        with lq.threads(threads):
            s = lq.fit_surrogate(square, CENTRE, tol=0, max_solves=200, seed=seed, activation=None)
        return s(np.ones(12))

    assert fit(1, 1) == fit(1, 3) != fit(2, 1)


def test_more_solves_help(square, true_errors):
    fits = [
        lq.fit_surrogate(square, CENTRE, tol=0, max_solves=n, activation=None)
        for n in (4, 16, 64, 256)
    ]
    errors = np.concatenate([true_errors(s, s.model, 12) for s in fits])
    assert errors[0] < 1 and (errors[1:] < errors[:-1] / 2).all()


@pytest.mark.parametrize(("sigma", "tol"), [(0.1, 1e-4), (1.0, 1e-3), (2.0, 3e-2)])
def test_the_interval_holds_the_true_error(sigma, tol, true_errors):
    modes = study(Problem(1, 32, 10, 4.0, 0.2, sigma, "centre"))[0]
    inside, widths = 0, []
    for seed in range(20):
        s = lq.fit_surrogate(modes, lq.PointValues([[0.3]]), tol=tol, seed=seed, activation=None)
        low, high = s.report.error_interval
        inside += low <= true_errors(s, s.model, 10, n=50_000)[0] <= high
        widths.append(high / low)
    assert inside >= 17 and np.median(widths) < 4


def test_a_spent_budget_warns_and_keeps_the_best(square, true_errors):
    with pytest.warns(lq.ConvergenceWarning, match="max_solves=64"):
        s = lq.fit_surrogate(square, CENTRE, tol=1e-12, max_solves=64)
    assert not s.report.converged and s.report.solves == 64
    assert true_errors(s, s.model, 12) < 3e-3


def test_a_network_that_float64_cannot_build_does_not_cost_the_fit():
    with pytest.warns(UserWarning, match="no network"):
        s = lq.fit_chaos(lambda y: np.exp(np.sin(2 * y)), [1.0], tol=1e-4, activation="relu16")
    assert s.report.converged and s.network is None


def test_too_few_held_out_solves_end_the_fit_at_its_first_check(square):
    with pytest.warns(lq.ConvergenceWarning, match="test_solves=2 is too few"):
        s = lq.fit_surrogate(square, CENTRE, test_solves=2, activation=None)
    assert s.report.solves < 200


@pytest.mark.filterwarnings("ignore::lognormal_uq.ConvergenceWarning")
def test_a_fit_ends_at_its_tolerance_or_its_budget():
    modes = study(Problem(1, 32, 10, 3.0, 0.2, 2.0, "centre"))[0]
    for seed in range(8):
        options = {"tol": 0.1, "max_solves": 150, "seed": seed, "activation": None}
        report = lq.fit_surrogate(modes, lq.PointValues([[0.3]]), **options).report
        assert report.converged or report.solves == 150


def test_masked_samples_are_refused(fitted):
    with pytest.raises(ValueError, match="12 masked entries"):
        fitted(np.ma.masked_greater(np.ones(12), 0))


def test_a_hopeless_tolerance_ends_a_long_fit():
    with pytest.warns(lq.ConvergenceWarning, match="too slowly"):
        s = lq.fit_chaos(
            lambda y: np.abs(y[:, 0]) ** 3 + y[:, 1:].prod(axis=1) ** 3,
            [1, 1, 1],
            tol=1e-12,
            activation=None,
        )
    assert s.report.solves < 20_000 and s.report.error < 0.05


def test_noise_ends_the_fit_early():
    rng = np.random.default_rng(0)
    with pytest.warns(lq.ConvergenceWarning, match="hardly lowered"):
        s = lq.fit_chaos(lambda y: y[:, 0] + 0.1 * rng.normal(size=len(y)), [1, 1], tol=1e-3)
    assert s.report.solves < 5000
    assert_allclose(s.report.error, 0.1, rtol=0.25)
    assert_allclose(s([1.0, 0.0]), 1, atol=0.03)


def test_a_kink_converges_slowly_and_honestly(true_errors):
    def g(y):
        return np.abs(y[:, 0] + 0.3) + y[:, 1]

    s = lq.fit_chaos(g, [1, 1], tol=5e-2, activation=None)
    assert s.report.converged and true_errors(s, g, 2) < 5e-2


def test_a_given_set_is_kept_and_gives_the_known_coefficients():
    k = np.arange(16)
    s = lq.fit_chaos(
        np.exp, [1.0], indices=k[:, None], tol=0, max_solves=2000, transform="none", activation=None
    )
    assert_array_equal(s.latent_chaos.indices.toarray()[:, 0], k)
    c = s.latent_chaos.coefficients[:, 0] * s.output_map.scale + (k == 0) * s.output_map.offset
    assert_allclose(c, np.exp(0.5) / np.sqrt(factorial(k)), atol=1e-6)


def test_the_papers_set_serves_a_pde(square, true_errors):
    indices = lq.weighted_set(square.b, n_terms=200)
    s = lq.fit_surrogate(square, CENTRE, indices=indices, tol=0, max_solves=200, activation=None)
    assert s.latent_chaos.n_terms == 200 and true_errors(s, s.model, 12) < 0.02


@pytest.mark.parametrize(("gradients", "bound"), [(True, 3e-4), (False, 2e-2)])
def test_samples_that_exist_can_be_fitted(square, gradients, bound, true_errors):
    model = lq.ResponseMap(square, CENTRE)
    y = np.random.default_rng(1).standard_normal((500, 12))
    s = lq.fit_samples(y, *model.value_and_jacobian(y)[: 1 + gradients], activation=None)
    error = true_errors(s, model, 12)[0]
    assert (s.report.solves, s.report.test_solves) == (400, 100)
    assert s.report.error_interval[0] < error < min(bound, s.report.error_interval[1])


def test_a_field_gives_mean_and_variance_maps(square):
    s = lq.fit_surrogate(square, [lq.Field(), lq.Outflow(lambda x: x[0] == 0)], tol=2e-2)
    y = np.random.default_rng(3).standard_normal((20_000, 12))
    truth = s.model(y)
    misses, spread = ((s(y) - truth) ** 2).mean(axis=0), truth.var(axis=0)
    assert s.report.converged and len(s.report.errors) == 2
    assert misses[:-1].sum() < 2e-2**2 * spread[:-1].sum() and misses[-1] < 2e-2**2 * spread[-1]
    assert s.latent_chaos.n_outputs < 40
    assert_allclose(s.mean, truth.mean(axis=0), rtol=0.03, atol=1e-12)
    assert_allclose(s.variance, spread, rtol=0.15, atol=1e-12)


@pytest.mark.parametrize("gradients", [True, False])
def test_cost_follows_the_rank_of_many_outputs(gradients, true_errors):
    mixing = np.random.default_rng(0).normal(size=(2, 500))

    def g(y):
        return np.column_stack([y[:, 0] * y[:, 1], y[:, 2] ** 2]) @ mixing

    def both(y):
        slopes = np.stack([y[:, [1, 0, 2]] * [1, 1, 0], y * [0, 0, 2]], axis=1)
        return g(y), mixing.T @ slopes

    s = lq.fit_chaos(
        g, np.ones(3), value_and_jacobian=both if gradients else None, tol=1e-6, activation=None
    )
    assert s.latent_chaos.n_outputs == 2 and true_errors(s, g, 3).max() < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": -1}, "tol=-1"),
        ({"tol": np.nan}, "tol=nan"),
        ({"max_solves": 2}, "max_solves=2"),
        ({"test_solves": 1.5}, "test_solves=1.5"),
        ({"transform": "sqrt"}, "sqrt"),
        ({"activation": "tanh"}, "tanh"),
        ({"seed": -1}, "seed=-1"),
        ({"indices": [[0, 0, 0]]}, "3 columns"),
        ({"indices": [[1, 0]]}, "constant term"),
        ({"executor": "many"}, "executor"),
    ],
)
def test_bad_options_are_refused_before_any_solve(options, message):
    with pytest.raises(ValueError, match=message):
        lq.fit_chaos(lambda y: pytest.fail("solved"), [1, 1], **options)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda y: y[0], {}, "shape"),
        (lambda y: 1e-200 * y[:, 0], {}, "change its unit"),
        (lambda y: 1e200 * y[:, 0], {}, r"over 1e\+140"),
        (lambda y: np.where(y[:, 0] > 0, 1.0, np.nan), {}, "NaN"),
        (lambda y: y[:, 0], {"transform": "log"}, "keep their sign"),
        (lambda y: y[:, 0], {"value_and_jacobian": lambda y: (y[:, 0], y[:, :1])}, "Jacobians"),
    ],
)
def test_bad_functions_are_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        lq.fit_chaos(function, [1, 1], **options)
