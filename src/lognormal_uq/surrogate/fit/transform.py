"""Which outputs to fit in the logarithm."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...chaos.paper_sets import weighted_terms
from ...chaos.regression import Points
from ...core.arrays import Array, BoolArray, IntArray
from .oracle import Oracle
from .progress import ALLOWED, BARRED, UNKNOWN, Progress
from .samples import Batch, Sample
from .task import Options

_LEAST_VARIATION = 0.02
_SETTLED = 512  # samples, after which the choice stands


def choose_signs(
    progress: Progress, options: Options, b: Array, constant: BoolArray, oracle: Oracle | None
) -> tuple[IntArray, Progress]:
    """Return the sign of each output to fit in the logarithm, and 0 for the others.

    "auto" takes the logarithm where it fits better and the sign can be trusted: it is proven, or it
    holds at far probes. Given samples allow no probes, so there it must hold in all of them.
    """
    learner, trust, solves = progress.learner, progress.trust.copy(), progress.solves
    sample, outputs = learner.sample, learner.outputs
    signs = common_signs(sample.values) * ~constant
    if options.transform == "log" and (bad := np.flatnonzero((signs == 0) & ~constant)).size:
        values = sample.values[:, bad[0]]
        raise ValueError(
            f'transform="log" needs outputs that keep their sign, but {outputs.names[bad[0]]} '
            f'ranges from {values.min():.3g} to {values.max():.3g}; use "auto" or "none".'
        )
    if options.transform != "auto" or outputs.are_many:
        return signs * (options.transform == "log"), progress
    better = learner.encoding.signs != 0
    which = np.flatnonzero((signs != 0) & (trust != BARRED) & (better | varies_enough(sample)))
    if which.size and (len(sample.y) <= _SETTLED or not learner.components):
        bar = np.where(better[which], 0.7, 1.5 if learner.components else 1.02)
        better[which] = log_advantage(learner.batches, b, which) > bar
    unproven = which[better[which] & (trust[which] == UNKNOWN)]
    if oracle is None:
        trust[unproven] = ALLOWED
    elif unproven.size:
        budget = min(max(2, options.max_solves // 8), options.max_solves - solves)
        kept, spent = probe_signs(learner.batches, unproven, options.tol, budget, oracle)
        trust[unproven], solves = np.where(kept, ALLOWED, BARRED), solves + spent
    return signs * (better & (trust >= ALLOWED)), replace(progress, trust=trust, solves=solves)


def common_signs(values: Array) -> IntArray:
    """Return +1 or -1 for each output that has that sign in every row, else 0."""
    return np.subtract((values > 0).all(axis=0), (values < 0).all(axis=0), dtype=np.int8)


def log_advantage(batches: list[Batch], b: Array, which: IntArray) -> Array:
    """Return, for these outputs, how many times smaller the error is when log |G| is fitted.

    Both forms are regressed on one small basis and judged, in the units of G, by the geometric mean
    of their residuals: those of the gradient where it is known, else those of the value.
    """
    batches = [batch for batch in batches if batch.has_jacobians] or batches
    sample = Sample.of(batches)
    values, n = sample.values[:, which], len(sample.y)
    if batches[0].has_jacobians:
        plain = np.concatenate([batch.slopes[:, which] for batch in batches])
        logs = plain / values[:, :, None]
        b = np.sqrt(sample.mean((logs**2).sum(axis=1))) + 1e-9 * b
    else:
        plain, logs = sample.centred(values)[:, :, None], np.log(np.abs(values))[:, :, None]
    points = Points.of(sample.y, sample.weights)
    terms = weighted_terms(b, max(1, min(n // 6, 64)), p=0.3, r=2.0)
    basis = np.linalg.qr(points.basis(terms)[:, :n].T)[0]

    def error(targets: Array, slope: Array | float) -> Array:
        weighted = np.sqrt(sample.weights)[:, None] * targets.reshape(n, -1)
        residuals = (weighted - basis @ (basis.T @ weighted)).reshape(targets.shape)
        size = np.linalg.norm(residuals, axis=2) + 1e-13 * np.linalg.norm(targets, axis=2).mean(
            axis=0
        )
        return sample.mean(np.log(size * np.abs(slope) + 1e-300))

    return np.exp(error(plain, 1.0) - error(logs, values))


def varies_enough(sample: Sample) -> BoolArray:
    """Return where the spread is a large enough share of the size for the logarithm to bend."""
    spread = sample.mean(sample.centred(sample.values) ** 2)
    return spread > _LEAST_VARIATION**2 * sample.mean(sample.values) ** 2


def probe_signs(
    batches: list[Batch], which: IntArray, tol: float, budget: int, oracle: Oracle
) -> tuple[BoolArray, int]:
    """Return which of these outputs keep their sign far out where |G| falls, and the solves spent.

    Each output is tried along its steepest mean descent and beyond its smallest sample, at a radius
    whose tail is too rare to matter at `tol`. Outputs that fall alike share their probes.
    """
    sample = Sample.of(batches)
    sizes = np.log(np.abs(sample.values[:, which]))
    lowest = sizes.argmin(axis=0)
    if all(batch.has_jacobians for batch in batches):
        slopes = np.concatenate([batch.slopes[:, which] for batch in batches])
        slopes /= sample.values[:, which, None]
        rays = np.stack([-sample.mean(slopes), -slopes[lowest, np.arange(len(which))]], axis=1)
    else:
        descent = -np.linalg.lstsq(sample.centred(sample.y), sample.centred(sizes))[0].T
        rays = np.stack([descent, sample.y[lowest]], axis=1)
    rays /= np.linalg.norm(rays, axis=2, keepdims=True) + 1e-300
    chosen: list[Array] = []
    tried = np.zeros(len(which), bool)
    for k, pair in enumerate(rays):
        new = list(chosen)
        for ray in pair:
            if all(ray @ old < 0.9 for old in new):
                new.append(ray)
        if len(new) <= budget:
            chosen, tried[k] = new, True
    if not chosen:
        return tried, 0
    radius = np.clip(np.sqrt(-4 * np.log(np.clip(tol, 1e-6, 0.5))) + 2.5, 7, 10)
    far = oracle.probe(radius * np.array(chosen), sample.values.shape[1])[:, which]
    return tried & (common_signs(far) == common_signs(sample.values[:, which])), len(chosen)
