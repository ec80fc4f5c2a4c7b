"""Empirical Bayes: learn the distribution of the true effects from all genes, as a mixture with fixed components."""

import numpy as np

# Doubt goes to "no effect", which counts as if it had been seen in so many more genes.
_NULL_GENES = 10
_MAX_ROUNDS, _TOLERANCE = 100, 0.02
# Large effects are commoner in noisy genes. So some components widen with this power of a gene's standard error.
_POWERS = (0, 1)
_MAX_SCALES = 12
# The mixture is learnt from the genes that stand out most, and from an even sample of the others.
_TOP_GENES, _OTHER_GENES = 1000, 3000
# Every component counts for at least so much of a gene, so that even a study without effects keeps its ranking.
_LEAST_GENES = 0.01


def shrunken_effects(effect: np.ndarray, se: np.ndarray) -> np.ndarray:
    """Return each gene's posterior mean under a mixture of zero-mean normals, after Stephens (2017).

    The widest component is as wide as the largest effect, so an estimate far beyond its error keeps its size.
    """
    shrunken, known = np.full(len(effect), np.nan), np.isfinite(effect) & np.isfinite(se) & (se > 0)
    if not known.any():
        return shrunken
    effect, se = effect[known], se[known]
    prior = np.vstack([np.zeros(len(se)), *(_prior_variances(effect, se, power) for power in _POWERS)])
    variance = prior + se**2
    logs = -(np.log(variance) + effect**2 / variance) / 2
    likelihood = np.exp(np.maximum(logs - logs.max(axis=0), -40)).astype(np.float32)
    genes, counts = training_genes(-np.abs(effect) / se)
    weights = best_weights(likelihood[:, genes], counts) + _LEAST_GENES / len(effect)
    shrunken[known] = effect * (weights @ (likelihood * prior / variance)) / (weights @ likelihood)
    return shrunken


def _prior_variances(effect: np.ndarray, se: np.ndarray, power: float) -> np.ndarray:
    """Return components × genes, from well below the errors to beyond the largest effect."""
    unit = se**power
    narrowest = np.quantile(se / unit, 0.1) / 4
    widest = max(2 * np.max(np.abs(effect) / unit), 8 * narrowest)
    scales = np.geomspace(narrowest, widest, min(int(np.log2(widest / narrowest)) + 2, _MAX_SCALES))
    return np.outer(scales, unit) ** 2


def training_genes(pvalues: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return some genes, and how many each stands for. Choosing by rank keeps the order of the genes out of it."""
    top, others = np.split(np.argsort(pvalues)[: np.sum(~np.isnan(pvalues))], [_TOP_GENES])
    chosen = evenly(others, _OTHER_GENES)
    counts = np.repeat([1, len(others) / max(len(chosen), 1)], [len(top), len(chosen)])
    return np.concatenate([top, chosen]), counts


def evenly(items: np.ndarray, limit: int) -> np.ndarray:
    """Take at most so many items, evenly spaced."""
    return items if len(items) <= limit else items[((np.arange(limit) + 0.5) * len(items) / limit).astype(int)]


def best_weights(likelihood: np.ndarray, counts: np.ndarray) -> np.ndarray:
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
