"""Keeping a truncated exponent from exploding.

Dropped terms of high degree no longer cancel the kept ones in the far tails, and exp of what is
left over can outweigh every other error. A ceiling on the exponent's nonlinear part, above all of
its values that matter, costs one ReLU and removes that.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..chaos import HermiteChaos, OutputMap
from .outputs import exponents
from .probe import Probe

_SHARE, _SLACK = 1e-3, 0.25  # of tol^2 that the ceiling may cost, and how far above that it goes


def with_ceiling(chaos: HermiteChaos, probe: Probe, tol: float) -> tuple[HermiteChaos, OutputMap]:
    """Return the function that `probe` samples, changed by far less than tol, with low ceilings."""
    output_map, z = probe.output_map, probe.z
    if output_map.ceiling is None:
        nonlinear = (chaos.indices.sum(axis=1) > 1)[:, None]
        linear = chaos.mean + probe.y @ chaos.single_mode_coefficients(1).T
        parts = np.hstack([chaos.coefficients * ~nonlinear, chaos.coefficients * nonlinear])
        chaos, z = HermiteChaos(chaos.indices, parts), np.hstack([linear, z - linear])
        components = np.tile(output_map.mix(np.eye(output_map.n_latent)), (2, 1))
        output_map = replace(output_map, components=components, ceiling=output_map.scale + np.inf)
    ceiling, half = np.array(output_map.ceiling), output_map.n_latent // 2
    components = np.asarray(output_map.components)[half:]
    logs = np.flatnonzero((output_map.signs != 0) & ~probe.constant & (output_map.scale > 0))
    for some, t in exponents(output_map, z, logs):
        rest = np.minimum(z[:, half:] @ components[:, some], ceiling[some])
        squares = np.exp(2 * t.clip(output_map.lower[some], output_map.upper[some]))
        stakes = probe.weights[:, None] * squares / probe.spreads[probe.groups[some]]
        order = np.argsort(-rest, axis=0)
        above = np.take_along_axis(stakes, order, axis=0).cumsum(axis=0)
        members = np.bincount(probe.groups)[probe.groups[some]]
        ranks, columns = (above[:-1] * members < _SHARE * tol**2).sum(axis=0), np.arange(len(some))
        highest = rest[order[ranks, columns], columns] + _SLACK / output_map.scale[some]
        ceiling[some] = np.minimum(ceiling[some], highest)
    return chaos, replace(output_map, ceiling=ceiling)
