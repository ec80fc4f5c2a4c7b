"""A mixture of zero-mean normals for the true effects, seen through each gene's own noise.

A pattern is a factor F, studies × rank. At the scale s, it gives the true effects the covariance s²FF'. Working with F
keeps every system as small as the pattern's rank. Genes are the last axis of all arrays, so that loops vectorise.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...._numerics.parallel import kernel, tiles
from ...._numerics.shrinkage import best_weights

# As good as infinitely many.
MANY_DF = 1e9


@dataclass(frozen=True)
class Evidence:
    """What the estimates of some genes say about their true effects. A missing estimate has no precision."""

    precision: np.ndarray
    """Studies × studies × genes: the inverse of the noise's covariance."""
    score: np.ndarray
    """Studies × genes: the precision times the estimates."""
    distance: np.ndarray
    """Each gene's χ² statistic against no effect in any study."""
    n_tested: np.ndarray
    common_df: float

    def along(self, pattern: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the precision and the score of a pattern's latent variables."""
        n_studies, rank = pattern.shape
        half = (pattern.T @ self.precision.reshape(n_studies, -1)).reshape(rank, n_studies, -1)
        return pattern.T @ half, pattern.T @ self.score

    def log_ratios(self, precision: np.ndarray, score: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return scales × genes: the log likelihood of one pattern, less that of no effect, from `along`.

        Also return by what factor the gene's variances then seem larger than its standard errors say.
        """
        whitened, log_determinant = whiten(precision, scales, score[:, None])
        explained, df = np.einsum("srmg,srmg->sg", whitened, whitened), self.common_df
        left = df + np.maximum(self.distance - explained, 0)
        logs = (df + self.n_tested) / 2 * np.log1p(explained / left) - log_determinant
        return logs, left / (df + self.n_tested)


@dataclass(frozen=True)
class NormalEstimates:
    """Normal estimates, genes × studies with NaN where missing, and the covariance of their z scores' noise."""

    effect: np.ndarray
    se: np.ndarray
    noise: np.ndarray
    common_df: float = MANY_DF
    """Of a factor by which all variances of a gene may be off together, which makes its estimates a multivariate t."""

    def of(self, genes: slice | np.ndarray) -> "NormalEstimates":
        """Keep some of the genes."""
        return replace(self, effect=self.effect[genes], se=self.se[genes])

    def evidence(self) -> Evidence:
        """Invert the noise's covariance, once for each set of studies that tested a gene."""
        known = ~np.isnan(self.effect)
        keys = np.ascontiguousarray(np.packbits(known, axis=1))
        _, first, which = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        both = known[first, :, None] & known[first, None, :]
        inverses = np.linalg.inv(np.where(both, self.noise, np.eye(len(self.noise))))
        inverse_se = np.where(known, 1 / self.se, 0).T
        precision = inverses.transpose(1, 2, 0).take(which, axis=2)
        precision *= inverse_se
        precision *= inverse_se[:, None]
        effect = np.where(known, self.effect, 0)
        score = np.einsum("jkg,gk->jg", precision, effect)
        return Evidence(precision, score, np.vecdot(score.T, effect), known.sum(axis=1), self.common_df)

    def in_tiles(self) -> Iterator[tuple[slice, Evidence]]:
        """Yield the evidence of a few genes at a time."""
        for genes in tiles(len(self.effect), self.noise.size // 4, min_rows=128):
            yield genes, self.of(genes).evidence()

    def distance(self) -> np.ndarray:
        """Return each gene's χ² statistic against no effect in any study."""
        return np.concatenate([evidence.distance for _, evidence in self.in_tiles()])


@dataclass(frozen=True)
class Mixture:
    """The distribution of the true effects."""

    patterns: list[np.ndarray]
    scales: np.ndarray
    weights: np.ndarray
    """Patterns × scales. What they leave to 1 is the share of genes without any effect."""
    gap_odds: float = 0.0
    """The odds that a study has no effect where the gene's pattern gives it one."""


def fit_mixture(
    estimates: NormalEstimates, counts: np.ndarray, patterns: list[np.ndarray], scales: np.ndarray
) -> tuple[Mixture, np.ndarray]:
    """Weigh every pattern at every scale by maximum likelihood. Each gene stands for `counts` genes.

    Also return each gene's probability of having no effect anywhere.
    """
    logs = np.zeros((1 + len(patterns) * len(scales), len(counts)))
    for genes, evidence in estimates.in_tiles():
        logs[1:, genes] = np.vstack([evidence.log_ratios(*evidence.along(pattern), scales)[0] for pattern in patterns])
    likelihood = np.exp(np.maximum(logs - logs.max(axis=0), -40))
    weights = best_weights(likelihood.astype(np.float32), counts)
    unchanged = weights[0] * likelihood[0] / (weights @ likelihood)
    return Mixture(patterns, scales, weights[1:].reshape(len(patterns), len(scales))), unchanged


def posterior_root(
    pattern: np.ndarray, scale: float, precision: np.ndarray, score: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return R and w, so that a gene's effects have the mean R'w and the covariance R'R; and a normal log ratio."""
    right = np.empty((len(score), len(pattern) + 1, score.shape[1]))
    right[:, 0], right[:, 1:] = score, pattern.T[:, :, None]
    (solved,), (log_determinant,) = whiten(precision, np.array([scale]), right)
    return solved[:, 1:], solved[:, 0], np.sum(solved[:, 0] ** 2, axis=0) / 2 - log_determinant


def whiten(precision: np.ndarray, scales: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve L x = `right` for each scale and gene, where LL' = `precision` + I/scale². Also return log |scale·L|."""
    rank, n_columns, n_genes = right.shape
    # The right-hand sides are further rows of the matrix: factoring it solves them.
    rows = np.concatenate([precision, right.transpose(1, 0, 2)])
    solved, log_determinant = np.empty((len(scales), n_columns, rank, n_genes)), np.empty((len(scales), n_genes))
    lower, inverse_diagonal = np.empty(rows.shape), np.empty((rank, n_genes))
    for level, scale in enumerate(scales):
        _cholesky(rows, scale**-2, lower, inverse_diagonal)
        solved[level], log_determinant[level] = lower[rank:], -np.log(inverse_diagonal / scale).sum(axis=0)
    return solved.transpose(0, 2, 1, 3), log_determinant


@kernel
def _cholesky(rows: np.ndarray, ridge: float, lower: np.ndarray, inverse_diagonal: np.ndarray) -> None:
    """Factor many small matrices at once, with `ridge` added to their diagonals."""
    n_rows, rank, n_genes = rows.shape
    for j in range(rank):
        scale = inverse_diagonal[j]
        for i in range(j, n_rows):
            source, entry = rows[i, j], lower[i, j]
            for gene in range(n_genes):
                entry[gene] = source[gene]
            for k in range(j):
                left, above = lower[i, k], lower[j, k]
                for gene in range(n_genes):
                    entry[gene] -= left[gene] * above[gene]
            if i == j:
                for gene in range(n_genes):
                    scale[gene] = 1 / math.sqrt(max(entry[gene], 0.0) + ridge)
            for gene in range(n_genes):
                entry[gene] *= scale[gene]
