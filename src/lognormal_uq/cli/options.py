"""Options that several subcommands share."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def add_output(parser: argparse.ArgumentParser, help: str, required: bool = False) -> None:
    """Add -o/--output and --overwrite."""
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", required=required, help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace an existing result")


def check_output(path: Path, overwrite: bool, *inputs: Path) -> None:
    """Refuse, before any work, a result that cannot or must not be written to `path`."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder; give the name of a file.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder {path.parent} does not exist; create it first.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"{path} is also an input of this command; choose another output.")
    if path.is_file() and not overwrite:
        raise ValueError(f"{path} exists already; choose another output, or add --overwrite.")


def add_csv_options(parser: argparse.ArgumentParser) -> None:
    """Add --encoding and --decimal, for `read_table`."""
    parser.add_argument("--encoding", help="the CSV file's encoding (default: UTF-8)")
    parser.add_argument(
        "--decimal", choices=".,", metavar="MARK", help="its decimal mark, where that is ambiguous"
    )


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    """Add --scheduler, for `executor`, and --quiet, as `args.progress`."""
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="solve on the Dask cluster at tcp://HOST:PORT"
    )
    parser.add_argument(
        "-q", "--quiet", dest="progress", action="store_const", const=False, help="no progress bar"
    )


@contextmanager
def executor(address: str | None) -> Iterator[Any]:
    """Yield a Dask client connected to `address`, or None without one."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise ImportError("--scheduler needs the `dask` extra: pip install distributed.") from None
    get_address_host_port(address)  # a client that fails on its address takes a minute to close
    with Client(address, set_as_default=False) as client:
        yield client
