"""Batches that nobody recorded."""

import numpy as np
import pytest
from support import by_gene, fit, make_study, refused, saved_and_read

import equichange as ec

N_GENES, N_CHANGED = 1000, 100


def with_batch(seed, *, n=8, counts=False):
    """Three quarters of the cases and a quarter of the controls are in a batch that moves half of the genes."""
    adata, rng = make_study(n, n, n_genes=N_GENES, seed=seed, counts=counts), np.random.default_rng([seed, 1])
    adata.obs["batch"] = np.r_[np.arange(n) < 0.75 * n, np.arange(n) < 0.25 * n]
    steps = np.outer(adata.obs["batch"], rng.normal(0, 1.5, N_GENES) * (rng.random(N_GENES) < 0.5))
    adata.X = rng.binomial(adata.X, 2 ** (steps - steps.max(axis=0))) if counts else adata.X + steps
    return adata


def true_and_false(adata, key="de"):
    called = ec.get.de(adata, key=key).query("padj < 0.05")["gene"].str[1:].astype(int)
    return np.array([(called < N_CHANGED).sum(), (called >= N_CHANGED).sum()])


@pytest.mark.parametrize("counts", [False, True])
def test_a_hidden_batch_is_as_good_as_a_known_one(counts):
    data_sets = [with_batch(seed, counts=counts) for seed in range(5)]
    ignored, known, hidden = (
        sum(true_and_false(fit(adata, **options)) for adata in data_sets)
        for options in ({}, {"covariates": "batch"}, {"hidden": "auto"})
    )
    assert hidden[1] < 0.1 * hidden.sum()
    assert hidden[0] > 0.95 * known[0]
    assert hidden[0] > ignored[0]
    for adata in data_sets:
        factor = ec.get.samples(adata).set_index("sample")["factor_1"]
        assert abs(factor.corr(adata.obs["batch"].astype(float))) > 0.95


@pytest.mark.parametrize("options", [{}, {"block": "donor"}, {"donor": "donor"}])
def test_the_factors_are_covariates_to_everything_that_follows(options, tmp_path):
    hidden = saved_and_read(fit(with_batch(0), hidden=2, method="limma", **options), tmp_path)
    known = with_batch(0)
    known.obs = known.obs.join(ec.get.samples(hidden).set_index("sample")[["factor_1", "factor_2"]])
    fit(known, covariates=["factor_1", "factor_2"], method="limma", **options)
    for adata in (hidden, known):
        ec.tl.ftest(adata)
        ec.tl.sam(adata, n_resamples=50)
    for read in (ec.get.de, ec.get.ftest, lambda adata: ec.get.de(adata, key="sam")):
        np.testing.assert_allclose(by_gene(read(hidden))["pval"], by_gene(read(known))["pval"], rtol=1e-6)


def test_the_order_of_genes_and_the_sign_do_not_matter():
    adata = with_batch(0)
    turned = adata[:, ::-1].copy()
    ec.tl.de(turned, "group", case="control", control="case", hidden=2)
    statistics = [by_gene(ec.get.de(fitted))["stat"].to_numpy() for fitted in (fit(adata, hidden=2), turned)]
    np.testing.assert_allclose(statistics[0], -statistics[1], atol=1e-6)


@pytest.mark.parametrize(
    ("n_genes", "hidden", "message"),
    [(200, 5, "room for at most 4"), (30, 1, "only 30 that vary"), (200, -1, "hidden"), (200, "all", "hidden")],
)
def test_impossible_factors_are_refused(n_genes, hidden, message):
    adata = make_study(n_genes=n_genes)
    with refused(adata, message):
        fit(adata, hidden=hidden)
