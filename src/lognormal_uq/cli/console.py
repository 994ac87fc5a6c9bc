"""Printing text that may hold users' names."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import TextIO


def say(text: object, stream: TextIO | None = None) -> None:
    """Print, spelling out control characters and any that the terminal cannot encode."""
    stream = stream or sys.stdout
    safe = re.sub("[\0-\t\v-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], str(text))
    encoding = stream.encoding or "utf-8"
    print(safe.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Return rows of cells as aligned text: the first column to the left, the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(line) for line in lines)
