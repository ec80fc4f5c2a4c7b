import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import external, external_study, fit, make_table, refused

import equichange as ec

NAMES = ["a", "b", "c", "d", "inert"]
# 100 genes each: in all but the inert study, in a and b, in a alone, and opposite in c and d.
KINDS = np.array([[1, 1, 1, 1, 0], [1, 1, 0, 0, 0], [1, 0, 0, 0, 0], [0, 0, 1, -1, 0]])


def planted(rng, size=1.0):
    effects = np.repeat(KINDS, 100, axis=0) * rng.choice([-size, size], (400, 1)) * rng.uniform(0.7, 1.5, (400, 1))
    return np.pad(effects, ((0, 1100), (0, 0)))


def samples(truth, design, rng, n=3):
    """Genes have the same variance in all studies."""
    sd = 0.9 / np.sqrt(rng.chisquare(5, len(truth)))
    means = np.repeat(np.stack([truth.T, 0 * truth.T], axis=1).reshape(-1, len(truth)), n, axis=0)
    noise = rng.normal(size=(len(NAMES), 2 * n, len(truth)))
    if design == "shared control":
        noise[:, n:] = noise[0, n:]
    if design == "shared donors":
        noise = 0.7 * (noise + rng.normal(size=noise.shape[1:]))
    obs = {"study": np.repeat(NAMES, 2 * n), "group": np.tile(np.repeat(["case", "control"], n), len(NAMES))}
    obs = pd.DataFrame(obs | {"donor": np.tile(np.arange(2 * n), len(NAMES))}).rename(index=str)
    var = pd.DataFrame(index=[f"g{i}" for i in range(len(truth))])
    adata = ad.AnnData(8 + means + sd * noise.reshape(means.shape), obs=obs, var=var)
    return fit(adata, study="study", donor="donor" if design == "shared donors" else None)


def tables(truth, rng, se=0.25):
    se = np.broadcast_to(se, truth.shape[1])
    return {name: make_table(*own, rng=rng) for name, *own in zip(NAMES, truth.T, se, strict=False)}


def wide(adata, column):
    table = ec.get.sharing(adata).pivot(index="gene", columns="study", values=column)
    return table.loc[[f"g{i}" for i in range(adata.n_vars)], sorted(table)].to_numpy(float)


@pytest.fixture(scope="module")
def clear():
    rng = np.random.default_rng(0)
    inputs = tables(planted(rng, 2), rng)
    return inputs, ec.tl.sharing(ec.pp.combine(inputs), copy=True)


@pytest.mark.parametrize("design", ["independent", "shared control", "shared donors"])
def test_calls_are_true_and_outnumber_those_of_each_study(design):
    rng = np.random.default_rng(0)
    truth = planted(rng, 0.8)
    adata = samples(truth, design, rng)
    ec.tl.sharing(adata)
    called, log_fc = wide(adata, "lfsr") < 0.05, wide(adata, "log_fc")
    assert np.mean((log_fc * truth <= 0)[called]) < 0.08
    assert called.sum() > 1.5 * (ec.get.de(adata)["padj"] < 0.05).sum()
    assert np.mean((log_fc - truth) ** 2) < 0.4 * np.mean(ec.get.de(adata)["se"] ** 2)


def test_patterns_and_pairs_describe_the_truth(clear):
    _, adata = clear
    patterns = ec.get.sharing_patterns(adata).set_index("gene").loc[[f"g{i}" for i in range(1500)]]
    assert list(patterns) == ["n_tested", "n_up", "n_down", "pattern", "studies"]
    expected = [("subset", "a, b, c, d"), ("subset", "a, b"), ("specific", "a"), ("opposite", "c, d"), ("unclear", "")]
    for start, (pattern, studies) in zip(range(0, 500, 100), expected, strict=True):
        own = patterns[start : start + 100]
        assert np.mean((own["pattern"] == pattern) & (own["studies"] == studies)) > 0.8
    pairs = ec.get.sharing_pairs(adata).set_index(["study_a", "study_b"])
    assert pairs.loc[("a", "b"), "similar_size"] == pytest.approx(2 / 3, abs=0.08)
    assert pairs.loc[("c", "d"), "same_sign"] == pytest.approx(1 / 2, abs=0.08)
    table = ec.get.sharing(adata)
    assert list(table) == ["gene", "study", "log_fc", "se", "lfsr", "direction"]
    signs = np.where(table["log_fc"] > 0, "up", "down")
    assert (table["direction"] == np.where(table["lfsr"] < 0.05, signs, "none")).all()


def test_order_of_genes_and_studies_and_the_sign_do_not_matter(clear):
    inputs, adata = clear
    flipped = {name: own.assign(log_fc=-own["log_fc"]).sample(frac=1, random_state=0) for name, own in inputs.items()}
    other = ec.tl.sharing(ec.pp.combine(flipped), NAMES[::-1], copy=True)
    np.testing.assert_allclose(wide(other, "log_fc"), -wide(adata, "log_fc"), atol=0.05)
    np.testing.assert_allclose(wide(other, "lfsr"), wide(adata, "lfsr"), atol=0.05)


def test_a_weak_study_without_effects_borrows_no_calls():
    rng, n_with_calls = np.random.default_rng(0), 0
    for _ in range(5):
        adata = ec.pp.combine(tables(np.pad(planted(rng)[:, [0, 0, 0]], ((0, 0), (0, 1))), rng, [0.2, 0.2, 0.2, 10]))
        ec.tl.sharing(adata)
        n_with_calls += (wide(adata, "lfsr")[:, 3] < 0.05).any()
    assert n_with_calls <= 2


def test_missing_genes_are_no_veto_and_a_weak_study_is_no_evidence():
    rng = np.random.default_rng(0)
    inputs = tables(planted(rng, 2)[:, :3], rng)
    inputs["c"] = inputs["c"].drop(range(100, 200))
    adata = ec.tl.sharing(ec.pp.combine(inputs), copy=True)
    patterns = ec.get.sharing_patterns(adata).set_index("gene")
    missing = patterns.loc[[f"g{i}" for i in range(100, 200)]]
    assert (missing["n_tested"] == 2).all()
    assert (missing["pattern"] == "shared").mean() > 0.9
    assert np.isnan(wide(adata, "lfsr")[100:200, 2]).all()
    assert (patterns["pattern"] == "specific").sum() > 120

    weak = ec.tl.sharing(ec.pp.combine(tables(planted(rng, 2)[:, [0, 0]], rng, [0.25, 6])), copy=True)
    assert (ec.get.sharing_patterns(weak)["pattern"] == "specific").sum() < 60


@pytest.mark.parametrize("design", ["independent", "shared control"])
def test_patterns_that_no_gene_has_stay_empty(design):
    n_listed = 0
    for seed in range(4):
        rng = np.random.default_rng(seed)
        adata = ec.tl.sharing(samples(planted(rng)[:, [0] * 5], design, rng), copy=True)
        n_listed += ec.get.sharing_patterns(adata)["pattern"].isin(["subset", "specific", "opposite"]).any()
    assert n_listed <= 2


def test_no_estimate_moves_further_than_three_of_its_errors():
    rng = np.random.default_rng(0)
    inputs = tables(planted(rng), rng)
    inputs["inert"].loc[1400, "log_fc"] = 4 * 0.25
    adata = ec.tl.sharing(ec.pp.combine(inputs), copy=True)
    pull = np.abs(wide(adata, "log_fc") - np.column_stack([table["log_fc"] for table in inputs.values()])) / 0.25
    assert pull.max() == pytest.approx(3)


def test_a_gene_that_stays_off_is_evidence_only_with_depth():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"study": np.repeat(list("abc"), 8), "group": np.tile(np.repeat(["case", "control"], 4), 3)})
    means = np.tile(rng.uniform(2000, 4000, 300), (24, 1))
    means[obs["group"] == "case", :60] *= 8
    # Genes 0 and 1 are silent in c, and 1 in b too. In c, gene 2 is as rare as in the others.
    means[:, :3] /= 20
    means[16:, :2] = means[8:, 1] = 0

    def patterns(depth_of_c, studies):
        counts = rng.poisson(means * np.repeat([1, 1, depth_of_c], 8)[:, None] * rng.gamma(50, 0.02, means.shape))
        adata = fit(ad.AnnData(counts, obs.rename(index=str)), study="study")
        ec.tl.sharing(adata, list(studies))
        return ec.get.sharing_patterns(adata).set_index("gene").loc[["0", "1", "2"]]

    assert patterns(1, "abc")["pattern"].tolist() == ["subset", "specific", "shared"]
    means[:, :3] /= 8
    shallow = patterns(0.01, "abc")
    assert shallow["n_tested"].tolist() == [2, 1, 2]
    assert shallow.loc[["0", "2"], "pattern"].tolist() == ["shared", "shared"]
    assert patterns(0.01, "ac").loc["1", "pattern"] == "unclear"


def test_too_few_genes_and_too_many_studies_are_refused():
    rng = np.random.default_rng(0)
    few = ec.pp.combine({name: make_table(np.zeros(20), rng=rng) for name in "ab"})
    with refused(few, "at least 50, but the studies tested 20"):
        ec.tl.sharing(few)
    many = ad.AnnData(rng.normal(8, 1, (204, 60)), pd.DataFrame({"drug": np.arange(204) // 2}).rename(index=str))
    ec.tl.de(many, "drug", control=0)
    with refused(many, "at most 100 studies"):
        ec.tl.sharing(many)


def test_interferon_genes_of_the_kang_data():
    cells = ad.read_h5ad(external("data/kang2018/kang2018.h5ad"))
    adata = ec.pp.pseudobulk(cells, ["donor", "condition", "cell_type"])
    ec.tl.de(adata, "condition", case="stim", control="ctrl", groupby="cell_type", block="donor")
    ec.tl.sharing(adata, across="groups")
    patterns = ec.get.sharing_patterns(adata).set_index("gene")
    assert patterns.loc["ISG15", "pattern"] == "shared"
    assert patterns.loc["ISG15", "n_up"] >= 7
    assert patterns.loc["CCL8", ["pattern", "studies"]].tolist() == ["subset", "CD14 Mono, CD16 Mono"]


def test_anthracyclines_go_together():
    adata = external_study("data/top2i/top2i")
    adata = adata[adata.obs["time"] == "24h", ::4].copy()
    ec.tl.de(adata, "drug", control="Vehicle", block="donor")
    ec.tl.sharing(adata)
    closest = ec.get.sharing_pairs(adata).nlargest(3, "similar_size")
    assert {*closest["study_a"], *closest["study_b"]} == {"Daunorubicin", "Doxorubicin", "Epirubicin"}
    assert (ec.get.sharing(adata).query("study == 'Trastuzumab'")["direction"] != "none").sum() < 10


def test_an_inert_drug_costs_the_early_responses_no_calls():
    tables = (pd.read_csv(external(f"reference/mash/{name}.csv.gz"), index_col=0)[::4] for name in ("Bhat", "Shat"))
    log_fc, se = (table.rename(index=str).rename_axis("gene") for table in tables)
    adata = ec.pp.combine({name: pd.DataFrame({"log_fc": log_fc[name], "se": se[name]}).reset_index() for name in se})
    ec.tl.sharing(adata)
    n_calls = ec.get.sharing(adata).query("direction != 'none'")["study"].value_counts()
    # Four drugs act, at two times.
    assert (n_calls > 200).sum() == 8


def test_a_clear_effect_survives_a_gene_that_is_noisy_in_another_study():
    adata = external_study("data/mammary/GSE60450")
    ec.tl.de(adata, "cell_type", case="luminal", control="basal", study="status")
    ec.tl.sharing(adata)
    tnfsf11 = ec.get.sharing(adata).set_index(["gene", "study"]).loc[("21943", "virgin")]
    assert tnfsf11["direction"] == "up"
    assert tnfsf11["log_fc"] == pytest.approx(5.41, abs=1)


def test_rounding_does_not_choose_among_studies_with_equal_effects():
    rng = np.random.default_rng(0)
    effects = planted(rng)[:, [0] * 5] * (rng.random((1500, 5)) > 0.1)
    inputs = tables(effects, rng, 0.3)
    nudged = {name: own.assign(se=own["se"] * (1 + 1e-15)) for name, own in inputs.items()}
    first, second = (wide(ec.tl.sharing(ec.pp.combine(own), copy=True), "lfsr") for own in (inputs, nudged))
    np.testing.assert_allclose(first, second, atol=2e-3)
