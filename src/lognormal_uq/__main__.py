"""`python -m lognormal_uq` is the `lognormal-uq` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
