"""Slopes that differ between donors."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import equichange as ec


def time_courses(spread, *, n_donors=6, seed=0):
    """The first tenth of the genes rise. Each donor's slopes stray from the common ones by `spread`."""
    rng = np.random.default_rng(seed)
    donor, time = np.repeat(np.arange(n_donors), 5), np.tile(np.arange(5.0), n_donors)
    slopes = 0.6 * (np.arange(2000) < 200) + spread * rng.normal(size=(n_donors, 2000))
    noise = rng.normal(size=(len(time), 2000)) * 0.3 * np.sqrt(6 / rng.chisquare(6, 2000))
    obs = pd.DataFrame({"donor": donor.astype(str), "time": time}).rename(index=str)
    return ad.AnnData(rng.normal(8, 1, (n_donors, 2000))[donor] + slopes[donor] * time[:, None] + noise, obs=obs)


def pvals(adata, **options):
    ec.tl.de(adata, "time", **options)
    return ec.get.de(adata).set_index("gene")["pval"].reindex(adata.var_names).to_numpy()


@pytest.mark.parametrize("argument", ["block", "donor"])
@pytest.mark.parametrize("gaps", [False, True])
def test_the_donors_are_the_replicates_of_a_slope(argument, gaps):
    adata = time_courses(0.25)
    if gaps:
        adata = adata[(adata.obs["time"] < 3) | (adata.obs["donor"] > "1")].copy()
        adata.X[np.random.default_rng(1).random(adata.shape) < 0.05] = np.nan
    assert np.mean(pvals(adata, method="limma", **{argument: "donor"})[200:] < 0.01) > 0.08
    found = pvals(adata, **{argument: "donor"})
    assert np.mean(found[200:] < 0.01) < 0.025
    assert np.mean(found[:200] < 0.01) > 0.7
    assert "slopes that differ" in ec.get.studies(adata)["notes"][0]


def test_equal_slopes_lose_nothing():
    adata = time_courses(0)
    np.testing.assert_allclose(pvals(adata, block="donor"), pvals(adata, block="donor", method="limma"), rtol=1e-6)
