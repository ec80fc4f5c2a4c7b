"""What shuffling the genes of imported tables overlooks: noise that they share, and co-expression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._numerics.fdr import benjamini_hochberg, quiet_correlation, signed_scores
from ..._store.records import Study

_CLEAR_Z = 3


@dataclass(frozen=True)
class TableNull:
    """The null that one table has no effects, but shares noise with other studies."""

    study: int
    scores: np.ndarray
    """Studies × genes: z scores, of which the other studies' are independent of this table's under the null."""
    own_pval: float
    """The test that the table has any change."""


def any_change(studies: Sequence[Study], genes: np.ndarray) -> float:
    """Return Simes' p-value that some gene changes in one of the tables. Unlike a shuffle, it bears co-expression."""
    pvalues = np.concatenate([study.table["pval"].to_numpy()[genes] for study in studies if study.fit is None])
    return 0.0 if np.isnan(pvalues).all() else float(np.nanmin(benjamini_hochberg(pvalues)))


def table_nulls(studies: Sequence[Study], genes: np.ndarray) -> Iterator[TableNull]:
    """Yield a null for each table whose quiet genes clearly correlate with those of another study."""
    scores = np.array([signed_scores(own.table["log_fc"].to_numpy(), own.table["pval"].to_numpy()) for own in studies])
    scores = scores[:, genes]
    correlation, se = quiet_correlation(scores.T)
    correlation = np.where((np.abs(correlation) > _CLEAR_Z * se) & ~np.eye(len(studies), dtype=bool), correlation, 0)
    scores = np.nan_to_num(scores)
    for at, (study, own) in enumerate(zip(studies, correlation[:, :, None], strict=True)):
        if study.fit is None and own.any():
            yield TableNull(at, (scores - own * scores[at]) / np.sqrt(1 - own**2), any_change([study], genes))
