"""The empirical priors on the log EC50 (Kappenberg and Rahnenführer 2023), and the posteriors they give."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...._numerics.parallel import kernel, map_tiles, tiles
from ...._numerics.vector_math import exp
from .fit import Fits

# The fewest responding genes from which each prior is estimated.
MIN_GENES = {"ml": 20, "robust": 20, "mixture": 100}
# Keeps a prior from collapsing on tied estimates.
_MIN_SD = 0.02
_MAD_TO_SD = 1.4826
_SENSITIVE_SHARE = 0.03
# In standard deviations of the bulk, and in genes.
_FAR_BELOW, _ENOUGH_BELOW = 3, 5


@dataclass(frozen=True)
class Ec50Prior:
    """A mixture of normal distributions."""

    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    def log_terms(self, at: np.ndarray, variance: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the log of weight × density, points × components, for points with an error `variance`."""
        spread = self.sds**2 + variance
        return np.log(self.weights) - ((at[:, None] - self.means) ** 2 / spread + np.log(2 * np.pi * spread)) / 2


def estimate_prior(estimates: np.ndarray, kind: str, min_sd: float = _MIN_SD) -> Ec50Prior:
    """Estimate the prior from the genes' own log EC50s."""
    min_sd = max(min_sd, _MIN_SD)
    if kind == "mixture":
        return _mixture(estimates, min_sd)
    if kind == "ml":
        centre, sd = estimates.mean(), estimates.std(ddof=1)
    else:
        centre = np.median(estimates)
        sd = _MAD_TO_SD * np.median(np.abs(estimates - centre))
    return Ec50Prior(np.ones(1), np.array([centre]), np.array([max(sd, min_sd)]))


def with_sensitive_genes(prior: Ec50Prior, estimates: np.ndarray, min_sd: float) -> Ec50Prior:
    """Add components at low doses, so that the bulk does not make the most sensitive genes look safer.

    A wide one lies around the lowest dose, which is 0. If enough estimates lie far below the bulk, they get another.
    """
    bulk = float(prior.weights @ prior.means)
    added = [(_SENSITIVE_SHARE, min(0.0, bulk - 2), max(bulk / 2, 1.0))]
    below = estimates[estimates < np.min(prior.means - _FAR_BELOW * prior.sds)]
    if len(below) >= _ENOUGH_BELOW:
        sensitive = estimate_prior(below, "robust", min_sd)
        added.append((len(below) / len(estimates), sensitive.means[0], sensitive.sds[0]))
    weights, means, sds = np.transpose(added)
    return Ec50Prior(
        np.r_[prior.weights * (1 - weights.sum()), weights], np.r_[prior.means, means], np.r_[prior.sds, sds]
    )


def spare_sensitive_genes(raw: np.ndarray, shrunken: np.ndarray, in_prior: np.ndarray, min_sd: float) -> np.ndarray:
    """Let shrinkage raise a log EC50 only as far as the raw one is typical of the bulk.

    A shallow, noisy curve cannot reject the bulk, so no prior would keep a sensitive gene from being pulled there.
    """
    bulk = estimate_prior(shrunken[in_prior], "robust", min_sd)
    typical = np.exp(-((np.minimum(raw - bulk.means, 0) / bulk.sds) ** 2) / 2)
    return np.minimum(shrunken, raw + typical * (shrunken - raw).clip(0))


def _mixture(estimates: np.ndarray, min_sd: float) -> Ec50Prior:
    """Fit five normals by EM. Fine bins make its cost independent of the number of genes."""
    _, bins, counts = np.unique(np.round(estimates / _MIN_SD), return_inverse=True, return_counts=True)
    points = np.bincount(bins, estimates) / counts
    sd = estimate_prior(estimates, "robust", min_sd).sds[0]
    prior = Ec50Prior(np.full(5, 0.2), np.quantile(estimates, [0.05, 0.25, 0.5, 0.75, 0.95]), np.full(5, sd))
    previous = -np.inf
    for _ in range(1000):
        terms = prior.log_terms(points)
        top = terms.max(axis=1, keepdims=True)
        shares = np.exp(terms - top) + 1e-100
        density = shares.sum(axis=1, keepdims=True)
        shares *= counts[:, None] / density
        sizes = shares.sum(axis=0)
        means = points @ shares / sizes
        sds = np.sqrt(((points[:, None] - means) ** 2 * shares).sum(axis=0) / sizes)
        prior = Ec50Prior(sizes / sizes.sum(), means, np.maximum(sds, min_sd))
        log_likelihood = np.average((top + np.log(density))[:, 0], weights=counts)
        if log_likelihood - previous < 1e-6:
            break
        previous = log_likelihood
    return prior


def normal_posterior(
    estimates: np.ndarray, se: np.ndarray, prior: Ec50Prior, alpha: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean and the credible interval of the normal-normal posterior."""
    variance = np.clip(se, 1e-100, 1e100)[:, None] ** 2
    weights = special.softmax(prior.log_terms(estimates, variance), axis=1)
    trust = prior.sds**2 / (prior.sds**2 + variance)
    means = prior.means + trust * (estimates[:, None] - prior.means)
    sds = np.sqrt(trust * variance)

    def quantile(probability: float) -> np.ndarray:
        # A mixture's quantile lies between those of its components.
        each = means + special.ndtri(probability) * sds
        low, high = each.min(axis=1), each.max(axis=1)
        for _ in range(30 if len(prior.weights) > 1 else 0):
            middle = (low + high) / 2
            short = (weights * special.ndtr((middle[:, None] - means) / sds)).sum(axis=1) < probability
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return (low + high) / 2

    return (weights * means).sum(axis=1), quantile(alpha / 2), quantile(1 - alpha / 2)


def grid_posterior(fits: Fits, prior: Ec50Prior) -> np.ndarray:
    """Return the mean of prior × likelihood, with the slope integrated out by Laplace's method.

    It is taken over the gene's own interval, so the bulk has no pull on a gene whose data reject it.
    """
    # A table of the log prior makes five components as cheap as one.
    at = np.linspace(float(fits.nodes[0, 0]), float(fits.nodes[0, -1]), 2**13)
    log_prior = np.logaddexp.reduce(prior.log_terms(at).T)

    def work(tile: slice) -> np.ndarray:
        likelihood = fits.nodes[tile], fits.deviance[tile], fits.slope_sd[tile], fits.low[tile], fits.high[tile]
        return _posterior_means(*likelihood, at, log_prior, prior.sds.min() / 2)

    return np.concatenate(list(map_tiles(work, tiles(*fits.nodes.shape), label="Shrinking")))


@kernel
def _posterior_means(
    nodes: np.ndarray,
    deviance: np.ndarray,
    slope_sd: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    at: np.ndarray,
    log_prior: np.ndarray,
    max_step: float,
) -> np.ndarray:
    """Integrate by the midpoint rule, cutting the steps that are too wide for the prior."""
    means = np.empty(len(nodes))
    per_unit = (len(at) - 1) / (at[-1] - at[0])
    for g in range(len(nodes)):
        top, mass, moment = -np.inf, 0.0, 0.0
        for j in range(nodes.shape[1] - 1):
            width = nodes[g, j + 1] - nodes[g, j]
            inside = min(nodes[g, j + 1], high[g]) - max(nodes[g, j], low[g])
            if not inside > 0:
                continue
            start = max(low[g] - nodes[g, j], 0.0) / width
            left, right = math.sqrt(deviance[g, j]), math.sqrt(deviance[g, j + 1])
            pieces = math.ceil(inside / max_step)
            for piece in range(pieces):
                share = start + (piece + 0.5) / pieces * inside / width
                point = nodes[g, j] + share * width
                position = (point - at[0]) * per_unit
                i = min(int(position), len(at) - 2)
                height = log_prior[i] + (position - i) * (log_prior[i + 1] - log_prior[i])
                height -= (left + share * (right - left)) ** 2 / 2
                if height > top:
                    shrink = exp(top - height)
                    top, mass, moment = height, mass * shrink, moment * shrink
                if height > top - 25:
                    sd = slope_sd[g, j] + share * (slope_sd[g, j + 1] - slope_sd[g, j])
                    weight = exp(height - top) * sd * inside / pieces
                    mass, moment = mass + weight, moment + weight * point
        means[g] = moment / mass if mass > 0 else low[g]
    return means
