"""A fit made ready for its check: pruned as far as should still pass."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...chaos import MappedChaos, TailMixture
from ...chaos.regression import Hints
from . import proposal
from .assessment import distances, free_sample
from .pace import FIT_MARGIN, PRUNING_MARGIN, within
from .progress import Progress
from .samples import Sample
from .task import Options


class Draft(NamedTuple):
    """A fit after and before pruning, where to test it, and free samples from there."""

    mapped: MappedChaos
    unpruned: MappedChaos
    q: TailMixture
    free: Sample


def draft_of(progress: Progress, options: Options, hints: Hints) -> Draft:
    """Drop the terms that `tol` leaves room for."""
    learner = progress.learner
    errors = progress.errors * progress.caution * PRUNING_MARGIN / FIT_MARGIN
    goal = within(options, PRUNING_MARGIN) / progress.caution**0.25
    unpruned = learner.expansion(errors, 0 * errors, hints.fixed)
    q = proposal.for_testing(learner.degrees, unpruned)
    # The degrees speak only of the error that the fit has seen, so some samples ignore them.
    q = TailMixture.pooled([q, proposal.for_pilot(hints.b)], [0.88, 0.12])
    free = free_sample(unpruned, q)
    room, scale = np.sqrt(np.maximum(goal**2 - errors**2, 0)), 1.0
    if hints.fixed is None and room.max() > 0.3 * errors.max():
        # Under exp, dropped terms may cost more than their energy says: measure, and correct.
        for _ in range(4):
            pruned = learner.expansion(errors, scale * room, None)
            cost = distances(pruned, free, learner.outputs)
            excess = (cost / np.maximum(room, 0.2 * errors.max())).max()
            if excess <= 1.02:
                return Draft(pruned, unpruned, q, free)
            scale /= min(1.02 * excess, 3)
    return Draft(unpruned, unpruned, q, free)
