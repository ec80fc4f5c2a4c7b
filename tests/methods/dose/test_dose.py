"""Dose-response through the public functions."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import FIXTURES, by_gene, external, external_study, refused, saved_and_read

import equichange as ec

COLUMNS = "study gene status b c d log_ec50_raw se rss log_ec50 ci_low ci_high ec50 ec10 ec20".split()  # noqa: SIM905


def simulate(n_genes=150, **options):
    return ec.datasets.simulate_dose_response(n_genes, **{"flat_share": 0.2} | options)


def result(adata, **options):
    return by_gene(ec.get.dose_response(ec.tl.dose_response(adata, "dose", copy=True, **options)))


@pytest.fixture
def pair():
    adata = simulate(ec50_factors={"a/1 $x_$": 0.5, "_b": 1})
    ec.tl.dose_response(adata, "dose", study="study")
    return adata


def test_table_and_truth():
    adata = simulate(1000)
    before = adata.X.copy()
    assert ec.tl.dose_response(adata, "dose") is None
    np.testing.assert_array_equal(adata.X, before)
    table = ec.get.dose_response(adata)
    assert list(table.columns[: len(COLUMNS)]) == COLUMNS
    assert table["pval"].is_monotonic_increasing
    table = table.join(adata.var, on="gene")
    assert table["status"][~table["responds"]].isin(["flat", "weak"]).all()
    assert table["ec50"][table["status"] == "flat"].isna().all()
    fitted = table[table["status"] == "fitted"]
    assert len(fitted) > 400
    assert fitted["true_log_ec50"].between(fitted["ci_low"], fitted["ci_high"]).mean() > 0.91
    assert (np.sign(fitted["b"]) == np.sign(fitted["true_b"])).all()
    assert (fitted["ec10_in_range"] == (fitted["ec10"] >= 25)).all()


def test_curves_are_those_of_drc():
    drc = pd.read_csv(FIXTURES / "dose_response.csv")
    obs = pd.DataFrame({"dose": np.repeat([0, 0.3, 1, 3, 10, 30, 100], 3)}).rename(index=str)
    table = result(ad.AnnData(drc.filter(like="dose_").to_numpy().T, obs=obs), prior=None).loc["dose"]
    table = table.loc[drc.index.astype(str)].set_axis(drc.index)
    # drc may report the same curve with its levels swapped.
    drc["b"] *= np.sign(drc["d"] - drc["c"])
    drc[["c", "d"]] = np.sort(drc[["c", "d"]], axis=1)
    np.testing.assert_allclose(table["rss"], drc["rss"], rtol=1e-3)
    for column in "b", "c", "d", "log_ec50_raw":
        np.testing.assert_allclose(table[column], drc[column], atol=0.01)
    # drc's come from the observed information, and ours from the expected one.
    np.testing.assert_allclose(table["se"], drc["se"], rtol=0.15)


def test_samples_are_drawn_by_dose():
    adata = simulate(400)
    adata.X[5] += np.random.default_rng(0).normal(0, 1.5, 400)
    ec.tl.dose_response(adata, "dose")
    ax = ec.pl.samples(adata, key="dose_response", show=False)
    points, circled = ax.collections
    np.testing.assert_array_equal(points.get_array(), adata.obs["dose"].rank(method="dense") - 1)
    np.testing.assert_array_equal(circled.get_offsets(), points.get_offsets()[5:6])
    assert points.colorbar.ax.get_yticklabels()[-1].get_text() == "1000"


def test_reference_curves():
    adata = external_study("reference/dose/vpa")
    truth, drc = (pd.read_csv(external(f"reference/dose/vpa.{name}.csv.gz"), index_col=0) for name in ("truth", "drc"))
    table = result(adata, select=False).loc["dose"].loc[truth.index]
    truth = truth["log_ec50"]
    inside, errors = truth.between(np.log(25), np.log(1000)), (table["log_ec50"] - truth) ** 2
    assert errors.notna().mean() > 0.99
    assert (table["rss"] <= 1.01 * drc["rss"]).mean() >= 0.99
    assert errors[inside].mean() <= 0.055
    assert errors.mean() <= 2.1
    assert truth.between(table["ci_low"], table["ci_high"]).mean() >= 0.93
    assert (table["ci_high"] - table["ci_low"])[inside].median() <= 0.6


def test_a_real_series_has_as_many_genes_as_limmas_quadratic_trend():
    table = result(external_study("data/dose/Zhou2017"))
    assert (table["padj"] < 0.05).sum() >= 851
    assert ((table["status"] == "flat") == (table["padj"] >= 0.05)).all()
    assert table["ec50"][~table["status"].isin(["fitted", "unbounded", "outside_range"])].isna().all()


def test_an_unadjusted_threshold_can_select():
    table = result(simulate(400, noise_sd=0.6), max_pval=1e-5)
    assert (table["pval"][table["rss"].notna()] < 1e-5).all()
    assert set(table["status"][(table["padj"] < 0.05) & (table["pval"] > 1e-5)]) == {"weak"}


def test_storage_and_labels_do_not_matter():
    adata = simulate()
    expected = result(adata)
    for doses in adata.obs["dose"].astype(str), adata.obs["dose"].astype("category"), adata.obs["dose"].astype("Int64"):
        other = ad.AnnData(obs=doses.to_frame(), var=adata.var, layers={"log": sparse.csr_matrix(adata.X)})
        pd.testing.assert_frame_equal(result(other, layer="log"), expected)
    adata.X *= np.log(2)
    adata.uns["log1p"] = {"base": None}
    pd.testing.assert_frame_equal(result(adata), expected, rtol=1e-4)


def test_counts_are_normalised_and_the_log_says_so(caplog):
    adata = simulate(1500, flat_share=0.8, noise_sd=0.05)
    # Libraries grow with the dose, which would make every gene respond.
    depth = 10 * (1 + adata.obs["dose"].to_numpy() / 300)
    adata.X = np.random.default_rng(0).poisson(2**adata.X * depth[:, None])
    adata.X[:, 0] = 0
    with caplog.at_level(logging.INFO, "equichange"):
        ec.tl.dose_response(adata, "dose")
    assert "Using voom" in caplog.text
    table = ec.get.dose_response(adata).set_index("gene").join(adata.var)
    assert table["status"]["gene_0"] == "not_tested"
    assert table["status"].drop("gene_0")[~table["responds"]].isin(["flat", "weak"]).mean() > 0.99
    fitted = table[table["status"] == "fitted"]
    assert (fitted["log_ec50"] - fitted["true_log_ec50"]).abs().median() < 0.1
    means = ec.get.dose_values(adata, fitted.index[0]).groupby("dose")["value"].mean()
    assert np.abs(means - means[0]).max() == pytest.approx(abs(fitted["max_log_fc"].iloc[0]), rel=0.01)


@pytest.mark.parametrize(("n_genes", "prior"), [(12, "robust"), (60, "mixture")])
def test_too_few_genes_are_not_shrunk(caplog, n_genes, prior):
    table = result(simulate(n_genes), prior=prior)
    assert "Too few responding genes" in caplog.text
    assert table["log_ec50"].notna().any()
    np.testing.assert_array_equal(table["log_ec50"], table["log_ec50_raw"])


def test_studies_are_selected_and_shrunk_apart(pair):
    alone = result(pair, mask_obs=pair.obs["study"] == "_b").loc["dose"]
    pd.testing.assert_frame_equal(by_gene(ec.get.dose_response(pair)).loc["_b"], alone)


def test_combined_studies_with_other_genes_and_doses():
    a, b = simulate(), simulate(doses=(10, 100, 300, 1000), n_controls=2)[:, 10:]
    adata = ec.pp.combine({"a": a, "b": b})
    ec.tl.dose_response(adata, "dose")
    table = by_gene(ec.get.dose_response(adata))
    assert (table.loc["b"].loc[a.var_names[:10], "status"] == "not_tested").all()
    np.testing.assert_allclose(table.loc["a"]["ec50"], result(a)["ec50"])
    assert ec.get.potency(adata).set_index("gene").loc[a.var_names[:10], "pval"].isna().all()


def test_a_shared_control(pair):
    pair = pair[(pair.obs["dose"] > 0) | (pair.obs["study"] == "_b")].copy()
    expected = result(pair, study="study").loc["_b"]
    pair.obs["study"] = pair.obs["study"].astype(str).where(pair.obs["dose"] > 0, "DMSO")
    with refused(pair, "pass `control='DMSO'`"):
        ec.tl.dose_response(pair, "dose", study="study")
    with refused(pair, "must have dose 0"):
        ec.tl.dose_response(pair, "dose", study="study", control="_b")
    ec.tl.dose_response(pair, "dose", study="study", control="DMSO")
    pd.testing.assert_frame_equal(by_gene(ec.get.dose_response(pair)).loc["_b"], expected)
    assert ec.get.dose_values(pair, "gene_0").groupby("study").size().tolist() == [27, 27]


@pytest.mark.parametrize("copied", [False, True])
def test_potency_holds_its_level_for_opposite_curves_with_one_control(copied):
    rng, dose = np.random.default_rng(0), np.repeat([1, 3, 10, 30, 100.0], 4)
    curves = rng.uniform(1.5, 3, 1500) * (-1) ** np.arange(1500) / (1 + (2 / dose[:, None]) ** 1.5)
    values = 8 + np.vstack([np.zeros((2, 1500)), curves, -curves]) + rng.normal(0, 0.15, (42, 1500))
    obs = pd.DataFrame({"dose": np.r_[0, 0, dose, dose], "study": np.repeat(["vehicle", "a", "b"], [2, 20, 20])})
    if copied:
        values, obs = np.vstack([values[:2], values]), pd.concat([obs[:2], obs], ignore_index=True)
        obs.loc[:3, "study"] = ["a", "a", "b", "b"]
    adata = ad.AnnData(values, obs=obs.rename(index=str))
    ec.tl.dose_response(adata, "dose", study="study", control=None if copied else "vehicle")
    table = ec.get.potency(adata).dropna()
    assert 0.025 < (table["pval"] < 0.05).mean() < 0.07
    assert ((table["ci_low"] <= 0) & (table["ci_high"] >= 0)).mean() > 0.93


@pytest.mark.parametrize("share", [0.7, 1])
def test_genes_that_all_rise_are_no_drift(share):
    rng, dose = np.random.default_rng(0), np.repeat([0, 0.1, 0.3, 1, 3, 10, 30, 100], 3)
    heights, truth = rng.uniform(1, 2, 600) * (np.arange(600) < 600 * share), rng.lognormal(np.log(20), 0.3, 600)
    values = rng.normal(8, 1.5, 600) + heights * dose[:, None] ** 1.5 / (truth**1.5 + dose[:, None] ** 1.5)
    adata = ad.AnnData(values + rng.normal(0, 0.3, (24, 600)), obs=pd.DataFrame({"dose": dose}).rename(index=str))
    ec50 = result(adata).loc["dose"]["ec50"][adata.var_names]
    assert ec50.count() > 0.9 * 600 * share
    assert (ec50 / truth).median() == pytest.approx(1, abs=0.2)


def test_potency(pair):
    table = ec.get.potency(pair)
    assert list(table.columns[:6]) == ["gene", "log_ratio", "ci_low", "ci_high", "pval", "padj"]
    tested = table.dropna()
    assert set(tested["gene"]) <= set(pair.var_names[pair.var["responds"]])
    assert tested["log_ratio"].median() == pytest.approx(np.log(0.5), abs=0.1)
    assert ((tested["ci_low"] <= np.log(0.5)) & (np.log(0.5) <= tested["ci_high"])).mean() > 0.9
    assert tested["same_direction"].all()
    swapped = by_gene(ec.get.potency(pair, ["_b", "a/1 $x_$"]))
    np.testing.assert_allclose(swapped["log_ratio"], -by_gene(table)["log_ratio"], atol=1e-6)
    for studies, message in (
        (["_b"], "exactly two"),
        (["_b", "_b"], "twice"),
        (["_b", "c"], "no study 'c'"),
    ):
        with pytest.raises(ValueError, match=message):
            ec.get.potency(pair, studies)


@pytest.mark.parametrize(("kind", "prior"), [("h5ad", None), ("h5ad", "robust"), ("zarr", "robust")])
@pytest.mark.filterwarnings("ignore:.*([Zz]arr|[Cc]onsolidated)")
def test_saving_and_subsetting(pair, tmp_path, kind, prior):
    ec.tl.dose_response(pair, "dose", study="study", prior=prior)
    read = saved_and_read(pair, tmp_path, kind)
    for getter in ec.get.dose_response, ec.get.potency:
        pd.testing.assert_frame_equal(getter(read), getter(pair), check_dtype=False)
    genes = pair.var_names[::-7]
    part = by_gene(ec.get.potency(read[:, genes]))
    np.testing.assert_array_equal(part["pval"], by_gene(ec.get.potency(pair)).loc[part.index, "pval"])
    assert set(ec.get.dose_response(read[:, genes])["gene"]) == set(genes)


def test_changed_data_is_noticed_and_a_rerun_replaces(pair):
    with pytest.raises(ValueError, match=r"dropped.*Run `tl.dose_response` again"):
        ec.get.potency(pair[1:])
    pair.X[0] += 1
    with pytest.raises(ValueError, match=r"changed.*Run `tl.dose_response` again"):
        ec.pl.dose_curve(pair, "gene_0", show=False)
    ec.tl.dose_response(pair, "dose")
    assert {table.shape[1] for table in pair.varm.values()} == {1}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda dose: dose - 1, "cannot be negative"),
        (lambda dose: dose.astype(str) + " uM", "must be numeric.*'0.0 uM'"),
        (lambda dose: dose.replace(1000, np.inf), "numeric and finite"),
        (lambda dose: dose.clip(upper=150), "at least 4 distinct doses.*has 3"),
        (lambda dose: dose * 0, "at least 4 distinct doses.*has 1"),
        (lambda dose: dose.replace(0, 1e-300), "write it as 0"),
    ],
)
def test_bad_doses(change, message):
    adata = simulate()
    adata.obs["dose"] = change(adata.obs["dose"])
    with refused(adata, message):
        ec.tl.dose_response(adata, "dose")


@pytest.mark.parametrize(
    "options",
    [
        {"prior": "flat"},
        {"posterior": "mcmc"},
        {"alpha": 5},
        {"min_fold_change": 0.58},
        {"study": "x"},
        {"control": "x"},
    ],
    ids=str,
)
def test_bad_options(options):
    adata = simulate()
    with refused(adata, f"`{next(iter(options))}` must"):
        ec.tl.dose_response(adata, "dose", **options)


def test_bad_designs_and_values():
    for adata, message in (
        (simulate(doses=(1, 2, 3), n_replicates=1, n_controls=1), "Add replicates"),
        (simulate(3, doses=range(1, 1002), n_replicates=1), "limit is 1,000"),
    ):
        with refused(adata, message):
            ec.tl.dose_response(adata, "dose")
    with pytest.raises(ValueError, match=r"Run `tl.dose_response` first"):
        ec.get.dose_response(adata)


def test_plots_show_the_results(pair):
    pair.uns["study_colors"] = ["#ff0000", "#0000ff"]
    table = ec.get.dose_response(pair).query("study == '_b'")
    responding = table[table["status"].isin(["fitted", "unbounded", "outside_range"])]
    top = table[table["status"] == "fitted"].iloc[0]

    ax = ec.pl.dose_curve(pair, top["gene"], study="_b", show=False)
    np.testing.assert_allclose(
        ax.collections[0].get_offsets()[:, 1], pair[pair.obs["study"] == "_b", top["gene"]].X[:, 0]
    )
    assert {line.get_color() for line in ax.lines[:-1]} == {"#0000ff"}
    np.testing.assert_allclose(ax.lines[2].get_xdata(), np.exp([top["ci_low"], top["ci_high"]]))

    ax = ec.pl.dose_shrinkage(pair, study="_b", show=False)
    drawn = np.concatenate([points.get_offsets()[:, 1] for points in ax.collections])
    np.testing.assert_allclose(np.sort(drawn), np.sort(responding["ec50"]))

    x, y = ec.pl.dose_prior(pair, study="_b", show=False).lines[0].get_data()
    assert np.log(x[y.argmax()]) == pytest.approx(responding["log_ec50_raw"].median(), abs=0.02)

    ax = ec.pl.dose_accumulation(pair, show=False)
    assert ax.lines[1].get_ydata()[-1] == (responding["ec50"] <= 1000).sum()


@pytest.mark.parametrize("flat_share", [0.2, 1])
def test_plots_render_with_odd_labels_and_without_responders(flat_share):
    adata = simulate(flat_share=flat_share, ec50_factors={"$\\no$": 1, "_b": 2})
    ec.tl.dose_response(adata, "dose", study="study", prior="mixture")
    axes = [*ec.pl.dose_prior(adata, show=False), *ec.pl.dose_shrinkage(adata, show=False)]
    axes += [ec.pl.dose_accumulation(adata, show=False), ec.pl.dose_curve(adata, "gene_1", show=False)]
    for figure in {ax.figure for ax in axes}:
        figure.draw_without_rendering()
    assert all(len(ax.get_legend().get_texts()) == 2 for ax in axes[-2:])
    assert ec.get.potency(adata)["pval"].isna().all() == (flat_share == 1)
