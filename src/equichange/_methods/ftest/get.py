"""The table of the F test."""

import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._runner.getters import gene_result


@public
def ftest(adata: AnnData, *, gene_symbols: str | None = None, key: str = "ftest") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.ftest`.

    Returns
    -------
    A row per gene, most significant first. A gene that no study tested has NaN.

    `group`, `gene`
        `group` is there with `groupby`.
    `f`, `df`, `pval`, `padj`
        The moderated F statistic, the degrees of freedom of its denominator, and its p-values.
    `n_contrasts`
        The degrees of freedom of the numerator: the studies that tested the gene, less those that follow from others.
    `top_study`, `log_fc`
        The study in which the gene changes most clearly, and its log2 fold change there. It gives the gene its
        direction in signatures and gene sets. As the largest of several, it tends to overstate the change.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", control=0, block="subject")
    >>> ec.tl.ftest(adata)
    >>> ec.get.ftest(adata)["n_contrasts"].unique().tolist()
    [2.0]
    """
    return gene_result(adata, key, "ftest", "f", gene_symbols=gene_symbols)
