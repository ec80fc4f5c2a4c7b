"""SAM against a slow and obvious version and R's output, and the plots of resampled results."""

from itertools import combinations, product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import external, external_study, fit, fitted_studies, make_study

import equichange as ec
from equichange._methods.sam.stats import fudge_factor, unchanged_share


def result(adata, **options):
    ec.tl.sam(adata, **options)
    return ec.get.sam_genes(adata).set_index("gene").loc[adata.var_names]


def two_sample(case, control):
    squares = case.var(axis=0) * len(case) + control.var(axis=0) * len(control)
    variance = squares / (len(case) + len(control) - 2) * (1 / len(case) + 1 / len(control))
    return case.mean(axis=0) - control.mean(axis=0), np.sqrt(variance)


def every_arrangement(design):
    """Return fitted data, and the effects and standard errors of all its arrangements."""
    effect = np.repeat([2.0, -2.0, 0.0], [20, 10, 120])
    if design == "unpaired":
        adata = make_study(4, 5, effect=effect)
        labelings = [np.isin(range(9), cases) for cases in combinations(range(9), 4)]
        return fit(adata), [two_sample(adata.X[cases], adata.X[~cases]) for cases in labelings]
    adata = make_study(7, 7, effect=effect)
    differences = adata.X[:7] - adata.X[7:]
    flipped = [differences * np.array(signs)[:, None] for signs in product([1, -1], repeat=7)]
    if design == "paired":
        fit(adata, block="donor")
    else:
        adata = adata[:7].copy()
        adata.X = differences
        ec.tl.de_ratios(adata)
    return adata, [(values.mean(axis=0), stats.sem(values)) for values in flipped]


@pytest.mark.parametrize("design", ["unpaired", "paired", "one sample"])
def test_equals_the_procedure_step_by_step(design, monkeypatch):
    monkeypatch.setattr("equichange._methods.sam.stats._BATCH_VALUES", 1)
    adata, fits = every_arrangement(design)
    ours = result(adata, s0=0.1)
    null = np.array([effect / (se + 0.1) for effect, se in fits])
    d, expected = np.sort(null[0]), np.sort(null, axis=1).mean(axis=0)
    np.testing.assert_allclose(ours["stat"], null[0])
    np.testing.assert_allclose(ours.sort_values("stat")["expected"], expected, atol=1e-6)
    pval = [np.mean(np.abs(null) >= abs(own) - 1e-9) for own in null[0]]
    np.testing.assert_allclose(ours["pval"], pval)
    np.testing.assert_allclose(ours["padj"], stats.false_discovery_control(pval))
    for row in ec.get.sam(adata, delta=[0.05, 0.3, 0.8, 2, 50]).itertuples():
        high = d[(expected >= 0) & (d - expected >= row.delta)].min(initial=np.inf)
        low = d[(expected < 0) & (expected - d >= row.delta)].max(initial=-np.inf)
        called = (null[0] >= high) | (null[0] <= low)
        n_false = ((null >= high - 1e-9) | (null <= low + 1e-9)).sum(axis=1).mean()
        assert (row.cut_low, row.cut_high, row.n_called) == pytest.approx((low, high, called.sum()))
        assert (row.n_false, row.fdr) == pytest.approx((n_false, min(n_false / max(called.sum(), 1), 1)))
        np.testing.assert_array_equal(ours["delta"] >= row.delta, called)


def test_agrees_with_siggenes():
    expected = pd.read_csv(external("reference/sam/expected.csv"), index_col=0)
    table = pd.read_csv(external("reference/sam/expected_delta.csv"))
    adata = fit(external_study("reference/sam/golub"), case="AML", control="ALL", method="limma")
    ours = result(adata)
    np.testing.assert_allclose(ours["stat"], expected["d"], atol=1e-6)
    np.testing.assert_allclose(ours[["pval", "padj"]], expected[["pval", "qval"]], atol=0.015)
    assert unchanged_share(expected["pval"].to_numpy()) == pytest.approx(table["p0"][0], abs=1e-4)
    deltas = ec.get.sam(adata, delta=table["Delta"])
    np.testing.assert_allclose(deltas["n_called"], table["Called"], rtol=0.03)
    np.testing.assert_allclose(deltas["fdr"], table["FDR"], rtol=0.1, atol=5e-4)


def test_fudge_factor_evens_out_the_spread():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6, 2000)) * rng.lognormal(sigma=0.5, size=2000)
    effect, se = two_sample(values[:3], values[3:])
    windows = np.argsort(se).reshape(100, -1)

    def unevenness(s0):
        return stats.variation(stats.median_abs_deviation((effect / (se + s0))[windows], axis=1))

    best = min([0, *np.percentile(se, range(0, 101, 5))], key=unevenness)
    assert fudge_factor(effect, se) == pytest.approx(best)
    assert best > 0


def test_random_permutations_mirror_with_the_data():
    adata = make_study(8, 7, n_genes=600)
    expected = result(fit(adata.copy()), n_jobs=1)
    assert expected["pval"].min() > 0
    adata.X = -adata.X
    mirrored = result(fit(adata))
    np.testing.assert_allclose(mirrored[["stat", "expected"]], -expected[["stat", "expected"]], atol=1e-6)
    np.testing.assert_allclose(mirrored[["padj", "delta"]], expected[["padj", "delta"]], atol=1e-6)


@pytest.mark.parametrize("s0", [None, 0])
def test_missing_values_and_genes_without_variance(s0):
    adata = make_study(4, 4)
    adata.X[np.random.default_rng(0).random(adata.shape) < 0.15] = np.nan
    adata.X[:, 0] = [1, 1, 1, 1, 0, 0, 0, 0]
    adata.X[:, 1] = [1, 0, 1, 0, 1, 0, 1, 0]
    adata.X[:, 2] = [1, np.nan, np.nan, np.nan, 2, np.nan, np.nan, np.nan]
    adata.X[:, 3] = 5
    ours = result(fit(adata), s0=s0).drop(columns="study")
    assert ours.iloc[2:4].isna().all(axis=None)
    assert np.isfinite(ours.drop(["g2", "g3"])).all(axis=None)
    assert ours.dropna().sort_values("stat")["expected"].is_monotonic_increasing
    assert abs(ours["expected"].mean()) < 1e-3


@pytest.mark.parametrize(("n_genes", "options"), [(1, {}), (12, {"covariates": "age"}), (300, {"method": "voom"})])
def test_other_designs_find_the_changed_gene(n_genes, options):
    adata = make_study(6, 6, effect=5.0 * (np.arange(n_genes) == 0), counts="method" in options)
    ec.tl.sam(fit(adata, **options))
    top = ec.get.de(adata, key="sam").iloc[0]
    assert top["gene"] == "g0"
    assert top["padj"] < 0.05


def test_three_against_three_is_explained(caplog):
    assert not (result(fit(make_study(3, 3)))["padj"] < 0.05).any()
    assert "no q-value can be below 0.1" in caplog.text


def test_delta_table():
    adata = fitted_studies()
    with pytest.raises(ValueError, match=r"Run `tl\.sam` first"):
        ec.get.sam(adata)
    ec.tl.sam(adata)
    table = ec.get.sam(adata)
    assert list(table)[:5] == ["study", "delta", "n_called", "fdr", "s0"]
    for _, rows in table.groupby("study"):
        assert len(rows) >= 20
        assert rows["n_called"].is_monotonic_decreasing
        assert rows["n_called"].min() > 0
    pd.testing.assert_frame_equal(ec.get.sam(adata[:, :5]), table)
    assert len(ec.get.sam_genes(adata[:, :5])) == 10
    for options, message in [({"key": "de"}, "holds no result"), ({"delta": [1, 0]}, "`delta` must")]:
        with pytest.raises(ValueError, match=message):
            ec.get.sam(adata, **options)


def test_sam_plot_shows_the_calls_of_the_table():
    adata = fitted_studies()
    ec.tl.sam(adata)
    assert [ax.get_title() for ax in ec.pl.sam(adata, show=False)] == ["a", "b"]
    ax = ec.pl.sam(adata, "b", delta=0.4, show=False)
    none, up, down = (len(points.get_offsets()) for points in ax.collections)
    assert up + down == ec.get.sam(adata, delta=0.4)["n_called"][1] == 200 - none
    ax = ec.pl.sam(adata, "a", alpha=1e-9, show=False)
    assert ax.get_legend().get_title().get_text().startswith("No Δ")


def test_p_value_plots():
    adata = fitted_studies()
    assert len(ec.pl.pvalues(adata, show=False)) == 4
    ec.tl.rbm(adata)
    pval = ec.get.de(adata, key="rbm").query("study == 'a'")["pval"]
    histogram, qq = ec.pl.pvalues(adata, "a", key="rbm", show=False)
    assert histogram.patches[0].get_height() == (pval <= 0.05).sum()
    assert sum(bar.get_height() for bar in histogram.patches) == 200
    np.testing.assert_allclose(qq.collections[-1].get_offsets()[:, 1], -np.log10(pval))
    ax = plt.subplot()
    assert ec.pl.pvalues(adata, "a", kind="qq", ax=ax, show=False) is ax
    with pytest.raises(ValueError, match="Choose one"):
        ec.pl.pvalues(adata, ax=ax, show=False)


@pytest.mark.parametrize(("distribution", "skew"), [("normal", 0), ("lognormal", 1), ("mixed", -1)])
def test_simulation_carries_its_truth(distribution, skew):
    adata = ec.datasets.simulate_two_groups((400, 600), distribution=distribution, changed=0.25, log_fc=-2)
    cases = (adata.obs["group"] == "case").to_numpy()
    assert (cases.sum(), adata.var["changed"].sum()) == (400, 125)
    effect, se = two_sample(adata.X[cases], adata.X[~cases])
    assert np.std((effect - adata.var["true_log_fc"]) / se) == pytest.approx(1, abs=0.2)
    assert np.clip(np.round(2 * np.median(stats.skew(adata.X[~cases]))), -1, 1) == skew
    assert np.median(adata.X[~cases].var(axis=0)) == pytest.approx(0.09 * 4 / stats.chi2.median(4), rel=0.2)
    with pytest.raises(ValueError, match="`n_samples`"):
        ec.datasets.simulate_two_groups((1, 5))
