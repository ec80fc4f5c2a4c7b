"""What one would run instead. Each loop costs the same per step, so a part of it is timed and scaled up."""

import subprocess
import sys
from functools import cache, partial
from statistics import median

import numpy as np
from common import rscript_with, run_r, timed
from scipy import stats

from .job import typical_seconds

SCANPY = '`python -c "import scanpy"`'

# Defines `per_call`: the seconds of a function, which is repeated for a second after a first call.
PER_CALL = """
per_call <- function(call) {
  call(); start <- proc.time()[["elapsed"]]; n <- 0
  while ((elapsed <- proc.time()[["elapsed"]] - start) < 1) { call(); n <- n + 1 }
  elapsed / n
}
set.seed(1)
"""

LIMMA = """
studies <- lapply(list({sizes}), function(n) list(
  y = matrix(rnorm({n_genes} * sum(n)), {n_genes}) * sqrt(4 / rchisq({n_genes}, 4)), design = cbind(1, rep(1:0, n))
))
cat(per_call(function() for (study in studies) limma::eBayes(limma::lmFit(study$y, study$design))))
"""

VOOM = """
suppressMessages(library(edgeR))
n <- 2 * {n_per_group}
counts <- matrix(rpois({n_genes} * n, 2^runif({n_genes}, 3, 11) * rgamma({n_genes} * n, 10, 10)), {n_genes})
design <- cbind(1, rep(1:0, each = n / 2))
cat(per_call(function() {{
  kept <- calcNormFactors(DGEList(counts[filterByExpr(counts, design), ]))
  eBayes(lmFit(voom(kept, design), design))
}}))
"""


def r_seconds(code, package=None):
    """Run code that prints its seconds, and needs no other `package` than limma and edgeR by default."""
    return run_r(PER_CALL + code, "Rscript" if package is None else rscript_with(package))


@cache
def limma_fits(n_genes, *sizes):
    """Seconds for one fit of each study, whose size is a pair of numbers: cases and controls."""
    return r_seconds(LIMMA.format(n_genes=n_genes, sizes=", ".join(f"c{size}" for size in sizes)))


@cache
def voom_fit(n_genes, n_per_group):
    """Seconds for edgeR's filter and TMM, voom and the moderated fit."""
    return r_seconds(VOOM.format(n_genes=n_genes, n_per_group=n_per_group))


@cache
def import_scanpy():
    """Seconds for a new program that does nothing else: the median of three."""
    return median(timed(partial(subprocess.run, [sys.executable, "-c", "import scanpy"], check=True)) for _ in range(3))


def scipy_t_tests(n_studies, n_genes):
    """Seconds for a p-value of each estimate and their adjustment: the least that a method on estimates must do."""
    t = np.random.default_rng(0).normal(size=(n_studies, n_genes))
    return typical_seconds(lambda: stats.false_discovery_control(2 * stats.t.sf(np.abs(t), 10), axis=1))


def numpy_sam(values, n_cases, s0=0.05):
    """Seconds for the expected order statistics and the pooled counts of 1,000 permutations."""
    rng, n = np.random.default_rng(0), len(values)

    def sorted_d(order):
        case, control = values[order[:n_cases]], values[order[n_cases:]]
        squares = case.var(axis=0) * len(case) + control.var(axis=0) * len(control)
        se = np.sqrt(squares / (n - 2) * (1 / len(case) + 1 / len(control)))
        return np.sort((case.mean(axis=0) - control.mean(axis=0)) / (se + s0))

    def loop():
        observed, expected, below = sorted_d(np.arange(n)), 0, 0
        for _ in range(20):
            d = sorted_d(rng.permutation(n))
            expected, below = expected + d, below + np.searchsorted(d, observed)

    return 50 * typical_seconds(loop)


def numpy_shuffles(bins, n_bins):
    """Seconds for the largest T of 1,000 real shuffles, vectorised in batches of 10."""
    rng, n_genes, batch = np.random.default_rng(0), bins.shape[1], 10
    expected = n_genes * np.prod([np.bincount(own, minlength=n_bins).cumsum() / n_genes for own in bins], axis=0)

    def shuffle():
        common = bins[0]
        for own in bins[1:]:
            common = np.maximum(common, rng.permuted(np.tile(own, (batch, 1)), axis=1))
        counts = np.bincount((common + n_bins * np.arange(batch)[:, None]).ravel(), minlength=n_bins * batch)
        return (counts.reshape(batch, n_bins).cumsum(axis=1) / expected).max(axis=1)

    return 1000 / batch * typical_seconds(shuffle)


def numpy_map(a, b, step):
    """The loop that one would write: a row of counts at a time, and SciPy's tails."""
    rank_a, rank_b, cuts = np.argsort(np.argsort(-a)), np.argsort(np.argsort(-b)), np.arange(step, len(a), step)
    counts = np.array([np.searchsorted(np.sort(rank_b[rank_a < cut]), cuts) for cut in cuts])
    return stats.hypergeom.sf(counts - 1, len(a), cuts[:, None], cuts)
