"""What the plots share: axes, colours, and finding what to draw in what users pass."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#1f6fb2", "#d9711c", "#707070"


def axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def plain(text: object, width: int = 40) -> str:
    """Return users' text so that matplotlib shows it as it is, not as mathematics."""
    text = "".join(c if c.isprintable() else " " for c in str(text))
    return (text if len(text) <= width else text[: width - 1] + "\u2026").replace("$", r"\$")


def model_of(source: Any) -> Any:
    """Return the `ResponseMap` of a surrogate or the map itself; None if there is none."""
    model = getattr(source, "model", source)
    return model if hasattr(model, "kl_modes") else None


def modes_of(source: Any) -> Any:
    """Return the `KLModes` of a surrogate, of a `ResponseMap`, or the modes themselves."""
    modes = getattr(model_of(source), "kl_modes", source)
    if not hasattr(modes, "psi"):
        raise ValueError(
            f"This {type(source).__name__} has no random field on a mesh; pass a KLModes, a "
            "ResponseMap, or a surrogate from fit_surrogate."
        )
    return modes


def output_index(surrogate: Any, output: int | str) -> int:
    """Return the position of an output that is given by its name or position."""
    names = surrogate.names
    if isinstance(output, Integral) and -len(names) <= int(output) < len(names):
        return int(output) % len(names)
    if output not in names:
        raise ValueError(
            f"There is no output {output!r}; give a position below {len(names)}, or one of "
            f"{', '.join(map(repr, names[:30]))}{', ...' * (len(names) > 30)}."
        )
    return int(names.index(output))
