"""Tables of z scores or predictions in `pp.combine`."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import fit, make_study, make_table

import equichange as ec

N_GENES = 400
GENES = [f"g{i}" for i in range(N_GENES)]
EFFECT = np.random.default_rng(0).normal(size=N_GENES)


def library():
    noise = np.random.default_rng(1).normal(size=(3, N_GENES))
    return pd.DataFrame({"mimic": 2 * EFFECT + noise[0], "inert": noise[1], "cure": noise[2] - 2 * EFFECT}, GENES)


def ranking(signatures, **options):
    adata = ec.pp.combine({"disease": make_table(EFFECT), "predicted": signatures}, **options)
    return ec.get.similarity(adata, query="disease").set_index("study_b")


def test_signatures_are_ranked_against_a_fitted_study(tmp_path):
    samples = make_study(n_genes=N_GENES)
    samples.X += np.outer(samples.obs["group"] == "case", 3 * EFFECT)
    fit(ec.pp.combine({"disease": samples, "predicted": library()})).write_h5ad(tmp_path / "saved.h5ad")
    found = ec.get.similarity(ad.read_h5ad(tmp_path / "saved.h5ad"), query="disease").set_index("study_b")
    assert list(found["call"].items()) == [("mimic", "equivalent"), ("inert", "none"), ("cure", "inverse")]
    truth = library().corrwith(pd.Series(EFFECT, GENES))
    np.testing.assert_allclose(found["correlation"], truth, atol=0.1)


def test_two_signatures_have_their_plain_correlation():
    pairs = ec.get.similarity(ec.pp.combine({"predicted": library()}))
    np.testing.assert_allclose(pairs["correlation"], library().corr().to_numpy()[np.triu_indices(3, 1)], atol=1e-5)
    assert list(pairs["call"]) == ["none", "inverse", "none"]


def test_coexpressed_noise_is_no_match():
    rng = np.random.default_rng(2)
    programs = rng.normal(size=(N_GENES, 50))
    table = make_table(programs @ rng.normal(size=50))
    noise = pd.DataFrame(programs @ rng.normal(size=(50, 200)), GENES)
    found = ec.get.similarity(ec.pp.combine({"disease": table, "noise": noise}), query="disease")
    assert (found["pval"] < 0.05).mean() < 0.15


@pytest.mark.parametrize(
    "saved",
    [
        lambda frame: frame.reset_index(names="Unnamed: 0"),
        lambda frame: frame.assign(note="predicted", symbol=GENES).reset_index(drop=True),
        lambda frame: frame[::-1].astype("Float64"),
        lambda frame: frame * 1000,
    ],
)
def test_forms_of_one_table(saved):
    columns = ["correlation", "pval", "call"]
    assert_frame_equal(ranking(saved(library()))[columns], ranking(library())[columns], rtol=1e-3)


def test_gaps_and_a_series():
    assert ranking(library().mask(library() > 1))["n_genes"].to_dict() == (library() <= 1).sum().to_dict()
    assert ranking(library()["cure"])["call"].to_dict() == {"predicted": "inverse"}


def test_entrez_ids_in_a_column():
    frame = pd.DataFrame({"pr_gene_id": [7157, 60, 79501, 3122], "drug": [1.0, -2, 3, -4]})
    symbols = pd.Series([1.0, -2, 3, -4], ["TP53", "ACTB", "OR4F5", "HLA-DRA"])
    adata = ec.pp.combine({"ids": frame, "symbols": symbols})
    assert ec.get.similarity(adata)["correlation"].item() == pytest.approx(1)


def test_names_that_are_in_use_get_the_inputs():
    predicted = library().rename(columns={"mimic": "case"})
    adata = ec.pp.combine({"measured": make_study(n_genes=N_GENES), "model": predicted})
    assert list(ec.get.studies(fit(adata))["study"]) == ["model: case", "model: inert", "model: cure", "measured"]
    both = ec.pp.combine({"a": library()[["cure"]], "b": library()[["cure"]] + 0.1})
    assert list(ec.get.studies(both)["study"]) == ["a: cure", "b: cure"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.reset_index(drop=True), "nothing in it names the genes"),
        (lambda frame: frame.rename({"g1": "g0"}), "several rows for 'g0'"),
        (lambda frame: frame.rename(columns={"cure": "mimic"}), "several signatures called 'mimic'"),
        (lambda frame: frame.replace(frame.iloc[0, 0], np.inf), "'mimic' of 'predicted' have infinite values"),
        (lambda frame: frame.assign(cure=np.nan), "'cure' of 'predicted' have no values"),
        (lambda frame: frame.astype({"cure": object}).replace(frame.iloc[0, 2], "?"), "'cure'.*text among its numbers"),
        (lambda frame: frame.T.rename(columns=str.upper), "no genes in common"),
        (lambda frame: frame + 8, "matrix of genes and samples"),
        (lambda frame: frame[["inert"] * 4].set_axis(list("abcd"), axis=1) * 4 + 3, "matrix of genes and samples"),
        (
            lambda frame: frame.set_axis(["logFC", "t", "B"], axis=1),
            "'logFC', 't' are named like.*p-values are missing",
        ),
        (lambda frame: frame.assign(inert=frame["inert"] + 2), r"a tenth.*fails in 'inert' \(3.. above.*median"),
        (lambda frame: frame.assign(padj=0.5), "'padj' is adjusted and cannot stand in"),
        (lambda frame: frame * 0, "no number other than 0"),
        (lambda frame: frame.assign(prob=np.linspace(0, 1, N_GENES)), "p-values are missing"),
    ],
)
def test_bad_tables(spoil, message):
    with pytest.raises(ValueError, match=message):
        ranking(spoil(library()))


def test_columns_named_like_one_kind_of_statistic():
    found = ranking(library().set_axis(["t", "z", "stat"], axis=1))
    assert found["call"].to_dict() == {"t": "equivalent", "z": "none", "stat": "inverse"}


def test_the_advice_for_a_shifted_signature_keeps_its_correlation():
    shifted = library() + 5
    assert_frame_equal(
        *(ranking(frame)[["correlation"]] for frame in (shifted - shifted.median(), library())), atol=1e-4
    )


@pytest.mark.parametrize("method", ["auto", "ora"])
def test_enrich_says_that_a_signature_has_no_tests(method, caplog):
    adata = ec.pp.combine({"disease": make_table(EFFECT), "predicted": library()[["cure"]]})
    sets = {"first": GENES[:30], "second": GENES[30:60]}
    ec.tl.enrich(adata, sets, key="de", method=method)
    assert "skips 'cure': a signature has no tests" in caplog.text
    assert "no set has" not in caplog.text
    assert set(ec.get.enrich(adata)["study"]) == {"disease"}
    with pytest.raises(ValueError, match="cannot use 'cure': a signature has no tests"):
        ec.tl.enrich(adata, sets, key="de", method=method, studies=["cure"])


def test_too_many_signatures():
    with pytest.raises(ValueError, match="10,001 signatures of 2 genes are too many"):
        ec.pp.combine({"all": pd.DataFrame(np.outer([1.0, -1], np.ones(10_001)), GENES[:2])})


def test_other_methods_refuse_a_signature():
    with pytest.raises(ValueError, match=r"'cure', which is a signature.*get\.similarity"):
        ec.tl.eci(ec.pp.combine({"disease": make_table(EFFECT), "predicted": library()[["cure"]]}))


def test_a_series_as_query_is_a_signature_too():
    adata = ec.pp.combine({"disease": make_table(EFFECT)})
    for name, pval in ranking(library())["pval"].items():
        assert ec.get.similarity(adata, query=library()[name])["pval"].item() == pytest.approx(pval, rel=1e-3)


def test_the_report_does_not_take_a_signature_for_an_empty_study(tmp_path):
    ec.report(ec.pp.combine({"disease": make_table(EFFECT), "predicted": library()}), tmp_path / "r.xlsx")
    summary = pd.read_excel(tmp_path / "r.xlsx", engine="openpyxl").set_index("About")
    assert summary.loc["cure", "Text"] == f"A signature, which has no tests. Genes with a value: {N_GENES}."
