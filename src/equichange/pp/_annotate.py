"""Add the symbols of gene IDs."""

import re
from functools import reduce

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.arguments import check_anndata
from .._checks.errors import InputError
from .._checks.labels import as_label
from .._checks.messages import listing, logger
from .._genes.names import Names
from .._genes.species import origin_of
from .._genes.tables import SPECIES, gene_table
from .._public import public
from .._store.slots import copy_of

# Any species' Ensembl ID, or a number, which `pp.combine` may have marked with its species.
_ID = re.compile(r"(ENS[A-Z]*\d{6,}\S*|\d+)( \(.+\))?")


@public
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
        The current symbol, or NaN for a gene that has none in the tables. After `pp.combine` across species, a gene
        without an orthologue gets its own species' symbol.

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
    # After `pp.combine`, the IDs that found no partner are among other names. Their inputs tell the species.
    inputs = [adata.var[column] for column in adata.var if re.fullmatch(r"original_\d+", str(column))]
    found = [symbols for genes in (adata.var.index.to_series(), *inputs) if (symbols := _symbols(genes)) is not None]
    if not found:
        raise InputError(
            "The species of the genes cannot be told: names like {names} are not Ensembl or Entrez IDs of human, mouse "
            "or rat genes. Put such IDs into `var_names`, or rename the genes with {@gene_map=} in {@pp.combine}.",
            names=listing(adata.var_names[:3]),
        )
    column = pd.Series(reduce(lambda ours, more: np.where(pd.isna(ours), more, ours), found), adata.var.index, object)
    logger.info("%s of the %s genes have a symbol.", f"{column.count():,}", f"{len(column):,}")
    if key_added in adata.var:
        earlier = adata.var[key_added].astype(object).map(as_label, na_action="ignore")
        column = earlier.where(earlier.notna() & (earlier != ""), column.to_numpy())
    adata = copy_of(adata) if copy else adata
    adata.var[key_added] = pd.Categorical(column)
    return adata if copy else None


def _symbols(genes: pd.Series) -> np.ndarray | None:
    """Return each name's symbol or NaN, if the names tell their species."""
    labels = genes.astype(object).map(lambda name: as_label(name).strip(), na_action="ignore")
    names = Names.of(labels.dropna())
    is_id = np.array([_ID.fullmatch(name) is not None for name in names.bare], bool)
    species = origin_of(names).species
    are_symbols = (bool(species) and names.kind == "symbol") or bool(origin_of(Names.of(names.given[~is_id])).species)
    if not species and not are_symbols:
        return None
    symbols = np.where(~is_id & are_symbols, names.given, np.nan)
    for one in SPECIES:
        if one in species or names.of_ensembl(one).any():
            table, lacking = gene_table(one), pd.isna(symbols)
            symbols[lacking] = table.names(table.find(names)[0][lacking], "symbol")
    return pd.Series(symbols, names.given, object).reindex(labels).to_numpy()
