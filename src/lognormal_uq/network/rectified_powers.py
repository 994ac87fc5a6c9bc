"""Networks with the activation max(x, 0)^k, k >= 2, which compute any polynomial exactly.

This is Remark 3.8. Since x^k = sigma(x) + (-1)^k sigma(-x), central differences of x^k give x and
x^2, and so products. Each term is one product of two smaller ones, which gives a size linear in the
number of terms (of the downward closure, at worst) and a depth logarithmic in the degree.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import comb

from ..chaos import HermiteChaos, OutputMap
from ..chaos.hermite import hermite_table
from ..chaos.terms import degrees_of, from_indices, modes_of
from ..core.arrays import Array, IntArray
from .errors import out_of_reach
from .layers import Layers
from .probe import Probe, exponents, mixing_matrix, tilts

_TAYLOR_DEGREE = 8


def _difference(order: int, power: int) -> tuple[Array, Array, float]:
    """Return s, w, c with sum_i w_i (x + s_i)^power + c = x^(power - order), if that is x or x^2."""
    i = np.arange(order + 1)
    shifts = i - order / 2
    weights = (-1.0) ** (order - i) * comb(order, i) / math.perm(power, order)
    return shifts, weights, -float(weights @ shifts**power)


@dataclass
class _Builder:
    """Adds one layer at a time. A set of values is a sparse matrix on the last layer and then 1."""

    power: int
    pairs: list[tuple[sparse.csr_array, Array]] = field(default_factory=list)

    def affine(self, values: sparse.csr_array) -> None:
        """Add the affine map whose results are these values."""
        self.pairs.append((values[:, :-1], values[:, [-1]].toarray()[:, 0]))

    def layer(self, *groups: tuple[sparse.csr_array, int, Array]) -> sparse.csr_array:
        """For each (values, n, scales), return values^n, n = 1 or 2, for values of about that size.

        n = 0 gives a ramp instead: 0 below -scales k/2 and the value above scales k/2.
        """
        rows, results, constants = [], [], []
        for values, n, scales in groups:
            shifts, weights, constant = _difference(self.power - (n or 1), self.power)
            signs = np.ones(len(shifts))
            if n:
                shifts, signs = np.append(shifts, -shifts), np.append(signs, -signs)
                weights = np.append(weights, (-1) ** self.power * weights)
            scaled = sparse.kron(sparse.diags_array(1 / scales) @ values, signs[:, None], "csr")
            rows.append(_plus(scaled, np.tile(shifts, len(scales))))
            results.append(
                sparse.kron(sparse.diags_array(scales ** (n or 1)), weights[None], "csr")
            )
            constants.append(constant * scales**2 * (n == 2))
        self.affine(sparse.vstack(rows, "csr"))
        parts = [sparse.block_diag(results), sparse.csr_array(np.concatenate(constants)[:, None])]
        return sparse.hstack(parts, "csr")


def _plus(values: sparse.csr_array, constants: Array) -> sparse.csr_array:
    """Return values + constants."""
    where = np.arange(len(constants)), np.full(len(constants), values.shape[1] - 1)
    return sparse.csr_array(values + sparse.csr_array((constants, where), values.shape))


@dataclass
class _Products:
    """Polynomials, each a sum of products of earlier ones. The inputs come first, and then 1.

    `sizes` are their norms in L^(2k): round-off is least when each is handled at that scale.
    """

    depths: list[int]
    sizes: list[float]
    summands: list[tuple[int, float, int, int]] = field(default_factory=list)

    def add(self, size: float, *summands: tuple[float, int, int]) -> int:
        """Return the number of the new polynomial sum of weight * left * right."""
        self.summands += [(len(self.depths), *summand) for summand in summands]
        self.depths.append(1 + max(self.depths[i] for _, *pair in summands for i in pair))
        self.sizes.append(size)
        return len(self.depths) - 1


def _factorise(chaos: HermiteChaos, power: int) -> tuple[_Products, IntArray, Array]:
    """Return the products, and each term as a number times one of them."""
    one, degree = chaos.dim, int(chaos.indices.max())
    products = _Products([0] * (one + 1), [1.0] * (one + 1))
    x = np.linspace(0, 4 + 2 * np.sqrt(power * degree), 200)
    with np.errstate(over="ignore", invalid="ignore"):
        tails = abs(hermite_table(degree, x)) * np.exp(-(x**2) / (4 * power))
    norms = np.nan_to_num(tails.max(axis=1), nan=1e100).clip(1, 1e100)

    @cache
    def transfer(j: int, low: int, high: int, row: int, column: int) -> tuple[float, int]:
        """An entry of the matrix that takes (H_low, H_(low-1)) to (H_high, H_(high-1)) for y_j."""
        if high == low + 1:
            entries = [(high**-0.5, j), (-math.sqrt(low / high), one), (1.0, one), (0.0, one)]
            return entries[2 * row + column]
        step = (high - low) & (low - high)  # as in a Fenwick tree, so that few matrices occur
        middle = high - (step // 2 if step == high - low else step)
        summands = []
        for inner in (0, 1):
            a, left = transfer(j, middle, high, row, inner)
            b, right = transfer(j, low, middle, inner, column)
            if a * b:
                summands.append((a * b, left, right))
        if len(summands) == 1 and one in summands[0][1:]:
            return summands[0][0], sum(summands[0][1:]) - one
        return 1.0, products.add(max(1.0, norms[high - row] / norms[low]), *summands)

    @cache
    def term(factors: tuple[tuple[int, int], ...]) -> tuple[float, int]:
        if len(factors) < 2:
            return transfer(factors[0][0], 0, factors[0][1], 0, 0) if factors else (1.0, one)
        (a, left), (b, right) = (
            term(factors[: len(factors) // 2]),
            term(factors[len(factors) // 2 :]),
        )
        return 1.0, products.add(products.sizes[left] * products.sizes[right], (a * b, left, right))

    terms = from_indices(chaos.indices) * chaos.coefficients.any(axis=1)[:, None]
    found = [
        term(tuple((j, k) for j, k in zip(*row, strict=True) if k))
        for row in zip(modes_of(terms).tolist(), degrees_of(terms).tolist(), strict=True)
    ]
    return products, np.array([i for _, i in found]), np.array([a for a, _ in found])


def _add_chaos(builder: _Builder, chaos: HermiteChaos) -> sparse.csr_array:
    """Return the chaos's values. Each product is made as late as possible, so that few wait."""
    products, nodes, factors = _factorise(chaos, builder.power)
    n, one, sizes = len(products.depths), chaos.dim, np.array(products.sizes)
    depth = max(products.depths)
    made, needed = np.full(n, depth), np.full(n, -1)
    needed[nodes] = depth
    for owner, _, *pair in reversed(products.summands):
        for i in pair:
            made[i], needed[i] = min(made[i], made[owner] - 1), max(needed[i], made[owner] - 1)
    made[: one + 1] = 0
    table = np.array(products.summands).reshape(-1, 4)
    (owners, left, right), weights = table[:, [0, 2, 3]].T.astype(int), table[:, 1]
    values = sparse.eye_array(n, one + 1, format="csr")
    for layer in range(1, depth + 1):
        now = np.flatnonzero(made[owners] == layer)
        waiting = np.flatnonzero((made < layer) & (needed >= layer) & (np.arange(n) != one))
        a, b = (sparse.diags_array(1 / sizes[i[now]]) @ values[i[now]] for i in (left, right))
        units = np.ones(len(now))
        results = builder.layer(
            (a + b, 2, units), (a - b, 2, units), (values[waiting], 1, sizes[waiting])
        )
        quarters = weights[now] * sizes[left[now]] * sizes[right[now]] / 4
        entries = np.concatenate([quarters, -quarters, np.ones(len(waiting))])
        rows = np.concatenate([owners[now], owners[now], waiting])
        values = sparse.csr_array((entries, (rows, np.arange(len(rows)))), (n, len(rows))) @ results
        values = _plus(values, 1.0 * (np.arange(n) == one))
    return sparse.csr_array((chaos.coefficients * factors[:, None]).T) @ values[nodes]


def _add_exp(
    builder: _Builder, t: sparse.csr_array, caps: Array, width: float, other: sparse.csr_array
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return exp(clip(t, *caps)) - 1, the corners rounded over `width`, and `other` carried along.

    With x = t / 2^m, a Taylor polynomial gives e^x - 1, and m steps of e -> e^2 + 2 e undo the scale.
    """
    n, units = t.shape[0], np.ones(t.shape[0])

    def layer(*groups: tuple[sparse.csr_array, int, Array]) -> list[sparse.csr_array]:
        nonlocal other
        results = builder.layer(*groups, (other, 1, np.ones(other.shape[0])))
        other = results[len(groups) * n :]
        return [results[i * n : (i + 1) * n] for i in range(len(groups))]

    ramps = (_plus(t, -caps[1]), 0, width * units), (_plus(-t, caps[0]), 0, width * units)
    t, above, below = layer((t, 1, units), *ramps)
    halvings = max(0, math.ceil(math.log2(8 * abs(caps).max())))
    # x and e are kept 2^m times too large, and so of order 1.
    x, shrink = t - above + below, 2.0**-halvings
    e = x
    for k in range(_TAYLOR_DEGREE, 1, -1):
        x, plus, minus = layer((x, 1, units), (x + e, 2, units), (x - e, 2, units))
        e = x + (plus - minus) * (shrink / (4 * k))
    for k in range(halvings, 0, -1):
        e, square = layer((e, 1, units), (e, 2, units))
        e = e + square * 2.0 ** -(k + 1)
    return e, other


def compile_powers(chaos: HermiteChaos, output_map: OutputMap, tol: float, power: int) -> Layers:
    """Return the network of the whole chaos and its output map, with exp emulated within tol."""
    probe = Probe.draw(chaos, output_map, tilts(chaos, output_map), min(tol, 1.0))
    builder, std = _Builder(power), np.sqrt(chaos.variance)
    std[std == 0] = 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        latent = sparse.diags_array(1 / std) @ _plus(_add_chaos(builder, chaos), -chaos.mean)
    if not all(np.isfinite(m.data).all() for m in (latent, *(w for w, _ in builder.pairs))):
        raise out_of_reach("tol", tol, np.inf)
    logs = np.flatnonzero((output_map.signs != 0) & ~probe.constant)
    if len(logs) or output_map.components is not None:  # gather each sum before it fans out
        sizes = np.sqrt(probe.weights @ ((probe.z - chaos.mean) / std) ** 4).clip(1) ** 0.5
        latent = builder.layer((latent, 1, sizes))
    mixing = sparse.diags_array(1.0 * ~probe.constant) @ mixing_matrix(output_map)
    mixing = sparse.csr_array(mixing @ sparse.diags_array(std))
    centres = output_map.offset + output_map.scale * output_map.mix(chaos.mean)
    biases = np.where(probe.constant, probe.means, centres)

    def finished(width: float) -> Layers:
        head = _Builder(power, builder.pairs.copy())
        outputs = mixing @ latent
        if len(logs):
            spans = [
                (t.min(axis=0), t.max(axis=0)) for _, t in exponents(output_map, probe.z, logs)
            ]
            low, high = np.concatenate(spans, axis=1)
            caps = np.array([low - 10, high + 10]).clip(
                output_map.lower[logs], output_map.upper[logs]
            )
            middle = centres[logs].clip(*caps)
            t = _plus(outputs[logs], centres[logs] - middle)
            plain = sparse.diags_array(1.0 * (output_map.signs == 0)) @ mixing
            used = np.unique(plain.tocoo().col)
            e, carried = _add_exp(head, t, caps - middle, width, latent[used])
            biases[logs] = output_map.signs[logs] * np.exp(middle)
            where = logs, np.arange(len(logs))
            place = sparse.csr_array((biases[logs], where), (len(biases), len(logs)))
            outputs = plain[:, used] @ carried + place @ e
        head.affine(_plus(outputs, biases))
        return replace(Layers.from_pairs(head.pairs, f"relu{power}"), groups=probe.groups)

    # A narrower corner follows the cap more closely, but has more round-off beyond it.
    least = np.inf
    for width in 8.0 ** -np.arange(1, 9 if len(logs) else 2):
        layers = finished(width)
        least = min(least, np.sqrt(probe.errors(layers).max()))
        if least <= tol / 2:
            return layers
    raise out_of_reach("tol", tol, 4 * least)
