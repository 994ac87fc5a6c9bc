"""Describe a checkpoint, dataset or posterior."""

from __future__ import annotations

import argparse
from pathlib import Path

from .console import columns, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="an HDF5 file that this program wrote")
    parser.add_argument(
        "--statistics",
        action="store_true",
        help="add each output's mean, standard deviation and quantiles",
    )


def run(args: argparse.Namespace) -> None:
    from ..loading import load
    from ..storage import kind_of

    content = load(args.file)
    if (kind := kind_of(args.file)) != "surrogate":
        if args.statistics:
            raise ValueError(f"--statistics needs a surrogate, but {args.file} holds a {kind}.")
        return say(repr(content))

    from ..studies.summary import output_table

    say(f"{args.file}: a surrogate from {content.n_modes:,} modes to {content.n_outputs:,} outputs")
    say("\n" + "\n".join(f"{label:<18}{text}" for label, text in content.report._rows()))
    say("\n" + columns(output_table(content, args.statistics)))
