"""The tables of `get.de`: side by side, shrunken, and why a gene has no test."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import norm
from support import fit, make_study, make_table, refused

import equichange as ec


def imported(log_fc, se, **attrs):
    table = pd.DataFrame({"gene": [f"g{i}" for i in range(len(log_fc))], "log_fc": log_fc, "se": se})
    table = ec.io.read_de(table.assign(pval=2 * norm.sf(np.abs(log_fc / se))))
    table.attrs |= attrs
    return ec.pp.combine({"a": table}, complete=True)


def shrunken(adata):
    return ec.get.de(adata, shrunk=True).set_index("gene")["log_fc_shrunk"][adata.var_names].to_numpy()


@pytest.mark.parametrize("groupby", [None, "type"])
def test_wide_has_the_long_tables_values_in_a_row_per_gene(groupby):
    adata = ec.pp.combine({name: make_study(6, 6, n_genes=60, seed=seed) for seed, name in enumerate(["b", "a"])})
    adata.obs["type"] = ["T", "B"] * 12
    adata.X[:6, 3] = np.nan
    long = ec.get.de(fit(adata, groupby=groupby), shrunk=True)
    wide = ec.get.de(adata, wide=True, shrunk=True).set_index("gene")
    labels = ["study", "group"] if groupby else ["study"]
    assert sorted(wide.index) == sorted(adata.var_names)
    assert wide.filter(like="pval").min(axis=1).is_monotonic_increasing
    assert wide.size == len(long) * (long.shape[1] - len(labels) - 1)
    for names, own in long.groupby(labels):
        own = own.drop(columns=labels).set_index("gene").add_suffix("_" + "_".join(names))
        assert_frame_equal(wide.loc[own.index, own.columns], own)


def test_wide_refuses_names_that_would_hide_a_column():
    adata = ec.pp.combine({name: make_table(np.arange(30.0)) for name in ("a", "shrunk_a")})
    with refused(adata, "Two columns would be called 'log_fc_shrunk_a'"):
        ec.get.de(adata, wide=True, shrunk=True)


@pytest.mark.parametrize("seed", range(3))
def test_shrinking_comes_near_the_posterior_mean_under_the_true_prior(seed):
    rng = np.random.default_rng(seed)
    se, truth = rng.uniform(0.1, 1, 6000), rng.normal(0, 1.5, 6000) * (rng.random(6000) < 0.2)
    log_fc = rng.normal(truth, se)
    changed, unchanged = 0.2 * norm.pdf(log_fc, 0, np.hypot(1.5, se)), 0.8 * norm.pdf(log_fc, 0, se)
    ideal = log_fc * 1.5**2 / (1.5**2 + se**2) * changed / (changed + unchanged)
    found = shrunken(imported(log_fc, se))
    assert np.mean((found - truth) ** 2) < 1.05 * np.mean((ideal - truth) ** 2) < np.mean((log_fc - truth) ** 2) / 2
    assert ((found / log_fc > 0) & (found / log_fc < 1)).all()
    np.testing.assert_allclose(shrunken(imported(-log_fc / 1000, se / 1000)), -found / 1000, rtol=1e-3, atol=1e-6)


def test_a_lone_precise_effect_stays_and_a_noisy_one_goes():
    rng = np.random.default_rng(0)
    se = np.r_[0.2, 3, rng.uniform(0.1, 0.4, 2000)]
    precise, noisy = shrunken(imported(np.r_[-5, 5, rng.normal(0, se[2:])], se))[:2]
    assert precise == pytest.approx(-5, abs=0.05)
    assert 0 < noisy < 0.5


def test_shrunken_tables_stay_and_those_without_errors_get_none():
    log_fc = np.linspace(-1, 1, 40)
    np.testing.assert_array_equal(shrunken(imported(log_fc, 0.5, shrunken=True)), log_fc)
    assert np.isnan(shrunken(ec.pp.combine({"a": pd.DataFrame({"gene": list("abcd"), "pval": 0.5})}))).all()


@pytest.mark.parametrize(
    "design",
    [
        {"condition": "group", "case": "case", "control": "control"},
        {"condition": "group", "case": "case", "control": "control", "formula": "~ group + age"},
        {"formula": "~ 0 + group + age", "contrast": {"c": {"group[case]": 1, "group[control]": -1}}},
        {"formula": "~ group", "contrast": {"c": {"group[T.control]": -1}}, "block": "pair"},
    ],
)
def test_status_says_which_side_has_a_gene(design):
    adata = make_study(5, 5, n_genes=60)
    adata.obs["pair"], is_case = list("abcde") * 2, (adata.obs["group"] == "case").to_numpy()
    adata.X[~is_case, 0] = adata.X[is_case, 1] = adata.X[:, 2] = np.nan
    ec.tl.de(adata, **design)
    ec.tl.sam(adata, n_resamples=20)
    for key in ("de", "sam"):
        status = ec.get.de(adata, key=key).set_index("gene")["status"]
        assert status[adata.var_names[:4]].tolist() == ["only_case", "only_control", "low", "tested"]
