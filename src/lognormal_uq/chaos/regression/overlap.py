"""A hint from space about which terms matter: the overlap of the modes that a term multiplies.

The part of d^nu G that acts at one point is the integral of s(x) prod_j psi_j(x)^nu_j, with s the
sensitivity of G to log a. Where oscillation or symmetry cancels it, the coefficient is mostly
small too. The prior learns from the data how far to trust this.
"""

from __future__ import annotations

import numpy as np

from ...core.arrays import Array, Singles
from ...core.threads import spans, thread_map
from ..terms import Terms
from ..tree import factors_of


def overlaps(shapes: Singles, parents: Terms, slopes: Array, share: Array) -> Singles:
    """Return the squared overlap of each mu + e_j, (parents, dim), over its row's mean by `share`.

    `shapes` (dim, n_points) holds the modes, in float32 and scaled to a mean square of 1, at points
    spread evenly over the domain. The sensitivity is slopes @ shapes.
    """
    sensitivity = (slopes / (np.abs(slopes).max() + 1e-100)).astype(np.float32) @ shapes
    weighted = np.ascontiguousarray((shapes * sensitivity).T)
    modes, rows = factors_of(parents)
    first = 1 + modes[:, 1].cumsum() - modes[:, 1]
    powers = np.ones((1 + modes[:, 1].sum(), shapes.shape[1]), np.float32)
    base = shapes[modes[:, 0]]
    base /= np.abs(base).max(axis=1, keepdims=True, initial=1e-30)
    for k in range(modes[:, 1].max(initial=0)):
        more = modes[:, 1] > k
        power = base[more] * (powers[first[more] + k - 1] if k else 1)
        powers[first[more] + k] = power * (np.abs(power) > 1e-4)  # subnormal products are slow
    table = np.empty((len(parents), len(shapes)), np.float32)
    weights = share.astype(np.float32)

    def fill(span: slice) -> None:
        product = powers.take(rows[span, 0], axis=0)
        for column in rows[span, 1:].T:
            product[column > 0] *= powers.take(column[column > 0], axis=0)
        part = np.square(product @ weighted, out=table[span])
        part /= (part @ weights)[:, None] + np.float32(1e-30)

    thread_map(fill, spans(len(parents), 2**17 // shapes.shape[1]))
    return table
