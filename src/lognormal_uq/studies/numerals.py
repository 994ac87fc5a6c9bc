"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

from __future__ import annotations

import math
import re

_SPACES = " '\u00a0\u2009\u202f\u2019"


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    whole = rf"{thousands}|{lakhs}|\d+"
    mantissa = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+\u2212]?(?:{mantissa})(?:[eEdD][-+\u2212]?\d+)?")


def _plain(decimal: str, group: str) -> dict[int, str | None]:
    changes = {decimal: ".", "\u2212": "-", "d": "e", "D": "e"}
    return str.maketrans(dict.fromkeys(group + _SPACES) | changes)


_FORMS = {mark: (_pattern(mark, group), _plain(mark, group)) for mark, group in (".,", ",.")}


def parse_number(text: str, decimal: str) -> float | None:
    """Return the finite number that `text` is with this decimal mark, "." or ",", or None.

    Digits may be grouped by the other mark, by spaces or by apostrophes.
    """
    pattern, plain = _FORMS[decimal]
    if not pattern.fullmatch(text):
        return None
    value = float(text.translate(plain))
    return value if math.isfinite(value) else None
