"""The example of docs/contributing.md: a new comparison needs its folder and its public names, and nothing else."""

import re
import sys
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import test_common
from recipes import EFFECT, SETS, ready
from support import make_table

import equichange as ec
from equichange import _methods
from equichange._command import main
from equichange._runner.registry import methods

PAGE = Path(__file__).parents[1] / "docs" / "contributing.md"
# A block of code whose first line names its file.
FILES = dict(re.findall(r"```\w+\n# (\S+\.(?:py|toml))\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
COMMON = [test for test in vars(test_common).values() if hasattr(test, "applies_to")]


@pytest.fixture(scope="module")
def method(tmp_path_factory):
    root = tmp_path_factory.mktemp("source")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_methods, "__path__", [*_methods.__path__, str(root / "_methods")])
        for name, code in FILES.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(code, "utf-8")
        for module, name in ((ec.tl, "tl.py"), (ec.get, "get.py")):
            names = {"__package__": "equichange"}
            exec(FILES[name], names)
            patch.setattr(module, "both", names["both"], raising=False)
            patch.setattr(module, "__all__", [*module.__all__, "both"])
        methods.cache_clear()
        yield methods()["both"]
    methods.cache_clear()
    for name in [name for name in sys.modules if name.startswith("equichange._methods.both")]:
        del sys.modules[name]


def test_the_example_touches_only_its_folder_and_the_public_names():
    assert {name for name in FILES if not name.startswith("_methods/both/")} == {"tl.py", "get.py"}


def test_it_passes_the_common_test(method, tmp_path, caplog):
    applying = [test for test in COMMON if test.applies_to(method)]
    assert len(applying) > 10
    for test in applying:
        caplog.clear()
        with pytest.MonkeyPatch.context() as monkeypatch:
            fixtures = {"method": method, "tmp_path": tmp_path, "caplog": caplog, "monkeypatch": monkeypatch}
            test(*(fixtures[name] for name in signature(test).parameters))


def test_signatures_gene_sets_and_plots_take_it(method):
    adata = ec.tl.both(ready(method), copy=True)
    called = ec.get.both(adata).query("call == 'equivalent'")["gene"]
    assert len(called) > 15
    assert set(ec.get.signature(adata, key="both").query("source == 'equivalent'")["target"]) == set(called)
    for test in ("auto", "ora"):
        ec.tl.enrich(adata, SETS, key="both", method=test)
        assert ec.get.enrich(adata)["call"].tolist() == ["equivalent", "none"]
    rows = ec.pl.heatmap(adata, n_genes=3, key="both", show=False).get_yticklabels()
    assert [label.get_text() for label in rows] == called[:3].tolist()


def test_the_command_runs_it_and_the_report_describes_it(method, tmp_path):
    paths = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
    for seed, path in enumerate(paths):
        make_table(EFFECT, rng=np.random.default_rng(seed)).to_csv(path, index=False)
    assert main(["compare", *paths, "-o", str(tmp_path / "r.xlsx")]) == 0
    book = pd.read_excel(tmp_path / "r.xlsx", sheet_name=None, engine="openpyxl")
    assert (book["both"]["call"] == "equivalent").sum() >= 25
    assert book["Summary"]["Text"].str.contains("genes change in both").any()
    assert book["Legend"].query("Sheet == 'both'")["Meaning"].notna().all()
