"""The map of rank overlap, and its peaks."""

import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._runner.getters import most_significant_first, with_gene_lists, with_studies
from ..._store.results import read_result


@public
def rank_overlap(adata: AnnData, *, gene_symbols: str | None = None, key: str = "rank_overlap") -> pd.DataFrame:
    """Return the peak of each quadrant of :func:`equichange.tl.rank_overlap`.

    Returns
    -------
    A row per quadrant, most significant first.

    `group`, `quadrant`
        `group` is there with `groupby`. `quadrant` is `up` or `down` (in both studies), `up_down` (up in the first) or
        `down_up`.
    `rank_a`, `rank_b`, `n_genes`
        The lengths of the two lists whose overlap is the most surprising, each counted from its own end of the ranking,
        and the number of genes in both.
    `pval`
        The chance of so strong an overlap as the quadrant's anywhere in the map. It needs no further adjustment.
    `genes`
        The genes in both lists, most significant first, joined by semicolons. They have no false discovery rate.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.rank_overlap(adata, n_resamples=100)
    >>> ec.get.rank_overlap(adata).columns.tolist()
    ['quadrant', 'rank_a', 'rank_b', 'n_genes', 'pval', 'genes']
    """
    result = read_result(adata, key, "rank_overlap")
    return with_studies(most_significant_first(with_gene_lists(result, adata, gene_symbols), "n_genes"), result)


@public
def rank_overlap_map(adata: AnnData, *, key: str = "rank_overlap") -> pd.DataFrame:
    """Return every cell of the map of :func:`equichange.tl.rank_overlap`.

    Returns
    -------
    A row per pair of lists: `group`, `quadrant`, `rank_a`, `rank_b` and `n_genes` as in
    :func:`equichange.get.rank_overlap`, and `surprise`: −log10 of the hypergeometric probability of so many common
    genes. That takes genes as independent, so it describes the overlap and does not test it.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.rank_overlap(adata, n_resamples=100)
    >>> ec.get.rank_overlap_map(adata).columns.tolist()
    ['quadrant', 'rank_a', 'rank_b', 'n_genes', 'surprise']
    """
    return read_result(adata, key, "rank_overlap").tables["map"].copy()
