"""The table of pooled effects."""

import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._runner.getters import gene_result, result_params


@public
def meta(adata: AnnData, *, gene_symbols: str | None = None, key: str = "meta") -> pd.DataFrame:
    """Return each gene's pooled effect.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.meta`.

    Returns
    -------
    A row per gene, most significant first. A gene that one study tested has that study's estimate, and no test.

    `group`, `gene`
        `group` is there with `groupby`.
    `n_studies`, `n_up`, `n_down`
        The studies that tested it, and those whose estimate is above and below 0.
    `effect`, `se`
        The mean log2 fold change or Hedges' g, and its standard error if `tau2` were known. The table's
        `attrs["effect"]` says which: `"log_fc"` or `"hedges"`.
    `ci_low`, `ci_high`, `pval`, `padj`
        The interval and the test against 0. They allow for the uncertainty of `tau2`. How far below 0.05 a
        p-value lies also depends on how much the other genes vary between studies.
    `tau2`, `i2`, `pval_heterogeneity`
        The variance between studies, its share of all variance in percent, and Cochran's test that it is 0. Shared
        samples make these too small.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.meta(adata, effect="hedges")
    >>> int(ec.get.meta(adata).set_index("gene").loc["IFI44L", "n_up"])
    2
    """
    table = gene_result(adata, key, "meta", "effect", gene_symbols=gene_symbols)
    table.attrs["effect"] = result_params(adata, key, "meta")["effect"]
    return table
