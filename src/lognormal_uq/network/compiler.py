"""Compiling a chaos into a small network that is within a tolerance of it.

Every choice (which terms, which products, how fine a square, how many knots) minimises size plus a
price times squared error. The search below sets one price for each group of outputs, first by the
error that the plan expects, then by the error measured on importance samples.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ..chaos import HermiteChaos, OutputMap
from ..chaos.mapped import checked_map
from ..core.arrays import Array
from ..core.blas import serial_blas
from ..core.errors import AccuracyError
from .ceiling import with_ceiling
from .errors import check_activation, out_of_reach, positive
from .layers import Layers
from .outputs import check_sizes
from .plan import Outline, Plan, Task
from .rectified_powers import compile_powers

_MARGIN = 0.96  # of tol: the sampled variance of an exp is itself uncertain
_FINEST = 1e-15
_DRIFT = 2.0  # how far the blocks' prices may move from those that chose the terms
_MOST_CORRECTION = 1e14  # measured over expected squared error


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
    check_sizes(chaos, output_map)
    build = partial(compile_powers, power=power) if power > 1 else _search
    with serial_blas():
        try:
            return build(chaos, output_map, tol)
        except AccuracyError as refusal:
            limit = refusal.attainable
        # No model predicts the round-off in exp, so the limit is tried before it is named.
        while output_map.signs.any() and limit < 1:
            try:
                build(chaos, output_map, limit)
                break
            except AccuracyError as refusal:
                limit = max(refusal.attainable, 10 * limit)
        raise out_of_reach("tol", tol, limit)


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
    plan, correction = _fresh(task, np.full(len(trust), 300 / goal)), np.ones(len(trust))
    best, least_error, failures, guarded = None, np.inf, 0, (trust == 1).all()
    for attempt in range(16):
        plan = _settle(plan, goal / correction)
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
            plan = _fresh(task, plan.outline.prices)
            continue
        failures += not passed
        caution = 1.04 ** max(0, failures - 1) ** 2
        measured = (errors / plan.errors.clip(1e-300)).clip(trust, 10 * caution * correction)
        if np.allclose(caution * measured, correction, rtol=0.03) and best is not None:
            return best
        correction = caution * measured
        if (correction * plan.floor).max() > goal or correction.max() > _MOST_CORRECTION:
            break  # what is left does not respond to the price
    if best is not None:
        return best
    raise out_of_reach("tol", tol, 3 * np.sqrt(least_error))


def _fresh(task: Task, prices: Array) -> Plan:
    return Plan.priced(Outline.priced(task, prices), prices)


def _settle(plan: Plan, goals: Array) -> Plan:
    """Return a plan whose expected errors are just within `goals`, if possible.

    The choice of terms moves the error in jumps, so the last steps change only the blocks.
    """
    best, strength, before, turns = None, 1.3, 0.0, 0
    misses = np.zeros(len(goals))
    for step in range(14):
        outline = plan.outline
        ratios = (plan.errors - plan.floor) / np.maximum(goals - plan.floor, goals / 2)
        worst = ratios.max()
        if worst <= 1 and (best is None or worst > best[0]):
            best = worst, plan
        if best is not None and best[0] > 0.94 - 0.04 * max(0, step - 3):
            return best[1]
        if before * (worst - 1) < 0:
            strength, turns = strength * 0.7, turns + 1
        before, misses = worst - 1, (misses + 1) * (ratios > 1)
        aims = 0.975 * goals / 1.03 ** (misses - 1).clip(0) ** 2  # lower, for those that lag
        blocks = (plan.errors - outline.dropped) / (aims - outline.dropped).clip(1e-3 * aims)
        prices = plan.prices * blocks.clip(0.3) ** min(strength, 1.1)
        drift = (prices / outline.prices).max()
        if drift < _DRIFT and (drift > 1 / _DRIFT or turns > 1):
            plan = Plan.priced(outline, prices)
        else:
            ratios = (ratios * goals / aims).clip(0.05, 1e3)
            prices = np.sqrt(outline.prices * plan.prices)
            plan = _fresh(outline.task, prices * ratios * ratios.max() ** (strength - 1))
    return plan if best is None else best[1]
