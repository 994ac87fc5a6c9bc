"""The output map of a fit, with the limits that keep exp(polynomial) in hand far from the data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...chaos import HermiteChaos, MappedChaos
from ...core.arrays import IntArray
from ...core.streams import generator
from . import proposal
from .encoding import Encoding
from .samples import Sample

_PROBES = 2048


def capped(
    chaos: HermiteChaos, encoding: Encoding, groups: IntArray, sample: Sample, error: float
) -> MappedChaos:
    """Return the chaos with its output map; the caps on the exponent cost far less than `error`."""
    output_map = encoding.output_map(groups)
    plain = MappedChaos(chaos, output_map)
    mean, variance = plain.linear_moments()
    spread, t = np.sqrt(variance), encoding.transformed(sample.values)
    reach = 1.25 * np.sqrt(-4 * np.log(np.clip(error, 1e-16, 0.1) / 30))
    lower = np.minimum(mean - reach * spread, t.min(axis=0) - spread)
    # Weighting by G^2 moves the exponent up by twice its variance.
    # A part c y^2 of it has a longer tail: G^2 has the share exp(2 T - T / 2c) beyond T.
    c = (np.linalg.norm(plain.single_mode_coefficients(2).clip(0), axis=1) / np.sqrt(2)).clip(
        max=0.15
    )
    rise = np.maximum(reach * spread, 0.6 * reach**2 * c / (1 - 4 * c))
    upper = np.maximum(mean + 2 * variance + rise, t.max(axis=0) + spread)
    lower, upper = (
        np.where(encoding.signs != 0, cap.clip(-700, 700), 0.0) for cap in (lower, upper)
    )
    return MappedChaos(chaos, replace(output_map, lower=lower, upper=upper))


def guarded(
    mapped: MappedChaos, encoding: Encoding, sample: Sample, error: float, degrees: proposal.Degrees
) -> MappedChaos:
    """Put a ceiling on the nonlinear part of each exponent that overshoots.

    An expansion of high degree with error e is off by about e exp(|y|^2 / 4). The overshoot is
    rare, but under exp it can outweigh all other error. The ceiling is a little above what the
    solves showed, out to where the tail is too thin to matter.
    """
    chaos, output_map = mapped.latent_chaos, mapped.output_map
    logs = np.flatnonzero(output_map.signs)
    if not logs.size:
        return mapped
    slopes, centre = mapped.linear_slopes()[logs], mapped.linear_moments()[0][logs]
    t = encoding.transformed(sample.values)[:, logs] - centre
    mass = np.log(sample.weights)[:, None] + 2 * t
    rarity, needed = np.logaddexp.reduce(mass) - mass, -2 * np.log(0.1 * max(error, 1e-16))
    seen = np.where(rarity < needed + 5, t - sample.y @ slopes.T, 0.0).max(axis=0).clip(0)
    ceiling = 1 + seen * np.clip(needed / rarity.max(axis=0), 1, 4)

    q = proposal.for_testing(degrees._replace(error=3 * degrees.error), mapped)
    y = q.place(generator(0, "overshoot").standard_normal((_PROBES, chaos.dim)))
    linear, weights = y @ slopes.T, np.log(q.weights(y) + 1e-300)[:, None]
    t = output_map.scale[logs] * output_map.restricted(logs).mix(chaos(y) - chaos.mean)
    t = np.minimum(t, output_map.upper[logs] - centre)
    over = t - linear > ceiling
    excess, rest = (
        np.logaddexp.reduce(np.where(part, weights + 2 * t, -np.inf)) for part in (over, ~over)
    )
    needs = excess - rest > 2 * np.log(0.03 * max(error, 1e-16))
    if not needs.any():
        return mapped
    ceilings = np.full(mapped.n_outputs, np.inf)
    ceilings[logs[needs]] = (ceiling / output_map.scale[logs])[needs]
    first = chaos.indices.sum(axis=1)[:, None] <= 1
    split = HermiteChaos(
        chaos.indices, np.hstack([chaos.coefficients * part for part in (first, ~first)])
    )
    return MappedChaos(
        split, replace(output_map, components=np.vstack([encoding.basis] * 2), ceiling=ceilings)
    )
