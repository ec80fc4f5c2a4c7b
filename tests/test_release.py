import inspect
import re
import tomllib
from pathlib import Path

import pytest

import equichange as ec

ROOT = Path(__file__).parents[1]
NAMESPACES = [ec.datasets, ec.get, ec.io, ec.pl, ec.pp, ec.tl]
PUBLIC = {f"{space.__name__}.{name}": getattr(space, name) for space in NAMESPACES for name in space.__all__}


def test_one_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)[1] == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


@pytest.mark.parametrize("name", [*PUBLIC, "report"])
def test_every_parameter_is_described(name):
    function = PUBLIC.get(name, ec.report)
    headings = re.findall(r"^(\w[\w, ]*)\n    \S", inspect.getdoc(function), re.MULTILINE)
    assert set(inspect.signature(function).parameters) <= {word for line in headings for word in line.split(", ")}
