"""What the studies together tell about their noise. Arrays are genes × studies, NaN where not tested."""

import numpy as np
from scipy import special

from ...._numerics.arrays import divide_or_zero
from .mixture import MANY_DF, NormalEstimates

# How rare a width of the z scores may be and still be put down to chance: if they are flat-topped, and if peaked.
_SHAPES, _RARITIES = (0.96, 1.03), (0.001, 0.15)
_MIN_VARIANCE, _MIN_EIGENVALUE = 0.6, 0.05
_ROUNDS = 6


def quiet_covariance(estimates: NormalEstimates, counts: np.ndarray) -> np.ndarray:
    """Estimate the covariance of the z scores' noise from the genes near zero, starting from the nominal one.

    Weights that fall with a gene's χ² distance narrow a normal distribution by a known factor, and leave out changes.
    """
    fall, noise = len(estimates.noise) ** -0.5, estimates.noise
    for _ in range(_ROUNDS):
        distance = NormalEstimates(estimates.effect, estimates.se, noise).distance()
        # Relative to the average weight of an unchanged gene, which depends on how many studies tested it.
        weights = np.exp(-fall * distance / 2) * (1 + fall) ** (np.sum(~np.isnan(estimates.effect), axis=1) / 2)
        noise = weighted_covariance(estimates, counts * weights, 1 + fall)
    return noise


def weighted_covariance(estimates: NormalEstimates, weights: np.ndarray, widening: float = 1) -> np.ndarray:
    """Average the products of the z scores. Where few genes count, the estimates' present covariance stays."""
    z, known = np.nan_to_num(estimates.effect / estimates.se), ~np.isnan(estimates.effect)
    prior_genes = 20 + 2 * len(estimates.noise)
    products = widening * (z.T * weights) @ z + prior_genes * estimates.noise
    return positive_definite(products / ((known.T * weights) @ known + prior_genes))


def plausible_excess(z: np.ndarray, coexpressed: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return how much variance chance can add to each study's z scores. `coexpressed` is NaN for a table.

    That variance is about χ²/m, where m is one over the genes' mean squared correlation. The few residuals of a small
    study can miss a factor, so it gets at least the studies' average, and an allowance. A table gets what is usual
    in real data with its degrees of freedom.

    A factor that happens to line up with the labels moves its genes by similar amounts, which flattens the top of the
    z scores' distribution. True effects make it peaked, and then chance gets less benefit of the doubt.
    """
    lower, upper = np.nanquantile(np.abs(z), [0.25, 0.75], axis=0) / special.ndtri([[0.625], [0.875]])
    rarity = np.exp(np.interp(divide_or_zero(upper, lower), _SHAPES, np.log(_RARITIES)))
    measured = coexpressed[~np.isnan(coexpressed)]
    redundancy = np.maximum(coexpressed, measured.sum() / max(len(measured), 1)) * (1 + 12 / df) + 0.1 / df
    n_independent = np.where(np.isnan(redundancy), np.clip(df**2 / 16, 4, 30), 1 / np.maximum(redundancy, 0.005))
    return special.chdtri(n_independent, rarity) / n_independent - 1


def plausible(noise: np.ndarray, nominal: np.ndarray, excess: np.ndarray, *, known: bool) -> np.ndarray:
    """Bound a learnt covariance. `known` says that the `nominal` one holds all that the studies share.

    Where most genes change, the quiet ones change too. The further a study's variance lies beyond what noise can do,
    the less it says about the noise, and the closer the study stays to the nominal covariance.
    """
    trust = _trust(np.diag(noise) - 1, excess)
    noise = nominal + np.outer(trust, trust) * (noise - nominal)
    noise = _plausible_together(noise, nominal, excess) if known else noise
    lift = np.sqrt(np.maximum(_MIN_VARIANCE / np.diag(noise), 1))
    return positive_definite(np.outer(lift, lift) * noise)


def _trust(surplus: np.ndarray, excess: np.ndarray) -> np.ndarray:
    return (excess / np.maximum(surplus, excess)) ** 2


def _plausible_together(noise: np.ndarray, nominal: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Bound the variance of the studies' sum in the same way. Effects that all share show most there."""
    surplus = noise.sum() / nominal.sum() - 1
    kept = surplus * _trust(surplus, excess.mean()) ** 2
    along = noise.sum(axis=0)
    return noise - np.outer(along, along) / noise.sum() * (1 - (1 + kept) / (1 + surplus))


def positive_definite(covariance: np.ndarray) -> np.ndarray:
    """Leave some noise in every direction, also where one study is a combination of others."""
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.maximum(values, _MIN_EIGENVALUE) @ vectors.T


def common_df(noise: np.ndarray, df: np.ndarray) -> float:
    """Return the degrees of freedom of the error that a gene's variances have in common, from those of the studies.

    A control that happens to be quiet makes every standard error too small at once.
    """
    scale = np.diag(noise) * np.sqrt(np.minimum(df, MANY_DF))
    shared = np.mean(noise**2 / np.outer(scale, scale), where=~np.eye(len(noise), dtype=bool))
    return 1 / max(shared, 1 / MANY_DF)
