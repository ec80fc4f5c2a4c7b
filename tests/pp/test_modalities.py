"""A MuData in `pp.combine`."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from support import fit, make_study

import equichange as ec

mudata = pytest.importorskip("mudata")


@pytest.fixture
def parts():
    """Too few genes for the values to tell that the samples are the same."""
    rna, protein = make_study(8, 8, n_genes=30, seed=0), make_study(8, 8, n_genes=30, seed=1)
    protein.X += rna.X
    protein.obs_names = rna.obs_names
    return {"rna": rna, "protein": protein[:0:-1, 2:].copy()}


def result(adata):
    ec.tl.eci(fit(adata), n_resamples=0)
    return ec.get.eci(adata)


def test_modalities_are_of_the_same_individuals(parts):
    both = mudata.MuData(parts)
    found = result(ec.pp.combine(both))
    assert_frame_equal(found, result(ec.pp.combine(parts, same_donors=True)))
    strangers = result(ec.pp.combine(both, same_donors=False))
    assert_frame_equal(strangers, result(ec.pp.combine(parts)))
    assert not strangers.equals(found)


def test_what_mudata_users_do(parts, tmp_path):
    expected = result(ec.pp.combine(parts, same_donors=True))
    groups = parts["rna"].obs["group"]
    for data in parts.values():
        del data.obs["group"]
    both = mudata.MuData(parts)
    both.obs["group"] = groups
    both.var_names_make_unique()
    both.write(tmp_path / "both.h5mu")
    on_disk = mudata.read_h5mu(tmp_path / "both.h5mu", backed=True)
    for form in (both, both[np.ones(both.n_obs, bool)], on_disk):
        adata = ec.pp.combine(form)
        assert not any(":" in column for column in adata.obs)
        assert_frame_equal(result(adata), expected)
    assert "group" not in both["rna"].obs
    assert both["rna"].var_names[0] == "rna:g0"


def test_a_modalitys_own_column_is_kept(parts, caplog):
    both = mudata.MuData(parts)
    both.obs["group"] = "case"
    assert ec.pp.combine(both).obs["group"].nunique() == 2
    assert "differ in 'group'" in caplog.text


def test_data_sets_side_by_side_are_strangers(parts):
    parts["protein"].obs_names += "b"
    assert ec.pp.combine(mudata.MuData(parts, axis=1)).uns["combine"]["params"].get("same_donors") is None


def test_a_mudata_among_studies(parts):
    with pytest.raises(TypeError, match="'both' is a MuData"):
        ec.pp.combine({"both": mudata.MuData(parts), "other": make_study()})
