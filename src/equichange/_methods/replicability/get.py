"""The table of replicability."""

import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._runner.getters import gene_result


@public
def replicability(adata: AnnData, *, gene_symbols: str | None = None, key: str = "replicability") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.replicability`.

    Returns
    -------
    A row per gene, most significant first. A gene that too few studies tested has NaN.

    `group`, `gene`, `n_studies`
        `group` is there with `groupby`. `n_studies` counts the studies that tested the gene.
    `direction`, `pval`, `padj`
        `up` or `down`, and the test that the gene changes that way in at least `min_studies` studies.
    `log_fc`, `se`, `tau2`, `i2`
        The DerSimonian-Laird random-effects estimate, its standard error, the variance between studies, and
        that variance as a percentage of the total.
    `both_directions`
        Whether the gene replicates in the other direction too.
    `status`
        `tested` or `untested`; of two studies, `only_a` or `only_b` if one tested it. `log_fc` pools those that did.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.replicability(adata)
    >>> ec.get.replicability(adata)["n_studies"].unique().tolist()
    [2]
    """
    return gene_result(adata, key, "replicability", "log_fc", gene_symbols=gene_symbols)
