"""What the numbers of each tool's table mean."""

import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats
from support import FIXTURES, external

from equichange.io import read_de

FROM_R = FIXTURES / "de_tables"
NUMERIC = ["log_fc", "se", "stat", "df", "pval", "padj", "mean_expr"]


def from_r(name):
    return read_de(FROM_R / f"{name}.csv"), pd.read_csv(FROM_R / f"{name}.csv")


@pytest.fixture
def deseq():
    rng = np.random.default_rng(0)
    log_fc, se = rng.normal(size=60), rng.uniform(0.2, 0.6, 60)
    pval = 2 * stats.norm.sf(np.abs(log_fc / se))
    columns = {"baseMean": rng.uniform(5, 500, 60), "log2FoldChange": log_fc, "lfcSE": se, "stat": log_fc / se}
    columns |= {"pvalue": pval, "padj": stats.false_discovery_control(pval)}
    return pd.DataFrame(columns, index=[f"g{i}" for i in range(60)])


def test_layout_and_missing_values(deseq):
    deseq.loc["g1", ["pvalue", "padj"]] = np.nan
    deseq.loc["g2", "padj"] = np.nan
    deseq.loc["g3", "lfcSE"] = 0
    before = deseq.copy()
    table = read_de(deseq)
    assert_frame_equal(deseq, before)
    assert list(table) == ["gene", *NUMERIC, "se_derived"]
    assert isinstance(table.index, pd.RangeIndex)
    assert (table[NUMERIC].dtypes == "float64").all()
    assert table.attrs == {"tool": "DESeq2", "cells_as_replicates": False}
    assert_array_equal(table[["log_fc", "stat", "pval", "padj", "mean_expr"]], deseq.iloc[:, [1, 3, 4, 5, 0]])
    assert table["se"].isna().tolist() == [i == 3 for i in range(60)]
    assert np.isinf(table["df"]).all()
    assert not table["se_derived"].any()


def test_limma_standard_errors_and_each_genes_df():
    table, saved = from_r("limma")
    assert table.attrs["tool"] == "limma"
    assert saved["true.df"].nunique() == 3
    assert_allclose(table["se"], saved["true.se"], rtol=1e-8)
    assert_allclose(table["df"], saved["true.df"], rtol=1e-4)
    assert table["se_derived"].all()


@pytest.mark.parametrize("df", [3.4, 12, 60])
def test_df_survives_geo2r_rounding(df):
    t = np.random.default_rng(0).normal(0, 2, 2000)
    pval = [float(f"{p:.2e}") for p in 2 * stats.t.sf(np.abs(t), df)]
    saved = {"ID": [f"{i}_at" for i in range(2000)], "adj.P.Val": 1.0, "P.Value": pval, "t": t.round(2)}
    table = read_de(pd.DataFrame({**saved, "logFC": (t / 4).round(3)}))
    assert table.attrs["tool"] == "GEO2R"
    assert_allclose(table["df"], df, rtol=0.03)


def test_edger_f_becomes_a_signed_t():
    table, saved = from_r("edger_ql")
    assert table.attrs["tool"] == "edgeR"
    assert_allclose(table["stat"], np.sign(saved["logFC"]) * np.sqrt(saved["F"]))
    assert_allclose(table["df"], saved["true.df"], rtol=1e-4)


@pytest.mark.parametrize(("name", "tolerance"), [("edger_lrt", 0.05), ("edger_exact", 0.1)])
def test_edger_standard_errors_are_near_walds(name, tolerance):
    table, saved = from_r(name)
    assert np.isinf(table["df"]).all()
    clear = table["pval"] < 0.5
    assert_allclose(table["se"][clear], saved["true.se"][clear], rtol=tolerance)


@pytest.mark.parametrize("name", ["limma_treat", "edger_treat", "limma_f"])
def test_other_tests_keep_their_pvalues_and_give_no_standard_error(name):
    table, saved = from_r(name)
    assert_allclose(table["pval"], saved.filter(regex="P.?Value").iloc[:, 0])
    assert table[["se", "df"]].isna().all(axis=None)


def test_likelihood_ratio_of_one_coefficient(deseq):
    wald = deseq["stat"].to_numpy()
    deseq["stat"] = 0.97 * wald**2
    deseq["pvalue"] = stats.chi2.sf(deseq["stat"], 1)
    table = read_de(deseq)
    assert_allclose(table["stat"], np.sqrt(0.97) * wald)
    assert_array_equal(table[["se", "pval"]], deseq[["lfcSE", "pvalue"]])


def test_joint_test_does_not_vouch_for_one_fold_change(deseq, caplog):
    wald = deseq["pvalue"].to_numpy()
    deseq["stat"] = deseq["stat"] ** 2 + 30
    deseq["pvalue"] = stats.chi2.sf(deseq["stat"], 3)
    table = read_de(deseq)
    assert "several coefficients" in caplog.text
    assert_allclose(table["pval"], wald)
    assert table["padj"].isna().all()
    assert_array_equal(read_de(deseq, columns={"log_fc": None})["pval"], deseq["pvalue"])
    with pytest.raises(ValueError, match="not that of one coefficient"):
        read_de(deseq.drop(columns="lfcSE"))


@pytest.mark.parametrize("dropped", [[], ["stat"]])
def test_shrunken_fold_changes(deseq, dropped, caplog):
    wald = deseq["stat"].to_numpy()
    kept = 0.5 / (0.5 + deseq["lfcSE"] ** 2)
    deseq["log2FoldChange"] *= kept
    deseq["lfcSE"] *= np.sqrt(kept)
    table = read_de(deseq.drop(columns=dropped))
    assert "lfcShrink" in caplog.text
    assert table.attrs["shrunken"]
    assert_allclose(table["stat"], wald)
    assert_array_equal(table["pval"], deseq["pvalue"])
    with pytest.raises(ValueError, match="Raw p-values are missing"):
        read_de(deseq.drop(columns=["stat", "pvalue"]))


def test_zero_pvalues_and_zero_effects_stay_finite():
    saved = {"logFC": [9, 0, 1, -1.0], "logCPM": 1, "LR": [4000, 0, 4, 9], "PValue": [0, 1, 0.0455, 0.0027]}
    table = read_de(pd.DataFrame(saved, index=list("ABCD")))
    assert_allclose(table["stat"], [4000**0.5, 0, 2, -3])
    assert_allclose(table["se"], [9 / 4000**0.5, np.nan, 0.5, 1 / 3])
    assert table["se_derived"].tolist() == [True, False, True, True]


def test_only_increases_or_negated_fold_changes(deseq):
    up = deseq[deseq["stat"] > 0]
    assert_array_equal(read_de(up)["stat"], up["stat"])
    assert_array_equal(read_de(deseq.assign(log2FoldChange=-deseq["log2FoldChange"]))["stat"], -deseq["stat"])


@pytest.mark.parametrize(("column", "expected"), [("avg_logFC", 1), ("avg_log2FC", np.log(2))])
def test_seurat(column, expected, caplog):
    saved = {"p_val": [0, 0.1], column: np.log(2), "pct.1": 1, "pct.2": 1, "cluster": [0, 1], "gene": "CCL2"}
    markers = pd.DataFrame(saved, index=["CCL2", "CCL21"])
    table = read_de(markers, group=1)
    assert table[["gene", "log_fc", "pval"]].to_numpy().tolist() == [["CCL2", expected, 0.1]]
    assert table.attrs == {"tool": "Seurat", "cells_as_replicates": True}
    assert "cells as replicates" in caplog.text
    with pytest.raises(ValueError, match="2 comparisons, by 'cluster': '0', '1'"):
        read_de(markers)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ["t-test", "wilcoxon"])
def test_scanpy(method):
    import scanpy as sc

    values = np.log1p(np.random.default_rng(0).poisson(3, (40, 30)).astype(float))
    cells = sc.AnnData(values, obs={"kind": pd.Categorical(["x", "y"] * 20)})
    sc.tl.rank_genes_groups(cells, "kind", method=method)
    table, one = (read_de(sc.get.rank_genes_groups_df(cells, None), group="y"), sc.get.rank_genes_groups_df(cells, "y"))
    assert_frame_equal(table, read_de(one))
    assert table.attrs["cells_as_replicates"]
    assert_array_equal(table[["log_fc", "stat", "pval"]], one[["logfoldchanges", "scores", "pvals"]])
    assert table["se"].isna().all()


def test_pertpy(deseq):
    names = {"log2FoldChange": "log_fc", "pvalue": "p_value", "padj": "adj_p_value"}
    saved = deseq.rename(columns=names).reset_index(names="variable").assign(contrast=None)
    assert read_de(saved).attrs["tool"] == "pertpy"
    assert_frame_equal(read_de(saved), read_de(deseq))
    linear = saved.rename(columns={"lfcSE": "sd", "stat": "t_value"})
    linear["p_value"] = 2 * stats.t.sf(linear["t_value"].abs(), 8)
    with pytest.raises(ValueError, match="units of its input"):
        read_de(linear)
    assert_array_equal(read_de(linear, columns={"log_fc": "log_fc"})["log_fc"], linear["log_fc"])
    table = read_de(linear, columns={"ln_fc": "log_fc"})
    assert_allclose(table[["log_fc", "se"]] * np.log(2), linear[["log_fc", "sd"]])
    assert_allclose(table["df"], 8, rtol=1e-6)


def test_plain_frames():
    table = read_de(pd.DataFrame({"gene": ["A", "A"], "pval": [0.1, 1]}))
    assert table[["gene", "pval"]].to_numpy().tolist() == [["A", 0.1], ["A", 1]]
    assert table[NUMERIC].drop(columns="pval").isna().all(axis=None)
    effects = pd.DataFrame({"log_fc": [1, -3], "se": [0.5, 1]}, index=["A", "B"])
    assert_allclose(read_de(effects)["pval"], 2 * stats.norm.sf([2, 3]))
    assert_allclose(read_de(effects.assign(df=4))["pval"], 2 * stats.t.sf([2, 3], 4))
    assert_allclose(read_de(effects.assign(pval=2 * stats.t.sf([2, 3], 4)))["df"], 4)


def test_columns_map_anything_else():
    saved = pd.DataFrame({"note": ["x", "y"], "who": ["A", "B"], "FC": [4, -2], "prob": [0.1, 0.2]})
    table = read_de(saved, gene="who", columns={"fold_change": "FC", "pval": "prob"})
    assert table[["gene", "log_fc", "pval"]].to_numpy().tolist() == [["A", 2, 0.1], ["B", -1, 0.2]]
    assert_frame_equal(read_de(saved, columns={"who": "gene", "FC": "fold_change", "prob": "pval"}), table)


def test_own_output_passes_silently(deseq, caplog, tmp_path):
    markers = pd.DataFrame({"p_val": [0, 0.1], "avg_logFC": 1.0}, index=["2-Sep", "B"])
    for table in (read_de(deseq), from_r("limma")[0], from_r("limma_treat")[0], read_de(markers)):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            again = read_de(table)
        assert not caplog.records
        assert again.attrs == table.attrs
        assert_frame_equal(again, table, check_exact=True)
        again.loc[0, "pval"] = 2
        assert table.loc[0, "pval"] <= 1
        with pytest.raises(ValueError, match="between 0 and 1"):
            read_de(again)
        table.to_csv(tmp_path / "table.csv")
        assert_frame_equal(read_de(tmp_path / "table.csv"), table, check_exact=True)


def test_studies_and_groups(tmp_path):
    numbers = pd.DataFrame(np.random.default_rng(0).uniform(size=(8, 7)), columns=NUMERIC)
    labels = {"study": np.repeat(["a", "b"], 4), "group": ["T", "T", "a", "a"] * 2, "gene": ["X", "Y"] * 4}
    saved = pd.DataFrame(labels).join(numbers)
    saved.to_csv(path := tmp_path / "de.csv")
    assert_array_equal(read_de(path, group=("b", "a"))[NUMERIC], numbers[6:])
    assert_array_equal(read_de(saved[:4], group="a")[NUMERIC], numbers[2:4])
    for group in (None, "b", "c"):
        with pytest.raises(ValueError, match=r"\('a', 'T'\), \('a', 'a'\), \('b', 'T'\)"):
            read_de(path, group=group)


def test_a_group_column_that_only_annotates(deseq):
    assert len(read_de(deseq.assign(group=np.where(deseq["stat"] > 0, "up", "down")))) == 60
    with pytest.raises(ValueError, match="2 comparisons"):
        read_de(pd.concat([deseq.assign(group="x"), deseq.assign(group="y")]))


def test_which_column_names_the_genes():
    def genes(index, gene=None, **columns):
        return read_de(pd.DataFrame({"pval": 0.5, **columns}, index=index), gene=gene)["gene"].tolist()

    assert genes([7157, 672]) == ["7157", "672"]
    assert genes([2, 1], symbol=["nan", "na"]) == ["nan", "na"]
    assert genes(["p1", "p2"], symbol=["A", None]) == ["p1", "p2"]
    assert genes(["p1", "p2"], "Symbol", symbol=["A", None]) == ["A"]
    assert genes([0, 1], entrez=[7157, np.nan]) == ["7157"]
    with pytest.raises(ValueError, match="No column names the genes"):
        genes([2, 1])


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda t: t.assign(pvalue=-np.log10(t["pvalue"])), {}, "'pvalue', but a p-value lies between"),
        (lambda t: t.assign(pvalue=np.nan), {}, "has no p-values"),
        (lambda t: t.assign(lfcSE=-1), {}, "not negative"),
        (lambda t: t[["log2FoldChange", "padj"]], {}, "'padj' is adjusted"),
        (lambda t: t.assign(**{"pvalue.1": 0.5}), {}, "Several columns could be 'pval'"),
        (lambda t: t[:0], {}, "no rows"),
        (lambda t: t, {"columns": {"pval": "padj"}}, "adjusted p-values"),
        (lambda t: t, {"columns": {"pval": "prob"}}, "no column 'prob'"),
        (lambda t: t, {"columns": {"prob": "pvalue"}}, "must map"),
        (lambda t: t, {"group": "x"}, "Leave out `group`"),
        (lambda t: t, {"sheet": "x"}, "no sheets"),
    ],
)
def test_errors(deseq, change, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_de(change(deseq), **arguments)


@pytest.mark.parametrize(
    ("name", "arguments", "tool", "gene", "log_fc"),
    [
        ("deseq2_tsv_named_xls.xls", {}, "DESeq2", "gene0", 0.185266),
        ("deseq2_writecsv.csv", {}, "DESeq2", "NM_022873", -0.618136),
        ("deseq2_writetable_short_header.tsv", {}, "DESeq2", "ENSG00000103034", 5.4055),
        ("edger_qlf_toptags.csv", {}, "edgeR", "ENSG00000120129", -3.693006),
        ("geo2r_GSE116280.top.table.tsv", {"gene": "GENE_SYMBOL"}, "GEO2R", "FRMPD2", 0.225),
        ("kang2018_tableS1.xlsx", {"sheet": "nk"}, "DESeq2", "ENSG00000172183", 3.591095),
        ("limma_semicolon_decimal_comma.csv2", {}, "limma", "204667_at", -3.038344),
        ("limma_voom_writecsv.csv", {}, "limma", "ENSG00000120129", -3.511693),
        ("pydeseq2_results.csv", {}, "DESeq2", "ENSMUSG00000000001", 0.239703),
        ("scanpy_rank_genes_groups_df.csv", {}, "scanpy", "CD74", np.nan),
        ("seurat_v3_findallmarkers.csv", {"group": 0}, "Seurat", "CCL2", 2.977220 / np.log(2)),
    ],
)
def test_public_tables(name, arguments, tool, gene, log_fc):
    table = read_de(external(f"data/de_tables/{name}"), **arguments)
    assert (table.attrs["tool"], table["gene"][0]) == (tool, gene)
    assert_allclose(table["log_fc"][0], log_fc, rtol=1e-5)
    if tool not in ("scanpy", "Seurat"):
        tested = table[table["pval"] > 1e-200]
        assert_allclose(
            2 * stats.t.sf((tested["log_fc"] / tested["se"]).abs(), tested["df"]), tested["pval"], rtol=0.02
        )
