"""The parts of the manual that its build may not be able to check, or that any new method changes."""

import runpy
from pathlib import Path

import pytest
from support import external

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def refreshed():
    return runpy.run_path(DOCS / "refresh.py")["refreshed"]


def test_the_table_of_what_works_with_what_is_current(refreshed):
    page = (DOCS / "choosing.md").read_text("utf-8")
    assert "|`tl.eci`|2|" in page
    assert refreshed(page) == page


def test_rna_against_protein_prints_what_the_guide_shows(refreshed):
    external("data/cptac")
    (section,) = [
        part for part in (DOCS / "guides/proteins.md").read_text("utf-8").split("\n## ") if "data/cptac" in part
    ]
    assert refreshed(section).split() == section.split()


def test_stale_output_is_replaced(refreshed):
    assert refreshed("```pycon\n>>> 1 + 1\n3\n```\n") == "```pycon\n>>> 1 + 1\n2\n```\n"
