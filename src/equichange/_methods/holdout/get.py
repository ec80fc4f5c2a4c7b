"""The verdict on each study."""

import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._store.results import read_result


@public
def holdout(adata: AnnData, *, key: str = "holdout") -> pd.DataFrame:
    """Say how well the signature of the other studies separates each study's samples.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.holdout`.

    Returns
    -------
    A row per study.

    `group`, `study`
        `group` is there with `groupby`.
    `auc`
        The chance that a case scores above a control, once blocks and covariates are removed. For a slope, the share
        of pairs of samples in the right order. NaN for a table.
    `pval`, `verdict`
        The two-sided test of the scores, and `agrees`, `opposes` or `unclear`. Without a signature, `pval` is NaN.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.holdout(adata)
    >>> ec.get.holdout(adata).columns.tolist()
    ['study', 'auc', 'pval', 'verdict']
    """
    return read_result(adata, key, "holdout").tables["table"].copy()
