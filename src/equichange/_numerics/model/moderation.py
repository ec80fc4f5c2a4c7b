"""Empirical Bayes moderation of the genes' variances (Smyth 2004), with an optional trend (Law et al. 2014)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from .linear import LinearFit

# Tiny variances would dominate the moments of the logs, so they count as this share of the median.
_VARIANCE_FLOOR = 1e-5


@dataclass(frozen=True)
class Prior:
    """The scaled inverse chi-squared distribution of the true variances."""

    variance: np.ndarray
    """One value per gene."""
    df: float
    """Infinite when the variances differ no more than sampling explains."""


def log_variance_moments(df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the variance of log(χ²/df)."""
    distinct, position = np.unique(df / 2, return_inverse=True)
    position = position.reshape(df.shape)
    return (special.digamma(distinct) - np.log(distinct))[position], special.polygamma(1, distinct)[position]


def variance_floor(variance: np.ndarray) -> float:
    """Return the least that a positive variance counts as when the prior is estimated."""
    positive = variance[variance > 0]
    return _VARIANCE_FLOOR * float(np.median(positive)) if len(positive) else 0.0


def prior_from_moments(
    excess: np.ndarray, log_level: np.ndarray, mean: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the prior's df and variance from the log variances' spread beyond sampling, and their unbiased mean.

    Without such spread, the variance is the plain `mean` of the variances, if that is given.
    """
    df, log_offset = np.full(len(excess), np.inf), np.zeros(len(excess))
    finite = excess > 1e-12
    df[finite] = 2 * _inverse_trigamma(excess[finite])
    log_offset[finite] = log_variance_moments(df[finite])[0]
    variance = np.exp(log_level + log_offset)
    return df, variance if mean is None else np.where(finite, variance, mean)


def fit_prior(variance: np.ndarray, df: np.ndarray, trends: Sequence[np.ndarray] = ()) -> Prior:
    """Match the moments of the log variances, which may follow `trends`. Genes without variance say nothing."""
    usable = variance > 0
    if usable.sum() < 2:
        return Prior(np.full(len(variance), variance[usable].sum()), 0.0)
    floored = np.maximum(variance[usable], variance_floor(variance))
    bias, sampling_variance = log_variance_moments(df[usable])
    logs = np.log(floored) - bias

    basis = np.hstack([np.ones((len(variance), 1)), *(_spline(trend, usable) for trend in trends)])
    coefficients, _, rank, _ = np.linalg.lstsq(basis[usable], logs)
    log_level = basis @ coefficients
    spread = np.sum((logs - log_level[usable]) ** 2) / max(len(logs) - rank, 1)
    mean = np.array([floored.mean()]) if basis.shape[1] == 1 else None
    (prior_df,), prior_variance = prior_from_moments(np.array([spread - sampling_variance.mean()]), log_level, mean)
    return Prior(prior_variance, float(prior_df))


def moderate(variance: np.ndarray, df: np.ndarray, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior variances and their degrees of freedom, which all the data together cap."""
    gene_share = df / np.where(df > 0, df + prior.df, 1)
    posterior = gene_share * np.nan_to_num(variance) + (1 - gene_share) * prior.variance
    return posterior, np.minimum(df + prior.df, df.sum())


def moderated(fit: LinearFit, trends: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return a fit's posterior variances and their degrees of freedom, both kept above 0."""
    variance, df = moderate(fit.variance, fit.df, fit_prior(fit.variance, fit.df, trends))
    return np.maximum(variance, np.finfo(float).tiny), np.maximum(df, 1e-9)


def _inverse_trigamma(target: np.ndarray) -> np.ndarray:
    """Newton's method on 1/trigamma, which is nearly linear (Smyth 2004, appendix)."""
    root = 0.5 + 1 / target
    for _ in range(50):
        trigamma = special.polygamma(1, root)
        step = trigamma * (1 - trigamma / target) / special.polygamma(2, root)
        root = root + step
        if np.all(np.abs(step) < 1e-10 * root):
            break
    return root


def _spline(level: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Build a natural cubic spline with knots at quantiles: three columns beside the intercept, or fewer."""
    known = level[usable]
    n_columns = min(1 + sum(len(known) >= needed for needed in (3, 6, 30)), len(np.unique(known)))
    if n_columns < 2 or np.ptp(known) < 1e-9:
        return np.ones((len(level), 0))
    x = (level - known.min()) / np.ptp(known)
    knots = np.unique(np.quantile(x[usable], np.linspace(0, 1, n_columns)))
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    bends = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([x, bends[:, :-1] - bends[:, -1:]])
