"""A mixture of zero-mean normals for the true effects, seen through each gene's own noise.

A pattern is a factor F, studies × rank. At the scale s, it gives the true effects the covariance s²FF'. Working with F
keeps every system as small as the pattern's rank. Genes are the last axis of all arrays, so that loops vectorise.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...._numerics.parallel import kernel, tiles

# An effect is small below this share of the gene's largest.
SMALL = 0.5
# A component that a gene belongs to with less than this probability is left out of its posterior.
_NEGLIGIBLE = 2e-4
# Doubt goes to "no effect", which counts as if it had been seen in so many more genes.
_NULL_GENES = 10
_MAX_ROUNDS, _TOLERANCE = 100, 0.02


@dataclass(frozen=True)
class Evidence:
    """What the estimates of some genes say about their true effects. A missing estimate has no precision."""

    precision: np.ndarray
    """Studies × studies × genes: the inverse of the noise's covariance."""
    score: np.ndarray
    """Studies × genes: the precision times the estimates."""

    def along(self, pattern: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the precision and the score of a pattern's latent variables."""
        n_studies, rank = pattern.shape
        half = (pattern.T @ self.precision.reshape(n_studies, -1)).reshape(rank, n_studies, -1)
        return pattern.T @ half, pattern.T @ self.score


@dataclass(frozen=True)
class NormalEstimates:
    """Normal estimates, genes × studies with NaN where missing, and the covariance of their z scores' noise."""

    effect: np.ndarray
    se: np.ndarray
    noise: np.ndarray

    def of(self, genes: slice | np.ndarray) -> "NormalEstimates":
        """Keep some of the genes."""
        return NormalEstimates(self.effect[genes], self.se[genes], self.noise)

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
        return Evidence(precision, np.einsum("jkg,kg->jg", precision, np.where(known, self.effect, 0).T))

    def in_tiles(self) -> Iterator[tuple[slice, Evidence]]:
        """Yield the evidence of a few genes at a time."""
        for genes in tiles(len(self.effect), self.noise.size // 4, min_rows=128):
            yield genes, self.of(genes).evidence()

    def distance(self) -> np.ndarray:
        """Return each gene's χ² statistic against no effect in any study."""
        parts = [np.vecdot(part.score.T, np.nan_to_num(self.effect[genes])) for genes, part in self.in_tiles()]
        return np.concatenate(parts)


@dataclass(frozen=True)
class Mixture:
    """The distribution of the true effects."""

    patterns: list[np.ndarray]
    scales: np.ndarray
    weights: np.ndarray
    """Patterns × scales. What they leave to 1 is the share of genes without any effect."""


@dataclass(frozen=True)
class Posterior:
    """Genes × studies, but for `alone`."""

    mean: np.ndarray
    sd: np.ndarray
    lfsr: np.ndarray
    """The probability that the effect is zero, or has the less likely sign."""
    small: np.ndarray
    """The probability that the effect is small beside the gene's largest."""
    alone: np.ndarray
    """The probability that all of a gene's effects but the largest are small."""


def fit_mixture(
    estimates: NormalEstimates, counts: np.ndarray, patterns: list[np.ndarray], scales: np.ndarray
) -> tuple[Mixture, np.ndarray]:
    """Weigh every pattern at every scale by maximum likelihood. Each gene stands for `counts` genes.

    Also return each gene's probability of having no effect anywhere.
    """
    logs = np.zeros((1 + len(patterns) * len(scales), len(counts)))
    for genes, evidence in estimates.in_tiles():
        logs[1:, genes] = np.vstack([log_ratios(*evidence.along(pattern), scales) for pattern in patterns])
    likelihood = np.exp(np.maximum(logs - logs.max(axis=0), -40))
    weights = _best_weights(likelihood.astype(np.float32), counts)
    unchanged = weights[0] * likelihood[0] / (weights @ likelihood)
    return Mixture(patterns, scales, weights[1:].reshape(len(patterns), len(scales))), unchanged


def log_ratios(precision: np.ndarray, score: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return scales × genes: the log likelihood of one pattern, less that of no effect."""
    whitened, log_determinant = whiten(precision, scales, score[:, None])
    return np.einsum("srmg,srmg->sg", whitened, whitened) / 2 - log_determinant


def _best_weights(likelihood: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Run EM on components × genes, sped up as in SQUAREM (Varadhan and Roland 2008). The first is the null."""
    total, counts = counts.sum() + _NULL_GENES, counts.astype(np.float32)

    def improve(weights: np.ndarray) -> tuple[np.ndarray, float]:
        density = weights.astype(np.float32) @ likelihood
        genes = weights * (likelihood @ (counts / density))
        genes[0] += _NULL_GENES
        return genes / total, np.log(density, dtype=float) @ counts + _NULL_GENES * np.log(weights[0])

    n_components = len(likelihood)
    alive, weights, best = np.arange(n_components), np.full(n_components, 0.5 / (n_components - 1)), -np.inf
    weights[0] = 0.5
    for _ in range(_MAX_ROUNDS):
        once, _ = improve(weights)
        twice, fit = improve(once)
        if fit - best < _TOLERANCE:
            break
        best, step, bend = fit, once - weights, twice - 2 * once + weights
        stride = np.sqrt((step @ step) / max(bend @ bend, 1e-300))
        leap = np.maximum(weights + 2 * stride * step + stride**2 * bend, twice / 10)
        leap, leap_fit = improve(leap / leap.sum())
        weights = leap if leap_fit > fit else twice
        keep = weights * total > 0.01
        if keep.mean() < 0.8:
            alive, weights, likelihood = alive[keep], weights[keep], likelihood[keep]
        weights = np.maximum(weights, 1e-12)
    return np.bincount(alive, weights * (weights * total > 0.1), n_components)


def posterior(estimates: NormalEstimates, mixture: Mixture) -> Posterior:
    """Combine each gene's estimates with the mixture."""
    n_genes, n_studies = estimates.effect.shape
    sums, alone = np.zeros((n_genes, n_studies, 5)), np.zeros(n_genes)
    used = [
        (f, mixture.scales[w > 0], w[w > 0]) for f, w in zip(mixture.patterns, mixture.weights, strict=True) if w.any()
    ]
    log_null = np.log(1 - mixture.weights.sum())
    for genes, evidence in estimates.in_tiles():
        effect, se = estimates.effect[genes], estimates.se[genes] * np.sqrt(np.diag(estimates.noise))
        latent = [evidence.along(pattern) for pattern, _, _ in used]
        logs = [
            log_ratios(*along, scales) + np.log(w)[:, None] for along, (_, scales, w) in zip(latent, used, strict=True)
        ]
        shares = special.softmax(np.vstack([np.full(len(se), log_null), *logs]), axis=0)
        shares[1:] *= shares[1:] > _NEGLIGIBLE
        components = iter(shares[1:] / shares.sum(axis=0))
        for (pattern, scales, _), (precision, score) in zip(used, latent, strict=True):
            for scale, share in zip(scales, components, strict=False):
                members = np.flatnonzero(share)
                mean, sd = _moments(pattern, scale, precision.take(members, axis=2), score[:, members])
                _add_component(mean, sd, effect, se, share, members, sums[genes], alone[genes])
    mean, square, up, down, small = sums.transpose(2, 0, 1)
    # No mixture is sure enough to make an effect exactly zero: what it leaves out goes to the gene's own estimate.
    unshrunk_moments = np.nan_to_num([estimates.effect, estimates.effect**2 + estimates.se**2])
    mean, square = (1 - _NEGLIGIBLE) * np.array([mean, square]) + _NEGLIGIBLE * unshrunk_moments
    return Posterior(
        mean, np.sqrt(np.maximum(square - mean**2, 0)), np.clip(1 - np.maximum(up, down), 0, 1), small, alone
    )


def _moments(pattern: np.ndarray, scale: float, precision: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the effects' posterior means and standard deviations within one component, studies × genes."""
    root, whitened, _ = posterior_root(pattern, scale, precision, score)
    return np.einsum("rkg,rg->kg", root, whitened), np.sqrt(np.einsum("rkg,rkg->kg", root, root))


def posterior_root(
    pattern: np.ndarray, scale: float, precision: np.ndarray, score: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return R and w, so that a gene's effects have the mean R'w and the covariance R'R; and its `log_ratios`."""
    right = np.empty((len(score), len(pattern) + 1, score.shape[1]))
    right[:, 0], right[:, 1:] = score, pattern.T[:, :, None]
    (solved,), (log_determinant,) = whiten(precision, np.array([scale]), right)
    return solved[:, 1:], solved[:, 0], np.sum(solved[:, 0] ** 2, axis=0) / 2 - log_determinant


@kernel
def _add_component(
    mean: np.ndarray,
    sd: np.ndarray,
    effect: np.ndarray,
    se: np.ndarray,
    share: np.ndarray,
    genes: np.ndarray,
    sums: np.ndarray,
    alone: np.ndarray,
) -> None:
    """Add one component's moments and probabilities to those of its genes.

    The more studies there are, the less a few patterns can list all the sets of studies in which genes change. So an
    effect about which the other studies say little may also be zero, whatever the pattern.
    """
    gap_odds = min(0.02 * max(len(mean) - 4, 0), 0.3)
    for member, gene in enumerate(genes):
        top, largest = -1, 0.0
        for study in range(len(mean)):
            if se[gene, study] > 0 and abs(mean[study, member]) > largest:
                top, largest = study, abs(mean[study, member])
        all_small = 1.0 if top >= 0 else 0.0
        for study in range(len(mean)):
            centre, spread, small = mean[study, member], sd[study, member], 1.0
            if not se[gene, study] > 0:
                continue
            if spread > 0:
                weight = share[gene]
                if study != top:
                    # The study's own share of the posterior, and the Bayes factor for zero (Savage-Dickey).
                    data_share = min((spread / se[gene, study]) ** 2, 1 - 1e-4)
                    borrowed = (centre - data_share * effect[gene, study]) / spread
                    log_factor = (
                        borrowed**2 / (1 - data_share) - (centre / spread) ** 2 - math.log(1 - data_share)
                    ) / 2
                    weight /= 1 + gap_odds * data_share**2 * math.exp(min(log_factor, 50.0))
                unit = 1 / (spread * math.sqrt(2))
                up = math.erfc(-centre * unit) / 2
                sums[gene, study, 0] += weight * centre
                sums[gene, study, 1] += weight * (centre**2 + spread**2)
                sums[gene, study, 2] += weight * up
                sums[gene, study, 3] += weight * (1 - up)
                small = (math.erf((SMALL * largest - centre) * unit) + math.erf((SMALL * largest + centre) * unit)) / 2
            if study != top:
                sums[gene, study, 4] += share[gene] * small
                all_small *= small
        alone[gene] += share[gene] * all_small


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
