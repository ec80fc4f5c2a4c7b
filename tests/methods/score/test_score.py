import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import by_gene, fit, make_study, refused, saved_and_read

import equichange as ec

EFFECT = np.repeat([2.0, -2.0, 0], [20, 20, 160])
SIGNS = {f"g{i}": np.sign(EFFECT[i]) for i in range(40)}


def scores(adata, signature=SIGNS, **options):
    return ec.tl.score(adata, signature, copy=True, **options).obs["score"].to_numpy()


@pytest.fixture(scope="module")
def results():
    signs = {"a": np.ones(200), "b": np.where(np.arange(200) < 5, -1, 1)}
    adata = fit(ec.pp.combine({k: make_study(8, 8, effect=EFFECT * signs[k], seed=ord(k)) for k in signs}))
    ec.tl.eci(adata, n_resamples=0)
    ec.tl.tost(adata, margin=2)
    for tool in (ec.tl.replicability, ec.tl.sharing):
        tool(adata)
    ec.tl.meta(adata, alpha=0.9)
    return adata


@pytest.mark.parametrize("key", ["de", "eci", "tost", "replicability", "meta", "sharing"])
def test_every_result_gives_a_signature_that_separates_new_samples(results, key):
    signature = ec.get.signature(results, key=key)
    assert list(signature) == ["source", "target", "weight"]
    assert not signature.duplicated(["source", "target"]).any()
    for _, own in signature.query("source != 'b'").groupby("source"):
        found = scores(make_study(effect=EFFECT, seed=5), own)
        assert found[:5].mean() > found[5:].mean() + 0.3


def test_signature_follows_the_calls(results):
    calls, signature = by_gene(ec.get.eci(results))["call"], ec.get.signature(results, key="eci")
    assert signature.set_index("target")["source"].to_dict() == calls[calls != "none"].to_dict()
    assert ec.get.signature(results, n_genes=3)["source"].tolist() == list("aaabbb")
    with pytest.raises(ValueError, match=r"under the key 'combine'.*'de', 'eci'"):
        ec.get.signature(results, key="combine")


def test_score_is_the_weighted_mean_of_standardised_genes():
    adata = make_study(effect=EFFECT)
    adata.X[0, 1] = np.nan
    variance = np.nanvar(adata.X, axis=0)
    z = np.nan_to_num((adata.X - np.nanmean(adata.X, axis=0)) / np.sqrt(variance + np.median(variance) / 4))
    expected = (3 * z[:, 0] - z[:, 1] - 2 * z[:, 2:].mean(axis=1)) / 4
    np.testing.assert_allclose(scores(adata, {"g0": 3, "g1": -1, "unknown": 5}), expected)


def test_counts_score_alike_however_they_are_stored(tmp_path):
    adata = make_study(effect=EFFECT, counts=True)
    adata.X[:, 100:150] = 0
    expected, counts = scores(adata), adata.X.copy()
    depth = counts.sum(axis=1, keepdims=True)
    for stored in (np.log1p(counts / depth * np.median(depth)), sparse.csc_matrix(counts), sparse.csr_array(counts)):
        adata.X = stored
        np.testing.assert_allclose(scores(adata), expected, atol=1e-9)
    np.testing.assert_array_equal(adata.X.toarray(), counts)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    ec.tl.score(backed, SIGNS)
    np.testing.assert_allclose(backed.obs["score"], expected)
    backed.file.close()


def test_sparse_cells_stay_sparse():
    rng = np.random.default_rng(0)
    places = rng.integers(5000, size=(2, 50_000))
    cells = ad.AnnData(sparse.csr_array((np.ones(50_000), tuple(places)), (5000, 5000)))
    tracemalloc.start()
    ec.tl.score(cells, {"1": 1, "2": -1})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    assert cells.obs["score"].notna().all()


def test_each_input_is_scored_on_its_own_scale_and_genes():
    studies = {"logs": make_study(effect=EFFECT)[:, 10:].copy(), "counts": make_study(effect=EFFECT, counts=True)}
    np.testing.assert_allclose(scores(ec.pp.combine(studies)), np.concatenate([*map(scores, studies.values())]))


def test_several_sources_get_a_column_each_and_bad_signatures_are_refused():
    adata = make_study()
    ec.tl.score(adata, pd.DataFrame({"source": ["x/y", "z"], "target": "g0", "weight": [1, -1]}))
    np.testing.assert_allclose(adata.obs["score_x_y"], -adata.obs["score_z"])
    for signature, message in (({}, "no genes"), ({"ACTB": 1}, "'ACTB'.*'g0'"), ({"g0": np.nan}, "not numbers")):
        with refused(adata, message):
            ec.tl.score(adata, signature)
    with refused(adata, "already holds"):
        ec.tl.score(adata, SIGNS, key_added="group")
    with refused(adata, "must be a table", TypeError):
        ec.tl.score(adata, ["g0"])


def test_values_are_read_as_a_fit_reads_them():
    adata = make_study(effect=EFFECT, counts=True)
    adata.X[0, 100] = 0
    expected, logs = scores(adata), make_study(effect=EFFECT).X + 20
    for stored in (np.log1p(adata.X), sparse.csr_array(np.log1p(adata.X)), np.log2(adata.X + 0.5)):
        adata.X = stored
        np.testing.assert_allclose(scores(adata), expected, atol=1e-9)
    logs[::3, ::7] = np.nan
    adata.X = logs
    expected = scores(adata)
    for stored in (np.nan_to_num(logs), np.nan_to_num(2**logs)):
        adata.X = stored
        np.testing.assert_allclose(scores(adata), expected, atol=1e-9)


def test_weights_that_are_all_zero_are_refused():
    with pytest.raises(ValueError, match="all have the weight 0"):
        ec.tl.score(make_study(), {"g0": 0, "g1": 0, "unknown": 1})


def test_only_an_earlier_score_is_replaced(tmp_path):
    adata = make_study()
    ec.tl.score(adata, {"g0": 1, "g1": 1})
    adata = saved_and_read(adata[2:].copy(), tmp_path)
    ec.tl.score(adata, {"g2": 1}, key_added="other")
    ec.tl.score(adata, {"g2": -1})
    np.testing.assert_allclose(adata.obs["score"], -adata.obs["other"])
    adata.obs["score"] = adata.obs["age"]
    for column in ("score", "age"):
        with refused(adata, "already holds something else"):
            ec.tl.score(adata, {"g0": 1}, key_added=column)
