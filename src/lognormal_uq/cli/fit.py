"""Fit a surrogate to a study file and write its checkpoint.

After an interruption, the same command continues where it stopped. The exit status is 3 if the
fit ends short of its tolerance; the checkpoint then holds the best surrogate so far.
"""

from __future__ import annotations

import argparse
import shutil
from functools import partial
from pathlib import Path

from .console import say
from .options import add_output, add_scheduler, check_output, executor

NOT_CONVERGED = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="a TOML study file")
    add_output(parser, "the checkpoint (default: the study's name with .h5)")
    parser.add_argument(
        "--grow",
        action="store_true",
        help="continue an existing checkpoint to the study's new tol or max_solves",
    )
    add_scheduler(parser)


def run(args: argparse.Namespace) -> int:
    output = args.output or args.study.with_suffix(".h5")
    if args.grow and args.overwrite:
        raise ValueError(
            "--grow keeps the checkpoint's solves and --overwrite drops them; give one."
        )
    check_output(output, args.overwrite or args.grow, args.study)

    from ..storage import OtherWorkError, exclusive, partial_path, publish
    from ..studies import read_study

    study = read_study(args.study)
    check_output(output, True, *study.files)
    # The old checkpoint stays until the new one is whole.
    replacing = args.overwrite and output.exists()
    target = output.with_name(f"{output.name}.new") if replacing else output
    with exclusive(output), executor(args.scheduler) as workers:
        fit = partial(study.fit, checkpoint=target, executor=workers, progress=args.progress)
        try:
            report = fit().report
        except OtherWorkError as error:
            if not partial_path(target).is_dir():
                raise
            if not args.overwrite:
                raise ValueError(f"{error} --overwrite deletes it.") from None
            shutil.rmtree(partial_path(target))
            report = fit().report
        if replacing:
            publish(target, output.resolve())
    say(f"{report}\n\nWrote {output}")
    return NOT_CONVERGED if report.tol > 0 and not report.converged else 0
