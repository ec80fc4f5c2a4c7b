import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import external_study, fit, fitted_studies, make_study, make_table, saved_and_read

import equichange as ec
from equichange._numerics.holdout import concordance

EFFECT = np.repeat([1.5, -1.5, 0], [30, 30, 240])


def cohorts(signs, *, as_tables=False):
    if as_tables:
        rng = np.random.default_rng(0)
        return ec.pp.combine({f"s{k}": make_table(sign * EFFECT, rng=rng) for k, sign in enumerate(signs)})
    return fit(ec.pp.combine({f"s{k}": make_study(effect=sign * EFFECT, seed=k) for k, sign in enumerate(signs)}))


def test_concordance_is_the_auc():
    rng = np.random.default_rng(0)
    scores, is_case = rng.integers(0, 6, 30) * 1.0, np.arange(30) < 12
    assert concordance(scores, is_case * 1.0) == pytest.approx(stats.mannwhitneyu(scores[:12], scores[12:])[0] / 216)
    assert concordance(np.array([1, 3, 2, 4.0]), np.arange(4.0)) == pytest.approx(5 / 6)


@pytest.mark.parametrize("as_tables", [False, True])
def test_a_strong_swapped_study_opposes_and_spoils_no_other(as_tables, tmp_path):
    adata = cohorts([1, 1, -3], as_tables=as_tables)
    ec.tl.holdout(adata)
    table = ec.get.holdout(saved_and_read(adata, tmp_path))
    assert table["verdict"].tolist() == ["agrees", "agrees", "opposes"]
    np.testing.assert_array_equal(table["auc"], [np.nan] * 3 if as_tables else [1, 1, 0])


@pytest.mark.parametrize("tool", ["sharing", "meta", "replicability"])
def test_tools_name_the_studies_that_oppose_a_majority(tool, caplog):
    for signs, named in (([1, -1, 1, -1, 1], ["s1", "s3"]), ([1, 1, -1, -1], []), ([1, 1, 1], [])):
        caplog.clear()
        adata = cohorts(signs, as_tables=tool == "meta")
        getattr(ec.tl, tool)(adata)
        assert getattr(ec.get, tool)(adata).attrs["opposing"] == named
        assert ("'s1', 's3' oppose" in caplog.text) == bool(named)


def test_replicability_needs_no_samples_to_name_one():
    adata = cohorts([1, 1, -1])[:0].copy()
    ec.tl.replicability(adata)
    assert ec.get.replicability(adata).attrs["opposing"] == ["s2"]


def test_neither_a_shared_control_nor_coexpression_makes_inert_studies_agree():
    rng, verdicts = np.random.default_rng(0), []
    obs = pd.DataFrame({"group": np.repeat([*"abcd", "control"], 5)}).rename(index=str)
    for _ in range(10):
        values = 8 + rng.normal(size=(25, 600)) + rng.normal(size=(25, 2)) @ rng.normal(0, 0.5, (2, 600))
        adata = fit(ad.AnnData(values, obs), case=list("abcd"), method="limma")
        verdicts += list(ec.get.holdout(ec.tl.holdout(adata, copy=True))["verdict"])
    assert verdicts.count("unclear") >= 34


def test_inert_drugs_do_not_hide_an_active_one_with_the_same_control():
    rng = np.random.default_rng(0)
    common, own = rng.normal(size=(2, 3000))
    effects = np.array([2.2 * common, common + own, *np.zeros((5, 3000))])
    obs = pd.DataFrame({"group": np.repeat([*"abcdef", "control"], 6)}).rename(index=str)
    values = 12 + np.repeat(effects, 6, axis=0) + rng.normal(size=(42, 3000))
    adata = fit(ad.AnnData(values, obs), case=list("abcdef"), method="limma")
    table = ec.get.holdout(ec.tl.holdout(adata, copy=True))
    assert table["verdict"].tolist() == ["agrees"] * 2 + ["unclear"] * 4
    assert table["auc"][:2].min() > 0.9


@pytest.mark.parametrize("signs", [[1, -1], [3, 3, -1, -1]])
def test_sides_of_equal_size_both_oppose(signs, caplog):
    adata = cohorts(signs)
    ec.tl.holdout(adata)
    assert set(ec.get.holdout(adata)["verdict"]) == {"opposes"}
    assert "No majority" in caplog.text


def test_a_donor_with_one_sample_is_not_scored():
    adata = make_study(6, 6, effect=EFFECT)
    adata.obs["donor"] = [*"abcdef", *"abcdgh"]
    other = make_study(6, 6, effect=EFFECT, seed=1)
    other.obs["donor"] = [*"ijklmn"] * 2
    adata = fit(ec.pp.combine({"a": adata, "b": other}), block="donor")
    ax = ec.pl.holdout(ec.tl.holdout(adata, copy=True), show=False)
    cases, controls = (dots.get_offsets()[:, 0] for dots in ax.collections)
    assert len(cases) == len(controls) == 10
    assert cases.min() > 0.1 > -0.1 > controls.max()


def test_cell_types_are_held_out_within_each_study():
    parts = {name: fitted_studies(seed=seed) for seed, name in enumerate(["T", "B"])}
    adata = fit(ad.concat(parts, label="cell_type", index_unique="-"), study="study", groupby="cell_type")
    ec.tl.holdout(adata, across="groups")
    table = ec.get.holdout(adata)
    assert table[["group", "study"]].agg("".join, axis=1).tolist() == ["aT", "aB", "bT", "bB"]
    assert (table["verdict"] == "agrees").all()


def test_five_prostate_cohorts_agree():
    names = ["Welsh", "Yu", "Varambally", "Tomlins", "Lapointe", "Study7"]
    adata = fit(ec.pp.combine({name: external_study(f"data/prostate/{name}") for name in names}))
    auc = ec.get.holdout(ec.tl.holdout(adata, copy=True))["auc"]
    assert auc[:5].min() > 0.83
    assert auc[5] < 0.4

    swapped = adata.obs["study"].isin(["Welsh", "Lapointe"])
    adata.obs["group"] = np.where((adata.obs["group"] == "case") ^ swapped, "case", "control")
    verdicts = ec.get.holdout(ec.tl.holdout(fit(adata), names[:5], copy=True))["verdict"]
    assert verdicts.tolist() == ["opposes", "agrees", "agrees", "agrees", "opposes"]


@pytest.mark.parametrize("n_tiny", [1, 4])
@pytest.mark.parametrize("sign", [1, -1])
def test_tiny_errors_do_not_decide_who_opposes(n_tiny, sign):
    rng = np.random.default_rng(0)
    truth = np.r_[np.tile([1.2, -1.2], 20), np.zeros(260)]
    tables = {name: make_table(truth * (sign if name == "b" else 1), rng=rng) for name in "abc"}
    for name, table in tables.items():
        table.loc[300 - n_tiny :, ["log_fc", "se"]] = -sign if name == "b" else 1, 0.001
    adata = ec.pp.combine(tables)
    ec.tl.replicability(adata)
    assert ec.get.replicability(adata).attrs["opposing"] == ([] if sign == 1 else ["b"])
