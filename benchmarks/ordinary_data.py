"""Fit ordinary bulk data sets without an argument, and print each beside its textbook analysis with limma."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
from common import EXTERNAL, publish

import equichange as ec

FOLDER, N_DRAWS = EXTERNAL / "data" / "ordinary", 20


def load(name):
    values, samples, limma = (
        pd.read_csv(FOLDER / f"{name}.{part}.csv.gz".replace("samples.csv.gz", "samples.csv"), index_col=0).rename(
            index=str
        )
        for part in ("expr", "samples", "limma")
    )
    return ad.AnnData(values.to_numpy(float).T, obs=samples, var=values[[]].rename_axis(None)), limma


def fit(adata):
    ec.tl.de(adata, "group", case="case", control="control")
    return ec.get.studies(adata).iloc[0]


def small_draws(adata, rng):
    """Fit some draws of 3 against 3, or of all that a smaller group has."""
    groups = [np.flatnonzero(adata.obs["group"] == label) for label in ("case", "control")]
    draws = {tuple(sorted(np.concatenate([rng.permutation(rows)[:3] for rows in groups]))) for _ in range(N_DRAWS)}
    return pd.DataFrame([fit(adata[list(rows)].copy()) for rows in draws])


def compare(name, kind, rng):
    adata, limma = load(name)
    draws, study = small_draws(adata, rng), fit(adata)
    both = ec.get.de(adata).set_index("gene").join(limma, rsuffix="_limma")
    ours, theirs = both["padj"] < 0.05, both["padj_limma"] < 0.05
    return {
        "Data": name,
        "Given as": kind,
        "Taken as": study["scale"],
        "Shift": f"{study['shift']:.2f}",
        "Genes": f"{both['pval'].count()} / {both['pval_limma'].count()}",
        "Gap": f"{(both['log_fc'] - both['log_fc_limma']).abs().quantile(0.99):.2f}",
        "Calls": f"{ours.sum()} / {theirs.sum()}",
        "Ours only": (ours & ~theirs).sum(),
        "3 against 3": f"{(draws['scale'] == study['scale']).sum()} / {(draws['shift'] != 0).sum()} / {len(draws)}",
    }, study["notes"]


if __name__ == "__main__":
    logging.getLogger("equichange").setLevel(logging.ERROR)
    rng, rows = np.random.default_rng(0), []
    for name, kind in pd.read_csv(FOLDER / "index.csv")[["name", "kind"]].to_numpy():
        row, notes = compare(name, kind, rng)
        rows.append(row)
        print(f"{name}: {notes}")
    publish("scales", "ordinary", rows)
