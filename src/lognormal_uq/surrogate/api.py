"""The three ways to fit: a PDE, any function, or samples that already exist."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..chaos import TailMixture
from ..chaos import terms as sets
from ..chaos.paper_sets import as_weights
from ..core.arrays import Array, count, finite
from ..core.streams import generator
from ..storage.locks import StrPath
from .checkpoint import fit_with_checkpoint
from .finish import finish
from .fit.functions import as_function, as_jacobians, as_values
from .fit.loop import fit_given
from .fit.refit import Refit
from .fit.replay import Replay
from .fit.samples import Batch
from .fit.task import MAX_SOLVES, Options
from .job import run, warn_unless_converged
from .subject import Subject
from .surrogate import Surrogate

if TYPE_CHECKING:
    from ..fem import Diffusion
    from ..fields import KLModes


def _fixed_terms(indices: Any, dim: int) -> sets.Terms | None:
    if indices is None:
        return None
    table = sets.as_indices(indices)
    if table.shape[1] != dim:
        raise ValueError(f"indices has {table.shape[1]} columns, but there are {dim} modes.")
    if np.diff(table.indptr).all():
        raise ValueError("indices lacks the constant term; add a row of zeros.")
    return sets.from_indices(table)


def _fit(
    subject: Subject,
    options: Options,
    checkpoint: StrPath | None,
    executor: Any,
    progress: bool | None,
) -> Surrogate:
    if checkpoint is not None:
        return fit_with_checkpoint(subject, options, checkpoint, executor, progress)
    return Surrogate(**run(subject, options, None, executor, progress, Replay()))


def fit_surrogate(
    kl_modes: KLModes,
    observable: Any,
    *,
    pde: Diffusion | None = None,
    tol: float = 1e-2,
    max_solves: int = MAX_SOLVES,
    test_solves: int = 256,
    transform: str = "auto",
    activation: str | None = "relu",
    seed: int = 0,
    indices: Any = None,
    checkpoint: StrPath | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> Surrogate:
    """Fit a sparse Hermite chaos to G(u(y)), compile it into a network, and assess both.

    Args:
        kl_modes: The random field log a.
        observable: An observable, or a list whose outputs are stacked.
        pde: The equation. The default is -div(a grad u) = 1 with u = 0 on the boundary.
        tol: The error, relative to its spread, at which every output is good enough. The fit stops
            once held-out solves support it. 0 spends all of `max_solves`.
        max_solves: The most solves that may shape the fit. Reaching it first gives a warning.
        test_solves: Further solves, held out for the assessment.
        transform: "log" fits log |G|, "none" fits G, and "auto" decides for each output.
        activation: "relu", "relu2", ... for the network, or None for no network.
        seed: Fixes the samples, and with them the result.
        indices: An (n_terms, n_modes) table of degrees to use instead of an adaptive set.
        checkpoint: A path to save to. The same call resumes after an interruption, and a call
            with another `tol` or `max_solves` grows the saved surrogate.
        executor: A `concurrent.futures` executor or a Dask client to solve on.
        progress: Whether to show a bar. By default it appears after two seconds.
    """
    from ..fem import ResponseMap
    from ..fields import KLModes

    if not isinstance(kl_modes, KLModes):
        raise ValueError(
            f"kl_modes is a {type(kl_modes).__name__}; pass a KLModes, as from karhunen_loeve, "
            "or use fit_chaos for a plain function."
        )
    terms = _fixed_terms(indices, kl_modes.n_modes)
    options = Options(tol, max_solves, test_solves, transform, activation, seed, terms)
    subject = Subject(ResponseMap(kl_modes, observable, pde), kl_modes.b)
    surrogate = _fit(subject, options, checkpoint, executor, progress)
    warn_unless_converged(surrogate.report)
    return surrogate


def fit_chaos(
    function: Callable[[Array], Any],
    b: ArrayLike,
    *,
    value_and_jacobian: Callable[[Array], Any] | None = None,
    names: list[str] | None = None,
    groups: ArrayLike | None = None,
    tol: float = 1e-2,
    max_solves: int = MAX_SOLVES,
    test_solves: int = 256,
    transform: str = "auto",
    activation: str | None = "relu",
    seed: int = 0,
    indices: Any = None,
    checkpoint: StrPath | None = None,
    executor: Any = None,
    progress: bool | None = None,
    warn: bool = True,
) -> Surrogate:
    """Fit any function of len(b) standard Gaussians, with the options of `fit_surrogate`.

    Args:
        function: Maps (n, len(b)) to (n,) or (n, n_outputs); or a UM-Bridge model.
        b: A first guess at each input's influence. The data overrule it.
        value_and_jacobian: Returns the values and the Jacobians (n, n_outputs, len(b)), which
            make each sample worth many.
        names: The outputs' names.
        groups: A label for each output; outputs with one label pool their error, as a field does.
        warn: Whether ending short of `tol` gives a `ConvergenceWarning`.
    """
    weights = as_weights(b)
    terms = _fixed_terms(indices, len(weights))
    options = Options(tol, max_solves, test_solves, transform, activation, seed, terms)
    subject = Subject(
        as_function(function, value_and_jacobian, len(weights)), weights, names, groups
    )
    surrogate = _fit(subject, options, checkpoint, executor, progress)
    if warn:
        warn_unless_converged(surrogate.report)
    return surrogate


def fit_samples(
    y: ArrayLike,
    values: ArrayLike,
    jacobians: ArrayLike | None = None,
    *,
    b: ArrayLike | None = None,
    names: list[str] | None = None,
    groups: ArrayLike | None = None,
    model: Any = None,
    tol: float = 0.0,
    test_solves: int | None = None,
    transform: str = "auto",
    activation: str | None = "relu",
    seed: int = 0,
    indices: Any = None,
) -> Surrogate:
    """Fit samples of standard Gaussian y that already exist; see `fit_chaos` for the options.

    y is (n, dim), values (n,) or (n, n_outputs), and jacobians (n, n_outputs, dim). `test_solves`
    rows, by default a fifth and at most 2,000, are chosen by `seed` and held out. A `tol` above 0
    gives a smaller chaos. `model` is the `ResponseMap` that made the samples, if one did.
    """
    points = finite(y, "y")
    if points.ndim != 2 or len(points) < 8 or points.size == 0:
        raise ValueError(f"y has shape {points.shape}; pass (n, dim) with at least 8 samples.")
    n, dim = points.shape
    results = finite(as_values(values, n), "values")
    slopes = np.empty((n, 0, 0))
    if jacobians is not None:
        slopes = as_jacobians(finite(jacobians, "jacobians"), (*results.shape, dim))
    if model is not None and (model.n_modes, model.n_outputs) != (dim, results.shape[1]):
        raise ValueError(
            f"the model has {model.n_modes} modes and {model.n_outputs} outputs, but the samples "
            f"have {dim} and {results.shape[1]}."
        )
    weights = as_weights(
        b if b is not None else np.ones(dim) if model is None else model.kl_modes.b
    )
    if len(weights) != dim:
        raise ValueError(f"b has {len(weights)} entries, but y has {dim} columns.")
    held = (
        min(max(n // 5, 2), 2000) if test_solves is None else count(test_solves, "test_solves", 0)
    )
    if held > n - 4:
        raise ValueError(
            f"test_solves={held} leaves fewer than 4 of the {n} samples to fit; lower it."
        )
    options = Options(tol, n - held, held, transform, activation, seed, _fixed_terms(indices, dim))
    subject = Subject(model, weights, names, groups)
    test, training = (
        Batch(points[rows], results[rows], TailMixture.standard(dim), slopes[rows])
        for rows in np.split(generator(seed, "split").permutation(n), [held])
    )
    refit = Refit(
        options, subject.hints(options.terms, plain=True), subject.round_off, Replay(), None
    )
    outcome = fit_given(refit, subject.outputs(results.shape[1]), training, test)
    surrogate = Surrogate(**finish(outcome, subject, options))
    warn_unless_converged(surrogate.report)
    return surrogate
