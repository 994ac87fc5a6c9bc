"""Write a checkpoint's report as one HTML page, and maps for ParaView if asked."""

from __future__ import annotations

import argparse
from pathlib import Path

from .console import say
from .options import add_output, check_output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a surrogate from `fit`")
    add_output(parser, "the page (default: the checkpoint's name with .html)")
    parser.add_argument("--title", help="the page's title (default: the checkpoint's name)")
    parser.add_argument(
        "--mesh-error", action="store_true", help="estimate the mesh's error on a finer mesh"
    )
    parser.add_argument(
        "--mode-error", action="store_true", help="estimate the error from the modes cut off"
    )
    parser.add_argument(
        "--samples", type=int, default=128, metavar="N", help="for each estimate (default: 128)"
    )
    parser.add_argument(
        "--vtu", type=Path, metavar="FILE", help="also write the mean and variance of log a and u"
    )


def run(args: argparse.Namespace) -> None:
    output = args.output or args.checkpoint.with_suffix(".html")
    for path in filter(None, (output, args.vtu)):
        check_output(path, args.overwrite, args.checkpoint)
    if args.vtu is not None and args.vtu.suffix.lower() != ".vtu":
        raise ValueError(f"--vtu {args.vtu} must end in .vtu, by which ParaView knows the format.")
    if args.vtu is not None and args.vtu.resolve() == output.resolve():
        raise ValueError(f"The page and the maps cannot both be written to {output}.")

    from ..studies import mesh_error, mode_error, write_report, write_vtu
    from ..surrogate import Surrogate

    surrogate = Surrogate.load(args.checkpoint)
    asked = [mesh_error] * args.mesh_error + [mode_error] * args.mode_error
    estimates = [estimate(surrogate, args.samples) for estimate in asked]
    for estimate in estimates:
        say(estimate)
    if args.vtu is not None:
        write_vtu(args.vtu, surrogate)
        say(f"Wrote {args.vtu}")
    write_report(output, surrogate, title=args.title or args.checkpoint.stem, errors=estimates)
    say(f"Wrote {output}")
