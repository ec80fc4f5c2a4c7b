"""Results survive saving and subsetting, and notice when what they came from has changed."""

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from support import by_gene, fit, fitted_studies, make_study, refused, saved_and_read

import equichange as ec


@pytest.fixture
def adata():
    adata = fitted_studies()
    ec.tl.eci(adata, n_resamples=50)
    return adata


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_any_labels_survive_saving(kind, tmp_path):
    def cohort(seed, counts):
        types = {name: make_study(seed=seed + k, counts=counts) for k, name in enumerate(["CD4/CD8 T", "NA", ""])}
        cohort = ad.concat(types, label="cell_type", index_unique="-")
        cohort.obs["group"] = cohort.obs["group"].map({"case": "IFN-β 1/2", "control": "$x\\y$"})
        return cohort

    adata = ec.pp.combine({"a/b": cohort(0, True), "c\\d": cohort(5, False)})
    fit(adata, case="IFN-β 1/2", control="$x\\y$", groupby="cell_type", block="donor", covariates="age")
    ec.tl.eci(adata, rng=np.random.default_rng(3), n_resamples=50)
    expected = ec.get.eci(adata)
    assert set(expected["group"]) == {"CD4/CD8 T", "NA", ""}
    again = saved_and_read(adata, tmp_path, kind)
    pd.testing.assert_frame_equal(ec.get.de(again), ec.get.de(adata))
    pd.testing.assert_frame_equal(ec.get.eci(again), expected)
    ec.tl.eci(again, rng=again.uns["eci"]["params"]["seed"], n_resamples=50)
    pd.testing.assert_frame_equal(ec.get.eci(again), expected)


def test_gene_subsets(adata):
    genes = ["g7", "g3", "g150"]
    subset = adata[:, genes]
    pd.testing.assert_frame_equal(by_gene(ec.get.eci(subset)), by_gene(ec.get.eci(adata)).loc[sorted(genes)])
    assert set(ec.get.de(subset)["gene"]) == set(genes)
    ec.tl.eci(subset, key_added="few", n_resamples=50)
    assert "few" not in adata.uns
    np.testing.assert_allclose(ec.get.eci(subset, key="few")["ci_low"], ec.get.eci(subset)["ci_low"], atol=1e-5)


def test_dropped_samples_and_changed_values(adata):
    fewer = adata[1:].copy()
    assert len(ec.get.eci(fewer)) == 200
    with refused(fewer, "dropped.*'s0-a'.*Run `tl.de` again"):
        ec.tl.eci(fewer)
    ec.tl.eci(fit(fewer))
    adata.X[[0, 7]] = adata.X[[7, 0]]
    with refused(adata, "values of study 'a' have changed.*Run `tl.de` again"):
        ec.tl.eci(adata)


def test_a_new_fit_outdates_the_comparison(adata):
    assert len(ec.get.eci(fit(adata))) == 200
    with refused(fit(adata, covariates="age"), "Run `tl.eci` again"):
        ec.get.eci(adata)


def test_renamed_genes(adata):
    adata.var_names = adata.var_names.str.upper()
    with refused(adata, "renamed.*Run `tl.eci` again"):
        ec.get.eci(adata)
    ec.tl.eci(adata)
    assert ec.get.eci(adata)["gene"].str.startswith("G").all()


def test_missing_and_newer_results(adata):
    with refused(adata, r"Run `tl.eci` first, or use one of the keys \['eci'\]"):
        ec.get.eci(adata, key="other")
    adata.uns["eci"]["params"]["format_version"] += 1
    with refused(adata, "Upgrade equichange"):
        ec.get.eci(adata)


def test_changing_a_returned_table_does_not_change_the_result(adata):
    for getter in (ec.get.de, ec.get.eci):
        table = getter(adata)
        table.loc[:, "pval"] = 2.0
        assert getter(adata)["pval"].max() <= 1


@pytest.mark.parametrize("method", ["rbm", "sam"])
def test_a_new_fit_outdates_resampled_tests(adata, method):
    retest = getattr(ec.tl, method)
    retest(adata, n_resamples=20)
    ec.tl.eci(adata, de_key=method, n_resamples=10)
    fit(adata, covariates="age")
    for read in (lambda: ec.get.de(adata, key=method), lambda: ec.get.eci(adata)):
        with refused(adata, f"Run `tl.{method}` again"):
            read()
    retest(adata, n_resamples=20)
    assert len(ec.get.de(adata, key=method)) == 400


def test_lazily_read_results(adata, tmp_path):
    saved_and_read(adata, tmp_path, "zarr")
    make_study().write_zarr(tmp_path / "study.zarr")
    lazy, study = (ad.experimental.read_lazy(tmp_path / f"{name}.zarr") for name in ("saved", "study"))
    for getter in (ec.get.de, ec.get.eci, ec.get.overlap, lambda own: ec.get.gene_values(own, "g1")):
        # anndata drops unused categories when it loads a lazy table.
        pd.testing.assert_frame_equal(getter(lazy), getter(adata), check_dtype=False, check_categorical=False)
    with pytest.raises(TypeError, match="to_memory"):
        ec.tl.eci(lazy)
    assert ec.pp.combine({"a": study}).shape == (10, 200)


def test_text_is_saved_as_plain_strings(adata, tmp_path):
    # Nullable strings would come back in anndata 0.12 as a type that it refuses to save.
    adata.write_h5ad(tmp_path / "saved.h5ad")
    with h5py.File(tmp_path / "saved.h5ad") as file:
        encodings = set()
        file["uns"].visititems(lambda _, item: encodings.add(item.attrs.get("encoding-type")))
    assert "string-array" in encodings
    assert "nullable-string-array" not in encodings
