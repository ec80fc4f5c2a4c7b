"""Results survive saving and subsetting, and notice when what they came from has changed."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import by_gene, fit, fitted_studies, make_study, refused, saved_and_read, shared_control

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


def test_missing_and_newer_results(adata):
    with refused(adata, r"Run `tl.eci` first, or use one of the keys \['eci'\]"):
        ec.get.eci(adata, key="other")
    adata.uns["eci"]["params"]["format_version"] += 1
    with refused(adata, "Upgrade equichange"):
        ec.get.eci(adata)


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


def test_the_fingerprint_covers_the_design():
    tissues = ad.concat({"a": make_study(), "b": make_study(seed=1)}, label="tissue", index_unique="-")
    tissues.obs["donor"] = list(range(10)) * 2
    ec.tl.eci(fit(tissues, study="tissue"), n_resamples=0)
    before = ec.get.de(tissues)
    pd.testing.assert_frame_equal(ec.get.de(fit(tissues, study="tissue", donor="donor")), before)
    with refused(tissues, "Run `tl.eci` again"):
        ec.get.eci(tissues)


def test_plots_draw_the_fit_that_their_result_came_from(adata):
    fit(adata, case="control", control="case", key_added="other")
    ec.tl.replicability(adata, de_key="other")
    expected = by_gene(ec.get.de(adata, key="other")).xs("g0", level="gene")["log_fc"]
    np.testing.assert_allclose(ec.pl.heatmap(adata, ["g0"], show=False).images[0].get_array().ravel(), expected)
    assert max(ec.pl.forest(adata, "g0", show=False).dataLim.intervalx) < -expected.max()


def test_threads_keep_each_others_studies():
    adata = make_study(24, 4)
    adata.obs["group"] = [f"p{number // 2}" for number in range(24)] + ["control"] * 4
    cases = [f"p{number}" for number in range(12)]
    expected = by_gene(ec.get.de(fit(adata.copy(), case=cases)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda case: fit(adata, case=case), cases))
    pd.testing.assert_frame_equal(by_gene(ec.get.de(adata)), expected)


@pytest.mark.parametrize("other_seed", [0, 1])
def test_what_concat_leaves_asks_for_a_new_run(other_seed):
    parts = [fit(shared_control(seed=seed), case=["a", "b"]) for seed in (0, other_seed)]
    for part in parts:
        ec.tl.eci(part, n_resamples=0)
    joined = ad.concat(parts, uns_merge="same", index_unique="-")
    for read in (ec.get.de, ec.get.eci, ec.tl.eci):
        with refused(joined, "anndata.concat.*Run `tl.(de|eci)` again"):
            read(joined)
    ec.tl.eci(fit(joined, case=["a", "b"]), n_resamples=0)
    assert len(ec.get.eci(joined)) == 200


def test_backed_views(adata, tmp_path):
    adata.write_h5ad(tmp_path / "saved.h5ad")
    backed = ad.read_h5ad(tmp_path / "saved.h5ad", backed="r")
    view = backed[:, :50]
    pd.testing.assert_frame_equal(ec.get.eci(view), ec.get.eci(adata[:, :50]))
    for write in (fit, ec.tl.eci, lambda own: ec.pp.drop_studies(own, "a")):
        with pytest.raises(ValueError, match=r"backed AnnData.*to_memory"):
            write(view)
    assert len(ec.get.tost(ec.tl.tost(view, copy=True))) == 50
    backed.file.close()


def test_dropping_studies():
    adata = fitted_studies(3)
    ec.tl.rbm(adata, n_resamples=20)
    ec.tl.eci(adata, ["a", "b"], n_resamples=0)
    ec.tl.replicability(adata)
    kept = ec.get.de(adata).query("study != 'c'")
    with refused(adata, "no study 'z'"):
        ec.pp.drop_studies(adata, ["c", "z"])
    ec.pp.drop_studies(adata, "c")
    pd.testing.assert_frame_equal(ec.get.de(adata), kept)
    assert set(ec.get.samples(adata, key="rbm")["study"]) == {"a", "b"}
    assert len(ec.get.eci(adata)) == 200
    with refused(adata, "Run `tl.replicability` first"):
        ec.get.replicability(adata)
    ec.pp.drop_studies(adata, ["a", "b"])
    assert not [name for name in (*adata.uns, *adata.varm) if name.startswith(("de", "rbm", "eci"))]


def test_the_number_of_stored_objects_does_not_depend_on_the_studies():
    def count(stored):
        return sum(map(count, stored.values())) if isinstance(stored, Mapping) else 1

    assert len({count(own.uns) + count(own.varm) for own in (fitted_studies(2), fitted_studies(9))}) == 1


LABELS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=6)


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(st.lists(LABELS, min_size=7, max_size=7, unique=True))
def test_any_labels_round_trip(tmp_path_factory, labels):
    case, control, *names = labels
    parts = [make_study(3, 3, n_genes=20, seed=seed) for seed in range(4)]
    adata = ad.concat(parts, index_unique="-")
    adata.obs = pd.DataFrame(
        {
            "group": pd.Categorical(adata.obs["group"].map({"case": case, "control": control})),
            "cohort": pd.Categorical(np.repeat(np.array(names[:2], object), 12)),
            "type": pd.Categorical(np.tile(np.repeat(np.array(names[2:4], object), 6), 2)),
        },
        adata.obs_names,
    )
    fit(adata, case=case, control=control, study="cohort", groupby="type", formula="~ cohort * group")
    ec.tl.eci(adata, n_resamples=0)
    again = saved_and_read(adata, tmp_path_factory.mktemp("labels"))
    assert set(map(tuple, ec.get.studies(again)[["study", "group", "case"]].to_numpy())) == {
        (study, group, case) for study in names[:2] for group in names[2:4]
    }
    for getter in (ec.get.de, ec.get.eci, ec.get.samples):
        pd.testing.assert_frame_equal(getter(again), getter(adata))


def test_exchanged_samples_are_noticed_and_a_new_fit_helps(adata):
    adata.X[[0, 7]] = adata.X[[7, 0]]
    adata.var_names = adata.var_names.str.upper()
    with refused(adata, "values of study 'a' have changed.*Run `tl.de` again"):
        ec.tl.eci(adata)
    ec.tl.eci(fit(adata))
    assert ec.get.eci(adata)["gene"].str.startswith("G").all()
