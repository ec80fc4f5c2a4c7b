"""A result's genes with their signs, to score samples with."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_count
from ..._checks.messages import listing
from ..._runner.getters import gene_result, result_params
from ..._store.slots import keys_of, kind_of
from ..de.get import de
from ..sharing.get import sharing

_KINDS = ("de", "eci", "tost", "replicability", "meta", "sharing")


def signature(
    adata: AnnData, *, key: str = "de", alpha: float | None = None, n_genes: int | None = None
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
        The gene, and its log2 fold change: the posterior or pooled one, or the mean of two.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.sharing(adata)
    >>> ec.get.signature(adata, key="sharing", n_genes=20)["source"].value_counts().to_dict()
    {'female': 20, 'male': 20}
    """
    if (kind := kind_of(adata, key)) not in _KINDS:
        keys = listing(own for kind in _KINDS for own in keys_of(adata, kind))
        raise ValueError(f"There is no result with signed genes under the key {key!r}. Those that there are: {keys}.")
    if alpha is None:
        alpha = 0.05 if kind == "de" else result_params(adata, key, kind)["alpha"]
    check_between("alpha", alpha, 0, 1)

    if kind == "de":
        table = de(adata, key=key).rename(columns={"study": "source", "log_fc": "weight"})
    elif kind == "sharing":
        table = sharing(adata, key=key).rename(columns={"study": "source", "log_fc": "weight", "lfsr": "padj"})
    elif kind == "meta":
        table = gene_result(adata, key, kind, "effect").rename(columns={"effect": "weight"}).assign(source=key)
    elif kind == "replicability":
        table = gene_result(adata, key, kind, "log_fc")
        # The test's direction counts. Tables without standard errors have no pooled size.
        signs = np.where(table["direction"] == "up", 1, -1)
        table = table.assign(source=key, weight=signs * table["log_fc"].abs().fillna(1))[~table["both_directions"]]
    else:
        table = gene_result(adata, key, kind, "log_fc_a").query("call in ('equivalent', 'inverse')")
        size = (table["log_fc_a"].abs() + table["log_fc_b"].abs()) / 2
        table = table.assign(source=table["call"].astype(str), weight=np.sign(table["log_fc_a"]) * size)

    table = table[(table["padj"] < alpha) & table["weight"].notna()]
    if "group" in table:
        table = table.assign(source=(table["group"] + ": ").fillna("") + table["source"])
    if n_genes is not None:
        check_count("n_genes", n_genes, 1)
        table = table.groupby("source", sort=False).head(n_genes)
    table = table.iloc[np.argsort(pd.factorize(table["source"])[0], kind="stable")]
    return pd.DataFrame({"source": table["source"], "target": table["gene"], "weight": table["weight"]}).reset_index(
        drop=True
    )
