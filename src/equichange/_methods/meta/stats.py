"""Random-effects meta-analysis. Arrays are genes × studies, NaN where not tested."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..._numerics.arrays import divide_or_zero
from ..._numerics.model.linear import Design, fit_linear
from ..._numerics.parallel import tiles
from ..._numerics.tails import critical_value, normal_se, two_sided

_MAX_STEPS, _TOLERANCE = 200, 1e-7
# At this level and above, a gene's test holds whatever the other genes do.
_LEVEL = 0.05
_GENES_PER_BAND, _MAX_BANDS, _N_TAUS, _EM_ROUNDS = 300, 4, 14, 100


@dataclass(frozen=True)
class Pooled:
    """One value per gene."""

    effect: np.ndarray
    se: np.ndarray
    ci_low: np.ndarray
    ci_high: np.ndarray
    pval: np.ndarray
    tau2: np.ndarray
    i2: np.ndarray
    pval_heterogeneity: np.ndarray


def pool(
    effects: np.ndarray, se: np.ndarray, df: np.ndarray, correlation: np.ndarray, allowed: np.ndarray, alpha: float
) -> Pooled:
    """Pool genes that at least two studies tested.

    `correlation` is that of the studies' noise as far as it is known, and `allowed` is what the test allows for.
    The test and the interval are those of Hartung and Knapp (2001), never narrower than the standard error allows
    (Knapp and Hartung 2003). Uneven weights lower the degrees of freedom: a study that outweighs the rest hides how
    much the studies differ.
    """
    known = ~np.isnan(effects + se)
    variance, normal_variance = np.where(known, [se**2, normal_se(effects, se, df) ** 2], np.inf)
    effects, n_spare = np.where(known, effects, 0), known.sum(axis=1) - 1
    tau2 = np.concatenate([reml(effects[genes], variance[genes]) for genes in tiles(*effects.shape)])
    weights = 1 / (variance + tau2[:, None])
    total, mean, scatter = _weighted_fit(effects, weights)

    # Noise that the studies share moves the mean, and does not show in their scatter.
    shares = weights / total[:, None]
    known_shared = _shared_variance(shares, variance, correlation)
    shared, concentration = (
        np.maximum(_shared_variance(shares, variance, allowed), known_shared),
        np.vecdot(shares, shares),
    )
    error = np.sqrt(
        np.maximum(1 / total + shared, scatter / n_spare / total + divide_or_zero(shared, 1 - concentration))
    )
    test_df = _test_df(shares)
    half, pval = critical_value(alpha, test_df) * error, two_sided(mean / error, test_df)

    precision, _, q = _weighted_fit(effects, 1 / variance)
    typical = divide_or_zero(n_spare * precision, precision**2 - np.sum(variance**-2, axis=1))
    if len(pval) >= _GENES_PER_BAND:
        # Heterogeneity hides shared noise from the quiet genes, so what is known of it must count in full.
        pval = _sharpened(pval, _pvalues_by_prior(effects, normal_variance, np.maximum(allowed, correlation)))
    return Pooled(
        effect=mean,
        se=np.sqrt(1 / total + known_shared),
        ci_low=mean - half,
        ci_high=mean + half,
        pval=pval,
        tau2=tau2,
        i2=100 * divide_or_zero(tau2, tau2 + typical),
        pval_heterogeneity=special.chdtrc(n_spare, q),
    )


def _test_df(shares: np.ndarray) -> np.ndarray:
    n_studies = np.count_nonzero(shares, axis=-1)
    return np.maximum((n_studies - 1) / np.sqrt(n_studies * np.vecdot(shares, shares)), 1)


def interval_pvalue(effect: float, ci_high: float, shares: np.ndarray, alpha: float) -> float:
    """Return the p-value of one gene by itself, which goes with its interval. `shares` are the studies' weights."""
    df = _test_df(shares[None])
    return float(two_sided(effect / (ci_high - effect) * critical_value(alpha, df), df)[0])


def _sharpened(pvalues: np.ndarray, by_prior: np.ndarray) -> np.ndarray:
    """Keep each gene's own verdict at the usual level, and let the prior say how far below it the gene lies.

    With a few degrees of freedom, no p-value is small enough for a list of thousands of genes. An error rate of a list
    is an average over genes, so there the distribution of their heterogeneity may stand in for each one's own.
    """
    below_level = np.clip(by_prior, np.finfo(float).tiny, np.maximum(pvalues, 0.98 * _LEVEL))
    return np.where(pvalues < _LEVEL, below_level, pvalues)


def _pvalues_by_prior(effects: np.ndarray, variance: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Average the normal test over the heterogeneity, with a prior learnt from genes of similar precision."""
    known = np.isfinite(variance)
    typical = np.sqrt(known.sum(axis=1) / np.sum(1 / variance, axis=1))
    n_bands = min(len(effects) // _GENES_PER_BAND, _MAX_BANDS)
    band = np.searchsorted(np.quantile(typical, np.arange(1, n_bands) / n_bands), typical)
    unshared = 1 - np.clip(np.mean(correlation, where=~np.eye(len(correlation), dtype=bool)), 0, 0.9)
    pvalues = np.empty(len(effects))
    for genes in (band == number for number in np.unique(band)):
        band_effects, band_variance, lowest = effects[genes], variance[genes], np.median(typical[genes]) / 4
        taus = np.geomspace(lowest, max(2 * np.abs(band_effects).max(), 16 * lowest), _N_TAUS)
        logs, z = np.empty((2, _N_TAUS, len(band_effects)))
        for level, tau in enumerate(taus):
            logs[level] = -_deviance(band_effects, unshared * band_variance + tau**2) / 2
            weights = 1 / (band_variance + tau**2)
            total, mean, _ = _weighted_fit(band_effects, weights)
            shared = _shared_variance(weights / total[:, None], band_variance, correlation)
            z[level] = mean / np.sqrt(1 / total + shared)
        likelihood, prior = np.exp(logs - logs.max(axis=0)), np.ones(_N_TAUS)
        for _ in range(_EM_ROUNDS):  # Half a gene at every level keeps the tail from ending at the largest one seen.
            prior = prior * (likelihood @ (1 / (prior @ likelihood))) + 0.5
        tails = [prior @ (likelihood * special.ndtr(sign * z)) for sign in (1, -1)]
        pvalues[genes] = 2 * np.minimum(*tails) / (prior @ likelihood)
    return pvalues


def _shared_variance(shares: np.ndarray, variance: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Return what the studies' correlation adds to the variance of a weighted mean."""
    parts = shares * np.sqrt(np.where(shares > 0, variance, 0))
    return np.maximum(np.vecdot(parts @ (correlation - np.diag(np.diag(correlation))), parts), 0)


def reml(effects: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Estimate the variance between studies by restricted maximum likelihood. Missing variances are infinite.

    Fisher scoring starts from Hedges' unweighted estimate. The likelihood can have a second peak at zero.
    """
    known = np.isfinite(variance)
    n_studies, _, scatter = _weighted_fit(effects, known * 1.0)
    tau2 = np.maximum(scatter / (n_studies - 1) - np.mean(variance, axis=1, where=known), 0)
    moving, last_step, damping = np.arange(len(tau2)), np.zeros(len(tau2)), np.ones(len(tau2))
    for _ in range(_MAX_STEPS):
        weights = 1 / (variance[moving] + tau2[moving, None])
        total, mean, _ = _weighted_fit(effects[moving], weights)
        squared = weights * weights
        second, third = squared.sum(axis=1) / total, np.vecdot(squared, weights) / total
        score = np.vecdot(squared, (effects[moving] - mean[:, None]) ** 2) - total + second
        step = divide_or_zero(score, second * total - 2 * third + second**2)
        damping[moving] /= np.where(step * last_step[moving] < -0.5 * last_step[moving] ** 2, 2, 1)
        step = np.maximum(step * damping[moving], -tau2[moving] * np.where(tau2[moving] * total > 1e-3, 0.75, 1))
        tau2[moving] += step
        last_step[moving] = step
        moving = moving[np.abs(step) * total > _TOLERANCE]
        if not len(moving):
            break
    return np.where(_deviance(effects, variance) < _deviance(effects, variance + tau2[:, None]), 0, tau2)


def disagreement(effects: np.ndarray, se: np.ndarray) -> float:
    """Add up Cochran's Q over the genes."""
    known = ~np.isnan(effects + se)
    genes = known.any(axis=1)
    return _weighted_fit(np.where(known, effects, 0)[genes], np.where(known, se**-2, 0)[genes])[2].sum()


def _weighted_fit(effects: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the total weight, the mean, and the sum of squares around it."""
    total = weights.sum(axis=1)
    mean = np.vecdot(weights, effects) / total
    return total, mean, np.vecdot(weights, (effects - mean[:, None]) ** 2)


def _deviance(effects: np.ndarray, variance: np.ndarray) -> np.ndarray:
    total, _, scatter = _weighted_fit(effects, 1 / variance)
    return np.sum(np.log(variance), axis=1, where=np.isfinite(variance)) + np.log(total) + scatter


def hedges_g(values: np.ndarray, design: Design, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's effect in standard deviations, without its small-sample bias, and its standard error.

    Pairs keep their precision, but the standard deviation is that between individuals, as in a study without pairs.
    """
    fit = spread = fit_linear(values, design, weights)
    if design.paired:
        spread = fit_linear(values, Design(design.effect, design.covariates, np.zeros(values.shape[1], int)), weights)
    df = np.where((spread.df > 1) & (spread.variance > 0), spread.df, np.nan)
    unbiased = np.exp(special.gammaln(df / 2) - special.gammaln((df - 1) / 2)) / np.sqrt(df / 2)
    g = unbiased * divide_or_zero(fit.effect, np.sqrt(spread.variance))
    sampling = fit.unscaled_se**2 * divide_or_zero(fit.variance, spread.variance)
    return g, np.sqrt(sampling + g**2 / (2 * np.sum(~np.isnan(values), axis=1)))


def pooled_without_strongest(scores: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Pool z scores, sets × studies, by Stouffer's sum, and leave out the study that helps most.

    So no set is called for a single study's sake. `correlation` is that of the studies' noise.
    """
    known, scores = ~np.isnan(scores), np.nan_to_num(scores)
    correlation = np.maximum(correlation, np.eye(len(correlation)))
    with_others, total = known @ correlation, scores.sum(axis=1, keepdims=True)
    variance = np.vecdot(with_others, known)[:, None] - known * (2 * with_others - 1)
    weakest = np.min(divide_or_zero(np.sign(total) * (total - scores), np.sqrt(np.abs(variance))), axis=1)
    return np.where(known.sum(axis=1) > 1, np.sign(total[:, 0]) * np.maximum(weakest, 0), np.nan)
