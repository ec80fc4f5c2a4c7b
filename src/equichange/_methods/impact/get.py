"""The table of impacts."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._store.results import read_result


@public
def impact(adata: AnnData, *, key: str = "impact") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.impact`.

    Returns
    -------
    A row per study. Those that are shown to change come first, and the largest impact first among them.

    `study`, `group`
        `group` is there with `groupby`, and for the perturbations of several cell lines.
    `impact`, `ci_low`, `ci_high`
        The root mean square of the true log2 fold changes, and its interval.
    `pval`, `padj`
        The test that anything changes, adjusted over all rows.
    `n_changed`
        The number of significant genes, which also depends on the size of the study.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, block="subject")
    >>> ec.tl.impact(adata)
    >>> ec.get.impact(adata).columns.tolist()
    ['study', 'impact', 'ci_low', 'ci_high', 'pval', 'padj', 'n_changed']
    """
    result = read_result(adata, key, "impact")
    table = result.tables["table"]
    order = np.lexsort([table["pval"], -table["impact"], table["padj"] >= result.params["alpha"]])
    return table.iloc[order].reset_index(drop=True)


def row_labels(table: pd.DataFrame) -> list[str]:
    """Name each row by what tells it from the others."""
    columns = [name for name in ("group", "study") if name in table and table[name].nunique(dropna=False) > 1]
    return [", ".join(row.dropna()) for _, row in table[columns or ["study"]].iterrows()]
