"""What shuffling the genes of imported tables overlooks: noise that they share, and co-expression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..._dependence.policy import Dependence
from ..._numerics.fdr import simes_pvalue
from ..._store.records import Study


@dataclass(frozen=True)
class TableNull:
    """The null that one table has no effects, but shares noise with other studies."""

    study: int
    scores: np.ndarray
    """Studies × genes: z scores, of which the other studies' are independent of this table's under the null."""
    change_pval: float
    """The test that the table has any change."""


def any_change(studies: Sequence[Study], genes: np.ndarray) -> float:
    """Return Simes' p-value that some gene changes in one of the tables. Unlike a shuffle, it bears co-expression."""
    pvalues = np.concatenate([study.table["pval"][genes] for study in studies if study.fit is None])
    return 0.0 if np.isnan(pvalues).all() else simes_pvalue(pvalues)


def table_nulls(dependence: Dependence, genes: np.ndarray) -> Iterator[TableNull]:
    """Yield a null for each table whose quiet genes clearly correlate with those of another study."""
    scores, correlations = np.nan_to_num(dependence.scores[genes].T), dependence.evident * dependence.links.unknown
    for at, (study, with_others) in enumerate(zip(dependence.studies, correlations[:, :, None], strict=True)):
        if study.fit is None and with_others.any():
            unlinked = (scores - with_others * scores[at]) / np.sqrt(1 - with_others**2)
            yield TableNull(at, unlinked, any_change([study], genes))
