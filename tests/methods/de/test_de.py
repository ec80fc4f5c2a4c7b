import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse, stats
from support import FIXTURES, by_gene, fit, make_study, shared_control

import equichange as ec

R_RESULTS = pd.read_csv(FIXTURES / "de_expected.csv.gz").groupby(["data", "design", "method"])
DESIGNS = {"plain": {}, "covariates": {"covariates": ["batch", "age"]}, "paired": {"block": "donor"}}
NUMBERS = ["log_fc", "se", "stat", "df", "pval", "padj", "mean_expr"]


def numbers(adata, study=None):
    table = ec.get.de(adata)
    return table[table["study"] == (study or table["study"][0])].set_index("gene").sort_index()[NUMBERS]


@pytest.mark.parametrize(("data", "design", "method"), R_RESULTS.groups)
def test_equals_limma(data, design, method):
    values = pd.read_csv(FIXTURES / f"de_{data}.csv.gz", index_col=0)
    adata = ad.AnnData(values.T, obs=pd.read_csv(FIXTURES / "de_samples.csv.gz", index_col=0))
    ours = numbers(fit(adata, method=method, normalize="tmm", **DESIGNS[design])).dropna()
    expected = R_RESULTS.get_group((data, design, method)).set_index("gene").sort_index().dropna()
    assert list(ours.index) == list(expected.index)
    for column in ("log_fc", "stat", "pval"):
        np.testing.assert_allclose(ours[column], expected[column], rtol=0, atol=1e-6)
    np.testing.assert_allclose(ours["padj"], stats.false_discovery_control(ours["pval"]))


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.csc_array, np.float32, np.asfortranarray])
def test_storage_of_x_does_not_matter(convert, counts):
    adata = make_study(counts=counts)
    adata.X = adata.X.astype(np.float32).astype(float)
    converted = ad.AnnData(convert(adata.X), obs=adata.obs, var=adata.var)
    pd.testing.assert_frame_equal(numbers(fit(converted)), numbers(fit(adata)))


def test_backed_file_and_layer(tmp_path):
    adata = make_study()
    adata.write_h5ad(tmp_path / "study.h5ad")
    expected = numbers(fit(adata.copy()))
    backed = ad.read_h5ad(tmp_path / "study.h5ad", backed="r")
    pd.testing.assert_frame_equal(numbers(fit(backed)), expected)
    backed.file.close()
    adata.layers["logs"], adata.X = adata.X.copy(), adata.X * 0
    pd.testing.assert_frame_equal(numbers(fit(adata, layer="logs")), expected)


@pytest.mark.parametrize("counts", [False, True])
def test_order_and_direction(counts):
    adata = make_study(6, 4, counts=counts)
    before = adata.X.copy()
    expected = numbers(fit(adata.copy(), covariates="age"))
    rng = np.random.default_rng(0)
    shuffled = adata[rng.permutation(10), rng.permutation(200)].copy()
    pd.testing.assert_frame_equal(numbers(fit(shuffled, covariates="age")), expected)
    flipped = numbers(fit(adata, case="control", control="case", covariates="age"))
    np.testing.assert_allclose(flipped["stat"], -expected["stat"])
    np.testing.assert_array_equal(adata.X, before)


def test_auto_decides_per_study_and_says_so(caplog):
    counts, logs = make_study(counts=True), make_study(seed=1)
    with caplog.at_level(logging.INFO, "equichange"):
        adata = fit(ec.pp.combine({"seq": counts, "array": logs}))
    assert "Using voom for study 'seq'" in caplog.text
    assert "Using limma for study 'array'" in caplog.text
    pd.testing.assert_frame_equal(numbers(adata, "seq"), numbers(fit(counts, method="voom")))
    pd.testing.assert_frame_equal(numbers(adata, "array"), numbers(fit(logs, method="limma")))


def test_fold_changes_are_log2_whatever_the_base():
    natural, base_two = make_study(counts=True), make_study(counts=True)
    natural.X, base_two.X = natural.X.astype(float), base_two.X.astype(float)
    later = ec.pp.combine({"x": natural})
    for adata, base in ((natural, None), (base_two, 2), (later, None)):
        sc.pp.log1p(adata, base=base)
    expected = numbers(fit(base_two.copy()))
    combined = fit(ec.pp.combine({"e": natural, "two": base_two}))
    unmarked = ad.AnnData(natural.X, obs=natural.obs, var=natural.var)
    for found in (numbers(combined, "e"), numbers(combined, "two"), numbers(fit(natural)), numbers(fit(later))):
        pd.testing.assert_frame_equal(found, expected)
    pd.testing.assert_frame_equal(numbers(fit(unmarked, log_base=np.e)), expected)


def test_auto_removes_the_shift_that_tmm_leaves():
    effect = np.random.default_rng(0).uniform(0.5, 2, 2000) * (np.arange(2000) < 600)
    adata = make_study(20, 20, effect=effect, counts=True)
    unchanged = adata.var_names[600:]
    assert numbers(fit(adata, normalize="tmm")).loc[unchanged, "log_fc"].median() < -0.05
    assert abs(numbers(fit(adata)).loc[unchanged, "log_fc"].median()) < 0.01


def test_auto_is_tmm_when_changes_balance():
    adata = make_study(effect=np.r_[np.tile([1.5, -1.5], 50), np.zeros(900)], counts=True)
    pd.testing.assert_frame_equal(numbers(fit(adata.copy())), numbers(fit(adata, normalize="tmm")))


def test_constant_genes_are_flagged_and_leave_the_others_alone(caplog):
    adata = make_study()
    adata.X[:, :30] = 3.3
    with_constants, without = numbers(fit(adata)), numbers(fit(adata[:, 30:].copy()))
    assert "30 genes have zero variance" in caplog.text
    assert with_constants.loc[adata.var_names[:30], "pval"].isna().all()
    pd.testing.assert_frame_equal(with_constants.loc[without.index], without)


def test_a_single_gene_gets_the_ordinary_t_test():
    adata = fit(make_study(n_genes=1))
    np.testing.assert_allclose(numbers(adata)["pval"], stats.ttest_ind(adata.X[:5], adata.X[5:]).pvalue)


def test_several_cases_share_the_control():
    adata = shared_control()
    alone = numbers(fit(adata.copy(), case="b"))
    pd.testing.assert_frame_equal(numbers(fit(adata, case=["a", "b"]), "b"), alone)


def test_later_calls_add_and_replace_studies(caplog):
    other = make_study(seed=1)
    other.obs["group"] = np.repeat(["tumour", "normal"], 5)
    adata = fit(ec.pp.combine({"a": make_study(), "b": other}))
    assert "Not fitting 'b'" in caplog.text
    fit(adata, case="tumour", control="normal", block="donor")
    unadjusted = numbers(adata, "a")
    fit(adata, covariates=["age"])
    assert ec.get.de(adata)["study"].unique().tolist() == ["a", "b"]
    assert not np.allclose(numbers(adata, "a")["stat"], unadjusted["stat"])
    assert {table.shape for table in adata.varm.values()} == {(200, 2)}


def test_groupby_repeats_everything_and_skips_small_groups(caplog):
    types = {name: make_study(size, 4, seed=size) for name, size in (("T", 4), ("B", 5), ("rare", 1))}
    adata = fit(ad.concat(types, label="cell_type", index_unique="-"), groupby="cell_type")
    assert "'rare', 'case' has only 1 sample" in caplog.text
    table = by_gene(ec.get.de(adata))
    assert set(table.index.get_level_values("group")) == {"T", "B"}
    pd.testing.assert_frame_equal(table.loc["B", "case"][NUMBERS], numbers(fit(types["B"])))


def test_columns_and_order():
    table = ec.get.de(fit(make_study()))
    assert list(table) == ["study", "gene", *NUMBERS, "status"]
    assert table["pval"].is_monotonic_increasing


def test_numeric_labels_match_their_text():
    adata = make_study()
    adata.obs["group"] = np.repeat([24.0, 0.0], 5)
    assert ec.get.de(fit(adata, case=24, control="0"))["study"][0] == "24"


@pytest.mark.parametrize("counts", [False, True])
def test_gene_values_are_those_of_the_fit(counts):
    adata = fit(make_study(counts=counts))
    values = ec.get.gene_values(adata, "g3")
    assert values["value"].mean() == pytest.approx(numbers(adata).loc["g3", "mean_expr"])
