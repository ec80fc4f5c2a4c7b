"""Each option gives what the argument of its name does."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from support import fit, make_study

import equichange as ec


def assert_same(sheet, table, columns):
    table = table.set_index("gene").loc[sheet["gene"]]
    for ours, theirs in columns.items():
        np.testing.assert_allclose(sheet[ours], table[theirs], rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        (
            "--condition arm --contrast 'x=(a 1 + b)/2 - c' --hidden 1",
            {"condition": "arm", "contrast": {"x": "(a 1 + b)/2 - c"}, "hidden": 1},
        ),
        (
            "--formula '~ group * age' --contrast x=age --scale log",
            {"formula": "~ group * age", "contrast": {"x": "age"}, "scale": "log"},
        ),
    ],
)
def test_contrasts_and_formulas(run, book, options, arguments):
    adata = make_study(6, 6, n_genes=80)
    adata.obs["arm"] = ["a 1", "b", "c"] * 4
    adata.write_h5ad("m.h5ad")
    assert run(f"run m.h5ad {options} -o r.xlsx")[0] == 0
    ec.tl.de(adata, **arguments)
    assert_same(book()["de"], ec.get.de(adata), {"log_fc": "log_fc", "pval": "pval"})
    methods = book()["Summary"].set_index("Section").loc["Methods", "Text"]
    assert f"the contrast “{arguments['contrast']['x']}”" in methods
    assert ("Hidden factors" in methods) == ("hidden" in arguments)


def test_studies_of_one_fit_get_the_f_test(run, book):
    adata = make_study(6, 6, n_genes=80)
    adata.obs["arm"] = np.repeat(["a", "b", "c"], 4)
    adata.write_h5ad("m.h5ad")
    assert run("run m.h5ad --condition arm --control c -o r.xlsx")[0] == 0
    ec.tl.de(adata, "arm", control="c")
    ec.tl.ftest(adata)
    assert_same(book()["ftest"], ec.get.ftest(adata), {"f": "f"})


def test_a_file_per_study_with_a_gene_map(run, book):
    first, second = (make_study(n_genes=60, seed=seed) for seed in (0, 1))
    first.write_h5ad("first.h5ad")
    expected = fit(ec.pp.combine({"first": first, "second": second}))
    second.var_names = "old_" + second.var_names
    second.write_h5ad("second.h5ad")
    pd.DataFrame({"old": second.var_names, "new": first.var_names}).to_csv("map.csv", index=False)
    assert run("run first.h5ad second.h5ad --gene-map map.csv --condition group --case case -o r.xlsx")[0] == 0
    ec.tl.eci(expected, n_resamples=0)
    assert_same(book()["eci"], ec.get.eci(expected), {"log_fc_second": "log_fc_b", "padj": "padj"})


def test_transcripts_are_summed_to_genes(run, book):
    adata = make_study(n_genes=120, counts=True)
    adata.to_df().T.to_csv("m.csv")
    adata.obs.to_csv("s.csv")
    genes = [f"gene{number // 2}" for number in range(adata.n_vars)]
    pd.DataFrame({"transcript": adata.var_names, "gene": genes}).to_csv("map.csv", index=False)
    assert run("run m.csv --samples s.csv --tx2gene map.csv --condition group --case case -o r.xlsx")[0] == 0
    summed = fit(ad.AnnData(adata.to_df().T.groupby(genes).sum().T, obs=adata.obs))
    assert_same(book()["de"], ec.get.de(summed), {"log_fc": "log_fc"})


def test_counts_in_raw(run, book):
    cells = ec.datasets.simulate_cohorts(n_donors=3, n_genes=100, cell_types=["T cell"])
    cells = cells[cells.obs["study"] == cells.obs["study"].iloc[0]].copy()
    control = cells.obs["condition"].iloc[0]
    expected = ec.pp.pseudobulk(cells, ["donor", "condition"])
    ec.tl.de(expected, "condition", control=control, donor="donor")
    cells.raw = cells.copy()
    cells.X = cells.X.astype(float)
    sc.pp.log1p(cells)
    cells.write_h5ad("cells.h5ad")
    line = f"run cells.h5ad --pseudobulk donor --condition condition --control {control} -o r.xlsx"
    assert "--use-raw" in run(line)[1][0]
    assert run(f"{line} --use-raw")[0] == 0
    assert_same(book()["de"], ec.get.de(expected), {"log_fc": "log_fc", "pval": "pval"})


def test_screen(run, book):
    cells = ec.datasets.simulate_screen(n_perturbations=3, n_genes=100, n_controls=300)
    cells.write_h5ad("cells.h5ad")
    design = "--perturbation target --control non-targeting"
    assert run(f"screen cells.h5ad {design} --guide guide --block lane -o r.xlsx")[0] == 0
    ec.tl.screen(cells, "target", control="non-targeting", guide="guide", block="lane")
    ec.tl.impact(cells)
    np.testing.assert_allclose(book()["impact"]["impact"], ec.get.impact(cells)["impact"])
    assert len(book()["de guides"]) == len(ec.get.guides(cells))
    assert "equichange run --pseudobulk" in run(f"screen cells.h5ad {design} --block guide -o r.xlsx")[1][0]
    assert "equichange screen" in run("run cells.h5ad --condition target --control non-targeting -o r.xlsx")[1][0]


def test_dose(run, book, tmp_path):
    adata = ec.datasets.simulate_dose_response(60)
    adata.to_df().T.to_csv("m.csv")
    adata.obs.to_csv("s.csv", index_label="sample")
    (tmp_path / "sets.gmt").write_text("\t".join(["half", "", *adata.var_names[:30]]))
    assert run("dose m.csv --samples s.csv --dose dose --bmr 2 --gene-sets sets.gmt --ec50 -o r.xlsx")[0] == 0
    ec.tl.benchmark_dose(adata, "dose", bmr=2)
    sheet = book()["benchmark_dose"].set_index("gene")
    np.testing.assert_allclose(sheet["bmd"], ec.get.benchmark_dose(adata).set_index("gene")["bmd"][sheet.index], 1e-3)
    assert {"dose_response", "point_of_departure"} <= set(book())


def test_warnings_of_the_tools_are_worded_for_the_command(run):
    adata = ec.datasets.simulate_dose_response(100)
    adata.X[0] += np.random.default_rng(0).normal(0, 2, adata.n_vars)
    adata.write_h5ad("m.h5ad")
    (note,) = run("dose m.h5ad --dose dose -o r.xlsx")[1]
    assert note.endswith("See the report's table of studies.")
    assert "equichange run" in run("report m.h5ad -o r.xlsx")[1][0]
