"""Sample the posterior of the coefficient, given observations of a model's outputs.

The exit status is 3 if the draws should not be trusted, as when the chains have not mixed; the
result is written all the same.
"""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .console import say
from .fit import NOT_CONVERGED
from .options import add_csv_options, add_output, add_scheduler, check_output, executor
from .sources import MISSING, NAME, STD, add_model, output_names, read_model

_VALUE = {"value": ("value", "observed", "observation", "data", "head")}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_model(parser)
    add("data", type=Path, help="a CSV file (name, value, noise_std), or a dataset with --sample")
    add("--sample", type=int, metavar="I", help="invert this row of a dataset's noisy observations")
    noise = parser.add_mutually_exclusive_group()
    noise.add_argument("--noise-std", type=float, metavar="STD", help="one noise level for all")
    noise.add_argument(
        "--noise-covariance",
        type=Path,
        metavar="FILE",
        help="a CSV or .npy matrix, in the order of the data's rows unless it names its own",
    )
    add_output(parser, "the posterior, as netCDF", required=True)
    add("--plot", type=Path, metavar="FILE", help="also draw maps, fit and traces (.png, .pdf)")
    add("--vtu", type=Path, metavar="FILE", help="also write the maps of log a for ParaView")
    add("--draws", type=int, help="for each chain (default: 500, thinned if they mix slowly)")
    add("--chains", type=int, default=32, help="advanced together (default: 32)")
    add("--thin", type=int, default=1, help="moves for each draw (default: 1)")
    add("--max-steps", type=int, default=128, help="gradients for one move (default: 128)")
    add("--seed", type=int, default=0, help="fixes the draws (default: 0)")
    add("--surrogate-only", action="store_true", help="do not check proposals with the solver")
    add_csv_options(parser)
    add_scheduler(parser)


def _from_dataset(args: argparse.Namespace) -> tuple[list[str], Any, dict[str, Any]]:
    from ..datasets import Dataset

    dataset = Dataset(args.data)
    if not dataset.noise:
        raise ValueError(f"{args.data} has no noisy observations; write it with --noise-std.")
    if not 0 <= args.sample < len(dataset):
        raise ValueError(f"--sample {args.sample} must lie between 0 and {len(dataset) - 1}.")
    return dataset.names, dataset["noisy_observations"][args.sample], dataset.noise


def _from_table(args: argparse.Namespace, model: Any) -> tuple[list[str], Any, dict[str, Any]]:
    import h5py

    from ..studies.tables import read_table

    if h5py.is_hdf5(args.data):
        raise ValueError(f"{args.data} is an HDF5 file; add --sample to choose a dataset's row.")
    table = read_table(args.data, NAME | _VALUE, STD, encoding=args.encoding, decimal=args.decimal)
    noise = {"noise_std": table.numbers("std", missing=MISSING)[:, 0]} if "std" in table else {}
    return output_names(table, model), table.numbers("value", missing=MISSING)[:, 0], noise


def _covariance(args: argparse.Namespace, names: list[str]) -> Any:
    """Return the file's matrix in the order of `names`."""
    from ..studies.samples import read_samples

    path, n = args.noise_covariance, len(names)
    wanted = f"{path} must hold a {n} x {n} matrix of numbers, for the {n} rows of the data"
    try:
        matrix, labels = read_samples(path, n, args.encoding, args.decimal)
    except ValueError as error:
        raise ValueError(f"{wanted}. {error}") from None
    if len(matrix) != n or sorted(labels or names) != sorted(names):
        raise ValueError(f"{wanted}, and name either those rows or none.")
    order = [(labels or names).index(name) for name in names]
    return matrix[order][:, order]


def _observations(args: argparse.Namespace, model: Any) -> dict[str, Any]:
    """Return the data and noise arguments of `invert`."""
    import numpy as np

    names, values, noise = _from_table(args, model) if args.sample is None else _from_dataset(args)
    if args.noise_std is not None:
        noise = {"noise_std": np.full(len(names), args.noise_std)}
    elif args.noise_covariance is not None:
        noise = {"noise_covariance": _covariance(args, names)}
    if not noise:
        raise ValueError(f"{args.data} has no column noise_std; add one, or give --noise-std.")
    places = {name: i for i, name in enumerate(model.names)}
    if unknown := [name for name in names if name not in places]:
        raise ValueError(f"{args.data} observes {unknown[0]!r}, which the model does not compute.")
    rows, arguments = [places[name] for name in names], {}
    for key, given in ({"data": values} | noise).items():
        arguments[key] = np.full((model.n_outputs,) * given.ndim, np.nan)
        arguments[key][np.ix_(*[rows] * given.ndim)] = given
    return arguments


def _check_outputs(args: argparse.Namespace) -> list[Path]:
    outputs = [path for path in (args.output, args.plot, args.vtu) if path is not None]
    for path in outputs:
        check_output(
            path, args.overwrite, args.model, args.data, args.noise_covariance or args.data
        )
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise ValueError("--output, --plot and --vtu must be different files.")
    if args.plot is not None and args.plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"--plot {args.plot} must end in .png, .pdf or .svg.")
    return outputs


def run(args: argparse.Namespace) -> int:
    outputs = _check_outputs(args)

    from ..inversion import invert
    from ..storage import exclusive
    from ..studies.output import replacing

    model = read_model(args)
    if args.vtu is not None and not hasattr(getattr(model, "model", model), "kl_modes"):
        raise ValueError(f"{args.model} has no mesh to write; leave out --vtu.")
    with ExitStack() as stack:
        for path in outputs:  # finds an unwritable folder or another writer before the work
            stack.enter_context(exclusive(path))
        posterior = invert(
            model,
            **_observations(args, model),
            draws=args.draws,
            chains=args.chains,
            thin=args.thin,
            max_steps=args.max_steps,
            seed=args.seed,
            exact=not args.surrogate_only,
            executor=stack.enter_context(executor(args.scheduler)),
            progress=args.progress,
        )
        posterior.save(args.output)
        if args.plot is not None:
            from ..plots import posterior_figure

            with replacing(args.plot) as draft:
                posterior_figure(posterior).savefig(draft, format=args.plot.suffix[1:], dpi=150)
        if args.vtu is not None:
            from ..meshes.write import write_mesh

            maps = {"log_a_mean": posterior.log_coefficient_mean}
            maps["log_a_std"] = posterior.log_coefficient_std
            with replacing(args.vtu) as draft:
                write_mesh(draft, posterior.model.kl_modes.mesh, {}, maps)
    say(f"{posterior!r}\n\nWrote {', '.join(map(str, outputs))}")
    return NOT_CONVERGED if posterior.concerns else 0
