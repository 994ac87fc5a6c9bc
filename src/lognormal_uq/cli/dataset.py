"""Write samples of a solver or surrogate to an HDF5 dataset.

After an interruption, the same command continues where it stopped.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from .console import say
from .options import add_csv_options, add_output, add_scheduler, check_output, executor
from .sources import NAME, STD, add_model, output_names, read_model


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("-n", "--samples", type=int, required=True, metavar="N", help="how many")
    add_output(parser, "the dataset", required=True)
    parser.add_argument("--seed", type=int, default=0, help="fixes the samples (default: 0)")
    parser.add_argument("--jacobians", action="store_true", help="add the Jacobians")
    parser.add_argument("--fields", action="store_true", help="add log a and the solution")
    noise = parser.add_mutually_exclusive_group()
    noise.add_argument(
        "--noise-std", type=float, metavar="STD", help="add observations with this noise"
    )
    noise.add_argument(
        "--noise", type=Path, metavar="CSV", help="the same, from columns name and noise_std"
    )
    add_csv_options(parser)
    add_scheduler(parser)


def _noise_std(args: argparse.Namespace, model: Any) -> Any:
    from ..studies.tables import read_table

    if args.noise is None:
        return args.noise_std
    table = read_table(args.noise, NAME | STD, encoding=args.encoding, decimal=args.decimal)
    return dict(zip(output_names(table, model), table.numbers("std")[:, 0], strict=True))


def run(args: argparse.Namespace) -> None:
    # Whether an existing file is this very dataset is for `write_dataset` to say.
    check_output(args.output, True, args.model, args.noise or args.model)

    from ..datasets import write_dataset

    model = read_model(args)
    noise_std = _noise_std(args, model)
    with executor(args.scheduler) as workers:
        dataset = write_dataset(
            args.output,
            model,
            args.samples,
            seed=args.seed,
            jacobians=args.jacobians,
            fields=args.fields,
            noise_std=noise_std,
            executor=workers,
            overwrite=args.overwrite,
            progress=args.progress,
        )
    say(dataset)
