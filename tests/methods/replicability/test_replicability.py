import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import FIXTURES, by_gene, fit, fitted_studies, in_gene_order, make_study, make_table, refused

import equichange as ec


def run(adata, *args, **options):
    ec.tl.replicability(adata, *args, **options)
    return in_gene_order(ec.get.replicability(adata))


def from_tables(effects, se=0.3, rng=None):
    return ec.pp.combine(
        {f"s{k}": make_table(row, se, rng=rng).dropna() for k, row in enumerate(effects)}, complete=True
    )


def test_random_effects_equal_metafor():
    expected = pd.read_csv(FIXTURES / "meta.csv")
    tables = {
        k: make_table(expected[f"log_fc_{k}"], expected[f"se_{k}"]).assign(gene=expected["gene"]) for k in "12345"
    }
    table = run(ec.pp.combine({name: own.dropna() for name, own in tables.items()}, complete=True))
    columns = ["log_fc", "se", "tau2", "i2"]
    np.testing.assert_allclose(table[columns], expected[columns], atol=1e-10)
    assert table["n_studies"].tolist() == expected.filter(like="log_fc_").notna().sum(axis=1).tolist()


def test_random_effects_allow_for_a_shared_control():
    adata = make_study(20, 5, effect=np.zeros(4000))
    adata.obs["group"] = np.repeat([*"abcd", "control"], 5)
    table = run(fit(adata, case=list("abcd")))
    assert 0.85 < (table["log_fc"] / table["se"]).std() < 1.15


def test_directions_and_missing_genes(caplog):
    genes = np.array([[3, 3, 0, 0], [-3, np.nan, -3, np.nan], [3, -3, 0, 0], [3, 3.1, -3, -3], [3, *[np.nan] * 3]])
    table = run(from_tables(genes.T), independent=True)
    assert (table["padj"] < 0.05).tolist() == [True, True, False, True, False]
    assert table["direction"][[0, 1]].tolist() == ["up", "down"]
    assert table["n_studies"].tolist() == [4, 2, 4, 4, 1]
    assert table["both_directions"].tolist() == [False, False, False, True, False]
    assert "replicate both up and down: 1." in caplog.text
    assert table.loc[4, ["direction", "pval", "padj"]].isna().all()
    assert table.loc[4, ["status", "log_fc"]].tolist() == ["untested", pytest.approx(3)]
    np.testing.assert_allclose(table["pval"][[0, 1]], np.array([3, 1]) * 2 * stats.norm.sf(10))


@pytest.mark.parametrize(("n_studies", "r"), [(3, 2), (5, 3), (8, 4)])
def test_fdr_holds_with_more_power_than_bh(n_studies, r):
    false_shares, gains = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        active = rng.random((n_studies, 2000)) < rng.choice([0, 0.4, 0.9], 2000, p=[0.6, 0.25, 0.15])
        effects = active * rng.uniform(0.5, 1.5, active.shape) * np.where(rng.random(active.shape) < 0.85, 1, -1)
        effects[1:][rng.random((n_studies - 1, 2000)) < 0.1] = np.nan
        table = run(from_tables(effects, rng=rng), min_studies=r, independent=True)
        true = (effects * np.where(table["direction"] == "up", 1, -1) > 0).sum(axis=0) >= r
        called = table["padj"] < 0.05
        false_shares.append((called & ~true).sum() / called.sum())
        gains.append(called.sum() - (stats.false_discovery_control(table["pval"].dropna()) < 0.05).sum())
    assert np.mean(false_shares) <= 0.065
    assert min(gains) > 0


def test_study_order_and_signs():
    effects = np.random.default_rng(0).normal(size=(4, 300))
    table = run(from_tables(effects), independent=True)
    pd.testing.assert_frame_equal(run(from_tables(effects), ["s2", "s0", "s3", "s1"], independent=True), table)
    flipped = run(from_tables(-effects), independent=True)
    np.testing.assert_allclose(flipped[["padj", "log_fc"]], table[["padj", "log_fc"]] * [1, -1])
    assert (flipped["direction"] != table["direction"]).all()


@pytest.mark.parametrize(("r", "message"), [(1, "`min_studies`"), (4, "at least 4 studies, but got 3")])
def test_bad_min_studies(r, message):
    adata = fitted_studies(3)
    with refused(adata, message):
        ec.tl.replicability(adata, min_studies=r)


def test_overlap_is_the_intersection():
    adata = fitted_studies(3, effect=np.linspace(-3, 3, 200))
    fit(adata, case="control", control="case", mask_obs=adata.obs["study"] == "c", name="c")
    de, table = by_gene(ec.get.de(adata)), ec.get.overlap(adata, studies=["a", "b"], alpha=0.01)
    assert set(table["gene"]) == set(de.loc["a"].query("padj < 0.01").index) & set(
        de.loc["b"].query("padj < 0.01").index
    )
    assert list(table["direction"]) == list(np.where(table["log_fc_a"] > 0, "up", "down"))
    assert set(ec.get.overlap(adata)["direction"]) == {"mixed"}
