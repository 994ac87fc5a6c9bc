"""Settings and fixtures that all tests share."""

from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def outside():
    """The folder of public test data, which is not part of the project."""
    folder = ROOT.parent / "shared" / "outside"
    if not folder.is_dir():
        pytest.skip(f"the public test data are not at {folder}")
    return folder
