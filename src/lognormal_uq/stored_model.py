"""The model inside a dataset or posterior file."""

from __future__ import annotations

from typing import Any

from .core.arrays import State


def source_of(model: Any) -> str | None:
    """Return "surrogate" for a `Surrogate`, "solver" for a `ResponseMap`, and else None."""
    if hasattr(model, "latent_chaos"):
        return "surrogate"
    return "solver" if hasattr(model, "kl_modes") and hasattr(model, "state") else None


def model_state(model: Any) -> State:
    """Return the model as plain data, under its source's name; empty if it cannot be stored."""
    source = source_of(model)
    return {} if source is None else {source: model.state()}


def model_from_state(state: State) -> Any:
    """Invert `model_state`; None for an empty state."""
    if "surrogate" in state:
        from .surrogate import Surrogate

        return Surrogate.from_state(state["surrogate"])
    if "solver" in state:
        from .fem import ResponseMap

        return ResponseMap.from_state(state["solver"])
    return None
