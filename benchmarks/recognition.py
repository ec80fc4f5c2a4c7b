"""How often the values link the same individuals, and how often strangers. Takes the folder of the public data."""

import logging
import sys
import time
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

import equichange as ec
from equichange._dependence.links import Links
from equichange._store.studies import read_studies

TRIES = int(sys.argv[2]) if len(sys.argv) > 2 else 20
folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
logging.disable(logging.WARNING)


def fitted(parts):
    """Deal the samples of each part into two groups, under the same names."""
    inputs = {}
    for number, part in enumerate(parts):
        obs = pd.DataFrame({"group": ["case", "control"] * (len(part) // 2)}).rename(index=str)
        inputs[str(number)] = ad.AnnData(part.to_numpy(), obs=obs, var=pd.DataFrame(index=part.columns.astype(str)))
    adata = ec.pp.combine(inputs)
    ec.tl.de(adata, "group", case="case", control="control")
    return adata


def is_linked(adata):
    return Links(read_studies(adata, "de")).shares_individuals.any()


def same_patients():
    rna, protein = (ad.read_h5ad(folder / f"cptac/cptac_ucec_{assay}.h5ad") for assay in ("rna", "protein"))
    rna, protein = (assay[assay.obs["group"] == "tumour"].to_df() for assay in (rna, protein))
    for n in (4, 6, 12, 40):
        for who, offset in (("the same patients", 0), ("strangers", n)):
            orders = [rng.permutation(len(rna)) for _ in range(TRIES)]
            tries = [fitted([rna.iloc[order[:n]], protein.iloc[order[offset : offset + n]]]) for order in orders]
            n_called = sum(ec.get.similarity(adata)["call"].item() != "none" for adata in tries)
            print(f"cptac, {n} of {who}: {sum(map(is_linked, tries))} linked, {n_called} called of {TRIES}", flush=True)


def strangers():
    cohorts = ["prostate/Yu", "prostate/Welsh", "replicates/pickrell", "replicates/yeast48", "ordinary/brca_logtpm"]
    for name in cohorts:
        values = pd.read_csv(folder / f"{name}.expr.csv.gz", index_col=0).iloc[::3].T
        values = values.loc[:, ~values.columns.duplicated()]
        linked = 0
        for n in np.resize([6, 12], TRIES):
            order = rng.permutation(len(values))
            linked += is_linked(fitted([values.iloc[order[:n]], values.iloc[order[n : 2 * n]]]))
        print(f"{name}: {linked} linked of {TRIES}", flush=True)


def many_studies():
    adata = fitted([pd.DataFrame(rng.normal(8, 0.3, (6, 500)) + np.linspace(-3, 3, 500)) for _ in range(1000)])
    links, start = Links(read_studies(adata, "de")), time.process_time()
    n_linked = 6000 - len(set(links.kinship.individual))
    print(f"1,000 studies of 6 samples: {time.process_time() - start:.1f} CPU seconds, {n_linked} samples linked")


same_patients()
strangers()
many_studies()
