"""The signature score: project each sample on gene weights, and test the scores with the study's own design.

The samples are the unit of evidence, so the test holds under any co-expression. The weights must not depend on the
contrast that is tested: they are a gene set, or the effects in other samples.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .arrays import divide_or_zero
from .model.linear import Design, project
from .model.moderation import fit_prior, moderate
from .parallel import tiles
from .tails import two_sided

# Signatures differ in kind more than genes do, so the others count as at most so many degrees of freedom.
_MOST_BORROWED = 4


@dataclass(frozen=True)
class SignatureTest:
    """One value per signature; NaN for one that has no usable gene."""

    effect: np.ndarray
    """The study's effect on the score. It is positive if the genes go the way of their weights."""
    se: np.ndarray
    """From the samples, and from which genes happen to change."""
    df: np.ndarray
    pval: np.ndarray
    """Two-sided."""
    scores: np.ndarray
    """Signatures × samples, free of blocks and covariates."""


def signature_test(
    values: np.ndarray,
    design: Design,
    gene_weights: np.ndarray | sparse.csr_array,
    sample_weights: np.ndarray | None = None,
    *,
    borrow: bool = False,
) -> SignatureTest:
    """Test whether a study moves along each signature, more than its genes at large do.

    `values` are logs, genes × samples, and may be missing. `gene_weights` are signatures × genes, and apply to
    standardised genes. `sample_weights` has one precision per sample. With `borrow`, the signatures are a collection of
    the same kind, whose variances moderate each other.
    """
    standardised = standardise(values, design, sample_weights)
    usable = standardised.any(axis=1)
    standardised, gene_weights = standardised[usable], gene_weights[:, np.flatnonzero(usable)]
    standardised -= standardised.sum(axis=0) / max(len(standardised), 1)
    scores = gene_weights @ standardised

    weights = np.ones((1, values.shape[1])) if sample_weights is None else sample_weights[None]
    effect, by_samples, df = _contrast_of_scores(scores, design, weights)
    if borrow:
        residuals = project(scores, design, weights).residuals * np.sqrt(weights)
        scale = abs(gene_weights).sum(axis=1) ** 2
        relative, df = _moderated(divide_or_zero(by_samples, scale), df, residuals)
        by_samples = relative * scale
    genes = project(standardised, design, weights)
    noise = genes.unscaled_se**2 * divide_or_zero(np.vecdot(genes.residuals, weights * genes.residuals), genes.df)
    by_genes = chance_variance(gene_weights, genes.effect, noise)

    by_samples = np.where(by_samples + by_genes > 0, by_samples, np.nan)
    se = np.sqrt(by_samples + by_genes)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Satterthwaite's df; the genes' part is as good as known. The samples must still be convinced on their own.
        joint_df = df * (se**2 / by_samples) ** 2
        pval = np.maximum(two_sided(effect / se, joint_df), two_sided(effect / np.sqrt(by_samples), df))
    return SignatureTest(np.where(np.isnan(se), np.nan, effect), se, joint_df, pval, scores)


def standardise(values: np.ndarray, design: Design, sample_weights: np.ndarray | None = None) -> np.ndarray:
    """Remove blocks and covariates from each gene, and scale what is left. Missing values become 0.

    The scale includes the effect. So it is the same under any labels, which keeps the scores' t test exact, and no
    single gene can carry a score.
    """
    residuals, squares, df = np.empty(values.shape), np.empty(len(values)), np.empty(len(values))
    weights = None if sample_weights is None else sample_weights[None]
    for genes in tiles(*values.shape):
        fit = project(values[genes], design, weights)
        residuals[genes] = fit.null_residuals * np.isfinite(fit.unscaled_se)[:, None]
        squares[genes], df[genes] = np.vecdot(residuals[genes], fit.weights * residuals[genes]), fit.df + 1
    variance = divide_or_zero(squares, df)
    variance, _ = moderate(variance, df, fit_prior(variance, df))
    return divide_or_zero(residuals, np.sqrt(variance)[:, None])


def chance_variance(gene_weights: np.ndarray | sparse.csr_array, effects: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the variance of weighted sums of the true effects, if the weights have nothing to do with them.

    `effects` are centred estimates, and `noise` is their variance. The true effects' spread is that of all genes, or
    that of a signature's own genes around their trend if it is larger.
    """
    n_genes, squared = max(len(effects), 1), gene_weights * gene_weights
    total = squared.sum(axis=1)
    overall = (total - gene_weights.sum(axis=1) ** 2 / n_genes) * np.sum(effects**2 - noise) / n_genes
    slope = divide_or_zero(gene_weights @ effects, total)
    around_trend = (
        squared @ (effects**2 - noise)
        - 2 * slope * ((squared * gene_weights) @ effects)
        + slope**2 * (squared * squared).sum(axis=1)
    )
    return np.maximum(np.maximum(overall, around_trend), 0)


def _moderated(variance: np.ndarray, df: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moderate the scores' variances with caution, which lets three or four replicates find a set.

    Scores that move together have little to tell each other. A score that is noisier than most borrows less, since it
    is the co-expressed sets whose variance must not be pulled down.
    """
    usable = (variance > 0) & residuals.any(axis=1)
    n_scores, residual_df = usable.sum(), df[usable].max(initial=0)
    if n_scores < 2 or residual_df <= 1:
        return variance, df
    unit = residuals[usable] / np.linalg.norm(residuals[usable], axis=1, keepdims=True)
    squared_cosine = (np.sum((unit.T @ unit) ** 2) - n_scores) / (n_scores * (n_scores - 1))
    redundancy = np.clip((squared_cosine * residual_df - 1) / (residual_df - 1), 0, 1)
    n_independent = n_scores / (1 + (n_scores - 1) * redundancy)
    prior = fit_prior(np.where(usable, variance, 0), df)
    # Two replicates cannot show which sets are co-expressed, so the others never outweigh a set's samples.
    borrowed = min(prior.df, _MOST_BORROWED, residual_df * min((n_independent - 1) / 2, 1))
    borrowed = usable * borrowed * prior.variance / np.fmax(variance, prior.variance)
    return (df * variance + borrowed * prior.variance) / (df + borrowed), df + borrowed


def _contrast_of_scores(
    scores: np.ndarray, design: Design, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the effect, its variance and the df. The variance grows if the samples that count most are noisier."""
    fit = project(scores, design, weights)
    df = np.where(fit.df > 0, fit.df, np.nan)
    pooled = fit.unscaled_se**2 * np.vecdot(fit.residuals, weights * fit.residuals) / df
    # The share of each sample's variance that stays in its residual: one minus its leverage.
    kept = np.diagonal(project(np.eye(scores.shape[1]), design, weights).residuals)
    shares = divide_or_zero(fit.contrast[0] ** 2, np.where(kept > 1e-8, kept, 0))
    excess = np.maximum(fit.residuals**2 @ shares - pooled, 0)
    excess_df = divide_or_zero(np.sum(shares * kept) ** 2, np.sum(shares**2 * kept)) or np.inf
    # Satterthwaite's rule, for two estimates that come from the same residuals.
    excess_share = divide_or_zero(excess, pooled + excess)
    return fit.effect, pooled + excess, 1 / ((1 - excess_share) / df + excess_share / np.minimum(excess_df, df))
