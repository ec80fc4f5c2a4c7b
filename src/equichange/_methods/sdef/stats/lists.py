"""Count the genes in nested lists, and compare their overlap with chance.

A gene's *depth* in a study is the number of thresholds that it passes. When direction matters, the depth has the
sign of the change, and each list has two *sides*, up and down. *Sizes* are arrays of … × sides × thresholds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np
import scipy

from ...._numerics.parallel import kernel


@dataclass(frozen=True)
class Grid:
    """The thresholds `step`, 2·`step`, … up to 1, on lists with or without direction."""

    step: float
    signed: bool

    def __len__(self) -> int:
        return int(1 / self.step + 1e-9)

    @property
    def thresholds(self) -> np.ndarray:
        # Rounded, so that a p-value of 0.07 passes the seventh of a hundred.
        return np.round(self.step * np.arange(1, len(self) + 1), 12)

    def empty_tally(self, n_resamples: int) -> np.ndarray:
        """Make room to count, per resample, the genes at each signed depth."""
        return np.zeros((n_resamples, 2 * len(self) + 1), np.int32)

    def sizes(self, depth: np.ndarray) -> np.ndarray:
        """Return the sizes of one study's lists."""
        return list_sizes(depth, len(self), self.signed)


@dataclass(frozen=True)
class Maxima:
    """The two test statistics, each maximised over the thresholds: as observed, then in each resample."""

    excess: np.ndarray
    """(O − E)/√E."""
    ratio: np.ndarray
    """T = O/E."""


def depths(scores: np.ndarray, signs: np.ndarray | None, thresholds: np.ndarray) -> np.ndarray:
    """Count the ascending thresholds that each score does not exceed."""
    depth = len(thresholds) - np.searchsorted(thresholds, scores)
    return (depth if signs is None else depth * signs).astype(np.int16)


def top_share(values: np.ndarray) -> np.ndarray:
    """Return the share of values that are at least as large as each, so that a list never splits a tie."""
    return np.round(scipy.stats.rankdata(-values, method="max") / len(values), 12)


def meet(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the depth in the intersection of two studies' lists: the shallower one, or 0 if the signs differ."""
    return np.minimum(np.maximum(a, np.minimum(b, 0)), np.maximum(b, 0))


def meet_all(lists: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Return the depth in the intersection of all the lists."""
    return reduce(meet, lists)


@kernel
def add_to_tally(depth: np.ndarray, tally: np.ndarray) -> None:
    """Count genes × resamples into resamples × signed depths."""
    middle = tally.shape[1] // 2
    for r in range(depth.shape[1]):
        counts = tally[r]
        for gene in range(len(depth)):
            counts[np.uint32(middle + depth[gene, r])] += 1


def tally_sizes(tally: np.ndarray, signed: bool) -> np.ndarray:
    """Turn counts of genes by signed depth into sizes."""
    n_thresholds = tally.shape[-1] // 2
    sides = [tally[..., :n_thresholds:-1], tally[..., :n_thresholds]]
    return np.stack(sides[: 1 + signed], axis=-2).cumsum(axis=-1)


def list_sizes(depth: np.ndarray, n_thresholds: int, signed: bool) -> np.ndarray:
    """Return the sizes of the lists that some genes' depths define."""
    return tally_sizes(np.bincount(depth + n_thresholds, minlength=2 * n_thresholds + 1), signed)


def expected_overlap(sizes: Sequence[np.ndarray] | np.ndarray, n_genes: int) -> np.ndarray:
    """Return how many genes unrelated lists of these sizes have in common, per threshold."""
    return n_genes * np.sum(prod(size / n_genes for size in sizes), axis=-2)


def overlap_ratio(common: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return T; NaN where a list is empty."""
    return common / np.where(expected > 0, expected, np.nan)


def overlap_excess(common: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return (O − E)/√E; NaN where a list is empty."""
    return (common - expected) / np.sqrt(np.where(expected > 0, expected, np.nan))


def largest(statistic: np.ndarray) -> np.ndarray:
    """Maximise over the thresholds. Empty lists, or less overlap than chance throughout, give 0."""
    return np.fmax.reduce(statistic, axis=-1, initial=0)


def share_as_extreme(values: np.ndarray) -> float:
    """Return the p-value of the first value among all of them. Rounding does not split ties."""
    return float(np.mean(values >= values[0] - 1e-9 * max(values[0], 1)))
