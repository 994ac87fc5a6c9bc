"""Evaluate a checkpoint on samples of y.

The result is CSV with a column for each output, or a NumPy array if its name ends in .npy.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from .options import add_csv_options, add_output, check_output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a surrogate from `fit`")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "samples", type=Path, nargs="?", help="a CSV or .npy file with a column for each mode"
    )
    source.add_argument("--random", type=int, metavar="N", help="draw N Gaussian samples instead")
    parser.add_argument("--seed", type=int, default=0, help="the seed of --random (default: 0)")
    parser.add_argument(
        "--using",
        choices=("chaos", "network", "solver"),
        default="chaos",
        help="what to evaluate (default: chaos)",
    )
    add_output(parser, "the result (default: standard output)")
    add_csv_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.output is not None:
        check_output(args.output, args.overwrite, args.checkpoint, args.samples or args.checkpoint)
        if args.output.suffix.lower() not in (".csv", ".txt", ".npy", ""):
            raise ValueError(f"The result {args.output} must end in .csv, .txt or .npy.")

    from ..studies.evaluation import random_samples, write_outputs
    from ..studies.samples import read_samples
    from ..surrogate import Surrogate

    surrogate = Surrogate.load(args.checkpoint)
    function = getattr(
        surrogate, {"network": "layers", "solver": "model"}.get(args.using, "__call__")
    )
    if function is None:
        raise ValueError(f"{args.checkpoint} holds no {args.using}; leave out --using.")
    if args.samples is None:
        n, rows, names = (
            args.random,
            random_samples(args.random, args.seed, surrogate.n_modes),
            None,
        )
    else:
        y, names = read_samples(args.samples, surrogate.n_modes, args.encoding, args.decimal)
        n, rows = len(y), y.__getitem__
    write_outputs(args.output, function, surrogate.names, n, rows, names)
