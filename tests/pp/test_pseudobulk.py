import anndata as ad
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import equichange as ec
from equichange._numerics import cell_sums
from equichange._store import chunks
from equichange.pp import _chunks, _pseudobulk

BY = ["donor", "cell_type"]
FORMATS = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_matrix}
# anndata's notices about its own file formats.
pytestmark = pytest.mark.filterwarnings("ignore:.*[Zz]arr (v[23]|format)")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(cell_sums, "_TASK_VALUES", 200)
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 500)
    monkeypatch.setattr(_chunks, "_TASK_CELLS", 40)


def make_cells(form=np.asarray, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(0.7, (300, 12)).astype(np.float32)
    counts[:3] = counts[-3:] = counts[:, 0] = 0
    obs = pd.DataFrame(
        {
            "donor": pd.Categorical(rng.choice(["d1", "d2", "d3", None], 300), ["d3", "unused", "d1", "d2"]),
            "cell_type": pd.Categorical(rng.choice(["B", "CD4/CD8 T", "rare"], 300, p=[0.5, 0.46, 0.04])),
        },
        index=[f"cell{i}" for i in range(300)],
    )
    return ad.AnnData(form(counts), obs=obs, var=pd.DataFrame(index=[f"g{i}" for i in range(12)]))


def assert_sums(result, cells):
    groups = cells.to_df().astype(float).groupby([cells.obs[name] for name in BY], observed=True)
    expected = groups.sum()[groups.size() >= 10]
    labels = list(result.obs[BY].itertuples(index=False))
    assert sorted(labels) == sorted(expected.index)
    expected = expected.loc[labels]
    assert list(result.var_names) == list(expected.columns)
    assert_array_equal(result.X, expected)
    assert_array_equal(result.obs["n_cells"], groups.size()[expected.index])


@pytest.mark.parametrize("form", [*FORMATS.values(), np.asfortranarray, sparse.csr_array])
def test_in_memory(form, caplog):
    cells = make_cells(form)
    assert_sums(ec.pp.pseudobulk(cells, BY), make_cells())
    assert "without a label" in caplog.text
    assert "fewer than 10 cells" in caplog.text
    assert_sums(ec.pp.pseudobulk(cells[::-1, 2:7], BY), make_cells()[::-1, 2:7])
    assert_frame_equal(cells.to_df(), make_cells(form).to_df())
    assert_frame_equal(cells.obs, make_cells().obs)


@pytest.mark.parametrize("form", FORMATS)
def test_on_disk(form, tmp_path):
    cells = make_cells(FORMATS[form])
    cells.write_h5ad(tmp_path / "cells.h5ad", compression="gzip")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert_sums(ec.pp.pseudobulk(backed, BY), cells)
    assert_sums(ec.pp.pseudobulk(backed[100:, [5, 2]], BY), cells[100:, [5, 2]])
    backed.file.close()

    import zarr

    cells.write_zarr(tmp_path / "cells.zarr", chunks=(300, 2) if form == "dense" else None)
    stored = zarr.open(tmp_path / "cells.zarr", mode="r")["X"]
    stored = stored if form == "dense" else ad.io.sparse_dataset(stored)
    assert_sums(ec.pp.pseudobulk(ad.AnnData(stored, obs=cells.obs, var=cells.var), BY), cells)


@pytest.mark.parametrize("form", FORMATS)
def test_read_lazy(form, tmp_path):
    pytest.importorskip("dask")
    pytest.importorskip("xarray")
    cells = ec.pp.combine({"a": make_cells(FORMATS[form]), "b": make_cells(FORMATS[form], 1)[:, 2:].copy()})
    cells.layers["counts"] = cells.X * 2
    cells.write_zarr(tmp_path / "cells.zarr")
    result = ec.pp.pseudobulk(ad.experimental.read_lazy(tmp_path / "cells.zarr"), BY, layer="counts")
    expected = ec.pp.pseudobulk(cells, BY)
    assert_array_equal(result.X, 2 * expected.X)
    assert_frame_equal(result.obs.astype(str), expected.obs.astype(str))
    result.write_h5ad(tmp_path / "samples.h5ad")


def as_dask(cells, form):
    import dask.array as da

    blocks = da.from_array(cells.X, chunks=(17, 7)).map_blocks(FORMATS[form], meta=FORMATS[form](cells.X[:0, :0]))
    return ad.AnnData(blocks, obs=cells.obs, var=cells.var)


@pytest.mark.parametrize("form", FORMATS)
def test_dask_threads(form):
    pytest.importorskip("dask")
    assert_sums(ec.pp.pseudobulk(as_dask(make_cells(), form), BY), make_cells())


def test_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options, scheduler_kwargs={"dashboard": False}) as cluster,
        distributed.Client(cluster) as client,
    ):
        cells = make_cells()
        for form in ("dense", "csr"):
            assert_sums(ec.pp.pseudobulk(as_dask(cells, form), BY), cells)
        assert "sum_blocks" in client.run_on_scheduler(lambda dask_scheduler: str(list(dask_scheduler.task_prefixes)))
        cells.X /= 3
        with pytest.raises(ValueError, match="fractional values"):
            ec.pp.pseudobulk(as_dask(cells, "csr"), BY)


@pytest.mark.parametrize(
    ("form", "dtype", "value"),
    [
        ("csr", "f4", 2**24 - 1),
        ("csc", "f4", 2**24 - 1),
        ("csr", "u1", 255),
        ("dense", "i2", 32767),
        ("dense", "f2", 2047),
    ],
)
def test_sums_are_exact(form, dtype, value):
    cells = make_cells()
    cells = ad.AnnData(FORMATS[form](np.full(cells.shape, value, dtype)), obs=cells.obs)
    result = ec.pp.pseudobulk(cells, "donor")
    assert result.X[:, 3].tolist() == [value * n for n in result.obs["n_cells"].tolist()]


def test_constant_columns_and_colours_are_kept(tmp_path):
    cells = make_cells()
    age = cells.obs["donor"].map({"d1": 30, "d2": 40}).astype(float)
    almost = age.fillna(0)
    almost.iloc[np.flatnonzero((age == 30) & (cells.obs["cell_type"] == "B"))[-1]] = np.nan
    cells.obs = cells.obs.assign(age=age, almost=almost, depth=range(300), n_cells=1, lists=[[1]] * 300)
    cells.var["symbol"] = list("ABCDEFGHIJKL")
    cells.uns.update(log1p={"base": None}, donor_colors=["red", "grey", "green", "blue"])
    result = ec.pp.pseudobulk(cells, BY)
    assert list(result.obs) == [*BY, "age", "n_cells"]
    assert_array_equal(result.obs["age"], [np.nan, np.nan, 30, 30, 40, 40])
    assert list(result.obs_names[:2]) == ["d3_B", "d3_CD4/CD8 T"]
    assert list(result.uns["donor_colors"]) == ["red", "green", "blue"]
    assert "log1p" not in result.uns
    assert_frame_equal(result.var, cells.var)
    result.write_h5ad(tmp_path / "samples.h5ad")


def test_labels_that_join_to_one_name():
    obs = pd.DataFrame({"a": ["x_y", "x"], "b": ["z", "y_z"]}, index=["1", "2"])
    result = ec.pp.pseudobulk(ad.AnnData(np.eye(2), obs=obs), ["a", "b"], min_cells=0)
    assert len(set(result.obs_names)) == 2


@pytest.mark.parametrize("form", FORMATS)
def test_inputs_stay_apart_and_unmeasured_genes_stay_missing(form):
    first, second = make_cells(FORMATS[form]), make_cells(FORMATS[form], 1)[:, 2:].copy()
    cells = ec.pp.combine({"a": first, "b": second})
    result = ec.pp.pseudobulk(cells, BY)
    assert {"a_d3_B", "b_d3_B"} <= set(result.obs_names)
    assert_sums(result[result.obs["study"] == "a", first.var_names], first)
    assert_sums(result[result.obs["study"] == "b", second.var_names], second)
    assert np.isnan(result[result.obs["study"] == "b", ["g0", "g1"]].X).all()
    del cells.obs["study"]
    assert_array_equal(ec.pp.pseudobulk(cells, BY).X, result.X)


def test_a_study_column_of_the_user_also_separates():
    cells = make_cells()
    cells.obs["study"] = ["x", "y"] * 150
    result = ec.pp.pseudobulk(cells, BY)
    assert_sums(result[result.obs["study"] == "y"], make_cells()[1::2])


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("value", "message"), [(0.69, "fractional"), (-1, "negative"), (np.inf, "infinite")])
def test_only_counts_are_summed(form, value, message):
    counts = make_cells()
    values = counts.X.copy()
    values[np.flatnonzero((counts.obs["donor"] == "d2") & (counts.obs["cell_type"] == "B"))[-1], -1] = value
    cells = ad.AnnData(FORMATS[form](values), obs=counts.obs, var=counts.var, layers={"counts": counts.X})
    with pytest.raises(ValueError, match=f"{message} values.*`layer=` \\('counts'\\)"):
        ec.pp.pseudobulk(cells, BY)
    assert_sums(ec.pp.pseudobulk(cells, BY, layer="counts"), counts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "patient"}, "no 'patient'.*'donor'"),
        ({"by": []}, "must name"),
        ({"by": BY, "layer": "raw"}, "no layer 'raw'"),
        ({"by": BY, "min_cells": 500}, "No sample has 500 cells"),
        ({"by": BY, "min_cells": 0.5}, "whole number"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        ec.pp.pseudobulk(make_cells(), **arguments)


def test_size_limit(monkeypatch):
    monkeypatch.setattr(_pseudobulk, "MAX_VALUES", 50)
    with pytest.raises(ValueError, match="6 samples × 12 genes"):
        ec.pp.pseudobulk(make_cells(), BY)


@pytest.mark.parametrize("form", FORMATS.values())
@pytest.mark.parametrize("stored", ["memory", "backed", "lazy"])
def test_counts_in_raw(tmp_path, form, stored):
    cells = make_cells(form)
    cells.raw = cells.copy()
    cells = cells[:, 3:8].copy()
    cells.X = cells.X / 3
    cells.write_h5ad(tmp_path / "cells.h5ad")
    if stored != "memory":
        read = {"backed": lambda path: ad.read_h5ad(path, backed="r"), "lazy": ad.experimental.read_lazy}[stored]
        cells = read(tmp_path / "cells.h5ad")
    with pytest.raises(ValueError, match="use_raw=True"):
        ec.pp.pseudobulk(cells, BY)
    assert_sums(ec.pp.pseudobulk(cells, BY, use_raw=True), make_cells())
    if stored != "lazy":
        assert_sums(ec.pp.pseudobulk(cells[50:, :2], BY, use_raw=True), make_cells()[50:])
