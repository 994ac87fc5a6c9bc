"""What `dataset`, `invert` and `serve` read: a model, and tables with a row for each output."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-")
NAME = {"name": ("name", "sensor", "output", "id", "well")}
STD = {"std": ("noise_std", "std", "sd", "sigma", "noise")}


def add_model(parser: argparse.ArgumentParser) -> None:
    """Add the positional `model` and --solver, for `read_model`."""
    parser.add_argument("model", type=Path, help="a study (.toml), a checkpoint or a dataset")
    parser.add_argument(
        "--solver", action="store_true", help="use a checkpoint's solver, not its surrogate"
    )


def read_model(args: argparse.Namespace) -> Any:
    """Return the `ResponseMap` of a study, a checkpoint's `Surrogate`, or a dataset's model."""
    from ..loading import load
    from ..stored_model import source_of

    if args.model.suffix.lower() == ".toml":
        from ..studies import read_study

        return read_study(args.model).model
    model = load(args.model)
    if source_of(model) is None:
        model = model.model
    if args.solver and source_of(model) == "surrogate":
        model = model.model
    if model is None:
        raise ValueError(f"{args.model} holds no solver: it was made from a plain function.")
    return model


def output_names(table: Any, model: Any) -> list[str]:
    """Return a table's column of names, each of which must be an output of the model."""
    from ..studies.tables import as_name

    known = {as_name(name): name for name in model.names}
    names = table.text("name", unique=True)
    for row, name in enumerate(names):
        if name not in known:
            raise ValueError(
                f"{table.where(row, 'name')}: the model has no output {name!r}; "
                f"its outputs are {', '.join(model.names):.600}."
            )
    return [known[name] for name in names]
