"""The methods for many studies."""

from functools import cache, partial

import anndata as ad
import numpy as np
import pandas as pd
from common import EXTERNAL, timed
from many_studies import mashr

import equichange as ec

from . import baselines, inputs
from .job import Race, job, typical_seconds

STUDIES = "{n_studies} studies × {n_genes} genes"
SIZES = {
    "small": {"n_studies": 6, "n_genes": 2000},
    "large": {"n_studies": 50, "n_genes": 20_000},
    "tenfold_from": {"n_studies": 10, "n_genes": 20_000},
}
T_TESTS = "SciPy's p-values and FDR of the estimates"
N_MASHR_GENES = 2000

METAFOR = """
suppressMessages(library(metafor))
cat({n_genes} * per_call(function() try(rma(rnorm({n_studies}), sei = runif({n_studies}, 0.5, 1)), silent = TRUE)))
"""


def matthews_tables(n_genes):
    paths = (EXTERNAL / f"reference/mash/{name}.csv.gz" for name in ("Bhat", "Shat"))
    return [pd.read_csv(path, index_col=0).rename(index=str).iloc[:n_genes] for path in paths]


@cache
def mashr_per_gene():
    log_fc, se = (table.to_numpy() for table in matthews_tables(N_MASHR_GENES))
    return mashr(log_fc, se, np.full(se.shape, np.inf))[2] / N_MASHR_GENES


def against_t_tests(tool, n_studies, n_genes):
    adata = inputs.cohorts(n_studies, n_genes)
    return Race(partial(tool, adata), partial(baselines.scipy_t_tests, n_studies, n_genes))


@job(
    "`tl.sharing`, tables",
    "10 tables × {n_genes} genes (Matthews et al.)",
    "mashr",
    small={"n_genes": 2000},
    large={"n_genes": 14_000},
    tenfold_from={"n_genes": 1400},
)
def sharing_tables(folder, n_genes):
    log_fc, se = matthews_tables(n_genes)
    tables = {name: pd.DataFrame({"gene": se.index, "log_fc": log_fc[name], "se": se[name]}) for name in se}
    return Race(partial(ec.tl.sharing, ec.pp.combine(tables)), lambda: n_genes * mashr_per_gene())


@job("`tl.sharing`", STUDIES, T_TESTS, **SIZES)
def sharing(folder, **sizes):
    return against_t_tests(ec.tl.sharing, **sizes)


@job("`tl.meta`", STUDIES, "`metafor::rma` on each gene", **SIZES)
def meta(folder, **sizes):
    baseline = partial(baselines.r_seconds, METAFOR.format(**sizes), "metafor")
    return Race(partial(ec.tl.meta, inputs.cohorts(**sizes)), baseline)


@job("`tl.replicability`", STUDIES, T_TESTS, **SIZES)
def replicability(folder, **sizes):
    return against_t_tests(ec.tl.replicability, **sizes)


@job("`tl.holdout`", STUDIES, T_TESTS, **SIZES)
def holdout(folder, **sizes):
    return against_t_tests(ec.tl.holdout, **sizes)


@job("`tl.impact`", STUDIES, T_TESTS, **SIZES)
def impact(folder, **sizes):
    return against_t_tests(ec.tl.impact, **sizes)


@job("`get.overlap`", STUDIES, T_TESTS, **SIZES)
def overlap(folder, **sizes):
    return against_t_tests(ec.get.overlap, **sizes)


@job(
    "`get.similarity`",
    "All pairs of {n_studies} drugs × {n_genes} genes",
    "pandas' Spearman correlations",
    small={"n_studies": 30, "n_genes": 8000},
    large={"n_studies": 1000, "n_genes": 8000},
    tenfold_from={"n_studies": 100, "n_genes": 8000},
)
def similarity(folder, n_studies, n_genes):
    adata, n_timed = inputs.drugs(n_studies, n_genes), min(n_studies, 200)
    ec.tl.de(adata, "drug", control="control")
    fold_changes = pd.DataFrame(adata.X[:n_timed].T)
    return Race(
        partial(ec.get.similarity, adata),
        lambda: timed(partial(fold_changes.corr, "spearman")) * (n_studies / n_timed) ** 2,
    )


@job(
    "`pp.combine`",
    "{n_studies} tables × {n_genes} genes",
    T_TESTS,
    small={"n_studies": 2, "n_genes": 2000},
    large={"n_studies": 30, "n_genes": 20_000},
    tenfold_from={"n_studies": 10, "n_genes": 20_000},
)
def combine_tables(folder, **sizes):
    return Race(partial(ec.pp.combine, inputs.result_tables(**sizes)), partial(baselines.scipy_t_tests, **sizes))


@job(
    "`pp.combine`, samples",
    "{n_studies} studies of 20 samples × {n_genes} genes",
    "`anndata.concat`",
    small={"n_studies": 2, "n_genes": 2000},
    large={"n_studies": 30, "n_genes": 20_000},
    tenfold_from={"n_studies": 10, "n_genes": 20_000},
)
def combine_samples(folder, n_studies, n_genes):
    rng, genes, studies = np.random.default_rng(0), inputs.gene_names(n_genes), {}
    for number in range(n_studies):
        var = pd.DataFrame(index=rng.choice(genes, n_genes * 9 // 10, replace=False))
        studies[f"study {number + 1}"] = ad.AnnData(rng.normal(8, 1, (20, len(var))), var=var)
    concatenate = partial(ad.concat, studies, join="outer", index_unique="-")
    return Race(partial(ec.pp.combine, studies), partial(typical_seconds, concatenate))


@job("`pp.annotate`", "{n_genes} Ensembl IDs", "pandas' `map` through a dictionary", **inputs.GENES)
def annotate(folder, n_genes):
    adata = ad.AnnData(var=pd.DataFrame(index=inputs.gene_names(n_genes)))
    look_up = partial(adata.var_names.map, dict(zip(adata.var_names[::2], adata.var_names[1::2], strict=True)))
    return Race(partial(ec.pp.annotate, adata, copy=True), partial(typical_seconds, look_up))


@job("`get.de(shrunk=True)`", STUDIES, T_TESTS, **SIZES)
def shrunken(folder, **sizes):
    return against_t_tests(partial(ec.get.de, shrunk=True), **sizes)


@job("`pp.drop_studies`", STUDIES, "`AnnData.copy`", **SIZES)
def drop_studies(folder, **sizes):
    adata = inputs.cohorts(**sizes)
    return Race(lambda: ec.pp.drop_studies(adata.copy(), ["0"]), partial(typical_seconds, adata.copy))
