"""Write a worked aquifer study into a folder."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from .console import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where to write it; made if it is missing")
    parser.add_argument("--overwrite", action="store_true", help="replace files of the same name")


def run(args: argparse.Namespace) -> None:
    from ..studies import write_example

    study = write_example(args.folder, args.overwrite)
    say(f"Wrote the study. Next: lognormal-uq fit {shlex.quote(str(study))}")
