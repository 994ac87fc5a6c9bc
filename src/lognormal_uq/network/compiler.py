"""Compiling a chaos into a small network that is within a tolerance of it.

Every choice (which terms, which products, how fine a square, how many knots) minimises size plus a
price times squared error. The search below sets one price for each group of outputs, first by the
error that the plan expects, then by the error measured on importance samples.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..chaos import HermiteChaos, OutputMap
from ..core.arrays import Array
from ..core.blas import serial_blas
from .ceiling import with_ceiling
from .errors import check_activation, out_of_reach, positive
from .layers import Layers
from .outputs import checked_map
from .plan import Plan, Task
from .rectified_powers import compile_powers

_MARGIN = 0.96  # of tol: the sampled variance of an exp is itself uncertain
_FINEST = 1e-15


def compile_layers(
    chaos: HermiteChaos, tol: float, activation: str = "relu", output_map: OutputMap | None = None
) -> Layers:
    """Return a network within `tol` of output_map(chaos(y)), for each group of outputs.

    The error is sqrt(E |network - G|^2 / E |G - E G|^2) under the standard Gaussian. With "relu",
    terms that `tol` does not need are dropped and the network is bounded. With "relu2" and higher
    powers the chaos is exact, and only exp is emulated. Raises `AccuracyError` if round-off
    prevents `tol`.
    """
    power = check_activation(activation)
    output_map = checked_map(chaos, output_map)
    tol = positive(tol, "tol")
    with serial_blas():
        if power > 1:
            return compile_powers(chaos, output_map, tol, power)
        return _search(chaos, output_map, tol)


def _search(chaos: HermiteChaos, output_map: OutputMap, tol: float) -> Layers:
    """Return the smallest of a few networks whose measured and expected errors are within tol."""
    aim = float(np.clip(tol, _FINEST, 1.0))
    task = Task.prepare(chaos, output_map, aim)
    goal, probe = (_MARGIN * aim) ** 2, task.probe
    if not task.mixing.nnz:
        constants = Layers.from_pairs([(np.zeros((output_map.n_outputs, 0)), probe.means)])
        return replace(constants, widths=np.array([chaos.dim, output_map.n_outputs]))
    # With exp the expected error is only an estimate, so the samples may overrule some of it.
    trust = np.ones(len(probe.spreads))
    trust[probe.groups[task.exponents.outputs]] = 0.6
    prices, correction = np.full(len(trust), 300 / goal), np.ones(len(trust))
    best, least_error, failures, guarded = None, np.inf, 0, (trust == 1).all()
    for attempt in range(16):
        plan, prices = _settle(task, prices, goal / correction)
        if plan.floor.max() > goal / 2 or tol < _FINEST:
            raise out_of_reach("tol", tol, max(3 * np.sqrt(plan.floor.max()), 10 * _FINEST))
        layers = plan.layers()
        errors = np.maximum(probe.errors(layers), trust * plan.errors)
        least_error, passed = min(least_error, errors.max()), errors.max() <= goal
        if passed and (best is None or layers.size < best.size):
            best = layers
        if best is not None and (attempt >= 3 or (passed and errors.max() > 0.9 * goal)):
            return best
        if not guarded and (errors > 4 * np.maximum(plan.errors, goal)).any():
            task, guarded = Task.prepare(*with_ceiling(chaos, probe, aim), aim), True
            continue
        failures += not passed
        caution = 1.2 ** max(0, failures - 1) ** 2
        measured = (errors / plan.errors.clip(1e-300)).clip(trust, 10 * caution * correction)
        if np.allclose(caution * measured, correction, rtol=0.03) and best is not None:
            return best
        correction = caution * measured
        prices = _repriced(prices, correction * plan.errors / goal, 1.3)
    raise out_of_reach("tol", tol, 3 * np.sqrt(least_error))


def _settle(task: Task, prices: Array, goals: Array) -> tuple[Plan, Array]:
    """Return a plan whose expected errors are just within `goals`, if possible, and its prices."""
    best, strength, before = None, 1.3, 0.0
    for step in range(12):
        plan = Plan.priced(task, prices)
        ratios = (plan.errors - plan.floor) / np.maximum(goals - plan.floor, goals / 2)
        worst = ratios.max()
        if worst <= 1 and (best is None or worst > best[0]):
            best = worst, plan, prices
        if best is not None and (best[0] > 0.94 or step >= 4):
            return best[1:]
        if before * (worst - 1) < 0:
            strength /= 2
        before = worst - 1
        prices = _repriced(prices, ratios * 1.2 ** max(0, step - 3), strength)
    return plan, prices


def _repriced(prices: Array, ratios: Array, strength: float) -> Array:
    """Return prices that should bring these ratios of error to goal to just below 1."""
    ratios = (ratios / 0.975).clip(0.05, 1e3)
    return prices * ratios * ratios.max() ** (strength - 1)
