"""The error for samples that cannot be solved."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from ..linalg.modes import LOG_LIMIT

OUT_OF_RANGE = f"the coefficient overflows or underflows (|log a| reaches {LOG_LIMIT:g})"
BREAKDOWN = "the solver broke down or a result overflowed, since the coefficient is too extreme"


class SolveError(ValueError):
    """Some samples failed. `rows` lists them; `values` has every row, with NaN in those."""

    def __init__(self, rows: ArrayLike, values: Array, cause: str = "") -> None:
        self.rows, self.values = np.asarray(rows, dtype=int).tolist(), values
        self.cause = cause or f"{OUT_OF_RANGE}, or the solver broke down"
        listed = ", ".join(map(str, self.rows[:10]))
        more = f" and {len(self.rows) - 10:,} more" if len(self.rows) > 10 else ""
        super().__init__(
            f"The solve failed for row{'s' * (len(self.rows) > 1)} {listed}{more} of y: "
            f"{self.cause}. Check the size of y, the modes and the mean; the other rows' results "
            "are in this error's `values`."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rows, self.values, self.cause)
