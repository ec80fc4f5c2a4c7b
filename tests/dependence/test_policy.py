"""Every number allows for what studies share, unless the user rules that out."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import by_gene, fit, make_table, shared_control

import equichange as ec
from equichange._dependence.links import Links
from equichange._store.studies import read_studies


def tables_with_one_control(n_studies, n_genes=4000):
    rng = np.random.default_rng(0)
    control = rng.normal(size=n_genes)
    changes = (rng.normal(size=(n_studies, n_genes)) - control) * 0.3 / np.sqrt(2)
    return ec.pp.combine({f"s{k}": make_table(row) for k, row in enumerate(changes)})


@pytest.mark.parametrize(("method", "effect"), [("replicability", "log_fc"), ("meta", "effect")])
def test_a_pooled_error_allows_for_a_control_that_tables_share(method, effect):
    adata = tables_with_one_control(3)

    def beyond_chance(independent):
        table = getattr(ec.get, method)(getattr(ec.tl, method)(adata, independent=independent, copy=True))
        return np.mean(np.abs(table[effect] / table["se"]) > 1.96)

    assert beyond_chance(False) < 0.025 < beyond_chance(None) < 0.065 < 0.12 < beyond_chance(True)


def test_independent_true_takes_the_noise_as_uncorrelated_in_every_number():
    adata = fit(shared_control(effect=np.zeros(600)), case=["a", "b"], method="limma")
    a, b = (by_gene(ec.get.de(adata)).loc[name] for name in "ab")
    plain = np.hypot(a["se"], b["se"])
    for independent, expected in ((True, plain), (False, a["se"] + b["se"])):
        found = by_gene(ec.get.tost(ec.tl.tost(adata, independent=independent, copy=True)))["se"]
        np.testing.assert_allclose(found, expected, rtol=1e-3)
    assert (by_gene(ec.get.tost(ec.tl.tost(adata, copy=True)))["se"] < plain).all()

    pooled = by_gene(ec.get.replicability(ec.tl.replicability(adata, independent=True, copy=True)))
    weights = 1 / (pd.concat([a["se"], b["se"]], axis=1) ** 2).add(pooled["tau2"], axis=0)
    np.testing.assert_allclose(pooled["se"], weights.sum(axis=1) ** -0.5)

    allowed, ignored = (ec.get.similarity(adata, independent=independent).iloc[0] for independent in (None, True))
    assert ignored["pval"] < 1e-3 < allowed["pval"]
    assert ignored["shared_samples"]


@pytest.mark.parametrize("block", [None, "pair"])
def test_covariates_of_their_own_do_not_hide_how_far_donors_link_two_studies(block):
    rng, n_genes = np.random.default_rng(0), 4000
    obs = pd.DataFrame({"group": np.repeat(["case", "control"], 12), "pair": np.tile(range(12), 2)})
    obs["donor"] = obs["pair" if block else "group"].astype(str) + ("" if block else obs["pair"].astype(str))
    common = rng.normal(size=(24, n_genes))
    studies = {}
    for name in "ab":
        own = obs.assign(**{column: rng.normal(size=24) for column in "xyz"}).rename(index=f"{name}{{}}".format)
        studies[name] = ad.AnnData(8 + common + rng.normal(size=common.shape), obs=own)
    adata = ad.concat(studies, label="study")
    fit(adata, study="study", donor="donor", block=block, covariates=list("xyz"))
    found = ec.get.de(adata).pivot(index="gene", columns="study", values="log_fc").corr().iloc[0, 1]
    assert Links(read_studies(adata, "de")).correlation[0, 1] == pytest.approx(found, abs=0.07)
