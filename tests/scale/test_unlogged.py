"""Estimated counts, TPM and intensities are fitted as they come, and a named scale is trusted."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import external, external_study, fit, make_study, refused, saved_and_read

import equichange as ec
from equichange._fit.stored import load_model
from equichange._numerics.model.fit import fit_limma
from equichange._store.studies import read_studies

RNG, N_GENES = np.random.default_rng(0), 800
IS_CASE = np.repeat([1, 0], 4)[:, None]
EFFECT = np.where(np.arange(N_GENES) < 80, RNG.choice([1.5, -1.5], N_GENES), 0)
LEVELS = np.where(EFFECT != 0, 400, RNG.lognormal(4.5, 2, N_GENES))
AMOUNTS = LEVELS * 2.0 ** (IS_CASE * EFFECT + RNG.normal(0, 0.15, (8, N_GENES)))
COUNTS = RNG.poisson(AMOUNTS * np.array([0.5, 1, 2, 1, 1.5, 3, 2, 1])[:, None]).astype(float)
ESTIMATED = COUNTS * np.where(RNG.random(N_GENES) < 0.3, 1, RNG.uniform(0.9, 1.1, COUNTS.shape))
FPKM = RNG.poisson(AMOUNTS) / np.where(EFFECT != 0, 10, RNG.lognormal(3, 0.7, N_GENES)) / RNG.uniform(0.99, 1, (8, 1))
TPM = FPKM / FPKM.sum(axis=1, keepdims=True) * 1e6
CLEAR = RNG.lognormal(7.5, 1, N_GENES) * 2.0 ** (IS_CASE * EFFECT + RNG.normal(0, 0.15, (8, N_GENES)))
GAPS = RNG.random(CLEAR.shape) < 0.06


def study_of(values):
    adata = make_study(4, 4, n_genes=values.shape[1])
    adata.X = values.copy()
    return adata


def table_of(adata, **options):
    return ec.get.de(fit(adata, **options)).set_index("gene").loc[adata.var_names]


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        pytest.param(ESTIMATED, "counts", id="estimated"),
        pytest.param(ESTIMATED.round(1), "counts", id="estimated and rounded"),
        pytest.param(COUNTS * RNG.uniform(0.9, 1.1, COUNTS.shape), "counts", id="scaled for length"),
        pytest.param(ESTIMATED + 50 * (ESTIMATED < 50), "counts", id="estimated, of strong genes"),
        pytest.param(TPM, "linear", id="TPM"),
        pytest.param(FPKM.round(1), "linear", id="rounded FPKM"),
        pytest.param(FPKM - 0.05, "linear", id="FPKM with a background removed"),
        pytest.param(TPM / 1e4, "linear", id="percent of the library"),
        pytest.param(TPM / 1e6, "linear", id="shares of the library"),
        pytest.param(AMOUNTS.round().clip(40), "linear", id="array with a floor"),
        pytest.param(CLEAR, "intensities", id="array"),
        pytest.param(np.where(GAPS, 0, CLEAR).round(), "intensities", id="small LFQ"),
        pytest.param(np.where(GAPS, np.nan, CLEAR).round(), "intensities", id="small LFQ with NaN"),
        pytest.param(np.where(GAPS, 0, CLEAR) / 100, "intensities", id="tiny LFQ"),
    ],
)
@pytest.mark.parametrize("method", ["auto", "limma"])
def test_unlogged_values_give_log2_fold_changes(values, scale, method):
    adata = study_of(values)
    table = table_of(adata, method=method)
    assert ec.get.studies(adata)["scale"][0] == scale
    assert (table["log_fc"] * np.sign(EFFECT))[EFFECT != 0].median() == pytest.approx(1.5, abs=0.12)
    assert (table["padj"][EFFECT != 0] < 0.05).mean() > 0.9
    assert method != "auto" or (table["padj"][EFFECT == 0] < 0.05).sum() <= 14


def test_linear_values_get_the_textbook_analysis(tmp_path):
    adata, kept = study_of(FPKM), (FPKM > 1).sum(axis=0) >= 4
    table = table_of(adata)
    expected = table_of(study_of(np.log2(FPKM[:, kept] + 1)), method="limma-trend", log_base=2)
    np.testing.assert_allclose(table.loc[kept, ["log_fc", "pval"]], expected[["log_fc", "pval"]])
    assert set(table["status"][~kept]) == {"low"}
    model = load_model(read_studies(saved_and_read(adata, tmp_path), "de")[0])
    np.testing.assert_allclose(fit_limma(model.values, model.design).log_fc, expected["log_fc"])


def test_a_named_scale_is_trusted():
    for values, scale in ((TPM, "counts"), (COUNTS, "linear"), (TPM, "log")):
        assert ec.get.studies(fit(study_of(values), scale=scale))["scale"][0] == scale
    ratios = study_of(AMOUNTS / LEVELS)
    with refused(ratios, 'lie around 1.*scale="linear"'):
        fit(ratios)
    logs = np.log2(ratios.X)
    np.testing.assert_allclose(
        table_of(ratios, scale="linear")["log_fc"], logs[:4].mean(axis=0) - logs[4:].mean(axis=0)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "tpm"}, "`scale` must be one of"),
        ({"scale": "log", "method": "voom"}, "voom.*is for counts.*scale='log'"),
        ({"scale": "linear", "normalize": "tmm"}, "tmm.*is for counts"),
        ({"scale": "linear", "min_count": 3}, "`min_count` is for counts"),
        ({"scale": "counts", "log_base": 2}, "`log_base` is for logs"),
        ({"log_base": 2}, "too large for logs"),
    ],
)
def test_arguments_that_contradict_the_scale(options, message):
    adata = study_of(COUNTS)
    with refused(adata, message):
        fit(adata, **options)


def test_large_values_of_both_signs_are_refused():
    adata = study_of(RNG.normal(0, 100, COUNTS.shape))
    with refused(adata, 'no amounts.*scale="log"'):
        fit(adata)


def test_genes_of_one_group_alone_are_named():
    values = CLEAR * 1000
    values[4:, -12:], values[:4, -15:-12], values[:, -16] = 0, 0, 0
    adata = study_of(values)
    status = table_of(adata)["status"].tolist()
    assert status[-17:] == ["tested", "low", *["only_control"] * 3, *["only_case"] * 12]
    assert "12 genes that only the cases have: 'g788'" in ec.get.studies(adata)["notes"][0]


@pytest.mark.parametrize("options", [{"covariates": "batch"}, {"block": "batch"}, {"formula": "~ group + batch"}])
@pytest.mark.parametrize("values", [COUNTS, np.log2(CLEAR)], ids=["counts", "logs"])
def test_zeros_that_a_sparse_join_filled_in_are_missing(values, options):
    def joined(store):
        parts = [study_of(values)[::2].copy(), study_of(values)[1::2, 40:].copy()]
        for part in parts:
            part.X = store(part.X)
        return ad.concat(parts, join="outer", label="batch")

    adata = joined(sparse.csr_matrix)
    found, expected = table_of(adata, **options), table_of(joined(np.asarray), **options)
    np.testing.assert_allclose(
        found["log_fc"][found["mean_expr"] > 8], expected["log_fc"][found["mean_expr"] > 8], atol=0.01
    )
    assert found["log_fc"].reindex([f"g{i}" for i in range(40)]).abs().median() == pytest.approx(1.5, abs=0.15)
    assert ec.get.gene_values(adata, "g0")["value"].isna().sum() == 4


def test_genes_that_a_condition_or_a_shallow_batch_lacks_are_not_missing():
    counts = COUNTS.copy()
    counts[4:, :40], counts[[0, 4]] = 0, np.random.default_rng(0).binomial(counts[[0, 4]].astype(int), 0.003)
    adata = study_of(counts)
    assert (table_of(adata, block="donor")["log_fc"][:40] > 4).all()
    assert "not measured" not in ec.get.studies(adata)["notes"][0]


@pytest.mark.parametrize("number", range(22))
def test_ordinary_data_agree_with_limma(number):
    name = pd.read_csv(external("data/ordinary/index.csv"))["name"][number]
    adata = external_study(f"data/ordinary/{name}")
    adata.var_names = adata.var_names.astype(str)
    limma = pd.read_csv(external(f"data/ordinary/{name}.limma.csv.gz"), dtype={"gene": str}).set_index("gene")
    gaps = (table_of(adata)["log_fc"] - limma["log_fc"]).dropna().abs()
    study = ec.get.studies(adata).iloc[0]
    assert len(gaps) > 0.99 * limma["log_fc"].count()
    assert study["shift"] == 0
    assert gaps.median() < (0.02 if "down-weighted" in study["notes"] else 0.001)
