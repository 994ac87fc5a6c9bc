"""The fit of one scalar function, and the round that refines it: look around, choose, solve."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, BoolArray, Singles
from .. import terms as sets
from ..paper_sets import weighted_terms
from ..terms import Terms
from . import prior, ridge, search
from .design import Design, Points
from .features import features
from .neighbourhood import survey
from .overlap import overlaps

_FIRST_PARENTS = 100
_LESSON_TERMS = 1000
_ROWS_TO_DAMP = 8  # equations that it takes to tell a loud sample from a chance residual
_MAX_NEIGHBOURS = 2**23


@dataclass(frozen=True, eq=False)
class Hints:
    """The weights b; the modes at some points (dim, n_points), or none; any fixed set."""

    b: Array
    shapes: Array
    fixed: Terms | None = None
    plain: bool = False
    """Whether the samples are plain Gaussian ones, which are few in the tails."""

    @cached_property
    def first_parents(self) -> Terms:
        """The terms of least c_nu (eq. 5.6)."""
        return weighted_terms(self.b, _FIRST_PARENTS)

    @cached_property
    def norms(self) -> Array:
        """The root mean square of each mode."""
        return np.sqrt((self.shapes**2).mean(axis=1)) + 1e-100

    @cached_property
    def unit_shapes(self) -> Singles:
        """The modes over their norms, in float32."""
        return (self.shapes / self.norms[:, None]).astype(np.float32)


class Effort(NamedTuple):
    """How widely a round searches."""

    breadth: float
    """Scales the numbers of parents and of candidates."""
    neglect: float
    """The share of the squared error that may be left in terms too small to keep."""
    max_terms: int


@dataclass(frozen=True, eq=False)
class Component:
    """sum_nu c_nu H_nu, with what the next round needs. The function should be of order 1."""

    terms: Terms
    c: Array
    prior_variances: Array
    uncertainty: Array
    """The posterior variance of each coefficient."""
    noise: Array
    """The variance by which the value's equations are weighted, then each derivative's."""
    variances: Array
    """The mean square leave-one-out residual of the same equations."""
    selection: float
    """The degrees of freedom with the choice of terms counted, over those without."""
    squared_error: float
    parents: Terms
    """The terms whose forward neighbours the next round looks at."""
    expected: Array
    """The level that is forecast for each parent's neighbours."""
    slopes: Array
    """With `shares`, the parameters of the learnt prior."""
    shares: Array

    @property
    def misfit(self) -> float:
        """A steadier measure of progress than the error: the gradient's residuals take part."""
        return (self.squared_error**2 * self.variances.sum() / self.variances[0]) ** 0.25

    def error_degrees(self, dim: int) -> Array:
        """Return the mean degree of the error in each mode: E (de/dy_j)^2 / E e^2."""
        inside = sets.mode_sums(self.terms, self.uncertainty, dim) / self.uncertainty.sum()
        if len(self.variances) == 1:
            return inside
        degrees = self.variances[1:] / self.variances[0]
        return degrees * min(1, (inside.sum() + 2) / degrees.sum())  # round-off has no degree

    def __call__(self, points: Points) -> Array:
        """Return the values at the points."""
        design = Design(self.terms, points, 1)
        return design.apply(self.c[design.order]).ravel()[: points.n]


def _floored(variances: Array) -> Array:
    return variances + 1e-16 * variances.max() + 1e-32


def start(points: Points, targets: Array, hints: Hints) -> Component:
    """Return the fit of the linear terms, or of the fixed set, to targets (blocks, rows, W)."""
    mean = points.mean(targets)
    spread = _floored(points.mean((targets - mean[:, None]) ** 2))
    share = hints.b**2 / (hints.b @ hints.b) + (len(mean) == 1) * 1e-3 / len(hints.b)
    if len(mean) > 1:
        energy = mean[1:] ** 2 + spread[1:]
        share = 0.01 * share + energy / energy.sum()

    def size(terms: Terms) -> Array:
        factors = (0.5 * share[sets.modes_of(terms)]) ** sets.degrees_of(terms)
        return spread[0] * factors.prod(axis=1) + 1e-40

    terms = sets.linear_terms(points.dim) if hints.fixed is None else hints.fixed
    parents = hints.first_parents if hints.fixed is None else hints.fixed
    variances = np.where(terms[:, 0] > 0, 10 * size(terms), 1e6)
    blank = Component(
        terms=terms,
        c=0 * variances,
        prior_variances=variances,
        uncertainty=variances,
        noise=0.3 * spread,
        variances=spread,
        selection=1.0,
        squared_error=np.inf,
        parents=parents,
        expected=size(parents),
        slopes=prior.SLOPES,
        shares=prior.SHARES,
    )
    return absorb(blank, points, targets)


def absorb(
    old: Component, points: Points, targets: Array, damped: Points | None = None
) -> Component:
    """Solve for the coefficients on these samples, keeping the terms and their priors.

    The regression may use `damped` weights; the error is always measured with the true ones.
    """
    design = Design(old.terms, points, targets.shape[1])
    order, weights = design.order, (damped or points).weights / old.noise[:, None]
    c, uncertainty = ridge.solve(design, targets, weights, old.prior_variances[order], old.c[order])
    inflation = ridge.inflation(design, weights, uncertainty)
    variances = _floored(points.mean(((targets - design.apply(c)) * inflation) ** 2))
    leverage = points.mean(1 - 1 / inflation) @ variances / variances.sum()
    return replace(
        old,
        terms=old.terms[order],
        c=c,
        prior_variances=old.prior_variances[order],
        uncertainty=uncertainty,
        variances=variances,
        squared_error=float(variances[0] * (1 + (old.selection - 1) * leverage) ** 2),
    )


def _shares(part: Component, energy: Array, b: Array) -> Array:
    """Return each mode's share in the nonlinear terms, fitted or not."""
    nonlinear = sets.mode_sums(part.terms, energy * (sets.total_degrees(part.terms) > 1), len(b))
    if len(part.variances) > 1:
        unseen = part.variances[1:]
    else:
        fitted = sets.mode_sums(part.terms, energy, len(b)) / (energy.sum() + 1e-99)
        unseen = 0.1 * (nonlinear.sum() + part.variances[0]) * fitted
        unseen += part.variances[0] * (b**2 / (b @ b) + 0.02 / len(b))  # b may be wrong
    return (nonlinear + unseen) / (nonlinear + unseen).sum()


def _overlaps(part: Component, hints: Hints, share: Array, effort: Effort) -> Singles:
    if not hints.shapes.size or hints.fixed is not None:
        return np.empty((0, 0), np.float32)
    linear = sets.total_degrees(part.terms) == 1
    slopes = sets.mode_sums(part.terms[linear], part.c[linear], len(share)) / hints.norms
    shapes = hints.unit_shapes[:, :: max(1, round(4 / effort.breadth))]
    return overlaps(shapes, part.parents, slopes, share)


class _Estimates(NamedTuple):
    """Each term's coefficient z as if it alone had been left out, and the variance of that."""

    z: Array
    noise: Array
    level: Array
    """The variance of the value's equations, then of each derivative's."""


def _estimates(
    old: Component, design: Design, c: Array, precision: Array, residuals: Array, n: int
) -> _Estimates:
    """Take one step from c for each term, given the leave-one-out residuals."""
    level = _floored(np.einsum("bmw,bmw,bmw->m", precision, residuals, residuals) / n)
    if len(level) == 1:  # with so few equations, the choice of terms hides much of the residual
        level *= old.squared_error / old.variances[0]
    precision = precision / level[:, None]
    noise = 1 / (design.transpose(precision, squared=True) + 1e-100)
    return _Estimates(c + noise * design.transpose(precision * residuals), noise, level)


def refine(
    old: Component, points: Points, targets: Array, hints: Hints, enough: float, effort: Effort
) -> Component:
    """Return the fit after one round; an error of `enough` need not be bettered.

    Each fitted term and each candidate gets an estimate as if it alone had been left out. The
    prior that is learnt from all of them says how far to shrink each, and so sets the ridge.
    """
    dim, rows, adaptive = points.dim, targets.shape[1], hints.fixed is None
    design = Design(old.terms, points, rows)
    weights = points.weights / old.noise[:, None]
    inflation = ridge.inflation(design, weights, old.uncertainty[design.order])
    residuals = (targets - design.apply(old.c[design.order])) * inflation
    energy = np.where(old.terms[:, 0] > 0, old.c**2, 0.0)
    share, damped = _shares(old, energy, hints.b), points
    if rows > _ROWS_TO_DAMP or hints.plain:
        damped = points.damped((residuals**2 / old.variances[:, None]).mean(axis=1, keepdims=True))
    hood, productive = survey(
        damped, residuals, share, old.parents, old.expected, old.terms, energy
    )
    overlap = _overlaps(old, hints, share, effort)

    allowance = effort.neglect * max(old.variances[0], enough**2)
    terms, fair = old.terms, np.ones(len(old.terms), bool)
    n_candidates = int(effort.breadth**0.5 * (4 * len(old.terms) + 6 * points.n)) + 4 * dim
    negligible = max(allowance / n_candidates, 1e-34)
    if adaptive:
        envelope = search.envelope(hood)
        terms, fair = search.shortlist(hood, envelope, overlap, old.terms, n_candidates, negligible)
        design = Design(terms, points, rows)
    terms, fair = terms[design.order], fair[design.order]
    c = np.append(old.c, np.zeros(len(terms) - len(old.c)))[design.order]
    z, noise, level = _estimates(old, design, c, damped.weights / inflation, residuals, points.n)

    constant = terms[:, 0] == 0
    x = features(terms, np.where(constant, 0.0, c**2), noise, hood, overlap)
    lesson = np.flatnonzero(fair & ~constant)
    lesson = lesson[:: len(lesson) // int(_LESSON_TERMS * effort.breadth) + 1]
    slopes, shares = prior.learn(old.slopes, old.shares, x[lesson], z[lesson], noise[lesson])
    lost, response = prior.posterior(slopes, shares, x, z, noise)
    lost[constant] = 1e-12
    energy = np.where(constant, 0.0, ((1 - lost) * z) ** 2)

    parents, expected = old.parents, old.expected
    if adaptive:
        gains = np.where(lost < 0.98, energy, 0.0)
        if hints.plain:  # a term whose mass lies mostly beyond the samples cannot be fitted
            gains *= design.norms() > 0.25
        keep = _worth_keeping(gains, allowance, effort.max_terms) | constant
        terms, c, noise, lost, response = (a[keep] for a in (terms, c, noise, lost, response))
        wanted = 2 * productive + 40 * len(terms) / (dim + 32) + points.n + _FIRST_PARENTS
        n_parents = min(int(effort.breadth * wanted), 32 * points.n, _MAX_NEIGHBOURS // dim + 1)
        parents, expected = search.successors(
            hood, envelope, terms, energy[keep], n_parents, 0.03 * negligible
        )
    uncertainty = (1 - lost) * noise
    explained = np.append(uncertainty.sum(), sets.mode_sums(terms, uncertainty, dim))[:rows]
    chosen = Component(
        terms=terms,
        c=c,
        prior_variances=uncertainty / lost,
        uncertainty=uncertainty,
        noise=np.maximum(level - explained, (0.3 if rows > 1 else 0.7) * level),
        variances=old.variances,
        selection=float(response @ noise / uncertainty.sum()),
        squared_error=np.inf,
        parents=parents,
        expected=expected,
        slopes=slopes,
        shares=shares,
    )
    return absorb(chosen, points, targets, damped)


def _worth_keeping(gains: Array, allowance: float, max_terms: int) -> BoolArray:
    """Return all but the smallest gains that sum to `allowance`."""
    ranked = np.sort(gains)
    dropped = max(int(ranked.cumsum().searchsorted(allowance, "right")), len(gains) - max_terms)
    return gains > (ranked[dropped - 1] if dropped else 0.0)
