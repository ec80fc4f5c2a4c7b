"""Gene sets and signatures."""

from functools import partial

from common import timed

import equichange as ec

from . import inputs
from .job import Race, job, typical_seconds


@job(
    "`tl.enrich`",
    "{n_sets} sets, {n_genes} genes × {n_samples} samples",
    'GSEApy, through `method="ecea"`',
    small={"n_sets": 50, "n_genes": 2000, "n_samples": 68},
    large={"n_sets": 1500, "n_genes": 20_000, "n_samples": 68},
)
def enrich(folder, n_sets, n_genes, n_samples):
    adata = inputs.two_studies(n_genes, n_samples)
    ec.tl.eci(adata, n_resamples=0)
    call = partial(ec.tl.enrich, adata, inputs.gene_sets(adata, n_sets))
    return Race(call, lambda: timed(partial(call, method="ecea")))


@job(
    "`get.signature` and `tl.score`",
    "{n_genes} genes × {n_samples} samples",
    "`sc.tl.score_genes`",
    small={"n_genes": 2000, "n_samples": 68},
    large={"n_genes": 20_000, "n_samples": 680},
)
def score(folder, n_genes, n_samples):
    import scanpy as sc

    adata = inputs.two_studies(n_genes, n_samples)
    ec.tl.eci(adata, n_resamples=0)
    return Race(
        lambda: ec.tl.score(adata, ec.get.signature(adata, key="eci", n_genes=100)),
        partial(typical_seconds, partial(sc.tl.score_genes, adata, adata.var_names[:100])),
    )
