"""Inverting finite-element models and their surrogates, and what a posterior offers."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import arviz
import emcee
import numpy as np
import pytest
import skfem
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import Problem
from lognormal_uq.inversion import ess_and_rhat, screening

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PROBLEM = Problem(1, 16, 2, 1.0, 0.2, 0.9, "sensors")
DATA = np.array([0.19, np.nan, 0.24, np.nan, np.nan])
NOISE = 0.02


@pytest.fixture(scope="module")
def model():
    return lq.ResponseMap(*study(PROBLEM))


@pytest.fixture(scope="module")
def quadrature():
    """Nodes and weights of the posterior, from the closed form of the 1-D finite elements."""
    axis = np.linspace(-6, 6, 241)
    y = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    resistance, middles = np.exp(-y @ PROBLEM.psi_cells) / 16, (np.arange(16) + 0.5) / 16
    flux = (resistance @ middles / resistance.sum(axis=1))[:, None] - middles
    hats = np.clip(16 * PROBLEM.points - np.arange(16), 0, 1)
    values = (resistance * flux) @ hats.T
    assert_allclose(values[::9000], PROBLEM.response(y[::9000]), rtol=1e-9)
    weights = np.exp(-0.5 * (y**2).sum(1) - 0.5 * np.nansum(((values - DATA) / NOISE) ** 2, axis=1))
    return y, weights / weights.sum()


def standard_errors_off(samples, quadrature):
    """The worst of the first and second moments, in standard errors of the draws."""
    y, weights = quadrature
    moments = np.concatenate([samples, (samples - weights @ y) ** 2], axis=-1)
    truth = weights @ np.hstack([y, (y - weights @ y) ** 2])
    error = moments.std(axis=(0, 1)) / np.sqrt(ess_and_rhat(moments)[0])
    return np.max(np.abs(moments.mean(axis=(0, 1)) - truth) / error)


def fit(**options):
    modes, observable, pde = study(PROBLEM)
    return lq.fit_surrogate(modes, observable, pde=pde, activation=None, **options)


@pytest.fixture(scope="module")
def poor():
    return fit(indices=[[0, 0], [1, 0], [0, 1]], transform="none", tol=0, max_solves=32)


@pytest.fixture(scope="module")
def posterior(model):
    return lq.invert(model, DATA, NOISE)


def test_the_solver_alone_matches_quadrature(posterior, quadrature):
    assert standard_errors_off(posterior.samples, quadrature) < 4
    assert posterior.run.method == "direct"


def test_a_good_surrogate_screens_and_saves_solves(quadrature, posterior):
    good = fit(tol=1e-3)
    screened = lq.invert(good, DATA, NOISE)
    assert screened.run.method == "screened" and screened.run.solves < posterior.run.solves
    assert standard_errors_off(screened.samples, quadrature) < 4
    alone = lq.invert(good, DATA, NOISE, exact=False)
    assert alone.surrogate_error < 0.05 and alone.run.solves == 256
    assert standard_errors_off(alone.samples, quadrature) < 4


def test_a_poor_surrogate_is_wrong_alone_and_right_by_default(poor, model, quadrature):
    with pytest.warns(RuntimeWarning, match="not the model's posterior"):
        alone = lq.invert(poor, DATA, NOISE, exact=False)
    assert standard_errors_off(alone.samples, quadrature) > 20
    y = alone.thinned()
    errors = np.sqrt(np.mean((poor(y) - model(y)) ** 2, axis=0))[[0, 2]] / NOISE
    assert alone.surrogate_error == pytest.approx(errors.max(), rel=0.15)
    checked = lq.invert(poor, DATA, NOISE)
    assert checked.run.method == "refitted" and checked.ess.min() > 3000
    assert standard_errors_off(checked.samples, quadrature) < 4


def test_delayed_acceptance_corrects_a_biased_screen(monkeypatch, quadrature):
    biased = fit(tol=1e-3)
    plain = biased.model
    shifted = lq.HermiteChaos(biased.latent_chaos.indices, 1.04 * biased.latent_chaos.coefficients)
    biased.latent_chaos = shifted
    biased = lq.Surrogate.from_state(biased.state()).with_model(plain)
    monkeypatch.setattr(screening, "fit_near", lambda *_: None)
    with warnings.catch_warnings(action="ignore"):
        alone = lq.invert(biased, DATA, NOISE, exact=False)
    checked = lq.invert(biased, DATA, NOISE)
    assert standard_errors_off(alone.samples, quadrature) > 10
    assert checked.run.method == "screened"
    assert standard_errors_off(checked.samples, quadrature) < 4


def test_the_solver_takes_over_where_no_refit_helps(monkeypatch, poor, quadrature):
    monkeypatch.setattr(screening, "fit_near", lambda *_: None)
    monkeypatch.setattr(screening, "_USEFUL", 1.0)
    posterior = lq.invert(poor, DATA, NOISE, draws=200)
    assert posterior.run.method == "direct"
    assert standard_errors_off(posterior.samples, quadrature) < 4


def test_a_surrogate_of_a_function_needs_that_function(model, quadrature, tmp_path):
    surrogate = lq.fit_chaos(lambda y: model(y), [1, 1], tol=0.1, activation=None)
    posterior = lq.invert(surrogate, DATA, NOISE, draws=200)
    assert standard_errors_off(posterior.samples, quadrature) < 4
    assert_array_equal(posterior.predict(n=9), model(posterior.thinned(9)))
    posterior.save(tmp_path / "x.nc")
    with pytest.raises(ValueError, match="needs a posterior of a ResponseMap"):
        lq.load(tmp_path / "x.nc").predict()
    with pytest.raises(ValueError, match="exact=False"):
        lq.invert(pickle.loads(pickle.dumps(surrogate)), DATA, NOISE)


def test_emcee_samples_the_log_density(model, quadrature):
    density = lq.LogPosterior(model, DATA, NOISE)
    sampler = emcee.EnsembleSampler(32, 2, density, vectorize=True)
    start = 0.1 * np.random.default_rng(0).standard_normal((32, 2))
    sampler.run_mcmc(emcee.State(start, random_state=np.random.RandomState(0).get_state()), 1200)
    assert standard_errors_off(sampler.get_chain(discard=200).swapaxes(0, 1), quadrature) < 4


def test_the_gradient_matches_differences_and_overflow_is_rejected(model, poor):
    covariance = NOISE**2 * (np.eye(5) + 0.5)
    y, steps = np.array([[0.3, -0.8], [1e5, 0.0]]), 1e-6 * np.eye(2)
    for source in (poor, model):
        density = lq.LogPosterior(source, DATA, noise_covariance=covariance)
        value, gradient = density.value_and_gradient(y)
        assert_allclose(value, density(y))
        assert_allclose(gradient[0], (density(y[0] + steps) - density(y[0] - steps)) / 2e-6, 1e-6)
    assert value[1] == -np.inf and not gradient[1].any()


def test_the_draws_do_not_depend_on_the_threads_or_the_executor(model):
    with lq.threads(1):
        one = lq.invert(model, DATA, NOISE, draws=100)
    with lq.threads(3):
        assert_array_equal(lq.invert(model, DATA, NOISE, draws=100).samples, one.samples)
    with ThreadPoolExecutor(2) as pool:
        shared = lq.invert(model, DATA, NOISE, draws=100, executor=pool)
    assert_array_equal(shared.samples, one.samples)


def test_maps_and_predictions_are_those_of_the_draws(posterior):
    fields = posterior.thinned() @ PROBLEM.psi_cells
    assert_allclose(posterior.log_coefficient_mean, fields.mean(axis=0), atol=1e-12)
    assert_allclose(posterior.log_coefficient_std, fields.std(axis=0, ddof=1), rtol=1e-10)
    centre = posterior.predict(lq.PointValues([[0.5]]), n=5)
    assert_allclose(centre[:, 0], PROBLEM.response(posterior.thinned(5))[:, 2], rtol=1e-10)


def test_a_saved_posterior_opens_here_and_in_arviz(posterior, tmp_path):
    posterior.save(tmp_path / "x.nc")
    loaded = lq.load(tmp_path / "x.nc")
    assert str(loaded) == str(posterior)
    assert_array_equal(loaded.predict(lq.Average()), posterior.predict(lq.Average()))
    assert_array_equal(loaded.laplace.covariance, posterior.laplace.covariance)
    np.testing.assert_equal(loaded.stats, posterior.stats)
    data = arviz.from_netcdf(tmp_path / "x.nc")
    assert data.posterior.y.dims == ("chain", "draw", "mode")
    assert data.sample_stats.diverging.dtype == bool
    assert_array_equal(data.observed_data.data, DATA)
    assert_allclose(arviz.rhat(data).y, posterior.rhat)
    with xarray.open_dataset(tmp_path / "x.nc", group="posterior") as group:
        assert_array_equal(group.y, posterior.samples)


def test_one_mode_and_correlated_noise_round_trip(tmp_path):
    modes = lq.KLModes(skfem.MeshLine().refined(2), np.full((1, 4), 0.5))
    model = lq.ResponseMap(modes, lq.PointValues([[0.5], [0.25]]))
    covariance = [[1e-4, 5e-5], [5e-5, 1e-4]]
    lq.invert(model, [0.1, 0.08], None, covariance, draws=100).save(tmp_path / "x.nc")
    loaded = lq.load(tmp_path / "x.nc")
    assert_array_equal(loaded.observations.noise, covariance)
    assert_allclose(loaded.log_coefficient_std, 0.5 * loaded.std[0])


def test_many_modes_through_a_coarse_surrogate_satisfy_steins_identities():
    """Under the true density E s = 0 and E y s = -1, where s is the gradient of its logarithm."""
    modes, observable, pde = study(Problem(2, 8, 30, 2.5, 0.2, 0.8, "sensors"))
    options = {"tol": 0, "max_solves": 16, "transform": "none", "activation": None}
    coarse = lq.fit_surrogate(modes, observable, pde=pde, **options)
    data = coarse.model(np.random.default_rng(0).standard_normal(30))
    density = lq.LogPosterior(coarse.model, data, 0.002)

    def worst(posterior):
        y = posterior.samples
        scores = density.value_and_gradient(posterior.thinned())[1].reshape(y.shape)
        by_chain = np.concatenate([scores, (y - posterior.mean) * scores + 1], axis=2).mean(axis=1)
        return np.abs(by_chain.mean(axis=0) / by_chain.std(axis=0)).max() * np.sqrt(len(y) - 1)

    assert worst(lq.invert(coarse, data, 0.002, draws=200)) < 5  # of 60 t-values, 31 degrees
    with warnings.catch_warnings(action="ignore"):
        assert worst(lq.invert(coarse, data, 0.002, draws=200, exact=False)) > 10
