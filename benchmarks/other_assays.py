"""False calls with two assays of the same tumours, and with z scores of real noise as signatures."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from common import EXTERNAL, external_study, publish
from mudata import MuData

import equichange as ec

warnings.filterwarnings("ignore", module="mudata")
CPTAC = {name: ad.read_h5ad(EXTERNAL / f"data/cptac/cptac_ucec_{name}.h5ad") for name in ("rna", "protein")}
TUMOURS = {name: assay[assay.obs["group"] == "tumour"] for name, assay in CPTAC.items()}


def planted(n, rng):
    """Split tumours at random, and change some genes in one assay or equally in both."""
    rna = TUMOURS["rna"]
    chosen, groups = rng.choice(rna.n_obs, 2 * n, replace=False), np.repeat(["case", "control"], n)
    truth = pd.Series(
        rng.choice(["neither", "rna", "protein", "both"], rna.n_vars, p=[0.6, 0.15, 0.1, 0.15]), rna.var_names
    )
    effect = rng.choice([-1, 1], rna.n_vars) * rng.uniform(0.3, 1.5, rna.n_vars)
    assays = {name: assay[chosen].copy() for name, assay in TUMOURS.items()}
    for name, assay in assays.items():
        assay.obs["group"] = groups
        assay.X = assay.X + np.outer(groups == "case", effect * truth.isin([name, "both"]))
    return MuData(assays), truth


def errors(assays, truth, same_donors):
    adata = ec.pp.combine(assays, same_donors=same_donors)
    ec.tl.de(adata, "group", case="case", control="control")
    ec.tl.eci(adata, n_resamples=0)
    ec.tl.tost(adata, margin=0.5)
    alike = truth[ec.get.eci(adata).query("call == 'equivalent'")["gene"]]
    different = truth[ec.get.tost(adata).query("call == 'different'")["gene"]]
    return {
        "`equivalent`, `tl.eci`": len(alike),
        "Its FDR": (alike != "both").sum() / max(len(alike), 1),
        "`different`, `tl.tost`": len(different),
        "Their FDR": different.isin(["neither", "both"]).sum() / max(len(different), 1),
    }


def same_individuals():
    for n in (4, 20):
        tries = [planted(n, np.random.default_rng(seed)) for seed in range(30)]
        for way, same_donors in (("the same", None), ("strangers", False)):
            means = pd.DataFrame([errors(*one, same_donors) for one in tries]).mean()
            yield {"n": n, "Taken as": way} | {name: x if "FDR" in name else round(x) for name, x in means.items()}


def noise_scores(logs, rng):
    """Return the z scores of 100 random splits into three against three."""
    logs = logs.dropna(axis=1).loc[:, lambda frame: frame.std() > 0]
    splits = [logs.iloc[rng.permutation(len(logs))[:6]] for _ in range(100)]
    return pd.concat([(six[:3].mean() - six[3:].mean()) / logs.std() / np.sqrt(2 / 3) for six in splits], axis=1)


def signatures():
    rng, yu, counts = (
        np.random.default_rng(0),
        external_study("data/prostate/Yu"),
        external_study("data/replicates/pickrell"),
    )
    counts = counts.to_df().loc[:, lambda frame: frame.mean() > 20]
    logs = {
        "Pickrell": np.log2((counts + 0.5).div(counts.sum(axis=1), axis=0)),
        "Yu": yu[yu.obs["group"] == "case"].to_df(),
        "CPTAC": TUMOURS["rna"].to_df(),
    }
    noise = {name: noise_scores(values, rng) for name, values in logs.items()}
    for stem in ("prostate/Welsh", "prostate/Varambally", "adt/adt"):
        for source, scores in noise.items():
            adata = ec.pp.combine({"real": external_study(f"data/{stem}"), "noise": scores})
            ec.tl.de(adata, "group", case="case", control="control")
            found = ec.get.similarity(adata, query="real")
            rates = {"p < 0.05": (found["pval"] < 0.05).mean(), "Calls": (found["call"] != "none").sum()}
            yield {"Study": stem.split("/")[1], "Noise of": source} | rates


publish("other_assays", "same individuals", list(same_individuals()))
publish("other_assays", "signatures", list(signatures()))
