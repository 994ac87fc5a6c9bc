"""From fitted components to one pruned expansion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ...chaos import HermiteChaos
from ...chaos import terms as sets
from ...chaos.regression import Component
from ...core.arrays import Array

_FEW_TERMS = 32


def threshold(components: Sequence[Component], load: Array, errors: Array, room: Array) -> float:
    """Return the c^2 up to which terms can be dropped.

    `load` (n_latent, n_groups) turns dropped energy into squared error, and `errors` is each
    group's error so far. Terms go while they stay within each group's `room`, or add no more than
    1 % to the worst error. The largest few dozen cost little, so they go by the second rule only.
    """
    ranked = [np.sort(part.c[part.terms[:, 0] > 0] ** 2) for part in components]
    sums = [np.append(0, energy.cumsum()) for energy in ranked]
    levels = np.sort(np.concatenate([[0.0], *ranked]))

    def largest(allowed: Array) -> float:
        low, high = 0, len(levels)
        while high - low > 1:
            middle = (low + high) // 2
            counts = [energy.searchsorted(levels[middle], "right") for energy in ranked]
            dropped = np.array([total[n] for total, n in zip(sums, counts, strict=True)])
            low, high = (middle, high) if (dropped @ load <= allowed).all() else (low, middle)
        return levels[low]

    free = np.full_like(errors, 0.02 * errors.max() ** 2)
    affordable = largest(np.maximum(room**2, free))
    return max(largest(free), min(affordable, levels[-_FEW_TERMS:][0]))


def assemble(
    components: Sequence[Component], cut: float, dim: int, fixed: sets.Terms | None
) -> HermiteChaos:
    """Join the terms above the cut on one downward-closed set, or on the `fixed` one."""
    keep = [(part.c**2 > cut) | (part.terms[:, 0] == 0) for part in components]
    kept = [part.terms[mask] for part, mask in zip(components, keep, strict=True)]
    terms = fixed
    if terms is None:
        terms = sets.stack(np.zeros((1, 1), np.int32), *kept)
        terms = sets.downward_closure(terms[sets.distinct(terms)[0]])
        terms = terms[np.lexsort([*terms.T[::-1], sets.total_degrees(terms)])]
    c, keys = np.zeros((len(terms), max(1, len(components)))), sets.keys_of(terms)
    for k, part in enumerate(components):
        c[sets.find(keys, sets.keys_of(kept[k])), k] = part.c[keep[k]]
    return HermiteChaos(sets.to_indices(terms, dim), c)


def linear_part(components: Sequence[Component], dim: int) -> HermiteChaos:
    """Return the components' linear terms."""
    slopes = [
        sets.mode_sums(part.terms, part.c * (sets.total_degrees(part.terms) == 1), dim)
        for part in components
    ]
    return HermiteChaos(sparse.eye_array(dim), np.transpose(slopes))
