"""The claim of a comparison, made for gene sets from their z scores in each study: sets × studies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dependence.policy import Dependence
from .._numerics.fdr import FOR_SETS, adjust_pair, adjust_signed
from .._numerics.tails import two_sided


@dataclass(frozen=True)
class SetClaim:
    """One value per set."""

    score: np.ndarray
    pval: np.ndarray
    padj: np.ndarray
    signs: np.ndarray
    """Sets × studies, or one column for all: the way that the set is said to go."""
    n_studies: int
    """In so many of them."""


def normal_pvalues(scores: np.ndarray) -> np.ndarray:
    """Return the two-sided p-values of z scores."""
    return two_sided(scores, np.array(np.inf))


def in_one_study(scores: np.ndarray) -> SetClaim:
    """Test that a set changes, from one score per set."""
    pval = normal_pvalues(scores)
    return SetClaim(scores, pval, adjust_signed(scores, pval), np.sign(scores)[:, None], 1)


def in_both_studies(scores: np.ndarray, dependence: Dependence, params: Mapping[str, Any]) -> SetClaim:
    """Test that a set changes in each of two studies."""
    pvalues, allowed = normal_pvalues(scores), dependence.for_fdr_of_sets
    pval, correlation = pvalues.max(axis=1), None if allowed is None else allowed[0, 1]
    padj = adjust_pair(scores, pvalues, correlation, caution=FOR_SETS)
    return SetClaim(np.sign(scores.prod(axis=1)) * np.abs(scores).min(axis=1), pval, padj, np.sign(scores), 2)
