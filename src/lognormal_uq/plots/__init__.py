"""Pictures. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from .assessment import (
    plot_convergence,
    plot_distribution,
    plot_held_out,
    plot_network,
    plot_sobol,
    plot_spectrum,
)
from .maps import plot_cells, plot_field, plot_mesh, plot_nodes
from .posterior import (
    plot_posterior_mean,
    plot_posterior_std,
    plot_residuals,
    plot_trace,
    posterior_figure,
)

__all__ = [
    "plot_cells",
    "plot_convergence",
    "plot_distribution",
    "plot_field",
    "plot_held_out",
    "plot_mesh",
    "plot_network",
    "plot_nodes",
    "plot_posterior_mean",
    "plot_posterior_std",
    "plot_residuals",
    "plot_sobol",
    "plot_spectrum",
    "plot_trace",
    "posterior_figure",
]
