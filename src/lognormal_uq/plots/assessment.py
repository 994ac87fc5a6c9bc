"""The spectrum, the fit's error, and what the surrogate says of its outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, LogLocator, MaxNLocator

from ..core.arrays import Array, count
from ..core.streams import gaussian_rows
from ..core.threads import spans
from .style import BLUE, GREY, ORANGE, axes, modes_of, output_index, plain

if TYPE_CHECKING:
    from ..chaos import SobolIndices
    from ..surrogate import Surrogate


def plot_spectrum(source: Any, ax: Axes | None = None) -> Axes:
    """Draw the covariance's eigenvalues or, for modes that were given, their sup norms b_j."""
    ax, modes = axes(ax), modes_of(source)
    known = modes.eigenvalues is not None
    values = modes.eigenvalues if known else modes.b
    j = np.flatnonzero(values > 0)
    ax.plot(j + 1, values[j], ".", color=BLUE, markersize=4)
    ax.set(xlabel="mode", ylabel="eigenvalue" if known else "sup norm", title="Spectrum")
    if len(j):
        ax.set_yscale("log")
    if modes.captured is not None:
        ax.set_title(f"{modes.n_modes:,} modes hold {100 * modes.captured:.1f} % of the variance")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def plot_convergence(surrogate: Surrogate, ax: Axes | None = None) -> Axes:
    """Draw the fit's own error estimate against solves, and the final held-out error."""
    ax, report = axes(ax), surrogate.report
    ax.set(xlabel="solves", ylabel="error", title="Error against solves")
    rounds = [(step.solves, step.error) for step in report.history if 0 < step.error < np.inf]
    if rounds:
        ax.plot(*zip(*rounds, strict=True), ".-", color=BLUE, label="the fit's own estimate")
    if assessed := 0 < report.error < np.inf:
        bar = np.abs(np.subtract(report.error_interval, report.error))[:, None]
        label = "held out, with 95 % interval"
        ax.errorbar(report.solves, report.error, bar, fmt="o", color=ORANGE, capsize=3, label=label)
    if report.tol > 0:
        ax.axhline(report.tol, color=GREY, linestyle="--", label="tolerance")
    if rounds or assessed:
        ax.set(xscale="log", yscale="log")
        low, high = ax.get_ylim()
        ax.set_ylim(low, high * (high / low) ** 0.35)  # room for the legend
        ax.xaxis.set_major_formatter(LogFormatter())
        ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.4)))
        ax.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter("")
        ax.legend(fontsize="small", frameon=False, loc="upper right")
    return ax


def plot_held_out(surrogate: Surrogate, output: int | str = 0, ax: Axes | None = None) -> Axes:
    """Draw the surrogate against the solves that the fit never saw. They favour the tails."""
    ax, i, held_out = axes(ax), output_index(surrogate, output), surrogate.report.held_out
    ax.set(xlabel="held-out solve", ylabel="surrogate", title=plain(surrogate.names[i]))
    if len(held_out.y):
        truth = held_out.values[:, i]
        ax.plot(truth, surrogate(held_out.y)[:, i], ".", color=BLUE, markersize=4)
        ax.axline((truth[0], truth[0]), slope=1, color=GREY, linewidth=0.8, zorder=0)
    ax.locator_params(nbins=3)
    return ax


def sample_outputs(surrogate: Surrogate, outputs: list[int], n: int = 20_000) -> Array:
    """Return some outputs at n Gaussian samples, as (n, len(outputs))."""
    parts = spans(count(n, "n"), 1 + 2**22 // max(surrogate.n_outputs, surrogate.n_modes))
    y = (gaussian_rows(0, "plot", rows.start, rows.stop, surrogate.n_modes) for rows in parts)
    return np.vstack([surrogate(block)[:, outputs] for block in y])


def plot_distribution(
    surrogate: Surrogate,
    output: int | str = 0,
    ax: Axes | None = None,
    *,
    samples: Array | None = None,
) -> Axes:
    """Draw an output's histogram, from `samples` of it or new ones, and its 5 to 95 % range."""
    ax, i = axes(ax), output_index(surrogate, output)
    values = sample_outputs(surrogate, [i])[:, 0] if samples is None else samples
    low, *marks, high = np.quantile(values, [0.001, 0.05, 0.5, 0.95, 0.999])
    ax.set(xlabel="value", ylabel="density", title=plain(surrogate.names[i]), yticks=[])
    if high - low <= 1000 * np.spacing(abs(high)):
        ax.text(0.5, 0.5, f"constant: {high:.6g}", ha="center", transform=ax.transAxes)
        return ax
    counts, edges = np.histogram(values, bins=50, range=(low, high))
    ax.stairs(counts / (len(values) * np.diff(edges)), edges, fill=True, color=BLUE, alpha=0.75)
    for mark, style in zip(marks, (":", "-", ":"), strict=True):
        ax.axvline(mark, color="black", linestyle=style, linewidth=0.9)
    ax.locator_params(axis="x", nbins=3)
    return ax


def plot_sobol(
    surrogate: Surrogate,
    output: int | str = 0,
    ax: Axes | None = None,
    *,
    n_shown: int = 8,
    indices: SobolIndices | None = None,
) -> Axes:
    """Draw the first-order and total Sobol indices of an output's most influential modes.

    Modes are numbered from 1. Pass `indices=surrogate.sobol()` to draw many outputs from one.
    """
    ax, i = axes(ax), output_index(surrogate, output)
    indices = indices or surrogate.sobol()
    shown = np.argsort(-indices.total[i], kind="stable")[: count(n_shown, "n_shown")]
    places = np.arange(len(shown))
    ax.bar(places - 0.2, indices.first[i, shown], 0.4, color=BLUE, label="first order")
    ax.bar(places + 0.2, indices.total[i, shown], 0.4, color=ORANGE, label="total")
    ax.set_xticks(places, [str(j + 1) for j in shown])
    ax.set(xlabel="mode", ylabel="Sobol index", title=plain(surrogate.names[i]))
    ax.set_ylim(0, 1.3 * indices.total[i].max() or 1)
    ax.legend(fontsize="small", frameon=False, ncols=2, handlelength=1, columnspacing=1, loc=1)
    return ax


def plot_network(surrogate: Surrogate, ax: Axes | None = None) -> Axes:
    """Draw the network's weights by layer, with its size and held-out error as the title."""
    ax, layers = axes(ax), surrogate.layers
    if layers is None:
        raise ValueError("The surrogate has no network; fit it with an activation.")
    weights = np.diff(layers.pointers[layers.first_rows])
    ax.bar(1 + np.arange(len(weights)), weights, 0.85, color=BLUE)
    title = f"Network: {layers.size:,} weights, error {surrogate.report.network_error:.2e}"
    ax.set(xlabel="layer", ylabel="nonzero weights", title=title)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
