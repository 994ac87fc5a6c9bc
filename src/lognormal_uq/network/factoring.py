"""Choosing which terms to keep and which products to share.

A term is a product of factors H_k(y_j). A *feature* is a term that the network computes, once for
all outputs, as one factor times a smaller feature. A *gate* is one factor times a linear
combination of features, for one output: a step of Horner's rule. A term costs one weight if it is a
feature, or if the gate of one of its factors is open and the others make up a feature.

Errors are priced in weights: a term is worth `prices[k] * c^2` weights to output k.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..chaos.terms import Keys, Terms, degrees_of, distinct, keys_of, stack
from ..core.arrays import Array, BoolArray, IntArray
from .graph import sums_by
from .polynomials import Polynomials, merged

# Typical sizes, in weights, at the accuracy of a term that is only just worth keeping.
_GATE, _SQUARE, _PAIR, _PRODUCT, _PER_DEGREE = 40.0, 8.0, 18.0, 42.0, 7.0
# A square grows by a level for each factor 16 in worth, beyond that of the coarsest.
_PER_DIGIT, _GATE_PER_DIGIT, _PLAIN_WORTH = 5.0, 5.0, 100.0


class Leaves(NamedTuple):
    """Weights on features, by their keys: in a factor's gate, or with factor 0 in the output."""

    outputs: IntArray
    factors: Terms
    keys: Keys
    weights: Array


@dataclass(frozen=True, eq=False)
class Factoring:
    """The leaves, the features, and each output's sum of squares that was dropped.

    `singles` are the factors that are computed, and `prices` what a unit of their error^2 costs.
    `products` are the features with several factors, and `splits` the factor that each splits off.
    """

    leaves: Leaves
    singles: Terms
    prices: Array
    products: Terms
    splits: Terms
    dropped: Array


def _feature_costs(terms: Terms) -> Array:
    degree, support = degrees_of(terms).sum(axis=1), np.count_nonzero(terms, axis=1)
    single = np.select([degree == 1, degree == 2], [0.0, _SQUARE], _PER_DEGREE * degree)
    product = np.where(degree == 2, _PAIR, _PRODUCT + _PER_DEGREE * (degree + 3 * support - 9))
    return np.where(support == 1, single, product)


def _without(terms: Terms, columns: IntArray) -> Terms:
    """Return the terms, all of full width, without the factor in the given column."""
    width = terms.shape[1]
    return terms[np.arange(width) != columns[:, None]].reshape(-1, width - 1)


def factor(polynomials: Polynomials, prices: Array) -> Factoring:
    """Return a cheap way to compute the terms that are worth their weights.

    The first passes charge each term a share of its gate; the last uses only the gates that paid.
    """
    squares = polynomials.coefficients**2
    live = (prices * squares > 1).any(axis=1)
    terms, c = polynomials.terms[live], polynomials.coefficients[live]
    rows, columns = np.nonzero(terms)
    support = np.bincount(rows, minlength=len(terms))
    codes, code_of = np.unique(terms[rows, columns], return_inverse=True)
    use = np.zeros((len(codes), len(prices)))
    np.add.at(use, code_of, (prices * c**2 > 1)[rows] * ((support > 1) / support)[rows, None])
    costs = _GATE + _feature_costs(codes[:, None])[:, None]
    by_support = [
        (terms[support == s, :s], c[support == s]) for s in range(1, support.max(initial=1) + 1)
    ]
    tolls = costs / (1 + use)
    for _ in range(2):
        _, _, _, _, counts, savings = _descend(by_support, prices, codes, tolls)
        tolls = costs / (0.5 + counts)
    tolls = np.where(savings > costs, 0.01 / (1 + counts), np.inf)  # ties go to busy gates
    leaves, features, splits, dropped, _, _ = _descend(by_support, prices, codes, tolls)

    # x_i x_j takes one more square once H_2(x_i) and H_2(x_j) are known.
    products = stack(np.zeros((0, 2), np.int32), *features[:-1])
    pairs = products[degrees_of(products).sum(axis=1) == 2, :2]
    singles = np.unique(
        np.concatenate([features[-1][:, 0], leaves.factors, splits, pairs.ravel() + 1])
    )
    singles = singles[degrees_of(singles) > 1]
    stakes = sums_by(code_of, (c**2 @ prices)[rows], len(codes) + 1)[codes.searchsorted(singles)]
    dropped += polynomials.beyond + squares[~live].sum(axis=0)
    return Factoring(leaves, singles, stakes, products, splits, dropped)


def _descend(
    by_support: list[tuple[Terms, Array]], prices: Array, codes: IntArray, tolls: Array
) -> tuple[Leaves, list[Terms], Terms, Array, Array, Array]:
    """Place the terms, from those with most factors down; in a gate they pay tolls[factor, output].

    Return the leaves, the features by support, their splits, the dropped sums of squares, and for
    each gate its number of terms and what it saves compared with features of their own.
    """
    (counts, savings, totals), dropped = np.zeros((3, *tolls.shape)), np.zeros(len(prices))
    leaves, features, splits = [], [], [np.zeros(0, np.int32)]
    wanted = np.zeros((0, len(by_support)), np.int32)
    singles, c = by_support[0]
    free = keys_of(singles[c**2 @ prices > _feature_costs(singles)])  # computed in any case
    for terms, c in reversed(by_support):
        wanted = wanted[distinct(wanted)[0]]
        padded = np.concatenate([c, np.zeros((len(wanted), len(prices)))])
        terms, c = merged(np.concatenate([terms, wanted]), padded)
        keys, worth = keys_of(terms), np.maximum(prices * c**2 - 1, 0)
        required, costs = np.isin(keys, keys_of(wanted)), _feature_costs(terms)
        own = costs * ~required + _PER_DIGIT * np.log1p(worth.sum(axis=1) / _PLAIN_WORTH)
        ids, every = codes.searchsorted(terms), np.arange(len(terms))
        if terms.shape[1] > 1:
            direct, columns = _place(terms, worth, own, required, tolls[ids], free)
            gates, factors = ids[every, columns], terms[every, columns]
            gated = ~direct[:, None] & (worth > tolls[gates]) & (columns >= 0)[:, None]
            read = (direct & (columns >= 0))[:, None] & (worth > 0)
        else:  # H_2(x) = (x x - 1) / sqrt(2) is one more weight in the gate of x, if that is open
            factors = terms[:, 0] - 1
            gates = codes.searchsorted(factors)
            matches = (degrees_of(factors) == 1) & (codes[gates] == factors)
            gated = matches[:, None] & (counts[gates] > 0) & (worth > 0)
            paying = required | ((worth * ~gated).sum(axis=1) > costs)
            read = paying[:, None] & ~gated & (worth > 0)
        dropped += (c**2 * ~(gated | read)).sum(axis=0)
        featured = required | read.any(axis=1)
        features.append(terms[featured])

        row, output = np.nonzero(read)
        leaves.append((output, 0 * factors[row], keys[row], c[row, output]))
        row, output = np.nonzero(gated)
        weights = c[row, output] / (1 if terms.shape[1] > 1 else np.sqrt(2))
        leaves.append((output, factors[row], keys[row] - keys_of(factors[row, None]), weights))
        alone = own[row] / gated.sum(axis=1)[row]
        np.add.at(totals, (gates[row], output), worth[row, output])
        np.add.at(counts, (gates[row], output), 1)
        np.add.at(savings, (gates[row], output), np.minimum(worth[row, output], alone))
        if terms.shape[1] > 1:
            splits.append(factors[featured])
            used = featured | gated.any(axis=1)
            wanted = _without(terms[used], columns[used])
    savings -= _GATE_PER_DIGIT * np.log1p(totals / _PLAIN_WORTH)
    joined = Leaves(*map(np.concatenate, zip(*leaves, strict=True)))
    return joined, features, np.concatenate(splits), dropped, counts, savings


def _place(
    terms: Terms, worth: Array, own: Array, required: BoolArray, tolls: Array, free: Keys
) -> tuple[BoolArray, IntArray]:
    """Return whether each term is a feature, at the cost `own`, and the column to split, or -1.

    `tolls` is (terms, columns, outputs), and the features in `free` cost nothing more.
    """
    # Compare what each choice loses, as a small cost would vanish beside a large worth.
    losses = np.minimum(worth[:, None], tolls).sum(axis=2)
    direct = own <= losses.min(axis=1)
    losses[direct] = own[direct, None]
    least = losses.min(axis=1)
    best = np.where(required, np.inf, worth.sum(axis=1) - least)
    rows, columns = np.nonzero(terms)
    rests = _without(terms[rows], columns)
    first, parents = distinct(rests)
    costs = _feature_costs(rests[first]) * ~np.isin(keys_of(rests[first]), free)
    # A term gains no more from a feature than another would cost it.
    most = 1 + 1.5 * costs[parents].reshape(terms.shape).max(axis=1, initial=0)
    gains = np.minimum(best, most)[rows] - (losses[rows, columns] - least[rows])
    return direct, np.append(columns, -1)[_cover(len(terms), rows, parents, gains, costs)]


def _cover(n_rows: int, rows: IntArray, parents: IntArray, gains: Array, costs: Array) -> IntArray:
    """Return an edge for each row, or -1, so that gains less the parents' costs are large.

    This is the greedy set cover, many steps at a time: each open row votes for its best parent, and
    a parent is taken once most of its gain has voted for it.
    """
    chosen, costs = np.full(n_rows, -1), costs.copy()
    edges = np.flatnonzero(gains > 0)
    while len(edges):
        totals = np.bincount(parents[edges], gains[edges], len(costs))
        edges = edges[(totals > costs)[parents[edges]]]
        score = np.where(costs == 0, np.inf, totals - costs)[parents[edges]]
        ranked = edges[
            np.lexsort((parents[edges], -gains[edges] * np.isinf(score), -score, rows[edges]))
        ]
        votes = ranked[np.diff(rows[ranked], prepend=-1) > 0]
        support = np.bincount(parents[votes], gains[votes], len(costs))
        taken = ((support > costs) & (support > 0.8 * totals)) | (costs == 0)
        votes = votes[taken[parents[votes]]]
        chosen[rows[votes]] = votes
        costs[taken] = 0.0
        edges = edges[chosen[rows[edges]] < 0]
    return chosen
