"""What the constructions refuse: unknown activations and accuracies out of reach."""

from __future__ import annotations

import math
import re
from numbers import Real

from ..core.errors import AccuracyError

ROUND_OFF = 2.0**-52
MAX_POWER = 16


def out_of_reach(name: str, wanted: float, attainable: float) -> AccuracyError:
    """Return the error for `name=wanted`, with `attainable` rounded up to one digit."""
    if not attainable < (1 if name == "tol" else 1e300):
        return AccuracyError(
            f"{name}={wanted:g} is out of reach: float64 would leave the network no correct digit; "
            "lower the degree, the range or the activation's power."
        )
    unit = 10.0 ** math.floor(math.log10(attainable))
    attainable = float(f"{math.ceil(attainable / unit - 1e-9) * unit:.0e}")
    return AccuracyError(
        f"{name}={wanted:g} is out of reach, because of round-off in float64; "
        f"{name}={attainable:g} is attainable.",
        attainable,
    )


def positive(value: float, name: str) -> float:
    """Return `value` as a float, refusing all but finite positive numbers."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name}={value!r} must be a finite number above 0.")
    return float(value)


def check_activation(name: str) -> int:
    """Return k for the activation max(x, 0)^k that is called "relu", "relu2", "relu3" and so on."""
    match = re.fullmatch(r"relu([1-9][0-9]?)?", name) if isinstance(name, str) else None
    if match is None or int(match[1] or 1) > MAX_POWER:
        raise ValueError(
            f"activation={name!r} is unknown; use 'relu', or 'relu2' to 'relu{MAX_POWER}' for "
            "the powers of ReLU."
        )
    return int(match[1] or 1)
