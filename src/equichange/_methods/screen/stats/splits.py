"""Find where the guides of a target fall into two sides."""

import numpy as np

from .controls import MIN_COUNT, Controls, Loads

# A gene tells the guides apart if its chi-square exceeds its degrees of freedom by so much.
_TELLING = 16.0
# Each guide of a side lies so many standard errors from the other side, so that none is only swept along.
_APART = 3.0


def smaller_side(sums: np.ndarray, loads: Loads, controls: Controls, target_gene: int) -> np.ndarray:
    """Mark from two to half of the guides that differ from the others in the same way, or none. This is no test."""
    n_guides = len(sums)
    side = np.zeros(n_guides, bool)
    if n_guides < 4:
        return side
    residuals = _residuals(sums, loads, controls, target_gene)
    telling = residuals[:, np.sum(residuals**2, axis=0) > n_guides - 1 + _TELLING]
    if not telling.size:
        return side

    # Put the guides on the line along which they differ most, and cut it where the two sides are the furthest apart.
    weights = loads.depth
    variances, axes = np.linalg.eigh(telling @ telling.T)
    position = axes[:, -1] * np.sqrt(variances[-1] / weights)
    position -= np.average(position, weights=weights)
    order = np.argsort(position)
    below = np.cumsum(weights[order])[:-1]
    cut = 1 + np.argmax(np.cumsum((weights * position)[order])[:-1] ** 2 / (below * (weights.sum() - below)))
    few, others = sorted((order[:cut], order[cut:]), key=len)
    distance = np.abs(position[few] - np.average(position[others], weights=weights[others]))
    few = few[distance > _APART * np.sqrt(1 / weights[few] + 1 / weights[others].sum())]
    side[few] = len(few) > 1
    return side


def _residuals(sums: np.ndarray, loads: Loads, controls: Controls, target_gene: int) -> np.ndarray:
    """Return guides × genes: rough z scores of each sum against the change of all guides together."""
    observed, squares = sums[..., 0].astype(float), sums[..., 1]
    expected = controls.expected(loads) + (loads.depth / (2 * controls.depth))[:, None]
    totals = observed.sum(axis=0)
    compared = (totals >= MIN_COUNT) & (expected > 0).all(axis=0) & (np.arange(len(totals)) != target_gene)
    levels, squared_levels = controls.levels(loads)
    mean, spread = expected * (totals / expected.sum(axis=0)), squared_levels / levels**2
    # The guide's own cells bound the variance from below, so that one odd cell does not set a guide apart.
    variance = np.maximum(mean + controls.dispersion * spread * mean**2, squares - spread * observed**2)
    return (observed - mean)[:, compared] / np.sqrt(variance[:, compared])
