"""tl.sdef on the studies of tl.rbm and tl.de_ratios."""

import numpy as np
from support import fitted_studies, make_study

import equichange as ec


def test_lists_use_the_resampled_pvalues():
    adata = fitted_studies(n_case=6, n_control=6)
    ec.tl.rbm(adata, n_resamples=199)
    ec.tl.sdef(adata, de_key="rbm", step=0.05, n_resamples=99)
    assert ec.get.sdef(adata)[["null", "verdict"]].iloc[0].tolist() == ["samples", "significant"]
    pvals = ec.get.de(adata, key="rbm").pivot(index="gene", columns="study", values="pval")
    genes = ec.get.sdef_genes(adata, 0.05).set_index("gene")
    assert set(genes.index) == set(pvals.index[pvals.max(axis=1) <= 0.05])
    np.testing.assert_array_equal(genes["pval_a"], pvals.loc[genes.index, "a"])


def test_log_ratios_are_tested_by_flipping_signs():
    arrays = {}
    for seed, name in enumerate("ab"):
        both = make_study(7, 7, seed=seed)
        arrays[name] = both[:7].copy()
        arrays[name].X = both.X[:7] - both.X[7:]
    adata = ec.pp.combine(arrays)
    ec.tl.de_ratios(adata)
    ec.tl.sdef(adata, step=0.05, n_resamples=99)
    assert ec.get.sdef_tests(adata)["n_arrangements"].tolist() == [2**7, 2**7]
    assert ec.get.sdef(adata)["verdict"].iloc[0] == "significant"
