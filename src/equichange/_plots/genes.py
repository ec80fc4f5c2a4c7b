"""Choose the genes that a plot labels or lists."""

from collections.abc import Iterable, Sequence

import pandas as pd
from anndata import AnnData

from .._checks.arguments import check_count
from .._checks.labels import as_list, gene_symbols_of
from .._runner.getters import gene_ids
from .canvas import MAX_GENES


def chosen_genes(
    adata: AnnData,
    ranked: pd.DataFrame,
    genes: Sequence[str] | str | None,
    n_genes: int,
    *,
    at_least: int = 0,
    gene_symbols: str | None = None,
) -> list[str]:
    """Return the `var_names` of the user's genes, or else of the first `n_genes` of a table."""
    if genes is None:
        check_count("n_genes", n_genes, at_least, MAX_GENES)
        return list(ranked["gene"].unique()[:n_genes])
    named = list(dict.fromkeys(as_list(genes)))
    if not at_least <= len(named) <= MAX_GENES:
        raise ValueError(f"`genes` must name from {at_least} to {MAX_GENES} genes; got {len(named)}.")
    return list(dict.fromkeys(gene_ids(adata, named, gene_symbols)))


def gene_labels(adata: AnnData, genes: Iterable[str], gene_symbols: str | None) -> list[str]:
    """Return what to call some of the `var_names` in a figure."""
    return list(gene_symbols_of(adata.var, gene_symbols).loc[list(genes)])


def top_genes(estimates: pd.DataFrame) -> pd.DataFrame:
    """Order the genes of a table with a row per study and gene by their largest p-value."""
    worst = estimates.assign(pval=estimates["pval"].fillna(1)).groupby("gene", sort=False, as_index=False)["pval"].max()
    return worst.sort_values("pval", kind="stable")


def most_often_called(estimates: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Order the genes of such a table by the number of studies that call them, and then by their smallest p-value."""
    genes = estimates.assign(called=estimates["padj"] < alpha).groupby("gene", sort=False, as_index=False)
    return genes.agg({"called": "sum", "pval": "min"}).sort_values(["called", "pval"], ascending=[False, True])


def rows_of(table: pd.DataFrame, genes: list[str]) -> pd.DataFrame:
    """Return the rows of some genes, in their order, from a table with a row per gene."""
    return table.set_index("gene").loc[genes].rename_axis("gene").reset_index()
