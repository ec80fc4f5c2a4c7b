"""Resampling-based empirical Bayes tests (Li et al. 2013), with the step-down maxT of Westfall and Young (1993)."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.parallel import kernel, map_tiles
from ..._numerics.resample.draws import Resamples
from ..._numerics.resample.engine import Model, ModeratedEngine
from ..._numerics.resample.pooled_null import PooledNull, tie_thresholds


@dataclass(frozen=True)
class Rbm:
    """One value per gene."""

    stat: np.ndarray
    pval: np.ndarray
    pval_fwer: np.ndarray


def rbm(model: Model, resamples: Resamples, *, by_pvalue: bool, pool: bool, hold_prior: bool) -> Rbm:
    """Compare the first resample, which is the data as observed, with all of them."""
    engine = ModeratedEngine(model, resamples, hold_prior=hold_prior)
    as_observed = ModeratedEngine(model, resamples[:1], hold_prior=hold_prior)

    def scores(of: ModeratedEngine, genes: slice | np.ndarray) -> np.ndarray:
        fits = of.refit(genes)
        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.divide(fits.effect, fits.se, out=fits.effect)
        return normal_scores(t, fits.df) if by_pvalue else t

    fits = [as_observed.refit(genes) for genes in as_observed.tiles()]
    stat = np.concatenate([fit.effect / fit.se for fit in fits])[:, 0]
    observed = np.concatenate([scores(as_observed, genes) for genes in as_observed.tiles()])[:, 0]
    thresholds = tie_thresholds(observed)
    pooled = PooledNull(observed) if pool else None

    def resample(genes: np.ndarray) -> np.ndarray:
        resampled = scores(engine, genes)
        resampled[:, 0] = observed[genes]
        if pooled is not None:
            pooled.add(resampled)
        return resampled

    # Stepping down compares each gene with the maximum over itself and the weaker genes, so those come first.
    ascending = np.argsort(thresholds, kind="stable")
    gene_tiles = [ascending[tile] for tile in engine.tiles()]
    pval, pval_fwer = np.empty((2, len(stat)))
    maxima = np.zeros(len(resamples))
    for genes, resampled in zip(gene_tiles, map_tiles(resample, gene_tiles, label="RBM"), strict=True):
        pval[genes], pval_fwer[genes] = _shares_as_extreme(resampled, thresholds[genes], maxima)
    if pooled is not None:
        pval = np.minimum(pooled.two_sided(), 1)
    descending = ascending[::-1]
    pval_fwer[descending] = np.maximum.accumulate(np.maximum(pval_fwer, pval)[descending])
    return Rbm(stat, pval, pval_fwer)


def normal_scores(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return the |z| with the p-value of each t, by the expansion of Hill (1970). `df` may have a single row.

    These order the resamples as their p-values do, never underflow, and cost a small part of an exact tail. The
    error is 0.2% at 3 df and 0.01% at 8; at 1 df it is 11%, and nearly the same for the close df that are compared.
    """
    df = np.maximum(df, 1)
    return _hill(np.log1p(t * t / df), df)


@kernel
def _hill(logs: np.ndarray, df: np.ndarray) -> np.ndarray:
    for gene in range(len(logs)):
        row, gene_df = logs[gene], df[min(gene, len(df) - 1)]
        for r in range(len(row)):
            a = gene_df[r] - 0.5
            b, y = 48 * a * a, a * min(row[r], 1e3)
            higher_terms = (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)
            row[r] = np.sqrt(y) * (1 + (y + 3 - higher_terms) / b)
    return logs


@kernel
def _shares_as_extreme(scores: np.ndarray, thresholds: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """Return each gene's share of resamples that reach its threshold: by its own score, and by the running maximum.

    Resamples that cannot estimate the gene's effect are left out of the first. `maxima` is updated.
    """
    n_genes, n_resamples = scores.shape
    shares = np.empty((2, n_genes))
    for gene in range(n_genes):
        row, threshold = scores[gene], thresholds[gene]
        n_estimable = n_score = n_maximum = 0
        for r in range(n_resamples):
            size = abs(row[r])
            maximum = size if size > maxima[r] else maxima[r]
            maxima[r] = maximum
            n_estimable += size >= 0
            n_score += size >= threshold
            n_maximum += maximum >= threshold
        shares[0, gene], shares[1, gene] = n_score / n_estimable, n_maximum / n_resamples
    return shares
