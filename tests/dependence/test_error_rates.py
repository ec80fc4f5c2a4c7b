"""Uneven samples, repeated donors and dependent studies. Bounds lie several standard errors from what is measured."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import FIXTURES, by_gene, external, external_study, fit, in_gene_order, make_study, refused, shared_control

import equichange as ec
from equichange._numerics.fdr import quiet_correlation
from equichange._numerics.model.linear import Levels, Regression, regress

N_GENES = 4000
UNCHANGED = np.zeros(N_GENES)


def level(adata, key="de"):
    """The share of p-values below 0.02. Its standard error is about 0.002."""
    return (ec.get.de(adata, key=key)["pval"] < 0.02).mean()


def noisier(adata, samples, factor, genes=slice(None)):
    spread = adata.X[-10:, genes].std(axis=0, ddof=1) * np.sqrt(factor**2 - 1)
    adata.X[samples, genes] += np.random.default_rng(1).normal(size=adata.X[samples, genes].shape) * spread
    return adata


@pytest.mark.parametrize(("factor", "genes"), [(2, slice(None)), (3, slice(None, None, 5))])
def test_a_small_noisy_group(factor, genes, caplog):
    adata = noisier(make_study(7, 35, effect=UNCHANGED), slice(7), factor, genes)
    assert level(fit(adata, method="limma")) > 0.05
    assert not caplog.text
    assert 0.008 < level(fit(adata)) < 0.032
    assert len(caplog.records) == 1
    assert "unequal variances" in ec.get.studies(adata)["notes"][0]
    for method in ("rbm", "sam"):
        getattr(ec.tl, method)(adata, n_resamples=100, **{"pool": True} if method == "rbm" else {})
        assert 0.008 < level(adata, method) < 0.032


@pytest.mark.parametrize("counts", [False, True])
def test_a_bad_sample_loses_weight(counts, caplog):
    adata = make_study(4, 20, effect=UNCHANGED, counts=counts)
    if counts:
        adata.X[0] = np.round(adata.X[0] * 2 ** np.random.default_rng(1).normal(0, 1.2, N_GENES))
    else:
        noisier(adata, 0, 5)
    assert level(fit(adata, method="voom" if counts else "limma")) > 0.08
    assert 0.008 < level(fit(adata)) < 0.032
    weights = ec.get.samples(adata).set_index("sample")["weight"]
    assert weights["s0"] < 0.1
    assert (weights.drop("s0") == 1).all()
    assert "down-weighted 's0'" in caplog.text
    assert "s0" in [text.get_text() for text in ec.pl.samples(adata, show=False).texts]


@pytest.mark.parametrize("sizes", [(3, 3), (5, 20)])
def test_even_samples_get_limma_and_no_message(sizes, caplog):
    adata = make_study(*sizes, effect=UNCHANGED)
    pd.testing.assert_frame_equal(ec.get.de(fit(adata.copy())), ec.get.de(fit(adata, method="limma")))
    assert not caplog.text


@pytest.mark.parametrize(("n_labels", "n_blocks"), [(6, 3), (3, 4)])
def test_blocks_do_not_look_like_unequal_variances(n_labels, n_blocks):
    adata = make_study(n_labels * n_blocks, 0, effect=UNCHANGED)
    adata.obs["group"], adata.obs["donor"] = np.divmod(np.arange(adata.n_obs), n_blocks)
    ec.tl.de(adata, "group", control=0, block="donor")
    assert not ec.get.studies(adata)["notes"].any()


def test_a_bad_sample_among_three_pairs():
    adata = make_study(3, 3, effect=np.zeros(20_000))
    adata.X[1] += np.random.default_rng(1).normal(0, 2.5, adata.n_vars)
    assert level(fit(adata, block="donor")) < 0.025
    assert ec.get.samples(adata)["weight"][1] < 0.5


def with_repeats(sizes, *, paired, correlation=0.5, effect=UNCHANGED):
    """Half of the units are cases. The genes' correlations within a unit vary around the given one."""
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    is_case, donor = unit < len(sizes) / 2, unit % (len(sizes) // 2) if paired else unit
    rho = rng.beta(4 * correlation, 4 - 4 * correlation, N_GENES) if correlation else 0
    of_units, own, of_donors = rng.normal(size=(3, len(unit), N_GENES))
    noise = np.sqrt(rho) * of_units[unit] + np.sqrt(1 - rho) * own + paired * of_donors[donor]
    obs = pd.DataFrame({"group": np.where(is_case, "case", "control"), "donor": donor.astype(str)}).rename(index=str)
    return ad.AnnData(np.outer(is_case, effect) + noise / np.sqrt(rng.chisquare(4, N_GENES)), obs=obs)


@pytest.mark.parametrize("method", ["auto", "limma"])
@pytest.mark.parametrize("sizes", [[3] * 12, [1, 1, 2, 1, 6, 1, 6, 4, 1, 5, 6, 5]])
@pytest.mark.parametrize(("paired", "argument"), [(False, "donor"), (True, "block"), (True, "donor")])
def test_repeated_donors_hold_the_level(paired, argument, sizes, method):
    adata = with_repeats(sizes, paired=paired)
    assert 0.008 < level(fit(adata, method=method, **{argument: "donor"})) < 0.032
    if method == "auto" and sizes[0] == 3:
        ec.tl.rbm(adata, pool=True, n_resamples=100)
        assert 0.008 < level(adata, "rbm") < 0.032


def test_repeats_give_the_estimates_of_averaging_and_no_less_power():
    adata = with_repeats([3] * 8, paired=False, effect=np.resize([1, -1, 0, 0], N_GENES))
    means = adata.to_df().groupby([adata.obs["group"], adata.obs["donor"]]).mean()
    averaged = by_gene(
        ec.get.de(fit(ad.AnnData(means.to_numpy(), means.index.to_frame(index=False).rename(index=str))))
    )
    found = by_gene(ec.get.de(fit(adata, donor="donor")))
    np.testing.assert_allclose(found["log_fc"], averaged["log_fc"])
    assert (found["padj"] < 0.05).sum() >= (averaged["padj"] < 0.05).sum() > 500


def test_a_batch_of_independent_samples_costs_nothing():
    adata = with_repeats([4] * 4, paired=True, correlation=0)
    pd.testing.assert_frame_equal(
        ec.get.de(fit(adata.copy(), block="donor")), ec.get.de(fit(adata, covariates="donor"))
    )


def test_one_donor_per_group_is_no_replication():
    adata = with_repeats([3, 3], paired=False)
    with refused(adata, "not replicates"):
        fit(adata, donor="donor")


def test_random_donors_are_generalised_least_squares():
    rng, donors = np.random.default_rng(0), np.array([0, 0, 0, 1, 1, 2, 3, 3, 4, 5])
    columns, values = np.column_stack([np.ones(10), rng.normal(size=(10, 2))]), rng.normal(size=(3, 10))
    weights, ratio = rng.uniform(0.5, 2, (3, 10)), np.array([0, 0.5, 20])
    found = regress(values, Regression(columns, Levels(donors), np.eye(3)), weights, ratio=ratio)
    for gene in range(3):
        covariance = np.diag(1 / weights[gene]) + ratio[gene] * (donors == donors[:, None])
        expected = sm.GLS(values[gene], columns, covariance).fit()
        np.testing.assert_allclose(found.effect[gene], expected.params)
        np.testing.assert_allclose(found.unscaled_se[gene] * found.variance[gene] ** 0.5, expected.bse)


def test_contrasts_within_and_between_donors_hold_the_level():
    adata = with_repeats([1] * 24, paired=True, correlation=0)[np.r_[0:10, 13:24]].copy()
    adata.obs["status"] = np.where(adata.obs["donor"].astype(int) % 2, "x", "y")
    contrasts = {"within": "group[T.control]", "between": "status[T.y]"}
    ec.tl.de(adata, formula="~ group + status", contrast=contrasts, donor="donor")
    ec.tl.rbm(adata, pool=True, n_resamples=100)
    for key in ("de", "rbm"):
        assert (
            ec.get.de(adata, key=key).groupby("study")["pval"].agg(lambda p: (p < 0.02).mean()).between(0.008, 0.032)
        ).all()


def test_donors_agree_with_mixed_models_in_r():
    table, expected = (pd.read_csv(FIXTURES / f"donors_{name}.csv.gz", index_col=0) for name in ("logs", "expected"))
    adata = ad.AnnData(
        table.iloc[:, 3:].to_numpy(), table.iloc[:, :3].rename(index=str), pd.DataFrame(index=expected.index)
    )
    contrasts = {"treatment": "treatment[T.b]", "status": "status[T.y]"}
    ec.tl.de(adata, formula="~ treatment + status", contrast=contrasts, donor="donor", method="limma")
    for name in contrasts:
        found = by_gene(ec.get.de(adata)).loc[name].loc[expected.index]
        # The variance components are moderated here, so the weights of incomplete donors differ a little.
        assert ((found["log_fc"] - expected[f"lmer estimate {name}"]).abs() < found["se"] / 3).all()
        for reference in ("lmer", "limma"):
            assert found["stat"].corr(expected[f"{reference} t {name}"]) > 0.98
            assert (found["stat"] / expected[f"{reference} t {name}"]).median() == pytest.approx(1, abs=0.07)


def test_donors_agree_with_limmas_on_real_data():
    adata = external_study("data/tb/tb_dc")
    contrasts = {"treatmentnoninf": "treatment[T.noninf]", "statussuscep": "status[T.suscep]"}
    ec.tl.de(
        adata,
        formula="~ treatment + status",
        contrast=contrasts,
        donor="individual",
        mask_obs="kept_by_authors",
        method="voom",
        normalize="tmm",
    )
    expected, found = (
        pd.read_csv(external("reference/repeated/voomLmFit.csv.gz"), index_col=0),
        by_gene(ec.get.de(adata)),
    )
    for name in contrasts:
        assert found.loc[name, "log_fc"].corr(expected[f"logFC.{name}"]) > 0.97
        assert found.loc[name, "stat"].corr(expected[f"t.{name}"]) > 0.95


@pytest.mark.parametrize("options", [{}, {"donor": "donor"}])
def test_pseudobulks_without_groupby(options, caplog):
    types = []
    for seed, name in enumerate("TBM"):
        cells = make_study(6, 6, effect=UNCHANGED, seed=seed)
        cells.X += make_study(6, 6, effect=UNCHANGED, seed=9).X - 6
        cells.obs["donor"], cells.obs["type"] = cells.obs_names, name
        types.append(cells[4:] if name == "M" else cells)
    cells = ad.concat(types, index_unique="-")
    cells.X = np.round(2 ** cells.X.clip(max=16))
    samples = fit(ec.pp.pseudobulk(cells, ["donor", "type"], min_cells=1), method="voom", **options)
    assert 0.005 < level(samples) < 0.035
    assert "fitted all levels of 'type' together" in caplog.text


def test_a_study_does_not_replicate_itself():
    adata = make_study(8, 8)
    adata.obs["site"] = ["x", "y"] * 8
    fit(fit(adata), study="site")
    ec.tl.eci(adata, ["x", "y"], n_resamples=0)
    for compare in (ec.tl.replicability, lambda own: ec.tl.tost(own, ["y", "case"])):
        with refused(adata, "same contrast of overlapping samples.*pp.drop_studies"):
            compare(adata)
    ec.pp.drop_studies(adata, "case")
    ec.tl.replicability(adata)
    assert ec.get.eci(adata)["ci_low"].isna().all()
    fit(adata, case="control", control="case", name="mirror")
    with refused(adata, "same contrast"):
        ec.tl.eci(adata, ["x", "mirror"])
    ec.tl.de(adata, "site", case="x", control="y", name="crossed")
    ec.tl.eci(adata, ["mirror", "crossed"], n_resamples=0)


@pytest.mark.parametrize("correlation", [-0.5, 0, 0.5, 0.9])
def test_quiet_genes_tell_the_noise_correlation(correlation):
    scores = np.random.default_rng(0).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 20_000)
    scores[:2000] += 6
    assert quiet_correlation(scores)[0][0, 1] == pytest.approx(correlation, abs=0.04)


def treatments(effects, n=4, seed=0):
    adata = make_study(n * len(effects), n, effect=0 * effects[0], seed=seed)
    adata.obs["group"] = np.repeat([*"abcde"[: len(effects)], "control"], n)
    adata.X[:-n] += np.repeat(effects, n, axis=0)
    return fit(adata, case=list("abcde"[: len(effects)]))


def as_tables(adata):
    return ec.pp.combine(dict(list(ec.get.de(adata).groupby("study"))))


def mixed(n_studies, n_genes=20_000):
    """A tenth of the genes change in all studies, and a tenth in the first alone."""
    rng, gene = np.random.default_rng(3), np.arange(n_genes)
    effects = rng.uniform(0.5, 2, (n_studies, n_genes)) * rng.choice([-1, 1], n_genes) * (gene < n_genes / 5)
    effects[1:, n_genes // 10 :] = 0
    return effects


@pytest.mark.parametrize("convert", [lambda adata: adata, as_tables])
def test_a_shared_control_holds_the_fdr_and_beats_two_lists(convert):
    adata = convert(treatments(mixed(2)))
    ec.tl.eci(adata, n_resamples=0)
    called = (in_gene_order(ec.get.eci(adata))["call"] != "none").to_numpy()
    assert called[2000:].sum() / called.sum() < 0.065
    assert called[:2000].sum() >= (ec.get.overlap(adata)["gene"].str[1:].astype(int) < 2000).sum() > 300


def test_replicability_with_a_shared_control_beats_counting_lists():
    adata = treatments(mixed(3))
    ec.tl.replicability(adata)
    called = (in_gene_order(ec.get.replicability(adata))["padj"] < 0.05).to_numpy()
    listed = ec.get.de(adata).query("padj < 0.05")["gene"].str[1:].astype(int).value_counts()
    assert called[2000:].sum() / called.sum() < 0.065
    assert called[:2000].sum() >= (listed[listed.index < 2000] >= 2).sum()


def test_independent_tables_need_no_option():
    studies = {
        name: make_study(effect=own, seed=seed) for seed, (name, own) in enumerate(zip("ab", mixed(2), strict=True))
    }
    adata, n_calls = as_tables(fit(ec.pp.combine(studies))), []
    for independent in (None, True):
        ec.tl.eci(adata, n_resamples=0, independent=independent)
        n_calls.append((ec.get.eci(adata)["call"] != "none").sum())
    assert n_calls[0] > 0.9 * n_calls[1] > 300


def test_tables_with_a_shared_control_hold_the_level_of_inverse_tost():
    adata = shared_control(effect=np.zeros(20_000))
    adata.X[:5, :10_000] += 5
    adata.X[5:10, :10_000] -= 2
    tables = ec.pp.combine(dict(list(ec.get.de(fit(adata, case=["a", "b"], method="limma")).groupby("study"))))
    ec.tl.tost(tables, margin=3)
    assert (in_gene_order(ec.get.tost(tables))["pval_inverse"][:10_000] < 0.05).mean() < 0.06


def test_sdef_does_not_take_the_shared_control_of_tables_for_overlap():
    def verdict(effects, seed, **options):
        tables = as_tables(treatments(effects, seed=seed))
        ec.tl.sdef(tables, step=0.05, n_resamples=99, **options)
        return ec.get.sdef(tables)["verdict"].iloc[0]

    assert sum(verdict(np.zeros((2, 2000)), seed) == "significant" for seed in range(5)) <= 1
    assert verdict(np.zeros((2, 2000)), 0, independent=True) == "significant"
    assert verdict(mixed(2, 2000), 0) == "significant"
