"""The inversion benchmark of Aristoff and Bangerth (arXiv:2102.07263).

    python pipelines/aristoff_bangerth.py path/to/z_hat.txt

-div(a grad u) = 10 on the unit square with u = 0 on its boundary, on 32 x 32 bilinear elements.
a is theta_k on block k of an 8 x 8 grid, and u is observed at 13 x 13 points with noise 0.05. The
data file, z_hat.txt, comes with the MCMC-Laplace program of the deal.II code gallery.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import skfem

import lognormal_uq as lq

PUBLISHED_MEANS = {2: 0.97738, 9: 0.0937215, 10: 0.1157992, 63: 1.59984}
NOISE_STD, CHAINS, DRAWS = 0.05, 64, 1000


def benchmark_model():
    """The prior is exp(-(ln theta)^2 / 8) as a density in theta, so ln theta = 4 + 2 y."""

    def blocks(x):
        return 2.0 * (np.floor(8 * x[0]) + 8 * np.floor(8 * x[1]) == np.arange(64)[:, None])

    axis = np.linspace(0, 1, 33)
    modes = lq.KLModes(skfem.MeshQuad.init_tensor(axis, axis), blocks, log_mean=4.0)
    points = [(i / 14, j / 14) for i in range(1, 14) for j in range(1, 14)]
    return lq.ResponseMap(modes, lq.PointValues(points), lq.Diffusion(source=10.0, dirichlet=0.0))


def theta_means(posterior):
    """Return the means of the published blocks, and their standard errors over the chains."""
    by_chain = np.exp(4 + 2 * posterior.samples[..., list(PUBLISHED_MEANS)]).mean(axis=1)
    return by_chain.mean(axis=0), by_chain.std(axis=0) / np.sqrt(max(len(by_chain) - 1, 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the file of 169 measurements")
    parser.add_argument("--chains", type=int, default=CHAINS)
    parser.add_argument("--draws", type=int, default=DRAWS, help="for each chain")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, help="a netCDF file to save the posterior in")
    arguments = parser.parse_args()

    start = time.perf_counter()
    posterior = lq.invert(
        benchmark_model(),
        np.loadtxt(arguments.data),
        noise_std=NOISE_STD,
        chains=arguments.chains,
        draws=arguments.draws,
        seed=arguments.seed,
    )
    print(posterior)
    means, errors = theta_means(posterior)
    print(f"\n{'':<9}{'mean':>9}{'std error':>11}{'published':>11}{'off by':>9}")
    for (k, published), mean, error in zip(PUBLISHED_MEANS.items(), means, errors, strict=True):
        print(f"theta_{k:<3}{mean:9.5f}{error:11.5f}{published:11.5f}{mean / published - 1:+9.2%}")
    print(f"\n{time.perf_counter() - start:.0f} s")
    if arguments.output:
        posterior.save(arguments.output)


if __name__ == "__main__":
    main()
