"""The same experiment gives the same fold changes in whatever form it comes, or an error."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import special
from support import external, external_study, fit, make_study, refused, saved_and_read

import equichange as ec
from equichange._fit.stored import load_model
from equichange._numerics.model.fit import fit_limma
from equichange._scale.values import read_measured
from equichange._scale.verdict import ScaleRequest
from equichange._store.dataset import Dataset, Samples
from equichange._store.studies import read_studies


def study_of(values):
    """Samples × genes, with the cases first."""
    adata = make_study(len(values) // 2, len(values) - len(values) // 2, n_genes=values.shape[1])
    adata.X = values.copy()
    return adata


def log_fc(adata, **options):
    return ec.get.de(fit(adata, **options)).set_index("gene")["log_fc"].reindex(adata.var_names).to_numpy()


def decided(adata):
    return ec.get.studies(adata).iloc[0]


def marked(adata):
    adata.uns["log1p"] = {"base": None}
    return adata


RNG = np.random.default_rng(0)
IS_CASE = np.repeat([1, 0], 4)[:, None]
EFFECT = RNG.choice([0, 2, -2], 1500, p=[0.8, 0.1, 0.1])
MEANS = RNG.lognormal(3, 2, 1500) * 2.0 ** (IS_CASE * EFFECT) * RNG.uniform(0.5, 2, (8, 1))
COUNTS = RNG.negative_binomial(20, 20 / (20 + MEANS)).astype(float)
CPM = COUNTS / COUNTS.sum(axis=1, keepdims=True) * 1e6
FPKM = CPM / RNG.lognormal(3, 0.7, 1500)
TPM = FPKM / FPKM.sum(axis=1, keepdims=True) * 1e6
EXPRESSED = COUNTS.min(axis=0) > 10
NOISE = RNG.normal(0, 0.4, (8, 1500)) + IS_CASE * EFFECT
LOGS = RNG.normal(7, 2, 1500) + NOISE
# The closed form of the transform that stabilises a negative binomial's variance.
VST = np.log2((1 + 0.01 * CPM + 2 * np.sqrt(0.005 * CPM * (1 + 0.005 * CPM))) / 0.02)


@pytest.mark.parametrize(
    "amounts",
    [
        pytest.param(TPM, id="equal totals"),
        pytest.param(TPM[:, TPM.max(axis=0) > 1], id="nearly a million"),
        pytest.param(CPM[:, EXPRESSED] / 100, id="genes dropped after normalising"),
        pytest.param(CPM * RNG.uniform(0.3, 0.33, (8, 1)), id="size factors"),
    ],
)
@pytest.mark.parametrize("log", [np.log, np.log2])
def test_the_values_tell_their_base_whatever_the_mark(amounts, log):
    expected = log_fc(study_of(np.log2(amounts + 1)), log_base=2)
    adata = study_of(log(amounts + 1).astype(np.float32))
    np.testing.assert_allclose(log_fc(adata if log is np.log else marked(adata)), expected, atol=1e-4)
    assert ("found natural logs" if log is np.log else "found log2 values, against") in decided(adata)["notes"]


@pytest.mark.filterwarnings("ignore:The argument layer is deprecated")
@pytest.mark.parametrize("method", ["auto", "limma-trend"])
def test_a_layer_that_scanpy_logged(method):
    adata = study_of(COUNTS)
    adata.layers["logs"] = CPM.copy()
    sc.pp.log1p(adata, layer="logs")
    expected = log_fc(study_of(np.log2(CPM + 1)), log_base=2, method=method)
    for own in (adata, ad.concat([adata[:3], adata[3:]])):
        np.testing.assert_allclose(log_fc(own, layer="logs", method=method), expected, atol=1e-6)


@pytest.mark.parametrize(("logs", "factor"), [(np.log1p(FPKM), 1 / np.log(2)), (VST, 1), (np.log2(FPKM + 1), 1)])
def test_counts_in_another_layer_tell_the_base(logs, factor):
    adata = study_of(logs) if factor != 1 else marked(study_of(logs))
    adata.layers["counts"] = COUNTS
    np.testing.assert_allclose(log_fc(adata), log_fc(study_of(logs * factor), log_base=2), atol=1e-9)


def test_log1p_that_tells_nothing_needs_a_base_or_a_mark():
    adata = study_of(np.log1p(FPKM))
    with refused(adata, r"log\(1 \+ x\).*log_base=np.e.*log_base=2"):
        fit(adata)
    np.testing.assert_allclose(log_fc(adata, log_base=np.e), log_fc(marked(adata)))
    assert "found" not in decided(adata)["notes"]


def test_a_mark_that_may_belong_to_another_matrix():
    adata = marked(study_of(np.log1p(FPKM)))
    adata.layers["array"] = 0.5 * LOGS + 2
    with refused(adata, "may not be those that `sc.pp.log1p` has logged"):
        fit(adata, layer="array")
    ratios = marked(study_of(LOGS - 5))
    np.testing.assert_allclose(log_fc(ratios), log_fc(study_of(LOGS - 5)))


@pytest.mark.parametrize(
    "logs",
    [np.log1p(COUNTS.astype(np.float32)), np.log2(COUNTS + 1), np.log2(COUNTS + 0.5), np.log10(COUNTS + 1)],
)
def test_logs_of_raw_counts_are_counts(logs):
    adata = study_of(logs)
    np.testing.assert_allclose(log_fc(adata), log_fc(study_of(COUNTS)), atol=1e-5)
    assert decided(adata)[["method", "scale"]].tolist() == ["voom", "counts"]


INTENSITIES = np.where(RNG.random(LOGS.shape) < 0.15, 0, 2 ** (LOGS + 18)).round()
WITH_GAPS = np.log2(np.where(INTENSITIES > 0, INTENSITIES, np.nan))


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(INTENSITIES, id="MaxQuant"),
        pytest.param(INTENSITIES * 0.00137, id="small and fractional"),
        pytest.param(np.where(INTENSITIES > 0, INTENSITIES, np.nan), id="NaN for missing"),
        pytest.param(np.log1p(INTENSITIES), id="log1p"),
        pytest.param(np.nan_to_num(WITH_GAPS).round(4), id="logs with zeros"),
    ],
)
def test_intensities_are_logged_with_zero_as_missing(values):
    np.testing.assert_allclose(log_fc(study_of(values)), log_fc(study_of(WITH_GAPS)), atol=2e-4)


def test_real_intensities():
    proteins = pd.read_csv(external("data/proteomics/UbiLength_proteinGroups.txt"), sep="\t")
    proteins = proteins[(proteins["Reverse"] != "+") & (proteins["Potential.contaminant"] != "+")]
    table = ec.get.de(fit(study_of(proteins.filter(regex="LFQ.*(Ubi4|Ctrl)").to_numpy().T)))
    assert 100 < (table["padj"] < 0.05).sum() < 120
    assert table["log_fc"].abs().max() < 12


@pytest.mark.parametrize(
    "values", [np.log1p(COUNTS), np.log1p(CPM) + 0.3 * IS_CASE, INTENSITIES, np.nan_to_num(WITH_GAPS)]
)
def test_a_stored_fit_is_read_on_its_own_scale(values, tmp_path):
    adata = fit(study_of(values), log_base=np.e if values.max() < 15 else None)
    fit(adata, method="limma", name="other")
    adata = saved_and_read(adata, tmp_path)
    study = read_studies(adata, "de")[0]
    model = load_model(study)
    again = fit_limma(model.values, model.design, weights=model.weights)
    np.testing.assert_allclose(again.log_fc, study.table.frame()["log_fc"].dropna(), atol=1e-3)


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(LOGS, id="normal"),
        pytest.param(NOISE, id="around zero"),
        pytest.param(LOGS.round(1), id="rounded"),
        pytest.param(LOGS.clip(0).round(), id="whole"),
        pytest.param((LOGS - 5).clip(0), id="cut off at zero"),
        pytest.param((LOGS - 6).clip(0).round(2), id="cut off and rounded"),
        pytest.param(np.log2((2**LOGS).round().clip(20)), id="array with a floor"),
        pytest.param(np.sort(LOGS).mean(axis=0)[LOGS.argsort().argsort()], id="quantile normalised"),
        pytest.param(special.expit(LOGS - 7).round(2), id="beta values"),
        pytest.param(np.log2((COUNTS + 0.5) / COUNTS.sum(axis=1, keepdims=True) * 1e6).round(3), id="log-CPM"),
        pytest.param(np.log2(TPM + 1).round(2), id="log2 TPM"),
        pytest.param(VST, id="VST"),
    ],
)
def test_log2_values_pass_as_they_are(values):
    adata = study_of(values)
    found = log_fc(adata, normalize="none")
    tested = ~np.isnan(found)
    assert tested.mean() > 0.7
    np.testing.assert_allclose(found[tested], (values[:4].mean(axis=0) - values[4:].mean(axis=0))[tested], atol=1e-9)


@pytest.mark.parametrize("stem", ["prostate/Welsh", "prostate/Tomlins", "prostate/Lapointe", "dose/run1"])
def test_real_arrays_pass_as_they_are(stem):
    adata = fit(study_of(external_study(f"data/{stem}").X[:8]))
    assert decided(adata)["scale"] == "log"
    assert "found" not in decided(adata)["notes"]


def test_a_shift_of_all_logs_is_removed_unless_the_user_objects():
    shifted = LOGS + 0.3 * IS_CASE
    adata = study_of(shifted)
    assert abs(np.median(log_fc(adata)[EFFECT == 0])) < 0.05
    assert decided(adata)["shift"] == pytest.approx(0.3, abs=0.05)
    assert "removed a shift" in decided(adata)["notes"]
    for options in ({"method": "limma"}, {"normalize": "none"}):
        assert decided(fit(adata, **options))["shift"] == 0
    assert decided(fit(study_of(special.expit(shifted / 5 - 1))))["shift"] == 0
    assert decided(fit(study_of(LOGS)))["shift"] == 0


def test_a_shift_of_log1p_is_removed_from_x_so_that_weak_genes_stay_put():
    adata = study_of(np.log1p(FPKM * 1.5**IS_CASE))
    found, weak = log_fc(adata, log_base=np.e), FPKM.mean(axis=0) < 0.3
    for genes in (weak, FPKM.mean(axis=0) > 30):
        assert abs(np.nanmedian(found[genes & (EFFECT == 0)])) < 0.06
    study = read_studies(adata, "de")[0]
    values = load_model(study).values
    np.testing.assert_allclose(
        values[:, :4].mean(axis=1) - values[:, 4:].mean(axis=1), found[~np.isnan(found)], atol=1e-9
    )


@pytest.mark.parametrize("method", ["auto", "voom"])
def test_read_counters_are_neither_genes_nor_part_of_a_library(method):
    adata = study_of(np.hstack([COUNTS, np.outer(1 + 30 * IS_CASE, [50_000, 9_000])]))
    adata.var_names = [*adata.var_names[:-2], "__no_feature", "N_ambiguous"]
    options = {"method": method, "normalize": "none"}
    np.testing.assert_allclose(log_fc(adata, **options), [*log_fc(study_of(COUNTS), **options), np.nan, np.nan])


def test_pooled_cohorts_each_get_a_baseline_and_a_base():
    first, second = study_of(np.log2(CPM + 1))[1:], study_of(np.log1p(TPM))[:-2]
    adata = ad.concat({"x": first, "y": second}, label="study", index_unique="-")
    expected = adata.copy()
    expected.X[7:] /= np.log(2)
    np.testing.assert_allclose(log_fc(adata), log_fc(expected, covariates="study", log_base=2), atol=1e-9)
    assert "pooled 'x', 'y', each with a baseline" in decided(adata)["notes"]
    assert "pooled" not in decided(expected)["notes"]

    adata.X[:7] = COUNTS[1:]
    with refused(adata, 'different scales.*study="study"'):
        fit(adata)
    adata.obs["study"] = adata.obs["group"]
    with refused(adata, "cannot be told from the cohorts"):
        fit(adata)


def test_odd_matrices_get_a_scale_or_a_refusal():
    rng = np.random.default_rng(0)
    for _ in range(150):
        n_samples, n_genes = rng.choice([2, 4, 8]), rng.choice([1, 3, 60, 300])
        values = [COUNTS, LOGS, NOISE, np.log1p(FPKM), INTENSITIES, 0 * LOGS + 1.5][rng.integers(6)][
            :n_samples, :n_genes
        ]
        for filler in (0, np.nan):
            values = np.where(rng.random(values.shape) < rng.choice([0, 0, 0.3, 0.9]), filler, values)
        adata = marked(study_of(values)) if rng.random() < 0.5 else study_of(values)
        adata.layers["other"] = rng.permutation(values.T).T * rng.choice([0, 1, 100])
        try:
            measured = read_measured(
                Samples(Dataset(adata), np.arange(n_samples), label="the study"),
                ScaleRequest(rng.choice(["auto", "log"])),
            )
        except ValueError as error:
            assert "the study" in str(error)  # noqa: PT017
        else:
            assert not np.isinf(measured.values).any()


def with_duplicates(values):
    adata = study_of(values)
    adata.var["symbol"] = ["twice", "twice", *adata.var_names[2:]]
    return adata


def test_only_amounts_are_summed_and_each_input_has_its_rule():
    studies = {"counts": with_duplicates(COUNTS), "tpm": with_duplicates(TPM), "logs": with_duplicates(LOGS)}
    with pytest.raises(ValueError, match=r"`X` of 'logs' holds logs.*max_mean"):
        ec.pp.combine(studies, gene_symbols="symbol", duplicates="sum")
    rules = {"counts": "sum", "tpm": "sum", "logs": "max_mean"}
    merged = ec.pp.combine(studies, gene_symbols="symbol", duplicates=rules)[:, "twice"].X.ravel()
    larger = LOGS[:, LOGS[:, :2].mean(axis=0).argmax()]
    np.testing.assert_allclose(merged, [*COUNTS[:, :2].sum(axis=1), *TPM[:, :2].sum(axis=1), *larger])

    studies["counts"].layers["logs"] = np.log1p(CPM / 100)
    with pytest.raises(ValueError, match="layer 'logs' of 'counts' holds logs"):
        ec.pp.combine({"counts": studies["counts"]}, gene_symbols="symbol", duplicates="sum")
    with pytest.raises(ValueError, match="`duplicates` names 'count', but"):
        ec.pp.combine(studies, duplicates={"count": "sum"})


def test_doses_get_the_same_decision():
    adata = ec.datasets.simulate_dose_response(n_genes=100)
    expected = ec.get.dose_response(ec.tl.dose_response(adata, "dose", copy=True))
    adata.X = 2 ** (adata.X + 20)
    ec.tl.dose_response(adata, "dose")
    pd.testing.assert_series_equal(ec.get.dose_response(adata)["pval"], expected["pval"], rtol=1e-3)


@pytest.mark.parametrize("share", [0.55, 0.75])
def test_most_genes_may_change_alike_if_the_others_sit_at_zero(share):
    effect = 2.0 * (np.arange(1500) < share * 1500)
    logs = LOGS + IS_CASE * (effect - EFFECT)
    assert decided(fit(study_of(logs)))["shift"] == 0
    assert decided(fit(study_of(LOGS + 2 * IS_CASE + 0.5 * IS_CASE * EFFECT)))["shift"] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("amounts", [COUNTS, CPM, TPM])
def test_values_that_were_logged_twice_are_refused(amounts):
    adata = marked(study_of(np.log1p(np.log1p(amounts, dtype=np.float32))))
    with refused(adata, "logged twice.*expm1"):
        fit(adata)


def test_a_few_strong_genes_tell_their_base():
    counts = np.random.default_rng(0).choice(np.arange(1, 400), (8, 60)) * 7 + 3 * (np.arange(60) == 0)
    logs = np.log1p(counts * np.linspace(0.83, 1.21, 8)[:, None])
    np.testing.assert_allclose(log_fc(study_of(logs)), log_fc(study_of(logs), log_base=np.e))


def test_logs_with_huge_changes_are_logs():
    assert decided(fit(study_of(LOGS + 8 * IS_CASE * np.abs(EFFECT)), normalize="none"))["scale"] == "log"


def test_logs_whose_strong_genes_change_are_not_refused():
    for seed in range(10):
        assert set(ec.get.studies(fit(ec.datasets.simulate_eci(3, rng=seed), study="study"))["scale"]) == {"log"}


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "mixed"])
def test_skewed_noise_is_not_taken_for_unlogged_values(distribution):
    assert decided(fit(ec.datasets.simulate_two_groups(4, n_genes=2000, distribution=distribution)))["scale"] == "log"


def test_counts_that_merely_end_at_100_are_no_percentages():
    assert decided(fit(study_of(np.random.default_rng(0).integers(0, 100, (8, 300)))))["scale"] == "counts"
