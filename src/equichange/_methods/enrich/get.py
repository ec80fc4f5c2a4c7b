"""Gene sets."""

import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._runner.getters import most_significant_first, with_gene_lists
from ..._store.results import read_result
from .keys import key_of_sets


@public
def enrich(
    adata: AnnData, *, per_study: bool = False, gene_symbols: str | None = None, key: str = "enrich"
) -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.enrich`.

    Parameters
    ----------
    per_study
        Whether to return each study's own test of each set, without `genes`, instead of the joint one.
    key
        Where the sets are stored, or the key of the result that they tested, such as `"eci"`. Default: the latest.

    Returns
    -------
    A row per tested set, most significant first.

    `group`, `study`, `set`, `size`
        `group` is there with `groupby`, and `study` if each study was tested by itself. `size` counts the set's tested
        genes.
    `score`
        For two studies, positive if the change is equivalent and negative if it is inverse; otherwise positive if the
        set goes up. It is a z score (`"auto"`), for two studies that of the weaker one; the normalised enrichment
        score (`"ecea"`); or observed over expected calls (`"ora"`).
    `pval`, `padj`, `call`
        `call` is `equivalent`, `inverse` or `none` for two studies, and otherwise `up`, `down` or `none`.
    `direction`
        `up` or `down`; for two studies also `up_down` (up in the first) and `down_up`. With `"ecea"` and `"ora"`, it
        is that of most of `genes`.
    `genes`
        The strongest first, joined by semicolons: the members that go the set's way by more than a standard error, if
        its `pval` is below 0.05 (`"auto"`); the leading edge (`"ecea"`); or the set's calls (`"ora"`).

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.eci(adata)
    >>> ec.tl.enrich(adata, {"first": adata.var_names[:20]}, method="ora")
    >>> ec.get.enrich(adata).columns.tolist()
    ['set', 'size', 'score', 'pval', 'padj', 'call', 'direction', 'genes']
    """
    result = read_result(adata, key_of_sets(adata, key), "enrich")
    table = result.tables["table"]
    if per_study and "study" not in table:
        if "studies" not in result.tables:
            raise ValueError(
                f'`method="{result.params["method"]}"` has no test for each study. Run `tl.enrich` without `method`.'
            )
        return most_significant_first(result.tables["studies"], "score")
    return most_significant_first(table if per_study else with_gene_lists(result, adata, gene_symbols), "score")
