"""Mean and variance fields for ParaView."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..core.arrays import Array, count
from ..core.progress import progress_bar
from ..core.streams import gaussian_rows
from ..core.threads import spans
from ..meshes.write import write_mesh
from ..plots.style import model_of, modes_of
from ..storage import StrPath
from .output import replacing


def write_vtu(path: StrPath, source: Any, n_samples: int = 2000, seed: int = 0) -> None:
    """Write mean and variance fields of a surrogate, `ResponseMap` or `KLModes` as a VTU file.

    Cells get log_a_mean and log_a_variance, and their log10_ twins. Vertices get u_mean and
    u_variance: from the surrogate if it has a `Field`, and else from `n_samples` solves, with
    u_mean_standard_error.
    """
    modes = modes_of(source)
    nodes = {} if model_of(source) is None else solution_moments(source, n_samples, seed)
    mean, variance, ln10 = modes.log_mean, modes.log_variance, np.log(10)
    cells = {"log_a_mean": mean, "log_a_variance": variance}
    cells |= {"log10_a_mean": mean / ln10, "log10_a_variance": variance / ln10**2}
    with replacing(path) as draft:
        write_mesh(draft, modes.mesh, nodes, cells)


def solution_moments(source: Any, n_samples: int, seed: int = 0) -> dict[str, Array]:
    """Return the arrays at the nodes that `write_vtu` describes."""
    model = model_of(source)
    sizes = np.bincount(model.groups)
    if model is source or sizes.max() == 1:
        return _sampled(model, count(n_samples, "n_samples", 2), seed)
    field = model.groups == sizes.argmax()
    return {"u_mean": source.mean[field], "u_variance": source.variance[field]}


def _sampled(model: Any, n: int, seed: int) -> dict[str, Array]:
    centre = model.solution(np.zeros(model.n_modes))
    total, squares = np.zeros((2, len(centre)))
    with progress_bar(None, n, "maps", " solves") as bar:
        for rows in spans(n, max(16, min(256, 2**24 // len(centre)))):
            y = gaussian_rows(seed, "maps", rows.start, rows.stop, model.n_modes)
            change = model.solution(y) - centre
            total += change.sum(axis=0)
            squares += np.einsum("in,in->n", change, change)
            bar.update(len(y))
    variance = np.maximum(squares - total**2 / n, 0) / (n - 1)
    moments = {"u_mean": centre + total / n, "u_variance": variance}
    return moments | {"u_mean_standard_error": np.sqrt(variance / n)}
