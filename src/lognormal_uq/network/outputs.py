"""What the compilers need to know about an output map."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..chaos import HermiteChaos, OutputMap
from ..core.arrays import Array, BoolArray, IntArray
from ..core.errors import AccuracyError
from ..core.threads import spans
from .graph import selection, sums_by

_LARGEST = 1e100

BLOCK = 2**21
"""The number of outputs times samples that are held at a time."""


def mixing_matrix(output_map: OutputMap) -> sparse.csr_array:
    """Return dt/dz below any ceiling, (n_outputs, n_latent)."""
    scale, components = sparse.diags_array(output_map.scale, format="csr"), output_map.components
    return scale if components is None else sparse.csr_array(scale @ components.T)


def check_sizes(chaos: HermiteChaos, output_map: OutputMap) -> None:
    """Refuse outputs so large or small that their squared errors would leave float64's range."""
    varying = abs(chaos.coefficients[chaos.indices.sum(axis=1) > 0]).max(axis=0, initial=0.0)
    with np.errstate(over="ignore"):
        spreads = abs(mixing_matrix(output_map)) @ varying
        spreads *= np.where(output_map.signs == 0, 1.0, abs(output_map(chaos.mean)))
    labels, groups = np.unique(output_map.groups, return_inverse=True)
    sizes = np.append(sums_by(groups, spreads, len(labels)), varying.max(initial=0.0))
    wrong = sizes[(sizes > _LARGEST) | ((sizes > 0) & (sizes < 1 / _LARGEST))]
    if len(wrong):
        raise AccuracyError(
            f"an output varies by about {wrong[0]:.0e}, but a network's must lie between "
            f"{1 / _LARGEST:.0e} and {_LARGEST:.0e}; change its units."
        )


def tilts(chaos: HermiteChaos, output_map: OutputMap) -> Array:
    """Return, for up to 64 outputs, the mean of y under the weight that their errors get.

    An error in t counts exp(2 t) times in G = exp(t). For t = a . y that moves the Gaussian to 2 a,
    or as far that way as the cap on t allows. Outputs without exp give 0.
    """
    varying = np.flatnonzero(output_map.scale) if output_map.scale.any() else np.arange(1)
    outputs = varying[:: -(-len(varying) // 64)]
    matrix = mixing_matrix(output_map)[outputs].toarray()
    a = (output_map.signs[outputs] != 0)[:, None] * matrix @ chaos.single_mode_coefficients(1)
    room = output_map.upper[outputs] - output_map.offset[outputs] - matrix @ chaos.mean
    rise = 2 * (a**2).sum(axis=1).clip(1e-300)
    return 2 * a * (room.clip(0, rise) / rise)[:, None]


def exponents(
    output_map: OutputMap, z: Array, outputs: IntArray
) -> Iterator[tuple[IntArray, Array]]:
    """Yield some of the outputs at a time, with their unclipped t at each row of z."""
    for block in spans(len(outputs), max(1, BLOCK // len(z))):
        part = output_map.restricted(outputs[block])
        yield outputs[block], replace(part, signs=0 * part.signs).apply(z)


def has_ceiling(output_map: OutputMap) -> BoolArray:
    """Return which outputs vary and have a ceiling."""
    ceiling = np.inf if output_map.ceiling is None else output_map.ceiling
    return np.isfinite(ceiling) & (output_map.scale != 0)


def ceilings(
    output_map: OutputMap, mean: Array
) -> tuple[sparse.csr_array, sparse.csr_array, sparse.csr_array, Array]:
    """Return P, Q, S and c such that the ceilings say S P (dt/dz) Q (z - mean) <= S c.

    P picks the outputs that have one, Q the latent values of the rest, and S holds signs.
    """
    rows, n = np.flatnonzero(has_ceiling(output_map)), output_map.n_latent
    pick, scale = selection(rows, output_map.n_outputs), output_map.scale[rows]
    half = sparse.diags_array(1.0 * (np.arange(n) >= n // 2), format="csr")
    room = (
        scale * np.asarray(output_map.ceiling)[rows]
        - pick @ mixing_matrix(output_map) @ half @ mean
    )
    return pick, half, sparse.diags_array(np.sign(scale), format="csr"), room
