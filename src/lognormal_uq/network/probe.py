"""The samples on which a compiled network is checked, and what they tell about the outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..chaos import HermiteChaos, OutputMap, TailMixture
from ..core.arrays import Array, BoolArray, IntArray
from ..core.streams import generator
from ..core.threads import spans
from .errors import ROUND_OFF

_LEAST, _MOST, _WORK = 2**10, 2**15, 2**28
_BLOCK = 2**21  # values held at a time


def mixing_matrix(output_map: OutputMap) -> sparse.csr_array:
    """Return dt/dz, (n_outputs, n_latent)."""
    scale, components = sparse.diags_array(output_map.scale, format="csr"), output_map.components
    return scale if components is None else sparse.csr_array(scale @ components.T)


def tilts(chaos: HermiteChaos, output_map: OutputMap) -> Array:
    """Return, for up to 64 outputs, the mean of y under the weight that their errors get.

    An error in t counts exp(2 t) times in G = exp(t). For t = a . y that moves the Gaussian to 2 a,
    or as far that way as the cap on t allows. Outputs without exp give 0.
    """
    varying = np.flatnonzero(output_map.scale) if output_map.scale.any() else np.arange(1)
    outputs = varying[:: -(-len(varying) // 64)]
    matrix = mixing_matrix(output_map)[outputs].toarray()
    a = (output_map.signs[outputs] != 0)[:, None] * matrix @ chaos.mean_jacobian
    room = output_map.upper[outputs] - output_map.offset[outputs] - matrix @ chaos.mean
    rise = 2 * (a**2).sum(axis=1).clip(1e-300)
    return 2 * a * (room.clip(0, rise) / rise)[:, None]


def _mixture(chaos: HermiteChaos, shifts: Array, tol: float) -> TailMixture:
    """Return Gaussians that are tilted, widened in the nonlinear modes, and both."""
    degree = chaos.indices.sum(axis=1)
    energy = (chaos.coefficients**2 / chaos.variance.clip(1e-300)).sum(axis=1) * (degree > 1)
    stake = np.minimum(energy, 100 * tol**2)
    stake = stake / stake.sum().clip(1e-300)
    direction = np.sqrt(chaos.indices.T @ stake / max(1.0, degree @ stake))
    centre, plain = shifts.mean(axis=0), np.ones(chaos.dim)
    parts = [(0.15, 0 * centre, plain)]
    for share, reach in ((0.25, 1), (0.15, 4)):
        parts.append((share, centre, 1 + (np.sqrt(1 + reach * degree @ stake) - 1) * direction))
    for term in np.argsort(-np.minimum(energy / tol**2, 1e4) * 3.0 ** degree.clip(max=99))[:4]:
        parts.append((0.02, centre, np.sqrt(1 + 2 * chaos.indices[[term]].toarray()[0])))
    some = shifts[:: -(-len(shifts) // 6)]
    for shift in some:
        along = shift / np.linalg.norm(shift).clip(1e-300)
        for share, step in ((0.25, 0), (0.06, 2.5), (0.03, 5), (0.03, -4)):
            parts.append((share / len(some), shift + step * along, plain))
    shares, means, widths = map(np.array, zip(*parts, strict=True))
    return TailMixture(shares / shares.sum(), means, widths)


@dataclass(frozen=True, eq=False)
class Probe:
    """Weighted samples y with their latent values z, and moments of the outputs G.

    `emphasis` weights the samples as the errors of the outputs with exp do, and `slopes` is
    E (dG/dt)^2. `groups` numbers the outputs' groups from 0, and `spreads` is each
    group's summed variance: infinite where that is within round-off, which exempts the group.
    """

    output_map: OutputMap
    y: Array
    weights: Array
    emphasis: Array
    z: Array
    means: Array
    slopes: Array
    constant: BoolArray
    groups: IntArray
    spreads: Array

    @classmethod
    def draw(cls, chaos: HermiteChaos, output_map: OutputMap, shifts: Array, tol: float) -> Probe:
        """Return a probe that is the same for the same arguments, and takes a bounded time."""
        work = 2 * chaos.work + 64 * chaos.dim + 256 * output_map.n_outputs
        mixture = _mixture(chaos, shifts, tol)
        n = int(np.clip(_WORK // work, _LEAST, _MOST))
        y = mixture.place(generator(0, "network").standard_normal((n, chaos.dim)))
        weights = mixture.weights(y)
        weights /= weights.sum()
        z = chaos(y)

        means = output_map.apply(chaos.mean[None])[0]
        slopes, components = np.ones(len(means)), output_map.components
        if components is None:
            variances = output_map.scale**2 * chaos.variance
        else:
            variances = output_map.scale**2 * (components * (chaos.covariance @ components)).sum(0)
        emphasis = 1e-9 * weights
        for outputs, t in exponents(output_map, z, np.flatnonzero(output_map.signs)):
            capped = t.clip(output_map.lower[outputs], output_map.upper[outputs])
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.exp(capped)
                means[outputs] = output_map.signs[outputs] * (weights @ values)
                squares = (values * (capped == t)) ** 2
                slopes[outputs] = weights @ squares
                emphasis += weights * (squares @ (1 / slopes[outputs].clip(1e-300)))
                values -= values[0]
                variances[outputs] = weights @ (values - weights @ values) ** 2
        if not np.isfinite(variances).all():
            raise ValueError(
                f"the variance of output {np.isfinite(variances).argmin()} overflows float64; "
                "scale the output down, or lower the cap on its exponent."
            )
        groups = np.unique(output_map.groups, return_inverse=True)[1]
        spreads = np.bincount(groups, variances)
        spreads[spreads <= np.bincount(groups, (2 * ROUND_OFF * means) ** 2)] = np.inf
        constant = (variances <= 0) | np.isinf(spreads[groups])
        emphasis, slopes = emphasis / emphasis.sum(), slopes * ~constant
        return cls(output_map, y, weights, emphasis, z, means, slopes, constant, groups, spreads)

    def errors(self, function: Callable[[Array], Array]) -> Array:
        """Return each group's squared relative error, plus two standard errors of that estimate."""
        first, second = np.zeros((2, len(self.spreads)))
        order = np.argsort(self.groups, kind="stable")
        starts = np.searchsorted(self.groups[order], np.arange(len(self.spreads)))
        for rows in spans(len(self.y), max(16, _BLOCK // len(self.groups))):
            with np.errstate(over="ignore", invalid="ignore"):
                squares = (function(self.y[rows]) - self.output_map(self.z[rows])) ** 2
                parts = np.add.reduceat(squares[:, order], starts, axis=1) / self.spreads
                parts *= self.weights[rows, None]
                first, second = first + parts.sum(axis=0), second + (parts**2).sum(axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            errors = first + 2 * np.sqrt((second - first**2 / len(self.y)).clip(0))
        return np.where(np.isnan(errors), np.inf, errors)


def exponents(
    output_map: OutputMap, z: Array, outputs: IntArray
) -> Iterator[tuple[IntArray, Array]]:
    """Yield some of the outputs at a time, with their uncapped t at each row of z."""
    for block in spans(len(outputs), max(1, _BLOCK // len(z))):
        some, components = outputs[block], output_map.components
        mixed = z[:, some] if components is None else z @ components[:, some]
        yield some, output_map.offset[some] + output_map.scale[some] * mixed
