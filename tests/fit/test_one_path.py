"""Groups, doses and ratios get the same care on their way to a fit."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import fit, make_study

import equichange as ec

DOSES = np.repeat([0, 1, 3, 10, 30, 100.0], 4)
DOSE_TOOLS = ["dose_response", "benchmark_dose"]


def flat_series(n_genes=400, doses=DOSES):
    rng = np.random.default_rng(0)
    values = rng.normal(8, 1.5, n_genes) + rng.normal(0, 0.25, (len(doses), n_genes))
    return ad.AnnData(values, pd.DataFrame({"dose": doses}, [f"s{number}" for number in range(len(doses))]))


def result(tool, adata, **options):
    getattr(ec.tl, tool)(adata, "dose", **options)
    return getattr(ec.get, tool)(adata), ec.get.studies(adata, key=tool).iloc[0]


@pytest.mark.parametrize("tool", DOSE_TOOLS)
def test_cohorts_of_a_series_get_their_baselines(tool):
    adata = flat_series(200, np.repeat([0, 1, 3, 0, 10, 30.0], 4))
    adata.obs["study"] = np.repeat(["north", "south"], 12)
    adata.X[12:] += np.random.default_rng(1).normal(0, 1, 200)
    table, study = result(tool, adata)
    assert "each with a baseline" in study["notes"]
    assert (table["padj"] < 0.05).sum() <= 2
    blocked = result(tool, adata, block="study")[0]
    np.testing.assert_allclose(np.sort(table["pval"]), np.sort(blocked["pval"]), rtol=1e-6)


def test_a_shared_vehicle_is_no_cohort():
    adata = flat_series(60)
    adata.obs["study"] = np.where(DOSES == 0, "vehicle", "drug")
    assert result("benchmark_dose", adata, study="study", control="vehicle")[1]["notes"] == ""


@pytest.mark.parametrize("tool", DOSE_TOOLS)
def test_a_drift_of_all_logs_is_removed_and_shown(tool, tmp_path):
    adata = flat_series()
    adata.X += np.repeat(np.linspace(0, 0.5, 6), 4)[:, None]
    table, study = result(tool, adata)
    assert (table["padj"] < 0.05).sum() <= 2
    assert study["shift"] == pytest.approx(0.5, abs=0.05)
    assert "removed a shift" in study["notes"]
    if tool == "benchmark_dose":
        ec.report(adata, tmp_path / "report.xlsx")
        sheets = pd.read_excel(tmp_path / "report.xlsx", sheet_name=None, engine="openpyxl")
        assert [sheet["shift"][0] for sheet in sheets.values() if "shift" in sheet] == pytest.approx([study["shift"]])


@pytest.mark.parametrize("tool", DOSE_TOOLS)
def test_a_sample_without_a_dose_is_left_out_and_named(tool):
    adata = flat_series(60)
    expected = result(tool, adata[adata.obs_names != "s7"].copy())[0]
    adata.obs.loc["s7", "dose"] = np.nan
    table, study = result(tool, adata)
    pd.testing.assert_frame_equal(table, expected)
    assert "left out 's7', whose 'dose' is missing" in study["notes"]


def test_a_bad_array_of_ratios_is_down_weighted():
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(500) < 50, 1.0, 0)
    adata = ad.AnnData(truth + rng.normal(0, 1, (6, 500)) * np.array([0.3] * 5 + [2.0])[:, None])
    ec.tl.de_ratios(adata)
    assert (ec.get.samples(adata)["weight"] < 0.1).tolist() == [False] * 5 + [True]
    table = ec.get.de(adata).set_index("gene").loc[adata.var_names]
    assert (table["padj"][:50] < 0.05).sum() >= 48
    assert (table["padj"][50:] < 0.05).sum() <= 8


@pytest.mark.parametrize("alike", [False, True])
def test_samples_that_stray_alike_in_a_panel_are_a_subtype(alike):
    adata, rng = make_study(10, 10), np.random.default_rng(0)
    adata.X[:2] += rng.normal(0, 2.5, (1 if alike else 2, adata.n_vars))
    assert (ec.get.samples(fit(adata))["weight"] < 1).sum() == (0 if alike else 2)
