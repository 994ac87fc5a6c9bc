"""Which terms to weigh in this round, and which parents to look beyond in the next."""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array, BoolArray, IntArray, Singles
from ...core.threads import spans, thread_map
from .. import terms as sets
from ..terms import Terms
from .neighbourhood import Neighbourhood

_STANDS_OUT = 11.0
_MAX_ORDER = 128  # H_k matters out to |y| = 2 sqrt(k), and further out the weights underflow
_MAX_MIXED = 72  # the highest degree of a product that a ReLU network can follow in float64
_STEPS_AHEAD = np.arange(1, 6, dtype=np.int32)[:, None]


def envelope(hood: Neighbourhood) -> Singles:
    """Return the c^2 that its parent's level suggests for each child, as float32 (parents, dim)."""
    table = np.outer(hood.level.astype(np.float32), hood.share.astype(np.float32))
    rows, columns = np.nonzero(hood.parents)
    modes, degrees = (
        part(hood.parents[rows, columns]) for part in (sets.modes_of, sets.degrees_of)
    )
    table[rows, modes] /= degrees + 1
    return table


def _largest(table: Singles, n: int) -> IntArray:
    """Return the flat positions of about the n largest entries, from a threshold on a sample."""
    flat = table.ravel()
    if n >= flat.size:
        return np.arange(flat.size)
    stride = max(1, n // 300)
    while np.gcd(stride, table.shape[1]) > 1:
        stride += 1
    sample = flat[::stride]
    rank = len(sample) - max(1, n * len(sample) // flat.size)
    found = np.flatnonzero(flat >= np.partition(sample, rank)[rank])
    return found if len(found) < 2 * n else found[np.argpartition(-flat[found], n)[:n]]


def _children(hood: Neighbourhood, flat: IntArray) -> Terms:
    return sets.moved(hood.parents, *np.divmod(flat, len(hood.share)), 1)


def shortlist(
    hood: Neighbourhood, sizes: Singles, overlap: Singles, fitted: Terms, n: int, negligible: float
) -> tuple[Terms, BoolArray]:
    """Return the fitted terms, followed by about n promising children and those that stand out.

    The mask marks the promising ones. They were chosen without a look at their own estimates, so
    the prior can learn from them without bias. `overlap` corrects the `sizes`, unless it is empty.
    """
    merit, least = np.empty_like(sizes), np.float32(negligible)

    def weigh(rows: slice) -> IntArray:
        size = sizes[rows] * (overlap[rows] + np.float32(0.1)) if overlap.size else sizes[rows]
        noise = np.outer(hood.noise[rows].astype(np.float32), hood.variance.astype(np.float32))
        scores = hood.scores[rows].ravel()
        loud = np.flatnonzero(scores > _STANDS_OUT)
        loud = loud[scores[loud] * noise.ravel()[loud] > negligible]
        noise += size + np.float32(1e-37)
        np.multiply(size / noise, np.minimum(size, least) / least, out=merit[rows])
        return loud + rows.start * sizes.shape[1]

    loud = np.concatenate(thread_map(weigh, spans(len(sizes), 2**17 // sizes.shape[1] + 1)))
    loud, promising = loud[_largest(hood.scores.ravel()[loud, None], n)], _largest(merit, n)
    pool = sets.stack(fitted, _children(hood, np.concatenate([promising, loud])))
    first = sets.first_rows(pool)
    fair = np.zeros(len(pool), bool)
    fair[first[len(fitted) : len(fitted) + len(promising)]] = True
    is_pure = np.count_nonzero(pool[:, :2], axis=1) < 2
    unique = (first == np.arange(len(pool))) & (is_pure | (sets.total_degrees(pool) <= _MAX_MIXED))
    return pool[unique], fair[unique]


def successors(
    hood: Neighbourhood, sizes: Singles, fitted: Terms, energy: Array, n: int, negligible: float
) -> tuple[Terms, Array]:
    """Return up to n parents for the next round, best first, with the level expected of each.

    A term is ranked by what its neighbours suggest as well as by its own energy, which symmetry
    often makes zero. Along a mode of high degree, coefficients fall slowly and by turns vanish, so
    several further steps are offered at once.
    """
    flat = _largest(sizes, 2 * n)
    degrees = sets.degrees_of(fitted)
    steep = np.flatnonzero((degrees >= 3).any(axis=1))
    lead = np.eye(fitted.shape[1], dtype=np.int32)[degrees[steep].argmax(axis=1)]
    ahead = (fitted[steep] + _STEPS_AHEAD[:, :, None] * lead).reshape(-1, fitted.shape[1])
    children = _children(hood, flat)
    pool = sets.stack(hood.parents, children, fitted, ahead)
    first, old = sets.first_rows(pool), slice(len(hood.parents))
    inherited = len(hood.parents) + len(children)
    own = np.bincount(
        first[inherited:], np.append(energy, energy[steep] * 0.3**_STEPS_AHEAD), len(pool)
    )
    suggested = np.zeros(len(pool))
    np.maximum.at(
        suggested, first[len(hood.parents) : inherited], sizes.ravel()[flat].astype(float)
    )
    order = sets.total_degrees(pool)
    size = (own + suggested) * (order + 1)
    clear = (hood.measured > 3 * hood.resolution) & (size[old] > 0)
    decay = np.median(hood.measured[clear] / size[old][clear]) if clear.any() else 0.5
    level = size * min(max(decay, 0.005), 2)
    level[old] = np.maximum(level[old], hood.level)
    level[0] = 1e3  # the constant stays first
    useful = np.flatnonzero((level > negligible) & (order < _MAX_ORDER))
    best = useful[np.argsort(-level[useful])[:n]]
    return pool[best, : max(1, np.count_nonzero(pool[best].any(axis=0)))], level[best].clip(max=1e3)
