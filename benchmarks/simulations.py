"""The mixed simulation and its variants, with known truth."""

import anndata as ad
import numpy as np
import pandas as pd

import equichange as ec

N_GENES = 2000
VARIANTS = [
    "plain",
    "unbalanced",
    "co-expressed",
    "heavy-tailed",
    "paired",
    "shared control",
    "counts",
    "counts, 90% up",
]


def mixed_effects(rng, n_genes=N_GENES, upward=0.5):
    """10% of genes change in both studies, a fifth of those inversely, and 10% in each alone. Returns two rows."""
    tenth = n_genes // 10
    effects = rng.uniform(0.5, 2, (2, n_genes)) * np.where(rng.random(n_genes) < upward, 1, -1)
    effects[1, : tenth // 5] *= -1
    effects[1, tenth : 2 * tenth] = effects[0, 2 * tenth : 3 * tenth] = effects[:, 3 * tenth :] = 0
    return effects


def simulate(effects, n, rng, variant="plain", missing=0, **arguments):
    """Fit a study per row of true log2 fold changes, with `n` samples per group. The studies are "0", "1", ….

    Each study lacks the share `missing` of the genes.
    """
    n_studies, n_genes = effects.shape
    sd = 1 / np.sqrt(rng.chisquare(4, n_genes))
    level = rng.uniform(3, 10, n_genes)
    n_cases = 3 * n if "unbalanced" in variant else n

    def samples(size, effect, label, study):
        noise = (
            rng.standard_t(3, (size, n_genes)) / np.sqrt(3)
            if variant == "heavy-tailed"
            else rng.normal(size=(size, n_genes))
        )
        if variant == "co-expressed":  # 40 modules, with a correlation of 0.5 within each
            noise = (noise + rng.normal(size=(size, 40))[:, np.arange(n_genes) % 40]) / np.sqrt(2)
        values = level + effect + noise * sd
        if variant.startswith("counts"):  # negative binomial, biological CV about 0.3
            shape = 1 / np.minimum(0.5 * sd, 1) ** 2
            mean = 2 ** (level + effect) * rng.uniform(0.5, 2, (size, 1))
            values = rng.poisson(rng.gamma(shape, mean / shape)).astype(float)
        if missing and label != "control":
            values[:, rng.random(n_genes) < missing] = np.nan
        obs = {"group": label, "study": study, "donor": [f"{study}-{i}" for i in range(size)]}
        return values, pd.DataFrame(obs)

    if "shared control" in variant:
        parts = [samples(n_cases, effect, str(k), "all") for k, effect in enumerate(effects)]
        parts.append(samples(n, 0, "control", "all"))
        options = {"case": list(map(str, range(n_studies)))}
    else:
        parts = [
            samples(size, change, label, str(k))
            for k, effect in enumerate(effects)
            for size, change, label in ((n_cases, effect, "case"), (n, 0, "control"))
        ]
        options = {"case": "case", "study": "study", "block": "donor" if variant == "paired" else None}
    values, obs = np.vstack([part[0] for part in parts]), pd.concat([part[1] for part in parts], ignore_index=True)
    if variant == "paired":
        donors, names = pd.factorize(obs["donor"])
        values += rng.normal(size=(len(names), n_genes))[donors]
    adata = ad.AnnData(values, obs=obs.rename(index=str))
    ec.tl.de(adata, "group", control="control", **options, **arguments)
    return adata


def in_gene_order(table):
    return table.iloc[np.argsort(table["gene"].astype(int).to_numpy())]


def call_signs(table):
    """+1 for an equivalent gene, −1 for an inverse one, else 0; in the order of the genes."""
    calls = in_gene_order(table)["call"]
    return (calls == "equivalent").to_numpy(int) - (calls == "inverse").to_numpy(int)


def false_share_and_power(called, truth):
    """Both are signs, 0 for none. A call with the wrong sign is false."""
    right = np.sum((called == truth) & (truth != 0))
    return (np.sum(called != 0) - right) / max(np.sum(called != 0), 1), right / max(np.sum(truth != 0), 1)
