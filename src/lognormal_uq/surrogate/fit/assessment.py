"""The error on held-out solves, with an interval.

The error of a pruned chaos or a network is partly its difference from the unpruned fit, which costs
no solves to measure. So the unpruned fit serves as a control variate: each sum is taken over many
free samples with that fit as the truth, and the held-out solves correct it. The estimate is
unbiased whatever the fit's quality.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ...chaos import MappedChaos, TailMixture
from ...core.arrays import Array, BoolArray
from ...core.streams import generator
from .samples import Batch, Sample
from .task import Outputs

_FREE_VALUES = 2**21
_RARE = 3e-3  # the weight below which a sample lies in the far tails


@dataclass(frozen=True, eq=False)
class Assessment:
    """Errors and their 95 % intervals for each group of outputs, and for the worst of them."""

    errors: Array
    intervals: Array
    worst_interval: tuple[float, float]
    pooled: float


def free_sample(unpruned: MappedChaos, q: TailMixture) -> Sample:
    """Return samples from q with the unpruned fit's values."""
    n = np.clip(_FREE_VALUES // max(unpruned.n_outputs, unpruned.n_modes), 512, 4096)
    y = q.place(generator(0, "control").standard_normal((n, unpruned.n_modes)))
    return Sample.of([Batch(y, unpruned(y), q)])


def distances(function: Callable[[Array], Array], free: Sample, outputs: Outputs) -> Array:
    """Return each group's error against the unpruned fit."""
    miss, spread = (
        outputs.pool(free.mean(part**2))
        for part in (function(free.y) - free.values, free.centred(free.values))
    )
    return np.sqrt(miss / np.where(spread > 0, spread, np.inf))


@dataclass(frozen=True, eq=False)
class Judge:
    """Held-out solves, free samples of the unpruned fit, and that fit's values at the former."""

    held_out: Sample
    free: Sample
    control: Array
    outputs: Outputs
    constant: BoolArray
    unseen: Array | None = None
    """For held-out solves that cannot reach the tails, a bound on each group's error there."""

    def _sum(self, truth: Array, control: Array, free: Array) -> tuple[Array, Array]:
        """Return each group's mean square of `truth`, and the samples' shares in its error."""

        def terms(sample: Sample, values: Array) -> Array:
            squares = self.outputs.pool(np.where(self.constant, 0.0, values) ** 2)
            return sample.weights[:, None] * squares / len(values)

        plain = terms(self.held_out, truth)
        parts = plain - terms(self.held_out, control), terms(self.free, free)
        total = np.maximum(parts[0].sum(axis=0) + parts[1].sum(axis=0), plain.sum(axis=0) / 4)
        shares = np.concatenate([part - part.mean(axis=0) for part in parts])
        return total, shares / np.where(total > 0, total, 1)

    def __call__(self, function: Callable[[Array], Array]) -> Assessment:
        """Estimate sqrt(E |function - G|^2 / E |G - E G|^2), leaving out the constant outputs."""
        held_out, free, n = self.held_out, self.free, len(self.held_out.y)
        if n < 2:
            unknown = np.full(self.outputs.groups.max() + 1, np.nan)
            return Assessment(
                unknown, np.tile([0, np.inf], (len(unknown), 1)), (0.0, np.inf), np.nan
            )
        values = function(held_out.y)
        miss, miss_shares = self._sum(
            values - held_out.values, values - self.control, function(free.y) - free.values
        )
        mean = (
            free.values[0]
            - free.centred(free.values)[0]
            + held_out.mean(held_out.values - self.control)
        )
        spread, spread_shares = self._sum(
            held_out.values - mean, self.control - mean, free.values - mean
        )
        errors = np.sqrt(miss / np.where(spread > 0, spread, 1))
        deviation = 0.5 * np.linalg.norm(miss_shares - spread_shares, axis=0)  # of log(error)

        # Squared errors are skewed: a sample is far likelier to miss a large one than to overdo it.
        high = errors * np.exp(1.3 * stdtrit(n - 1, 0.975) * deviation + 0.08 + 8 / n)
        rivals = np.count_nonzero(high >= errors.max())
        # A check on plain samples misses the far tails, and should still fall in the interval.
        squares = (
            held_out.weights[:, None] * self.outputs.pool((values - held_out.values) ** 2) + 1e-300
        )
        seen = np.sqrt(squares[held_out.weights > _RARE].sum(axis=0) / squares.sum(axis=0)).clip(
            0.5
        )
        low, least = (
            seen * errors * np.exp(stdtrit(n - 1, 0.025 / k) * deviation - 0.2) for k in (1, rivals)
        )
        if self.unseen is not None:
            errors, high = np.hypot(errors, self.unseen / 4), np.hypot(1.5 * high, self.unseen)
            miss = errors**2 * spread
        pooled = np.sqrt(miss.sum() / (spread.sum() or 1.0))
        return Assessment(
            errors,
            np.column_stack([low, high]),
            (float(least.max()), float(high.max())),
            float(pooled),
        )
