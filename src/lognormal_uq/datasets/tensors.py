"""A dataset for torch's `DataLoader`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

Sample = tuple[torch.Tensor, ...]


class TorchDataset(torch.utils.data.Dataset[Sample]):
    """Item i is a tuple with row i of each variable; float64 unless `dtype` says otherwise.

    It holds no HDF5 handle and pickles as its path, so loader workers may fork or spawn.
    """

    def __init__(self, dataset: Any, variables: Sequence[str], dtype: torch.dtype | None) -> None:
        if missing := [name for name in variables if name not in dataset.variables]:
            raise ValueError(f"The dataset has no {missing}, only {dataset.variables}.")
        self._dataset, self._variables, self._dtype = dataset, variables, dtype

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Sample:
        rows = (self._dataset[name][index] for name in self._variables)
        return tuple(torch.tensor(values, dtype=self._dtype) for values in rows)

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """Gather a whole batch at once; the loader prefers this to `__getitem__`."""
        return list(zip(*self[list(indices)], strict=True))
