"""Error rates of the single-cell workflow on simulated cohorts."""

import numpy as np
import pandas as pd
from common import publish

import equichange as ec

SETTINGS = [
    *({"n_donors": n} for n in (2, 3, 4, 6, 8)),
    {"n_donors": 4, "n_cells": 15},
    {"n_donors": 8, "n_cells": 15},
    {"n_donors": 4, "donor_sd": 0.8},
    {"n_donors": 8, "shared": 0.02},
]


def score(cells):
    """Return error rate and power per cell type. A call in the wrong direction is false."""
    samples = ec.pp.pseudobulk(cells, ["donor", "cell_type"])
    ec.tl.de(samples, "condition", case="case", control="control", study="study", groupby="cell_type")
    ec.tl.eci(samples, n_resamples=0)  # the calls do not depend on the resamples
    genes = cells.uns["truth"].merge(ec.get.eci(samples), on=["group", "gene"], how="left", suffixes=("_true", ""))
    called = genes["call"].isin(["equivalent", "inverse"])
    right = called & (genes["call"].astype(str) == genes["call_true"].astype(str))
    true, tested = genes["call_true"] != "none", genes["pval"].notna()
    counts = pd.DataFrame({"called": called, "right": right, "findable": true & tested})
    counts = counts.groupby(genes["group"].astype(str)).sum()
    return pd.DataFrame(
        {
            "fdr": (counts["called"] - counts["right"]) / np.maximum(counts["called"], 1),
            "power": counts["right"] / counts["findable"],
            "tested": tested.mean(),
        }
    )


def simulated(n_sets):
    rows = []
    for setting in SETTINGS:
        scores = pd.concat(score(ec.datasets.simulate_cohorts(**setting, rng=seed)) for seed in range(n_sets))
        fdr = scores["fdr"].groupby(level=0)
        rows.append(
            {
                "Setting": ", ".join(f"`{name}={value}`" for name, value in setting.items()),
                **{f"FDR, {cell_type}": rate for cell_type, rate in fdr.mean().items()},
                "Largest standard error": fdr.sem().max(),
                "Genes tested": f"{scores['tested'].mean():.0%}",
                "Power among them": f"{scores['power'].mean():.0%}",
            }
        )
    publish("cohorts", "cohorts", rows)


if __name__ == "__main__":
    simulated(40)
