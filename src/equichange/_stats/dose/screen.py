"""Test which genes respond to the dose, and whether they keep one direction."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..parallel import kernel
from .summary import N_PARAMETERS, Doses, Summary

# A reversal counts when it is significant at this level and at least this share of the gene's largest change.
_REVERSAL_ALPHA = 0.01
_REVERSAL_SHARE = 0.25


@dataclass(frozen=True)
class Trend:
    """Changes between the means of groups of samples in the order of their doses, per gene."""

    highest: np.ndarray  # the largest and the smallest difference from the lowest dose
    lowest: np.ndarray
    reverses: np.ndarray  # both rises and falls


def is_replicated(doses: Doses) -> bool:
    """Tell whether an ANOVA keeps at least half of the degrees of freedom that a curve leaves."""
    n_samples = len(doses.of_sample)
    return 2 * (n_samples - len(doses.levels)) >= n_samples - N_PARAMETERS


def pool_neighbours(doses: Doses) -> np.ndarray:
    """Group samples of neighbouring doses, about as many per group as there are groups."""
    sizes = np.bincount(doses.of_sample)
    wanted = max(2, int(np.sqrt(sizes.sum())) - 1)
    groups, group, filled = [], 0, 0
    for level, size in zip(doses.levels, sizes, strict=True):
        groups.append(group)
        filled += int(size)
        if filled >= wanted or np.isinf(level):
            group, filled = group + 1, 0
    return np.array(groups)[doses.of_sample]


def f_test(explained: np.ndarray, df_model: np.ndarray | int, rss: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Return the p-value of an F test, which is 1 where nothing is explained."""
    with np.errstate(divide="ignore", invalid="ignore"):
        pvalues = special.fdtrc(df_model, df, explained / df_model / (rss / df))
    return np.where(explained > 0, pvalues, 1.0)


def anova(summary: Summary) -> np.ndarray:
    """Return the p-values of a one-way ANOVA, NaN for a gene without replicates."""
    return f_test(summary.between, summary.n_groups - 1, summary.within, summary.n_values - summary.n_groups)


def trend(summary: Summary) -> Trend:
    """Compare every pair of groups, with Bonferroni's correction for the number of pairs."""
    n_groups = summary.counts.shape[1]
    df = summary.n_values - summary.n_groups
    distinct, index = np.unique(df, return_inverse=True)
    critical = -special.stdtrit(distinct, _REVERSAL_ALPHA / (n_groups * (n_groups - 1) / 2))[index]
    margins = critical * np.sqrt(summary.within / np.maximum(df, 1))
    highest, lowest, rise, fall = _changes(summary.counts, summary.means, margins)
    return Trend(highest, lowest, np.minimum(rise, fall) > _REVERSAL_SHARE * np.maximum(rise, fall))


@kernel
def _changes(counts: np.ndarray, means: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Return the extreme differences from the first group, and the largest significant rise and fall."""
    out = np.zeros((4, len(counts)))
    for g in range(len(counts)):
        first = True
        for i in range(counts.shape[1]):
            if counts[g, i] == 0:
                continue
            for j in range(i + 1, counts.shape[1]):
                if counts[g, j] == 0:
                    continue
                change = means[g, j] - means[g, i]
                if first:
                    out[0, g], out[1, g] = max(out[0, g], change), min(out[1, g], change)
                if change**2 > margins[g] ** 2 * (1 / counts[g, i] + 1 / counts[g, j]):
                    out[2, g], out[3, g] = max(out[2, g], change), max(out[3, g], -change)
            first = False
    return out
