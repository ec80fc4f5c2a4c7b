import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import special
from support import (
    FIXTURES,
    by_gene,
    external_study,
    fit,
    fitted_studies,
    in_gene_order,
    make_study,
    make_table,
    refused,
)

import equichange as ec
from equichange._methods.meta.stats import interval_pvalue, pool
from equichange._numerics.fdr import benjamini_hochberg


def heterogeneous(n_studies, rho, tau, mean, rng):
    """Estimates whose standard errors span a factor of four, with the correlation of their noise."""
    se = np.geomspace(0.15, 0.6, n_studies) * np.ones((len(mean), 1))
    correlation = rho + (1 - rho) * np.eye(n_studies)
    noise = rng.multivariate_normal(np.zeros(n_studies), correlation, len(mean))
    return mean[:, None] + se * noise + np.c_[tau] * rng.normal(size=se.shape), se, correlation


def test_estimates_equal_metafor():
    expected = pd.read_csv(FIXTURES / "meta_reml.csv")
    studies = {str(k): make_table(expected[f"log_fc_{k}"], expected[f"se_{k}"]).dropna() for k in range(1, 7)}
    adata = ec.pp.combine(studies)
    ec.tl.meta(adata, independent=True)
    found = in_gene_order(ec.get.meta(adata))
    assert " ".join(found) == "gene n_studies n_up n_down effect se ci_low ci_high pval padj tau2 i2 pval_heterogeneity"
    estimates = ["effect", "se", "tau2", "i2", "pval_heterogeneity"]
    np.testing.assert_allclose(found[estimates], expected[estimates], rtol=1e-5, atol=1e-6)
    # With even weights, the test is metafor's too. Otherwise it is more careful.
    test = ["pval", "ci_low", "ci_high"]
    np.testing.assert_allclose(found[test][50:], expected[test][50:], rtol=1e-3, atol=1e-4)
    assert (found["pval"] >= expected["pval"] * (1 - 1e-5)).all()


@pytest.mark.parametrize("n_studies", [3, 10])
@pytest.mark.parametrize("rho", [0, 0.5])
def test_level_holds_for_every_degree_of_heterogeneity(n_studies, rho):
    rng = np.random.default_rng(0)
    tau = np.repeat([0, 0.4, 2], 4000)
    effects, se, correlation = heterogeneous(n_studies, rho, tau, np.zeros(len(tau)), rng)
    pooled = pool(effects, se, se * np.inf, correlation, correlation, 0.05)
    misses = (pooled.ci_low > 0) | (pooled.ci_high < 0)
    assert misses.reshape(3, -1).mean(axis=1).max() < 0.065
    assert np.mean(misses != (pooled.pval < 0.05)) < 0.001
    assert np.mean(pooled.pval < 0.002) < 0.004


def test_four_studies_suffice_for_a_list_of_genes():
    rng = np.random.default_rng(0)
    mean = 2.0 * (np.arange(4000) < 400)
    effects, se, correlation = heterogeneous(4, 0, rng.lognormal(-2, 0.7, 4000), mean, rng)
    called = benjamini_hochberg(pool(effects, se, se * np.inf, correlation, correlation, 0.05).pval) < 0.05
    assert called[:400].mean() > 0.8
    assert called[400:].sum() < 0.09 * called.sum()


@pytest.mark.parametrize("as_tables", [False, True])
def test_a_shared_control_is_allowed_for(as_tables):
    adata = make_study(32, 4, effect=np.zeros(2000))
    adata.obs["group"] = np.repeat([*"abcdefgh", "control"], 4)
    fit(adata, case=list("abcdefgh"))
    if as_tables:
        columns = ["gene", "log_fc", "se", "df"]
        adata = ec.pp.combine({name: own[columns] for name, own in ec.get.de(adata).groupby("study")})
    for independent, low, high in ((None, 0, 0.065), (True, 0.15, 1)):
        ec.tl.meta(adata, independent=independent)
        assert low < (ec.get.meta(adata)["pval"] < 0.05).mean() < high


def test_known_shared_noise_counts_in_full_in_the_far_tail():
    rng, correlation = np.random.default_rng(0), 0.5 + 0.5 * np.eye(10)
    effects, se = rng.multivariate_normal([0] * 10, correlation, 3000), np.ones((3000, 10))
    # The quiet genes can show less than the design does.
    found = pool(effects, se, se * np.inf, correlation, 0.3 * (1 - np.eye(10)), 0.05)
    assert np.mean(found.pval < 0.005) < 0.01


def test_hedges_g_is_the_textbook_one_on_any_scale():
    studies = {"a": make_study(6, 9), "b": make_study(5, 5, seed=1)}
    g, variance = [], []
    for study, n in zip(studies.values(), (6, 5), strict=True):
        cases, controls, df = study.X[:n], study.X[n:], study.n_obs - 2
        sd = np.sqrt((len(cases) * cases.var(axis=0) + len(controls) * controls.var(axis=0)) / df)
        unbiased = special.gamma(df / 2) / special.gamma((df - 1) / 2) / np.sqrt(df / 2)
        g.append(unbiased * (cases.mean(axis=0) - controls.mean(axis=0)) / sd)
        variance.append(1 / len(cases) + 1 / len(controls) + g[-1] ** 2 / (2 * study.n_obs))
    studies["b"].X = studies["b"].X / 4
    adata = fit(ec.pp.combine(studies), method="limma")
    ec.tl.meta(adata, effect="hedges")
    found = in_gene_order(ec.get.meta(adata))
    # For two studies, REML has a closed form.
    weights = 1 / (variance + np.maximum(((g[0] - g[1]) ** 2 - sum(variance)) / 2, 0))
    np.testing.assert_allclose(found["effect"], np.average(g, axis=0, weights=weights), atol=1e-5)
    np.testing.assert_allclose(found["se"], weights.sum(axis=0) ** -0.5, atol=1e-5)


def test_pairs_do_not_inflate_hedges_g():
    studies = {name: make_study(10, 10, effect=np.ones(200), seed=seed) for seed, name in enumerate("ab")}
    for study in studies.values():
        study.X += np.tile(np.random.default_rng(0).normal(0, 2, (10, 200)), (2, 1))
    paired, unpaired = (fit(ec.pp.combine(studies), method="limma", block=block) for block in ("donor", None))
    paired, unpaired = (ec.get.meta(ec.tl.meta(own, effect="hedges", copy=True)) for own in (paired, unpaired))
    assert paired["effect"].mean() == pytest.approx(unpaired["effect"].mean(), rel=0.1)
    assert paired["se"].mean() < 0.7 * unpaired["se"].mean()


def test_genes_of_one_study_and_bad_arguments():
    adata = ec.pp.combine({"a": make_table([0.1, 2, 3]), "b": make_table([-0.1, 2])})
    ec.tl.meta(adata)
    found = by_gene(ec.get.meta(adata))
    assert found.loc["g2", ["n_studies", "effect", "se"]].tolist() == [1, 3, 0.3]
    assert found["pval"].isna().tolist() == [False, False, True]
    assert found.loc["g0", ["n_up", "n_down"]].tolist() == [1, 1]
    with refused(adata, "came as a table"):
        ec.tl.meta(adata, effect="hedges")
    with refused(fitted_studies(), "`effect` must be"):
        ec.tl.meta(adata, effect="cohen")


def on_platforms(scale, noise=1):
    """Five studies of 600 genes, of which 100 change. The last has its values or its noise multiplied."""
    rng, effect = np.random.default_rng(0), np.repeat([1.5, -1.5, 0], [50, 50, 500])
    obs = pd.DataFrame({"group": np.repeat(["case", "control"], 10)}).rename(index=str)
    signal = np.outer(obs["group"] == "case", effect)
    factors = [(1, 1)] * 4 + [(scale, noise)]
    values = [8 + a * (signal + b * rng.normal(0, 0.5, signal.shape)) for a, b in factors]
    return fit(ec.pp.combine({name: ad.AnnData(X, obs.copy()) for name, X in zip("abcde", values, strict=True)}))


@pytest.mark.parametrize(("scale", "noise", "chosen"), [(0.2, 1, "hedges"), (1, 0.2, "log_fc"), (0.6, 1, "log_fc")])
def test_the_default_effect_is_hedges_g_only_if_changes_differ_in_scale(scale, noise, chosen, caplog):
    adata = on_platforms(scale, noise)
    ec.tl.meta(adata)
    table, signature = ec.get.meta(adata), ec.get.signature(adata, key="meta")
    assert table.attrs["effect"] == signature.attrs["effect"] == chosen
    assert caplog.text.count("pools Hedges' g") == (chosen == "hedges")
    assert ("Hedges" in ec.pl.forest(adata, show=False).get_xlabel()) == (chosen == "hedges")
    pd.testing.assert_frame_equal(table, ec.get.meta(ec.tl.meta(adata, effect=chosen, copy=True)))
    changes = signature["target"].astype(int) < 100
    assert changes.sum() > 90
    assert changes.mean() > 0.9


def test_a_named_effect_and_tables_keep_fold_changes():
    adata = on_platforms(0.2)
    assert ec.get.meta(ec.tl.meta(adata, effect="log_fc", copy=True)).attrs["effect"] == "log_fc"
    tables = ec.pp.combine({name: part[["gene", "log_fc", "se"]] for name, part in ec.get.de(adata).groupby("study")})
    assert ec.get.meta(ec.tl.meta(tables, copy=True)).attrs["effect"] == "log_fc"


def test_six_prostate_cohorts_have_genes_by_default():
    names = ["Welsh", "Yu", "Varambally", "Tomlins", "Lapointe", "Study7"]
    adata = fit(ec.pp.combine({name: external_study(f"data/prostate/{name}") for name in names}))
    table = ec.get.meta(ec.tl.meta(adata, copy=True))
    assert table.attrs["effect"] == "hedges"
    assert (table["padj"] < 0.05).sum() >= 10


def test_the_pvalue_of_an_interval_is_that_of_the_gene_alone():
    effects, se, correlation = heterogeneous(5, 0, 0.4, np.ones(20), np.random.default_rng(0))
    found = pool(effects, se, np.full(se.shape, np.inf), correlation, correlation, 0.1)
    weights = 1 / (se**2 + found.tau2[:, None])
    for gene, own in enumerate(weights):
        pval = interval_pvalue(found.effect[gene], found.ci_high[gene], own / own.sum(), 0.1)
        assert pval == pytest.approx(found.pval[gene])
