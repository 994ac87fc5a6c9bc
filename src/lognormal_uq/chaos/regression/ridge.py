"""Weighted ridge regression by conjugate gradients, with leave-one-out residuals."""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array
from .design import Design

_MAX_STEPS = 100
_MAX_CORRECTIONS = 6


def solve(
    design: Design, targets: Array, weights: Array, prior: Array, start: Array
) -> tuple[Array, Array]:
    """Minimise sum weights (targets - A c)^2 + sum c^2 / prior, from c = start.

    Returns c and its posterior variances. These take the coefficients' errors as independent, as
    they nearly are for an orthonormal basis at random points.
    """
    diagonal = design.transpose(weights, squared=True) + 1 / prior
    c = start.copy()
    residuals = targets - design.apply(c)
    weighted = weights * residuals
    misfit, descent = float(np.vdot(weighted, residuals)), design.transpose(weighted) - c / prior
    direction = descent / diagonal
    slope = first = float(descent @ direction)
    precision = 3e-3 if targets.shape[1] > 1 else 1e-5  # values alone are worse conditioned
    for _ in range(_MAX_STEPS):
        if not slope > 1e-32 * first:  # solved to round-off
            break
        change = design.apply(direction)
        np.multiply(weights, change, out=weighted)
        step = float(slope / (np.vdot(weighted, change) + direction @ (direction / prior)))
        c += step * direction
        misfit -= step * slope
        # Sampling noise alone leaves an error worth len(c) / n_equations of the misfit.
        if step * slope < precision * misfit * min(1, len(c) / weights.size):
            break
        descent -= step * (design.transpose(weighted) + direction / prior)
        scaled = descent / diagonal
        slope, before = float(descent @ scaled), slope
        direction = scaled + slope / before * direction
    for _ in range(_MAX_CORRECTIONS):  # an equation informs a term only as far as others leave it
        informative = weights / inflation(design, weights, 1 / diagonal)
        total = np.sum(1 / diagonal)
        diagonal = design.transpose(informative, squared=True) + 1 / prior
        if np.sum(1 / diagonal) < 1.1 * total:
            break
    return c, 1 / diagonal


def inflation(design: Design, weights: Array, variances: Array) -> Array:
    """Return how many times each residual would grow if its equation were left out."""
    factor = design.apply(variances, squared=True)
    factor *= weights
    factor += 1
    return factor
