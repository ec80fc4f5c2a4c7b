"""Turn other tools' result tables into studies."""

import numpy as np
import pandas as pd

from .._checks.errors import InputError, message_of
from .._checks.messages import logger
from .._numerics.fdr import benjamini_hochberg
from .._store.columns import Columns
from .._store.records import DE_COLUMNS, Study
from ..io import read_de
from ..io._results.failed_fits import without_failed_fits
from ..io._results.tools import SCREEN_TOOLS
from ._duplicates import map_genes
from ._signatures import explain_if_meant_as_signatures

# A whole table may look filtered by chance, but no more often than this.
_CHANCE = 1e-6
_ENOUGH_FOLD_CHANGES = 50
# Genes without counts share a fold change that is 0 but for rounding.
_NEARLY_ZERO = 0.005


def read_table(
    name: str, frame: pd.DataFrame, gene_symbols: str | None, *, complete: bool, allow_cells: bool
) -> pd.DataFrame:
    """Bring a table to the columns of `io.read_de`, and refuse one that was filtered or that tested cells."""
    # `get.de` writes its groups as `io.read_de` does.
    has_groups = {"group", *DE_COLUMNS} <= set(frame.columns)
    groupby = "group" if has_groups and ("se_derived" in frame or frame["group"].nunique() > 1) else None
    try:
        table = read_de(frame, gene=gene_symbols if gene_symbols in frame else None, groupby=groupby)
    except ValueError as error:
        explain_if_meant_as_signatures(name, frame)
        raise InputError(
            "Study {name!r}: {cause} {@io.read_de} takes these options.", name=name, cause=message_of(error)
        ) from None
    for group, rows in _groups(table).items():
        if not complete and (sign := _sign_of_filtering(rows)):
            raise InputError(
                "The table of {name!r} looks filtered{where}: {sign}. Genes that were chosen for their result make "
                "every comparison wrong. Export all tested genes (limma `topTable(n=Inf)`, edgeR `topTags(n=Inf)`, "
                "DESeq2 `results()` unfiltered, Seurat `logfc.threshold=0, only.pos=FALSE`). If the table is whole, "
                "pass {@complete:True}.",
                name=name,
                where="" if group is None else f" in {group!r}",
                sign=sign,
            )
    if table.attrs["cells_as_replicates"] and table.attrs["tool"] not in SCREEN_TOOLS:
        if not allow_cells:
            raise InputError(
                "The table of {name!r} comes from {tool}, which tests cells as replicates, so its p-values say "
                "nothing about donors. Sum each donor's cells with {@pp.pseudobulk}, and fit those. If it was made "
                "from such sums, or if you want calls that hold for these cells only, pass {@allow_cells:True}.",
                name=name,
                tool=table.attrs["tool"],
            )
        logger.warning("The p-values of %r treat cells as replicates, so its calls hold for these cells only.", name)
    return without_failed_fits(name, table)


def by_gene(name: str, table: pd.DataFrame, names: pd.Series, rule: str | None) -> dict[str | None, pd.DataFrame]:
    """Return each group's results, with a row per gene."""
    return {group: _one_row_each(name, rows, names[rows.index], rule) for group, rows in _groups(table).items()}


def _groups(table: pd.DataFrame) -> dict[str | None, pd.DataFrame]:
    if "group" not in table:
        return {None: table}
    return {str(group): rows for group, rows in table.groupby("group", sort=False) if rows["pval"].notna().any()}


def _one_row_each(name: str, table: pd.DataFrame, names: pd.Series, rule: str | None) -> pd.DataFrame:
    """Apply the rule for duplicates, as far as a table allows it."""
    if names.dropna().duplicated().any():
        if rule == "sum":
            raise InputError(
                'The table of {name!r} has duplicate genes, and results cannot be summed. Use {@duplicates:"max_mean"} '
                'or `"drop"`.',
                name=name,
            )
        if rule == "max_mean" and table["mean_expr"].isna().all():
            raise InputError(
                "The table of {name!r} has duplicate genes, but no mean expression to choose by. Export it with that "
                'column, or use {@duplicates:"drop"}.',
                name=name,
            )
    # Rows are often sorted by p-value, so their order must not break ties.
    tie_break = pd.util.hash_array(table["mean_expr"].to_numpy() + table["log_fc"].fillna(0).abs().to_numpy())
    ranks = np.argsort(np.lexsort([tie_break, table["mean_expr"].fillna(-np.inf)]))
    gene_map = map_genes(name, names, rule, ranks if rule == "max_mean" else None)
    return table.iloc[gene_map.features].set_axis(gene_map.genes)


def table_study(name: str, group: str | None, table: pd.DataFrame, genes: pd.Index) -> Study:
    """Align a table with the genes of the combined object."""
    kept = table[DE_COLUMNS].copy()
    if kept["padj"].isna().all():
        kept["padj"] = benjamini_hochberg(kept["pval"].to_numpy())
    extras = {mark: table.attrs[mark] for mark in ("tool", "cells_as_replicates", "shrunken") if mark in table.attrs}
    extras["se_derived"] = bool(table["se_derived"].any())
    return Study(name, group, Columns.of(kept.reindex(genes)), "table", extras=extras)


def _sign_of_filtering(table: pd.DataFrame) -> str | None:
    """Look for the unchanged genes that every whole table has: large p-values, and fold changes around 0."""
    pvalues, log_fc = table["pval"].dropna(), table["log_fc"].dropna()
    if pvalues.max() < min(0.5, _CHANCE ** (1 / len(pvalues))):
        return f"its largest p-value is {pvalues.max():.2g}"
    if len(log_fc) >= _ENOUGH_FOLD_CHANGES:
        # Near 0 fold changes are evenly spread, so each further one within twice the smallest halves the chance.
        smallest = log_fc.abs().min()
        if smallest > _NEARLY_ZERO and 0.5 ** (log_fc.abs() < 2 * smallest).sum() < _CHANCE:
            return f"no log2 fold change is closer to 0 than {smallest:.2g}"
        if (log_fc > 0).all() or (log_fc < 0).all():
            return "all its fold changes have the same sign"
    return None
