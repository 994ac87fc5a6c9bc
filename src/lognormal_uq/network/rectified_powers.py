"""Networks with the activation max(x, 0)^k, k >= 2, which compute any polynomial exactly.

This is Remark 3.8. Since x^k = sigma(x) + (-1)^k sigma(-x), central differences of x^k give x and
x^2, and so products. Each term is one product of two smaller ones, which gives a size linear in the
number of terms (of the downward closure, at worst) and a depth logarithmic in the degree.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse
from scipy.special import comb

from ..chaos import HermiteChaos, OutputMap
from ..core.arrays import Array
from .errors import ROUND_OFF, out_of_reach
from .graph import selection
from .layers import Layers
from .outputs import ceilings, exponents, has_ceiling, mixing_matrix, tilts
from .probe import Probe
from .product_trees import ONE, ProductTrees

_MOST_TAYLOR_DEGREE = 9
_CARRY_MARGIN = 1e6
_RAMP, _ACTIVATION = 0, -1


def _difference(order: int, power: int) -> tuple[Array, Array, float]:
    """Return s, w, c with sum_i w_i (x + s_i)^power + c = x^(power - order), for x or x^2."""
    i = np.arange(order + 1)
    shifts: Array = i - np.float64(order / 2)
    weights = (-1.0) ** (order - i) * comb(order, i) / math.perm(power, order)
    return shifts, weights, -float(weights @ shifts**power)


@dataclass
class PowerLayers:
    """Adds one layer at a time. A set of values is a sparse matrix on the last layer and then 1."""

    power: int
    pairs: list[tuple[sparse.csr_array, Array]] = field(default_factory=list)

    def affine(self, values: sparse.csr_array) -> None:
        """Add the affine map whose results are these values."""
        self.pairs.append((values[:, :-1], values[:, [-1]].toarray()[:, 0]))

    def layer(self, *groups: tuple[sparse.csr_array, int]) -> sparse.csr_array:
        """For each (values, n) return values^n, n = 1 or 2; round-off is least for values near 1.

        n = _RAMP gives 0 below -k/2 and the value above k/2; n = _ACTIVATION gives sigma(value).
        """
        rows, results, constants = [], [], []
        for values, n in groups:
            order = 0 if n == _ACTIVATION else self.power - max(n, 1)
            shifts, weights, constant = _difference(order, self.power)
            signs, count = np.ones(len(shifts)), values.shape[0]
            if n > 0:
                shifts, signs = np.append(shifts, -shifts), np.append(signs, -signs)
                weights = np.append(weights, (-1) ** self.power * weights)
            rows.append(_plus(sparse.kron(values, signs[:, None], "csr"), np.tile(shifts, count)))
            results.append(sparse.kron(sparse.eye_array(count), weights[None], "csr"))
            constants.append(np.full((count, 1), constant * (n == 2)))
        self.affine(sparse.vstack(rows, "csr"))
        parts = [sparse.block_diag(results), sparse.csr_array(np.concatenate(constants))]
        return sparse.hstack(parts, "csr")


def _plus(values: sparse.csr_array, constants: Array) -> sparse.csr_array:
    """Return values + constants."""
    where = np.arange(len(constants)), np.full(len(constants), values.shape[1] - 1)
    return sparse.csr_array(values + sparse.csr_array((constants, where), values.shape))


def _add_chaos(builder: PowerLayers, chaos: HermiteChaos, trees: ProductTrees) -> sparse.csr_array:
    """Return the chaos's values.

    A node is made in each layer that needs it. That costs what carrying it would, with less
    round-off, so only the inputs are carried.
    """
    dim, n, depth = chaos.dim, len(trees.depths) + 1, max(trees.depths)  # the last node is ONE
    carried = [(j, 1.0, j, ONE) for j in range(dim)]
    table, sizes = np.array(carried + trees.summands), np.append(trees.sizes, 1.0)
    (owners, left, right), weights = table[:, [0, 2, 3]].T.astype(int), table[:, 1]
    schedule, wanted = [], trees.nodes
    for _ in range(depth):
        schedule.append(np.flatnonzero(np.isin(owners, wanted)))
        wanted = np.append(left[schedule[-1]], right[schedule[-1]])
    constants = np.append(trees.constants, 1.0)
    values = sparse.csr_array((np.ones(dim), (np.arange(dim),) * 2), (n, dim + 1))
    for now in reversed(schedule):
        scaled = sparse.diags_array(1 / sizes) @ _plus(values, constants)
        single, double = now[right[now] == ONE], now[right[now] != ONE]
        mixed = double[left[double] != right[double]]
        results = builder.layer(
            (scaled[left[single]], 1),
            (scaled[left[double]] + scaled[right[double]], 2),
            (scaled[left[mixed]] - scaled[right[mixed]], 2),
        )
        every = np.concatenate([single, double, mixed])
        shares = np.repeat([1, 0.25, -0.25], [len(single), len(double), len(mixed)])
        entries = shares * (weights * sizes[left] * sizes[right])[every]
        collect = sparse.csr_array(
            (entries, (owners[every], np.arange(len(every)))), (n, len(every))
        )
        values = collect @ results
    coefficients = sparse.csr_array((chaos.coefficients * trees.factors[:, None]).T)
    return coefficients @ _plus(values, constants)[trees.nodes]


def _add_exp(
    builder: PowerLayers,
    t: sparse.csr_array,
    caps: Array,
    width: float,
    other: sparse.csr_array,
    tol: float,
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return exp(clip(t, *caps)) - 1, the corners rounded over `width`, and `other` carried along.

    With |x| = |t| / 2^m <= 1/8, a Taylor polynomial of degree d gives e^x - 1, and m steps of
    e -> e^2 + 2 e undo the scale. That changes t by a share of at most 8^-d / (d + 1)!.
    """
    n = t.shape[0]

    def layer(*groups: tuple[sparse.csr_array, int]) -> list[sparse.csr_array]:
        nonlocal other
        results = builder.layer(*groups, (other, 1))
        other = results[len(groups) * n :]
        return [results[i * n : (i + 1) * n] for i in range(len(groups))]

    # Round-off in a ramp grows as its argument^k, so bound t first, by two wide ramps whose zeros
    # are exact. `beyond` outweighs the first one's round-off wherever that is large.
    unit, half = 1 + np.ptp(caps, axis=0).max(), builder.power / 2
    top, bottom = caps[1] / unit + half, caps[0] / unit - half
    room, beyond = layer((_plus(-t / unit, top), _RAMP), (_plus(-t / unit, bottom), _ACTIVATION))
    t = unit * _plus(layer((_plus(-room - beyond, top - bottom), _RAMP))[0], bottom)
    t, above, below = layer(
        (t, 1), (_plus(t, -caps[1]) / width, _RAMP), (_plus(-t, caps[0]) / width, _RAMP)
    )
    halvings = max(0, math.ceil(math.log2(8 * abs(caps).max())))
    # x and e are kept 2^m times too large, and so of order 1.
    x = e = t + width * (below - above)
    degree = 2
    while 8.0**-degree / math.factorial(degree + 1) > tol / 100 and degree < _MOST_TAYLOR_DEGREE:
        degree += 1
    for k in range(degree, 1, -1):
        x, plus, minus = layer((x, 1), (x + e, 2), (x - e, 2))
        e = x + (plus - minus) * (2.0**-halvings / (4 * k))
    for k in range(halvings, 0, -1):
        e, square = layer((e, 1), (e, 2))
        e = e + square * 2.0 ** -(k + 1)
    return e, other


def _units(z: Array, weights: Array, power: int, tol: float) -> tuple[Array, Array]:
    """Return each column's usual size, and the unit in which to carry it from layer to layer.

    A layer adds round-off of 1 + |z|^power in that unit, which overflows within a few layers once
    it rivals z. So the unit rises above z's usual size for the far samples, as far as `tol` allows.
    """
    usual = (weights @ z**4) ** 0.25
    usual[~(usual > 0) | np.isinf(usual)] = 1.0
    safe = abs(z).max(axis=0) * (_CARRY_MARGIN * ROUND_OFF) ** (1 / (power - 1))
    return usual, np.maximum(usual, np.fmin(safe, usual * tol / (_CARRY_MARGIN * ROUND_OFF)))


def _candidates(
    chaos: HermiteChaos, probe: Probe, power: int, balanced: bool, tol: float
) -> Iterator[list[tuple[sparse.csr_array, Array]]]:
    """Yield networks that follow the caps more and more closely, at more round-off beyond them."""
    output_map, builder = probe.output_map, PowerLayers(power)
    logs = np.flatnonzero((output_map.signs != 0) & ~probe.constant)
    usual, sizes = _units(probe.z - chaos.mean, probe.weights, power, tol)
    latent = _add_chaos(builder, chaos, ProductTrees(chaos, power, balanced))
    latent = sparse.diags_array(1 / sizes) @ _plus(latent, -chaos.mean)
    if len(logs) or output_map.components is not None:  # gather each sum before it fans out
        latent = builder.layer((latent, 1))
    varying = sparse.diags_array(1.0 * ~probe.constant)
    mixing = sparse.csr_array(varying @ mixing_matrix(output_map) @ sparse.diags_array(sizes))
    centres = output_map.offset + output_map.scale * output_map.mix(chaos.mean)
    ranges = [(t.min(axis=0), t.max(axis=0)) for _, t in exponents(output_map, probe.z, logs)]
    low, high = np.concatenate([np.zeros((2, 0)), *ranges], axis=1)
    caps = np.clip([low - 10, high + 10], output_map.lower[logs], output_map.upper[logs])
    middle, capped = centres[logs].clip(*caps), has_ceiling(output_map).any()
    biases = np.where(probe.constant, probe.means, centres)
    biases[logs] = output_map.signs[logs] * np.exp(middle)
    plain = sparse.diags_array(1.0 * (output_map.signs == 0))

    for width in 8.0 ** -np.arange(1, 9 if output_map.signs.any() or capped else 2):
        head, z, m = PowerLayers(power, builder.pairs.copy()), latent, mixing
        if capped:  # min(rest, c) = rest - (rest - c)_+, and the ramps join the latent values
            pick, half, signs, room = ceilings(output_map, chaos.mean)
            corner = sparse.diags_array(
                width * np.hypot(room, pick @ abs(mixing) @ (usual / sizes)).clip(1e-300)
            )
            excess = signs @ corner.power(-1) @ _plus(pick @ mixing @ half @ latent, -room)
            z = head.layer((latent, 1), (excess, _RAMP))
            m = sparse.hstack([mixing, -varying @ pick.T @ signs @ corner], "csr")
        if len(logs):
            t, used = _plus(m[logs] @ z, centres[logs] - middle), np.unique((plain @ m).tocoo().col)
            e, z = _add_exp(head, t, caps - middle, width, z[used], tol)
            outputs = plain @ m[:, used] @ z + selection(logs, len(biases), biases[logs]).T @ e
        else:
            outputs = m @ z
        head.affine(_plus(outputs, biases))
        yield head.pairs


def compile_powers(chaos: HermiteChaos, output_map: OutputMap, tol: float, power: int) -> Layers:
    """Return the network of the whole chaos and its output map, with exp emulated within tol."""
    probe = Probe.draw(
        chaos, output_map, tilts(chaos, output_map), min(tol, 1.0), 16 * power**2 * chaos.work
    )
    least, rounded = np.inf, output_map.signs.any() or has_ceiling(output_map).any()
    with np.errstate(over="ignore", invalid="ignore"):
        for balanced in (False, True):
            before, corners = np.inf, np.inf
            for pairs in _candidates(chaos, probe, power, balanced, tol):
                if not all(np.isfinite(w.data).all() and np.isfinite(b).all() for w, b in pairs):
                    break
                layers = replace(Layers.from_pairs(pairs, f"relu{power}"), groups=probe.groups)
                error = np.sqrt(probe.errors(layers).max())
                # The samples miss narrow corners, whose error falls as width^1.5 from the widest.
                corners = corners / 8**1.5 if corners < np.inf else 20 * error * rounded
                error = max(error, corners)
                if error <= tol / 2:
                    return layers
                if not error < before:
                    break
                before, least = error, min(least, error)
    raise out_of_reach("tol", tol, 4 * least)
