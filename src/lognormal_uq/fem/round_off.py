"""How large the terms are that an output is summed from, and so how much round-off it carries."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.streams import gaussian_rows
from ..linalg import LANES, empty_lanes, to_lanes
from ..linalg.modes import exponentials
from .kernels import observe
from .layout import Layout, Reading

_PROBES = 4


def magnitudes(layout: Layout, reading: Reading) -> Array:
    """Return the sum of the sizes of each output's terms, the largest over a few samples.

    The error in v scales with the solution for loads made positive, in which nothing cancels.
    """
    n, laplacian = layout.n_free, layout.laplacian
    weight = np.where(laplacian.other > n, np.abs(laplacian.weight), laplacian.weight)
    solver = layout.method.solver(replace(laplacian, weight=weight), wanted=reading.unknowns)
    y = gaussian_rows(0, "round-off", 0, _PROBES, layout.n_modes)
    starts, terms, weights = reading.values
    factors, v = empty_lanes(1, solver.size), empty_lanes(1, layout.n_slots)
    a, sums = empty_lanes(1, layout.n_points), empty_lanes(1, len(reading.offset))
    largest = np.zeros(len(reading.offset))
    for group in to_lanes(np.vstack([y, -y])):
        bad = np.zeros((1, LANES))
        exponentials(layout.psi, layout.log_mean, group[None], a, bad)
        solver.factorize(a, factors, v, LANES)
        v[:, n + 2 :] = layout.system.values[:, None]
        total = np.zeros_like(sums[0])
        for end in (0, 1):
            one_end = terms.copy()
            one_end[:, 0], one_end[:, 1] = terms[:, end], n
            observe(starts, one_end, np.abs(weights), a, np.abs(v), sums)
            total += sums[0]
        largest = np.fmax(largest, np.fmax.reduce(total[:, bad[0] == 0], axis=1, initial=0.0))
    return largest
