"""Creating and opening this library's HDF5 files.

HDF5 is not crash-safe, so a file is written beside its target and renamed once it is on disk.
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import h5py
import numpy as np

from .. import __version__
from .locks import StrPath, exclusive

FORMAT_VERSION = 1


@cache
def _versions() -> str:
    from importlib.metadata import version

    others = (f"{name} {version(name)}" for name in ("numpy", "scipy", "numba", "scikit-fem"))
    return ", ".join([f"lognormal-uq {__version__}", *others, f"h5py {h5py.__version__}"])


def partial_path(path: StrPath) -> Path:
    """Return where unfinished work on `path` is kept."""
    target = Path(path).resolve()
    return target.with_name(target.name + ".partial")


def publish(source: Path, target: Path) -> None:
    """Rename `source`, whose content is on disk, so that the new name survives a power cut."""
    os.replace(source, target)
    if sys.platform != "win32":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def create(path: StrPath, kind: str) -> Iterator[h5py.File]:
    """Yield a new HDF5 file that replaces `path` if the block succeeds, and else leaves no trace.

    The root attributes `kind`, `format_version` and `versions` are taken. The file is put together
    in memory, because the HDF5 library crashes when a disk fills up under it.
    """
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.writing")
    with exclusive(path):
        image = io.BytesIO()
        with h5py.File(image, "w", libver=("v110", "v110"), track_order=True) as file:
            file.attrs.update(kind=kind, format_version=FORMAT_VERSION, versions=_versions())
            yield file
        draft.unlink(missing_ok=True)
        try:
            with open(draft, "xb") as stream:
                stream.write(image.getbuffer())
                stream.flush()
                os.fsync(stream.fileno())
            publish(draft, target)
        finally:
            draft.unlink(missing_ok=True)


def _check_header(file: h5py.File, path: StrPath, kind: str | None) -> None:
    found, version = file.attrs.get("kind"), file.attrs.get("format_version")
    if not isinstance(found, str) or not isinstance(version, np.integer):
        raise ValueError(
            f"{path} is an HDF5 file, but not one of lognormal_uq: "
            "it has no `kind` and `format_version` attributes."
        )
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has the newer format version {version}, and lognormal_uq {__version__} "
            f"reads up to {FORMAT_VERSION}; upgrade lognormal-uq."
        )
    if kind not in (None, found):
        raise ValueError(f"{path} holds a {found}, not a {kind}.")


@contextmanager
def open_checked(path: StrPath, kind: str | None) -> Iterator[h5py.File]:
    """Yield the file for reading, if it is a whole file of this `kind` (None: of any kind).

    Missing or unreadable content that the block runs into is reported as damage.
    """
    if not os.path.exists(path) and partial_path(path).exists():
        raise ValueError(
            f"{path} is unfinished; repeat the call or command that was writing it, "
            f"which continues from {partial_path(path).name}."
        )
    if os.path.isdir(path):
        raise ValueError(f"{path} is a folder, not a file of lognormal_uq.")
    open(path, "rb").close()  # the usual errors for a missing or forbidden file
    if not h5py.is_hdf5(path):
        raise ValueError(f"{path} is not a file of lognormal_uq: it is empty or not HDF5.")
    try:
        with h5py.File(path, "r") as file:
            _check_header(file, path, kind)
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise ValueError(
            f"{path} is truncated or damaged ({error}); restore it from a copy, or write it again."
        ) from error


def kind_of(path: StrPath) -> str:
    """Return what the file holds: "surrogate", "dataset" or "posterior"."""
    with open_checked(path, None) as file:
        return str(file.attrs["kind"])
