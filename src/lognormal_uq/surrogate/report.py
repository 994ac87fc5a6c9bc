"""What a fit found, on solves that it never saw."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, BoolArray, State
from .fit.progress import Round
from .fit.samples import Sample

_LISTED = 12


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Errors are sqrt(E |surrogate - G|^2 / E |G - E G|^2), estimated from `held_out`.

    `names`, `errors`, `intervals` and `constant` have one entry an output; a field counts as one.
    """

    error: float
    """The chaos's error in its worst output."""
    error_interval: tuple[float, float]
    """A 95 % interval for `error`."""
    pooled_error: float
    """The error with all outputs summed above and below the line."""
    names: list[str]
    errors: Array
    intervals: Array
    constant: BoolArray
    tol: float
    converged: bool
    """Whether the whole of `error_interval` is within `tol`."""
    reason: str
    """Why the fit stopped."""
    solves: int
    test_solves: int
    n_terms: int
    n_logarithmic: int
    """How many outputs were fitted in the logarithm."""
    history: tuple[Round, ...]
    held_out: Sample
    equation: str | None = None
    captured: float | None = None
    """The share of the field's variance that its modes hold."""
    network_error: float | None = None
    network_size: int | None = None
    network_depth: int | None = None

    def rows(self) -> list[tuple[str, str]]:
        """Return the summary as (label, text) pairs."""
        low, high = self.error_interval
        worst = " in the worst output" if len(self.names) > 1 else ""
        error = f"{self.error:.2e}{worst} (95 % interval {low:.2e} to {high:.2e})"
        form = f", {self.n_logarithmic} in the logarithm" if self.n_logarithmic else ""
        n_outputs = self.held_out.values.shape[1]
        rows = [
            ("converged", f"{'yes' if self.converged else 'no'} (tol {self.tol:g}): {self.reason}"),
            ("error", error if self.test_solves > 1 else "not assessed"),
            ("solves", f"{self.solves:,} fitted, {self.test_solves:,} held out"),
            ("chaos", f"{self.n_terms:,} terms; {n_outputs:,} output{'s' * (n_outputs > 1)}{form}"),
        ]
        if len(self.names) > 1:
            rows.insert(2, ("pooled error", f"{self.pooled_error:.2e}"))
        if self.network_error is not None:
            shape = f"{self.network_size:,} weights, depth {self.network_depth}"
            rows.append(("network", f"error {self.network_error:.2e}, {shape}"))
        if self.captured is not None:
            rows.append(("modes", f"captured {100 * self.captured:.1f} % of the variance of log a"))
        if self.equation is not None:
            rows.append(("equation", self.equation))
            rows.append(("not in the error", "the mesh's own error and the modes cut off"))
        return rows

    def __repr__(self) -> str:
        rows = self.rows()
        if len(self.names) > 1 or self.constant.any():
            shown = np.sort(np.argsort(-self.errors, kind="stable")[:_LISTED])
            title = "error" if len(shown) == len(self.names) else f"error (the {_LISTED} largest)"
            rows += [("", ""), ("output", title)]
            for i in shown:
                rows.append(
                    (self.names[i], "constant" if self.constant[i] else f"{self.errors[i]:.2e}")
                )
        width = max(len(label) for label, _ in rows)
        return "\n".join(f"{label:<{width}}  {text}".rstrip() for label, text in rows)

    def state(self) -> State:
        """Return the report as plain data."""
        return {name: value for name, value in vars(self).items() if value is not None} | {
            "error_interval": np.array(self.error_interval),
            "history": np.array(self.history, float),
            "held_out": vars(self.held_out),
        }

    @classmethod
    def from_state(cls, state: State) -> Report:
        """Invert `state`."""
        parts: State = {
            "error_interval": tuple(state["error_interval"].tolist()),
            "history": Round.from_table(state["history"]),
            "held_out": Sample(**state["held_out"]),
        }
        return cls(**state | parts)
