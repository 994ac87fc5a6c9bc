"""Inversion

The problem is `sensors` (100 modes, 25 outputs, 3,969 unknowns) with noise of 1 % of each output's
mean. The figure is the smallest effective sample size of any mode, per second on one core. Ours
counts everything: building the model, fitting the surrogate to `tol=1e-2` without a network, the
MAP point, warm-up, 32 chains of 2,000 draws and their diagnostics.

The peers are charged for their draws alone. They start from posterior draws, and their settings
come from trial runs that are not counted. BlackJAX and emcee call our batched solver; BlackJAX has
32 vectorised chains and the posterior covariance as its inverse mass matrix. pCN needs too many
steps to run on the plain scikit-fem loop, so its chain runs on a surrogate and each step is charged
one solve. Where a peer's chains are short for their correlation, the estimate flatters it.

The last rows are `pipelines/aristoff_bangerth.py` with its defaults, on all cores. They need the
benchmark's measurements at `../shared/outside/aristoff_bangerth/z_hat.txt`.
"""

import time
from pathlib import Path

import numpy as np

import lognormal_uq as lq
from lognormal_uq.inversion import ess_and_rhat
from pipelines import aristoff_bangerth

from ..harness import CORES, Row, best_time, study
from ..peers import samplers
from ..problems import PROBLEMS

PROBLEM = PROBLEMS["sensors"]
MEASUREMENTS = Path(__file__).parents[3] / "shared" / "outside" / "aristoff_bangerth" / "z_hat.txt"


def rate(sample):
    """The smallest effective sample size of the draws that `sample()` returns, per second."""
    start = time.perf_counter()
    draws = sample()
    seconds = time.perf_counter() - start
    return ess_and_rhat(draws)[0].min() / seconds


def best_pcn(density, start, mean, root, betas, n_steps):
    """The effective samples for each solve, at the beta with the longest mean squared jump."""
    beta = max(betas, key=lambda b: b**2 * samplers.pcn(density, start, mean, root, b, 300)[1])
    draws, _ = samplers.pcn(density, start, mean, root, beta, n_steps, n_steps // 1000)
    return ess_and_rhat(draws)[0].min() / (len(start) * n_steps), beta


def best_hmc(density, start, covariance):
    trials = []
    for n_leapfrog, sizes in ((3, (0.45, 0.6)), (4, (0.4, 0.5)), (5, (0.35, 0.45)), (7, (0.3,))):
        run = samplers.blackjax_runner(density, start, covariance, n_leapfrog)
        trials += [(rate(lambda r=run, s=size: r(s, 60)), n_leapfrog, size, run) for size in sizes]
    _, n_leapfrog, size, run = max(trials, key=lambda trial: trial[0])
    return f"BlackJAX HMC, {n_leapfrog} steps of {size}", rate(lambda: run(size, 400))


def published_means():
    benchmark, start = aristoff_bangerth, time.perf_counter()
    with lq.threads(len(CORES)):
        posterior = lq.invert(
            benchmark.benchmark_model(),
            np.loadtxt(MEASUREMENTS),
            benchmark.NOISE_STD,
            chains=benchmark.CHAINS,
            draws=benchmark.DRAWS,
            progress=False,
        )
    seconds, what = time.perf_counter() - start, "Aristoff and Bangerth"
    yield Row(f"{what}, time", f"{seconds:.0f} s", target="600 s", met=seconds < 600)
    means = zip(benchmark.PUBLISHED_MEANS.items(), *benchmark.theta_means(posterior), strict=True)
    for (k, published), mean, error in means:
        off = mean / published - 1
        ours = f"{mean:.5f} ± {error:.5f}: {off:+.2%}"
        yield Row(f"{what}, mean of theta_{k}", ours, f"{published}", "2 %", abs(off) < 0.02)


def measure():
    modes, observable, pde = study(PROBLEM)
    model, rng = lq.ResponseMap(modes, observable, pde), np.random.default_rng(0)
    noise = 0.01 * model(rng.standard_normal((1000, 100))).mean(axis=0)
    data = model(rng.standard_normal(100)) + noise * rng.standard_normal(25)
    quiet = {"progress": False}

    def fit(tol):
        return lq.fit_surrogate(modes, observable, pde=pde, tol=tol, activation=None, **quiet)

    def ours(make_model, **options):
        start = time.perf_counter()
        posterior = lq.invert(make_model(), data, noise, **quiet, **options)
        return posterior, posterior.ess.min() / (time.perf_counter() - start)

    surrogate = fit(5e-3)
    lq.invert(surrogate, data, noise, draws=50, **quiet)  # loads the kernels
    posterior, screened = ours(lambda: fit(1e-2), draws=2000)
    yield Row(f"surrogate, then `invert` ({posterior.run.method})", f"{screened:,.0f} a second")
    yield Row("the same with 500 draws a chain", f"{ours(lambda: fit(1e-2))[1]:,.0f} a second")
    direct = ours(lambda: lq.ResponseMap(modes, observable, pde))[1]
    yield Row("`invert` on the solver alone, 500 draws a chain", f"{direct:,.0f} a second")

    def versus(name, peer, target):
        ratio, times = screened / peer, f"{target} times" if target else ""
        met = ratio >= target if target else None
        return Row(name, f"{ratio:,.1f} times the peer", f"{peer:.3g} a second", times, met)

    start, cheap = posterior.thinned(32), lq.LogPosterior(surrogate, data, noise)
    plain = best_time(lambda: PROBLEM.response(start[:8])) / 8
    prior = np.zeros(100), np.eye(100), (0.01, 0.02, 0.03, 0.05, 0.08), 50_000
    laplace = posterior.map, np.linalg.cholesky(posterior.laplace.covariance), (0.3, 0.6, 1), 2000
    for name, settings, target in (("prior", prior, 50), ("Laplace approximation", laplace, 0)):
        per_solve, beta = best_pcn(cheap, start[:16], *settings)
        yield versus(f"pCN about the {name}, beta {beta}, plain loop", per_solve / plain, target)
    batched = best_time(lambda: model(start)) / len(start)
    yield versus(f"pCN about the {name}, beta {beta}, our solver", per_solve / batched, 2)

    density, covariance = lq.LogPosterior(model, data, noise), np.cov(posterior.thinned().T)
    yield versus(*best_hmc(density, start, covariance), 2)
    nuts = samplers.blackjax_runner(density, start, covariance)
    size = max((0.3, 0.45), key=lambda size: rate(lambda: nuts(size, 30)))
    yield versus(f"BlackJAX NUTS, step {size}", rate(lambda: nuts(size, 150)), 2)
    walkers = posterior.thinned(208)
    yield versus("emcee, 208 walkers", rate(lambda: samplers.emcee_moves(density, walkers, 400)), 2)
    if MEASUREMENTS.exists():
        yield from published_means()
