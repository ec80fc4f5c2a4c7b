"""A result's genes with their signs, to score samples with."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_count
from ..._checks.messages import listing
from ..._public import public
from ..._runner.calls import call_signs, is_of_pair
from ..._runner.getters import result_params, with_symbols
from ..._runner.registry import keys_with_calls, method_under


@public
def signature(
    adata: AnnData,
    *,
    gene_symbols: str | None = None,
    key: str = "de",
    alpha: float | None = None,
    n_genes: int | None = None,
) -> pd.DataFrame:
    """Return the genes that a result calls, weighted by their signed effects, for `tl.score` or decoupler.

    Parameters
    ----------
    adata
        With the result.
    key
        Where it is stored. Studies, and a result of `tl.sharing`, give a source per study. `tl.meta` and
        `tl.replicability` give one, named as `key`. `tl.eci` and `tl.tost` give `equivalent` and `inverse`; the inverse
        genes have the signs of the first study.
    alpha
        The level for `padj`, or for `lfsr`. Default: that of the result, or 0.05. It cannot add to the calls of
        `tl.eci` and `tl.tost`.
    n_genes
        Keep at most so many of each source, the most significant. Default: all.

    Returns
    -------
    A row per gene and source.

    `source`
        With `groupby`, it starts with the group: `"B cell: equivalent"`.
    `target`, `weight`
        The gene, and its log2 fold change: the posterior or pooled one, or the mean of two. From `tl.meta` it can be
        Hedges' g instead, and the table's `attrs["effect"]` says which.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.sharing(adata)
    >>> ec.get.signature(adata, key="sharing", n_genes=20)["source"].value_counts().to_dict()
    {'female': 20, 'male': 20}
    """
    method = method_under(adata, key)
    if method is None or method.calls is None:
        keys = listing(keys_with_calls(adata))
        raise ValueError(f"There is no result with signed genes under the key {key!r}. Those that there are: {keys}.")
    if alpha is None:
        alpha = 0.05 if method.family == "makes studies" else result_params(adata, key, method.kind)["alpha"]
    check_between("alpha", alpha, 0, 1)

    table = method.calls(adata, key)
    table = table[call_signs(table, alpha) != 0]
    table = table.assign(source=table["call"].astype(str) if is_of_pair(table) else table.get("study", key))
    if "group" in table:
        table = table.assign(source=(table["group"] + ": ").fillna("") + table["source"])
    if n_genes is not None:
        check_count("n_genes", n_genes, 1)
        table = table.groupby("source", sort=False).head(n_genes)
    table = table.iloc[np.argsort(pd.factorize(table["source"])[0], kind="stable")]
    table = with_symbols(table[["source", "gene", "weight"]], adata, gene_symbols)
    return table.rename(columns={"gene": "target"}).reset_index(drop=True)
