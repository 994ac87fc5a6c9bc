"""The main job: an assessed surrogate of an observable, with its network and its checkpoint."""

from .api import fit_chaos, fit_samples, fit_surrogate
from .job import ConvergenceWarning
from .report import Report
from .surrogate import Surrogate

__all__ = ["ConvergenceWarning", "Report", "Surrogate", "fit_chaos", "fit_samples", "fit_surrogate"]
