import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import by_gene, external, external_study, fit, fitted_studies, make_study, refused, shared_control

import equichange as ec
from equichange._comparison.comparison import Comparison
from equichange._comparison.pair import Pair
from equichange._numerics.fdr import adjust_pair
from equichange._numerics.model.fit import fit_limma
from equichange._numerics.model.linear import Design
from equichange._numerics.resample.draws import bootstrap_counts
from equichange._store.studies import read_studies

both_methods = pytest.mark.parametrize("method", ["calibrated", "bca"])


def run(adata, *args, **options):
    ec.tl.eci(adata, *args, **options)
    return by_gene(ec.get.eci(adata))


def studies_with(effect_a, effect_b, n=5, seed=0, **options):
    studies = {
        "a": make_study(n, n, effect=effect_a, seed=2 * seed),
        "b": make_study(n, n, effect=effect_b, seed=2 * seed + 1),
    }
    return fit(ec.pp.combine(studies), **options)


def gene_number(table):
    return table.index.str[1:].astype(int)


def test_quickstart_finds_the_interferon_response():
    adata = ec.datasets.influenza()
    sick = adata.obs["outcome"] == "symptomatic"
    ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject", mask_obs=sick)
    ec.tl.eci(adata)
    table = ec.get.eci(adata)
    columns = "gene log_fc_a log_fc_b eci ci_low ci_high ratio ratio_low ratio_high pval padj call status direction"
    assert " ".join(table) == columns
    assert table.attrs["studies"] == ["female", "male"]
    assert (table["call"] == "equivalent").sum() == 466
    assert {"IFI44L", "GBP1", "IFIT3"} <= set(table["gene"][:10])


def test_prostate():
    adata = ec.pp.combine({name: external_study(f"data/prostate/{name}") for name in ("Welsh", "Yu")})
    assert run(fit(adata, method="limma"))["call"].value_counts()[["equivalent", "inverse"]].tolist() == [816, 0]
    table = run(fit(adata))
    assert (table.loc[["HPN", "AMACR"], "call"] == "equivalent").all()


def test_bca_equals_the_r_package():
    adata = ec.pp.combine({name: external_study(f"reference/eci/{name}") for name in ("study1", "study2")})
    table = run(fit(adata, case="tumor", control="normal", method="limma"), method="bca")
    expected = by_gene(pd.read_csv(external("reference/eci/expected.csv"), dtype={"gene": str}))
    np.testing.assert_allclose(table["eci"], expected["eci"], rtol=0, atol=1e-6)
    assert ((table["padj"] < 0.05) == (expected["padj"] < 0.05)).mean() >= 0.95
    assert (table["ci_low"] - expected["ci_low"]).abs().median() < 0.05


def test_bca_equals_a_slow_loop():
    adata = fitted_studies(n_case=6, n_control=6, n_genes=40, effect=np.linspace(-1.5, 1.5, 40))
    table = run(adata, method="bca", n_resamples=200).loc[adata.var_names]

    def index(counts):
        fits = []
        for own in (np.repeat(np.arange(12), counts[:12]), 12 + np.repeat(np.arange(12), counts[12:])):
            fits.append(fit_limma(adata.X[own].T, Design((own % 12 < 6) * 1.0, np.zeros((len(own), 0)), own * 0)))
        a, b = (own.log_fc for own in fits)
        larger_p = np.maximum(*(2 * stats.t.sf(np.abs(own.log_fc / own.se), own.df) for own in fits))
        return np.sign(a * b) * np.minimum(abs(a), abs(b)) / np.maximum(abs(a), abs(b)) * (1 - larger_p)

    draws = bootstrap_counts(np.arange(24), np.arange(24) // 6, 200, np.random.default_rng(0))
    replicates, jackknife = np.array([*map(index, draws)]), np.array([*map(index, 1 - np.eye(24, dtype=int))])
    estimate = index(np.ones(24, int))
    z0 = stats.norm.ppf((replicates < estimate).mean(axis=0).clip(0.0025, 0.9975))
    away = jackknife.mean(axis=0) - jackknife
    acceleration = (away**3).sum(axis=0) / (6 * (away**2).sum(axis=0) ** 1.5)
    for column, z in (("ci_low", z0 - 1.959964), ("ci_high", z0 + 1.959964)):
        levels = stats.norm.cdf(z0 + z / (1 - acceleration * z))
        np.testing.assert_allclose(table[column], [*map(np.quantile, replicates.T, levels)], atol=5e-3)
    tail = stats.norm.cdf(stats.norm.ppf((replicates < 0).mean(axis=0).clip(0.0025, 0.9975)) - 2 * z0)
    np.testing.assert_allclose(table["pval"], np.minimum(2 * np.where(estimate > 0, tail, 1 - tail), 1), atol=0.02)


def test_index_and_test_follow_their_formulas():
    adata = fitted_studies()
    table, de = run(adata), by_gene(ec.get.de(adata))
    a, b = de.loc["a"], de.loc["b"]
    ratio = np.where(a["log_fc"].abs() < b["log_fc"].abs(), a["log_fc"] / b["log_fc"], b["log_fc"] / a["log_fc"])
    larger = np.maximum(a["pval"], b["pval"])
    np.testing.assert_allclose(table["eci"], ratio * (1 - larger))
    np.testing.assert_allclose(table["pval"], larger)
    effects, pvalues = (np.column_stack([a[column], b[column]]) for column in ("log_fc", "pval"))
    np.testing.assert_allclose(table["padj"], adjust_pair(effects, pvalues, 0))
    np.testing.assert_allclose(run(adata, independent=False)["padj"], adjust_pair(effects, pvalues, None))
    assert ((table["padj"] < 0.05) == (table["call"] != "none")).all()


def test_error_rates_and_power():
    false_shares, powers, gains, excluded, covered = [], [], [], [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        a, b = rng.uniform(0.5, 2, (2, 1000)) * rng.choice([-1, 1], (2, 1000))
        a[200:], b[100:200], b[300:] = 0, 0, 0
        adata = studies_with(a, b, seed=seed)
        table, listed = run(adata, n_resamples=400), ec.get.overlap(adata)["gene"].str[1:].astype(int)
        a, b = a[gene_number(table)], b[gene_number(table)]
        sign = table["call"].map({"equivalent": 1, "inverse": -1, "none": 0}).to_numpy(int)
        false_shares.append(np.mean((sign != np.sign(a * b))[sign != 0]))
        powers.append(np.mean((sign == np.sign(a * b))[a * b != 0]))
        gains.append(powers[-1] - (listed < 100).sum() / 100)
        excluded.append(((table["ci_low"] > 0) | (table["ci_high"] < 0))[(a != 0) != (b != 0)].mean())
        ratio = a * b / np.maximum(np.maximum(a**2, b**2), 1e-9)
        covered.append(((table["ratio_low"] <= ratio) & (ratio <= table["ratio_high"]))[(a != 0) | (b != 0)].mean())
    assert np.mean(false_shares) <= 0.065
    # Power averages 0.39, and varies by 0.075 between data sets. The gain over two lists varies far less.
    assert np.mean(powers) >= 0.3
    assert np.mean(gains) > 0.015
    assert 0.02 < np.mean(excluded) <= 0.065
    assert 0.93 < np.mean(covered) < 0.99


def test_ratio_interval_is_the_set_that_a_t_test_accepts():
    adata = fitted_studies(n_genes=60, effect=np.linspace(-3, 3, 60))
    table, de = run(adata), by_gene(ec.get.de(adata))
    ratios = np.linspace(-1, 1, 4001)
    for gene, row in table.iterrows():
        a, b = de.loc["a", gene], de.loc["b", gene]
        parts = np.array([a["se"] * b["log_fc"], b["se"] * a["log_fc"]]) ** 2
        limit = stats.t.ppf(0.975, parts.sum() ** 2 / (parts**2 / [a["df"], b["df"]]).sum())
        accepted = ratios[
            np.logical_or(
                *(
                    abs(x["log_fc"] - ratios * y["log_fc"]) <= limit * np.hypot(x["se"], ratios * y["se"])
                    for x, y in ((a, b), (b, a))
                )
            )
        ]
        assert (row["ratio_low"], row["ratio_high"]) == pytest.approx((accepted[0], accepted[-1]), abs=1e-3)


def test_min_ratio_keeps_changes_of_similar_size():
    adata = studies_with(np.full(300, 4.0), np.repeat([4.0, -4.0, 1.2], 100), n=20, normalize="none")
    plain, similar = run(adata), run(adata, min_ratio=0.5)
    third = gene_number(plain) // 100
    assert (plain["call"][third == 2] == "equivalent").mean() > 0.9
    assert (similar["call"][third == 2] == "none").all()
    assert (similar["call"][third == 0] == "equivalent").mean() > 0.9
    assert (similar["call"][third == 1] == "inverse").mean() > 0.9
    assert (similar["pval"] >= plain["pval"]).all()


@both_methods
def test_swapping_flipping_reordering_and_threads(method):
    adata = fitted_studies(n_genes=400)
    options = {"method": method, "n_resamples": 500}
    table = run(adata, ["a", "b"], n_jobs=1, **options)
    pd.testing.assert_frame_equal(run(adata, n_jobs=2, **options), table, check_exact=True)
    swapped = run(adata, ["b", "a"], **options).rename(columns={"log_fc_a": "log_fc_b", "log_fc_b": "log_fc_a"})
    swapped["direction"] = swapped["direction"].cat.rename_categories({"up_down": "down_up", "down_up": "up_down"})
    swapped["direction"] = swapped["direction"].cat.reorder_categories(table["direction"].cat.categories)
    pd.testing.assert_frame_equal(swapped, table, check_like=True)
    rng = np.random.default_rng(0)
    shuffled = adata[rng.permutation(20), rng.permutation(400)].copy()
    pd.testing.assert_frame_equal(run(shuffled, **options), table, atol=1e-5)
    assert not np.allclose(run(adata, rng=1, **options)["ci_low"], table["ci_low"])

    fit(adata, case="control", control="case", mask_obs=adata.obs["study"] == "b", name="b")
    flipped = run(adata, **options)
    np.testing.assert_allclose(
        flipped[["eci", "ci_low", "ratio_low"]], -table[["eci", "ci_high", "ratio_high"]], atol=1e-4
    )
    assert list(flipped["call"] == "inverse") == list(table["call"] == "equivalent")


@both_methods
@pytest.mark.parametrize("design", [{}, {"block": "donor"}, {"covariates": ["age"]}])
@pytest.mark.parametrize("counts", [False, True])
def test_three_per_group_with_gaps(method, design, counts):
    studies = {name: make_study(3, 3, seed=seed, counts=counts) for seed, name in enumerate("ab")}
    studies["a"].X = np.where(np.random.default_rng(0).random((6, 200)) < 0.03, np.nan, studies["a"].X)
    studies["b"] = studies["b"][:, :150]
    table = run(fit(ec.pp.combine(studies), **design), method=method, n_resamples=200)
    untested = table[gene_number(table) >= 150]
    assert untested.drop(columns=["call", "status", "log_fc_a"]).isna().all(axis=None)
    assert ((untested["status"] == "only_a") == untested["log_fc_a"].notna()).all()
    assert (untested["status"] == "only_a").sum() > 40
    assert (untested["call"] == "none").all()
    tested = table.dropna(subset="eci")
    assert len(tested) > 140
    assert tested.eval("-1 <= ci_low <= ci_high <= 1 and 0 < pval <= padj + 1e-12 and padj <= 1").all()


def are_linked(adata):
    return Pair(Comparison(None, read_studies(adata, "de"))).allowed_correlation != 0


def test_dependence_is_read_from_the_samples():
    assert are_linked(fit(shared_control(), case=["a", "b"]))
    studies = {"x": make_study(), "y": make_study(seed=1)}
    assert not are_linked(fit(ec.pp.combine(studies), block="donor"))
    tissues = ad.concat(studies, label="tissue", index_unique="-")
    assert are_linked(fit(tissues.copy(), study="tissue", donor="donor"))
    assert not are_linked(fit(tissues, study="tissue"))


def test_a_control_that_was_copied_into_two_inputs_is_shared():
    whole = shared_control()
    whole.obs["arm"], whole.obs["group"] = whole.obs["group"], np.repeat(["case", "control"], [10, 5])
    assert are_linked(fit(ec.pp.combine({arm: whole[whole.obs["arm"].isin([arm, "control"])] for arm in "ab"})))


@pytest.mark.parametrize("link", ["control", "donor"])
def test_correlation_of_the_estimates_matches_their_scatter(link):
    if link == "control":
        adata = fit(shared_control(effect=np.zeros(3000)), case=["a", "b"])
    else:
        tissues = {name: make_study(8, 8, effect=np.zeros(3000), seed=seed) for seed, name in enumerate("ab")}
        donors = np.random.default_rng(9).normal(size=(16, 3000))
        adata = ad.concat(tissues, label="tissue", index_unique="-")
        adata.X += np.vstack([donors, donors])
        adata.obs["donor"] = list(range(16)) * 2
        fit(adata, study="tissue", donor="donor")
    pair = Pair(Comparison(None, read_studies(adata, "de")))
    observed = np.corrcoef(pair.a.log_fc / pair.a.se, pair.b.log_fc / pair.b.se)[0, 1]
    assert observed > 0.4
    assert np.mean(pair.correlation) == pytest.approx(observed, abs=0.05)


def test_a_copy_of_a_study_is_refused_and_that_of_a_table_has_no_inverse_genes():
    adata = fit(ec.pp.combine({"a": make_study(), "b": make_study()}))
    with refused(adata, "same contrast of overlapping samples"):
        run(adata)
    table = run(ec.pp.combine(dict(list(ec.get.de(adata).groupby("study")))))
    assert (table["ratio"] == 1).all()
    assert "inverse" not in set(table["call"])


def test_groups_are_compared_one_by_one():
    parts = {name: fitted_studies(seed=seed) for seed, name in enumerate(["T", "B"])}
    adata = fit(ad.concat(parts, label="cell_type", index_unique="-"), study="study", groupby="cell_type")
    pd.testing.assert_frame_equal(run(adata).loc["B"], run(parts["B"]))
    with refused(adata, "no study 'T'. It is a group"):
        ec.tl.eci(adata, ["T", "B"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"studies": None}, "exactly two studies, but got 3.*`studies=`"),
        ({"studies": ["a", "z"]}, "no study 'z'.*'a', 'b', 'c'"),
        ({"studies": ["a", "a"]}, "compared with itself"),
        ({"min_ratio": 1}, "`min_ratio`"),
        ({"min_ratio": 0.5, "method": "bca"}, "no `min_ratio`"),
        ({"alpha": 5}, "`alpha`"),
        ({"n_resamples": 10**9}, "`n_resamples`.*100,000"),
        ({"n_jobs": 0}, "`n_jobs`"),
        ({"rng": -1}, "`rng`"),
        ({"de_key": "other"}, "Run `tl.de` first"),
        ({"key_added": "de"}, "already holds"),
    ],
)
def test_bad_arguments(options, message):
    adata = fitted_studies(3)
    with refused(adata, message):
        ec.tl.eci(adata, **{"studies": ["a", "b"]} | options)
