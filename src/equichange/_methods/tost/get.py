"""The table of TOST."""

import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._runner.getters import gene_result


@public
def tost(adata: AnnData, *, gene_symbols: str | None = None, key: str = "tost") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.tost`.

    Returns
    -------
    A row per gene, most significant first. A gene that either study could not test has NaN, except for a fold
    change that there is.

    `group`, `gene`
        `group` is there with `groupby`.
    `diff`, `se`, `df`
        The first study's log2 fold change minus the second's, with its standard error and degrees of freedom.
    `pval_equivalent`, `pval_inverse`
        The plain TOST p-values of the difference and of the sum. They are small for unchanged genes too.
    `pval_diff`, `padj_diff`
        The test that the two changes differ.
    `pval`, `padj`
        The test that the gene changes in both studies, and within the margin.
    `log_fc_a`, `log_fc_b`
        The log2 fold changes, in the order of the studies, which `.attrs["studies"]` names.
    `call`
        `equivalent`, `inverse`, `different` or `none`.
    `status`, `direction`
        As in :func:`equichange.get.eci`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.tost(adata, margin=1)
    >>> ec.get.tost(adata)["call"].cat.categories.tolist()
    ['equivalent', 'inverse', 'different', 'none']
    """
    return gene_result(adata, key, "tost", "log_fc_a", other_test="pval_diff", gene_symbols=gene_symbols)
