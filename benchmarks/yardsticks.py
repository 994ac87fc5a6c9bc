"""A yardstick problem with the truth to judge surrogates by."""

import time
import warnings
from functools import cached_property

import numpy as np

import lognormal_uq as lq

from .harness import study


class Yardstick:
    """The truth is the solver's value at 20,000 Gaussian samples that no fit sees."""

    def __init__(self, problem):
        self.problem = problem
        self.modes, self.observable, self.pde = study(problem)
        self.model = lq.ResponseMap(self.modes, self.observable, self.pde)
        self.y = np.random.default_rng(2718).standard_normal((20_000, problem.modes))

    @cached_property
    def truth(self):
        return self.model(self.y)

    def error(self, function, n=20_000, worst=False):
        """The error of all outputs pooled, or of the worst one, on the first n samples."""
        truth = self.truth[:n]
        misses, spreads = ((function(self.y[:n]) - truth) ** 2).mean(axis=0), truth.var(axis=0)
        return np.sqrt((misses / spreads).max() if worst else misses.sum() / spreads.sum())

    def fit(self, observable=None, activation=None, **options):
        """Our surrogate, and the seconds that `fit_surrogate` took."""
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=lq.ConvergenceWarning):
            surrogate = lq.fit_surrogate(
                self.modes,
                observable or self.observable,
                pde=self.pde,
                activation=activation,
                progress=False,
                **options,
            )
        return surrogate, time.perf_counter() - start
