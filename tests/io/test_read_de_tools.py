"""Columns that would mislead: adjusted p-values, placeholders, and tests of cells."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import equichange as ec

GENES = [f"g{i}" for i in range(80)]
LOG_FC = np.random.default_rng(0).normal(0, 0.5, 80)
PVAL = 2 * stats.norm.sf(np.abs(LOG_FC) / 0.3)


@pytest.mark.parametrize("name", ["human_padj", "KO.vs.WT.FDR", "p.adjust", "q (liver)", "p_BH", "Corrected p-value"])
@pytest.mark.parametrize("meaning", ["pval", "log10_pval"])
def test_adjusted_pvalues_are_refused_under_any_such_name(name, meaning):
    table = pd.DataFrame({"gene": GENES, "lfc": LOG_FC, name: PVAL})
    with pytest.raises(ValueError, match="adjusted p-values"):
        ec.io.read_de(table, columns={meaning: name})


@pytest.mark.parametrize("name", ["unadjusted_p", "p (not adjusted)", "uncorrected p", "tumour_vs_adjacent_p", "BHK_p"])
def test_raw_pvalues_with_similar_names(name):
    table = pd.DataFrame({"gene": GENES, "lfc": LOG_FC, name: PVAL})
    np.testing.assert_array_equal(ec.io.read_de(table, columns={"pval": name})["pval"], PVAL)


def test_an_untested_protein_has_no_adjusted_pvalue():
    table = pd.DataFrame({"Protein": GENES, "Label": "B-A", "log2FC": LOG_FC, "SE": 0.3, "pvalue": PVAL})
    table["adj.pvalue"] = stats.false_discovery_control(PVAL)
    table.loc[:3, ["log2FC", "SE", "pvalue", "adj.pvalue"]] = np.inf, np.nan, np.nan, 0
    assert ec.io.read_de(table)["padj"].isna().tolist() == [True] * 4 + [False] * 76


@pytest.mark.parametrize(
    ("tool", "columns"),
    [
        ("presto", {"feature": GENES, "avgExpr": 1.0, "logFC": LOG_FC, "auc": 0.5, "pval": PVAL}),
        ("presto", {"feature": GENES, "logFC": LOG_FC, "pval": PVAL, "pct_in": 40, "pct_out": 30}),
        ("MAST", {"primerid": GENES, "logFC": LOG_FC, "pvalue": PVAL}),
        ("scran", {"gene": GENES, "p.value": PVAL, "summary.logFC": LOG_FC}),
        ("Libra", {"gene": GENES, "avg_logFC": LOG_FC, "p_val": PVAL, "de_family": "singlecell"}),
    ],
)
def test_tests_of_cells_need_permission(tool, columns):
    table = ec.io.read_de(pd.DataFrame(columns))
    assert table.attrs == {"tool": tool, "cells_as_replicates": True}
    assert table["se"].isna().all()
    with pytest.raises(ValueError, match=f"'a' comes from {tool}.*pseudobulk.*allow_cells=True"):
        ec.pp.combine({"a": table})
    assert ec.pp.combine({"a": table}, allow_cells=True).n_vars == 80


def test_the_cells_of_a_screen_are_replicates(tmp_path, caplog):
    table = pd.DataFrame({"response_id": GENES, "grna_target": "KO1", "p_value": PVAL, "log_2_fold_change": LOG_FC})
    pd.concat([table, table.head(3).assign(grna_target="KO2")]).to_csv(tmp_path / "screen.csv", index=False)
    table = ec.io.read_de(tmp_path / "screen.csv", group="KO1")
    assert table.attrs == {"tool": "sceptre", "cells_as_replicates": True}
    assert table["se"].isna().all()
    assert list(ec.pp.combine({"a": table}).var_names) == GENES
    assert not caplog.text


def test_libra_writes_log2_under_the_name_of_seurat_3():
    table = pd.DataFrame({"gene": GENES, "avg_logFC": LOG_FC, "p_val": PVAL, "de_family": "pseudobulk"})
    table = ec.io.read_de(table)
    assert table.attrs == {"tool": "Libra", "cells_as_replicates": False}
    np.testing.assert_allclose(table[["log_fc", "se"]], np.column_stack([LOG_FC, np.full(80, 0.3)]))
