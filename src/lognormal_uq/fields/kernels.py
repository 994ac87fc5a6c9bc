"""Every kind of covariance that users may pass, behind one interface."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ..core.arrays import Array, finite
from ..core.threads import spans
from .covariances import Matern
from .radial import RadialTable

_TABLE_FROM = 700
"""Below this many points, evaluating a covariance costs less than tabulating it."""


@dataclass(frozen=True)
class Kernel:
    """A covariance on a list of points, in the coordinates that `between` takes."""

    points: Array
    variance: Array
    between: Callable[[Array, Array], Array]


def kernel_on(covariance: Any, points: Array) -> Kernel:
    """Return a built-in covariance, GSTools model or function of two point lists on (n, dim)."""
    if isinstance(covariance, Matern):
        return _radial(covariance.of_distance, covariance.isometric(points - points[0]))
    if hasattr(covariance, "isometrize"):
        if covariance.latlon or covariance.dim != points.shape[1]:
            raise ValueError(
                f"The GSTools model has dim={covariance.dim} and latlon={covariance.latlon}, but "
                f"the mesh needs dim={points.shape[1]} and latlon=False, in projected coordinates."
            )
        return _radial(_with_nugget(covariance), covariance.isometrize((points - points[0]).T).T)
    if not callable(covariance) or isinstance(covariance, type):
        raise ValueError(
            f"covariance={covariance!r:.60} must be a Matern, Exponential or Gaussian with its "
            "parameters, a GSTools model, a function of two point lists, or a dict of these."
        )
    return _general(covariance, points)


def _with_nugget(model: Any) -> Callable[[Array], Array]:
    """GSTools' `cov_nugget` would also count as zero every distance below 1e-8."""
    return lambda r: model.covariance(r) + model.nugget * (r == 0)


def _radial(of_distance: Callable[[Array], Array], points: Array) -> Kernel:
    variance = np.full(len(points), of_distance(np.zeros(1))[0])
    if len(points) >= _TABLE_FROM:
        reach = float(np.linalg.norm(np.ptp(points, axis=0)))
        return Kernel(points, variance, RadialTable(of_distance, reach))

    def between(x: Array, z: Array) -> Array:
        return finite(of_distance(cdist(x, z).ravel()), "covariance").reshape(len(x), len(z))

    return Kernel(points, variance, between)


def _general(function: Callable[[Array, Array], Any], points: Array) -> Kernel:
    def between(x: Array, z: Array) -> Array:
        values = finite(function(x, z), "covariance")
        if values.shape != (len(x), len(z)):
            raise ValueError(
                f"The covariance function returned shape {values.shape} for point lists of shapes "
                f"{x.shape} and {z.shape}; it must return {(len(x), len(z))}, one for each pair."
            )
        return values

    some = points[:: 1 + len(points) // 200]
    between(points[:1], some)
    square = between(some, some)
    if np.abs(square - square.T).max() > 1e-8 * np.abs(square).max():
        raise ValueError("The covariance function is not symmetric: C(x, z) must equal C(z, x).")
    blocks = [
        between(points[span], points[span]).diagonal().copy() for span in spans(len(points), 64)
    ]
    variance = np.concatenate(blocks)
    if variance.min() < 0:
        raise ValueError(f"The covariance function gives a negative variance, {variance.min():g}.")
    return Kernel(points, variance, between)
