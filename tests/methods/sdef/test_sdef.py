"""tl.sdef with its getters and plots."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import external, external_study, fit, fitted_studies, make_study, refused, saved_and_read, shared_control

import equichange as ec

QUICK = {"step": 0.05, "n_resamples": 99}


def tables(pvals, log_fcs=None, names="abcdefghijklm"):
    frames = {}
    for k, (name, pval) in enumerate(zip(names, pvals, strict=False)):
        frames[name] = pd.DataFrame({"gene": [f"g{i}" for i in range(len(pval))], "pval": pval})
        if log_fcs is not None:
            frames[name]["log_fc"] = log_fcs[k]
    return ec.pp.combine(frames, complete=True)


def related(n_studies=2, n_genes=500, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n_studies, n_genes)) + 3 * rng.normal(size=n_genes) * (np.arange(n_genes) < 100)
    return np.exp(-(z**2) / 2).round(3), z


def rules(adata, studies=None, **options):
    ec.tl.sdef(adata, studies, **QUICK | options)
    return ec.get.sdef(adata).set_index("rule")


@pytest.mark.parametrize(
    ("name", "t_max", "r2"),
    [("liver_muscle", (2.5086, 0.02, 68), (0.04, 104)), ("three_tissues", (1.6685, 0.12, 110), (np.nan, 0))],
)
def test_the_examples_of_the_paper(name, t_max, r2):
    pvals = pd.read_csv(external(f"reference/sdef/{name}.pvals.csv.gz"), index_col=0)
    expected = pd.read_csv(external(f"reference/sdef/{name}.expected.csv")).set_index("h")
    adata = tables(pvals.to_numpy().T, names=pvals.columns)
    found = rules(adata, step=0.01)
    np.testing.assert_allclose(found.loc["T_max", ["T", "h", "n_common"]].astype(float), t_max, atol=5e-5)
    np.testing.assert_allclose(found.loc["R2", ["h", "n_common"]].astype(float), r2)
    assert found.loc["R_max", "h"] == t_max[1]
    assert [len(ec.get.sdef_genes(adata, rule)) for rule in ("T_max", "R2")] == [t_max[2], r2[1]]
    curve = ec.get.sdef_curve(adata).set_index("h").loc[expected.index]
    exact, bayesian = expected.columns.difference(["R", "R_low", "R_high"]), ["R", "R_low", "R_high"]
    np.testing.assert_allclose(curve[exact], expected[exact], rtol=1e-12)
    enough = expected["n_common"] > 30
    np.testing.assert_allclose(curve.loc[enough, bayesian], expected.loc[enough, bayesian], rtol=0.06)


def test_the_prostate_studies_overlap():
    adata = fit(
        ec.pp.combine({name: external_study(f"data/prostate/{name}") for name in ("Welsh", "Yu", "Varambally")}),
        method="limma",
    )
    for studies in (["Welsh", "Yu"], None):
        ec.tl.sdef(adata, studies)
        assert (ec.get.sdef(adata)["pval"] < 0.02).all()


@pytest.mark.parametrize("rank_by", ["pval", "padj", "log_fc"])
@pytest.mark.parametrize(("direction", "n_studies"), [("any", 3), ("same", 3), ("opposite", 2)])
def test_counts_and_lists_equal_a_slow_count(direction, n_studies, rank_by):
    pvals, log_fcs = related(n_studies)
    pvals[0, :7] = np.nan
    adata = tables(pvals, log_fcs)
    found = rules(adata, direction=direction, rank_by=rank_by, thresholds=[0.333], step=0.1)
    wide = ec.get.de(adata).pivot(index="gene", columns="study")
    wide = wide[wide[rank_by].notna().all(axis=1)]
    score = wide["log_fc"].abs().rank(ascending=False, method="max", pct=True) if rank_by == "log_fc" else wide[rank_by]
    up = (wide["log_fc"] > 0) ^ [direction == "opposite", *[False] * (n_studies - 1)]
    sides = [up | True] if direction == "any" else [up, ~up]
    for row in [*ec.get.sdef_curve(adata).to_dict("records"), found.loc["0.333"]]:
        listed = score <= row["h"] + 1e-13
        common = sum((listed & side).all(axis=1) for side in sides) > 0
        expected = len(wide) * sum((listed & side).mean().prod() for side in sides)
        assert (row["n_common"], row["n_a"], row["n_b"]) == (common.sum(), listed["a"].sum(), listed["b"].sum())
        assert row["T"] == pytest.approx(common.sum() / expected)
        assert set(ec.get.sdef_genes(adata, row["h"])["gene"]) == set(wide.index[common])
    genes = ec.get.sdef_genes(adata, "0.333").set_index("gene")
    np.testing.assert_array_equal(genes["pval_b"], wide["pval"].loc[genes.index, "b"])


def test_empty_lists_give_missing_ratios(caplog):
    pvals = related()[0].clip(0.12)
    adata = tables(pvals)
    found = rules(adata, thresholds=0.001)
    assert "empty at h = '0.001'" in caplog.text
    assert found.loc["0.001", ["T", "R"]].isna().all()
    assert ec.get.sdef_genes(adata, 0.001).empty
    assert ec.get.sdef_curve(adata)["T"].isna().tolist()[:3] == [True, True, False]
    assert found.loc["T_max", "h"] >= 0.15
    ec.pl.sdef(adata, show=False)


@pytest.mark.parametrize("step", [0.05, 0.3])
def test_lists_without_information_meet_no_bayesian_rule(step):
    adata = tables(np.ones((2, 50)))
    found = rules(adata, step=step)
    assert (found["pval"] == 1).all()
    assert found["h"][["R_max", "R2"]].isna().all()
    ec.pl.sdef(adata, show=False)
    ec.pl.sdef_null(adata, show=False)


def test_order_of_studies_genes_and_threads_does_not_matter():
    adata = fitted_studies(3, n_case=6, n_control=6)
    first = rules(adata, thresholds=[0.1], n_jobs=1)
    pd.testing.assert_frame_equal(first, rules(adata, ["c", "a", "b"], thresholds=[0.1], n_jobs=2), check_like=True)
    curve = ec.get.sdef_curve(adata).set_index("h")
    assert curve.loc[0.1, "R"] == first.loc["0.1", "R"]
    pd.testing.assert_frame_equal(first, rules(adata[:, ::-1].copy(), thresholds=[0.1]))


def test_swapping_case_and_control_swaps_the_directions():
    adata = fitted_studies(n_case=5, n_control=5)
    same = rules(adata, direction="same", n_resamples=300)
    fit(adata, case="control", control="case", mask_obs=(adata.obs["study"] == "b").to_numpy(), name="b")
    pd.testing.assert_frame_equal(same, rules(adata, direction="opposite", n_resamples=300))
    assert same["verdict"].iloc[0] == "significant"
    assert rules(adata, direction="same")["verdict"].iloc[0] == "not significant"


def null_shared_control(seed=0):
    return fit(shared_control(6, effect=np.zeros(1000), seed=seed), case=["a", "b"])


def test_a_shared_control_alone_gives_no_findings(caplog):
    adata = null_shared_control()
    found = rules(adata)
    assert (found["verdict"] == "not significant").all()
    assert found[["R", "R_low", "R_high"]].isna().all(axis=None)
    assert found.loc["R2", "n_common"] == 0
    assert ec.get.sdef_curve(adata)["R"].isna().all()
    assert ec.get.sdef_genes(adata).empty
    assert ec.get.sdef_genes(adata, 0.5).empty
    assert "force=True" in caplog.text
    assert len(ec.get.sdef_genes(adata, force=True)) == found.loc["T_max", "n_common"] > 0
    assert ec.get.sdef(adata, force=True)["R"].iloc[0] > 1.5
    assert not ec.pl.sdef(adata, show=False).collections
    for ignoring in ({"null": "genes"}, {"independent": True}):
        assert rules(adata, **ignoring)["pval"].iloc[0] < 0.05


def same_donors(seed, effects, **options):
    tissues = {
        name: make_study(7, 7, effect=effect, seed=3 * seed + k) for k, (name, effect) in enumerate(effects.items())
    }
    common = make_study(7, 7, effect=np.zeros(300), seed=3 * seed + 2).X
    adata = ad.concat(tissues, label="tissue", index_unique="-")
    adata.X = adata.X + 2 * np.vstack([common, common])
    adata.obs["person"] = [f"p{i}" for i in range(14)] * 2
    return fit(adata, study="tissue", **options)


@pytest.mark.parametrize("options", [{"block": "donor"}, {"donor": "person"}])
def test_noise_that_donors_share_is_not_overlap(options):
    data = [same_donors(seed, {"a": np.zeros(300), "b": np.zeros(300)}, **options) for seed in range(6)]
    assert sum(rules(adata, step=0.1)["pval"].iloc[0] < 0.05 for adata in data) <= 1
    assert ec.get.sdef_tests(data[0])["permuted"].tolist() == ["samples"] * 2 + ["individuals"] * 2
    assert rules(data[0], independent=True)["pval"].iloc[0] < 0.05


@pytest.mark.parametrize("options", [{}, {"block": "donor"}, {"covariates": "age"}])
@pytest.mark.parametrize("counts", [False, True])
def test_real_overlap_is_found_beside_a_shared_control(counts, options):
    adata = fit(shared_control(8, n_genes=500, counts=counts), case=["a", "b"], **options)
    assert rules(adata, n_resamples=199)["verdict"].iloc[0] == "significant"
    assert ec.get.sdef_genes(adata)["gene"].isin(adata.var_names[:50]).mean() > 0.7


def test_a_study_under_two_names_is_no_replication():
    study = make_study(6, 6)
    adata = fit(ec.pp.combine({"a": study, "b": study.copy()}))
    with refused(adata, "same contrast of overlapping samples"):
        rules(adata)


def test_too_few_arrangements_still_give_the_lists(caplog):
    adata = fitted_studies(n_case=3, n_control=3)
    found = rules(adata)
    assert "too few arrangements" in caplog.text
    assert (found["verdict"] == "untestable").all()
    assert (found["pval"] >= 0.1).all()
    assert ec.get.sdef_tests(adata)["smallest_pval"].tolist() == [0.1, 0.1]
    assert len(ec.get.sdef_genes(adata)) == found.loc["T_max", "n_common"] > 0
    assert found.loc["T_max", "R"] > 1
    rules(fitted_studies(), n_resamples=10)
    assert "Raise `n_resamples`" in caplog.text


def test_tables_beside_samples(caplog):
    table = ec.get.de(fit(make_study(6, 6, seed=1)))[["gene", "pval"]]
    adata = fit(ec.pp.combine({"samples": make_study(6, 6), "table": table}, complete=True))
    assert rules(adata)[["null", "verdict"]].iloc[0].tolist() == ["mixed", "significant"]
    assert "shared control" in caplog.text
    assert ec.get.sdef_tests(adata)["permuted"].tolist() == ["samples", "genes"]
    assert rules(adata, independent=False)["verdict"].iloc[0] == "untestable"
    with refused(adata, "no samples to permute"):
        ec.tl.sdef(adata, null="samples")
    with refused(adata, "log_fc"):
        ec.tl.sdef(adata, direction="same")


@pytest.mark.parametrize("options", [{"rank_by": "padj"}, {"rank_by": "log_fc", "direction": "same"}])
def test_other_rankings_with_samples(options):
    assert rules(fitted_studies(n_case=7, n_control=7), **options)["verdict"].iloc[0] == "significant"


@pytest.fixture
def grouped():
    """Overlap in the first group only, and labels that could not be keys."""
    groups = {}
    for k, (group, change) in enumerate({"CD4/CD8 $T$": None, "B\\x": np.zeros(200)}.items()):
        studies = {name: make_study(6, 6, effect=change, seed=2 * k + j) for j, name in enumerate(["common", "1/$^$"])}
        groups[group] = ad.concat(studies, label="cohort", index_unique="-")
    adata = fit(ad.concat(groups, label="type", index_unique="-"), study="cohort", groupby="type")
    ec.tl.sdef(adata, thresholds=[0.2], **QUICK)
    return adata


def test_any_names_of_groups_and_studies(grouped, tmp_path):
    read = saved_and_read(grouped, tmp_path)
    found = ec.get.sdef(read)
    assert {"n_common", "n_common_", "n_1/$^$"} < set(found)
    assert found.groupby("group", sort=False)["verdict"].first().tolist() == ["significant", "not significant"]
    assert set(ec.get.sdef_genes(read, "0.2")["group"]) == {"CD4/CD8 $T$"}
    for plot in (ec.pl.sdef, ec.pl.sdef_null):
        axes = plot(read, show=False)
        assert len(axes) == 2
        axes[0].figure.canvas.draw()
        assert plot(read, group="B\\x", show=False).get_title() == "B\\x"


def test_lists_follow_a_subset_of_the_genes():
    adata = ec.tl.sdef(fitted_studies(n_case=6, n_control=6), copy=True, **QUICK)
    genes = set(ec.get.sdef_genes(adata)["gene"])
    assert set(ec.get.sdef_genes(adata[:, 5:])["gene"]) == genes - set(adata.var_names[:5]) != genes
    with pytest.raises(ValueError, match="R2"):
        ec.get.sdef_genes(adata, "R3")


def test_plots_show_the_result():
    adata = tables(related()[0])
    found = rules(adata, thresholds=[0.33])
    lines = {line.get_label(): line for line in ec.pl.sdef(adata, show=False).lines}
    np.testing.assert_array_equal(lines["T"].get_ydata(), ec.get.sdef_curve(adata)["T"])
    assert f"h = 0.33, {found.loc['0.33', 'n_common']} genes" in lines
    ax = ec.pl.sdef_null(adata, statistic="t_max", show=False)
    assert ax.lines[0].get_xdata()[0] == pytest.approx(found.loc["T_max", "T"])
    assert sum(bar.get_height() for bar in ax.patches) == 99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "at most 12 studies"),
        ({"studies": ["a", "a"]}, "itself"),
        ({"studies": ["a"]}, "at least 2"),
        ({"studies": ["a", "b", "c"], "direction": "opposite"}, "needs two studies"),
        ({"step": 1e-9}, "10,000 thresholds"),
        ({"step": 0}, "`step`"),
        ({"thresholds": [5]}, "at most 1"),
        ({"thresholds": [np.nan]}, "above 0"),
        ({"rank_by": "stat"}, "`rank_by`"),
    ],
)
def test_refusals(options, message):
    adata = tables(*related(13, 120))
    with refused(adata, message):
        ec.tl.sdef(adata, **options)


def test_pvalues_outside_the_unit_interval_are_refused():
    adata = tables(related()[0])
    adata.varm["de_pval"][3, 0] = 1.5
    with refused(adata, r"outside \[0, 1\] for 'g3'"):
        ec.tl.sdef(adata)


def test_every_table_must_be_related():
    rng = np.random.default_rng(0)
    pvals = rng.uniform(size=(3, 2000))
    pvals[:2, :300] *= 1e-4
    pvals[2, ::7] *= 1e-4
    assert rules(tables(pvals), null="genes")["verdict"].iloc[0] == "significant"
    assert rules(tables(pvals))["verdict"].iloc[0] == "not significant"
    pvals[2, :300] *= 1e-4
    assert rules(tables(pvals))["verdict"].iloc[0] == "significant"


def test_a_shared_control_shows_in_pvalues_alone():
    control, *cases = np.random.default_rng(0).normal(size=(3, 10_000))
    scores = (np.array(cases) - control) / np.sqrt(2)
    scores[0, :20] += 8
    adata = tables(2 * stats.norm.sf(np.abs(scores)))
    assert rules(adata, independent=True)["verdict"].iloc[0] == "significant"
    assert rules(adata)["verdict"].iloc[0] == "untestable"
