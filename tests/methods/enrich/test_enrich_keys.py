"""The sets of several results, side by side."""

import pandas as pd
from support import fitted_studies, saved_and_read

import equichange as ec

SETS = {"changed": [f"g{i}" for i in range(20)], "quiet": [f"g{i}" for i in range(50, 70)]}


def keys(adata):
    return {key for key in adata.uns if key.startswith("enrich")}


def test_sets_of_another_result_are_kept(tmp_path):
    adata = ec.tl.eci(fitted_studies(), n_resamples=0, copy=True)
    ec.tl.enrich(adata, SETS)
    of_eci = ec.get.enrich(adata)
    ec.tl.enrich(adata, SETS, key="de")
    adata = saved_and_read(adata, tmp_path)
    assert "study" in ec.get.enrich(adata)
    for key in ("eci", "enrich_eci"):
        pd.testing.assert_frame_equal(ec.get.enrich(adata, key=key), of_eci)
    assert "arrows: a, b" in ec.pl.enrich(adata, key="eci", show=False).get_xlabel()
    ec.report(adata, tmp_path / "r.xlsx")
    assert {"enrich", "enrich_eci"} <= set(pd.read_excel(tmp_path / "r.xlsx", None, engine="openpyxl"))

    ec.tl.enrich(adata, {"changed": SETS["changed"]})
    assert keys(adata) == {"enrich", "enrich_de"}
    assert len(ec.get.enrich(adata, key="eci")) == 1


def test_other_studies_are_kept_and_chosen_keys_are_never_touched():
    adata = fitted_studies()
    ec.tl.enrich(adata, SETS, key="de", key_added="enrich_de")
    for name in "abb":
        ec.tl.enrich(adata, SETS, key="de", studies=[name])
    assert {key: set(ec.get.enrich(adata, key=key)["study"]) for key in keys(adata)} == {
        "enrich": {"b"},
        "enrich_de": {"a", "b"},
        "enrich_de_2": {"a"},
    }
    ec.tl.enrich(adata, SETS, key="de")
    assert keys(adata) == {"enrich", "enrich_de"}
