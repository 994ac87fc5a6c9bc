"""A posterior: maps of the coefficient, the fit to the data, and the chains."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .maps import plot_cells
from .style import BLUE, GREY, ORANGE, axes, model_of, modes_of, plain

_MOST_NAMES, _MOST_CHAINS, _MOST_DRAWS = 40, 6, 1000


def plot_posterior_mean(posterior: Any, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw the posterior mean of log10 a. `style` is that of `plot_cells`."""
    mesh, values = modes_of(posterior).mesh, posterior.log_coefficient_mean / np.log(10)
    return plot_cells(mesh, values, ax, "posterior mean of log10 a", **style)


def plot_posterior_std(posterior: Any, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw the posterior standard deviation of log10 a. `style` is that of `plot_cells`."""
    mesh, values = modes_of(posterior).mesh, posterior.log_coefficient_std / np.log(10)
    return plot_cells(mesh, values, ax, "posterior std of log10 a", **{"cmap": "magma"} | style)


def plot_residuals(posterior: Any, ax: Axes | None = None) -> Axes:
    """Draw each observation's predicted minus observed value, in units of its noise."""
    ax, observations = axes(ax), posterior.observations
    seen = np.flatnonzero(observations.observed)
    residuals = (posterior.predict(n=400) - observations.values)[:, seen] / observations.std[seen]
    low, middle, high = np.quantile(residuals, [0.025, 0.5, 0.975], axis=0)
    x = np.arange(len(seen))
    ax.axhspan(-1.96, 1.96, color=GREY, alpha=0.15, linewidth=0, label="95 % of the noise")
    ax.errorbar(
        x, middle, (middle - low, high - middle), fmt=".", color=BLUE, label="95 % of draws"
    )
    ax.set_ylabel("(model - data) / noise")
    if len(seen) <= _MOST_NAMES:
        names = [plain(observations.names[i], 16) for i in seen]
        ax.set_xticks(x, names, rotation=90, fontsize="x-small")
    else:
        ax.set_xlabel("observation")
    ax.legend(fontsize="small", frameon=False, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def plot_trace(posterior: Any, mode: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw a few chains of one mode, by default the one with the largest R-hat."""
    ax, j = axes(ax), int(posterior.rhat.argmax()) if mode is None else mode
    draws = np.arange(posterior.samples.shape[1])[:: posterior.samples.shape[1] // _MOST_DRAWS + 1]
    ax.plot(draws, posterior.samples[:_MOST_CHAINS, draws, j].T, linewidth=0.5, alpha=0.8)
    verdict = "" if posterior.mixed else ": the chains have not mixed"
    title = f"R-hat {posterior.rhat[j]:.3f}, effective size {posterior.ess[j]:,.0f}{verdict}"
    ax.set(xlabel="draw", ylabel=f"y[{j}]")
    ax.set_title(title, fontsize="small", color="black" if posterior.mixed else ORANGE)
    return ax


def posterior_figure(posterior: Any) -> Figure:
    """Return a new figure, unknown to pyplot, with each of the plots that this posterior allows."""
    plots: list[Any] = [plot_posterior_mean, plot_posterior_std] if model_of(posterior) else []
    plots += [plot_trace] if posterior.model is None else [plot_residuals, plot_trace]
    rows, columns = -(-len(plots) // 2), min(len(plots), 2)
    figure = Figure(figsize=(6 * columns, 3.8 * rows), layout="constrained")
    for plot, ax in zip(plots, figure.subplots(rows, columns, squeeze=False).flat, strict=True):
        plot(posterior, ax=ax)
    return figure
