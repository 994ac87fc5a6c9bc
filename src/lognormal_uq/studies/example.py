"""The worked aquifer study."""

from __future__ import annotations

import shutil
from os import PathLike
from pathlib import Path

# The files are kept in the repository's data/aquifer, which the wheel holds a copy of.
_IN_WHEEL = Path(__file__).parent / "aquifer"
_IN_CHECKOUT = Path(__file__).parents[3] / "data" / "aquifer"


def write_example(folder: str | PathLike[str], overwrite: bool = False) -> Path:
    """Copy the aquifer study and its input files into `folder`; return the study file's path."""
    sources = sorted((_IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT).iterdir())
    copies = {s: Path(folder) / s.name for s in sources if s.suffix in (".toml", ".msh", ".csv")}
    for source, copy in copies.items():
        if copy.exists() and not overwrite and copy.read_bytes() != source.read_bytes():
            raise ValueError(f"{copy} exists already; choose another folder, or ask to overwrite.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for source, copy in copies.items():
        if copy.resolve() != source.resolve():
            shutil.copyfile(source, copy)
    return Path(folder) / "study.toml"
