"""A p-value must test its own fold change against zero, and a table must hold one comparison."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats
from support import by_gene, fit, make_study, refused, saved_and_read

import equichange as ec
from equichange.io import read_de

N = 400


def wald(seed=0):
    """A table of DESeq2 in which the first quarter of the genes change."""
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.1, 0.4, N)
    log_fc = np.where(np.arange(N) < N // 4, 1.5 * (-1) ** np.arange(N), 0) + se * rng.normal(size=N)
    columns = {"baseMean": 100.0, "log2FoldChange": log_fc, "lfcSE": se, "stat": log_fc / se}
    return pd.DataFrame(columns | {"pvalue": 2 * stats.norm.sf(np.abs(log_fc / se))}, [f"g{i}" for i in range(N)])


def limma(seed=0, df=8):
    table = wald(seed)
    columns = {"ID": table.index, "logFC": table["log2FoldChange"], "AveExpr": 7.0, "t": table["stat"]}
    return pd.DataFrame(columns | {"P.Value": 2 * stats.t.sf(table["stat"].abs(), df)}).reset_index(drop=True)


def other_test(name):
    """The same estimates, with the statistic and p-value of another hypothesis."""
    table = wald()
    size, se, z, other = table["log2FoldChange"].abs(), table["lfcSE"], table["stat"], wald(1)["stat"].to_numpy()[::-1]
    beyond, within = np.maximum(size - 0.5, 0) / se, np.maximum(1 - size, 0) / se
    stat, pval = {
        "no change": (within, stats.norm.sf((1 - size) / se)),
        "other term": (other**2, stats.chi2.sf(other**2, 1)),
        "joint": (z**2 + other**2, stats.chi2.sf(z**2 + other**2, 2)),
        "one-sided": (z, stats.norm.sf(z)),
        "old threshold": (np.sign(z) * beyond, 2 * stats.norm.sf(beyond)),
        "new threshold": (z, stats.norm.sf((size - 0.1) / se) + stats.norm.sf((size + 0.1) / se)),
        "adjusted": (z, stats.false_discovery_control(table["pvalue"])),
    }[name]
    return table.assign(stat=stat, pvalue=pval)


def shrunken(table):
    kept = 0.3 / (0.3 + table["lfcSE"] ** 2)
    return table.assign(log2FoldChange=table["log2FoldChange"] * kept, lfcSE=table["lfcSE"] * np.sqrt(kept))


@pytest.mark.parametrize("dropped", [[], ["stat"]])
@pytest.mark.parametrize(
    "name", ["no change", "other term", "joint", "one-sided", "old threshold", "new threshold", "adjusted"]
)
def test_other_hypotheses_are_replaced_by_the_wald_test(name, dropped, caplog):
    saved = other_test(name).drop(columns=dropped)
    saved.loc["g7", "pvalue"] = np.nan
    table = read_de(saved)
    assert_allclose(table["pval"], wald()["pvalue"].mask(saved["pvalue"].isna()))
    assert np.isinf(table["df"]).all()
    assert "replaced by the test of log_fc / se" in caplog.text


@pytest.mark.parametrize("name", ["no change", "other term", "joint"])
def test_other_hypotheses_without_a_standard_error_are_refused(name):
    with pytest.raises(ValueError, match="genes without a change are significant too"):
        read_de(other_test(name)[["log2FoldChange", "pvalue"]])


def test_a_joint_test_beside_shrunken_fold_changes_calls_no_false_genes():
    table = read_de(shrunken(other_test("joint")).drop(columns="stat"))
    assert (table["pval"] >= wald()["pvalue"].to_numpy()).all()
    assert (table["pval"][: N // 4] < 0.01).mean() > 0.8


def test_a_prior_that_shrinks_significant_genes_to_nearly_zero_is_no_other_test():
    z = wald()["stat"].where(np.arange(N) < 60, np.random.default_rng(0).normal(0, 1.7, N))
    kept = np.where(z.abs() > 4.5, 1, 1e-3)
    saved = wald().assign(log2FoldChange=z * kept / 4, lfcSE=np.sqrt(kept) / 4, pvalue=2 * stats.norm.sf(z.abs()))
    for columns in (["lfcSE"], []):
        assert_array_equal(read_de(saved[["log2FoldChange", *columns, "pvalue"]])["pval"], saved["pvalue"])


def test_shrunken_fold_changes_serve_for_directions_only(tmp_path):
    plain, adata = (ec.pp.combine({"a": form(wald()), "b": wald(1)}) for form in (read_de, shrunken))
    adata = saved_and_read(adata, tmp_path)
    calls = [by_gene(ec.get.eci(ec.tl.eci(own, copy=True, independent=True)))["call"] for own in (plain, adata)]
    assert_array_equal(*calls)
    for method, options in (("tost", {"margin": 1}), ("eci", {"min_ratio": 0.5}), ("power", {"n_samples": 8})):
        with refused(adata, "sizes of the fold changes, and those of study 'a' are shrunken"):
            getattr(ec.tl, method)(adata, **options)


def test_shrunken_fold_changes_of_another_coefficient_are_refused():
    saved = shrunken(wald())
    for log_fc in (-saved["log2FoldChange"], saved["log2FoldChange"].to_numpy()[::-1]):
        with pytest.raises(ValueError, match=r"signs .* disagree"):
            read_de(saved.assign(log2FoldChange=log_fc))
    with pytest.raises(ValueError, match="often has the other sign"):
        read_de(limma().assign(logFC=limma()["logFC"].to_numpy()[::-1]))


@pytest.mark.parametrize("df", [4, np.inf])
@pytest.mark.parametrize("decimals", [1, 2, 10])
def test_sound_tables_keep_their_pvalues(df, decimals, caplog):
    saved = wald().assign(pvalue=2 * stats.t.sf(wald()["stat"].abs(), df))
    table = read_de(saved.round({"log2FoldChange": decimals, "lfcSE": decimals + 1, "stat": decimals + 1}))
    assert_array_equal(table["pval"], saved["pvalue"])
    assert_allclose(table["df"], df, rtol=0.02)
    assert not caplog.records


@pytest.mark.parametrize("name", ["PValue", "-log10(p)", "neg_log10_pval", "log10p"])
def test_fold_changes_and_pvalues_alone_reach_the_eci(name):
    def reduced(table):
        logs = np.log10(table["pvalue"])
        values = {"PValue": table["pvalue"], "log10p": logs}.get(name, -logs)
        return pd.DataFrame({"logFC": table["log2FoldChange"], name: values})

    table = read_de(reduced(wald()))
    assert_allclose(table[["se", "pval"]], wald()[["lfcSE", "pvalue"]])
    assert table["se_derived"].all()
    results = [
        ec.get.eci(ec.tl.eci(ec.pp.combine({"a": form(wald()), "b": form(wald(1))}), copy=True))
        for form in (reduced, read_de)
    ]
    assert_frame_equal(*(by_gene(result)[["eci", "pval", "call"]] for result in results))


def test_a_pvalue_rounded_to_zero_claims_no_more_than_the_others():
    table = read_de(wald()[["log2FoldChange", "pvalue"]].round({"pvalue": 4}))
    assert (table["se"] > 0.9 * wald()["lfcSE"].to_numpy())[: N // 4].all()


@pytest.mark.parametrize(("level", "df"), [(0.95, np.inf), (0.95, 4), (0.9, 10)])
def test_intervals(level, df):
    log_fc, se = wald()["log2FoldChange"], wald()["lfcSE"]
    half = stats.t.ppf((1 + level) / 2, df) * se
    saved = pd.DataFrame({"log2FC": log_fc, "CI.L": log_fc - half, "CI.R": log_fc + half})
    table = read_de(saved.assign(pvalue=2 * stats.t.sf((log_fc / se).abs(), df)))
    assert_allclose(table["se"], se, rtol=1e-4)
    assert_allclose(1 / table["df"], 1 / df, atol=1e-3)
    assert table["se_derived"].all()
    if level == 0.95:
        assert_allclose(read_de(saved.assign(df=df))["se"], se)


def test_sleuth_and_msstats():
    table = wald()
    columns = {"target_id": table.index, "pval": table["pvalue"], "b": table["log2FoldChange"], "se_b": table["lfcSE"]}
    sleuth = read_de(pd.DataFrame(columns).reset_index(drop=True).assign(mean_obs=5.0))
    assert sleuth.attrs["tool"] == "sleuth"
    assert_allclose(sleuth[["log_fc", "se"]] * np.log(2), table[["log2FoldChange", "lfcSE"]])

    df = 3.0 + np.arange(N) % 9
    columns = {"Protein": table.index, "Label": "B-A", "log2FC": table["log2FoldChange"], "SE": table["lfcSE"]}
    columns |= {"Tvalue": table["stat"], "DF": df, "pvalue": 2 * stats.t.sf(table["stat"].abs(), df), "issue": None}
    saved = pd.DataFrame(columns).reset_index(drop=True)
    msstats = read_de(saved, group="B-A")
    assert_array_equal(msstats[["gene", "se", "df", "pval"]], saved[["Protein", "SE", "DF", "pvalue"]])


def test_pertpys_simple_tests_are_tests_of_cells():
    names = {"ID": "variable", "logFC": "log_fc", "P.Value": "p_value", "t": "statistic"}
    saved = limma(df=900).assign(t=lambda table: -table["t"]).rename(columns=names).drop(columns="AveExpr")
    table = read_de(saved.assign(comparison="case_vs_control"))
    assert table.attrs["cells_as_replicates"]
    assert table["se"].isna().all()
    assert_array_equal(table["stat"], -saved["statistic"])


def test_cuffdiff(tmp_path):
    table = wald()
    columns = {"test_id": table.index, "gene_id": table.index, "gene": table.index.str.upper(), "locus": "chr1"}
    columns |= {"": table["stat"].astype(str) + "-300", "status": np.where(np.arange(N) % 2, "NOTEST", "OK")}
    saved = pd.DataFrame(columns | {"log2(fold_change)": table["log2FoldChange"], "p_value": table["pvalue"]})

    def read(frame):
        frame.to_csv(tmp_path / "gene_exp.diff", sep="\t", index=False)
        return read_de(tmp_path / "gene_exp.diff")

    assert read(saved)["gene"][0] == "G0"
    assert_array_equal(read(saved)[["log_fc", "pval"]].isna().all(axis=1), saved["status"] != "OK")
    partly_named = saved.assign(gene=saved["gene"].mask(np.arange(N) < 100, "-"))
    for frame in (partly_named, saved.assign(gene="-")):
        assert_array_equal(read(frame)["gene"], table.index)
    # These numbers mean other loci in the next assembly.
    assert len(read(partly_named.assign(gene_id="XLOC_" + saved["gene_id"]))) == N - 100


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (limma().assign(logFC=lambda table: 300 * table["logFC"]), "not log2 values.*Take logs"),
        (limma().assign(AveExpr=np.geomspace(1, 500, N)), "mean values reach 500"),
        (limma().rename(columns={"logFC": "g1_g2.log2foldchange", "P.Value": "g1_g2.p-value"}), "Atlas.*adjusted"),
        (wald().add_suffix(".x").join(wald(1).add_suffix(".y")), "side by side.*'pval': 'pvalue.x'"),
        (wald().add_prefix("KO_"), "'log_fc': 'KO_log2FoldChange', 'pval': 'KO_pvalue'"),
        (make_study().to_df().T, "looks like a matrix.*read_matrix"),
    ],
)
def test_tables_that_cannot_serve(saved, message):
    with pytest.raises(ValueError, match=message):
        ec.pp.combine({"a": saved})


def test_a_low_cut_on_widely_spread_fold_changes_is_seen():
    saved = wald().assign(log2FoldChange=np.random.default_rng(0).laplace(0, 0.8, N), pvalue=0.9).drop(columns="stat")
    saved = saved.rename(columns={"log2FoldChange": "avg_log2FC"}).drop(columns=["lfcSE", "baseMean"])
    ec.pp.combine({"a": saved}, allow_cells=True)
    ec.pp.combine({"a": saved.assign(avg_log2FC=saved["avg_log2FC"].mask(np.arange(N) < 50, 2e-16))}, allow_cells=True)
    with pytest.raises(ValueError, match="looks filtered"):
        ec.pp.combine({"a": saved[saved["avg_log2FC"].abs() > 0.1]}, allow_cells=True)


@pytest.mark.parametrize("column", ["assay", "Label", "coef", "whatever"])
def test_stacked_comparisons_need_a_group(column):
    stacked = pd.concat([limma().assign(**{column: "x"}), limma(1)[50:].assign(**{column: "y"})], ignore_index=True)
    stacked = stacked.assign(direction=np.where(stacked["t"] > 0, "up", "down")).sort_values("P.Value")
    with pytest.raises(ValueError, match=f"2 comparisons, by '{column}':.*`group=`"):
        read_de(stacked)
    assert_frame_equal(by_gene(read_de(stacked, group="x")), by_gene(read_de(limma())))
    assert len(read_de(stacked, columns={"group": None})) == len(stacked)


def test_probes_of_one_gene_are_not_comparisons():
    saved = limma().assign(symbol=[f"G{i // 2}" for i in range(N)], chromosome=np.arange(N) // 200)
    assert len(read_de(saved.assign(kind=["a", "b"] * (N // 2)), gene="symbol")) == N
    saved["direction"] = np.where(saved["t"] > 0, "up", "down")
    assert len(read_de(saved.drop(columns="ID"))) == N


def test_cell_types_are_kept_as_groups():
    def dreamlet(seed):
        tables = {"B": limma(seed, df=6), "T": limma(seed + 1, df=20)[:300]}
        return pd.concat([own.assign(assay=name, number=ord(name)) for name, own in tables.items()], ignore_index=True)

    table = read_de(dreamlet(0), groupby="assay")
    assert_allclose(table.groupby("group")["df"].median(), [6, 20], rtol=1e-6)
    together = ec.tl.eci(ec.pp.combine({"a": table, "b": read_de(dreamlet(2), groupby="assay")}), copy=True)
    alone = ec.pp.combine({"a": read_de(dreamlet(0), group="T"), "b": read_de(dreamlet(2), group="T")})
    expected = by_gene(ec.get.eci(ec.tl.eci(alone, copy=True)))
    assert_frame_equal(by_gene(ec.get.eci(together)).loc["T"].loc[expected.index], expected)

    muscat = pd.concat([dreamlet(0).assign(coef="stim"), dreamlet(2).assign(coef="age")]).drop(columns="number")
    muscat = muscat.rename(columns={"assay": "cluster_id", "ID": "gene", "P.Value": "p_val"})
    with pytest.raises(ValueError, match="2 comparisons, by 'coef'"):
        read_de(muscat, groupby="cluster_id")
    assert_frame_equal(read_de(muscat, groupby="cluster_id", group="stim"), table)


def test_groups_keep_the_marks_of_their_table():
    stacked = pd.concat([shrunken(wald(seed)).assign(type=name) for seed, name in enumerate("BT")])
    adata = ec.pp.combine({"a": read_de(stacked, groupby="type")})
    with refused(adata, "are shrunken"):
        ec.tl.tost(adata, across="groups")


def test_own_results_with_groups(tmp_path):
    studies = {name: make_study(6, 6, seed=seed) for seed, name in enumerate("ab")}
    for study in studies.values():
        study.obs["type"] = ["B", "T"] * 6
    saved = ec.get.de(fit(ec.pp.combine(studies), groupby="type"))
    saved.to_csv(tmp_path / "de.csv")
    tables = {"a": read_de(tmp_path / "de.csv", group="a", groupby="group"), "b": saved[saved["study"] == "b"]}
    assert_frame_equal(by_gene(ec.get.de(ec.pp.combine(tables))), by_gene(saved))


def test_gene_sets_on_fold_changes_that_are_rounded_to_zero():
    adata = ec.pp.combine({name: wald(seed).round({"log2FoldChange": 0}) for seed, name in enumerate("ab")})
    ec.tl.eci(adata, independent=True)
    result = ec.get.eci(adata)
    assert (result["eci"] == 0).mean() > 0.5
    for seed in range(3):
        ec.tl.enrich(adata, {"top": result.nlargest(10, "eci")["gene"]}, method="ecea", min_size=5, rng=seed)
        assert ec.get.enrich(adata)["call"].tolist() == ["equivalent"]
