"""How large the terms are that an output is summed from, and so how much round-off it carries."""

from __future__ import annotations

import numpy as np

from ..core.arrays import Array
from ..core.streams import gaussian_rows
from ..linalg import LANES, as_lanes, empty_lanes
from ..linalg.modes import exponentials
from .kernels import observe
from .layout import Layout, Reading

_PROBES = 8


def magnitudes(layout: Layout, reading: Reading) -> Array:
    """Return the sum of the sizes of each output's terms, the largest over a few samples.

    The error in v scales with the solution for loads made positive, in which nothing cancels.
    """
    n, solver = layout.n_free, layout.method.for_sizes(reading.unknowns)
    half = gaussian_rows(0, "round-off", 0, _PROBES // 2, layout.n_modes)
    probes = as_lanes(np.vstack([half, -half]))
    starts, terms, weights = reading.values
    workspace, v = empty_lanes(1, solver.size), np.zeros((1, layout.n_slots, LANES))
    a, sums = empty_lanes(1, layout.n_points), empty_lanes(2, 1, len(reading.offset))
    v[:, n + 2 :] = layout.system.values[:, None]
    largest = np.zeros(len(reading.offset))
    for y in probes:
        bad = np.zeros((1, LANES))
        exponentials(layout.psi, layout.log_mean, y[None], a, bad)
        solver.factorize(a, workspace, v, LANES)
        sizes = np.abs(v)
        if layout.method.name() == "multigrid":  # an iteration's error is not local
            sizes[:, :n] = sizes.max(axis=1, keepdims=True)
        for end, out in enumerate(sums):
            one_end = terms.copy()
            one_end[:, 0], one_end[:, 1] = terms[:, end], n
            observe(starts, one_end, np.abs(weights), a, sizes, out)
        totals = sums.sum(axis=(0, 1))[:, bad[0] == 0]
        largest = np.fmax(largest, np.fmax.reduce(totals, axis=1, initial=0.0))
    return largest
