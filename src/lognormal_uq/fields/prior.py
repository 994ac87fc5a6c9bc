"""The whole Gaussian field that an expansion truncates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..core.arrays import Array, IntArray, State
from .boreholes import Boreholes
from .covariances import Matern


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent zones and the boreholes, kept so that more modes can be made later."""

    covariances: tuple[Any, ...]
    zone_of_cell: IntArray
    """Each cell's position in `covariances`, or -1 where the field is known."""
    log_mean: Array
    """The mean before conditioning, (n_cells,)."""
    boreholes: Boreholes | None = None
    mean_at_boreholes: Array | None = None

    def state(self) -> State | None:
        """Return the prior as plain data, or None if a covariance is not a built-in one."""
        if not all(isinstance(covariance, Matern) for covariance in self.covariances):
            return None
        zones = {f"zone_{i}": covariance.state() for i, covariance in enumerate(self.covariances)}
        state = {"covariances": zones, "zone_of_cell": self.zone_of_cell, "log_mean": self.log_mean}
        if self.boreholes is not None:
            state |= {"boreholes": self.boreholes.state(), "mean_there": self.mean_at_boreholes}
        return state

    @classmethod
    def from_state(cls, state: State) -> Prior:
        """Return the prior that `state` describes."""
        zones = state["covariances"]
        return cls(
            tuple(Matern(**zones[f"zone_{i}"]) for i in range(len(zones))),
            state["zone_of_cell"],
            state["log_mean"],
            Boreholes(**state["boreholes"]) if "boreholes" in state else None,
            state.get("mean_there"),
        )
