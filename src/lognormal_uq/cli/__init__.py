"""The `lognormal-uq` command.

A subcommand is a module with a docstring (its help), `configure(parser)` and `run(args)`. It only
parses, calls and reports, and it imports what it calls inside `run`, so that the command starts
at once.
"""

from .main import main

__all__ = ["main"]
