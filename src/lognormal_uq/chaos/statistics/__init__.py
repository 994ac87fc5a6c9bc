"""Statistics of an observable that is a latent expansion followed by an output map."""

from .distribution import Distribution
from .moments import Moments, covariance, moments, sobol_indices

__all__ = ["Distribution", "Moments", "covariance", "moments", "sobol_indices"]
