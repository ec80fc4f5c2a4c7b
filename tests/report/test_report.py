import logging
import re
import stat

import anndata as ad
import numpy as np
import openpyxl
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from support import fit, fitted_studies, make_study, make_table, refused

import equichange as ec
from equichange._report import figures, html, page_tables, workbook
from equichange._report.content import collect
from equichange._report.page_contents import Contents
from equichange._runner.registry import methods

LABELS = ["=1+1", "SEPT2", "<b>", "<r>x</r>", "00123", "http://a.b"]


def findings(adata, key):
    section = next(own for own in reversed(collect(adata, None, None).results) if own.key == key)
    return [f"{finding.headline} {finding.detail}" for _, finding in section.findings]


def page(adata, folder, **options):
    ec.report(adata, folder / "r.html", **options)
    return BeautifulSoup((folder / "r.html").read_text("utf-8"), "html.parser")


def sheets(adata, folder, **options):
    ec.report(adata, folder / "r.xlsx", **options)
    return pd.read_excel(folder / "r.xlsx", sheet_name=None, engine="openpyxl")


@pytest.fixture
def pair():
    """Two tables in which 12 genes go up in both, 5 down in both, 3 up and down, and 2 down and up."""
    sizes, rng = [12, 5, 3, 2, 78], np.random.default_rng(0)
    a, b = np.repeat([4, -4, 4, -4, 0], sizes), np.repeat([4, -4, -4, 4, 0], sizes)
    noise = np.resize([0.1, -0.1, 0, 0.02], 100), rng.uniform(-0.1, 0.1, 100)
    adata = ec.pp.combine({"=A1": make_table(a + noise[0]), "<i>b": make_table(b + noise[1])[:-4]})
    adata.var["name"] = [*LABELS, *(f"S{i}" for i in range(6, 100))]
    ec.tl.eci(adata, n_resamples=0, independent=True)
    return adata


def test_findings_count_the_true_genes(pair):
    (text,) = findings(pair, "eci")
    assert text.startswith("17 genes change in the same direction. 5 genes change in opposite directions.")
    assert "Both tested 96 genes. Up in both: 12; down in both: 5." in text
    assert "Up in =A1 and down in <i>b: 3; the reverse: 2." in text
    ec.tl.tost(pair, independent=True)
    assert findings(pair, "tost")[0].startswith("5 genes change differently.")
    ec.tl.replicability(pair, independent=True)
    assert "in at least 2 studies. Of 96 tested genes: 12 up, 5 down." in findings(pair, "replicability")[0]
    assert findings(pair[:, 22:], "eci")[0].startswith("No gene is shown to change in both.")


def test_workbook_has_the_getters_numbers_and_keeps_text(pair, tmp_path):
    book, table = sheets(pair, tmp_path, gene_symbols="name"), ec.get.eci(pair)
    assert (next(iter(book)), list(book)[-1]) == ("Summary", "Legend")
    assert list(book["eci"]["gene"]) == list(table["gene"])
    for ours, theirs in {"log_fc_=A1": "log_fc_a", "log_fc_<i>b": "log_fc_b", "padj": "padj"}.items():
        np.testing.assert_allclose(book["eci"][ours], table[theirs], rtol=1e-14)
    wide = book["de"].set_index("gene")
    for study, own in ec.get.de(pair).groupby("study"):
        np.testing.assert_allclose(wide.loc[own["gene"], f"log_fc_{study}"], own["log_fc"], rtol=1e-14)
    cells = [cell for sheet in openpyxl.load_workbook(tmp_path / "r.xlsx") for row in sheet for cell in row]
    assert not [cell for cell in cells if cell.data_type == "f" or cell.hyperlink]
    assert {*LABELS, "=A1"} <= {cell.value for cell in cells if cell.data_type == "s"}


def test_workbook_keeps_within_excels_limits(pair, tmp_path, monkeypatch):
    for key in ("Legend", "a[1]:" + "x" * 40, "A[1]:" + "x" * 41):
        ec.tl.eci(pair, n_resamples=0, key_added=key)
    ec.tl.enrich(pair, {"set": pair.var_names[:12]}, method="ora")
    monkeypatch.setattr(workbook, "_SHEET_ROWS", 60)
    monkeypatch.setattr(workbook, "_CELL_LENGTH", 20)
    book = sheets(pair, tmp_path)
    assert sum(len(own) for own in book.values() if "eci" in own) == 4 * 100
    assert sorted(";".join(book["enrich"].filter(like="genes").iloc[0]).split(";")) == sorted(pair.var_names[:12])
    monkeypatch.setattr(workbook, "MAX_CELLS", 1000)
    with pytest.raises(ValueError, match="the limit is 1,000"):
        ec.report(pair, tmp_path / "r.xlsx")


def test_every_result_is_described(every_result):
    adata, report = every_result, collect(every_result, None, None)
    makers = {name for name in ec.tl.__all__ if name not in ("score", "de_ratios")}
    reported = [method for method in methods().values() if method.report_order is not None]
    assert {method.name for method in reported} == makers | {"similarity"}
    assert {own.key for own in report.results} == set(adata.uns) - {"combine"}
    cells = ec.datasets.simulate_screen(n_perturbations=3, n_genes=100, n_controls=300)
    screen = collect(ec.tl.screen(cells, "target", control="non-targeting", copy=True), None, None)
    sections = (*report.results, *report.studies, *screen.results, *screen.studies)
    assert {method.chapter.title for method in reported} <= {own.title for own in sections}
    for section in sections:
        assert not section.problem
        assert not [column.name for sheet in section.sheets for column in sheet.columns if not column.meaning]
    assert not re.search(r"\bnan\b|None|[{}]", report.methods + "".join(own.caveat for own in report.results))
    assert "(Smyth 2004)" in report.methods
    assert "margin=1.0" in next(own for own in report.results if own.key == "tost").calls[0]


def test_cell_types_without_a_result_are_named():
    adata = make_study(n_genes=40, n_case=5, n_control=5)
    adata.obs["type"] = ["NK", "T", "T", "B", "B"] * 2
    report = collect(fit(adata, groupby="type"), None, None)
    assert [own.split(":")[0] for own in report.cautions] == ["There is no result for NK"]
    assert ({label for label, _ in report.results[-1].findings}, report.results[-1].parts_are) == ({"B", "T"}, "groups")


@pytest.mark.parametrize(("lowest", "extrapolated"), [(25, False), (450, True)])
def test_a_point_of_departure_says_if_it_is_extrapolated(lowest, extrapolated):
    dose = np.repeat([0, lowest, 600, 800, 1000], 4)
    values = 8 + dose[:, None] / 1000 + np.random.default_rng(0).normal(0, 0.15, (20, 30))
    adata = ad.AnnData(values, obs=pd.DataFrame({"dose": dose, "plate": list("ab") * 10}).rename(index=str))
    ec.tl.benchmark_dose(adata, "dose", block="plate")
    ec.tl.point_of_departure(adata, {"all": adata.var_names}, n_resamples=10)
    report = collect(adata, None, None)
    assert ("extrapolated" in report.results[0].findings[0][1].headline) == extrapolated
    assert report.methods.index("allowing for plate") < report.methods.index("AICc") < report.methods.index("active")


def test_page_keeps_labels_as_text_and_leaves_no_trace(pair, tmp_path):
    keys = list(pair.uns)
    soup = page(pair[:, :30], tmp_path, title="<u>mine", gene_symbols="name")
    assert [own["id"] for own in soup.select("main > section")][:2] == ["findings", "studies"]
    assert not soup.select("b, i, u, r")
    assert soup.h1.text == "<u>mine"
    assert "<i>b" in soup.select_one("#findings").text
    assert len(soup.select("#result-1 [data-figure]")) == 1
    assert {own.get("src", own.get("href"))[:1] for own in soup.select("[src], [href]")} == {"#"}
    assert list(pair.uns) == keys


def test_outdated_and_unknown_results_are_named(tmp_path, caplog):
    adata = fitted_studies(n_genes=60)
    ec.tl.eci(adata, n_resamples=0)
    fit(adata, covariates="age")
    adata.uns["later"] = {"params": {"kind": "novel", "format_version": 2}}
    with caplog.at_level(logging.WARNING):
        soup = page(adata, tmp_path)
    outdated, unknown = (own.text for own in soup.select("#findings .warning"))
    assert "Run tl.eci again" in outdated
    assert "'novel'" in unknown
    assert not soup.select("#result-1 table")
    assert "cannot show 'eci'" in caplog.text
    assert "eci" not in sheets(adata, tmp_path)


def test_a_missing_figure_is_explained(tmp_path):
    adata = ec.pp.combine({"a": pd.DataFrame({"gene": list("abcd"), "pval": [1e-5, 0.2, 0.6, 0.9]})})
    assert "No figure for a. A volcano plot needs log_fc" in page(adata, tmp_path).text


def test_figures_tell_shrunken_fold_changes_from_plain_ones(pair):
    plain, shrunken = (own.drop(columns="study") for _, own in ec.get.de(pair).dropna(subset="pval").groupby("study"))
    tables = {"a": ec.io.read_de(shrunken), "b": plain}
    tables["a"].attrs["shrunken"] = True
    adata = ec.pp.combine(tables)
    ec.tl.eci(adata, n_resamples=0)
    contents = Contents(collect(adata, None, None), html.DATA_BYTES).packed()
    both = contents["figures"][0]["parts"][0]["chart"]
    assert (both["x"]["label"], both["y"]["label"]) == ("a: Shrunken log2 fold change", "b: log2 fold change")
    assert contents["views"][0]["chart"]["x"]["label"] == "log2 fold change (shrunken in a)"


def test_of_many_figures_the_most_notable_stay(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "MAX_PARTS", 1)
    assert "Of 2 such figures, the page has room for the 1 most notable." in page(pair, tmp_path).text


def test_a_page_keeps_to_its_room(tmp_path, monkeypatch):
    adata = fitted_studies(n_genes=3000)
    ec.tl.meta(adata)
    sizes = []
    for room in (60_000, 120_000):
        monkeypatch.setattr(html, "DATA_BYTES", room)
        assert "To keep this file small" in page(adata, tmp_path).text
        sizes.append((tmp_path / "r.html").stat().st_size)
    assert sizes[1] - sizes[0] == pytest.approx(60_000, rel=0.15)
    monkeypatch.setattr(html, "MAX_BYTES", sizes[1] - 30_000)
    page(adata, tmp_path)
    assert (tmp_path / "r.html").stat().st_size == pytest.approx(html.MAX_BYTES, abs=5000)


def test_decisions_and_opposing_studies_are_told():
    studies = {name: make_study(8, 8, seed=seed) for seed, name in enumerate("abcd")}
    studies["d"].obs["group"] = studies["d"].obs["group"].to_numpy()[::-1]
    studies["a"].X[0] += np.random.default_rng(0).normal(0, 8, 200)
    adata = fit(ec.pp.combine(studies))
    ec.tl.replicability(adata)
    ec.tl.holdout(adata)
    report = collect(adata, None, None)
    assert report.cautions[0].startswith("The changes of d oppose")
    assert "3 of 4 studies agree with the rest. d goes the opposite way." in findings(adata, "holdout")[0]
    assert any(note.startswith("Down-weighted") and note.endswith("(a).") for note in report.studies[0].notes)
    assert report.studies[0].caveat == "“Up” means higher where group is “case” than where it is “control”."


def test_tables_that_do_not_fit_keep_each_studys_best_rows(pair, tmp_path, monkeypatch):
    monkeypatch.setattr(page_tables, "MAX_ROWS", 8)
    section = page(pair, tmp_path).select("main > section")[-2]
    assert "the first 8 of its 196 rows" in section.text
    shown = [[cell.text for cell in row.select("td")[:2]] for row in section.select("tbody tr")]
    assert shown == ec.get.de(pair).groupby("study").head(4)[["study", "gene"]].to_numpy().tolist()


def test_a_failure_keeps_the_old_file(pair, tmp_path, monkeypatch):
    path = tmp_path / "r.xlsx"
    ec.report(pair, path, title="Old")
    old = path.read_bytes()
    path.chmod(0o640)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(workbook, "_wide", interrupt)
        with pytest.raises(KeyboardInterrupt):
            ec.report(pair, path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)
    ec.report(pair, path)
    assert (path.read_bytes() != old, stat.S_IMODE(path.stat().st_mode)) == (True, 0o640)


def test_bad_input(pair, tmp_path):
    with refused(pair, "must end in .html or .xlsx"):
        ec.report(pair, tmp_path / "r.pdf")
    with refused(pair, "no folder", FileNotFoundError):
        ec.report(pair, tmp_path / "nowhere" / "r.html")
    with refused(pair, "must name a column of `var`"):
        ec.report(pair, tmp_path / "r.html", gene_symbols="symbol")
    with pytest.raises(ValueError, match="no result to report"):
        ec.report(make_study(), tmp_path / "r.html")
    assert not list(tmp_path.iterdir())


def test_ids_get_their_symbols_and_the_data_stays_as_it_was(tmp_path):
    ids = ["ENSG00000141510", "ENSG00000186092", "ENSG00000169083"]
    table = make_table(np.linspace(-1, 1, 100))
    table["gene"] = [*ids, *(f"ENSG{number:011}" for number in range(97))]
    adata = ec.pp.combine({"a": table}, complete=True)
    symbols = sheets(adata, tmp_path)["de"].set_index("gene")["symbol"]
    assert symbols[ids].tolist() == ["TP53", "OR4F5", "AR"]
    assert "symbol" not in adata.var
