"""The moderated F test."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import CONTRASTS, FIXTURES, by_gene, external_study, factorial, fitted_studies, make_study, refused

import equichange as ec
from equichange._fit.stored import read_fit
from equichange._store.studies import read_studies

EXPECTED = pd.read_csv(FIXTURES / "contrasts_expected.csv.gz").set_index(["fit", "gene"]).sort_index()


def treatments(n_labels=4, n=4, n_genes=200, **options):
    adata = make_study(n_labels * n, 0, **{"effect": np.zeros(n_genes)} | options)
    adata.X = adata.X.astype(float)
    adata.obs["group"] = np.repeat([f"t{label}" for label in range(n_labels)], n)
    adata.obs["donor"] = [f"d{donor}" for donor in range(n)] * n_labels
    return adata


def f_table(adata, studies=None, **options):
    adata = ec.tl.de(
        adata, "group", **{"copy": True} | (options if "contrast" in options else {"control": "t0"} | options)
    )
    ec.tl.ftest(adata, studies)
    return by_gene(ec.get.ftest(adata)), adata


@pytest.mark.parametrize(
    ("fit", "options"),
    [
        ("limma", {}),
        ("limma-trend", {"method": "limma-trend"}),
        ("voom", {"method": "voom", "normalize": "tmm"}),
        ("batch", {"block": "batch"}),
    ],
)
@pytest.mark.parametrize(("studies", "rank", "name"), [(["ko", "wt"], 2, "two"), (None, 3, "all")])
def test_f_equals_limma(fit, options, studies, rank, name):
    found, _ = f_table(factorial(fit), studies, contrast=CONTRASTS, **{"method": "limma"} | options)
    np.testing.assert_allclose(found[["f", "pval"]], EXPECTED.loc[fit][[f"f_{name}", f"p_{name}"]], rtol=0, atol=1e-6)
    assert set(found["n_contrasts"]) == {rank}


@pytest.mark.parametrize("options", [{}, {"block": "donor"}, {"donor": "donor"}, {"hidden": 1}])
def test_one_study_gives_its_t_test(options):
    adata = treatments(counts=True)
    adata.X[4:8] = np.random.default_rng(0).poisson(
        adata.X[4:8] * np.exp(np.random.default_rng(1).normal(size=(4, 200)) / 3)
    )
    found, adata = f_table(adata, "t1", **options)
    expected = by_gene(ec.get.de(adata)).loc["t1"]
    np.testing.assert_allclose(found["f"], expected["stat"] ** 2, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(found["df"], expected["df"])


@pytest.mark.parametrize("counts", [False, True])
def test_each_gene_has_its_own_weights_and_missing_values(counts):
    adata = treatments(counts=counts)
    adata.X[:3, :20] = adata.X[4:8, 15:30] = np.nan
    found, adata = f_table(adata, normalize="none")
    study, de = read_studies(adata, "de")[0], by_gene(ec.get.de(adata))
    values, weights = read_fit(study, np.arange(40))
    weights = np.where(np.isnan(values), 0, 1 if weights is None else weights)
    for gene, totals in zip(adata.var_names, weights.reshape(40, 4, 4).sum(axis=2), strict=False):
        own, seen = de.xs(gene, level="gene").dropna(subset="se"), totals[1:][totals[1:] > 0]
        covariance = np.diag(1 / seen) + 1 / totals[0]
        covariance *= np.max(own["se"] ** 2 / np.diag(covariance))
        expected = own["log_fc"] @ np.linalg.solve(covariance, own["log_fc"]) / len(own)
        assert found.loc[gene, ["f", "n_contrasts"]].tolist() == pytest.approx([expected, len(own)])


def test_the_way_in_which_the_contrasts_are_written_does_not_matter():
    adata = treatments(5, 3)
    adata.X[3:6, :10] = np.nan
    options = {"method": "limma", "covariates": "age"}
    expected, _ = f_table(adata, ["t1", "t2", "t3"], **options)
    for contrast in (["t1 - t0", "t2 - t0", "t3 - t0", "t3 - t2"], ["(t1 - t0)/1000", "t3 - t2", "t2 + t3 - 2*t0"]):
        found, _ = f_table(adata, contrast=contrast, **options)
        assert_frame_equal(found[["f", "pval", "n_contrasts"]], expected[["f", "pval", "n_contrasts"]])


def test_a_contrast_that_the_fit_declined_makes_no_call():
    adata, rng = treatments(3, n_genes=1000, counts=True), np.random.default_rng(0)
    adata.X[8:] = rng.binomial(adata.X[8:].astype(int), 0.01)
    found, adata = f_table(adata)
    de = by_gene(ec.get.de(adata))
    declined = de.loc["t2"]["se"].isna() & de.loc["t1"]["se"].notna()
    assert declined.sum() > 50
    np.testing.assert_allclose(found["pval"][declined], de.loc["t1"]["pval"][declined], rtol=1e-5)


@pytest.mark.parametrize("flaw", ["donors", "donors in arms", "repeats", "noisy group", "bad sample"])
def test_the_level_holds(flaw):
    adata, rng, options = treatments(4, 6, 3000), np.random.default_rng(1), {}
    scale = adata.X.std(axis=0)
    if flaw in ("noisy group", "bad sample"):
        rows, sd = (slice(6, 12), 1.7) if flaw == "noisy group" else (slice(7, 8), 5)
        adata.X[rows] += rng.normal(size=adata.X[rows].shape) * scale * sd
    else:
        sample = np.arange(24)
        donors = {"donors": sample % 6, "donors in arms": sample % 6 + 6 * (sample >= 12), "repeats": sample // 2}[flaw]
        adata.X += rng.normal(size=(12, 3000))[donors] * scale
        adata.obs["donor"], options = [f"d{donor}" for donor in donors], {"donor": "donor"}
    pval = f_table(adata, **options)[0]["pval"]
    assert 0.01 < np.mean(pval < 0.05) < 0.07
    assert np.mean(pval < 0.005) < 0.011


def test_groups_are_tested_apart():
    parts = {"T": treatments(), "B": treatments(3, seed=1)}
    found, _ = f_table(ad.concat(parts, label="cell_type", index_unique="-"), groupby="cell_type")
    for name, part in parts.items():
        np.testing.assert_allclose(found.loc[name]["pval"], f_table(part)[0]["pval"])


def test_other_studies_are_refused_with_the_fix():
    with refused(adata := fitted_studies(), r"fitted apart. Add `formula='~ group \* study'`"):
        ec.tl.ftest(adata)
    ec.tl.de(adata := treatments(), "group", case=["t1", "t2"], control="t0")
    with refused(adata, "fitted apart.*a `control` and no `case`"):
        ec.tl.ftest(adata)
    ec.tl.sam(adata, n_resamples=20)
    with refused(adata, "resampled p-values of `tl.sam`"):
        ec.tl.ftest(adata, de_key="sam")


def test_sets_signatures_plots_and_the_report_take_the_result(tmp_path):
    adata = treatments()
    adata.X[4:8, :15] += 4
    adata.X[12:, 15:30] -= 4
    found, adata = f_table(adata)
    assert found.loc[["g0", "g20"], "top_study"].tolist() == ["t1", "t3"]
    sets = {name: adata.var_names[start : start + 15] for name, start in (("up", 0), ("down", 15), ("none", 100))}
    for method in ("auto", "ora"):
        ec.tl.enrich(adata, sets, key="ftest", method=method)
        assert ec.get.enrich(adata).set_index("set")["call"].to_dict() == {name: name for name in sets}
    assert set(ec.get.signature(adata, key="ftest")["target"]) >= set(adata.var_names[:30])
    assert ec.pl.heatmap(adata, show=False).has_data()
    ec.report(adata, tmp_path / "page.html")
    assert "in at least one of t1, t2 and t3" in (tmp_path / "page.html").read_text("utf-8")


def test_the_default_finds_most_of_what_voom_does_in_fission():
    adata = external_study("data/fission/fission")
    called = {}
    for method in ("auto", "voom"):
        ec.tl.de(adata, "strain", case="mut", study="minute", formula="~ strain * minute", method=method)
        ec.tl.ftest(adata)
        table = ec.get.ftest(adata)
        assert set(table["n_contrasts"].dropna()) == {6}
        called[method] = set(table.query("padj < 0.05")["gene"])
    assert "SPBC2F12.09c" in called["auto"]  # atf21, which the mutant lacks
    # The default widens the errors at two noisy times, which must not cost the others their power.
    assert len(called["auto"] & called["voom"]) > len(called["voom"]) / 2


def test_sets_take_the_test_of_a_single_study():
    adata = make_study()
    ec.tl.de(adata, "group", case="case")
    ec.tl.ftest(adata)
    ec.tl.enrich(adata, {"up": adata.var_names[:20], "none": adata.var_names[100:130]}, key="ftest")
    assert ec.get.enrich(adata).set_index("set")["call"].to_dict() == {"up": "up", "none": "none"}
