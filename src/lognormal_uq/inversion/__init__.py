"""Bayesian inversion for the modes y, under their standard Gaussian prior."""

from .density import LogPosterior
from .diagnostics import ess_and_rhat
from .posterior import Posterior
from .sampler import invert

__all__ = ["LogPosterior", "Posterior", "ess_and_rhat", "invert"]
