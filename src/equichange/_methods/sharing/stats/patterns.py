"""The ways in which effects may be shared: fixed ones, and those that the strong genes show.

A pattern is scaled so that its largest effect is one typical standard error of its study, the `unit`.
"""

from functools import partial

import numpy as np
from scipy import special

from .mixture import Latent, NormalEstimates

_CORRELATIONS = (1, 0.9, 0.5, 0)
_ROUNDS = 8
# Shares of a learnt pattern's largest variance: below the first a study is left out of it, and every other study gets
# the second on its own. Without them, a chance loading would make a study's sign as certain as that of the others.
_ABSENT, _UNSHARED = 0.06, 0.03
# Chance loadings do not grow with the effects, so neither do those shares beyond this variance, in units.
_LARGE = 40
# Genes whose directions have at least this squared cosine start in the same pattern.
_ALIKE = 0.6


def fixed_patterns(unit: np.ndarray) -> list[np.ndarray]:
    """Return each study alone, and all studies with effects of one size and several correlations."""
    alone = list(np.diag(unit)[:, :, None])
    return alone + [_factor(rho + (1 - rho) * np.eye(len(unit)), unit) for rho in _CORRELATIONS]


def learn_patterns(strong: NormalEstimates, unit: np.ndarray) -> list[np.ndarray]:
    """Fit a mixture of normals to the true effects of the strong genes, by EM (Bovy et al. 2011)."""
    n_genes, n_studies = strong.effect.shape
    if n_genes < 10:
        return []
    strong = NormalEstimates(strong.effect / unit, strong.se / unit, strong.noise)
    effects = np.nan_to_num(strong.effect / np.maximum(strong.se, 1))
    groups = [np.ones(n_genes, bool), *_common_directions(effects, min(2 + n_studies // 4, 7))]
    covariances = [effects[genes].T @ effects[genes] / genes.sum() + np.eye(n_studies) for genes in groups]
    sizes = np.ones(len(groups))
    for _ in range(_ROUNDS):
        latents = [Latent.of(np.linalg.cholesky(covariance)) for covariance in covariances]
        of_tiles = strong.in_tiles(partial(_expected_sums, latents, sizes))
        sizes, products = (np.sum(parts, axis=0) for parts in zip(*of_tiles, strict=True))
        covariances = list(products / sizes[:, None, None] + 1e-6 * np.eye(n_studies))
    return [_cleaned(covariance, size, unit) for covariance, size in zip(covariances, sizes, strict=True) if size >= 5]


def _expected_sums(
    latents: list[Latent], sizes: np.ndarray, _: slice, estimates: NormalEstimates
) -> tuple[np.ndarray, np.ndarray]:
    """Return how many of some genes each pattern has, and their effects' sums of products."""
    evidence = estimates.evidence()
    fits = [evidence.along(latent).posterior(1.0) for latent in latents]
    shares = special.softmax([logs for _, _, logs in fits] + np.log(sizes)[:, None], axis=0) + 1e-12
    products = []
    for (mean, root, _logs), share in zip(fits, shares, strict=True):
        root = np.multiply(root, np.sqrt(share), out=root).reshape(len(root), -1)
        products.append((mean * share) @ mean.T + root @ root.T)
    return shares.sum(axis=1), np.array(products)


def _common_directions(effects: np.ndarray, limit: int) -> list[np.ndarray]:
    """Pick, one after the other, the largest set of genes that point the way of one gene or against it."""
    directions = effects / np.linalg.norm(effects, axis=1, keepdims=True)
    nearness = np.maximum((directions @ directions.T) ** 2 - _ALIKE, 0)
    free, groups = np.ones(len(effects)), []
    for _ in range(limit):
        members = nearness[np.argmax(free * (nearness @ free))] * free > 0
        if members.sum() >= 5:
            groups.append(members)
        free[members] = 0
    return groups


def _cleaned(covariance: np.ndarray, n_genes: float, unit: np.ndarray) -> np.ndarray:
    """Turn a learnt covariance, in units, into a pattern."""
    # The noise of few genes in many studies has directions that stand out by chance (Marchenko and Pastur 1967).
    # Those that are not well beyond that edge are levelled.
    values, vectors = np.linalg.eigh(covariance)
    chance = values < 3 * ((1 + np.sqrt(len(unit) / n_genes)) ** 2 - 1)
    values[chance] = values[chance].sum() / max(chance.sum(), 1)
    covariance = vectors * (values + 1e-9) @ vectors.T
    variance = np.diag(covariance)
    # A study is minor only if it is so both in its own standard errors and in fold changes.
    largest = np.minimum(min(variance.max(), _LARGE), np.max(variance * unit**2) / unit**2)
    present = unit * (variance > _ABSENT * largest)
    return _factor((covariance + _UNSHARED * np.diag(largest)) * np.outer(present, present), unit)


def _factor(covariance: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Return a factor with as few columns as possible, and rows of exact zeros for the studies without an effect."""
    sd = np.sqrt(np.diag(covariance))
    divisor = np.where(sd > 0, sd, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(divisor, divisor))
    used = values > 1e-8
    return sd[:, None] * vectors[:, used] * np.sqrt(values[used]) / np.max(sd / unit)
