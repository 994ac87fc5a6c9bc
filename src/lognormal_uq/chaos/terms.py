"""Sets of multi-indices nu, stored so that their size does not depend on the number of modes.

A set is an int32 array with one row a term. A row lists the term's factors H_k(y_j) as codes
j * 1024 + k, by increasing j, and is padded with zeros.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..core.arrays import IntArray, finite

SHIFT = 10
MAX_DEGREE = 2**SHIFT - 1
MAX_MODES = 2**20

Terms = NDArray[np.int32]
Keys = NDArray[np.uint64]


def modes_of(terms: Terms) -> IntArray:
    """Return j for each factor; padding gives 0."""
    return terms >> SHIFT


def degrees_of(terms: Terms) -> IntArray:
    """Return nu_j for each factor; padding gives 0."""
    return terms & MAX_DEGREE


def as_indices(indices: Any) -> sparse.csr_array:
    """Return a dense or sparse (n_terms, dim) table of degrees as a checked, canonical copy."""
    table = indices if sparse.issparse(indices) else finite(indices, "indices")
    if table.ndim != 2 or 0 in table.shape or table.shape[1] > MAX_MODES:
        raise ValueError(
            f"indices has shape {table.shape}; pass (n_terms, dim) with at least one term and "
            f"1 to {MAX_MODES:,} inputs."
        )
    matrix = sparse.csr_array(table, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    degrees = matrix.data
    bad = ~((degrees >= 0) & (degrees <= MAX_DEGREE) & (degrees == np.round(degrees)))
    if bad.any():
        raise ValueError(
            f"indices holds the degree {degrees[bad][0]}; use whole numbers from 0 to {MAX_DEGREE}."
        )
    matrix = matrix.astype(np.int32)
    first, inverse = distinct(from_indices(matrix))
    if len(first) < len(inverse):
        row = np.flatnonzero(first[inverse] != np.arange(len(inverse)))[0]
        raise ValueError(
            f"rows {first[inverse[row]]} and {row} of indices are the same term; list each once."
        )
    return matrix


def from_indices(indices: sparse.csr_array) -> Terms:
    """Return the terms of a canonical table of degrees."""
    support = np.diff(indices.indptr)
    terms = np.zeros((len(support), max(1, support.max(initial=0))), np.int32)
    terms[np.arange(terms.shape[1]) < support[:, None]] = (indices.indices << SHIFT) + indices.data
    return terms


def to_indices(terms: Terms, dim: int) -> sparse.csr_array:
    """Return the (n_terms, dim) table of degrees."""
    codes = terms[terms > 0]
    pointers = np.concatenate([[0], np.count_nonzero(terms, axis=1).cumsum()])
    return sparse.csr_array((degrees_of(codes), modes_of(codes), pointers), shape=(len(terms), dim))


def linear_terms(dim: int) -> Terms:
    """Return 0, e_1, ..., e_dim."""
    return np.concatenate([[0], (np.arange(dim) << SHIFT) + 1]).astype(np.int32)[:, None]


@lru_cache(maxsize=8)
def _mode_keys(bits: int) -> Keys:
    return np.random.PCG64(0).random_raw(1 << bits)


def unit_keys(modes: IntArray) -> Keys:
    """Return the keys of e_j."""
    return _mode_keys(max(12, int(modes.max(initial=0)).bit_length()))[modes]


def keys_of(terms: Terms) -> Keys:
    """Return sum_j nu_j r_j mod 2^64 for fixed random r_j, so that key(mu + nu) is their keys' sum.

    Among a million terms, two share a key with probability below 1e-7.
    """
    return np.einsum("ts,ts->t", unit_keys(modes_of(terms)), degrees_of(terms).astype(np.uint64))


def distinct(terms: Terms) -> tuple[IntArray, IntArray]:
    """Return the first row of each distinct term, and each row's position among those."""
    _, first, inverse = np.unique(keys_of(terms), return_index=True, return_inverse=True)
    return first, inverse


def find(keys: Keys, wanted: Keys) -> IntArray:
    """Return the position of each wanted key in `keys`, or -1."""
    order = np.argsort(keys)
    found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted, found, -1)


def stack(*sets: Terms) -> Terms:
    """Concatenate sets of different widths."""
    joined = np.zeros((sum(map(len, sets)), max(terms.shape[1] for terms in sets)), np.int32)
    start = 0
    for terms in sets:
        joined[start : start + len(terms), : terms.shape[1]] = terms
        start += len(terms)
    return joined


def _tidy(terms: Terms) -> Terms:
    """Sort each row's factors, dropping those of degree 0 and the columns left empty."""
    shifted = np.where(degrees_of(terms) > 0, terms - 1, -1).view(np.uint32)
    shifted.sort(axis=1)
    tidy = shifted.view(np.int32) + np.int32(1)
    return tidy[:, : max(1, np.count_nonzero(tidy.any(axis=0)))]


def raised(terms: Terms, modes: IntArray) -> Terms:
    """Return nu + e_j for each row nu and its mode j."""
    present = (modes_of(terms) == modes[:, None]) & (terms > 0)
    new = np.where(present.any(axis=1), 0, (modes << SHIFT) + 1)
    return _tidy(np.column_stack([terms + present, new]).astype(np.int32))


def lowered(terms: Terms, columns: IntArray) -> Terms:
    """Return nu - e_j for each row nu, with j the mode of the factor in the given column."""
    lower = terms.copy()
    lower[np.arange(len(terms)), columns] -= 1
    return _tidy(lower)


def downward_closure(terms: Terms) -> Terms:
    """Return the given distinct terms, followed by every other mu <= nu and by 0 if missing."""
    closed = frontier = terms
    while len(frontier):
        rows, columns = np.nonzero(frontier)
        below = keys_of(frontier)[rows] - unit_keys(modes_of(frontier[rows, columns]))
        below, first = np.unique(below, return_index=True)
        new = first[find(keys_of(closed), below) < 0]
        frontier = lowered(frontier[rows[new]], columns[new])
        closed = stack(closed, frontier)
    return closed
