"""Slopes that differ between individuals, who are then the replicates. Arrays are genes × samples."""

from dataclasses import replace

import numpy as np
from scipy import special

from ..arrays import divide_or_zero, row_codes
from .experiment import Experiment
from .fit import ModeratedFit
from .linear import Basis, Design, Levels, model_tiles, project, rows_of
from .moderation import fit_prior, moderate

# Fewer blocks are batches or chosen conditions, and no sample of individuals.
_MIN_BLOCKS = 4
# The slopes clearly differ if so many genes fail the F test of equal slopes at this level.
_LEVEL, _CLEAR_SHARE = 0.01, 0.025


def allow_for_random_slopes(
    fit: ModeratedFit, values: np.ndarray, weights: np.ndarray | None, experiment: Experiment, *, named: bool
) -> ModeratedFit | None:
    """Take each error from the scatter of the individuals' slopes where that is larger, if they clearly differ.

    The individuals are the donors, or else the blocks, if those are many or the user has `named` them as donors.
    """
    individuals = experiment.blocks if experiment.donors is None else experiment.donors
    if individuals is None or individuals.max() + 1 < (2 if named else _MIN_BLOCKS):
        return None
    se, df = fit.se.copy(), fit.df.copy()
    for number in range(se.shape[1]):
        if between := _between_individuals(values, weights, experiment.only(number), individuals):
            se[:, number], df[:, number] = np.maximum(se[:, number], between[0]), np.minimum(df[:, number], between[1])
    if np.array_equal(se, fit.se, equal_nan=True):
        return None
    before = 1 if fit.inflation is None else fit.inflation
    return replace(fit, se=se, df=df, inflation=before * se / fit.se)


def _between_individuals(
    values: np.ndarray, weights: np.ndarray | None, experiment: Experiment, individuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the moderated sandwich error of the slope within individuals, and its degrees of freedom."""
    if experiment.blocks is not None and row_codes(experiment.blocks, individuals).max() == individuals.max():
        experiment = replace(experiment, blocks=None)
    design, levels = experiment.with_blocks_as_columns(individuals).design(), Levels(individuals)
    variance, slope_df, pval, unscaled_se = np.full((4, len(values)), np.nan)
    multiples = _leverage_per_share(design, levels)
    if multiples is None:
        return None
    for genes in model_tiles(values, design.regression):
        part = project(values[genes], design, rows_of(weights, genes))
        # Each individual's part in the slope's variance, and how far its own slope pulls the common one.
        parts = levels.sums(divide_or_zero(part.contrast**2, part.weights))
        pulls = levels.sums(part.contrast * part.residuals) ** 2
        shares = divide_or_zero(parts, parts.sum(axis=1, keepdims=True))
        leverages = np.minimum(shares * multiples, 1)
        n_slopes = ((shares > 1e-9).sum(axis=1) - leverages.sum(axis=1)).round(6)
        squares, df_within = divide_or_zero(pulls, parts * (shares > 1e-9)).sum(axis=1), part.df - n_slopes
        within = divide_or_zero(np.sum(part.weights * part.residuals**2, axis=1) - squares, df_within)
        usable = (n_slopes > 0) & (within > 0) & (part.unscaled_se > 0)
        ratio = divide_or_zero(squares, n_slopes * within)
        pval[genes] = np.where(usable, special.fdtrc(np.maximum(n_slopes, 1), np.maximum(df_within, 1), ratio), np.nan)
        sandwich = divide_or_zero(divide_or_zero(pulls, (1 - leverages).round(9)).sum(axis=1), parts.sum(axis=1))
        variance[genes], unscaled_se[genes] = np.where(usable, sandwich, np.nan), part.unscaled_se
        n_effective = divide_or_zero(1, np.sum(shares**2, axis=1))
        slope_df[genes] = np.where(usable, np.maximum(n_effective - leverages.sum(axis=1), 0.5), 0)
    expected = _CLEAR_SHARE * np.count_nonzero(~np.isnan(pval))
    if np.count_nonzero(pval < _LEVEL) <= expected + 2 * np.sqrt(expected):
        return None
    variance, df = moderate(variance, slope_df, fit_prior(variance, slope_df))
    return np.where(slope_df > 0, np.sqrt(variance) * unscaled_se, 0), np.where(slope_df > 0, df, np.inf)


def _leverage_per_share(design: Design, individuals: Levels) -> np.ndarray | None:
    """Say how far the model follows each individual's slope, as a multiple of its share in the contrast.

    That is 1 for a common slope, and 2 for the difference of two arms. `None` is for a contrast between individuals.
    """
    basis = Basis(design.regression)
    if np.isnan(basis.unscaled_se[0, 0]):
        return None
    contrast = basis.standardised_coefficients()[0]
    followed = np.sum(individuals.sums(basis.directions[0] * contrast) ** 2, axis=0)
    return np.maximum(divide_or_zero(followed, individuals.sums(contrast**2) ** 2), 1)
