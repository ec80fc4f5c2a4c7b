"""Counts that lack genes, samples that lack counts, and the pseudobulks of other tools."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse
from support import external, fit, refused

import equichange as ec

N_GENES, N_CHANGED = 1500, 200


def make_cells(sizes):
    """Take the number of cells by cell type, group and donor. The first genes, all weak, go up fourfold."""
    rng = np.random.default_rng(0)
    labels = [key for key, size in sizes.items() for _ in range(size)]
    obs = pd.DataFrame(labels, columns=["cell_type", "group", "donor"], index=[f"c{i}" for i in range(len(labels))])
    means = np.concatenate([np.full(N_CHANGED, 0.1), rng.lognormal(-1.5, 1.5, N_GENES - N_CHANGED)])
    factors = 4.0 ** np.outer(obs["group"] == "case", np.arange(N_GENES) < N_CHANGED)
    counts = sparse.csr_matrix(rng.poisson(means * factors).astype(np.float32))
    return ad.AnnData(counts, obs=obs.astype("category"), var=pd.DataFrame(index=[f"g{i}" for i in range(N_GENES)]))


SIZES = {"T": [40, 60, 50, 3, 3, 4], "B": [20, 25, 0, 30, 20, 0], "rare": [1, 2, 1, 0, 1, 0]}
CELLS = make_cells(
    {
        (cell_type, group, f"d{donor}"): size
        for cell_type, sizes in SIZES.items()
        for group in ("case", "control")
        for donor, size in enumerate(sizes)
    }
)
BY = ["donor", "group", "cell_type"]
B_CELLS = CELLS[CELLS.obs["cell_type"] == "B"].copy()
VARIABLE = np.arange(N_GENES) < N_CHANGED + 60


def median_change(adata, **options):
    table = ec.get.de(fit(adata, min_count=3, **options)).set_index("gene")
    return table["log_fc"].reindex(CELLS.var_names[:N_CHANGED]).median()


def cut(adata):
    adata.var["highly_variable"] = VARIABLE
    return adata[:, VARIABLE].copy()


@pytest.mark.parametrize("source", ["totals of cells", "raw cells", "totals of samples", "raw samples"])
def test_variable_genes_are_normalised_by_the_whole_transcriptome(source):
    adata = B_CELLS.copy() if "cells" in source else ec.pp.pseudobulk(B_CELLS, BY)
    if "raw" in source:
        adata.raw = adata
    else:
        adata.obs["total_counts"] = np.asarray(adata.X.sum(axis=1)).ravel()
    adata = ec.pp.pseudobulk(cut(adata), BY) if "cells" in source else cut(adata)
    assert median_change(adata) == pytest.approx(2, abs=0.25)
    assert "whole transcriptome" in ec.get.studies(adata)["notes"][0]


def test_counts_in_raw_give_the_fold_changes_of_the_whole_fit():
    cells = B_CELLS.copy()
    cells.raw = cells
    cells.obs["total_counts"] = np.asarray(cells.X.sum(axis=1)).ravel()
    whole, part = (fit(ec.pp.pseudobulk(own, BY), min_count=3) for own in (B_CELLS, cut(cells)))
    assert ec.get.studies(whole)["shift"][0] != 0
    whole, part = (ec.get.de(own).set_index("gene")["log_fc"] for own in (whole, part))
    assert abs((part - whole).dropna().median()) < 0.01


def test_variable_genes_alone_are_refused_also_after_combining():
    whole = ec.pp.pseudobulk(B_CELLS, BY)
    variable = cut(whole.copy())
    variable.obs["total_counts"] = variable.X.sum(axis=1)
    outer, inner = (ec.pp.combine({"whole": whole, "cut": variable}, join=join) for join in ("outer", "inner"))
    for adata, name in ((variable, "case"), (outer, "cut"), (inner, "whole")):
        with refused(adata, f"'{name}' are cut to highly variable genes.*total_counts"):
            fit(adata)
    assert median_change(outer, mask_obs=outer.obs["study"] == "whole") == pytest.approx(2, abs=0.25)
    assert median_change(variable, method="voom") < 1


def test_logs_of_variable_genes_keep_their_normalisation():
    adata = ec.pp.pseudobulk(B_CELLS, BY)
    sc.pp.normalize_total(adata, target_sum=1e6)
    sc.pp.log1p(adata)
    assert median_change(cut(adata)) == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("logged", [False, True])
def test_cells_cut_to_well_expressed_genes(logged):
    cells = B_CELLS.copy()
    if logged:
        cells.X = sparse.csr_matrix(cells.X.multiply(1e4 / cells.X.sum(axis=1))).log1p()
    panel = cells[:, np.argsort(np.asarray(B_CELLS.X.sum(axis=0)).ravel())[-200:]].copy()
    with refused(panel, "single cells"):
        fit(panel)


def test_cells_cut_to_weak_genes_are_not_taken_for_intensities():
    panel = B_CELLS[:, :100].copy()
    panel.X = sparse.csr_matrix(panel.X.multiply(1e6 / panel.X.sum(axis=1))).log1p()
    with refused(panel, "single cells"):
        fit(panel, log_base=np.e)


def as_from_decoupler(cells):
    """Every combination of labels gets a row, and constant columns come along."""
    own = ec.pp.pseudobulk(cells, BY, min_cells=1)
    every = pd.MultiIndex.from_product([cells.obs[column].cat.categories for column in BY], names=BY)
    sums = own.to_df().set_axis(pd.MultiIndex.from_frame(own.obs[BY])).reindex(every, fill_value=0)
    obs = every.to_frame(index=False).set_axis(["_".join(row) for row in every])
    obs.insert(1, "group_cell_type", obs["group"].astype(str) + "_" + obs["cell_type"].astype(str))
    obs["psbulk_cells"] = own.obs["n_cells"].reindex(obs.index, fill_value=0).astype(float)
    return ad.AnnData(sums.to_numpy(), obs=obs, var=cells.var)


@pytest.mark.parametrize("make", [as_from_decoupler, lambda cells: sc.get.aggregate(cells, BY, "sum")])
@pytest.mark.parametrize("options", [{"groupby": "cell_type"}, {"study": "cell_type", "block": "donor"}, {}])
def test_pseudobulks_of_other_tools_are_fitted_like_ours(make, options):
    ours, theirs = (ec.get.de(fit(own, **options)) for own in (ec.pp.pseudobulk(CELLS, BY, min_cells=1), make(CELLS)))
    keys = [column for column in ("group", "study", "gene") if column in ours]
    ours, theirs = (table.astype(dict.fromkeys(keys, str)).set_index(keys).sort_index() for table in (ours, theirs))
    ours, theirs = ours["log_fc"].dropna(), theirs["log_fc"].dropna()
    # Older versions of scanpy do not record the number of cells, which the expression filter uses.
    assert ours.index.isin(theirs.index).mean() > 0.95
    assert (ours - theirs).abs().mean() < 0.02


def test_a_rare_cell_type_among_unmarked_sums_is_not_taken_for_cells():
    sums = ec.pp.pseudobulk(CELLS, BY, min_cells=1)
    bare = ad.AnnData(sums.X, obs=sums.obs[BY], var=sums.var)
    assert {"T", "B"} <= set(ec.get.studies(fit(bare, groupby="cell_type"))["group"])


def test_tiny_samples_cost_no_genes():
    cells = CELLS[CELLS.obs["cell_type"] == "T"]
    tested = [
        set(ec.get.de(fit(ec.pp.pseudobulk(cells, BY, min_cells=least), method=method)).dropna()["gene"])
        for least, method in ((10, "auto"), (3, "auto"), (3, "voom"))
    ]
    assert tested[0] <= tested[1]
    assert len(tested[2]) < 0.95 * len(tested[0])


def test_real_cells():
    cells = ad.read_h5ad(external("data/kang2018/kang2018.h5ad"))
    cells = cells[cells.obs["cell_type"] == "CD4 Naive T"].copy()
    cells.obs["group"] = cells.obs["condition"].map({"stim": "case", "ctrl": "control"})
    many, few = (fit(ec.pp.pseudobulk(cells, ["donor", "group"], min_cells=least)) for least in (3, 10))
    assert ec.get.studies(many)["n_genes"][0] >= ec.get.studies(few)["n_genes"][0] > 600
    panel = cells[:, np.argsort(np.asarray(cells.X.sum(axis=0)).ravel())[-300:]].copy()
    panel.obs_names = [f"c{i}" for i in range(panel.n_obs)]
    with refused(panel, "single cells"):
        fit(panel)


@pytest.mark.parametrize("column", ["n_cells", "psbulk_cells"])
def test_cells_that_carry_their_donors_number_of_cells_are_cells(column):
    cells = B_CELLS.copy()
    cells.obs[column] = cells.obs.groupby(["donor", "group"], observed=True)["donor"].transform("size")
    with refused(cells, "single cells"):
        fit(cells)


def test_the_sums_of_scanpy_combine_with_ours():
    ours = ec.pp.pseudobulk(B_CELLS, BY)
    adata = fit(ec.pp.combine({"ours": ours, "theirs": sc.get.aggregate(B_CELLS, BY, "sum")}))
    changes = ec.get.de(adata).pivot_table(index="gene", columns="study", values="log_fc")
    np.testing.assert_allclose(changes["ours"], changes["theirs"], atol=1e-9)
