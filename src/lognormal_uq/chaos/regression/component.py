"""One round of the adaptive fit of a scalar function: solve, look around, choose again."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array
from .. import terms as sets
from ..paper_sets import weighted_terms
from ..terms import Terms
from . import ridge
from .candidates import N_FEATURES, survey
from .design import Design, Points
from .knobs import K
from .overlap import Overlap
from .prior import Prior


@dataclass(frozen=True, eq=False)
class Hints:
    b: Array
    overlap: Overlap | None = None
    fixed: Terms | None = None


@dataclass(frozen=True, eq=False)
class Component:
    terms: Terms
    c: Array
    prior_variance: Array
    jumps: Array
    uncertainty: Array
    noise: Array
    parents: Terms
    expected: Array
    slopes: Array
    shares: Array
    variances: Array
    """Leave-one-out mean square residual of the value, then of each derivative."""

    def error_degrees(self, dim):
        own = mode_sums(self.terms, self.uncertainty, dim) / self.uncertainty.sum()
        if len(self.variances) == 1 or K.own:
            return own
        m = self.variances[1:] / self.variances[0]
        return m * min(1, (own.sum() + 2) / m.sum())


def start(points: Points, targets: Array, hints: Hints) -> Component:
    dim, rows = points.dim, targets.shape[1]
    mean = points.mean(targets)
    spread = points.mean((targets - mean[:, None]) ** 2)
    share = hints.b**2 / (hints.b @ hints.b)
    if rows > 1:
        energy = mean[1:] ** 2 + spread[1:]
        share = 0.01 * share + energy / (energy.sum() + 1e-99)
    def size(terms):
        return spread[0] * np.prod((0.5 * share[sets.modes_of(terms)]) ** sets.degrees_of(terms), axis=1) + 1e-40
    terms = parents = hints.fixed
    if terms is None:
        terms, parents = sets.linear_terms(dim), weighted_terms(hints.b, K.p0)
    prior = 10 * size(terms)
    prior[terms[:, 0] == 0] = 1e6
    noise = 0.3 * spread + 1e-16 * spread.max() + 1e-32
    prior0 = Prior.initial(N_FEATURES)
    first = Component(terms, 0 * prior, prior, np.ones(len(terms)), prior, noise, parents, size(parents), prior0.slopes, prior0.shares, spread)
    return absorb(first, points, targets)


def mode_sums(terms, values, dim):
    return np.bincount(sets.modes_of(terms).ravel(), (sets.degrees_of(terms) * values[:, None]).ravel(), dim)


def absorb(old: Component, points: Points, targets: Array):
    design = Design(old.terms, points, targets.shape[1])
    o = design.order
    weights = points.weights / old.noise[:, None]
    c, uncertainty = ridge.solve(design, targets, weights, old.prior_variance[o], old.c[o], old.jumps[o])
    residuals, _ = ridge.left_out(design, targets, weights, c, uncertainty)
    variances = points.mean(residuals**2)
    variances = variances + 1e-16 * variances.max() + 1e-32
    return replace(old, terms=old.terms[o], c=c, prior_variance=old.prior_variance[o], jumps=old.jumps[o], uncertainty=uncertainty, variances=variances)


def refine(old: Component, points: Points, targets, hints: Hints, target: float, effort: float, max_terms: int) -> Component:
    b, overlap = hints.b, hints.overlap
    dim, rows = points.dim, targets.shape[1]
    residuals, inflation = ridge.left_out(Design(old.terms, points, rows), targets, points.weights / old.noise[:, None], old.c, old.uncertainty)
    energy = np.where(old.terms[:, 0] > 0, old.c**2, 0.0)
    nonlinear = sets.degrees_of(old.terms).sum(axis=1) > 1
    weights = mode_sums(old.terms, energy * nonlinear, dim)
    if rows > 1:
        weights += old.variances[1:]
    else:
        weights += 0.1 * mode_sums(old.terms, energy, dim) * (weights.sum() + old.variances[0]) / (energy.sum() + 1e-99) + old.variances[0] * b**2 / (b @ b)
    weights /= weights.sum()
    share = weights if rows == 1 or K.share == 0 else old.variances[1:] ** K.share * weights ** (1 - K.share)
    share = share / share.sum()
    overlaps = None if overlap is None or not K.mom else overlap(old.parents, old.terms, old.c, share)
    hood, productive = survey(points, old.parents, old.expected, residuals, share, old.terms, energy, overlaps)
    allowance = K.drop * max(old.variances[0], target**2)
    n_short = int(K.short * len(old.terms)) + 4 * dim + 32
    terms, training = old.terms, np.ones(len(old.terms), bool)
    if hints.fixed is None:
        children, fair = hood.shortlist(n_short, max(allowance / n_short, 1e-34))
        at = sets.find(sets.keys_of(old.terms), sets.keys_of(children))
        training = np.concatenate([np.zeros(len(old.terms), bool), fair[at < 0]])
        training[at[at >= 0]] = fair[at >= 0]
        terms = sets.stack(old.terms, children[at < 0])
    design = Design(terms, points, rows)
    o = design.order
    terms, training = terms[o], training[o]
    c = np.concatenate([old.c, np.zeros(len(terms) - len(old.c))])[o]
    precision = points.weights / inflation
    level = (precision * residuals**2).sum(axis=(0, 2)) / points.n
    level += 1e-16 * level.max() + 1e-32
    precision /= level[:, None]
    information = design.transpose(precision, squared=True) + 1e-100
    pulls = precision * residuals
    z = c + design.transpose(pulls) / information
    noise = 1 / information
    if K.sandwich:
        noise = (0.2 + 0.8 * design.transpose(pulls**2, squared=True) / information) ** K.sandwich / information
    x = hood.features(terms, c**2 * (terms[:, 0] > 0), old.terms, energy, weights, True)
    chosen = np.flatnonzero(training)
    chosen = chosen[:: len(chosen) // K.train + 1]
    prior = Prior(old.slopes, old.shares).learn(x[:, chosen], z[chosen], noise[chosen])
    lost, spread = prior.posterior(x, z, noise)
    if K.verbose > 2: K.dump = x, z, noise, training, terms, lost
    constant = terms[:, 0] == 0
    lost[constant], spread[constant] = 1e-12, 1
    kept = np.maximum(1 - lost, 1e-6)
    mean = kept * z
    if hints.fixed is None:
        gain = np.where(kept > K.minshrink, mean**2, 0)
        order = np.argsort(gain)
        keep = constant.copy()
        keep[order[max(np.searchsorted(gain[order].cumsum(), allowance, "right"), len(gain) - max_terms) :]] = True
        terms, kept, lost, mean, information, spread, c = (a[keep] for a in (terms, kept, lost, mean, information, spread, c))
    jumps = 1 + K.jump * (spread / kept - 1).clip(0, 30)
    load = kept * jumps / information
    if rows > 1:
        unsure = np.concatenate([[load.sum()], mode_sums(terms, load, dim)])
    else:
        unsure = load.sum(keepdims=True)
    new_noise = np.maximum(level - unsure, K.floor * level)
    parents, expected = old.parents, old.expected
    if hints.fixed is None:
        n_parents = min(int(effort * (K.pmul * productive + K.pt * len(terms) / (dim + 32) + K.p0)), K.pmax * points.n, 2**23 // dim)
        parents, expected = hood.successors(terms, mean**2 * (terms[:, 0] > 0), n_parents)
    if K.verbose > 1: print("   ", np.round(prior.slopes, 2), np.round(prior.shares, 3), len(z), training.sum())
    return absorb(Component(terms, c, kept / lost / information, jumps, load, new_noise, parents, expected, prior.slopes, prior.shares, old.variances), points, targets)
