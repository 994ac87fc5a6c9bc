"""Outputs whose sign is the same for every coefficient."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..core.arrays import Array, BoolArray
from .readout import Readout
from .system import System


def possible_signs(system: System, readout: Readout) -> tuple[BoolArray, BoolArray]:
    """Return which outputs are proved never to be negative, and which never to be positive."""
    negated = Readout(-readout.heads, -readout.reactions, -readout.offset)
    return _never_negative(system, readout), _never_negative(system, negated)


def _never_negative(system: System, readout: Readout) -> BoolArray:
    proved = np.zeros(len(readout.offset), dtype=bool)
    if (system.edges.point < 0).any():  # a Robin boundary couples its nodes negatively
        return proved
    if (system.edges.weight > 0).all():
        for side in (1, -1):
            if (side * system.load >= 0).all():
                proved |= _by_maximum_principle(system, readout, side)
    return proved | _by_energy(system, readout)


def _by_maximum_principle(system: System, readout: Readout, side: int) -> BoolArray:
    """With positive conductances and no sinks, v is nowhere below the lowest fixed value, and water
    only leaves through the nodes that have it. `side` = -1 is the mirror image."""
    bound = side * (side * system.values).min()
    elsewhere = system.fixed[system.values != bound]
    at_bound = readout.offset + bound * readout.heads.sum(axis=1)
    return (
        _none_negative(side * readout.heads)
        & _none_negative(side * readout.reactions)
        & (abs(readout.reactions[:, elsewhere]).sum(axis=1) == 0)
        & (at_bound >= 0)
    )


def _by_energy(system: System, readout: Readout) -> BoolArray:
    """Between two fixed values and with no source, the flow is v^T K v over their difference."""
    if system.load.any() or len(np.unique(system.values)) != 2:
        return np.zeros(len(readout.offset), dtype=bool)
    is_low = system.values == system.values.min()
    (low, even_low), (high, even_high) = (
        _common_value(readout.reactions[:, system.fixed[chosen]]) for chosen in (is_low, ~is_low)
    )
    only_flows = abs(readout.heads).sum(axis=1) == 0
    return only_flows & even_low & even_high & (low >= high) & (readout.offset >= 0)


def _none_negative(matrix: sparse.csr_array) -> BoolArray:
    return (matrix < 0).sum(axis=1) == 0


def _common_value(matrix: sparse.csr_array) -> tuple[Array, BoolArray]:
    low, high = matrix.min(axis=1).toarray().ravel(), matrix.max(axis=1).toarray().ravel()
    return low, high - low <= 1e-14 * np.abs(high)
