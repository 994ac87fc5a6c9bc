"""Which terms to consider next: the forward neighbours mu + e_j of a list of parents mu.

As d/dy_j H_(mu + e_j) = sqrt(mu_j + 1) H_mu, one product of the parents' basis values with the
gradient residuals estimates every neighbour's coefficient. Without gradients, the value's residual
times y_j serves. Parents are chosen by the size that their neighbourhood suggests, not by their own
coefficient, which symmetry often makes zero.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from ...core.arrays import Array, BoolArray, IntArray
from ...core.threads import spans
from .. import terms as sets
from ..terms import Terms
from .design import Points
from .knobs import K

N_FEATURES = 13
_TINY = 1e-200


def backward(terms: Terms, parents: Terms) -> IntArray:
    """Return, for each factor of each term nu, the position of nu - e_j among `parents`, or -1."""
    rows, columns = np.nonzero(terms)
    below = sets.keys_of(terms)[rows] - sets.unit_keys(sets.modes_of(terms[rows, columns]))
    found = np.full(terms.shape, -1)
    found[rows, columns] = sets.find(sets.keys_of(parents), below)
    return found


def _largest(table: Array, n: int) -> IntArray:
    """Return the flat positions of about the n largest entries."""
    flat = table.ravel()
    if n >= flat.size:
        return np.arange(flat.size)
    stride = max(1, n // 500) | 1
    sample = flat[::stride] if table.shape[1] % stride or stride == 1 else flat[:: stride + 2]
    rank = len(sample) - max(1, n * len(sample) // flat.size)
    found = np.flatnonzero(flat >= np.partition(sample, rank)[rank])
    return found if len(found) < 2 * n else found[np.argpartition(-flat[found], n)[:n]]


def _children(parents: Terms, flat: IntArray, dim: int) -> tuple[Terms, IntArray]:
    """Return the distinct mu + e_j at these flat positions, and where each first stands in them."""
    rows, modes = np.divmod(flat, dim)
    _, first = np.unique(sets.keys_of(parents)[rows] + sets.unit_keys(modes), return_index=True)
    return sets.raised(parents[rows[first]], modes[first]), first


def correlate(points: Points, parents: Terms, residuals: Array) -> tuple[Array, Array]:
    """Return the squared z-scores (parents, dim) of basis against residuals of mean square 1, and
    for each parent the variance of the coefficient estimates."""
    root = np.sqrt(points.weights)
    columns = (root * residuals).transpose(0, 2, 1).reshape(-1, points.dim).astype(np.float32)
    loudness = (columns**2).mean(axis=1) + np.float32(0.01)
    scores = np.empty((len(parents), points.dim), np.float32)
    noise = np.empty(len(parents))
    for rows in spans(len(parents), max(64, 2**18 // len(columns))):
        basis = points.basis(parents[rows], root).astype(np.float32)
        np.matmul(basis, columns, out=scores[rows])
        basis *= basis
        variance = basis @ loudness + np.float32(1e-30)
        scores[rows] **= 2
        scores[rows] /= variance[:, None]
        noise[rows] = variance / (basis.sum(axis=1, dtype=float) ** 2 + _TINY)
    return scores, noise


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """What the residuals and the fitted terms say about the children of each parent.

    The model is (mu_j + 1) c_(mu + e_j)^2 ~ level_mu share_j.
    """

    parents: Terms
    share: Array
    leverage: Array
    """How much the energy of a child in mode j adds to its parent's level."""
    measured: Array
    resolution: Array
    """The standard error of the measured level."""
    expected: Array
    """The level that was forecast for the parent."""
    scores: Array
    noise: Array
    overlaps: Array | None

    @property
    def level(self) -> Array:
        return self.blend(self.measured, slice(None))

    def blend(self, measured, rows):
        expected, resolution = self.expected[rows], self.resolution[rows]
        doubt = (K.doubt * expected + np.maximum(measured - 4 * resolution, 0)) ** 2 + _TINY
        trust = doubt / (doubt + resolution**2)
        return trust * np.maximum(measured, 0.3 * resolution) + (1 - trust) * expected + _TINY

    def _envelope(self) -> Array:
        """Return the expected c^2 of each child."""
        table = np.outer(self.level.astype(np.float32), self.share.astype(np.float32))
        rows, columns = np.nonzero(self.parents)
        codes = self.parents[rows, columns]
        table[rows, sets.modes_of(codes)] /= sets.degrees_of(codes) + 1
        table[sets.degrees_of(self.parents).max(axis=1) >= sets.MAX_DEGREE - 1] = 0
        return table

    def shortlist(self, n: int, negligible: float) -> tuple[Terms, BoolArray]:
        """Return about n promising children, plus those that stand out; mark the first kind."""
        size = self._envelope()
        if self.overlaps is not None:
            size *= self.overlaps + np.float32(0.1)
        gain = size * size / (size + (self.noise / self.noise.size * self.noise.size).astype(np.float32)) if False else size
        noise = self.noise
        gain = size / (size + noise + np.float32(1e-37)) * np.minimum(size / np.float32(negligible), 1)
        promising = _largest(gain, n)
        loud = np.flatnonzero(self.scores > K.z)
        strength = self.scores.ravel()[loud]
        loud = loud[strength * noise.ravel()[loud] > negligible]
        if len(loud) > n:
            loud = loud[np.argpartition(-self.scores.ravel()[loud], n)[:n]]
        terms, first = _children(self.parents, np.concatenate([promising, loud]), len(self.share))
        return terms, first < len(promising)

    def features(self, terms: Terms, energy: Array, fitted: Terms, fitted_energy: Array, weights: Array, own) -> Array:
        """Return (N_FEATURES, n_terms), leaving out each term's own energy."""
        modes, degrees = sets.modes_of(terms), sets.degrees_of(terms)
        above = backward(terms, self.parents)
        known = above >= 0
        n_known = known.sum(axis=1)
        per_level = self.share[modes] / np.maximum(degrees, 1)
        others = self.measured[above] - self.leverage[modes] * degrees * energy[:, None]
        if own:
            others -= self.leverage[modes] * (self.scores[above, modes] - 1) * self.noise[above, modes]
        guesses = np.where(known, self.blend(others, above) * per_level, 0.0)
        guess = np.where(n_known > 0, guesses.sum(axis=1) / np.maximum(n_known, 1), energy) + _TINY
        geometric = np.where(known, np.log(guesses + _TINY), 0).sum(axis=1) / np.maximum(n_known, 1)
        log_guess = np.log(guess)
        parent_energy = np.append(fitted_energy, 0.0)[sets.find(sets.keys_of(fitted), sets.keys_of(self.parents))]
        inherited = np.where(known, parent_energy[above] * per_level, 0.0).sum(axis=1)
        order = degrees.sum(axis=1)
        support = np.count_nonzero(terms, axis=1)
        x = np.zeros((N_FEATURES, len(terms)))
        x[0] = log_guess
        x[1] = 4.0
        x[2] = np.where(n_known > 0, geometric - log_guess, 0).clip(-8)
        x[3] = np.log(inherited / guess + 0.03).clip(max=8)
        x[4] = order
        x[5] = support
        x[6] = gammaln(degrees + 1).sum(axis=1)
        x[7] = (degrees * np.log(weights + 1e-12)[modes]).sum(axis=1) / 4
        x[8] = (order == 1) * 2
        x[9] = (degrees % 2).sum(axis=1) == 0
        x[10] = np.minimum((degrees % 2).sum(axis=1), 4)
        x[11] = n_known / np.maximum(support, 1)
        if self.overlaps is not None:
            overlap = np.where(known, self.overlaps[above, modes] * guesses, 0.0).sum(axis=1)
            x[12] = np.log(np.where(n_known > 0, overlap / np.maximum(n_known, 1) / guess, 1) + K.eps)
        return x

    def successors(self, fitted: Terms, energy: Array, n: int) -> tuple[Terms, Array]:
        """Return the next n parents, with the level expected of each."""
        envelope = self._envelope()
        flat = _largest(envelope, 2 * n)
        flat = flat[np.argsort(-envelope.ravel()[flat])]
        children, first = _children(self.parents, flat, len(self.share))
        # Along a mode of high degree the coefficients fall slowly: look several steps ahead.
        steep = np.flatnonzero(sets.degrees_of(fitted).max(axis=1) >= K.steep)
        lead = np.eye(fitted.shape[1], dtype=np.int32)[sets.degrees_of(fitted[steep]).argmax(axis=1)]
        steps = np.arange(1, K.ahead + 1, dtype=np.int32)[:, None]
        ahead = (fitted[steep] + steps[:, :, None] * lead).reshape(-1, fitted.shape[1])
        pool = sets.stack(self.parents, children, fitted, ahead)
        unique, inverse = sets.distinct(pool)
        sizes = np.concatenate([np.zeros(len(self.parents)), envelope.ravel()[flat[first]], energy, (energy[steep] * K.fall**steps).ravel()])
        size = np.bincount(inverse, sizes) * (sets.degrees_of(pool[unique]).sum(axis=1) + 1) ** K.dp
        old = inverse[: len(self.parents)]
        clear = (self.measured > 3 * self.resolution) & (size[old] > 0)
        decay = np.median(self.measured[clear] / size[old][clear]) if clear.any() else 0.5
        expected = size * np.clip(decay, 0.005, 2)
        rank = expected.copy()
        rank[old] = np.maximum(expected[old], self.level)
        rank[~pool[unique].any(axis=1)] = np.inf
        best = np.argsort(-rank)[:n]
        return sets.stack(pool[unique[best]]), np.minimum(rank[best], 1e3)


def survey(
    points: Points,
    parents: Terms,
    expected: Array,
    residuals: Array,
    share: Array,
    fitted: Terms,
    energy: Array,
    overlaps: Array | None,
) -> tuple[Neighbourhood, int]:
    """Measure the parents' neighbourhoods from leave-one-out residuals (blocks, rows, W)."""
    slopes = residuals[:, 1:] if residuals.shape[1] > 1 else residuals * points.y
    variance = points.mean(slopes**2) + 1e-36
    scores, noise = correlate(points, parents, slopes / np.sqrt(variance)[:, None])
    # Least squares for the level, as the variance of a squared estimate goes as variance_j^2.
    audible = share / variance
    audible = np.minimum(audible, np.quantile(audible, 0.75))
    leverage = audible * variance ** (K.gamma - 1)
    leverage /= leverage @ share
    unit = leverage * variance
    measured = noise * (scores @ unit.astype(np.float32) - unit.sum())
    above = backward(fitted, parents)
    rows, columns = np.nonzero(above >= 0)
    codes = fitted[rows, columns]
    explained = leverage[sets.modes_of(codes)] * sets.degrees_of(codes) * energy[rows]
    measured += np.bincount(above[rows, columns], explained, len(parents))
    resolution = noise * np.sqrt(2 * unit @ unit)
    productive = len(np.unique(np.where(above >= 0, above, len(parents)).min(axis=1)))
    table = np.outer(noise.clip(max=1e6).astype(np.float32), variance.astype(np.float32))
    hood = Neighbourhood(parents, share, leverage, measured, resolution, expected, scores, table, overlaps)
    return hood, productive
