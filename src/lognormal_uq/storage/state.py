"""A `State` in an HDF5 group: dicts are groups, arrays and lists datasets, scalars attributes."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from typing import Any

import h5py
import numpy as np

from ..core.arrays import State
from ..core.memory import require_memory


def _plain(key: str, value: Any) -> Any:
    """Return `value` in the form in which it is read back, refusing what is not plain data."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict | str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return [str(item) for item in value]
    raise TypeError(
        f"{key!r} is {value!r:.60}, which cannot be stored; a state holds only dicts, "
        "numeric arrays, numbers, strings and lists of strings."
    )


def write_state(group: h5py.Group, state: State) -> None:
    """Write `state` into `group`. Arrays carry a checksum that HDF5 verifies on reading."""
    for key, item in state.items():
        value = _plain(key, item)
        if isinstance(value, dict):
            write_state(group.create_group(key, track_order=True), value)
        elif isinstance(value, np.ndarray):
            group.create_dataset(key, data=value, fletcher32=value.ndim > 0 and value.size > 0)
        elif isinstance(value, list):
            group.create_dataset(key, data=np.array(value, dtype=h5py.string_dtype()))
        else:
            group.attrs[key] = value


def read_state(group: h5py.Group, skip: Collection[str] = ()) -> State:
    """Return what `write_state` wrote into `group`, without the top-level keys in `skip`."""
    state: State = {}
    for key, value in group.attrs.items():
        if key not in skip:
            state[key] = value.item() if isinstance(value, np.generic) else value
    for key in group:
        if key in skip:
            continue
        item = group[key]
        if isinstance(item, h5py.Group):
            state[key] = read_state(item)
        elif h5py.check_string_dtype(item.dtype):
            state[key] = item.asstr()[...].tolist()
        else:
            require_memory(item.nbytes, f"Reading {item.name}", "use a machine with more memory")
            state[key] = item[...]
    return state


def fingerprint(state: State) -> str:
    """Return a SHA-256 digest of the content, whatever its key order or memory layout."""
    digest = hashlib.sha256()
    for key in sorted(state):
        value = _plain(key, state[key])
        if isinstance(value, np.ndarray):
            digest.update(repr((key, value.dtype.str, value.shape)).encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).data)
        else:
            content = {fingerprint(value)} if isinstance(value, dict) else value
            digest.update(repr((key, content)).encode())
    return digest.hexdigest()
