"""Simulated inputs that several families use."""

import anndata as ad
import numpy as np
import pandas as pd

import equichange as ec

GENES = {"small": {"n_genes": 2000}, "large": {"n_genes": 20_000}}


def gene_names(n_genes):
    numbers = np.random.default_rng(0).choice(15 * n_genes, n_genes, replace=False)
    return [f"ENSG{number:011}" for number in numbers]


def study_sizes(n_samples=68):
    """Cases and controls of two studies: 36 + 16 and 8 + 8 of 68 samples."""
    return tuple((cases * n_samples // 68, controls * n_samples // 68) for cases, controls in ((36, 16), (8, 8)))


def two_studies(n_genes, n_samples=68):
    """Fitted log values. A tenth of the genes change in both studies."""
    rng, sizes = np.random.default_rng(0), np.array(study_sizes(n_samples))
    obs = {
        "study": np.repeat(["a", "b"], sizes.sum(axis=1)),
        "group": np.repeat(["case", "control"] * 2, sizes.ravel()),
    }
    values = rng.normal(size=(sizes.sum(), n_genes)) / np.sqrt(rng.chisquare(4, n_genes) + 0.5)
    values[obs["group"] == "case", : n_genes // 10] += rng.uniform(-2, 2, n_genes // 10)
    values += rng.uniform(5, 10, n_genes)
    adata = ad.AnnData(values, pd.DataFrame(obs).rename(index=str), pd.DataFrame(index=gene_names(n_genes)))
    return fitted(adata)


def fitted(adata, **options):
    ec.tl.de(adata, "group", case="case", control="control", study="study", **options)
    return adata


def unfitted(adata):
    return ad.AnnData(adata.X, adata.obs, adata.var)


def cohorts(n_studies, n_genes):
    """Fitted studies of three samples against three. A fifth of the genes change, in one of five sets of studies."""
    rng = np.random.default_rng(0)
    sets = rng.random((5, n_studies)) < 0.5
    effects = np.zeros((n_studies, n_genes))
    effects[:, : n_genes // 5] = sets[rng.integers(5, size=n_genes // 5)].T * rng.normal(size=n_genes // 5)
    study, is_case = np.divmod(np.arange(6 * n_studies), 2)[0] // 3, np.arange(6 * n_studies) % 2
    values = 8 + effects[study] * is_case[:, None] + rng.normal(0, 0.4, (len(study), n_genes))
    obs = pd.DataFrame({"study": study, "group": np.where(is_case, "case", "control")}).rename(index=str)
    return fitted(ad.AnnData(values, obs, pd.DataFrame(index=gene_names(n_genes))))


def result_tables(n_studies, n_genes):
    """Other tools' tables by name, in which 15% of the genes change."""
    rng, genes = np.random.default_rng(0), gene_names(n_genes)
    effect = rng.normal(0, 1.5, n_genes) * (rng.random(n_genes) < 0.15)
    tables = {}
    for number in range(n_studies):
        se = rng.lognormal(-1.3, 0.3, n_genes)
        columns = {"log_fc": effect + rng.normal(0, se), "se": se, "mean_expr": rng.normal(6, 2, n_genes)}
        tables[f"study {number + 1}"] = pd.DataFrame({"gene": genes, **columns})
    return tables


def drugs(n_studies, n_genes):
    """Three replicates of each drug, and 12 controls for all. Every fifth drug has one of 20 signatures."""
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"drug": [*np.repeat(np.arange(n_studies), 3).astype(str), *["control"] * 12]})
    values = 8 + rng.standard_normal((len(obs), n_genes), np.float32) / np.sqrt(rng.chisquare(4, n_genes))
    signatures = 2 * rng.normal(size=(20, n_genes)) * (rng.random((20, n_genes)) < 0.1)
    for number, drug in enumerate(range(0, n_studies, 5)):
        values[3 * drug : 3 * drug + 3] += signatures[number % 20]
    return ad.AnnData(values, obs=obs.rename(index=str))


def gene_sets(adata, n_sets, size=60):
    rng = np.random.default_rng(0)
    return {f"set {number}": list(rng.choice(adata.var_names, size, replace=False)) for number in range(n_sets)}
