"""Single cells: pseudobulks and pooled screens, in memory and from disk."""

from functools import cache, partial

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from common import EXTERNAL, timed

import equichange as ec

from .job import Race, job, typical_seconds

BY = ["donor", "cell_type"]
CELLS_PER_BLOCK = 25_000
IN_MEMORY = {"small": {"n_cells": 4000}, "large": {"n_cells": 40_000}}
ON_DISK = {"small": {"n_cells": 25_000}, "large": {"n_cells": 250_000}, "tenfold_from": {"n_cells": 100_000}}
READING = "Reading the matrix in blocks"


def drawn_nuclei(n_cells):
    """Counts of real nuclei with 9,624 genes, and their totals."""
    cells = ad.read_h5ad(EXTERNAL / "data/nuclei/velmeshev_asd.h5ad")
    chosen = np.random.default_rng(0).integers(cells.n_obs, size=n_cells)
    return cells.X[chosen].astype(np.float32), cells.obs["total_counts"].to_numpy()[chosen]


def labels(totals, cells_per_target, n_lanes):
    """Cells in random order. A tenth are controls, with 30 guides. Every other target has 3."""
    rng, n_cells = np.random.default_rng(1), len(totals)
    target = np.where(rng.random(n_cells) < 0.1, -1, rng.integers(n_cells // cells_per_target, size=n_cells))
    guide = np.where(target < 0, -1 - rng.integers(30, size=n_cells), 3 * target + rng.integers(3, size=n_cells))
    codes = {"target": target, "guide": guide}
    codes |= {
        name: rng.integers(n, size=n_cells) for name, n in {"lane": n_lanes, "donor": 16, "cell_type": 10}.items()
    }
    obs = pd.DataFrame({name: pd.Categorical(its).rename_categories(str) for name, its in codes.items()})
    return obs.assign(total_counts=totals).rename(index=str)


def in_memory(n_cells):
    counts, totals = drawn_nuclei(n_cells)
    return ad.AnnData(counts, obs=labels(totals, 133, 4))


def from_disk(call, folder, n_cells):
    """Race a call on a backed file against one pass over that file."""
    path, (counts, totals) = folder / "cells.h5ad", drawn_nuclei(CELLS_PER_BLOCK)
    counts.indptr, n_blocks = counts.indptr.astype(np.int64), n_cells // CELLS_PER_BLOCK
    genes = pd.DataFrame(index=np.arange(counts.shape[1]).astype(str))
    ad.AnnData(obs=labels(np.tile(totals, n_blocks), 500, 48), var=genes).write_h5ad(path)
    with h5py.File(path, "a") as file:
        ad.io.write_elem(file, "X", counts, dataset_kwargs={"indptr_dtype": np.int64, "chunks": (2**15,)})
        for _ in range(n_blocks - 1):
            ad.io.sparse_dataset(file["X"]).append(counts)

    def read():
        matrix = ad.read_h5ad(path, backed="r").X
        for start in range(0, n_cells, CELLS_PER_BLOCK):
            matrix[start : start + CELLS_PER_BLOCK]

    return Race(lambda: call(ad.read_h5ad(path, backed="r")), partial(typical_seconds, read))


@job("`pp.pseudobulk`", "{n_cells} nuclei, to 160 samples", "`sc.get.aggregate`", **IN_MEMORY)
def pseudobulk(folder, n_cells):
    import scanpy as sc

    cells = in_memory(n_cells)
    aggregate = partial(sc.get.aggregate, cells, BY, "sum")
    aggregate()  # compiles
    return Race(partial(ec.pp.pseudobulk, cells, BY, min_cells=1), partial(typical_seconds, aggregate))


@job("`pp.pseudobulk`, backed", "{n_cells} nuclei on disk", READING, **ON_DISK)
def pseudobulk_backed(folder, n_cells):
    return from_disk(partial(ec.pp.pseudobulk, by=BY), folder, n_cells)


@cache
def illico(n_cells):
    from illico import asymptotic_wilcoxon

    cells = in_memory(n_cells)
    logs = cells.X.multiply(1e4 / cells.obs[["total_counts"]].to_numpy()).tocsr().log1p().astype(np.float32)
    test = partial(asymptotic_wilcoxon, is_log1p=True, group_keys="target", reference="-1", n_threads=2)
    test(ad.AnnData(logs[:1000], obs=cells.obs[:1000]))  # compiles
    return timed(partial(test, ad.AnnData(logs, obs=cells.obs)))


def against_illico(n_cells, **options):
    return Race(partial(ec.tl.screen, in_memory(n_cells), "target", control="-1", **options), partial(illico, n_cells))


@job("`tl.screen`", "{n_cells} nuclei, 120 per perturbation", "illico, on normalised logs", **IN_MEMORY)
def screen(folder, n_cells):
    return against_illico(n_cells)


@job("`tl.screen(guide=, block=)`", "{n_cells} nuclei in 4 lanes", "illico, on normalised logs", **IN_MEMORY)
def screen_with_guides(folder, n_cells):
    return against_illico(n_cells, guide="guide", block="lane")


@job("`tl.screen(guide=, block=)`, backed", "{n_cells} nuclei on disk, 450 per perturbation", READING, **ON_DISK)
def screen_backed(folder, n_cells):
    call = partial(ec.tl.screen, perturbation="target", control="-1", guide="guide", block="lane")
    return from_disk(call, folder, n_cells)
