import numpy as np
import pytest
import skfem

import lognormal_uq as lq
from benchmarks.harness import study
from benchmarks.problems import Problem


@pytest.fixture(scope="session")
def true_errors():
    """Each output's error against the truth, on plain Gaussian samples that no fit has seen."""

    def measure(function, truth, dim, n=8000):
        y = np.random.default_rng(2024).standard_normal((n, dim))
        values = np.reshape(truth(y), (n, -1))
        return np.sqrt(((np.asarray(function(y)) - values) ** 2).mean(axis=0) / values.var(axis=0))

    return measure


@pytest.fixture(scope="session")
def rod():
    """log a = y / 2 on (0, 1). With f = 1 and zero ends, u(1/2) = exp(-y / 2) / 8."""
    return lq.KLModes(skfem.MeshLine(np.linspace(0, 1, 17)), np.full((1, 16), 0.5))


@pytest.fixture(scope="session")
def square():
    """Twelve modes on a coarse unit square."""
    return study(Problem(2, 12, 12, 3.5, 0.3, 0.8, "centre"))[0]


@pytest.fixture(scope="session")
def fitted(square):
    """Two heads and a flow, with a network."""
    observable = [
        lq.PointValues([[0.5, 0.5], [0.25, 0.7]], ["A", "B"]),
        lq.Outflow(lambda x: x[0] == 0),
    ]
    return lq.fit_surrogate(square, observable, tol=5e-3)
