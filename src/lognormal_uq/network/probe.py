"""The samples on which a compiled network is checked, and what they tell about the outputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..chaos import HermiteChaos, OutputMap, TailMixture
from ..core.arrays import Array, BoolArray, IntArray
from ..core.streams import generator
from ..core.threads import spans
from .errors import ROUND_OFF
from .graph import sums_by
from .outputs import BLOCK, exponents, has_ceiling

_LEAST, _MOST, _WORK = 2**10, 2**15, 2**29
_LEAST_WEIGHT = 1e-250  # H_nu^2 is about 1 / weight at most, so no square overflows
_FINE = 1e-6  # below this tol, much of an exp block's error lies beyond five standard deviations


def _mixture(chaos: HermiteChaos, shifts: Array, tol: float) -> TailMixture:
    """Return Gaussians that are tilted, widened in the nonlinear modes, and both."""
    degree = chaos.indices.sum(axis=1)
    energy = (chaos.coefficients**2 / chaos.variance.clip(1e-300)).sum(axis=1) * (degree > 1)
    stake = np.minimum(energy, 100 * tol**2)
    stake = stake / stake.sum().clip(1e-300)
    direction = np.sqrt(chaos.indices.T @ stake / max(1.0, degree @ stake))
    centre, plain = shifts.mean(axis=0), np.ones(chaos.dim)
    parts = [(0.15, 0 * centre, plain)]
    for share, reach in ((0.2, 1), (0.15, 4), (0.15, 12)):
        parts.append((share, centre, 1 + (np.sqrt(1 + reach * degree @ stake) - 1) * direction))
    for term in np.argsort(-np.minimum(energy / tol**2, 1e4) * 3.0 ** degree.clip(max=99))[:4]:
        parts.append((0.02, centre, np.sqrt(1 + 2 * chaos.indices[[term]].toarray()[0])))
    some = shifts[:: -(-len(shifts) // 6)]
    steps = [(0.25, 0.0), (0.06, 2.5), (0.03, 5.0), (0.03, -4.0)]
    if tol < _FINE and shifts.any():
        steps += [(0.03, 7.5), (0.03, -6.5), (0.02, 10.0), (0.02, -9.0)]
    for shift in some:
        along = shift / np.linalg.norm(shift).clip(1e-300)
        for share, step in steps:
            parts.append((share / len(some), shift + step * along, plain))
    shares, means, widths = map(np.array, zip(*parts, strict=True))
    return TailMixture(shares / shares.sum(), means, widths)


@dataclass(frozen=True, eq=False)
class Probe:
    """Weighted samples y with their latent values z, and moments of the outputs G.

    `slopes` is E (dG/dt)^2, and `stress` each sample's largest (dG/dt)^2 / slopes over the outputs
    with exp. `groups` numbers the outputs' groups from 0, and `spreads` is each
    group's summed variance: infinite where that is within round-off, which exempts the group.
    """

    output_map: OutputMap
    y: Array
    weights: Array
    z: Array
    means: Array
    slopes: Array
    stress: Array
    constant: BoolArray
    groups: IntArray
    spreads: Array

    @classmethod
    def draw(
        cls, chaos: HermiteChaos, output_map: OutputMap, shifts: Array, tol: float, size: float
    ) -> Probe:
        """Return a probe that is the same for the same arguments, and takes a bounded time.

        `size` is about that of the networks to be checked.
        """
        work = chaos.work + size + 64 * chaos.dim + 256 * output_map.n_outputs
        mixture = _mixture(chaos, shifts, tol)
        n = int(np.clip(_WORK / work, _LEAST, _MOST))
        y = mixture.place(generator(0, "network").standard_normal((n, chaos.dim)))
        weights = mixture.weights(y)
        seen = weights > _LEAST_WEIGHT
        y, weights = y[seen], weights[seen] / weights.sum()
        z = chaos(y)

        means = output_map.apply(chaos.mean[None])[0]
        slopes, stress, components = np.ones(len(means)), np.zeros(len(y)), output_map.components
        if components is None:
            variances = output_map.scale**2 * chaos.variance
        else:
            variances = output_map.scale**2 * (components * (chaos.covariance @ components)).sum(0)
        sampled = np.flatnonzero((output_map.signs != 0) | has_ceiling(output_map))
        for outputs, t in exponents(output_map, z, sampled):
            signs = output_map.signs[outputs]
            capped = t.clip(output_map.lower[outputs], output_map.upper[outputs])
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.where(signs == 0, t, signs * np.exp(capped))
                squares = np.where(signs == 0, 1.0, values * (capped == t)) ** 2
                means[outputs], slopes[outputs] = weights @ values, weights @ squares
                stress = np.fmax(stress, np.fmax.reduce(squares / slopes[outputs], axis=1))
                values -= values[0]
                variances[outputs] = weights @ (values - weights @ values) ** 2
        if not np.isfinite(variances).all():
            raise ValueError(
                f"the variance of output {np.isfinite(variances).argmin()} overflows float64; "
                "scale the output down, or lower the cap on its exponent."
            )
        groups = np.unique(output_map.groups, return_inverse=True)[1]
        spreads = sums_by(groups, variances, groups.max() + 1)
        spreads[spreads <= np.bincount(groups, (2 * ROUND_OFF * means) ** 2)] = np.inf
        constant = (variances <= 0) | np.isinf(spreads[groups])
        slopes = slopes * ~constant
        return cls(output_map, y, weights, z, means, slopes, stress, constant, groups, spreads)

    def excess(self, centre: Array, modes: IntArray, radii: Array) -> Array:
        """Return how much more errors count beyond each radius than N(centre, I) would say.

        That Gaussian is exact for exp of a linear function, but a polynomial exponent may climb to
        its cap anywhere far out. The radius is that of the three largest of y - centre in `modes`.
        """
        if not self.stress.any():
            return np.ones(len(radii))
        squares = np.sort((self.y[:, modes] - centre[modes]) ** 2, axis=1)
        cells = radii[1:].searchsorted(np.sqrt(squares[:, -3:].sum(axis=1)))
        logs = self.y @ centre
        actual, assumed = (
            np.bincount(cells, self.weights * factors, len(radii))[::-1].cumsum()[::-1]
            for factors in (self.stress, np.exp(logs - logs.max()))
        )
        return np.maximum.accumulate(actual / actual[0] / (assumed / assumed[0]).clip(1e-100))

    def errors(self, function: Callable[[Array], Array]) -> Array:
        """Return each group's squared relative error, plus two standard errors of that estimate."""
        first, second = np.zeros((2, len(self.spreads)))
        order = np.argsort(self.groups, kind="stable")
        starts = np.searchsorted(self.groups[order], np.arange(len(self.spreads)))
        for rows in spans(len(self.y), max(16, BLOCK // len(self.groups))):
            with np.errstate(over="ignore", invalid="ignore"):
                squares = (function(self.y[rows]) - self.output_map(self.z[rows])) ** 2
                parts = np.add.reduceat(squares[:, order], starts, axis=1) / self.spreads
                parts *= self.weights[rows, None]
                first, second = first + parts.sum(axis=0), second + (parts**2).sum(axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            errors = first + 2 * np.sqrt((second - first**2 / len(self.y)).clip(0))
        return np.where(np.isnan(errors), np.inf, errors)
