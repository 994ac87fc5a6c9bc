"""Moments and Sobol indices: in closed form for plain outputs, by quadrature for exponentials."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, IntArray
from ...core.memory import require_memory
from ...core.threads import spans
from ..mapped import MappedChaos
from ..sobol import Groups, SobolIndices, membership, variance_shares
from .distribution import Distribution
from .exponent import Exponent
from .qmc import integrate, standard_error


@dataclass(frozen=True)
class Moments:
    """Each output's mean and variance with their standard errors, zero for a closed form."""

    mean: Array
    variance: Array
    mean_error: Array
    variance_error: Array


def _exponents(mapped: MappedChaos, which: IntArray, neglect: float) -> list[Exponent]:
    chaos, output_map, centre = mapped.latent_chaos, mapped.output_map, mapped.linear_moments()[0]
    ceiling = np.full(len(centre), np.inf) if output_map.ceiling is None else output_map.ceiling
    ceiling = ceiling * np.where(output_map.scale > 0, output_map.scale, 1)
    bounds = np.column_stack([output_map.lower - centre, output_map.upper - centre, ceiling])
    return [
        Exponent(chaos.indices, mapped.coefficients(np.array([i]))[:, 0], bounds[i], neglect)
        for i in which
    ]


def moments(mapped: MappedChaos) -> Moments:
    """Return the means and variances."""
    mean, variance = mapped.linear_moments()
    mean_error, variance_error = np.zeros((2, mapped.n_outputs))
    logs = np.flatnonzero(mapped.output_map.signs)
    integrals = [exponent.moments() for exponent in _exponents(mapped, logs, 1e-4)]
    for i, (value, error) in zip(logs, integrate(integrals, mapped.ranking()), strict=True):
        size = np.exp(mean[i] + value[0])
        mean[i], mean_error[i] = mapped.output_map.signs[i] * size, size * error[0]
        variance[i] = size**2 * np.exp(value[1]) * (variance[i] > 0)
        variance_error[i] = variance[i] * (error[1] + 2 * error[0])
    return Moments(mean, variance, mean_error, variance_error)


def covariance(mapped: MappedChaos, known: Moments) -> tuple[Array, Array]:
    """Return the covariance of the outputs and its standard error.

    Where an exponential takes part, the correlation is sampled and the variances are the `known`.
    """
    n, output_map = mapped.n_outputs, mapped.output_map
    logs = output_map.signs != 0
    require_memory(
        8.0 * n * n * (24 if logs.any() else 3),
        f"the covariance of {n:,} outputs",
        "use the variance",
    )
    scale = output_map.scale
    matrix = output_map.mix(output_map.mix(mapped.latent_chaos.covariance).T) * np.outer(
        scale, scale
    )
    error = np.zeros((n, n))
    if logs.any():
        correlations = Distribution(mapped).correlations() if n > 1 else np.ones((2, 1, 1))
        sizes = np.sqrt(np.outer(known.variance, known.variance))
        relative = known.variance_error / np.where(known.variance > 0, 2 * known.variance, 1)
        sampled = logs[:, None] | logs
        matrix = np.where(sampled, correlations.mean(axis=0) * sizes, matrix)
        error = standard_error(correlations) * sizes + np.abs(matrix) * (
            relative[:, None] + relative
        )
        error *= sampled
    return matrix, error


def sobol_indices(mapped: MappedChaos, known: Moments, groups: Groups | None) -> SobolIndices:
    """Return the Sobol indices of each mode, or of each group of modes."""
    chaos, signs = mapped.latent_chaos, mapped.output_map.signs
    member = membership(groups, chaos.dim)
    first, total, first_error, total_error = np.zeros((4, mapped.n_outputs, member.shape[1]))
    plain = np.flatnonzero(signs == 0)
    for span in spans(len(plain), 2**22 // chaos.n_terms + 1):
        shares = variance_shares(chaos.indices, mapped.coefficients(plain[span]), member)
        first[plain[span]], total[plain[span]] = shares.first, shares.total
    logs = np.flatnonzero((signs != 0) & (known.variance > 0))
    variances = known.variance[logs] * np.exp(-2 * mapped.linear_moments()[0][logs])
    pairs = zip(_exponents(mapped, logs, 2e-3), variances, strict=True)
    order = mapped.ranking()
    if groups is None:
        integrals = [exponent.mode_shares(variance) for exponent, variance in pairs]
    else:
        members = member.T.toarray() > 0
        integrals = [exponent.group_shares(variance, members) for exponent, variance in pairs]
        order = np.column_stack([order, order + chaos.dim]).ravel()
    for i, (value, error) in zip(logs, integrate(integrals, order), strict=True):
        first[i], total[i] = value.clip(0, 1)
        first_error[i], total_error[i] = error + known.variance_error[i] / known.variance[i] * (
            value.clip(0, 1) if groups is None else 1
        )
    return SobolIndices(first, total, first_error, total_error)
