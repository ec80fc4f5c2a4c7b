"""Cross-study results with a row per gene."""

import pandas as pd
from anndata import AnnData

from ._tables import gene_result


def eci(adata: AnnData, *, key: str = "eci") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.eci`.

    Parameters
    ----------
    adata
        With the result.
    key
        Where it is stored.

    Returns
    -------
    A row per gene, most significant first. A gene that either study could not test has NaN.

    `group`, `gene`
        `group` is there with `groupby`.
    `log_fc_a`, `log_fc_b`
        The log2 fold changes, in the order of the studies.
    `eci`, `ci_low`, `ci_high`
        The index and its bootstrap interval.
    `ratio`, `ratio_low`, `ratio_high`
        The smaller fold change over the larger, with Fieller's interval.
    `pval`, `padj`, `call`
        `call` is `equivalent` (the same direction), `inverse` or `none`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.eci(adata)
    >>> ec.get.eci(adata)["call"].cat.categories.tolist()
    ['equivalent', 'inverse', 'none']
    """
    return gene_result(adata, key, "eci", "eci")
