"""The table of the ECI."""

import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._runner.getters import gene_result


@public
def eci(adata: AnnData, *, gene_symbols: str | None = None, key: str = "eci") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.eci`.

    Returns
    -------
    A row per gene, most significant first. A gene that either study could not test has NaN, except for a fold
    change that there is.

    `group`, `gene`
        `group` is there with `groupby`.
    `log_fc_a`, `log_fc_b`
        The log2 fold changes, in the order of the studies, which `.attrs["studies"]` names.
    `eci`, `ci_low`, `ci_high`
        The index and its bootstrap interval.
    `ratio`, `ratio_low`, `ratio_high`
        The smaller fold change over the larger, with Fieller's interval.
    `pval`, `padj`, `call`
        `call` is `equivalent` (the same direction), `inverse` or `none`.
    `status`, `direction`
        `tested`, or why not: `only_a`, `only_b` or `untested`. And the signs of the two changes: `up`, `down`,
        `up_down` or `down_up`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.eci(adata)
    >>> ec.get.eci(adata)["call"].cat.categories.tolist()
    ['equivalent', 'inverse', 'none']
    """
    return gene_result(adata, key, "eci", "eci", gene_symbols=gene_symbols)
