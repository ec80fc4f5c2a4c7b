"""What the getters share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.labels import gene_positions, gene_symbols_of
from .._checks.messages import listing
from .._store.records import DE_COLUMNS, Study
from .._store.results import Result, read_result


def gene_ids(adata: AnnData, genes: list[str], gene_symbols: str | None) -> list[str]:
    """Return the `var_names` of genes that are given by those, or by their symbols."""
    symbols = gene_symbols_of(adata.var, gene_symbols)
    gene_positions(pd.Index([*symbols, *symbols.index]).unique(), genes)
    ids = []
    for gene in genes:
        matches = symbols.index[symbols == gene]
        if len(matches) > 1:
            raise ValueError(f"Several genes have the symbol {gene!r}. Name one of them: {listing(matches)}.")
        ids.append(matches[0] if len(matches) else gene)
    return ids


def with_symbols(table: pd.DataFrame, adata: AnnData, gene_symbols: str | None) -> pd.DataFrame:
    """Put `symbol` behind `gene`, if `gene_symbols` names a column of `var`."""
    if gene_symbols is None:
        return table
    symbols = gene_symbols_of(adata.var, gene_symbols)
    table, positions = table.copy(deep=False), symbols.index.get_indexer(table["gene"])
    table.insert(table.columns.get_loc("gene") + 1, "symbol", symbols.to_numpy()[positions])
    return table


def most_significant_first(
    table: pd.DataFrame, strength: str | None = None, other_test: str | None = None
) -> pd.DataFrame:
    """Sort by `pval`, or where it is missing by an `other_test`, within each group and study.

    The size of the column `strength` breaks ties.
    """
    keys = [] if strength is None else [-table[strength].abs()]
    if other_test is not None:
        keys.append(table[other_test].where(table["pval"].isna()))
    keys += [table["pval"], *(pd.factorize(table[column])[0] for column in ("study", "group") if column in table)]
    return table.iloc[np.lexsort(keys)].reset_index(drop=True)


def gene_result(
    adata: AnnData, key: str, kind: str, strength: str, other_test: str | None = None, gene_symbols: str | None = None
) -> pd.DataFrame:
    """Return a cross-study result that has a row per gene."""
    result = read_result(adata, key, kind)
    table = most_significant_first(result.remaining_genes(), strength, other_test)
    return with_studies(with_symbols(table, adata, gene_symbols), result)


def with_studies(table: pd.DataFrame, result: Result) -> pd.DataFrame:
    """Note a result's `studies` in the table's `attrs`, and those `opposing` the rest if it has looked for them."""
    table.attrs["studies"] = result.params["studies"]
    if (checks := result.tables.get("checks")) is not None:
        table.attrs["opposing"] = checks["study"][checks["opposes"]].unique().tolist()
    return table


def result_params(adata: AnnData, key: str, kind: str) -> Mapping[str, Any]:
    """Return the arguments that made a result, with the names of its `studies`."""
    return read_result(adata, key, kind).params


def study_table(study: Study, columns: Sequence[str] = DE_COLUMNS) -> pd.DataFrame:
    """Return a study's table with the columns `study` and `gene` in front."""
    return pd.DataFrame({"study": study.name, "gene": study.genes} | {name: study.table[name] for name in columns})


def with_gene_lists(result: Result, adata: AnnData, gene_symbols: str | None) -> pd.DataFrame:
    """Return the `table` with `genes`: each row's `members` that are left, by `symbol` if they have one."""
    table, members = result.tables["table"], result.remaining_genes("members")
    if gene_symbols is not None:
        members = with_symbols(members.drop(columns="symbol", errors="ignore"), adata, gene_symbols)
    keys = [column for column in members if column not in ("gene", "symbol")]
    lists = members.groupby(keys, dropna=False)["symbol" if "symbol" in members else "gene"].agg(";".join)
    table = table.merge(lists.astype(str).reset_index(name="genes").astype(table.dtypes[keys]), on=keys, how="left")
    return table.assign(genes=table["genes"].fillna(""))


def result_table(adata: AnnData, key: str, kind: str, name: str) -> pd.DataFrame:
    """Return a further table of a result, for a plot."""
    return read_result(adata, key, kind).tables[name]
