"""A small site, and a way to run the command in it."""

import pytest

from lognormal_uq.cli import main
from tests.sites import write_site


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a command line beside `site.toml`; return what it printed, or its error."""
    write_site(tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        capfd.readouterr()
        found = main(line.split())
        out, err = capfd.readouterr()
        assert found == status, err
        return err if status == 1 else out

    return run
