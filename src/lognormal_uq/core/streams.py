"""Random streams: one for each purpose, so that equal seeds share no samples."""

from __future__ import annotations

import numpy as np

from .arrays import Array, count

_BLOCK = 64


def generator(seed: int, purpose: str, *key: int) -> np.random.Generator:
    """Return the generator that belongs to this seed, purpose and key."""
    spawn_key = (*key, len(key), *purpose.encode())
    return np.random.default_rng(
        np.random.SeedSequence(count(seed, "seed", 0), spawn_key=spawn_key)
    )


def gaussian_rows(seed: int, purpose: str, start: int, stop: int, dim: int) -> Array:
    """Return rows start to stop of a stream of standard Gaussians, as (stop - start, dim).

    Row i depends on the seed, the purpose, dim and i alone, never on how the range is split.
    """
    first, last = start // _BLOCK, -(-stop // _BLOCK)
    rows = np.empty((last - first, _BLOCK, dim))
    for block in range(first, last):
        generator(seed, purpose, block).standard_normal(out=rows[block - first])
    return rows.reshape(-1, dim)[start - first * _BLOCK : stop - first * _BLOCK]
