"""From fitted components to a pruned, downward-closed expansion with its output map."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...chaos import HermiteChaos, MappedChaos, OutputMap
from ...chaos import terms as sets
from ...chaos.regression import Component
from ...chaos.terms import Terms
from ...core.arrays import Array, BoolArray, IntArray
from .encoding import Encoding

_FEW_TERMS = 32


def survivors(components: Sequence[Component], load: Array, error: Array, goal: float) -> list[BoolArray]:
    """Return which terms of each component to keep.

    `load` (n_latent, n_groups) turns dropped energy into squared error, and `error` is each group's
    error so far. The smallest terms go while every group stays within `goal`, or within 1 % of its
    error. A few dozen terms cost nothing, so these go only by the second rule.
    """
    energies = [np.where(part.terms[:, 0] > 0, part.c**2, np.inf) for part in components]
    ranked = [np.sort(energy) for energy in energies]
    sums = [np.concatenate([[0], energy.cumsum()]) for energy in ranked]
    levels = np.sort(np.concatenate([[0.0], *ranked]))
    levels = levels[np.isfinite(levels)]

    def threshold(allowed: Array) -> float:
        low, high = 0, len(levels)
        while high - low > 1:
            middle = (low + high) // 2
            dropped = [s[r.searchsorted(levels[middle], "right")] for r, s in zip(ranked, sums, strict=True)]
            low, high = (middle, high) if (dropped @ load <= allowed).all() else (low, middle)
        return levels[low]

    free = np.full_like(error, 0.02 * error.max() ** 2)
    affordable = min(threshold(np.maximum(goal**2 - error**2, free)), levels[-_FEW_TERMS:][0])
    cut = max(threshold(free), affordable)
    return [energy > cut for energy in energies]


def assemble(
    components: Sequence[Component],
    keep: list[BoolArray],
    encoding: Encoding,
    groups: IntArray,
    values: Array,
    error: float,
    dim: int,
    fixed: Terms | None,
) -> MappedChaos:
    """Join the components on one downward-closed set, or on the `fixed` one."""
    first = np.zeros((1, 1), np.int32) if fixed is None else fixed
    kept = [part.terms[mask] for part, mask in zip(components, keep, strict=True)]
    terms = sets.stack(first, *kept)
    terms = terms[np.sort(sets.distinct(terms)[0])]
    if fixed is None:
        terms = sets.downward_closure(terms)
        terms = terms[np.lexsort([*terms.T[::-1], sets.degrees_of(terms).sum(axis=1)])]
    c = np.zeros((len(terms), max(1, len(components))))
    keys = sets.keys_of(terms)
    for k, (part, mask) in enumerate(zip(components, keep, strict=True)):
        c[sets.find(keys, sets.keys_of(kept[k])), k] = part.c[mask]
    basis = encoding.basis if components else np.zeros((1, len(groups)))
    chaos = HermiteChaos(sets.to_indices(terms, dim), c)
    mean = encoding.offset + encoding.scale * (chaos.mean @ basis)
    spread = encoding.scale * np.sqrt(np.maximum((basis * (chaos.covariance @ basis)).sum(axis=0), 0))
    # G^2 weights the exponent 2 spreads up; a cut `reach` deviations beyond costs far less than `error`.
    reach = 1.25 * np.sqrt(-4 * np.log(np.clip(error, 1e-16, 0.1) / 30))
    t = encoding.transformed(values)
    lower = np.minimum(mean - reach * spread, t.min(axis=0) - spread)
    upper = np.maximum(mean + (reach + 2 * spread) * spread, t.max(axis=0) + spread)
    unmixed = basis.shape[0] == basis.shape[1] and np.array_equal(basis, np.eye(len(basis)))
    bounds = (np.where(encoding.signs != 0, bound.clip(-700, 700), 0.0) for bound in (lower, upper))
    output_map = OutputMap(
        encoding.offset, encoding.scale, encoding.signs, *bounds, groups, None if unmixed else basis
    )
    return MappedChaos(chaos, output_map)
