"""The time of `tl.screen` beside illico's, and its time and memory for a million cells on disk.

Install illico apart from the package, and put it on `PYTHONPATH`. Name parts to run only those: speed (two minutes) or
million (two minutes, and 6 GB in the temporary folder).
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from common import EXTERNAL, publish

import equichange as ec

FULL = {"guide": "guide", "block": "lane"}


def drawn_nuclei(n_cells, rng):
    cells = ad.read_h5ad(EXTERNAL / "data/nuclei/velmeshev_asd.h5ad")
    chosen = rng.integers(cells.n_obs, size=n_cells)
    return cells.X[chosen].astype(np.float32), cells.obs["total_counts"].to_numpy()[chosen]


def labels(totals, n_perturbations, n_lanes, rng):
    """A tenth of the cells are controls, with 30 guides. Every other target has 3."""
    n_cells = len(totals)
    target = np.where(rng.random(n_cells) < 0.1, -1, rng.integers(n_perturbations, size=n_cells))
    guide = np.where(target < 0, -1 - rng.integers(30, size=n_cells), 3 * target + rng.integers(3, size=n_cells))
    codes = {"target": target, "guide": guide, "lane": rng.integers(n_lanes, size=n_cells)}
    obs = pd.DataFrame({name: pd.Categorical(its).rename_categories(str) for name, its in codes.items()})
    return obs.assign(total_counts=totals).rename(index=str)


def clocked(call):
    wall, cpu = time.perf_counter(), time.process_time()
    call()
    return time.perf_counter() - wall, time.process_time() - cpu


def speed():
    from illico import asymptotic_wilcoxon

    rng = np.random.default_rng(0)
    counts, totals = drawn_nuclei(40_000, rng)
    cells = ad.AnnData(counts, obs=labels(totals, 300, 4, rng))
    logs = ad.AnnData(counts.multiply(1e4 / totals[:, None]).tocsr().log1p().astype(np.float32), obs=cells.obs)
    calls = {
        "illico, on normalised logs": lambda: asymptotic_wilcoxon(logs, True, "target", "-1", n_threads=2),
        "illico, on raw counts": lambda: asymptotic_wilcoxon(cells, False, "target", "-1", n_threads=2),
        "`tl.screen`": lambda: ec.tl.screen(cells, "target", control="-1", n_jobs=2),
        "`tl.screen` with 930 guides and 4 lanes": lambda: ec.tl.screen(
            cells, "target", control="-1", n_jobs=2, **FULL
        ),
    }
    # The first round compiles.
    wall, cpu = np.median([[clocked(call) for call in calls.values()] for _ in range(4)][1:], axis=0).T
    rows = [
        {"": name, "Seconds": f"{wall[i]:.2f}", "Times faster": f"{wall[0] / wall[i]:.1f}"}
        | {"CPU seconds": f"{cpu[i]:.2f}", "Times less CPU": f"{cpu[0] / cpu[i]:.1f}"}
        for i, name in enumerate(calls)
    ]
    publish("screens", "speed", rows)


def write_screen(path, n_cells, n_perturbations):
    rng = np.random.default_rng(0)
    counts, totals = drawn_nuclei(50_000, rng)
    counts.indptr, n_copies = counts.indptr.astype(np.int64), n_cells // len(totals)
    obs = labels(np.tile(totals, n_copies), n_perturbations, 48, rng)
    ad.AnnData(obs=obs, var=pd.DataFrame(index=np.arange(counts.shape[1]).astype(str))).write_h5ad(path)
    with h5py.File(path, "a") as file:
        ad.io.write_elem(file, "X", counts, dataset_kwargs={"indptr_dtype": np.int64, "chunks": (2**15,)})
        for _ in range(n_copies - 1):
            ad.io.sparse_dataset(file["X"]).append(counts)


def from_disk(path):
    cells = ad.read_h5ad(path, backed="r")
    wall, cpu = clocked(lambda: ec.tl.screen(cells, "target", control="-1", **FULL))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return {"Seconds": f"{wall:.1f}", "CPU seconds": f"{cpu:.1f}", "Peak memory, GB": f"{peak:.2f}"}


def million():
    rows = []
    for n_cells in (250_000, 500_000, 1_000_000):
        # In processes of their own, so that the peak memory is that of one call.
        pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
        with tempfile.TemporaryDirectory() as folder, pool:
            path = Path(folder) / "cells.h5ad"
            pool.submit(write_screen, path, n_cells, n_cells // 500).result()
            rows.append(
                {"Cells": f"{n_cells:,}", "Perturbations": n_cells // 500} | pool.submit(from_disk, path).result()
            )
    publish("screens", "million", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "million"]:
        globals()[part]()
