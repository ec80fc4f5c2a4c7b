"""The methods for one or two studies."""

from functools import partial

import numpy as np
from common import timed

import equichange as ec
from equichange._methods.sdef.stats.lists import Grid, depths
from equichange._methods.sdef.stats.thinning import shuffle_genes

from . import baselines, inputs
from .job import Race, job

RESAMPLED = "{n_genes} genes × {n_samples} samples, {n_resamples} resamples"
SIZES = {
    "small": {"n_genes": 2000, "n_samples": 68, "n_resamples": 1000},
    "large": {"n_genes": 20_000, "n_samples": 68, "n_resamples": 1000},
}
LOOP = "limma on each resample"


def against_limma(tool, n_genes, n_samples, n_resamples, **options):
    adata = inputs.two_studies(n_genes, n_samples)
    return Race(
        partial(tool, adata, n_resamples=n_resamples, **options),
        lambda: n_resamples * baselines.limma_fits(n_genes, *inputs.study_sizes(n_samples)),
    )


@job("`tl.eci`", RESAMPLED, LOOP, **SIZES)
def eci(folder, **sizes):
    return against_limma(ec.tl.eci, **sizes)


@job('`tl.eci(method="bca")`', RESAMPLED, LOOP, **SIZES)
def eci_bca(folder, **sizes):
    return against_limma(ec.tl.eci, method="bca", **sizes)


@job("`tl.sdef`", RESAMPLED, LOOP, **SIZES)
def sdef(folder, **sizes):
    return against_limma(ec.tl.sdef, **sizes)


@job("`tl.rbm`", RESAMPLED, LOOP, **SIZES)
def rbm(folder, **sizes):
    return against_limma(ec.tl.rbm, **sizes)


@job("`tl.rbm(pool=True)`", RESAMPLED, LOOP, **SIZES)
def rbm_pooled(folder, **sizes):
    return against_limma(ec.tl.rbm, pool=True, **sizes)


@job("`tl.sam`", RESAMPLED, "A NumPy loop", **SIZES)
def sam(folder, n_genes, n_samples, n_resamples):
    adata, sizes = inputs.two_studies(n_genes, n_samples), inputs.study_sizes(n_samples)
    studies = np.split(adata.X, [sum(sizes[0])])
    return Race(
        partial(ec.tl.sam, adata, n_resamples=n_resamples),
        lambda: sum(baselines.numpy_sam(values, size[0]) for values, size in zip(studies, sizes, strict=True)),
    )


@job("`tl.rank_overlap`", RESAMPLED, "A map of each resample in NumPy and SciPy", **SIZES)
def rank_overlap(folder, n_genes, n_samples, n_resamples):
    adata = inputs.two_studies(n_genes, n_samples)
    one_map = partial(baselines.numpy_map, *np.random.default_rng(0).random((2, n_genes)), int(n_genes**0.5) + 1)
    return Race(partial(ec.tl.rank_overlap, adata, n_resamples=n_resamples), lambda: n_resamples * timed(one_map))


@job(
    "`tl.sdef`'s null for tables",
    "2 lists of {n_genes} genes, 1,000 shuffles",
    "Vectorised NumPy shuffles",
    small={"n_genes": 20_000},
    large={"n_genes": 200_000},
)
def sdef_gene_null(folder, n_genes):
    grid, rng = Grid(0.01, signed=False), np.random.default_rng(0)
    depth = depths(rng.random((2, n_genes)) ** 2, None, grid.thresholds)
    shuffles = partial(baselines.numpy_shuffles, len(grid) - depth, len(grid))
    return Race(partial(shuffle_genes, depth, grid, 1000, rng), shuffles)


@job("`tl.tost`", "{n_genes} genes of two studies", "limma's fits alone", **inputs.GENES)
def tost(folder, n_genes):
    baseline = partial(baselines.limma_fits, n_genes, *inputs.study_sizes())
    return Race(partial(ec.tl.tost, inputs.two_studies(n_genes), margin=1), baseline)


@job(
    "`tl.power`",
    "{n_genes} genes, two sample sizes, {n_resamples} simulations",
    "limma on each simulation",
    small={"n_genes": 2000, "n_resamples": 100},
    large={"n_genes": 10_000, "n_resamples": 100},
    tenfold_from={"n_genes": 1000, "n_resamples": 100},
)
def power(folder, n_genes, n_resamples):
    return Race(
        partial(ec.tl.power, inputs.two_studies(n_genes), n_samples=[10, 20], n_resamples=n_resamples),
        lambda: 2 * n_resamples * baselines.limma_fits(n_genes, (10, 10), (20, 20)),
    )
