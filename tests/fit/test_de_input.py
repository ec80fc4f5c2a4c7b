"""What `tl.de` refuses, and the ordinary data that it must not refuse."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from scipy import sparse, special, stats
from support import external, fit, make_study, refused, shared_control

import equichange as ec


def with_values(values):
    adata = make_study(values.shape[0] // 2, values.shape[0] // 2, n_genes=values.shape[1])
    adata.X = values
    return adata


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"case": "Case"}, "no label 'Case'.*'case', 'control'"),
        ({"case": "control"}, "other labels"),
        ({"mask_obs": np.arange(10) > 3}, "'case' has only 1 sample"),
        ({"mask_obs": np.arange(10)}, "True or False"),
        ({"mask_obs": np.zeros(10, bool)}, "selects no sample"),
        ({"covariates": ["age", "site"]}, "'site' is confounded"),
        ({"covariates": ["weight"]}, "'weight' is missing for every sample"),
        ({"covariates": ["agee"]}, "no 'agee'.*'age'"),
        ({"block": "site"}, "not paired: pass `donor='site'`"),
        ({"block": "donor", "covariates": ["age", "a", "b", "c"]}, "no replication"),
        ({"layer": "counts"}, "no layer 'counts'"),
        ({"method": "deseq2"}, "`method` must be one of"),
        ({"method": "voom", "layer": "centred"}, "negative values"),
        ({"log_base": 1}, "`log_base`"),
        ({"key_added": "a/b"}, "without slashes"),
        ({"key_added": "notes"}, "already holds something else"),
    ],
)
def test_bad_arguments(options, message):
    adata = make_study()
    adata.obs[["a", "b", "c"]] = np.random.default_rng(0).normal(size=(10, 3))
    adata.obs["site"] = np.repeat(["x", "y"], 5)
    adata.obs["weight"] = np.nan
    adata.layers["centred"] = adata.X - 7
    adata.uns["notes"] = {"mine": 1}
    with refused(adata, message):
        fit(adata, **options)


def test_a_failing_second_study_stores_nothing():
    adata = ec.pp.combine({"a": make_study(), "b": make_study(1, 5, seed=1)})
    with refused(adata, "study 'b', 'case' has only 1 sample"):
        fit(adata)


def test_a_label_that_one_study_lacks():
    other = make_study(seed=1)
    other.obs["group"] = np.repeat(["tumour", "control"], 5)
    adata = ec.pp.combine({"a": make_study(), "b": other})
    with refused(adata, "no label 'case' in study 'b'.*'tumour'"):
        fit(adata)


def test_a_default_name_does_not_replace_another_contrast():
    adata = fit(shared_control(6), case="a")
    with refused(adata, "name 'a' is taken.*`name`.*`key_added`"):
        fit(adata, case="a", control="b")
    odd = np.arange(18) % 2 == 1
    fit(adata, case="a", mask_obs=odd)
    with refused(adata, "name 'a' is taken"):
        fit(adata, case="a", mask_obs=~odd)
    fit(adata, case="a", mask_obs=~odd, name="even")
    assert ec.get.de(adata)["study"].unique().tolist() == ["a", "even"]


def test_duplicate_genes_and_infinite_values():
    adata = make_study()
    adata.X[0, 7] = -np.inf
    with refused(adata, "infinite values.*'g7'.*pseudocount"):
        fit(adata, method="limma")
    adata.var_names = ["g1", *adata.var_names[1:]]
    with refused(adata, "Duplicate gene names: 'g1'"):
        fit(adata)


@pytest.mark.parametrize("scaled", ["the study", "all samples", "one input"])
def test_scaled_genes(scaled):
    adata = shared_control(seed=1)
    if scaled == "the study":
        adata = adata[adata.obs["group"] != "b"].copy()
    sc.pp.scale(adata, max_value=10)
    if scaled == "one input":
        adata = ec.pp.combine({"fine": shared_control(), "scaled": adata})
    with refused(adata, "scaled to mean 0 and variance 1"):
        fit(adata, case="a")
    assert ec.get.de(fit(adata, case="a", method="limma"))["pval"].notna().all()


@pytest.mark.parametrize("n_cells", [12, 3000])
@pytest.mark.parametrize("logged", [False, True])
def test_single_cells(n_cells, logged):
    rng = np.random.default_rng(0)
    adata = with_values(sparse.csr_matrix(rng.poisson(rng.gamma(0.3, 1, 1000), (n_cells, 1000)).astype(np.float32)))
    if logged:
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    with refused(adata, "single cells.*pp.pseudobulk"):
        fit(adata)


def test_real_cells_are_refused_and_their_sums_pass():
    cells = ad.read_h5ad(external("data/kang2018/kang2018.h5ad"))
    cells = cells[cells.obs["cell_type"] == "CD4 Naive T"].copy()
    with refused(cells, "single cells"):
        ec.tl.de(cells, "condition", case="stim", control="ctrl")
    sums = sc.get.aggregate(cells, ["condition", "donor"], "sum")
    sums = ad.AnnData(sums.layers["sum"], obs=sums.obs[["condition", "donor"]], var=sums.var)
    ec.tl.de(sums, "condition", case="stim", control="ctrl", block="donor")
    assert ec.get.de(sums).set_index("gene").loc["ISG15", "padj"] < 0.01


LOGS = make_study().X


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(LOGS - 8, id="logs below zero"),
        pytest.param(stats.zscore(LOGS, axis=1), id="standardised samples"),
        pytest.param(special.expit(LOGS - 7), id="beta values"),
        pytest.param(2 * (LOGS - 7), id="M-values"),
        pytest.param(LOGS - LOGS.mean(axis=0), id="centred genes"),
        pytest.param(np.random.default_rng(0).normal(size=(2000, 200)), id="standard normal cohort"),
        pytest.param(make_study(1000, 1000, counts=True).X, id="cohort of counts"),
    ],
)
def test_ordinary_data_passes(values):
    assert ec.get.de(fit(with_values(values)))["pval"].notna().all()


@pytest.mark.parametrize("combined", [False, True])
def test_scaled_genes_after_dropping_samples(combined):
    studies = {name: make_study(8, 8, seed=seed) for seed, name in enumerate("ab")}
    for name, study in studies.items():
        sc.pp.scale(study)
        studies[name] = study[3:].copy()
    adata = ec.pp.combine(studies) if combined else studies["a"]
    with refused(adata, "scaled to mean 0"):
        fit(adata)


def test_choices_follow_scanpys_verbosity(monkeypatch):
    notes = []
    monkeypatch.setattr(sc.logging, "info", notes.append)
    fit(make_study())
    assert "Using limma for study 'case', which holds log values." in notes


def test_missing_values_are_not_the_zeros_of_single_cells():
    adata = make_study(30, 30)
    adata.X = np.where(np.random.default_rng(0).random(adata.shape) < 0.6, np.nan, adata.X / 4)
    assert ec.get.de(fit(adata))["pval"].notna().all()
