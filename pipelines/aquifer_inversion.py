"""Invert one sample of the aquifer dataset, and compare the result with that sample's truth.

    python pipelines/aquifer_dataset.py
    python pipelines/aquifer_inversion.py

The last sample's noisy heads are the data. Its flows are withheld, and predicted.
"""

import argparse
from pathlib import Path

import numpy as np

import lognormal_uq as lq


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path, nargs="?", default=Path("results/aquifer_dataset.h5"))
    parser.add_argument("--sample", type=int, default=-1)
    parser.add_argument("--draws", type=int, default=500, help="for each of 32 chains")
    parser.add_argument("--output", type=Path, default=Path("results/aquifer_posterior.nc"))
    arguments = parser.parse_args()

    dataset = lq.load(arguments.dataset)
    surrogate = dataset.fit(min(len(dataset) - 1, 160), activation=None)
    is_head = np.array([name.startswith("OW-") for name in dataset.names])
    data = np.where(is_head, dataset["noisy_observations"][arguments.sample], np.nan)
    posterior = lq.invert(surrogate, data, **dataset.noise, draws=arguments.draws)
    posterior.save(arguments.output)
    lq.plots.posterior_figure(posterior).savefig(arguments.output.with_suffix(".png"), dpi=150)
    print(posterior)

    modes = dataset.model.kl_modes
    truth = modes.log_coefficient(dataset["y"][arguments.sample])
    error = posterior.log_coefficient_mean - truth
    print(f"\nroot mean square error of log a: {np.sqrt(np.mean(error**2)):.3f}", end=" ")
    print(f"(the prior's is {np.sqrt(np.mean((modes.log_mean - truth) ** 2)):.3f})")
    covered = np.mean(np.abs(error) < 1.96 * posterior.log_coefficient_std)
    print(f"cells whose true log a is within the 95 % interval: {covered:.0%}")
    low, high = np.quantile(posterior.predict(), [0.025, 0.975], axis=0)
    for i in np.flatnonzero(~is_head):
        true_flow = dataset["observations"][arguments.sample, i]
        print(f"{dataset.names[i]}: {low[i]:.4g} to {high[i]:.4g} m3/s, truly {true_flow:.4g}")
    print(f"\nWrote {arguments.output} and {arguments.output.with_suffix('.png')}")


if __name__ == "__main__":
    main()
