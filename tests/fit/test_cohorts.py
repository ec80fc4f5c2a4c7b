import anndata as ad
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy import sparse

import equichange as ec


def test_layout_and_saving(tmp_path):
    cells = ec.datasets.simulate_cohorts(n_donors=4, n_genes=50, n_cells=5, cell_types=["CD4/CD8 T", "B"])
    assert sparse.issparse(cells.X)
    assert cells.X.dtype.kind == "i"
    assert (cells.obs.groupby(["study", "condition"], observed=True)["donor"].nunique() == 4).all()
    assert cells.obs["donor"].nunique() == 16
    truth = cells.uns["truth"]
    assert len(truth) == 100
    signs = np.sign(truth["log_fc_a"] * truth["log_fc_b"])
    assert signs.map({1: "equivalent", -1: "inverse", 0: "none"}).tolist() == truth["call"].tolist()
    cells.write_h5ad(tmp_path / "cells.h5ad")
    assert_frame_equal(ad.read_h5ad(tmp_path / "cells.h5ad").uns["truth"], truth)


def test_seed():
    first, again, other = (
        ec.datasets.simulate_cohorts(n_genes=20, n_cells=3, rng=rng).X.toarray()
        for rng in (1, np.random.default_rng(1), 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_counts_follow_the_truth_and_donors_vary():
    cells = ec.datasets.simulate_cohorts(n_donors=30, n_genes=200, n_cells=20, cell_types=["B", "T"])
    samples = ec.pp.pseudobulk(cells, ["donor", "cell_type"], min_cells=1)
    for (study, cell_type), obs in samples.obs.groupby(["study", "cell_type"], observed=True):
        counts = samples[obs.index].X
        abundant = counts.mean(axis=0) > 20
        logs = np.log2(counts[:, abundant] + 0.5) - np.log2(counts.sum(axis=1, keepdims=True))
        is_case = (obs["condition"] == "case").to_numpy()
        truth = cells.uns["truth"][cells.uns["truth"]["group"] == cell_type][f"log_fc_{study}"]
        error = logs[is_case].mean(axis=0) - logs[~is_case].mean(axis=0) - truth[abundant]
        assert error.std() < 0.2
        assert 0.4 < np.median(logs[~is_case].std(axis=0)) < 0.65


@pytest.mark.parametrize(
    "arguments", [{"n_donors": 0}, {"cell_types": "B"}, {"cell_types": ["B", "B"]}, {"shared": 0.9}, {"n_cells": 10**9}]
)
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match=r"(?i)" + next(iter(arguments)).removeprefix("n_")):
        ec.datasets.simulate_cohorts(**arguments)
