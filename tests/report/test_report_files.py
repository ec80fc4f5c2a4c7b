"""A report replaces only an earlier report."""

import openpyxl
import pandas as pd
import pytest
from support import fit, make_study

import equichange as ec
from equichange._report.files import checked_path


@pytest.fixture(scope="module")
def adata():
    return fit(make_study(n_genes=30))


@pytest.mark.parametrize("name", ["samples.xlsx", "text.xlsx", "index.html", "notes.HTM"])
def test_other_files_are_kept(adata, tmp_path, name):
    path = tmp_path / name
    if name == "samples.xlsx":
        with pd.ExcelWriter(path) as book:
            for sheet in ("Summary", "Legend"):
                adata.obs.to_excel(book, sheet_name=sheet)
    else:
        path.write_text("<h1>Notes</h1> Written on 2026-01-01 by equichange 0.1.0")
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="not a report"):
        ec.report(adata, path)
    assert path.read_bytes() == before


def test_an_earlier_page_may_be_replaced(adata, tmp_path):
    ec.report(adata, tmp_path / "r.html")
    assert checked_path(tmp_path / "r.html") == tmp_path / "r.html"


def test_an_earlier_workbook_is_replaced_unless_it_has_gained_a_sheet(adata, tmp_path):
    path = tmp_path / "r.xlsx"
    ec.report(adata, path)
    ec.report(adata, path, title="Second")
    book = openpyxl.load_workbook(path)
    assert book["Summary"]["A2"].value == "Second"
    book.create_sheet("my notes")
    book.save(path)
    with pytest.raises(FileExistsError):
        ec.report(adata, path)
