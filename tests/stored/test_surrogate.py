"""A checkpoint of format version 1, which every later release must open. Never write it again.

It was made by

    modes, observable, pde = study(PROBLEM)
    lq.fit_surrogate(modes, observable, pde=pde, tol=2e-2, test_solves=64).save("surrogate-1.h5")
"""

from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import lognormal_uq as lq
from benchmarks.problems import Problem

PATH = Path(__file__).parent / "surrogate-1.h5"
PROBLEM = Problem(1, 8, 3, 2.0, 0.3, 0.5, "sensors")
Y = np.random.default_rng(0).standard_normal((300, 3))


def error(function):
    truth = PROBLEM.response(Y)
    return np.sqrt(np.mean((function(Y) - truth) ** 2, axis=0) / truth.var(axis=0)).max()


def test_the_chaos_network_model_and_report_open():
    surrogate = lq.load(PATH)
    report = surrogate.report
    assert report.converged and (report.tol, report.test_solves) == (2e-2, 64)
    assert error(surrogate) < 2e-2 and error(surrogate.network) < 2e-2
    assert surrogate.network.size == report.network_size
    assert_allclose(surrogate.model(Y), PROBLEM.response(Y), rtol=1e-12)
    assert_allclose(surrogate.mean, PROBLEM.response(Y).mean(axis=0), rtol=0.1)


def test_it_grows_from_its_solves():
    stored = lq.load(PATH)
    grown = stored.grow(tol=1e-4)
    assert grown.report.history[0] == stored.report.history[0] and grown.report.converged
    assert error(grown) < 3e-4  # one of these few samples lies in the tail
