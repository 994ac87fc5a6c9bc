"""Arguments that come as twins: `log_x` in natural logarithms, `log10_x` in base 10."""

from __future__ import annotations

import math
from typing import Any

LN10 = math.log(10)


def twin(name: str, natural: Any, base10: Any, default: Any = None) -> tuple[Any, float, str]:
    """Return the twin that was given, the factor that takes it to natural units, and its name."""
    other = name.replace("log_", "log10_") if "log_" in name else f"log10_{name}"
    if natural is not None and base10 is not None:
        raise ValueError(f"Both {name} and {other} were given; give one of them.")
    if base10 is not None:
        return base10, LN10, other
    if natural is None and default is None:
        raise ValueError(f"Give {name} (natural logarithm) or {other} (base 10).")
    return default if natural is None else natural, 1.0, name
