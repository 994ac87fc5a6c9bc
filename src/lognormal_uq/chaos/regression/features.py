"""The features from which a coefficient's size is predicted. None uses the term's own estimate."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import gammaln

from ...core.arrays import Array, IntArray, Singles
from ...core.jit import kernel
from ...core.threads import spans, thread_map
from .. import terms as sets
from ..terms import MAX_DEGREE, SHIFT, Terms
from .neighbourhood import TINY, Neighbourhood, blend

N_FEATURES = 13
_LOG_FACTORIAL = gammaln(np.arange(1.0, MAX_DEGREE + 2))


def features(
    terms: Terms, energy: Array, noise: Array, hood: Neighbourhood, overlaps: Singles
) -> Array:
    """Return (n_terms, N_FEATURES), for terms with this fitted energy and estimation noise."""
    own = np.append(energy, 0.0)[sets.find(sets.keys_of(terms), sets.keys_of(hood.parents))]
    x, log_share = np.zeros((len(terms), N_FEATURES)), np.log(hood.share + 1e-12)

    def fill(rows: slice) -> None:
        above = sets.backward(terms[rows], hood.parents)
        _describe(
            terms[rows], energy[rows], noise[rows], above, hood, own, log_share, overlaps, x[rows]
        )

    thread_map(fill, spans(len(terms), 2**15))
    return x


@kernel
def _describe(
    terms: Terms,
    energy: Array,
    noise: Array,
    above: IntArray,
    hood: Neighbourhood,
    parent_energy: Array,
    log_share: Array,
    overlaps: Singles,
    x: Array,
) -> None:
    share, variance, leverage, _, parent_noise, measured, resolution, expected, scores = hood
    for t in range(len(terms)):
        known = support = odd = 0
        guess, log_guess, inherited, overlap = TINY, 0.0, 0.0, 0.0
        while support < terms.shape[1] and terms[t, support] > 0:
            j, k, p = terms[t, support] >> SHIFT, terms[t, support] & MAX_DEGREE, above[t, support]
            support, odd = support + 1, odd + (k & 1)
            x[t, 4] += k
            x[t, 5] += _LOG_FACTORIAL[k]
            x[t, 6] += k * log_share[j] / 4
            if p >= 0:
                own = k * energy[t] + (scores[p, j] - 1) * parent_noise[p] * variance[j]
                level = blend(measured[p] - leverage[j] * own, resolution[p], expected[p])
                size = level * share[j] / k + TINY
                known, guess, log_guess = known + 1, guess + size, log_guess + math.log(size)
                inherited += parent_energy[p] * share[j] / k
                overlap += size * (overlaps[p, j] if len(overlaps) else 1.0)
        if known:
            x[t, 0] = math.log(guess / known)  # what the parents' levels suggest
            x[t, 1] = max(log_guess / known - x[t, 0], -8.0)  # how far they disagree
            x[t, 2] = min(math.log(known * inherited / guess + 0.03), 8.0)  # their own coefficients
            x[t, 3] = math.log(overlap / guess + 3e-3) if len(overlaps) else 0.0
        else:
            x[t, 0] = math.log(energy[t] + 0.01 * noise[t])
        x[t, 7] = min(max(math.log(noise[t]) - x[t, 0], -10.0), 10.0)
        x[t, 8], x[t, 9] = support, known / max(support, 1)
        x[t, 10], x[t, 11], x[t, 12] = 2.0 * (x[t, 4] == 1), odd == 0, 4.0
