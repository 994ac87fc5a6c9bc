"""Choosing which terms to keep and which products to share.

Everything rests on sqrt(nu_j) H_nu = x_j H_(nu - e_j) - sqrt(nu_j - 1) H_(nu - 2 e_j). A *feature*
is an H_nu that the network computes, once for all outputs. A *gate* is one product of x_j with a
linear combination of features, for one output: a step of Horner's rule. A term then costs one
weight if it is a feature, or if some nu - e_j is a feature and the gate of x_j is open.

Errors are priced in weights: a term is worth `prices[k] * c^2` weights to output k.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..chaos.terms import (
    SHIFT,
    Keys,
    Terms,
    degrees_of,
    distinct,
    find,
    keys_of,
    lowered,
    modes_of,
    stack,
    unit_keys,
)
from ..core.arrays import Array, BoolArray, IntArray
from .polynomials import Polynomials, merged

# Typical sizes, in weights, at the accuracy of a term that is only just worth keeping.
_GATE, _PAIR, _PRODUCT, _SHARED_SQUARE = 34.0, 15.0, 28.0, 3.0

CHAIN_DEGREE = 6
"""From this degree on a feature lowers its last mode, so that the recurrences are stable chains."""


class Features(NamedTuple):
    """Features of one degree, and the column of the factor that each one lowers."""

    terms: Terms
    columns: IntArray


class Leaves(NamedTuple):
    """Weights on H_nu, for nu of one degree: in the gate of a mode, or with mode -1 in the output.

    `repeated` says that nu holds the gate's own mode.
    """

    outputs: IntArray
    modes: IntArray
    keys: Keys
    weights: Array
    degrees: IntArray
    repeated: BoolArray


@dataclass
class Factoring:
    """The features by degree, the leaves, and each output's sum of squares that was dropped.

    `savings[k, j]` is what the gate of mode j saves output k, compared with features of their own.
    """

    dropped: Array
    savings: Array
    features: dict[int, Features] = field(default_factory=dict)
    leaves: list[Leaves] = field(default_factory=list)


def factor(polynomials: Polynomials, prices: Array) -> Factoring:
    """Return a cheap way to compute the terms that are worth their weights.

    A first pass charges each term a share of its gate; a second uses only the gates that paid.
    """
    use = np.zeros((len(polynomials.centre), len(prices)))
    for degree in range(2, polynomials.degree + 1):
        terms = polynomials.terms[degree]
        kept = prices * polynomials.coefficients[degree] ** 2 > 1
        rows, columns = np.nonzero(terms)
        np.add.at(use, modes_of(terms[rows, columns]), kept[rows] / degree)
    trial = _descend(polynomials, prices, _GATE / (1 + use))
    tolls = np.where(trial.savings.T > _GATE, 0.01 / (1 + use), np.inf)  # ties go to busy gates
    return _descend(polynomials, prices, tolls)


def _descend(polynomials: Polynomials, prices: Array, tolls: Array) -> Factoring:
    """Place the terms from the highest degree down. A term in gate (k, j) pays tolls[j, k]."""
    result = Factoring(polynomials.beyond.copy(), np.zeros(tolls.T.shape))
    pools = {d: [(terms, polynomials.coefficients[d])] for d, terms in polynomials.terms.items()}
    needed: dict[int, list[Terms]] = defaultdict(lambda: [np.zeros((0, 1), np.int32)])
    for degree in range(polynomials.degree, 0, -1):
        wanted = stack(*needed[degree])
        wanted = wanted[distinct(wanted)[0]]
        pool = [*pools[degree], (wanted, np.zeros((len(wanted), len(prices))))]
        terms, c = merged(stack(*(t for t, _ in pool)), np.concatenate([c for _, c in pool]))
        required = np.isin(keys_of(terms), keys_of(wanted))
        worth = np.maximum(prices * c**2 - 1, 0)
        live = required | worth.any(axis=1)
        result.dropped += (c[~live] ** 2).sum(axis=0)
        terms, c, worth, required = terms[live], c[live], worth[live], required[live]
        if degree == 1:
            direct, columns = np.ones(len(terms), bool), np.zeros(len(terms), int)
        else:
            direct, columns = _place(degree, terms, worth, required, tolls, needed[degree - 1])
        every = np.arange(len(terms))
        modes, powers = modes_of(terms[every, columns]), degrees_of(terms[every, columns])
        kept = (worth > np.where(direct[:, None], 0, tolls[modes])) & (columns >= 0)[:, None]
        result.dropped += (c**2 * ~kept).sum(axis=0)
        gated = ~direct & kept.any(axis=1)
        featured = required | (direct & kept.any(axis=1))

        row, output = np.nonzero(kept)
        step = gated[row]
        result.leaves.append(
            Leaves(
                output,
                np.where(step, modes[row], -1),
                keys_of(terms)[row] - unit_keys(modes[row]) * step.astype(np.uint64),
                c[row, output] / np.where(step, np.sqrt(powers[row]), 1),
                degree - step,
                step & (powers[row] > 1),
            )
        )
        alone = _feature_cost(degree) / kept.sum(axis=1)[row]
        saved = np.minimum(worth[row, output], alone)
        np.add.at(result.savings, (output[step], modes[row[step]]), saved[step])
        if degree == 2:
            result.features[2] = _with_squares(terms[featured])
        elif degree > 2:
            result.features[degree] = Features(terms[featured], columns[featured])
            used = np.flatnonzero(featured | gated)
            parents = lowered(terms[used], columns[used])
            needed[degree - 1].append(parents)
            twice = used[powers[used] > 1]
            below = lowered(parents[powers[used] > 1], columns[twice])
            needed[degree - 2].append(below[featured[twice]])
            correction = -np.sqrt(1 - 1 / powers[twice])[:, None] * c[twice] * kept[twice]
            pools[degree - 2].append((below[gated[twice]], correction[gated[twice]]))
    return result


def _feature_cost(degree: int) -> float:
    return _PAIR if degree == 2 else _PRODUCT


def _with_squares(terms: Terms) -> Features:
    """Add H_2 of each mode that occurs: x_i x_j takes one more square once these are known."""
    squares = (np.unique(modes_of(terms[terms > 0])) << SHIFT) + 2
    terms = stack(squares.astype(np.int32)[:, None], terms[degrees_of(terms[:, 0]) == 1])
    return Features(terms, np.zeros(len(terms), int))


def _place(
    degree: int, terms: Terms, worth: Array, required: BoolArray, tolls: Array, free: list[Terms]
) -> tuple[BoolArray, IntArray]:
    """Return whether each term is read from its own feature, and the column to lower, or -1.

    `free` lists features of the degree below that are computed anyway.
    """
    rows, columns = np.nonzero(terms)
    modes = modes_of(terms[rows, columns])
    # Compare what each choice loses, as a small cost would vanish beside a large worth.
    losses = np.full(terms.shape, np.inf)
    losses[rows, columns] = np.minimum(worth[rows], tolls[modes]).sum(axis=1)
    own = np.where(required, float(degree == 2), _feature_cost(degree))
    direct = own <= losses.min(axis=1)
    if degree == 2:
        return direct, losses.argmin(axis=1)

    allowed = terms > 0
    if degree >= CHAIN_DEGREE:
        allowed &= np.arange(terms.shape[1]) == allowed.sum(axis=1, keepdims=True) - 1
    losses = np.where(direct[:, None], own[:, None], losses)
    least = losses.min(axis=1)
    best = np.where(required, np.inf, worth.sum(axis=1) - least)
    usable = np.where(direct[:, None], allowed, terms > 0)[rows, columns]
    rows, columns, modes = rows[usable], columns[usable], modes[usable]
    cost = _feature_cost(degree - 1) + _PAIR / 2 * (degree - 3)
    gains = np.minimum(best, 1.5 * cost)[rows] - (losses[rows, columns] - least[rows])
    keys, first, parents = np.unique(
        keys_of(terms)[rows] - unit_keys(modes), return_index=True, return_inverse=True
    )
    costs = np.full(len(keys), cost)
    if degree == 3:
        costs[degrees_of(lowered(terms[rows[first]], columns[first])[:, 0]) == 2] = _SHARED_SQUARE
    if len(keys):
        known = find(keys, keys_of(stack(*free)))
        costs[known[known >= 0]] = 0.0
    edges = _cover(len(terms), rows, parents, gains, costs)
    return direct, np.append(columns, -1)[edges]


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
        ranked = edges[np.lexsort((parents[edges], -score, rows[edges]))]
        votes = ranked[np.diff(rows[ranked], prepend=-1) > 0]
        support = np.bincount(parents[votes], gains[votes], len(costs))
        taken = ((support > costs) & (support > 0.8 * totals)) | (costs == 0)
        votes = votes[taken[parents[votes]]]
        chosen[rows[votes]] = votes
        costs[taken] = 0.0
        edges = edges[chosen[rows[edges]] < 0]
    return chosen
