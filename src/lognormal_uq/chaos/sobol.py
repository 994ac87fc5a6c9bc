"""Sobol indices, and their closed form for an orthonormal expansion."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Array

Groups = Iterable[Iterable[int]]


@dataclass(frozen=True)
class SobolIndices:
    """Shares of each output's variance, as arrays (n_outputs, n_modes or n_groups).

    `first` is the share of a mode or group alone and `total` includes its interactions. The errors
    are standard errors of sampling, zero where a closed form was used. A constant output has 0.
    """

    first: Array
    total: Array
    first_error: Array
    total_error: Array


def membership(groups: Groups | None, dim: int) -> sparse.csr_array:
    """Return the (dim, n_groups) matrix of ones that puts modes in groups; None is one each."""
    if groups is None:
        return sparse.eye_array(dim, format="csr")
    members = [
        np.unique(list(group) if isinstance(group, Iterable) else [group]) for group in groups
    ]
    for group in members or [np.array([])]:
        if group.dtype.kind not in "iu" or group[0] < 0 or group[-1] >= dim:
            raise ValueError(
                f"the group {group.tolist()} is not a list of modes; each group needs one or more "
                f"whole numbers from 0 to {dim - 1}."
            )
    modes = np.concatenate(members)
    columns = np.repeat(np.arange(len(members)), list(map(len, members)))
    return sparse.csr_array((np.ones(len(modes)), (modes, columns)), shape=(dim, len(members)))


def variance_shares(indices: sparse.csr_array, c: Array, member: sparse.csr_array) -> SobolIndices:
    """Return the indices of sum_nu c_nu H_nu: sums of c_nu^2 over the terms within, or touching."""
    support = np.diff(indices.indptr)
    varying = np.where(support[:, None] > 0, c, 0.0)
    energy = (varying / np.maximum(np.abs(varying).max(axis=0), 1e-300)) ** 2
    energy /= np.maximum(energy.sum(axis=0), 1.0)
    touching = ((indices != 0).astype(float) @ member).tocsr()
    within = touching.copy()
    within.data = (within.data == np.repeat(support, np.diff(within.indptr))).astype(float)
    touching.data[:] = 1.0
    first, total = (within.T @ energy).T, (touching.T @ energy).T
    return SobolIndices(first, total, np.zeros_like(first), np.zeros_like(total))
