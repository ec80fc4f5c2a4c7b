"""The plot of TOST."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._plots.canvas import Drawn, facets, finish
from ..._plots.scatter import plot_fold_changes
from ..._public import public
from ..._runner.getters import result_params
from . import get


@public
def tost(
    adata: AnnData,
    *,
    group: str | None = None,
    genes: Sequence[str] | None = None,
    n_genes: int = 10,
    gene_symbols: str | None = None,
    key: str = "tost",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot one study's fold changes against the other's, with the margin and calls of :func:`equichange.tl.tost`.

    Parameters
    ----------
    genes, n_genes
        The genes to label. Default: the `n_genes` most significant calls.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.tost(adata, margin=1)
    >>> ax = ec.pl.tost(adata, show=False)
    """
    table, params = get.tost(adata, key=key), result_params(adata, key, "tost")
    if "margin" not in params:  # these were not tested for, so the legend must not count none
        table["call"] = table["call"].cat.remove_categories(["equivalent", "inverse"])
    parts = facets(table, group=group)
    for title, part in parts.items():
        different = part["call"] == "different"
        parts[title] = pd.concat([part[~different], part[different].sort_values("pval_diff")])
    return finish(plot_fold_changes(adata, parts, params, genes, n_genes, gene_symbols, ax), show, "tost")
