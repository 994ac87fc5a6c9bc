"""Weighted ridge regression by conjugate gradients, with leave-one-out residuals."""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array
from .design import Design
from .knobs import K


def solve(
    design: Design, targets: Array, weights: Array, prior: Array, start: Array, jumps: Array
) -> tuple[Array, Array, Array]:
    """Minimise sum weights (targets - A c)^2 + sum c^2 / prior, from c = start.

    Returns c, the residuals, and each equation's inflation: the factor by which its residual would
    grow if it were left out. That is 1 + weight * (variance of its prediction), with the
    coefficients' errors taken as independent. `jumps` raises a coefficient's variance where its
    prior was itself chosen from the data.
    """
    diagonal = design.transpose(weights, squared=True) + 1 / prior
    c = start.copy()
    residuals = targets - design.apply(c)
    descent = design.transpose(weights * residuals) - c / prior
    direction = descent / diagonal
    slope = descent @ direction
    misfit = np.vdot(weights * residuals, residuals)
    for it in range(K.steps):
        if not slope > 0:
            break
        change = design.apply(direction)
        weighted = weights * change
        curvature = np.vdot(weighted, change) + direction @ (direction / prior)
        step = slope / curvature
        c += step * direction
        change *= step
        residuals -= change
        misfit -= step * slope
        if step * slope < K.stop * misfit * min(1, len(c) / weights.size):
            break
        descent -= step * (design.transpose(weighted) + direction / prior)
        scaled = descent / diagonal
        slope, before = descent @ scaled, slope
        direction = scaled + slope / before * direction
    K.its = it
    for _ in range(K.lev):
        inflation = 1 + weights * design.apply(jumps / diagonal, squared=True)
        diagonal = design.transpose(weights / inflation, squared=True) + 1 / prior
    return c, jumps / diagonal


def left_out(design: Design, targets: Array, weights: Array, c: Array, variance: Array) -> tuple[Array, Array]:
    inflation = 1 + weights * design.apply(variance, squared=True)
    return (targets - design.apply(c)) * inflation, inflation
