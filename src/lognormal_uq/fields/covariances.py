"""Stationary covariances of log a, in scikit-learn's conventions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from ..core.arrays import Array, State, finite
from .logarithms import twin

_LARGEST_NU = 50.0


@dataclass(frozen=True, init=False)
class Matern:
    """C(r) = log_variance 2^(1 - nu) / Gamma(nu) s^nu K_nu(s), with s = sqrt(2 nu) r / length.

    `length` is a number, or one for each principal axis. `angle` turns those axes, in degrees: in
    2-D anticlockwise from x; in 3-D about z, or (about z, then the new y, then the new x).
    `log_variance` is the variance of ln a, and its twin `log10_variance` that of log10 a.
    """

    nu: float
    length: float | tuple[float, ...]
    log_variance: float
    angle: tuple[float, ...]

    def __init__(
        self,
        nu: float,
        length: ArrayLike,
        log_variance: float | None = None,
        *,
        log10_variance: float | None = None,
        angle: ArrayLike = 0.0,
    ) -> None:
        given, factor, name = twin("log_variance", log_variance, log10_variance)
        variance, lengths = finite(given, name), finite(length, "length")
        angles = np.ravel(finite(angle, "angle"))
        if nu != np.inf and not (np.ndim(nu) == 0 and 0 < finite(nu, "nu") <= _LARGEST_NU):
            raise ValueError(
                f"nu={nu} must be above 0 and at most {_LARGEST_NU:g}; beyond that, use Gaussian."
            )
        if lengths.shape not in ((), (1,), (2,), (3,)) or (lengths <= 0).any():
            raise ValueError(
                f"length={length!s} must be positive: one number, or one for each axis."
            )
        if variance.ndim or variance < 0:
            raise ValueError(f"{name}={given} must be one number, and not negative.")
        if len(angles) not in ((1, 3) if lengths.size == 3 else (1,)):
            raise ValueError(f"angle={angle!s} must be one number of degrees, or three in 3-D.")
        if angles.any() and lengths.size == 1:
            raise ValueError(
                f"angle={angle!s} has no effect on length={length!s}; give a length for each axis."
            )
        vars(self).update(
            nu=float(nu),
            length=lengths.item() if lengths.size == 1 else tuple(lengths.tolist()),
            log_variance=factor**2 * float(variance),
            angle=tuple(angles.tolist()),
        )

    def __call__(self, first: ArrayLike, second: ArrayLike) -> Array:
        """Return the covariances (n, m) between two lists of points, (n, dim) and (m, dim)."""
        x, z = (np.atleast_1d(finite(points, "points")) for points in (first, second))
        x, z = x.reshape(len(x), -1), z.reshape(len(z), -1)
        return self.of_distance(cdist(self.isometric(x - x[0]), self.isometric(z - x[0])))

    def isometric(self, points: Array) -> Array:
        """Return points (n, dim) along the principal axes, in units of the lengths."""
        if isinstance(self.length, float):
            return points / self.length
        if (dim := points.shape[1]) != len(self.length):
            raise ValueError(
                f"length={self.length} has {len(self.length)} axes, but the points are {dim}-D."
            )
        axes = Rotation.from_euler("ZYX", [*self.angle, 0, 0][:3], degrees=True).as_matrix()
        return points @ axes[:dim, :dim] / self.length

    def of_distance(self, r: Array) -> Array:
        """Return the covariance at distances r between isometric points."""
        if self.nu == np.inf:
            return self.log_variance * np.exp(-0.5 * r * r)
        s = np.sqrt(2 * self.nu) * r
        if self.nu in (0.5, 1.5, 2.5):
            polynomial = 1 + (self.nu > 1) * s + (self.nu > 2) * s * s / 3
            return self.log_variance * polynomial * np.exp(-s)
        with np.errstate(all="ignore"):
            bessel = special.kv(self.nu, s)
            value = 2 / special.gamma(self.nu) * (s / 2) ** self.nu * bessel
        near_zero = 1 - s * s / (4 * max(self.nu - 1, 1))  # only where K_nu overflows
        value = np.where(np.isinf(bessel), near_zero, np.where(bessel == 0, 0.0, value))
        return self.log_variance * value

    def state(self) -> State:
        """Return the parameters as plain data, from which `Matern(**state)` makes an equal one."""
        return vars(self) | {"length": np.atleast_1d(self.length), "angle": np.array(self.angle)}


class Exponential(Matern):
    """C(r) = log_variance exp(-r / length): `Matern` with nu = 1/2, and its other arguments."""

    def __init__(self, length: ArrayLike, log_variance: float | None = None, **more: Any) -> None:
        super().__init__(0.5, length, log_variance, **more)


class Gaussian(Matern):
    """C(r) = log_variance exp(-r^2 / (2 length^2)): `Matern` as nu grows, with its arguments."""

    def __init__(self, length: ArrayLike, log_variance: float | None = None, **more: Any) -> None:
        super().__init__(np.inf, length, log_variance, **more)
