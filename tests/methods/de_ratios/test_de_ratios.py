"""Two-colour log ratios."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import by_gene, fit, make_study, refused, saved_and_read

import equichange as ec

SWAPPED = np.array([False, True, False, True, False, False])


def arrays(seed=0, swapped=SWAPPED):
    pairs = make_study(6, 6, seed=seed)
    adata = pairs[:6].copy()
    adata.X = (pairs.X[:6] - pairs.X[6:]) * np.where(swapped, -1, 1)[:, None]
    adata.obs["swapped"] = swapped
    return adata


def result(adata, **options):
    return by_gene(ec.get.de(ec.tl.de_ratios(adata, copy=True, **options)))


@pytest.mark.parametrize(
    ("dye_effect", "t", "pval"),
    [
        (False, [-0.0522821298, 0.185900229, -0.057614145], [0.959991789, 0.859781938, 0.955916549]),
        (True, [-0.178952906, 0.185656676, 0.841749027], [0.865211201, 0.86208586, 0.439459513]),
    ],
)
def test_agrees_with_limma(dye_effect, t, pval):
    """limma: eBayes(lmFit(M, design)) with design c(1, -1, 1, -1, 1), alone or after a column of ones."""
    values = np.sin(np.arange(1, 101) ** 2).reshape(5, 20) * np.arange(1, 21) / 10
    values[0, 1] = np.nan
    adata = ad.AnnData(values)
    adata.obs["design"] = [1, -1, 1, -1, 1]
    ours = result(adata, dye_swap="design", dye_effect=dye_effect).loc["ratio"].loc[["0", "1", "19"]]
    np.testing.assert_allclose(ours["stat"], t, rtol=1e-6)
    np.testing.assert_allclose(ours["pval"], pval, rtol=1e-6)


def test_ratios_are_the_differences_of_a_paired_study():
    paired = by_gene(ec.get.de(fit(make_study(6, 6), block="donor", name="ratio")))
    ours = result(arrays(), dye_swap="swapped")
    pd.testing.assert_frame_equal(ours.drop(columns="mean_expr"), paired.drop(columns="mean_expr"))
    np.testing.assert_allclose(ours["mean_expr"], ours["log_fc"])


@pytest.mark.parametrize("marks", [(True, False), (1, 0), (-1.0, 1.0), ("Yes ", "no"), ("TRUE", "FALSE")])
def test_every_way_to_mark_a_swap_equals_turning_it_back(marks):
    adata = arrays()
    adata.obs["swapped"] = np.where(SWAPPED, *marks)
    expected = result(arrays(swapped=np.zeros(6, bool)), covariates="age")
    pd.testing.assert_frame_equal(result(adata, dye_swap="swapped", covariates="age"), expected)


def test_dye_effect_removes_a_bias_and_covariates_keep_the_mean():
    biased = arrays()
    biased.X += np.linspace(-3, 3, 200)
    columns, options = ["log_fc", "se"], {"dye_swap": "swapped", "dye_effect": True}
    pd.testing.assert_frame_equal(result(biased, **options)[columns], result(arrays(), **options)[columns])
    biased.obs["batch"] = list("aaabbc")
    adjusted = result(biased, dye_swap="swapped", covariates="batch")
    np.testing.assert_allclose(adjusted["log_fc"], adjusted["mean_expr"])


def test_log_base():
    natural = arrays()
    natural.X *= np.log(2)
    pd.testing.assert_frame_equal(result(natural, log_base=np.e), result(arrays()))


@pytest.mark.parametrize("dye_effect", [False, True])
@pytest.mark.parametrize("method", ["calibrated", "bca"])
def test_ratio_studies_work_everywhere(dye_effect, method, tmp_path):
    adata = ec.pp.combine({"a": arrays(1), "b": arrays(2)})
    ec.tl.de_ratios(adata, dye_swap="swapped", dye_effect=dye_effect)
    adata = saved_and_read(adata, tmp_path)
    ec.tl.eci(adata, method=method, n_resamples=100)
    eci = ec.get.eci(adata)
    assert eci["gene"][eci["call"] == "equivalent"].isin([f"g{i}" for i in range(20)]).sum() >= 10
    assert (eci["ci_low"] <= eci["ci_high"]).all()
    ec.tl.rbm(adata, resampling="bootstrap", n_resamples=50)
    ec.tl.sam(adata)
    values = ec.get.gene_values(adata, "g0").groupby("study")["value"].mean()
    np.testing.assert_allclose(values, by_gene(ec.get.de(adata)).xs("g0", level="gene")["mean_expr"])
    assert ec.pl.gene(adata, "g0", show=False).collections
    assert len(ec.pl.volcano(adata, show=False)) == 2


def test_groups_with_one_array_are_skipped(caplog):
    adata = arrays()
    adata.obs["tissue"] = list("aaabbc")
    assert result(adata, groupby="tissue").index.unique("group").tolist() == ["a", "b"]
    assert "only 1 array" in caplog.text


def test_refusals():
    adata = arrays()
    adata.obs = adata.obs.assign(dye=["Cy3", "Cy5"] * 3, ones=1, gaps=[1, 0, 1, 0, 1, np.nan])
    adata.layers["plain"] = 2 ** (adata.X / 10)
    for options, message in [
        ({"dye_swap": "dye"}, "True for the swapped"),
        ({"dye_swap": "ones"}, "True for the swapped"),
        ({"dye_swap": "gaps"}, "whether 's5' are swapped"),
        ({"dye_swap": "absent"}, "must name a column"),
        ({"dye_effect": True}, "Pass `dye_swap`"),
        ({"dye_effect": True, "dye_swap": "swapped", "mask_obs": ~SWAPPED}, "both orientations"),
        ({"layer": "plain"}, "log ratios lie around 0"),
        ({"mask_obs": np.arange(6) == 0}, "only 1 array"),
    ]:
        with refused(adata, message):
            ec.tl.de_ratios(adata, **options)
    ec.tl.de_ratios(adata, mask_obs=SWAPPED)
    with refused(adata, "is taken"):
        ec.tl.de_ratios(adata, mask_obs=~SWAPPED)
    adata.X[1, 0] += 1
    with refused(adata, r"Run `tl\.de_ratios` again"):
        ec.tl.rbm(adata)


def test_log_intensities_with_a_few_negative_values_are_refused():
    adata = make_study()
    adata.X[0, :3] = -1
    with refused(adata, "log ratios lie around 0"):
        ec.tl.de_ratios(adata)
