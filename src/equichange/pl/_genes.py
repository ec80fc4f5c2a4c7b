"""Choose the genes that a plot labels or lists."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from .._checks import check_count
from .._labels import as_list
from ..get._de import gene_positions
from ._canvas import MAX_GENES


def chosen_genes(
    adata: AnnData, ranked: pd.DataFrame, genes: Sequence[str] | str | None, n_genes: int, *, at_least: int = 0
) -> list[str]:
    """Return the user's genes, or else the first `n_genes` of a table."""
    if genes is None:
        check_count("n_genes", n_genes, at_least, MAX_GENES)
        return list(ranked["gene"].unique()[:n_genes])
    named = list(dict.fromkeys(as_list(genes)))
    if not at_least <= len(named) <= MAX_GENES:
        raise ValueError(f"`genes` must name from {at_least} to {MAX_GENES} genes; got {len(named)}.")
    gene_positions(adata.var_names, named)
    return named


def rows_of(table: pd.DataFrame, genes: list[str]) -> pd.DataFrame:
    """Return the rows of some genes, in their order, from a table with a row per gene."""
    return table.set_index("gene").loc[genes].rename_axis("gene").reset_index()
