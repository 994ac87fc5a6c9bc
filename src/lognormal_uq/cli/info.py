"""Describe a checkpoint, dataset, posterior, study file or mesh.

For a study, this checks every input and solves once, at the mean of log a.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from .console import columns, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a result of this program, a study or a mesh")
    parser.add_argument(
        "--statistics",
        action="store_true",
        help="add each output's mean, standard deviation and quantiles",
    )


def _say_facts(facts: Sequence[tuple[str, str]]) -> None:
    say("\n" + "\n".join(f"{label:<18}{text}" for label, text in facts))


def run(args: argparse.Namespace) -> None:
    from ..loading import load
    from ..meshes.read import SUFFIXES
    from ..storage import kind_of
    from ..studies import summary

    kinds = {".toml": "study"} | dict.fromkeys(SUFFIXES, "mesh")
    kind = kinds.get(args.file.suffix.lower()) or kind_of(args.file)
    if args.statistics and kind != "surrogate":
        raise ValueError(f"--statistics needs a surrogate, but {args.file} holds a {kind}.")
    if kind == "surrogate":
        surrogate = load(args.file)
        size = f"{surrogate.n_modes:,} modes to {surrogate.n_outputs:,} outputs"
        say(f"{args.file}: a surrogate from {size}")
        _say_facts(surrogate.report.rows())
        say("\n" + columns(summary.output_table(surrogate, args.statistics)))
    elif kind == "mesh":
        from ..meshes.read import read_mesh

        facts = summary.mesh_facts(read_mesh(args.file))
        say(f"{args.file}: a mesh")
        _say_facts(facts)
    elif kind == "study":
        from ..studies import read_study

        model = read_study(args.file).model
        say(f"{args.file}: a study with {model.n_modes:,} modes and {model.n_outputs:,} outputs")
        _say_facts(summary.model_facts(model))
        say("\n" + columns(summary.centre_table(model)))
    else:
        say(repr(load(args.file)))
