"""False discovery rates. NaN marks a gene that was not tested: it stays NaN and is not counted."""

import numpy as np


def benjamini_hochberg(pvalues: np.ndarray) -> np.ndarray:
    """Adjust p-values as Benjamini and Hochberg (1995) do."""
    return adafilter(pvalues, np.where(np.isnan(pvalues), np.nan, 0.0))


def adafilter(selection: np.ndarray, filtering: np.ndarray) -> np.ndarray:
    """Adjust `selection` by AdaFilter-BH (Wang et al. 2022), which needs independent studies.

    At each threshold, only hypotheses whose `filtering` value passes it count towards the multiplicity.
    `filtering` may hold more than one hypothesis per gene.
    """
    tested = np.flatnonzero(~np.isnan(selection))
    order = tested[np.argsort(selection[tested])]
    ranked = selection[order]
    n_candidates = np.searchsorted(np.sort(filtering[~np.isnan(filtering)]), ranked, side="right")
    rates = ranked * n_candidates / np.arange(1, len(ranked) + 1)
    adjusted = np.full(len(selection), np.nan)
    adjusted[order] = np.minimum(np.minimum.accumulate(rates[::-1])[::-1], 1)
    return adjusted


def adjust_conjunction(pvalues: np.ndarray, filtering: np.ndarray, *, independent: bool) -> np.ndarray:
    """Adjust the p-values of a claim about several studies, with the procedure that their dependence allows."""
    return adafilter(pvalues, filtering) if independent else benjamini_hochberg(pvalues)
