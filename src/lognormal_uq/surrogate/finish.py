"""From the outcome of a fit to a `Surrogate`: compile the network, assess it, write the report."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ..network import AccuracyError, Layers, compile_layers
from .fit.loop import Outcome
from .fit.task import Options
from .report import Report
from .subject import Subject


def _network(outcome: Outcome, options: Options, activation: str) -> tuple[Layers, float]:
    """Return a network that adds at most a tenth to the chaos's held-out error, and its error."""
    mapped, error = outcome.mapped, outcome.assessment.errors.max()
    allowed = min(1.08 * error, options.tol if outcome.converged else np.inf)
    # The network's error lies in the bulk, so it must be small beside the chaos's error there too.
    tol = np.clip(0.5 * outcome.assessment.worst_interval[0], 0.1 * error, 0.38 * error)
    tol = float(
        np.clip(tol if np.isfinite(tol) else 0.38 * outcome.progress.errors.max(), 1e-11, 0.1)
    )
    for attempts_left in (3, 2, 1, 0):
        try:
            layers = compile_layers(mapped.latent_chaos, tol, activation, mapped.output_map)
        except AccuracyError as limit:  # the chaos is more exact than a network in float64 can be
            if np.isinf(limit.attainable):
                raise
            tol, attempts_left = limit.attainable, 0
            layers = compile_layers(mapped.latent_chaos, tol, activation, mapped.output_map)
        found = float(outcome.judge(layers).errors.max())
        if not found > allowed or not attempts_left or tol <= 1e-11:
            break
        tol /= 2
    return layers, found


def finish(outcome: Outcome, subject: Subject, options: Options) -> dict[str, Any]:
    """Return the arguments of the `Surrogate`."""
    progress, mapped, assessment = outcome.progress, outcome.mapped, outcome.assessment
    outputs = progress.learner.outputs
    layers, extras = None, dict[str, Any]()
    if options.activation is not None:
        try:
            layers, error = _network(outcome, options, options.activation)
        except AccuracyError as limit:  # the solves are too dear to lose over this
            warnings.warn(f"the surrogate has no network, as {limit}", stacklevel=5)
        else:
            extras |= {
                "network_error": error,
                "network_size": layers.size,
                "network_depth": layers.depth,
            }
    if subject.is_pde:
        extras |= {
            "equation": subject.model.description,
            "captured": subject.model.kl_modes.captured,
        }
    report = Report(
        error=float(assessment.errors.max()),
        error_interval=assessment.worst_interval,
        pooled_error=assessment.pooled,
        names=outputs.group_names,
        errors=assessment.errors,
        intervals=assessment.intervals,
        constant=outputs.pool((~outcome.judge.constant).astype(int)) == 0,
        tol=options.tol,
        converged=outcome.converged,
        reason=outcome.reason,
        solves=progress.solves,
        test_solves=len(outcome.test.y),
        n_terms=mapped.latent_chaos.n_terms,
        n_logarithmic=int(np.count_nonzero(mapped.output_map.signs)),
        history=progress.history,
        held_out=outcome.judge.held_out,
        **extras,
    )
    return {
        "latent_chaos": mapped.latent_chaos,
        "output_map": mapped.output_map,
        "names": outputs.names,
        "report": report,
        "layers": layers,
        "model": subject.model,
        "record": {"b": subject.b, "options": options.state(), "progress": progress.state()},
    }
