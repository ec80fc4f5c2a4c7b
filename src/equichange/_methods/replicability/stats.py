"""The pooled effect beside the test. Arrays are genes × studies, NaN where not tested."""

from dataclasses import dataclass

import numpy as np

from ..._numerics.arrays import divide_or_zero


@dataclass(frozen=True)
class RandomEffects:
    """One value per gene."""

    log_fc: np.ndarray
    se: np.ndarray
    tau2: np.ndarray
    i2: np.ndarray


def random_effects(log_fc: np.ndarray, se: np.ndarray, correlation: np.ndarray, allowed: np.ndarray) -> RandomEffects:
    """Pool the estimates by the moments of DerSimonian and Laird (1986).

    `correlation` is that of the estimates' noise as far as samples show it, studies × studies, and enters the
    expectation of Cochran's Q. The standard error allows for the `allowed` one.
    """
    known = ~np.isnan(log_fc + se)
    estimates, variance = np.where(known, log_fc, 0), np.where(known, se**2, np.inf)

    def pool(weights: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        total = np.where(known.any(axis=1), weights.sum(axis=1), np.nan)
        parts = weights * np.where(known, se, 0)
        cross = np.vecdot(parts @ (links - np.eye(len(links))), parts)
        return np.vecdot(weights, estimates) / total, total, cross / total

    precision = 1 / variance
    mean, total, cross = pool(precision, correlation)
    q = np.vecdot(precision, (estimates - mean[:, None]) ** 2)
    excess = np.maximum(q - (known.sum(axis=1) - 1 - cross), 0) * (known.sum(axis=1) > 1)
    tau2 = divide_or_zero(excess, total - np.vecdot(precision, precision) / total)
    mean, total, cross = pool(1 / (variance + np.nan_to_num(tau2)[:, None]), allowed)
    return RandomEffects(mean, np.sqrt(np.maximum(1 + cross, 0) / total), tau2, 100 * divide_or_zero(excess, q))
