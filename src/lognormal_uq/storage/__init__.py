"""Safe HDF5 files: plain data, atomic writing, versions, one writer, and resumable work."""

from .files import FORMAT_VERSION, create, kind_of, open_checked, partial_path, publish
from .journal import Journal, OtherWorkError
from .locks import StrPath, exclusive
from .netcdf import add_dimension, add_variable
from .state import fingerprint, read_state, write_state

__all__ = [
    "FORMAT_VERSION",
    "Journal",
    "OtherWorkError",
    "StrPath",
    "add_dimension",
    "add_variable",
    "create",
    "exclusive",
    "fingerprint",
    "kind_of",
    "open_checked",
    "partial_path",
    "publish",
    "read_state",
    "write_state",
]
