"""The manual's study files are valid, and it lists every key."""

import re
import tomllib
from pathlib import Path

from lognormal_uq.studies import schema

ROOT = Path(__file__).parents[2]


def blocks(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return [tomllib.loads(block) for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL)]


def test_the_tutorial_shows_the_example():
    assert blocks("tutorial.md") == [tomllib.loads((ROOT / "data/aquifer/study.toml").read_text())]


def test_the_reference_is_valid_and_complete():
    smallest, *parts = blocks("study-file.md")
    for part in parts:
        schema.StudyFile.model_validate(smallest | part)
    words = set(re.findall(r"\w+", (ROOT / "docs/study-file.md").read_text(encoding="utf-8")))
    assert {key for table in schema.Section.__subclasses__() for key in table.model_fields} <= words
