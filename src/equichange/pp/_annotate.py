"""Add the symbols of gene IDs."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.arguments import check_anndata
from .._checks.errors import InputError
from .._checks.labels import as_label
from .._checks.messages import listing, logger
from .._docs import documented
from .._genes.names import Names
from .._genes.species import origin_of
from .._genes.tables import SPECIES, gene_table
from .._store.slots import copy_of


@documented
def annotate(adata: AnnData, *, key_added: str = "symbol", copy: bool = False) -> AnnData | None:
    """Add the symbols of genes that are named by Ensembl or Entrez IDs of human, mouse or rat. Nothing is downloaded.

    The IDs tell the species, and may have versions. `var_names` stay as they are. To show the symbols, pass
    `gene_symbols="symbol"` to a getter, a plot or the report. Gene sets and `pp.combine` match IDs without this.

    Parameters
    ----------
    adata
        With the IDs as `var_names`. Names that are symbols already are copied.
    key_added
        The column of `var` to write. If it exists, only its gaps are filled.

    Returns
    -------
    `None`, or the copy.

    `.var[key_added]`
        The current symbol, or NaN for a gene that has none in the tables.

    Examples
    --------
    >>> import anndata as ad, equichange as ec, pandas as pd
    >>> adata = ad.AnnData(var=pd.DataFrame(index=["ENSG00000186092.7", "ENSG00000141510.18"]))
    >>> ec.pp.annotate(adata)
    >>> adata.var["symbol"].tolist()
    ['OR4F5', 'TP53']
    """
    check_anndata(adata, writes=not copy)
    if not isinstance(key_added, str) or not key_added or set(key_added) & set("/\\"):
        raise ValueError(f"`key_added` must be a name without a slash, which could not be saved; got {key_added!r}.")
    labels = [as_label(name).strip() for name in adata.var_names]
    names = Names.of(labels)
    origin = origin_of(names)
    if not origin.species:
        raise InputError(
            "The species of the genes cannot be told: names like {names} are not Ensembl or Entrez IDs of human, mouse "
            "or rat genes. Put such IDs into `var_names`, or rename the genes with {@gene_map=} in {@pp.combine}.",
            names=listing(labels[:3]),
        )
    symbols = np.where((names.kinds == "symbol") & (names.kind == "symbol"), names.given, np.nan)
    for species in SPECIES:
        if species in origin.species or names.of_ensembl(species).any():
            table, lacking = gene_table(species), pd.isna(symbols)
            symbols[lacking] = table.names(table.find(names)[0][lacking], "symbol")
    column = pd.Series(symbols[names.given.get_indexer(labels)], adata.var.index, object)
    logger.info("%s of the %s genes have a symbol.", f"{column.count():,}", f"{len(column):,}")
    if key_added in adata.var:
        earlier = adata.var[key_added].astype(object).map(as_label, na_action="ignore")
        column = earlier.where(earlier.notna() & (earlier != ""), column.to_numpy())
    adata = copy_of(adata) if copy else adata
    adata.var[key_added] = pd.Categorical(column)
    return adata if copy else None
