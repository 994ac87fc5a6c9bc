"""Named dimensions, as netCDF-4 lays them out in HDF5, so that xarray and ArviZ open our files."""

from __future__ import annotations

from typing import Any

import h5py
import numpy as np


def add_dimension(group: h5py.Group, name: str, labels: int | list[str] | np.ndarray) -> None:
    """Add a dimension with these labels, or one of this length that has none and takes no space."""
    if isinstance(labels, int):
        scale = group.create_dataset(name, (labels,), ">f4")
        scale.make_scale(f"This is a netCDF dimension but not a netCDF variable.{labels:10d}")
    else:
        dtype = h5py.string_dtype() if isinstance(labels, list) else None
        group.create_dataset(name, data=np.array(labels, dtype=dtype)).make_scale(name)


def add_variable(
    group: h5py.Group, name: str, dimensions: tuple[str, ...], **options: Any
) -> h5py.Dataset:
    """Add an array over dimensions of `group`; `options` are those of h5py's `create_dataset`."""
    shape = tuple(len(group[dimension]) for dimension in dimensions)
    variable = group.create_dataset(name, shape, **options)
    for axis, dimension in zip(variable.dims, dimensions, strict=True):
        axis.attach_scale(group[dimension])
    return variable
