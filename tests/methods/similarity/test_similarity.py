import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import fit, fitted_studies, make_table, refused

import equichange as ec

N_GENES = 1000
ESTIMATES = ["correlation", "ci_low", "ci_high", "pval"]


def effects(rng, correlation=0.0, size=1.5):
    """Two rows in which a fifth of the genes change, with exactly this correlation."""
    a, b = np.linalg.qr(rng.normal(size=(N_GENES // 5, 2)))[0].T * size * np.sqrt(N_GENES // 5)
    return np.pad([a, correlation * a + np.sqrt(1 - correlation**2) * b], ((0, 0), (0, N_GENES - len(a))))


def experiment(rng, groups, sizes=5, *, spread=None):
    """Co-expressed samples of each group, which maps to its effects. `spread` scales the noise of some groups."""
    labels = np.repeat(list(groups), sizes)
    noise = rng.normal(size=(len(labels), N_GENES))
    noise += rng.normal(size=(len(labels), 8)) @ rng.normal(size=(8, N_GENES)) / 4
    noise *= rng.uniform(0.3, 0.8, N_GENES) * np.array([(spread or {}).get(label, 1) for label in labels])[:, None]
    values = 8 + noise + np.array([groups[label] + np.zeros(N_GENES) for label in labels])
    obs = pd.DataFrame({"group": labels}).rename(index="s{}".format)
    return ad.AnnData(values, obs=obs, var=pd.DataFrame(index=[f"g{i}" for i in range(N_GENES)]))


def by_pair(table):
    return table.set_index(["study_a", "study_b"])


@pytest.fixture(scope="module")
def drugs():
    """`b` reverses half of `a`, `c` is unrelated and `inert` does nothing. One fit, with a shared control."""
    rng = np.random.default_rng(0)
    a, c = effects(rng, size=2.5)
    adata = experiment(rng, {"control": 0, "a": a, "b": -a / 2, "c": c, "inert": 0}, 6)
    ec.tl.de(adata, "group", control="control")
    return adata


def test_true_effects_behind_a_shared_control(drugs):
    table = by_pair(ec.get.similarity(drugs, alpha=0.001))
    reversal, unrelated = table.loc["a", "b"], table.loc["a", "c"]
    assert reversal["raw_correlation"] > -0.3
    assert reversal["correlation"] < -0.8
    assert reversal["slope"] == pytest.approx(-0.5, abs=0.08)
    assert unrelated["ci_low"] < 0 < unrelated["ci_high"] < 0.6
    assert table["call"].tolist() == ["inverse"] + ["none"] * 5
    assert table["shared_samples"].all()


@pytest.mark.parametrize("form", ["one fit", "two fits", "tables"])
def test_estimates_intervals_and_power(form):
    rng, rows = np.random.default_rng(0), []
    for truth in [-0.7, 0.7] * 4:
        adata = experiment(rng, dict(zip(["a", "b", "control"], [*effects(rng, truth), 0], strict=True)))
        ec.tl.de(adata, "group", case=None if form == "one fit" else ["a", "b"], control="control")
        if form == "tables":
            tables = ec.get.de(adata).groupby("study")[["gene", "log_fc", "se", "df", "pval"]]
            adata = ec.pp.combine(dict(iter(tables)))
        rows.append(ec.get.similarity(adata).assign(truth=truth))
    table = pd.concat(rows)
    assert (table["correlation"] - table["truth"]).groupby(table["truth"]).median().abs().max() < 0.15
    assert table["truth"].between(table["ci_low"], table["ci_high"]).mean() >= 0.75
    assert (table["call"] == np.where(table["truth"] > 0, "equivalent", "inverse")).mean() >= 0.75
    assert table["shared_samples"].isna().all() == (form == "tables")


def test_an_inert_drug_does_not_reverse_a_noisy_disease():
    rng, rows = np.random.default_rng(0), []
    for _ in range(12):
        disease = effects(rng)[0]
        adata = experiment(rng, {"healthy": 0, "ill": disease, "treated": disease}, spread={"ill": 2})
        fit(adata, case="ill", control="healthy")
        fit(adata, case="treated", control="ill")
        rows.append(ec.get.similarity(adata))
    table = pd.concat(rows)
    assert table["raw_correlation"].mean() < -0.3
    assert (table["pval"] < 0.05).sum() <= 3
    assert table["correlation"].notna().sum() <= 4


def test_shared_donors_across_groups():
    rng = np.random.default_rng(0)
    donors = experiment(rng, {"case": 0, "control": 0}, 8)
    donors.obs["donor"] = donors.obs_names
    parts = {name: donors.copy() for name in "TBM"}
    for part, effect in zip(parts.values(), [*effects(rng, 0.8, 2), 0], strict=True):
        part.X += 0.2 * rng.normal(size=part.shape) + (part.obs[["group"]] == "case").to_numpy() * effect
    adata = fit(ad.concat(parts, label="type", index_unique="-"), groupby="type", donor="donor")
    table = by_pair(ec.get.similarity(adata, across="groups", alpha=0.001))
    assert table.loc[("T", "M"), "raw_correlation"] > 0.5
    assert table["call"].tolist() == ["equivalent", "none", "none"]
    assert table.loc[("T", "B"), "correlation"] == pytest.approx(0.8, abs=0.1)
    assert ec.get.similarity(adata, query="B", across="groups")["study_b"].iloc[0] == "T"


def test_a_screen_of_single_replicates():
    rng = np.random.default_rng(0)
    signature = effects(rng, size=4)[0]
    adata = experiment(rng, {"DMSO": 0} | {f"d{i}": signature * (i < 5) for i in range(80)}, [10] + [1] * 80)
    ec.tl.de(adata, "group", control="DMSO")
    table = ec.get.similarity(adata)
    alike = table["study_b"].isin([f"d{i}" for i in range(5)])
    assert (table["call"][alike] == "equivalent").all()
    assert (table["pval"][~alike] < 0.05).mean() < 0.065
    assert table["correlation"][~alike].isna().mean() > 0.9
    assert set(ec.get.similarity(adata, query="d0")["study_b"][:4]) == {"d1", "d2", "d3", "d4"}
    ax = ec.pl.similarity(adata, show=False)
    assert {label.get_text() for label in ax.get_yticklabels()} >= {"d0", "d79"}


def test_a_common_response_does_not_show_in_the_inert_studies_of_a_screen():
    rng = np.random.default_rng(0)
    signature = effects(rng, size=4)[0]
    changes = {f"d{i}": signature * (i < 12) for i in range(58)} | {"reverser": -signature}
    adata = experiment(rng, {"DMSO": 0} | changes, [12] + [2] * 59)
    ec.tl.de(adata, "group", control="DMSO")
    ranking = ec.get.similarity(adata, query="d0")
    assert ranking["study_b"].iloc[-1] == "reverser"
    assert (ranking["call"] == "inverse").sum() <= 4

    unrelated = pd.Series(rng.normal(size=adata.n_vars), adata.var_names)
    ranking = ec.get.similarity(adata, query=unrelated).set_index("study_b")
    assert abs(ranking.loc["reverser", "correlation"]) < 0.2


@pytest.mark.parametrize("worth_compiling", [0, 10**6])
def test_raw_correlation_is_spearmans_with_ties_and_missing_genes(monkeypatch, worth_compiling):
    monkeypatch.setattr("equichange._numerics.pairs._WORTH_COMPILING", worth_compiling)
    rng = np.random.default_rng(0)
    values = pd.DataFrame(rng.normal(size=(300, 4)) + rng.normal(size=(300, 1)), columns=list("abcd")).round(1)
    values[["c", "d"]] = values[["c", "d"]].mask(rng.random((300, 2)) < 0.3)
    adata = ec.pp.combine({name: make_table(own).dropna() for name, own in values.items()}, complete=True)
    table, pairs = ec.get.similarity(adata), np.triu_indices(4, 1)
    np.testing.assert_allclose(table["raw_correlation"], values.corr("spearman").to_numpy()[pairs], atol=1e-6)
    np.testing.assert_array_equal(table["n_genes"], (values.notna().T * 1 @ values.notna()).to_numpy()[pairs])


def test_order_and_signs_do_not_matter():
    adata = fitted_studies(effect=np.linspace(-2, 2, 200))
    forth = ec.get.similarity(adata)[ESTIMATES]
    for same in (ec.get.similarity(adata, ["b", "a"]), ec.get.similarity(adata[::-1, ::-1].copy())):
        np.testing.assert_allclose(same[ESTIMATES], forth, rtol=1e-3)
    fit(adata, case="control", control="case", mask_obs=adata.obs["study"] == "b", name="flipped")
    flipped = ec.get.similarity(adata, ["a", "flipped"])[["correlation", "ci_high", "ci_low", "pval"]]
    np.testing.assert_allclose(flipped * [-1, -1, -1, 1], forth, rtol=1e-3)


def test_query_by_name_or_table(drugs):
    ranking = ec.get.similarity(drugs, query="b")
    assert set(ranking["study_a"]) == {"b"}
    assert [name for name in ranking["study_b"] if name != "inert"] == ["c", "a"]
    among_all = by_pair(ec.get.similarity(drugs)).loc[("a", "b"), ESTIMATES].astype(float)
    np.testing.assert_allclose(by_pair(ranking).loc[("b", "a"), ESTIMATES].astype(float), among_all, rtol=1e-3)

    truth = effects(np.random.default_rng(0), size=2.5)[0]
    table = make_table(truth, rng=np.random.default_rng(1))[::-1]
    for query in (table, table.set_index("gene")["log_fc"]):
        calls = ec.get.similarity(drugs, query=query, alpha=0.001).set_index("study_b")["call"]
        assert calls.to_dict() == {"a": "equivalent", "b": "inverse", "c": "none", "inert": "none"}
    ax = ec.pl.similarity(drugs, query=table, n_studies=2, show=False)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": "x"}, "no study 'x'"),
        ({"query": ["a"]}, "name of one study"),
        ({"query": "a", "studies": ["a"]}, "no study to compare"),
        ({"query": make_table(np.ones(50)).assign(gene=[f"ID{i}" for i in range(50)])}, "same kind of name"),
        ({"query": make_table(np.ones(50)).assign(gene="g1")}, "one row per gene"),
    ],
)
def test_bad_queries(drugs, options, message):
    with refused(drugs, message, (TypeError, ValueError)):
        ec.get.similarity(drugs, **options)


def test_the_matrix_is_clustered_and_has_no_stars():
    rng = np.random.default_rng(0)
    x, y = effects(rng, size=3)
    adata = experiment(rng, {"control": 0, "x1": x, "y1": y, "x2": x, "y2": y})
    ec.tl.de(adata, "group", control="control")
    ax = ec.pl.similarity(adata, show=False)
    assert "".join(label.get_text()[0] for label in ax.get_yticklabels()) in ("xxyy", "yyxx")
    assert all(text.get_text().endswith("†") for text in ax.texts)


def summed_cells(n_cells, labels, log_fc, rng):
    """Sums of cells that vary independently, so that a deep sum is precise."""
    n_cells, rate = np.array(n_cells)[:, None], rng.lognormal(0.5, 1, log_fc.shape[1])
    counts = rng.poisson(rng.gamma(n_cells * 0.7, 1 / 0.7, log_fc.shape) * rate * 2**log_fc)
    return ad.AnnData(counts, pd.DataFrame({"group": labels, "n_cells": n_cells[:, 0]}).rename(index=str))


@pytest.mark.parametrize(("n_studies", "n_controls"), [(20, 1), (45, 3), (45, 1), (110, 2)])
def test_inert_perturbations_with_a_deep_control_are_not_alike(n_studies, n_controls):
    rng = np.random.default_rng(0)
    labels = [f"p{number}" for number in range(n_studies) for _ in range(3)] + ["control"] * n_controls
    log_fc = np.zeros((len(labels), 400))
    log_fc[:6] = rng.normal(0, 0.6, 400)
    adata = summed_cells([20] * (3 * n_studies) + [2000] * n_controls, labels, log_fc, rng)
    pairs = ec.get.similarity(fit(adata, case=None))
    assert pairs["call"][0] == "equivalent"
    assert np.mean(pairs["call"][1:] != "none") <= 0.01

    names = {label.get_text() for label in ec.pl.similarity(adata, show=False).get_yticklabels()}
    assert {"p0", "p1"} <= names
    assert len(names) == n_studies if n_studies <= 100 else len(names) < 30
