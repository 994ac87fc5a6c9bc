"""Pictures. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from .assessment import (
    plot_convergence,
    plot_distribution,
    plot_held_out,
    plot_network,
    plot_sobol,
    plot_spectrum,
)
from .maps import plot_cells, plot_field, plot_mesh

__all__ = [
    "plot_cells",
    "plot_convergence",
    "plot_distribution",
    "plot_field",
    "plot_held_out",
    "plot_mesh",
    "plot_network",
    "plot_sobol",
    "plot_spectrum",
]
