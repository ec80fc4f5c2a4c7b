"""Imported tables as studies."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import by_gene, external, fit, fitted_studies, make_study, make_table, refused, saved_and_read

import equichange as ec


@pytest.fixture(scope="module")
def fitted():
    return fitted_studies(n_genes=400)


@pytest.fixture
def tables(fitted):
    return {name: table.drop(columns="study") for name, table in ec.get.de(fitted).groupby("study")}


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_exported_results_give_the_same_answers(fitted, kind, tmp_path):
    ec.get.de(fitted).to_csv(tmp_path / "de.csv")
    adata = ec.pp.combine({name: ec.io.read_de(tmp_path / "de.csv", group=name) for name in "ab"})
    adata = saved_and_read(adata, tmp_path, kind)
    assert adata.n_obs == 0
    for method, options in (("eci", {}), ("tost", {"margin": 2}), ("replicability", {})):
        run, read = getattr(ec.tl, method), getattr(ec.get, method)
        expected = by_gene(read(run(fitted, copy=True, **options)))
        found = by_gene(read(run(adata, copy=True, independent=True, **options)))
        exact = expected.columns.drop(["ci_low", "ci_high"], errors="ignore")
        pd.testing.assert_frame_equal(found[exact], expected[exact])
        assert (found.filter(like="ci_") - expected.filter(like="ci_")).abs().mean().lt(0.05).all()
    ec.tl.eci(adata, independent=False)
    found = ec.get.eci(adata)
    # Each direction is a list by itself, adjusted over all genes.
    for listed in (found["eci"] > 0, found["eci"] < 0):
        adjusted = stats.false_discovery_control(found["pval"].where(listed, 1))
        np.testing.assert_allclose(found["padj"][listed], adjusted[listed])


def test_a_table_beside_samples(fitted, tables):
    adata = fit(ec.pp.combine({"a": make_study(n_genes=400), "b": tables["b"]}))
    ec.tl.eci(adata, ["a", "b"])
    expected = by_gene(ec.get.eci(ec.tl.eci(fitted, copy=True)))
    pd.testing.assert_frame_equal(by_gene(ec.get.eci(adata))[["eci", "pval"]], expected[["eci", "pval"]])
    with refused(adata, "imported tables lack"):
        ec.tl.eci(adata, method="bca")
    with refused(adata, "imported tables lack"):
        ec.tl.tost(adata, margin=1, method="published")


def test_a_method_names_the_column_that_it_lacks(tables):
    adata = ec.pp.combine({"a": tables["a"], "b": tables["b"][["gene", "pval"]]})
    with refused(adata, "`tl.eci` needs 'log_fc', 'se', which the table of study 'b' lacks"):
        ec.tl.eci(adata)
    with refused(adata, "needs 'log_fc', which"):
        ec.tl.replicability(adata)
    with refused(adata, "no samples"):
        fit(adata)
    np.testing.assert_allclose(by_gene(ec.get.de(adata)).loc["b", "padj"], by_gene(tables["b"])["padj"])


def test_missing_and_extreme_values(tables):
    table = by_gene(tables["a"])
    table.loc["g1", "pval"], table.loc["g2", "padj"], table.loc["g3", "pval"] = np.nan, np.nan, 0
    table.loc["g4", "se"], table.loc["g5", ["log_fc", "pval"]] = 0, (0, 1)
    adata = ec.pp.combine({"a": table, "b": tables["b"]})
    ec.tl.eci(adata)
    result = by_gene(ec.get.eci(adata))
    assert set(result.index[result["pval"].isna()]) == {"g1", "g4"}
    assert result.loc[["g1", "g4"], "status"].tolist() == ["only_b"] * 2
    assert result.loc["g5", ["eci", "call"]].tolist() == [0, "none"]
    assert np.isnan(by_gene(ec.get.de(adata)).loc[("a", "g2"), "padj"])
    assert np.isfinite(ec.pl.volcano(adata, "a", show=False).get_ylim()).all()


@pytest.mark.parametrize(
    ("rows", "sign"),
    [("padj < 0.05", "largest p-value"), ("abs(log_fc) > 0.25", "closer to 0 than 0.25"), ("log_fc > 0", "same sign")],
)
def test_filtered_tables(tables, rows, sign):
    studies = {"a": tables["a"].query(rows), "b": tables["b"]}
    with pytest.raises(ValueError, match=f"'a' looks filtered.*{sign}.*Export all.*complete=True"):
        ec.pp.combine(studies)
    assert ec.pp.combine(studies, complete=True).n_vars == 400


@pytest.mark.parametrize(
    "file", ["edger_qlf_toptags.csv", "deseq2_writetable_short_header.tsv", "geo2r_GSE116280.top.table.tsv"]
)
def test_real_top_tables_are_refused(file):
    table = ec.io.read_de(external(f"data/de_tables/{file}"))
    with pytest.raises(ValueError, match="looks filtered"):
        ec.pp.combine({"top": table})


def test_probes_of_a_table_are_chosen_without_their_pvalues():
    probes = make_table([3, 0.1, 1], mean_expr=[5, 9, 7], symbol=["A", "A", "B"])
    adata = ec.pp.combine({"a": probes}, gene_symbols="symbol", duplicates="max_mean")
    assert by_gene(ec.get.de(adata))["log_fc"].tolist() == [0.1, 1]
    with pytest.raises(ValueError, match="cannot be summed"):
        ec.pp.combine({"a": probes}, gene_symbols="symbol", duplicates="sum")
    with pytest.raises(ValueError, match="no mean expression"):
        ec.pp.combine({"a": probes.drop(columns="mean_expr")}, gene_symbols="symbol", duplicates="max_mean")


def test_pvalues_outside_the_unit_interval():
    with pytest.raises(ValueError, match=r"Study 'a'.*between 0 and 1"):
        ec.pp.combine({"a": make_table([1, 2], pval=[0.5, 1.5])})


def test_a_table_keeps_its_pvalues_beside_a_resampled_study(tables):
    adata = fit(ec.pp.combine({"a": make_study(n_genes=400), "b": tables["b"]}))
    ec.tl.rbm(adata, pool=True)
    ec.tl.eci(adata, de_key="rbm")
    expected = np.maximum(by_gene(ec.get.de(adata, key="rbm")).loc["a", "pval"], by_gene(tables["b"])["pval"])
    np.testing.assert_allclose(by_gene(ec.get.eci(adata))["pval"], expected)


def disguised(table):
    """The same results, turned round, rounded, in another order and without a few genes."""
    return table.assign(log_fc=-table["log_fc"], stat=-table["stat"]).round(3).sample(frac=0.95, random_state=0)


@pytest.mark.parametrize("repeat", [pd.DataFrame.copy, disguised])
def test_the_same_table_twice_gets_no_calls(tables, repeat, caplog):
    adata = ec.pp.combine({"x": tables["a"], "y": repeat(tables["a"])})
    for name, options in {"eci": {}, "tost": {"margin": 2}, "replicability": {}, "meta": {}}.items():
        getattr(ec.tl, name)(adata, independent=True, **options)
        assert getattr(ec.get, name)(adata).filter(like="padj").min().min() == 1
    assert set(ec.get.eci(adata)["call"]) == set(ec.get.tost(adata)["call"]) == {"none"}
    assert "study 'y' repeat those of study 'x'" in caplog.text
    for method in ("auto", "ecea"):
        ec.tl.enrich(adata, {"changed": [f"g{i}" for i in range(40)]}, method=method, n_resamples=100)
        assert ec.get.enrich(adata)["call"].tolist() == ["none"]
    assert ec.get.similarity(adata)["call"].tolist() == ["none"]
    assert set(ec.get.sharing(ec.tl.sharing(adata, copy=True))["direction"].dropna()) == {"none"}
    assert set(ec.get.holdout(ec.tl.holdout(adata, copy=True))["verdict"]) == {"unclear"}
    assert "significant" not in set(ec.get.sdef(ec.tl.sdef(adata, n_resamples=100, copy=True))["verdict"])
    assert ec.get.rank_overlap(ec.tl.rank_overlap(adata, copy=True))["pval"].isna().all()


def test_a_repeat_among_several_studies_counts_once(tables):
    adata = fit(ec.pp.combine({"x": disguised(tables["a"]), "a": make_study(n_genes=400), "b": tables["b"]}))
    expected = ec.get.replicability(ec.tl.replicability(adata, ["b", "a"], copy=True))
    pd.testing.assert_frame_equal(ec.get.replicability(ec.tl.replicability(adata, copy=True)), expected)
    assert ec.get.replicability(ec.tl.replicability(adata, min_studies=3, copy=True))["padj"].min() == 1
    assert ec.get.similarity(adata, ["x", "a", "b"])["call"].tolist() == ["none", "inverse", "equivalent"]


@pytest.mark.parametrize("n_genes", [60, 2000])
def test_strong_and_linked_tables_are_no_repeats(n_genes, caplog):
    rng = np.random.default_rng(0)
    common = rng.normal(0, 3, n_genes) + rng.normal(0, 0.6, n_genes)
    ec.tl.replicability(ec.pp.combine({name: make_table(common, rng=rng) for name in "ab"}, complete=True))
    assert "repeat" not in caplog.text


def test_failed_fits_do_not_make_tables_alike(caplog):
    rng, tables = np.random.default_rng(0), {}
    for name in "ab":
        log_fc = np.r_[rng.uniform(17, 30, 6) * [1, -1, 1, -1, 1, -1], rng.normal(0, 0.8, 300), 17 * (name == "a")]
        table = make_table(log_fc, np.where(np.abs(log_fc) > 15, 3, 0.3), baseMean=[30] * 306 + [50_000])
        tables[name] = table.rename(columns={"log_fc": "log2FoldChange", "se": "lfcSE"}).assign(stat=log_fc / table.se)
    adata = ec.pp.combine(tables)
    assert "6 genes of 'a' count as untested" in caplog.text
    assert set(ec.get.de(adata).dropna(subset="pval")["gene"]) == {f"g{i}" for i in range(6, 307)}
    assert abs(ec.get.similarity(adata)["correlation"].item()) < 0.2
    assert abs(ec.get.similarity(adata, ["b"], query=tables["a"])["correlation"].item()) < 0.2
