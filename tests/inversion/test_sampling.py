"""The sampler against posteriors that are known in closed form or by quadrature."""

import arviz
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import lognormal_uq as lq
from lognormal_uq.inversion import ess_and_rhat, moves
from lognormal_uq.inversion.mixture import acceptance

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Linear:
    def __init__(self, n_outputs, n_modes, seed=0):
        self.n_outputs, self.n_modes = n_outputs, n_modes
        weights = np.random.default_rng(seed).standard_normal((n_modes, n_outputs))
        self.matrix = weights.T / np.arange(1, n_modes + 1)

    def __call__(self, y):
        return y @ self.matrix.T

    def jacobian(self, y):
        return np.broadcast_to(self.matrix, (len(y), *self.matrix.shape))

    def posterior(self, data, covariance):
        """The mean and covariance, by conditioning the joint Gaussian on the observed outputs."""
        seen = ~np.isnan(data)
        a, noise = self.matrix[seen], covariance[np.ix_(seen, seen)]
        gain = a.T @ np.linalg.inv(a @ a.T + noise)
        return gain @ data[seen], np.eye(self.n_modes) - gain @ a


class Function:
    """A model without derivatives."""

    def __init__(self, function, n_modes):
        self.function, self.n_modes, self.n_outputs = function, n_modes, 1

    def __call__(self, y):
        return self.function(y)[:, None]


def curved(y):
    return y[:, 1] + np.exp(0.8 * y[:, 0])


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_linear_gaussian_posterior_with_missing_data(correlation):
    model, std = Linear(5, 8), np.array([0.1, 0.02, 0.3, 0.1, 1.0])
    covariance = np.outer(std, std) * correlation ** np.abs(np.subtract.outer(*[np.arange(5)] * 2))
    data = np.array([1.0, -0.5, np.nan, 0.3, 2.0])
    noise = {"noise_covariance": covariance} if correlation else {"noise_std": std}
    posterior = lq.invert(model, data, **noise, chains=16, draws=500)
    mean, exact = model.posterior(data, covariance)
    assert_allclose(posterior.map, mean, atol=1e-6)
    assert_allclose(posterior.laplace.covariance, exact, atol=1e-9)
    assert_allclose(posterior.laplace.std**2, exact.diagonal(), atol=1e-9)
    z = np.linalg.solve(np.linalg.cholesky(exact), (posterior.thinned() - mean).T)
    assert_allclose(z.mean(axis=1), 0, atol=0.05)  # 4.5 standard errors of 8,000 draws
    assert_allclose(np.cov(z), np.eye(8), atol=0.07)
    assert posterior.mixed and posterior.surrogate_error is None


@pytest.mark.parametrize("noise_std", [1e-7, 1e5])
def test_very_sharp_and_very_vague_data(noise_std):
    model, data = Linear(2, 4), np.array([0.3, -0.2])
    posterior = lq.invert(model, data, noise_std, chains=8, draws=300)
    precision = np.linalg.inv(model.matrix @ model.matrix.T) + np.eye(2) / noise_std**2
    spread = np.sqrt(np.linalg.inv(precision).diagonal())
    assert_allclose(posterior.predict().std(axis=0), spread, rtol=0.08)


def test_curved_skewed_posterior_matches_quadrature():
    axis = np.linspace(-6, 6, 601)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)

    def energy(y):
        return 0.5 * np.sum(y**2, axis=1) + 0.5 * ((curved(y) - 1.5) / 0.2) ** 2

    weights = np.exp(-energy(grid))
    weights /= weights.sum()
    posterior = lq.invert(Function(curved, 2), 1.5, 0.2, draws=1000)
    for statistic in (lambda y: y, np.square, lambda y: y**3, lambda y: y < -1):
        truth, values = weights @ statistic(grid), statistic(posterior.samples).astype(float)
        error = values.std(axis=(0, 1)) / np.sqrt(ess_and_rhat(values)[0])
        assert (np.abs(values.mean(axis=(0, 1)) - truth) < 4.5 * error).all()
    assert np.abs(posterior.laplace.mean - weights @ grid).max() > 0.2  # Laplace alone would fail
    assert_allclose(posterior.map, minimize(lambda y: energy(y[None])[0], [0, 0]).x, atol=1e-5)


def test_efficiency_does_not_fall_with_the_number_of_modes():
    def ess_per_gradient(n_modes):
        weights = 1 / np.arange(1, n_modes + 1) ** 2

        class Model:
            n_outputs = 1

            def __call__(self, y):
                return (y[:, 1] + np.exp(0.6 * y @ weights))[:, None]

            def jacobian(self, y):
                slope = 0.6 * np.exp(0.6 * y @ weights)[:, None] * weights + np.eye(1, n_modes, 1)
                return slope[:, None]

        model = Model()
        model.n_modes = n_modes
        runs = [lq.invert(model, 1.5, 0.3, chains=16, draws=300, seed=seed) for seed in range(3)]
        return np.median([run.ess.min() / run.stats["n_steps"].sum() for run in runs])

    # Up to 12 modes the sampler has extra moves, so both sizes are above that.
    assert ess_per_gradient(500) > 0.5 * ess_per_gradient(15)


class TwoPeaks:
    """y_0^2 with three times the slope for y_0 > 0, so that the peaks differ in width and mass."""

    n_outputs = 1

    def __init__(self, n_modes):
        self.n_modes = n_modes

    def __call__(self, y):
        return np.where(y[:, :1] > 0, 3, 1) * y[:, :1] ** 2

    def jacobian(self, y):
        return (np.where(y[:, :1] > 0, 6, 2) * y[:, :1] * np.eye(1, self.n_modes))[:, None]


@pytest.mark.parametrize("n_modes", [1, 40])
def test_separate_peaks_get_their_true_shares(n_modes):
    posterior = lq.invert(TwoPeaks(n_modes), 3.0, 0.05, chains=16, draws=400, max_steps=16)
    axis = np.linspace(-4, 4, 20_001)
    weights = np.exp(-0.5 * axis**2 - 0.5 * ((TwoPeaks(1)(axis[:, None])[:, 0] - 3) / 0.05) ** 2)
    share = weights[axis > 0].sum() / weights.sum()  # 0.61, where the chains start half and half
    assert np.mean(posterior.samples[..., 0] > 0) == pytest.approx(share, abs=0.04)
    assert posterior.run.peaks == 2 and posterior.map[0] == pytest.approx(1, abs=1e-3)


def test_chains_stuck_in_separate_peaks_are_reported(monkeypatch):
    monkeypatch.setattr(moves, "PeakJumps", lambda peaks: None)
    with pytest.warns(RuntimeWarning, match="not mixed|at least 2 peaks") as caught:
        posterior = lq.invert(TwoPeaks(20), 3.0, 0.02, chains=8, draws=100, max_steps=8)
    assert len(caught) == 2 and posterior.rhat[0] > 1.2
    assert not posterior.mixed and "NOT MIXED" in str(posterior)


def test_a_thin_curved_ridge_matches_its_limit_without_noise():
    posterior = lq.invert(Function(curved, 2), 1.5, 1e-4, draws=300, max_steps=8)
    first = np.linspace(-6, 6, 2001)
    weights = np.exp(-0.5 * first**2 - 0.5 * (1.5 - np.exp(0.8 * first)) ** 2)
    edges = first[np.searchsorted(np.cumsum(weights) / weights.sum(), [0.02, 0.25, 0.5, 0.9])]
    below = np.mean(posterior.thinned()[:, :1] < edges, axis=0)
    assert_allclose(below, [0.02, 0.25, 0.5, 0.9], atol=0.04)
    assert posterior.predict().std() == pytest.approx(1e-4, rel=0.1)


def test_a_slow_run_is_lengthened_unless_draws_is_given(monkeypatch):
    monkeypatch.setattr(moves, "covering_mixture", lambda *_: None)
    arguments = {"model": Function(curved, 2), "data": 1.5, "noise_std": 0.3, "max_steps": 1}
    with pytest.warns(RuntimeWarning, match="not mixed"):
        assert lq.invert(**arguments, draws=500).run.thin == 1
    posterior = lq.invert(**arguments)
    assert posterior.run.thin > 1 and posterior.mixed and posterior.samples.shape == (32, 500, 2)


@given(st.lists(st.floats(-30, 30), min_size=1, max_size=30))
def test_the_predicted_acceptance_is_the_mean_over_pairs(log_weights):
    w = np.exp(log_weights)
    expected = np.minimum.outer(w, w).mean() / w.mean()
    assert acceptance(np.array(log_weights)) == pytest.approx(expected)


def test_data_that_the_model_cannot_fit_are_reported():
    with pytest.warns(RuntimeWarning, match="does not fit the data"):
        lq.invert(Linear(6, 1), np.arange(6.0), 0.01, chains=8, draws=100)


def test_the_seed_decides_the_draws_and_one_chain_is_enough():
    first, again, other = (
        lq.invert(Linear(1, 1), [0.1], 0.5, chains=1, draws=300, thin=2, warmup=40, seed=seed)
        for seed in (1, 1, 2)
    )
    assert first.samples.shape == (1, 300, 1)
    assert_array_equal(first.samples, again.samples)
    assert not np.isin(first.samples, other.samples).any()


@given(st.integers(0, 99), st.floats(-0.5, 0.95), st.integers(2, 5), st.integers(200, 301))
def test_diagnostics_agree_with_arviz(seed, correlation, chains, draws):
    x = np.random.default_rng(seed).standard_normal((chains, draws, 2))
    for t in range(1, draws):
        x[:, t] += correlation * x[:, t - 1]
    x[..., 1] = x[..., 1].round()  # ties, as rejections leave
    ess, rhat = ess_and_rhat(x)
    reference = arviz.convert_to_dataset(x)
    assert_allclose(rhat, arviz.rhat(reference).x, rtol=1e-9)
    assert_allclose(ess, arviz.ess(reference).x, rtol=0.1)  # ArviZ adds half of one more lag


def test_chains_that_never_moved_are_not_mixed():
    ess, rhat = ess_and_rhat(np.ones((4, 100, 1)))
    assert ess[0] <= 1 and rhat[0] == np.inf


def test_data_by_name_masked_or_none_mean_the_same():
    model, y = Linear(3, 2), np.ones(2)
    model.names = ["a", "b", "c"]
    expected = lq.LogPosterior(model, [1, np.nan, 3], [1, np.nan, 2])(y)
    assert expected == pytest.approx(-1 - 0.5 * np.sum(((model(y)[::2] - [1, 3]) / [1, 2]) ** 2))
    assert lq.LogPosterior(model, {"c": 3, "a": 1}, {"a": 1, "c": 2})(y) == expected
    assert lq.LogPosterior(model, [1, None, 3], [1, 0, 2])(y) == expected
    assert lq.LogPosterior(model, np.ma.masked_equal([1, -999, 3], -999), [1, 1, 2])(y) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": [1, 2, 3]}, "2 outputs"),
        ({"data": [np.nan, np.nan]}, "Every value"),
        ({"data": [np.inf, 1]}, "infinite"),
        ({"data": ["a", "b"]}, "real numbers"),
        ({"data": {"well": 1}}, "names .'well'."),
        ({"noise_std": None}, "exactly one"),
        ({"noise_covariance": np.eye(2)}, "exactly one"),
        ({"noise_std": 0}, "positive"),
        ({"noise_std": [1, np.nan]}, "nan for 'output 1'"),
        ({"noise_std": None, "noise_covariance": np.eye(3)}, r"pass \(2, 2\)"),
        ({"noise_std": None, "noise_covariance": [[1, 0], [0.5, 1]]}, "symmetric"),
        ({"noise_std": None, "noise_covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"draws": 0}, "draws=0"),
        ({"chains": 1.5}, "chains=1.5"),
        ({"seed": -1}, "seed=-1"),
        ({"executor": 2}, "cannot run tasks"),
        ({"draws": 10**12}, "GB of memory"),
        ({"model": np.sin}, "fit_chaos"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        lq.invert(**{"model": Linear(2, 2), "data": [1, 2], "noise_std": 1} | arguments)
