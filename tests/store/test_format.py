"""A file of each format, with every kind of result, must stay readable."""

import gzip
import json

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, by_gene, saved_and_read

import equichange as ec
from equichange._store.slots import FORMAT_VERSION

PAIR = ["a/logs", "b\\counts"]
ARGUMENTS = {
    "gene": {"gene": "g7"},
    "forest": {"gene": "g7"},
    "dose_curve": {"gene": "g7"},
    "dotplot": {"key": "eci_by_type"},
}
PLOTS = """dose_accumulation dose_curve dose_prior dose_shrinkage dotplot eci eci_intervals enrich forest gene heatmap
power pvalues sam samples sdef sdef_null similarity tost volcano""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def adata():
    return ad.read_h5ad(FIXTURES / "format_1.h5ad")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_getter_returns_every_value_that_was_stored(version):
    stored = ad.read_h5ad(FIXTURES / f"format_{version}.h5ad")
    frozen = json.loads(gzip.decompress((FIXTURES / f"format_{version}.json.gz").read_bytes()))
    assert {call["arguments"]["key"] for call in frozen} == set(stored.uns) - {"combine"}
    for call in frozen:
        table = getattr(ec.get, call["getter"])(stored, **call["arguments"])
        for column, expected in call["columns"].items():
            found, where = table[column], f"{call['getter']} {call['arguments']} {column}"
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12, err_msg=where)
            else:
                assert found.astype(object).where(found.notna(), None).tolist() == expected, where


def test_every_kind_of_fit_of_format_2_can_be_resampled():
    stored = ad.read_h5ad(FIXTURES / "format_2.h5ad")
    for key in ("de", "slope", "formula", "ratios"):
        name = ec.get.studies(stored, key=key)["study"].iloc[-1]
        ec.tl.rbm(stored, [name], de_key=key, key_added=f"{key} again", n_resamples=20)
        old, new = (by_gene(ec.get.de(stored, key=which)).loc[name] for which in (key, f"{key} again"))
        assert old["log_fc"].equals(new["log_fc"])
        assert new["pval"].between(0, 1).any()


def test_reading_converts_nothing_in_place(adata):
    assert ec.get.studies(adata)["kind"].tolist() == ["table", "groups", "groups"]
    assert ec.get.studies(adata, key="ratios")["kind"].tolist() == ["ratio"]
    assert set(ec.get.eci(adata)["status"]) == {"tested"}
    assert adata.uns["de"]["params"]["format_version"] == 1


@pytest.mark.parametrize("name", PLOTS)
def test_every_plot_draws(adata, name):
    drawn = getattr(ec.pl, name)(adata, **ARGUMENTS.get(name, {}), show=False)
    for ax in drawn if isinstance(drawn, list) else [drawn]:
        assert ax.has_data()
    ax.figure.canvas.draw()


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_it_can_be_saved_again_and_built_on(adata, kind, tmp_path):
    part = adata.copy()
    part.uns = {key: part.uns[key] for key in ("combine", "de", "eci", "enrich")}
    part.varm = {key: part.varm[key] for key in part.varm if key.split("_")[0] in ("measured", "de", "eci", "enrich")}
    again = saved_and_read(part, tmp_path, kind)
    ec.tl.eci(again, PAIR)
    columns = ["gene", "eci", "pval", "call", "status", "direction"]
    pd.testing.assert_frame_equal(ec.get.eci(again)[columns], ec.get.eci(adata)[columns], check_dtype=False)
    assert len(ec.get.enrich(again)) == 2


def test_a_new_study_converts_the_old_ones_and_keeps_their_results(adata, tmp_path):
    grown = adata.copy()
    ec.tl.de(grown, "age", mask_obs=grown.obs["study"] == PAIR[0], name="age")
    grown = saved_and_read(grown, tmp_path, "h5ad")
    assert grown.uns["de"]["params"]["format_version"] == FORMAT_VERSION
    assert not {"de_0", "de_1", "de_2"} & set(grown.varm)
    pd.testing.assert_frame_equal(ec.get.de(grown).query("study != 'age'"), ec.get.de(adata), check_dtype=False)
    for getter in (ec.get.eci, ec.get.tost, ec.get.sam, ec.get.enrich, ec.get.power):
        pd.testing.assert_frame_equal(getter(grown), getter(adata), check_dtype=False)
    for key, name in (("de", PAIR[0]), ("de", PAIR[1]), ("ratios", PAIR[0])):
        ec.tl.rbm(grown, [name], de_key=key, key_added="again", n_resamples=20)
        old, new = (by_gene(ec.get.de(grown, key=own)).loc[name] for own in (key, "again"))
        assert old["stat"].corr(new["stat"]) > 0.99
