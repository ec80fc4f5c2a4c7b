"""Borrow variances: a gene that is noisy in the other studies is likely to be noisy in this one."""

from dataclasses import dataclass

import numpy as np
import scipy

from ...._numerics.arrays import divide_or_zero
from ...._numerics.fdr import benjamini_hochberg
from ...._numerics.model.linear import Levels
from ...._numerics.model.moderation import Prior, fit_prior, log_variance_moments, moderate, prior_from_moments
from ...._numerics.parallel import tiles
from ...._numerics.resample.engine import Model
from ...._numerics.tails import two_sided

# Beyond these degrees of freedom, a better variance changes nothing.
_ENOUGH_DF = 60
# The most that other studies may explain of what a table leaves uncertain about its log variances.
_MAX_EXPLAINED = 0.75
# A t distribution with so few df gives changed genes little say in a fit of the scale.
_ROBUST_DF = 3
_MIN_GENES = 200
# The false discovery rate of the genes that change beyond doubt.
BEYOND_DOUBT = 0.01
# The most that other studies may raise such a gene's standard error.
_MAX_RAISE = 1.5


@dataclass(frozen=True)
class Residuals:
    """What a fit leaves of every gene, in units of its prior standard deviation; 0 where not tested."""

    variance: np.ndarray
    df: np.ndarray
    prior_df: float
    individuals: np.ndarray
    """Sorted codes that mean the same in every study."""
    values: np.ndarray
    """Genes × individuals."""
    coexpression: float
    """The mean squared correlation of two genes; NaN if the residuals are too few."""


def residuals_of(model: Model, genes: np.ndarray, n_genes: int, individuals: np.ndarray) -> Residuals:
    """Summarise the residuals of a model, whose rows are some `genes` and whose columns belong to `individuals`."""
    scaled, df = np.empty(model.values.shape), np.empty(len(genes))
    for rows in tiles(len(genes), model.values.shape[1]):
        fit = model.project(rows)
        scaled[rows] = divide_or_zero(np.sqrt(fit.weights) * fit.residuals, np.sqrt(model.prior.variance[rows, None]))
        df[rows] = fit.df
    variance = divide_or_zero(np.vecdot(scaled, scaled), df)
    moderated, _ = moderate(variance, df, Prior(np.ones(len(df)), model.prior.df))
    standardised = divide_or_zero(scaled, np.sqrt(moderated)[:, None])

    # The two samples of a pair have opposite residuals, which add up once each has the sign of its side.
    sides = np.where(model.design.effect > model.design.effect.mean(), 1, -1)
    distinct, codes = np.unique(individuals, return_inverse=True)
    summary = Residuals(
        np.zeros(n_genes),
        np.zeros(n_genes),
        model.prior.df,
        distinct,
        np.zeros((n_genes, len(distinct)), np.float32),
        _coexpression(standardised.T @ standardised, float(np.median(df))),
    )
    summary.variance[genes], summary.df[genes] = variance, df
    summary.values[genes] = Levels(codes).sums(scaled * sides)
    return summary


def _coexpression(gram: np.ndarray, df: float) -> float:
    """Co-expression shows as unequal eigenvalues of the samples' products over the genes."""
    if df < 2 or not gram.any():
        return np.nan
    return (np.sum(gram**2) * df**2 / np.trace(gram) ** 2 - df) / ((df - 1) * (df + 2))


def borrowed_se(log_fc: np.ndarray, se: np.ndarray, df: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Apply a factor to one study's standard errors, within a bound where it shows a change beyond doubt.

    A gene can be far noisier in one study than in another, which must not undo the other's clear result. Some
    raise must stay: a study that a noise factor fools is as sure of its genes, and those are noisy everywhere.
    """
    sure = benjamini_hochberg(two_sided(log_fc / se, df)) < BEYOND_DOUBT
    return se * np.where(sure, np.minimum(factor, _MAX_RAISE), factor)


def from_samples(study: Residuals, others: list[Residuals], df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Moderate again, with the others' variances as a covariate. Return a factor for the standard errors, and df."""
    if np.median(df[study.df > 0] if study.df.any() else np.inf) > _ENOUGH_DF:
        return np.ones(len(df)), df
    logs, helping_df = np.zeros((2, len(df)))
    for other in others:
        squares, other_df = _unshared_squares(study, other)
        logs += other_df * np.log((squares + 1) / (other_df + 1))
        helping_df += other_df
    factor, df, genes = np.ones(len(df)), df.copy(), study.df > 0
    if genes.sum() < _MIN_GENES or not helping_df[genes].any():
        return factor, df
    variance, residual_df = study.variance[genes], study.df[genes]
    prior = fit_prior(variance, residual_df, [divide_or_zero(logs, helping_df)[genes]])
    prior = Prior(prior.variance, min(prior.df, study.prior_df + helping_df.max()))
    before, df_before = moderate(variance, residual_df, Prior(np.ones(len(variance)), study.prior_df))
    after, df_after = moderate(variance, residual_df, prior)
    factor[genes] = np.sqrt(after / before)
    # Whatever else lowered the study's df, such as uneven groups, still does.
    df[genes] = 1 / (np.maximum(1 / df[genes] - 1 / df_before, 0) + 1 / df_after)
    return factor, df


def _unshared_squares(study: Residuals, other: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """Return the other study's sums of squares and df, less what lies along our residuals of the same individuals."""
    squares = other.variance * other.df
    _, ours, theirs = np.intersect1d(study.individuals, other.individuals, return_indices=True)
    if not len(ours):
        return squares, other.df
    a, b = study.values[:, ours], other.values[:, theirs]
    kept = 1 - divide_or_zero(np.vecdot(a, b) ** 2, np.vecdot(a, a) * np.vecdot(other.values, other.values))
    df = np.maximum(other.df - (study.df > 0), 0)
    return squares * np.maximum(kept, 0) * (df > 0), df


def from_tables(log_fc: np.ndarray, se: np.ndarray, df: np.ndarray, study: int) -> tuple[np.ndarray, np.ndarray]:
    """Do the same without samples, from genes × studies.

    The study's t statistics are too wide where the others' standard errors are larger than its own suggests. The slope
    of that trend says how much of the variances' uncertainty the others explain.
    """
    known = ~np.isnan(se)
    factor, new_df, genes = np.ones(len(se)), df[:, study].copy(), known[:, study]
    typical_df = np.median(new_df[genes], keepdims=True)
    if genes.sum() < _MIN_GENES or typical_df[0] > _ENOUGH_DF:
        return factor, new_df
    logs = 2 * np.log(se[genes])
    logs = np.nan_to_num(logs - divide_or_zero(np.nansum(logs, axis=0), known[genes].sum(axis=0)))
    study_logs, n_others = logs[:, study], known[genes].sum(axis=1) - 1
    hint = divide_or_zero(logs.sum(axis=1) - study_logs, n_others)
    hint = np.where(n_others > 0, hint - study_logs * divide_or_zero(hint @ study_logs, study_logs @ study_logs), 0)
    if hint.var() < 1e-6:
        return factor, new_df

    ranks = 2 * scipy.stats.rankdata(logs.sum(axis=1) / (n_others + 1)) / len(hint) - 1
    bends = np.polynomial.legendre.legvander(ranks, 3)[:, 2:]
    basis, squares = np.column_stack([np.ones(len(hint)), hint, bends]), (log_fc / se)[genes, study] ** 2
    coefficients, gain = np.zeros(4), np.linalg.pinv(basis) * (_ROBUST_DF + 3) / _ROBUST_DF
    for _ in range(8):  # Fisher scoring
        scaled = squares * np.exp(-basis @ coefficients)
        coefficients += gain @ ((_ROBUST_DF + 1) * scaled / (_ROBUST_DF + scaled) - 1)
    bias, uncertainty = log_variance_moments(typical_df)
    slope = np.clip(coefficients[1], 0, np.sqrt(_MAX_EXPLAINED * uncertainty[0] / hint.var()))
    better_df, level = prior_from_moments(uncertainty - slope**2 * hint.var(), -bias, None)
    # A prior that misfits the variances leaves the statistics too wide in one range of them, and too narrow in another.
    bend = np.clip(bends @ coefficients[2:], -np.sqrt(uncertainty), np.sqrt(uncertainty)) / (1 + _MIN_GENES / len(hint))
    factor[genes] = np.where(n_others > 0, np.sqrt(level * np.exp(slope * hint + bend)), 1)
    new_df[genes] += (better_df - typical_df) * (n_others > 0)
    return factor, new_df
