"""Serve a solver or surrogate to other codes, over the UM-Bridge protocol."""

from __future__ import annotations

import argparse
import sys

from .console import say
from .sources import add_model, read_model


def configure(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--name", default="forward", help="the model's name (default: forward)")
    parser.add_argument("--port", type=int, default=4242, help="0 picks one (default: 4242)")
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="where to listen (default: 127.0.0.1); whoever can reach it can run the model",
    )


def run(args: argparse.Namespace) -> None:
    from ..remote import Server

    server = Server({args.name: read_model(args)}, args.port, args.host)
    say(f"Serving {args.name} at {server.url} until Ctrl-C")
    sys.stdout.flush()
    server.serve_forever()
