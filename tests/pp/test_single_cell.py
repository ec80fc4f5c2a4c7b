"""From cells, and from tables, to calls."""

import anndata as ad
import numpy as np
import pandas as pd
from pandas.testing import assert_frame_equal
from support import external, make_table

import equichange as ec

CONTRAST = {"condition": "condition", "case": "case", "control": "control"}


def compare(samples, **options):
    ec.tl.de(samples, **CONTRAST, study="study", groupby="cell_type", **options)
    ec.tl.eci(samples, n_resamples=10)
    return ec.get.eci(samples)


def by_gene(table):
    table = table.astype({"gene": str, "call": str}).set_index("gene").dropna(subset="pval")
    return table.sort_index()[["log_fc_a", "log_fc_b", "eci", "pval", "padj", "call"]]


def test_calls_match_the_truth_in_each_cell_type():
    tables = []
    for seed in range(4):
        cells = ec.datasets.simulate_cohorts(n_cells=30, cell_types=["B", "CD4/CD8 T"], rng=seed)
        calls = compare(ec.pp.pseudobulk(cells, ["donor", "cell_type"]))
        tables.append(calls.merge(cells.uns["truth"], on=["group", "gene"], suffixes=("", "_true")))
    tested = pd.concat(tables).dropna(subset="pval").astype({"call": str, "call_true": str})
    for cell_type in ("B", "CD4/CD8 T"):
        genes = tested[tested["group"] == cell_type]
        right = genes["call"] == genes["call_true"]
        assert 1 - right[genes["call"] != "none"].mean() <= 0.065
        assert right[genes["call_true"] != "none"].mean() > 0.4


def test_reused_donor_labels_are_different_people():
    cells = ec.datasets.simulate_cohorts(n_donors=4, n_genes=300, cell_types=["B"])
    expected = compare(ec.pp.pseudobulk(cells, ["donor", "cell_type"]), donor="donor")
    cells.obs["donor"] = cells.obs["donor"].str[1:]
    cohorts = {name: cells[cells.obs["study"] == name].copy() for name in "ab"}
    for cohort in cohorts.values():
        del cohort.obs["study"]
    samples = ec.pp.pseudobulk(ec.pp.combine(cohorts), ["donor", "cell_type"])
    assert_frame_equal(by_gene(compare(samples, donor="donor")), by_gene(expected))


def test_cell_types_as_studies_share_their_donors():
    cells = ec.datasets.simulate_cohorts(n_genes=300, cell_types=["B", "T"])
    samples = ec.pp.pseudobulk(cells[cells.obs["study"] == "a"], ["donor", "cell_type"])
    ec.tl.de(samples, **CONTRAST, study="cell_type")
    adjusted = {}
    for independent in (None, False, True):
        ec.tl.eci(samples, n_resamples=10, independent=independent)
        adjusted[independent] = by_gene(ec.get.eci(samples))["padj"]
    assert (adjusted[True].dropna() <= adjusted[None].dropna()).all()
    assert (adjusted[None].dropna() <= adjusted[False].dropna()).all()
    assert not adjusted[None].equals(adjusted[True])


def test_tables_written_to_csv_give_the_results_of_the_samples(tmp_path):
    cells = ec.datasets.simulate_cohorts(n_genes=400, cell_types=["B", "T"])
    samples = ec.pp.pseudobulk(cells, ["donor", "cell_type"])
    expected = by_gene(compare(samples).query("group == 'T'"))
    assert np.any(expected["call"] != "none")
    ec.get.de(samples).to_csv(tmp_path / "de.csv")
    imported = ec.pp.combine({name: ec.io.read_de(tmp_path / "de.csv", group=(name, "T")) for name in "ab"})
    ec.tl.eci(imported, n_resamples=10, independent=True)
    assert_frame_equal(by_gene(ec.get.eci(imported)), expected, check_exact=True)


def test_interferon_response_is_shared_by_monocytes_and_t_cells():
    samples = ec.pp.pseudobulk(
        ad.read_h5ad(external("data/kang2018/kang2018.h5ad")), ["donor", "condition", "cell_type"]
    )
    ec.tl.de(samples, "condition", case="stim", control="ctrl", study="cell_type", block="donor")
    ec.tl.eci(samples, ["CD14 Mono", "CD4 Naive T"], n_resamples=10)
    calls = by_gene(ec.get.eci(samples))["call"]
    assert calls[["ISG15", "ISG20", "IFIT3"]].tolist() == ["equivalent"] * 3


def test_shared_donors_are_known_after_combining_pseudobulks(caplog):
    cells = ec.datasets.simulate_cohorts(n_donors=3, n_genes=200, cell_types=["B", "T"])
    cohort = cells[cells.obs["study"] == cells.obs["study"].iloc[0]]
    samples = ec.pp.combine({"only": ec.pp.pseudobulk(cohort, ["donor", "cell_type"])})
    ec.tl.de(samples, **CONTRAST, study="cell_type")
    with caplog.at_level("INFO", "equichange"):
        ec.tl.eci(samples, n_resamples=10)
    assert "Allowing for a noise correlation" in caplog.text


def test_a_bulk_table_is_compared_with_every_cell_type():
    cells = ec.datasets.simulate_cohorts(n_donors=3, n_genes=200, cell_types=["B", "T"])
    bulk = make_table(np.zeros(200), rng=np.random.default_rng(0)).assign(gene=cells.var_names)
    samples = ec.pp.pseudobulk(ec.pp.combine({"cells": cells, "bulk": bulk}), ["donor", "cell_type"])
    ec.tl.de(samples, **CONTRAST, groupby="cell_type")
    ec.tl.eci(samples, n_resamples=10)
    assert set(ec.get.eci(samples)["group"]) == {"B", "T"}
    assert len(ec.pl.volcano(samples, show=False)) == 3
    assert len(ec.pl.heatmap(samples, show=False)) == 2
