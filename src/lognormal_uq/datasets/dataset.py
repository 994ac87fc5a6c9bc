"""Reading a dataset."""

from __future__ import annotations

import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from ..core.arrays import Array, count
from ..storage import StrPath, open_checked, read_state
from ..stored_model import model_from_state

if TYPE_CHECKING:
    from ..surrogate import Surrogate
    from .tensors import TorchDataset

_VARIABLES = ("y", "observations", "noisy_observations", "jacobians", "log_coefficient", "solution")


def _mapped(path: Path, variable: h5py.Dataset) -> Array:
    """Return the array without reading it, unless a tool such as h5repack has chunked it."""
    if (offset := variable.id.get_offset()) is None:
        return variable[...]
    return np.asarray(np.memmap(path, variable.dtype, "r", offset, variable.shape))


class Dataset:
    """A finished file of `write_dataset`. `dataset["y"]` is a read-only array mapped from disk.

    names, seed: of the outputs, and of the random stream.
    source: "solver" or "surrogate"; `surrogate_error` is the latter's held-out error, else None.
    noise: the `noise_std` or `noise_covariance` argument for `invert`, as a dict; empty if none.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).resolve()
        with open_checked(path, "dataset") as file:
            if (written := file["n_written"][()]) != (wanted := file.attrs["n_samples"]):
                raise ValueError(
                    f"{path} is unfinished, with {written:,} of {wanted:,} samples; "
                    "repeat the call or command that was writing it."
                )
            self._arrays = {k: _mapped(self.path, file[k]) for k in _VARIABLES if k in file}
            self._identity: str = file.attrs["identity"]
            self.names: list[str] = file["output"].asstr()[...].tolist()
            self.seed, self.source = int(file.attrs["seed"]), str(file.attrs["source"])
            self.surrogate_error: float | None = file.attrs.get("surrogate_error")
            self.noise = {k: file[k][...] for k in ("noise_std", "noise_covariance") if k in file}

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Dataset, (self.path,)

    def __len__(self) -> int:
        return len(self["y"])

    @property
    def variables(self) -> list[str]:
        """The names of the arrays in the file."""
        return list(self._arrays)

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            raise KeyError(f"{self.path.name} has no variable {name!r}, only {self.variables}.")
        return self._arrays[name]

    @cached_property
    def model(self) -> Any:
        """The `ResponseMap` or `Surrogate` that made the samples, rebuilt from the file."""
        with open_checked(self.path, "dataset") as file:
            if file.attrs["identity"] != self._identity:
                raise ValueError(
                    f"{self.path} has been replaced by another dataset; load it again."
                )
            return model_from_state(read_state(file["model"]))

    def torch(self, *variables: str, dtype: Any = None) -> TorchDataset:
        """Return a torch `Dataset` of tuples of these variables, by default y and observations."""
        from .tensors import TorchDataset

        return TorchDataset(self, variables or ("y", "observations"), dtype)

    def fit(self, n_samples: int | None = None, **options: Any) -> Surrogate:
        """Fit a surrogate to the first `n_samples` (None: all), with their Jacobians if stored.

        `options` are those of `fit_samples`. No equation is solved.
        """
        from ..surrogate import fit_samples

        n = len(self) if n_samples is None else count(n_samples, "n_samples")
        if n > len(self):
            raise ValueError(f"n_samples={n} exceeds the dataset's {len(self)} samples.")
        if self.source == "surrogate":
            warnings.warn(
                "These samples come from a surrogate, so the fit's report leaves out that "
                f"surrogate's own error, {self.surrogate_error:.1e}.",
                RuntimeWarning,
                stacklevel=2,
            )
        else:
            model = self.model
            options = {"model": model, "b": model.kl_modes.b, "groups": model.groups} | options
        jacobians = self["jacobians"][:n] if "jacobians" in self._arrays else None
        options = {"names": self.names} | options
        return fit_samples(self["y"][:n], self["observations"][:n], jacobians, **options)

    def __repr__(self) -> str:
        error = "" if self.surrogate_error is None else f" (error {self.surrogate_error:.1e})"
        head = (
            f"{self.path.name}: {len(self):,} samples of the {self.source}{error}, seed {self.seed}"
        )
        return "\n".join([head, *(f"  {k:<19}{v.shape}" for k, v in self._arrays.items())])
