import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, special, stats
from support import external

import equichange as ec
from equichange._methods.screen import tool
from equichange._store import chunks

CONTROL = {"control": "non-targeting"}
FULL = CONTROL | {"guide": "guide", "block": "lane"}
# anndata's notices about its own file formats.
pytestmark = pytest.mark.filterwarnings("ignore:.*[Zz]arr (v[23]|format)")


def small(**options):
    return ec.datasets.simulate_screen(**{"n_perturbations": 6, "n_genes": 100, "n_controls": 400} | options)


def result(cells, perturbation="target", **options):
    ec.tl.screen(cells, perturbation, **options)
    return ec.get.de(cells).sort_values(["study", "gene"], ignore_index=True)


def with_truth(cells, table):
    truth = cells.uns["truth"].rename(columns={"target": "study", "log_fc": "true"})[["study", "gene", "true"]]
    return table.merge(truth.astype({"study": str, "gene": str}), how="left").fillna({"true": 0})


def as_cells(counts, **obs):
    table = pd.DataFrame(obs, index=[f"c{i}" for i in range(len(counts))])
    return ad.AnnData(sparse.csr_matrix(counts.astype(np.int32)), obs=table)


def test_true_changes_are_found_with_their_size():
    cells = ec.datasets.simulate_screen()
    table = with_truth(cells, result(cells, **FULL))
    called, changed = table["padj"] < 0.05, table["true"] != 0
    assert called[changed].mean() > 0.6
    assert (~changed[called]).mean() < 0.09
    assert np.polyfit(table["true"][changed], table["log_fc"][changed], 1)[0] == pytest.approx(1, abs=0.05)
    assert (np.abs(table["log_fc"] - table["true"]) < 1.96 * table["se"])[changed].mean() > 0.92

    assert_allclose(table["stat"], table["log_fc"] / table["se"])
    assert_allclose(table["pval"], 2 * special.ndtr(-np.abs(table["stat"])), rtol=1e-8)
    assert_allclose(table["padj"], table.groupby("study")["pval"].transform(stats.false_discovery_control), rtol=1e-9)

    studies = ec.get.studies(cells).set_index("study")
    assert studies["n_cells"].to_dict() == cells.obs["target"].value_counts().drop("non-targeting").to_dict()
    assert (studies["n_guides"] == 3).all()
    assert studies["own_log_fc"][:15].mean() == pytest.approx(-2.5, abs=0.2)


@pytest.mark.parametrize("n_cells", [12, 100])
def test_inert_perturbations_in_uneven_lanes_and_depths(n_cells):
    rng, n = np.random.default_rng(0), 800 + 30 * n_cells
    target = np.append(np.full(800, -1), np.arange(30 * n_cells) % 30)
    lane = (rng.random(n) < np.append(rng.uniform(0.1, 0.9, 30), 0.5)[target]) * 1
    depth = rng.lognormal(np.append(rng.normal(0, 0.3, 30), 0)[target] + lane / 2, 0.4)
    # Genes follow the depth to a power of their own.
    mean = depth[:, None] ** rng.uniform(0.6, 1.4, 500) * rng.lognormal(rng.normal(-1, 1.5, 500), 0.5, (2, 500))[lane]
    counts = rng.poisson(mean * rng.lognormal(0, 0.6, mean.shape))
    cells = as_cells(counts, target=target, lane=lane, total_counts=depth * 1e4)
    table = result(cells, control=-1, block="lane").dropna()
    assert (table["pval"] < 0.001).mean() < 0.002
    assert 0.025 < (table["pval"] < 0.05).mean() < 0.06
    assert table.query("padj < 0.05")["study"].nunique() <= 5
    # The fold changes have no bias, and the errors that are stored for them.
    standardised = cells.varm["de_log_fc"] / np.sqrt(cells.varm["de_noise"])
    assert abs(np.nanmean(standardised)) < 0.06
    assert np.nanmean(standardised**2) == pytest.approx(1, abs=0.12)


def test_a_covariate_is_adjusted_for():
    rng = np.random.default_rng(0)
    target = np.arange(1500) % 3 == 0
    stress = rng.normal(target * 0.7, 1)
    counts = rng.poisson(3 * np.exp(stress[:, None] * rng.normal(0, 0.15, 100)))
    cells = as_cells(counts, target=target, stress=stress, total_counts=1000)
    assert (result(cells, control=False)["padj"] < 0.05).sum() > 20
    assert (result(cells, control=False, covariates="stress")["padj"] < 0.05).sum() <= 2


def test_knockouts_inductions_and_single_odd_cells():
    rng = np.random.default_rng(0)
    target = np.arange(1020) < 20
    counts = rng.poisson([3, 0, 0.05, 0, 2], (1020, 5))
    counts[target, 0], counts[target, 1], counts[0, 2] = 0, rng.poisson(5, 20), 80
    table = result(as_cells(counts, target=target, total_counts=1000), control=False)
    assert table["log_fc"][0] < -5
    assert table["log_fc"][1] > 5
    assert (table["pval"][:2] < 1e-10).all()
    assert np.isfinite(table["se"][:2]).all()
    assert table["pval"][2] > 0.001
    assert table.loc[3, ["log_fc", "se", "stat", "df", "pval", "padj"]].isna().all()


@pytest.mark.parametrize("kind", ["dense", "csc", "backed", "backed csc", "backed dense", "dask", "layer", "raw"])
def test_every_kind_of_matrix_gives_the_same(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 20_000)
    cells = small(n_odd_guides=1)
    if kind in ("csc", "backed", "dask", "raw"):
        del cells.obs["total_counts"]
    expected, options = result(cells.copy(), **FULL, n_jobs=1), {}
    if "dense" in kind or "csc" in kind:
        cells.X = cells.X.toarray() if "dense" in kind else cells.X.tocsc()
    if "backed" in kind:
        cells.write_h5ad(tmp_path / "cells.h5ad")
        cells = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    elif kind == "dask":
        cells.X = pytest.importorskip("dask.array").from_array(cells.X, (300, 60), asarray=False)
    elif kind == "layer":
        cells.layers["counts"], cells.X, options = cells.X, cells.X / 3, {"layer": "counts"}
    elif kind == "raw":
        cells.raw, cells.X, options = cells[:, ::-1].copy(), cells.X / 3, {"use_raw": True}
    assert_frame_equal(result(cells, **FULL, **options), expected, rtol=1e-6)


def test_a_lazily_read_screen_can_be_compared(tmp_path):
    pytest.importorskip("xarray")
    cells = small()
    cells.write_h5ad(tmp_path / "cells.h5ad")
    lazy = ad.experimental.read_lazy(tmp_path / "cells.h5ad")
    assert_allclose(result(lazy, **FULL)["pval"], result(cells, **FULL)["pval"])
    ec.tl.eci(lazy, ["gene0", "gene1"], n_resamples=0)
    assert len(ec.get.eci(lazy)) == cells.n_vars


def test_each_cell_line_is_tested_by_itself():
    cells = small(cell_lines=["K562", "RPE1"])
    alone = result(cells[cells.obs["cell_line"] == "RPE1"].copy(), **FULL)
    by_type = result(cells, **FULL, groupby="cell_line").query("group == 'RPE1'")
    assert_allclose(by_type["pval"], alone["pval"])
    by_line = result(cells, **FULL, study="cell_line").query("study == 'RPE1'").sort_values(["group", "gene"])
    assert_allclose(by_line["pval"], alone["pval"])
    assert set(ec.get.guides(cells)["study"]) == {"K562", "RPE1"}


def test_cells_without_labels_or_controls_are_left_out(caplog):
    cells = small()
    obs = cells.obs.astype({"target": object, "lane": object})
    obs.loc[obs["target"] == "gene5", "lane"] = "apart"
    obs.loc[obs.index[obs["target"] == "gene4"][:7], "lane"] = "apart"
    obs.loc[obs.index[obs["target"] == "gene3"][5:], "target"] = None
    obs.loc[obs.index[obs["target"] == "gene2"][:4], "lane"] = None
    cells.obs = obs
    table = result(cells, **FULL)
    for words in ("7 cells have no control cell", "'gene5'", "'gene3'", "4 cells lack a value"):
        assert words in caplog.text
    usable = obs["lane"].isin(["lane1", "lane2"]) & obs["target"].notna() & (obs["target"] != "gene3")
    assert_frame_equal(table, result(cells[usable].copy(), **FULL))


def changed(cells, **values):
    for name, value in values.items():
        setattr(cells, name, value(cells))
    return cells


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"X": lambda cells: cells.X.log1p()}, CONTROL, "fractional values.*keep the counts in a layer"),
        ({"X": lambda cells: stats.zscore(cells.X.toarray()), "obs": lambda c: c.obs[["target"]]}, CONTROL, "scaling"),
        ({"X": lambda cells: cells.X * np.inf}, CONTROL, "infinite"),
        ({"X": lambda cells: cells.X * 0}, CONTROL, "No gene has 10 counts"),
        ({}, {}, "Name the control cells with `control=`.*'non-targeting'"),
        ({}, {"control": "NT"}, "No cell or guide has the `control` 'NT'.*'non-targeting'"),
        ({}, CONTROL | {"donor": "guide"}, "no screen.*`pp.pseudobulk`"),
        ({}, CONTROL | {"min_cells": 300}, "fewer cells.*`tl.de`"),
        ({}, CONTROL | {"study": "cell_line", "groupby": "lane"}, "cannot be combined"),
        ({}, CONTROL | {"block": "batch"}, "`block` must name a column"),
        ({}, CONTROL | {"targets": ["a"]}, "`targets` belongs to a matrix"),
        ({}, CONTROL | {"use_raw": True}, "no `.raw`"),
    ],
)
def test_bad_input_is_refused_with_the_fix(change, options, message):
    cells = changed(small(), **change)
    with pytest.raises(ValueError, match=message):
        ec.tl.screen(cells, "target", **options)
    assert "de" not in cells.uns
    assert not cells.varm


@pytest.mark.parametrize("column", ["donor", "Patient_ID"])
def test_a_cohort_is_refused_without_naming_its_donors(column):
    rng = np.random.default_rng(0)
    donor = np.arange(400) % 8
    # Cells that could not be assigned share a label.
    labels = np.where(np.arange(400) < 24, "doublet", donor.astype(str))
    cells = as_cells(rng.poisson(3, (400, 20)), ill=donor < 4, **{column: labels})
    with pytest.raises(ValueError, match=f"different donors.*{column}.*`pp.pseudobulk`"):
        ec.tl.screen(cells, "ill", control=False)


def test_columns_that_only_sound_like_a_cohort_are_not_refused():
    cells = small()
    expected, obs, rng = result(cells.copy(), **CONTROL), cells.obs, np.random.default_rng(0)
    cells.obs = obs.assign(
        donor=rng.integers(4, size=len(obs)),
        donor_probability=rng.random(len(obs)),
        mouse_gene=obs["target"],
        individual_guide=obs["guide"],
        construct=obs["guide"],
        patient=None,
    )
    assert_frame_equal(result(cells, **CONTROL), expected)


def test_a_number_that_marks_the_perturbed_cells_is_refused(caplog):
    cells = small()
    is_perturbed, lane = cells.obs["target"] != "non-targeting", cells.obs["lane"].cat.codes
    cells.obs = cells.obs.assign(dose=is_perturbed + lane * 2.0, day=lane, one=(cells.obs["target"] == "gene0") * 1)
    cells.obs["nearly"] = (is_perturbed | ((~is_perturbed).cumsum() <= 3)) * 1
    for name in ("dose", "nearly"):
        with pytest.raises(ValueError, match=f"'{name}' sets the perturbed cells apart.*out of `covariates`"):
            ec.tl.screen(cells, "target", **FULL, covariates=name)
    ec.tl.screen(cells, "target", **FULL, covariates=["day", "one"])
    assert "Too few control cells vary in 'one'" in caplog.text
    assert "'day'" not in caplog.text


def test_a_screen_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(tool, "MAX_TESTS", 500)
    with pytest.raises(ValueError, match="6 guides or perturbations × 100 genes"):
        ec.tl.screen(small(), "target", **CONTROL)


def test_a_screen_is_saved_replaced_and_cut(tmp_path):
    cells = small(n_odd_guides=1)
    ec.tl.screen(cells, "target", **FULL)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    again = ad.read_h5ad(tmp_path / "cells.h5ad")
    for getter in (ec.get.de, ec.get.studies, ec.get.guides, ec.get.similarity):
        assert_frame_equal(getter(again), getter(cells), check_dtype=False)
    before = ec.get.similarity(cells, ["gene2", "gene5"])
    ec.pp.drop_studies(cells, "gene0")
    assert "gene0" not in set(ec.get.guides(cells)["study"])
    assert_frame_equal(ec.get.similarity(cells, ["gene2", "gene5"]), before)
    assert len(ec.get.similarity(cells[:, ::2].copy())) == 10
    ec.tl.screen(cells, "guide", control=[f"non-targeting_g{i}" for i in range(1, 10)])
    assert ec.get.studies(cells)["study"].str.contains("_g").all()
    assert sum("controls" in name for name in cells.varm) == 1


def test_the_known_targets_of_two_real_screens():
    cells = ad.read_h5ad(external("data/screens/papalexi.h5ad"))
    table = result(cells, control="non-targeting", guide="guide", block="replicate").query("study == gene")
    assert len(table) == 9
    assert ((table["padj"] < 0.01) & (table["log_fc"] < 0)).all()

    cells = ad.read_h5ad(external("data/screens/gasperini_highmoi.h5ad"))
    table = result(cells, "guide_counts", targets="guides", control="non-targeting", block="batch")
    known = table.merge(cells.uns["positive_controls"].astype(str).rename(columns={"target": "study"}))
    assert known.query("padj >= 0.05")["study"].tolist() == ["LARP1_TSS"]
