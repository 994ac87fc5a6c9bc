"""Hermite expansions of functions of Gaussian inputs: evaluation, index sets and output maps."""

from .expansion import HermiteChaos
from .hermite import hermite
from .mapped import MappedChaos
from .output_map import OutputMap
from .paper_sets import analytic_set, weighted_set
from .sampling import TailMixture
from .sobol import SobolIndices

__all__ = [
    "HermiteChaos",
    "MappedChaos",
    "OutputMap",
    "SobolIndices",
    "TailMixture",
    "analytic_set",
    "hermite",
    "weighted_set",
]
