"""The error figure, the main job and statistics

Each problem is fitted with 20 seeds. The truth is the worst output's error on 20,000 fresh Gaussian
samples. "Width" is the median ratio of the interval's ends, and "off by" the median factor between
`report.error` and the truth. The targets are 17 of 20 inside, a width of 4 and a factor of 1.5.
Times are on one core, once compiled.
"""

import resource
import time
from dataclasses import replace

import numpy as np

import lognormal_uq as lq

from ..harness import Row
from ..problems import PROBLEMS
from ..yardsticks import Yardstick

CASES = [
    ("line", 1.0, {"tol": 1e-5}),
    ("line", 1.0, {"tol": 0, "max_solves": 256}),
    ("line", 0.01, {"tol": 1e-6}),
    ("line", 4.0, {"tol": 1e-3}),
    ("smooth", 1.0, {"tol": 1e-4}),
    ("smooth", 4.0, {"tol": 1e-3}),
    ("flowcell", 1.0, {"tol": 3e-2}),
    ("flowcell", 0.01, {"tol": 1e-3}),
    ("sensors", 0.49, {"tol": 1e-2}),
    ("cube", 0.64, {"tol": 3e-3}),
]


def main_job():
    case = Yardstick(PROBLEMS["smooth"])
    case.fit(tol=0.1, activation="relu")  # compiles
    for what, observable, tol, limit, gigabytes in (
        ("`smooth`", None, 1e-3, 10, 2),
        ("the `Field` of `smooth`", lq.Field(), 1e-2, 30, 4),
    ):
        surrogate, seconds = case.fit(observable, "relu", tol=tol)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        met = surrogate.report.converged and seconds <= limit and peak <= gigabytes
        ours = f"{seconds:.2f} s, {peak:.2f} GB, {surrogate.report.solves} solves"
        yield Row(
            f"{what} to {tol:g}, with its network", ours, "", f"{limit} s, {gigabytes} GB", met
        )
    terms = [case.fit(tol=1e-4, seed=seed)[0].report.n_terms for seed in range(20)]
    ours = f"{np.median(terms):.0f} (at most {max(terms)})"
    yield Row("terms of `smooth` at 1e-4, 20 seeds", ours, "", "400", max(terms) <= 400)


def statistics():
    for name, tol in (("smooth", 1e-4), ("flowcell", 3e-2), ("sensors", 2e-3)):
        surrogate, start = Yardstick(PROBLEMS[name]).fit(tol=tol)[0], time.perf_counter()
        moments, sobol = surrogate.moments, surrogate.sobol()
        seconds = time.perf_counter() - start
        relative = (moments.variance_error / moments.variance).max()
        absolute = max(sobol.first_error.max(), sobol.total_error.max())
        yield Row(
            f"standard errors of the variance and Sobol indices of `{name}`",
            f"{relative:.0e}, {absolute:.0e} in {seconds:.1f} s",
            target="1e-3, 2e-3",
            met=relative <= 1e-3 and absolute <= 2e-3,
        )


def coverage(name, variance, options):
    case, rows = Yardstick(replace(PROBLEMS[name], sigma=variance**0.5)), []
    for seed in range(20):
        surrogate = case.fit(seed=seed, **options)[0]
        report = surrogate.report
        rows.append((case.error(surrogate, worst=True), report.error, *report.error_interval))
    truth, error, low, high = np.transpose(rows)
    inside, width = np.sum((low <= truth) & (truth <= high)), np.median(high / low)
    factor = np.exp(np.median(np.abs(np.log(error / truth))))
    setting = ", ".join(f"{key}={value:g}" for key, value in options.items())
    ours = f"{inside} inside, width {width:.1f}, off by {factor:.2f}"
    met = inside >= 17 and width <= 4 and factor <= 1.5
    return Row(f"`{name}`, log-variance {variance:g}, {setting}", ours, "", "17, 4, 1.5", met)


def measure():
    yield from main_job()
    yield from statistics()
    yield "## Coverage"
    yield from (coverage(*case) for case in CASES)
