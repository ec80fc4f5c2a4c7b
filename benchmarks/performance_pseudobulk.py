"""Memory and speed of `pp.pseudobulk`, for performance.py. The part on disk needs Linux."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from common import publish, seconds
from scipy import sparse

import equichange as ec

BY = ["donor", "cell_type"]
N_GENES = 20_000
GENES_PER_CELL = 1000


def make_obs(n_cells, n_donors, n_types, rng):
    """Cells in random order, so that every chunk touches every sample."""
    labels = {"donor": n_donors, "cell_type": n_types}
    columns = {
        name: pd.Categorical.from_codes(rng.integers(n, size=n_cells), [f"{name}{i:03}" for i in range(n)])
        for name, n in labels.items()
    }
    return pd.DataFrame(columns, index=np.arange(n_cells).astype(str))


def make_counts(n_cells, rng):
    step = N_GENES // GENES_PER_CELL
    genes = rng.integers(step, size=(n_cells, GENES_PER_CELL), dtype=np.int32)
    genes += np.arange(0, N_GENES, step, dtype=np.int32)
    values = rng.integers(1, 9, genes.size, dtype=np.int8).astype(np.float32)
    starts = np.arange(0, genes.size + 1, GENES_PER_CELL)
    return sparse.csr_matrix((values, genes.ravel(), starts), shape=(n_cells, N_GENES))


def pseudobulk_in_memory():
    import scanpy as sc

    rng = np.random.default_rng(0)
    counts = make_counts(50_000, rng)
    rows = []
    for name, matrix in (
        ("CSR", counts),
        ("CSR", counts[:5000]),
        ("CSC", counts.tocsc()),
        ("dense", counts[:10_000].toarray()),
    ):
        cells = ad.AnnData(matrix, obs=make_obs(matrix.shape[0], 16, 10, rng))
        ours = partial(ec.pp.pseudobulk, cells, BY, min_cells=1)
        theirs = partial(sc.get.aggregate, cells, BY, "sum")
        result, baseline = ours(), theirs()  # also compiles both
        assert np.array_equal(result.X, baseline[result.obs_names].layers["sum"])
        own, other = seconds(ours, 7), seconds(theirs, 7)
        rows.append(
            {
                "Matrix": name,
                "Cells": f"{cells.n_obs:,}",
                "`pp.pseudobulk`, s": own,
                "`sc.get.aggregate`, s": other,
                "Ratio": f"{other / own:.1f}×",
            }
        )
    publish("performance", "pseudobulk-memory", rows)


def write_atlas(path, n_cells=1_000_000, step=20_000):
    """Write block by block, and return the sums that integer matrix products give."""
    rng = np.random.default_rng(0)
    obs = make_obs(n_cells, 100, 20, rng)
    samples = obs["donor"].cat.codes.to_numpy(int) * 20 + obs["cell_type"].cat.codes.to_numpy()
    ad.AnnData(obs=obs, var=pd.DataFrame(index=np.arange(N_GENES).astype(str))).write_h5ad(path)
    expected = np.zeros((2000, N_GENES), np.int64)
    with h5py.File(path, "a") as file:
        for start in range(0, n_cells, step):
            block = make_counts(step, rng)
            block.data[::GENES_PER_CELL] = 2**24 - 1  # float32 could not add these up
            if start:
                ad.io.sparse_dataset(file["X"]).append(block)
            else:
                options = {"indptr_dtype": "int64", "chunks": True}
                ad.io.write_elem(file, "X", block, dataset_kwargs=options)
            cells = (np.ones(step, np.int64), (samples[start : start + step], np.arange(step)))
            expected += (sparse.csr_matrix(cells, shape=(2000, step)) @ block.astype(np.int64)).toarray()
    return expected


def measure(path, mode):
    start = time.perf_counter()
    cells = ad.read_h5ad(path, backed="r") if mode == "backed" else ad.experimental.read_lazy(path)
    sums = ec.pp.pseudobulk(cells, BY).X
    elapsed = time.perf_counter() - start
    # Unlike getrusage, this does not inherit the peak of the parent process.
    peak_kib = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return sums, elapsed, peak_kib * 1024 / 1e9


def pseudobulk_from_disk():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "atlas.h5ad"
        expected = write_atlas(path)
        rows = []
        for mode in ("backed", "read_lazy"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                sums, elapsed, peak = fresh.submit(measure, path, mode).result()
            rows.append(
                {
                    "Read with": f"`{mode}`",
                    "Peak memory of the process": f"{peak:.2f} GB",
                    "Seconds": round(elapsed),
                    "Sums are exact": np.array_equal(sums, expected),
                }
            )
    publish("performance", "pseudobulk-disk", rows)
