"""A mixture of zero-mean normals for the true effects, seen through each gene's own noise.

A pattern is a factor F, studies × rank. At the scale s, it gives the true effects the covariance s²FF'. Working with F
keeps every system as small as the pattern's rank. Genes are the last axis of all arrays, so that loops vectorise.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...._numerics.ordering import distinct_rows
from ...._numerics.parallel import TILE_VALUES, Result, even_tiles, kernel, map_tiles
from ...._numerics.shrinkage import best_weights
from ...._numerics.vector_math import log

# As good as infinitely many.
MANY_DF = 1e9
_LEAST_PIVOT = 1e-9
# Threads wait for each other between short steps, so a tile has the larger number of genes if so many values hold them.
_GENES_OF_TILE, _VALUES_OF_TILE = (128, 600), 15 * 10**5


@dataclass(frozen=True)
class Latent:
    """The variables in which a pattern is solved."""

    studies: np.ndarray
    """Those in which the pattern has effects."""
    loadings: np.ndarray
    """Those studies × variables."""
    prior_precision: np.ndarray
    """At the scale 1."""
    log_volume: float
    """Half the log determinant of the prior's covariance."""

    @classmethod
    def of(cls, pattern: np.ndarray) -> "Latent":
        """Take the effects themselves if the pattern leaves them all free, since they need no change of basis."""
        studies = np.flatnonzero(pattern.any(axis=1))
        factor, identity = pattern[studies], np.eye(pattern.shape[1])
        if len(studies) != len(identity):
            return cls(studies, factor, identity, 0.0)
        inverse = np.linalg.inv(factor)
        return cls(studies, identity, inverse.T @ inverse, np.linalg.slogdet(factor)[1])

    @cached_property
    def are_effects(self) -> bool:
        return np.array_equal(self.loadings, np.eye(len(self.studies)))


@dataclass(frozen=True)
class LatentEvidence:
    """What the estimates of some genes say about the variables of one pattern."""

    latent: Latent
    precision: np.ndarray
    """Variables × variables × genes."""
    score: np.ndarray

    def of(self, genes: np.ndarray) -> "LatentEvidence":
        """Keep some of the genes, which ascend."""
        if len(genes) == self.score.shape[1]:
            return self
        return LatentEvidence(self.latent, self.precision.take(genes, axis=2), self.score.take(genes, axis=1))

    def gains(self, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return scales × genes: how much of each gene's χ² the pattern explains, and what that costs.

        The cost is the log of the factor by which the posterior's volume is less than the prior's.
        """
        return self._whiten(scales, np.empty((0, len(self.score))))[1:]

    def posterior(self, scale: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mean effects in the pattern's studies, R for their covariance RR', and a normal log ratio."""
        solved, explained, cost = self._whiten(np.array([scale]), np.ascontiguousarray(self.latent.loadings))
        return np.einsum("krg,rg->kg", solved[1:], solved[0]), solved[1:], explained[0] / 2 - cost[0]

    def _whiten(self, scales: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Factor the posterior's precision as LL'. At the last scale, solve L x = the score, and each of the `rows`."""
        rank, n_genes = self.score.shape
        lower = np.empty((rank + 1 + len(rows), rank, n_genes))
        explained, cost = np.zeros((2, len(scales), n_genes))
        for_scales = self.latent.prior_precision / scales[:, None, None] ** 2
        _factor_each(self.precision, for_scales, self.score, rows, lower, explained, cost)
        cost += (self.latent.log_volume + rank * np.log(scales))[:, None]
        return lower[rank:], explained, cost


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

    def along(self, latent: Latent) -> LatentEvidence:
        """Return what concerns one pattern."""
        precision, studies, loadings = self.precision, latent.studies, latent.loadings
        if len(studies) < len(precision):
            precision = np.ascontiguousarray(precision[np.ix_(studies, studies)])
        if not latent.are_effects:
            precision = loadings.T @ (loadings.T @ precision.reshape(len(studies), -1)).reshape(*loadings.T.shape, -1)
        return LatentEvidence(latent, precision, loadings.T @ self.score[studies])

    def log_ratios(self, along: LatentEvidence, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return scales × genes: the log likelihood of one pattern, less that of no effect.

        Also return by what factor the gene's variances then seem larger than its standard errors say.
        """
        (explained, cost), df = along.gains(scales), self.common_df
        left = df + np.maximum(self.distance - explained, 0)
        logs = (df + self.n_tested) / 2 * np.log1p(explained / left) - cost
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
        """Weigh the estimates by their noise."""
        inverses, inverse_se, score = self._weighed()
        precision = np.multiply(inverse_se, inverse_se[:, None], order="C")
        precision *= inverses.transpose(1, 2, 0)
        n_tested = np.sum(~np.isnan(self.effect), axis=1)
        return Evidence(precision, score, self._distance(score), n_tested, self.common_df)

    def in_tiles(self, work: Callable[[slice, "NormalEstimates"], Result]) -> list[Result]:
        """Work on a few genes at a time."""
        most = max(min(_VALUES_OF_TILE // self.noise.size, _GENES_OF_TILE[1]), _GENES_OF_TILE[0])
        gene_tiles = even_tiles(len(self.effect), max(most, 4 * TILE_VALUES // self.noise.size))
        return list(map_tiles(lambda genes: work(genes, self.of(genes)), gene_tiles, label="Sharing"))

    def distance(self) -> np.ndarray:
        """Return each gene's χ² statistic against no effect in any study."""
        return np.concatenate(self.in_tiles(lambda _, some: some._distance(some._weighed()[2])))

    def _weighed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the inverse of the noise's covariance, for each gene or one for all; 1/se; and the score."""
        known = ~np.isnan(self.effect)
        examples, which = distinct_rows(known)
        sets = known[examples]
        inverses = np.linalg.inv(np.where(sets[:, :, None] & sets[:, None], self.noise, np.eye(len(self.noise))))
        inverses = inverses if len(sets) == 1 else inverses[which]
        inverse_se, z = np.where(known, [1 / self.se, self.effect / self.se], 0)
        score = inverse_se * (z @ inverses[0] if len(sets) == 1 else (z[:, None] @ inverses)[:, 0])
        return inverses, np.ascontiguousarray(inverse_se.T), np.ascontiguousarray(score.T)

    def _distance(self, score: np.ndarray) -> np.ndarray:
        return np.nansum(score.T * self.effect, axis=1)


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
    latents = list(map(Latent.of, patterns))

    def add_logs(genes: slice, some: NormalEstimates) -> None:
        evidence = some.evidence()
        logs[1:, genes] = np.vstack([evidence.log_ratios(evidence.along(latent), scales)[0] for latent in latents])

    estimates.in_tiles(add_logs)
    likelihood = np.exp(np.maximum(logs - logs.max(axis=0), -40))
    weights = best_weights(likelihood.astype(np.float32), counts)
    unchanged = weights[0] * likelihood[0] / (weights @ likelihood)
    return Mixture(patterns, scales, weights[1:].reshape(len(patterns), len(scales))), unchanged


@kernel
def _factor_each(
    matrices: np.ndarray,
    added: np.ndarray,
    own_row: np.ndarray,
    rows: np.ndarray,
    lower: np.ndarray,
    squares: np.ndarray,
    log_determinants: np.ndarray,
) -> None:
    """Run `_cholesky` with each of the `added`. Add up the solved `own_row`'s squares, and the logs of L's diagonal."""
    rank, n_genes = own_row.shape
    inverse_diagonal = np.empty((rank, n_genes))
    for level in range(len(added)):
        _cholesky(matrices, added[level], own_row, rows, lower, inverse_diagonal)
        for j in range(rank):
            for gene in range(n_genes):
                squares[level, gene] += lower[rank, j, gene] ** 2
                log_determinants[level, gene] -= log(inverse_diagonal[j, gene])


@kernel
def _cholesky(
    matrices: np.ndarray,
    added: np.ndarray,
    own_row: np.ndarray,
    rows: np.ndarray,
    lower: np.ndarray,
    inverse_diagonal: np.ndarray,
) -> None:
    """Factor many small matrices at once, each with the same one `added`.

    Each one's `own_row` and the common `rows` go below it, where factoring solves them.
    """
    rank, n_genes = own_row.shape
    for i in range(len(lower)):
        first = 0  # A row's leading zeros stay zeros.
        while i > rank and first < rank and rows[i - rank - 1, first] == 0:
            first += 1
        for j in range(min(i + 1, rank)):
            entry, scale = lower[i, j], inverse_diagonal[j]
            if i > rank:
                common = rows[i - rank - 1, j]
                for gene in range(n_genes):
                    entry[gene] = common
            else:
                source, common = (matrices[i, j], added[i, j]) if i < rank else (own_row[j], 0.0)
                for gene in range(n_genes):
                    entry[gene] = source[gene] + common
            for k in range(first, j):
                left, above = lower[i, k], lower[j, k]
                for gene in range(n_genes):
                    entry[gene] -= left[gene] * above[gene]
            if i == j:
                # Rounding can leave less than this, where the data's precision dwarfs the prior's.
                least = _LEAST_PIVOT * added[j, j]
                for gene in range(n_genes):
                    scale[gene] = 1 / math.sqrt(max(entry[gene], least))
            for gene in range(n_genes):
                entry[gene] *= scale[gene]
