"""Fit the flow through a square of uncertain conductivity, and write a checkpoint and a figure.

python pipelines/quickstart.py
"""

import argparse
from pathlib import Path

import numpy as np
import skfem
from matplotlib.figure import Figure

import lognormal_uq as lq


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tol", type=float, default=1e-2)
    parser.add_argument("--output", type=Path, default=Path("results/quickstart.h5"))
    arguments = parser.parse_args()

    mesh = skfem.MeshTri().refined(5).with_defaults()  # names the sides left, right, bottom, top
    modes = lq.karhunen_loeve(mesh, lq.Matern(nu=1.5, length=0.4, log_variance=1.0), n_modes=40)
    pde = lq.Diffusion(dirichlet={"left": 1.0, "right": 0.0})
    surrogate = lq.fit_surrogate(modes, lq.Outflow("right"), pde=pde, tol=arguments.tol)
    surrogate.save(arguments.output)

    mean, spread = surrogate.mean[0], np.sqrt(surrogate.variance[0])
    low, high = surrogate.quantile([0.05, 0.95])[:, 0]
    print(surrogate.report)
    print(f"\nflow: mean {mean:.4f}, standard deviation {spread:.4f}")
    print(f"90 % of flows lie between {low:.3f} and {high:.3f}")

    figure = Figure((13, 7.5), layout="constrained")
    for ax, plot in zip(
        figure.subplots(2, 3).flat,
        (
            lq.plots.plot_field,
            lq.plots.plot_convergence,
            lq.plots.plot_held_out,
            lq.plots.plot_distribution,
            lq.plots.plot_sobol,
            lq.plots.plot_network,
        ),
        strict=True,
    ):
        plot(surrogate, ax=ax)
    figure.savefig(picture := arguments.output.with_suffix(".png"))
    print(f"\nWrote {arguments.output} and {picture}")


if __name__ == "__main__":
    main()
