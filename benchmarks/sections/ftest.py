"""The level of `tl.ftest`, on real samples that are dealt into four groups at random."""

from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
import testbed

import equichange as ec

N_DATA_SETS, N_GROUPS, N = 10, 4, 4
# Each flaw, with the arguments that a user would pass for it.
FLAWS = {
    "none": {},
    "donors in every group": {"donor": "donor"},
    "donors in two arms": {"donor": "donor"},
    "two samples per donor": {"donor": "donor"},
    "a noisy treatment": {},
    "a noisy control": {},
    "a bad sample": {},
    "missing values": {},
    "a shallow control": {},
    "hidden factors": {"hidden": "auto"},
}


def dealt(name, flaw, rng):
    """Deal the groups, between which no gene differs. Donors make half of the variance."""
    source, sample = testbed.cohort(name), np.arange(N_GROUPS * N)
    order, group = rng.permutation(len(source.noise)), sample // N
    obs = pd.DataFrame({"group": group}).rename(index=str)
    if source.is_counts and flaw in ("none", "a shallow control", "hidden factors"):
        depth = np.where((group == 0) & (flaw == "a shallow control"), 0.1, 1)[:, None]
        return ad.AnnData(rng.binomial(source.noise[order[sample]].astype(int), depth).astype(float), obs=obs)
    level = source.logs().mean(axis=0)
    residuals = source.logs() - level
    noise = residuals[order[sample]]
    donors = {
        "donors in every group": sample % N,
        "donors in two arms": sample % N + N * (group > 1),
        "two samples per donor": sample // 2,
    }
    if flaw in donors:
        noise, obs["donor"] = (noise + residuals[order[-1 - donors[flaw]]]) / np.sqrt(2), donors[flaw]
    noisy = {"a noisy treatment": 1 + (group == 1), "a noisy control": 1 + (group == 0)}
    noise = noise * (noisy | {"a bad sample": 1 + 3 * (sample == N)}).get(flaw, np.ones(len(sample)))[:, None]
    if flaw == "missing values":
        noise[rng.random(noise.shape) < np.where(group == 0, 0.5, 0.15)[:, None]] = np.nan
    return ad.AnnData(level + noise, obs=obs)


def level():
    table = []
    for flaw, options in FLAWS.items():
        rates = {"`tl.ftest`": [], "limma's F": []}
        names = [name for name in testbed.REPORTING if testbed.cohort(name).is_counts or flaw != "a shallow control"]
        for name, number in product(names, range(N_DATA_SETS * len(testbed.REPORTING) // len(names))):
            adata = dealt(name, flaw, np.random.default_rng(number))
            textbook = {"method": "voom" if (adata.X % 1 == 0).all() else "limma"}
            for found, arguments in zip(rates.values(), (options, textbook), strict=True):
                ec.tl.de(adata, "group", control=0, **arguments)
                ec.tl.ftest(adata)
                tested = ec.get.ftest(adata).dropna()
                found.append(
                    [np.mean(tested["pval"] < 0.05), np.mean(tested["pval"] < 0.001), tested["padj"].min() < 0.05]
                )
        cells = {method: "{:.3f}, {:.4f}, {:.2f}".format(*np.mean(found, axis=0)) for method, found in rates.items()}
        table.append({"Flaw": flaw} | cells)
    return table


TABLES = {"ftest-level": level}
