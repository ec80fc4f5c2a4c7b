"""A shift of all genes is removed where the normalisation is off, and nowhere else."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import fit, make_study, refused

import equichange as ec


def study_of(values):
    adata = make_study(len(values) // 2, len(values) // 2, n_genes=values.shape[1])
    adata.X = values
    return adata


def calls(adata, **options):
    return (ec.get.de(fit(adata, **options)).set_index("gene")["padj"][adata.var_names] < 0.05).to_numpy()


@pytest.mark.parametrize("n", [3, 12])
def test_the_most_variable_genes_are_not_shifted(n):
    rng = np.random.default_rng(0)
    effects = rng.choice([1, -1], 1000, p=[0.35, 0.65]) * rng.gamma(5, 0.4, 1000)
    values = 8 + np.outer(np.repeat([1, 0], n), effects) + rng.normal(0, 0.7, (2 * n, 1000))
    assert ec.get.studies(fit(study_of(values)))["shift"][0] == 0


@pytest.mark.parametrize("logged", [False, True])
def test_values_of_one_total_lose_the_shift_that_rising_genes_give_the_rest(logged):
    rng = np.random.default_rng(0)
    effects = (np.arange(1500) < 450) * rng.uniform(0.5, 2, 1500)
    amounts = rng.poisson(
        rng.lognormal(4, 2, 1500) * 2 ** (np.outer(np.repeat([1, 0], 6), effects) + rng.normal(0, 0.3, (12, 1500)))
    )
    cpm = amounts / amounts.sum(axis=1, keepdims=True) * 1e6
    adata = study_of(np.log1p(cpm) if logged else cpm)
    assert calls(adata)[450:].sum() < 50 < 200 < calls(adata, normalize="none")[450:].sum()


def test_the_contrasts_of_a_formula_are_shifted_together():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"a": np.repeat(["x", "y"], 8), "b": np.tile(np.repeat(["x", "y"], 4), 2)}).rename(index=str)
    values = 8 + rng.normal(0, 0.3, (16, 1000)) + np.repeat([0, 0.6, 0, 0.75], 4)[:, None]
    contrast = {"first": "b[T.y]", "second": {"b[T.y]": 1, "a[T.y]:b[T.y]": 1}, "both": "a[T.y]:b[T.y]"}
    adata = ec.tl.de(ad.AnnData(values, obs), formula="~ a * b", contrast=contrast, copy=True)
    first, second, both = ec.get.studies(adata)["shift"]
    assert [first, second] == pytest.approx([0.6, 0.75], abs=0.04)
    assert both == pytest.approx(second - first)

    # Half of the genes go up and half down, so either peak would do for a mode.
    values = 8 + rng.normal(0, 0.3, (16, 1000)) + np.outer(obs["b"] == "y", np.resize([0.7, -0.7], 1000))
    adata = ec.tl.de(ad.AnnData(values, obs), "b", case="y", control="x", study="a", formula="~ a * b", copy=True)
    assert ec.get.studies(adata)["shift"].tolist() == [0, 0]


@pytest.mark.parametrize("shallow", ["case", "control"])
def test_a_shallow_group_gives_no_false_genes(shallow):
    rng = np.random.default_rng(0)
    shares = np.sort(2 ** rng.normal(0, 2.3, 5000))[::-1]
    effects = np.zeros(5000)
    effects[20:60] = np.resize([2, -2], 40)
    depths = np.concatenate([rng.uniform(6e3, 2e4, 4), rng.uniform(1e6, 2.5e6, 4)])[:: 1 if shallow == "case" else -1]
    means = depths[:, None] * shares / shares.sum() * 2 ** np.outer(np.repeat([1, 0], 4), effects)
    adata = study_of(rng.negative_binomial(30, 30 / (30 + means)).astype(float))
    called = calls(adata)
    assert called[effects != 0].sum() >= 38
    assert called[effects == 0].sum() <= 6
    assert "too weak for the shallow samples" in ec.get.studies(adata)["notes"][0]


def test_totals_that_disagree_with_the_genes_are_asked_about():
    adata = make_study(4, 4, effect=np.zeros(600), counts=True)
    adata.obs["library_size"] = 5 * adata.X.sum(axis=1)
    assert calls(adata).sum() <= 2
    adata.obs["library_size"] *= np.repeat([2, 1], 4)
    with refused(adata, "library_size.*tmm.*total"):
        fit(adata)
    assert calls(adata, normalize="tmm").sum() <= 2
    assert ec.get.de(fit(adata, normalize="total"))["log_fc"].median() == pytest.approx(-1, abs=0.1)


def test_counts_lose_their_shift_even_if_the_unchanged_genes_are_a_minority():
    rng = np.random.default_rng(0)
    effects = (np.arange(1500) < 800) * rng.uniform(0.5, 3, 1500)
    means = rng.lognormal(6, 1, 1500) * 2 ** (np.outer(np.repeat([1, 0], 6), effects) + rng.normal(0, 0.15, (12, 1500)))
    adata = study_of(rng.poisson(means).astype(float))
    assert calls(adata)[800:].sum() < 60 < 400 < calls(adata, normalize="tmm")[800:].sum()
