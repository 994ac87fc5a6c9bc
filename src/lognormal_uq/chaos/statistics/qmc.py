"""Gaussian integrals by scrambled Sobol points, with standard errors from independent scrambles."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri

from ...core.arrays import Array, IntArray
from ...core.blas import serial_blas
from ...core.streams import generator
from ...core.threads import thread_map

REPLICATES = 8
BLOCK = 256
_SOBOL_DIMENSIONS = 1024
_WORK = 4e10


def gaussian_blocks(order: IntArray, replicate: int) -> Iterator[Array]:
    """Yield blocks (BLOCK, dim) of Gaussian points; the columns early in `order` are most even."""
    from scipy.stats import qmc  # slow to import

    rng = generator(0, "statistics", replicate)
    leading = min(len(order), _SOBOL_DIMENSIONS)
    engine = qmc.Sobol(leading, rng=rng)
    back = np.argsort(order)
    while True:
        even = ndtri(engine.random(BLOCK) + 2.0**-31)
        yield np.hstack([even, rng.standard_normal((BLOCK, len(order) - leading))]).take(back, 1)


def standard_error(replicates: Array) -> Array:
    """Return the standard error of the mean over the first axis."""
    return replicates.std(axis=0, ddof=1) / np.sqrt(len(replicates))


@dataclass(frozen=True)
class Integral:
    """finish(E integrand), wanted to an absolute standard error of `tolerance`."""

    integrand: Callable[[Array], Array]
    """Maps a block of points to its mean."""
    finish: Callable[[Array], Array]
    tolerance: float
    work: float
    """About the multiply-adds for one point."""


def integrate(integrals: Sequence[Integral], order: IntArray) -> list[tuple[Array, Array]]:
    """Return each result with its standard error, doubling the points for a few seconds at most."""
    streams = [gaussian_blocks(order, replicate) for replicate in range(REPLICATES)]
    sums: list[dict[int, Array]] = [{} for _ in streams]
    results: dict[int, tuple[Array, Array]] = {}
    active, done, spent = list(range(len(integrals))), 0, 0.0

    def advance(blocks: int, which: list[int], replicate: int) -> None:
        size = min(blocks, max(1, 64 >> len(order).bit_length()))  # few inputs: join some blocks
        for _ in range(blocks // size):
            z = np.concatenate([next(streams[replicate]) for _ in range(size)])
            for k in which:
                sums[replicate][k] = sums[replicate].get(k, 0.0) + size * integrals[k].integrand(z)

    while active and spent < _WORK:
        blocks = max(done, 1)
        with serial_blas():
            thread_map(partial(advance, blocks, active), range(REPLICATES))
        done += blocks
        spent += (
            blocks
            * BLOCK
            * REPLICATES
            * (300 * len(order) + sum(integrals[k].work + 500 for k in active))
        )
        for k in active:
            means, finish = np.array([part[k] for part in sums]) / done, integrals[k].finish
            results[k] = finish(means.mean(axis=0)), standard_error(np.array([*map(finish, means)]))
        active = [k for k in active if results[k][1].max() > integrals[k].tolerance]
    return [results[k] for k in range(len(integrals))]
