"""Sets of multi-indices nu, stored so that their size does not depend on the number of modes.

A set is an int32 array with one row a term. A row lists the term's factors H_k(y_j) as codes
j * 1024 + k, by increasing j, and is padded with zeros.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..core.arrays import Array, IntArray, finite
from ..core.jit import inline, kernel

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
    first = first_rows(from_indices(matrix))
    if (repeats := np.flatnonzero(first != np.arange(len(first)))).size:
        raise ValueError(
            f"rows {first[repeats[0]]} and {repeats[0]} of indices are the same term; "
            "list each once."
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


@inline
def unit_key(j: int) -> np.uint64:
    """Return a fixed pseudo-random number for j, by SplitMix64.

    The offset matters: the mixing often commutes with doubling, so that without it 2 e_j could
    share its key with e_2j.
    """
    x = np.uint64(j) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(0xD1B54A32D192ED03)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def _keys(terms: Terms, keys: Keys, below: Keys) -> None:
    for t in range(len(terms)):
        for s in range(terms.shape[1]):
            code = terms[t, s]
            keys[t] += unit_key(code >> SHIFT) * np.uint64(code & MAX_DEGREE)
        for s in range(below.shape[1]):
            below[t, s] = keys[t] - unit_key(terms[t, s] >> SHIFT)


def keys_of(terms: Terms) -> Keys:
    """Return sum_j nu_j r_j mod 2^64, for fixed pseudo-random r_j.

    Among a million terms, two share a key with probability below 1e-7.
    """
    keys = np.zeros(len(terms), np.uint64)
    _keys(np.ascontiguousarray(terms), keys, np.empty((0, 0), np.uint64))
    return keys


def unit_keys(modes: IntArray) -> Keys:
    """Return the keys of e_j."""
    return keys_of(((modes << SHIFT) + 1).astype(np.int32)[:, None])


@kernel
def _find(keys: Keys, wanted: Keys, slots: IntArray, found: IntArray) -> None:
    """Look up by open addressing. Slots are a power of two in number, and start as -1."""
    mask = np.uint64(len(slots) - 1)
    for i in range(len(keys) + len(wanted)):
        key = keys[i] if i < len(keys) else wanted[i - len(keys)]
        slot = (key >> np.uint64(24)) & mask
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + np.uint64(1)) & mask
        if i >= len(keys):
            found[i - len(keys)] = slots[slot]
        elif slots[slot] < 0:
            slots[slot] = i


def find(keys: Keys, wanted: Keys) -> IntArray:
    """Return the first position of each wanted key in `keys`, or -1."""
    found = np.empty(wanted.shape, np.intp)
    _find(keys, wanted.ravel(), np.full(4 << len(keys).bit_length(), -1, np.int32), found.ravel())
    return found


def first_rows(terms: Terms) -> IntArray:
    """Return, for each row, the first row that holds the same term."""
    keys = keys_of(terms)
    return find(keys, keys)


def distinct(terms: Terms) -> tuple[IntArray, IntArray]:
    """Return the rows that hold a term for the first time, and each row's position among those."""
    first = first_rows(terms)
    new = first == np.arange(len(terms))
    return np.flatnonzero(new), (new.cumsum() - 1)[first]


def backward(terms: Terms, among: Terms) -> IntArray:
    """Return, for each factor j of each term nu, the row of `among` that is nu - e_j, or -1."""
    below = np.empty(terms.shape, np.uint64)
    _keys(np.ascontiguousarray(terms), np.zeros(len(terms), np.uint64), below)
    return np.where(terms > 0, find(keys_of(among), below), -1)


def stack(*sets: Terms) -> Terms:
    """Concatenate sets of different widths."""
    joined = np.zeros((sum(map(len, sets)), max(terms.shape[1] for terms in sets)), np.int32)
    start = 0
    for terms in sets:
        joined[start : start + len(terms), : terms.shape[1]] = terms
        start += len(terms)
    return joined


@kernel
def _moved(terms: Terms, rows: IntArray, modes: IntArray, step: int, out: Terms) -> int:
    widest = 1
    for t in range(len(rows)):
        change, n = modes[t] << SHIFT, 0
        for s in range(terms.shape[1]):
            code = terms[rows[t], s]
            if code == 0:
                break
            if 0 <= change <= code:
                if code - change > MAX_DEGREE:
                    out[t, n], n = change + step, n + 1
                else:
                    code += step
                change = -1
            if code & MAX_DEGREE:
                out[t, n], n = code, n + 1
        if change >= 0:
            out[t, n], n = change + step, n + 1
        widest = max(widest, n)
    return widest


def moved(terms: Terms, rows: IntArray, modes: IntArray, step: int) -> Terms:
    """Return nu + step e_j for the terms nu in these rows, each with its mode j."""
    out = np.zeros((len(rows), terms.shape[1] + 1), np.int32)
    rows, modes = (np.ascontiguousarray(numbers, np.intp) for numbers in (rows, modes))
    return out[:, : _moved(np.ascontiguousarray(terms), rows, modes, step, out)].copy()


def lowered(terms: Terms, columns: IntArray) -> Terms:
    """Return nu - e_j for each row nu, with j the mode of the factor in the given column."""
    rows = np.arange(len(terms))
    return moved(terms, rows, modes_of(terms[rows, columns]), -1)


def mode_sums(terms: Terms, values: Array, dim: int) -> Array:
    """Return sum_nu nu_j values_nu for each mode j."""
    weights = (degrees_of(terms) * values[:, None]).ravel()
    return np.asarray(np.bincount(modes_of(terms).ravel(), weights, dim), float)


def total_degrees(terms: Terms) -> IntArray:
    """Return |nu| for each term."""
    return np.einsum("ts->t", degrees_of(terms))


def downward_closure(terms: Terms) -> Terms:
    """Return the given distinct terms, followed by every other mu <= nu."""
    closed = frontier = terms
    while len(frontier):
        rows, columns = np.nonzero((frontier > 0) & (backward(frontier, closed) < 0))
        frontier = lowered(frontier[rows], columns)
        frontier = frontier[distinct(frontier)[0]]
        closed = stack(closed, frontier)
    return closed
