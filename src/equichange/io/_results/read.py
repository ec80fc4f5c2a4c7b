"""Read another tool's result table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..._checks.errors import InputError, Message
from ..._checks.labels import COUNTERS
from ..._checks.messages import listing, logger, warn
from .._table.find import find_genes, locate
from .._table.gene_names import mangled_names
from .._table.headings import EFFECTS, PVALUES, is_known, is_row_names, simplify
from .._table.raw import RawTable, from_frame, from_rows, naming
from .._table.source import TOP_ROWS, read_rows
from .._table.values import matching, to_genes
from .columns import choose_columns, cuffdiff_genes, n_known, why_no_pvalues, with_galaxy_names
from .comparisons import select_rows
from .numbers import read_numbers
from .statistics import Finding, Origin, Statistics, can_test, has, may_be_shrunken, reconcile, retest, se_from_interval
from .tools import SCREEN_TOOLS, recognise_tool, tests_cells

_NUMERIC = [field.name for field in fields(Statistics)]
_COLUMNS = ["gene", *_NUMERIC, "se_derived"]
_FINDINGS: dict[Finding, str] = {
    "retested": "The p-values do not test the fold change against zero, but a threshold, another term or several "
    "coefficients. They are replaced by the test of log_fc / se. {@columns:{{'log_fc': None}}} keeps them, without "
    "a direction.",
    "shrunken": "The fold changes are shrunken, as by DESeq2's lfcShrink. They serve to compare directions. To compare "
    "sizes, export the results before shrinking.",
    "threshold": "The p-values test a fold-change threshold, as `treat` and `glmTreat` do, so they give no standard "
    "error. To compare the sizes of changes, export the test against zero.",
}


def read_de(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    gene: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    sheet: str | int | None = None,
    group: str | int | Sequence[str | int] | None = None,
    groupby: str | None = None,
) -> pd.DataFrame:
    """Read a table of differential expression that another tool wrote.

    Tables of DESeq2, PyDESeq2, edgeR, limma, GEO2R, sleuth, Cuffdiff, MSstats, muscat, dreamlet, Seurat, scanpy,
    pertpy, presto, Libra, sceptre and `get.de` are recognised by their columns. Each p-value is checked to test its
    fold change against zero. Pass the result to `pp.combine`.

    Parameters
    ----------
    source
        A DataFrame, or the path of a text file (also gzipped) or an Excel workbook.
    gene
        The column that names the genes; `"index"` for unnamed row names. By default the tool's own gene
        column, else the row names, else a column of IDs, else one of symbols.
    columns
        The table's names for columns that are not recognised, such as `{"log_fc": "beta", "pval": "prob"}`.
        The keys are the numeric columns below, `ln_fc` for natural logs, `fold_change` for plain ratios,
        `log10_pval`, `ci_low` and `ci_high`, `gene`, and `group` for the column that tells comparisons apart.
        `None` ignores a column.
    sheet
        The name or position of the sheet, if several hold a table.
    group
        The comparison to read, if the table holds several: a cluster, contrast, study or group, or a tuple
        such as `(study, group)`.
    groupby
        A column of cell types or other groups, which are all read. `pp.combine` keeps them apart, as `tl.de` does
        with its `groupby`. In a table of `get.de` it is called `"group"`.

    Returns
    -------
    A row per named row of the table, in its order. Numbers that it neither gives nor determines are NaN.

    `group`
        With `groupby` only.
    `gene`
        The name as text. Repeated names are kept.
    `log_fc`, `se`
        The log2 fold change and its standard error.
    `stat`, `df`
        A signed t statistic and its degrees of freedom, which are infinite for a normal statistic.
    `pval`, `padj`
        The raw p-value, and the tool's adjusted one, which no test uses.
    `mean_expr`
        Mean expression on the tool's scale.
    `se_derived`
        Whether `se` was derived from the statistic, the p-value or an interval.
    `.attrs["tool"]`, `.attrs["cells_as_replicates"]`
        The tool's name or `"unknown"`, and whether it tests cells instead of samples.
    `.attrs["shrunken"]`
        Present if the fold changes are shrunken.

    Examples
    --------
    >>> import equichange as ec
    >>> import pandas as pd
    >>> top_table = pd.DataFrame(
    ...     {"logFC": [2.0, -0.5], "AveExpr": [7.1, 5.3], "t": [4.0, -2.0], "P.Value": [0.0025183, 0.073388]},
    ...     index=["ISG15", "ACTB"],
    ... )
    >>> table = ec.io.read_de(top_table)
    >>> table.attrs["tool"]
    'limma'
    >>> table[["gene", "log_fc", "se", "df"]].round(2)
        gene  log_fc    se    df
    0  ISG15     2.0  0.50  10.0
    1   ACTB    -0.5  0.25  10.0
    """
    if not isinstance(source, pd.DataFrame | str | os.PathLike):
        raise TypeError(f"`source` must be a path or a pandas DataFrame, not {type(source).__name__}.")
    if not isinstance(columns, Mapping | None):
        raise TypeError("`columns` must be a mapping such as {'log_fc': 'beta', 'pval': 'prob'}.")
    columns = dict(columns or {})
    with naming(source):
        if isinstance(source, pd.DataFrame):
            if sheet is not None:
                raise InputError("A DataFrame has no sheets. Leave out {@sheet}.")
            is_plain = gene in (None, "gene") and group is None and not columns
            if is_plain and groupby in (None, "group") and _is_finished(source, has_groups=groupby is not None):
                return source.reset_index(drop=True)
            return _interpret(from_frame(source), gene, columns, group, groupby, source.attrs)
        wanted = {simplify(name) for name in (gene, groupby, *columns, *columns.values()) if name is not None}
        rows = read_rows(Path(source).expanduser(), sheet, lambda row: n_known(row, wanted))
        table = _without_values(from_rows(rows), wanted)
        return _interpret(with_galaxy_names(table), gene, columns, group, groupby, {})


def _without_values(table: RawTable, wanted: set[str]) -> RawTable:
    """Leave out a wide table's unknown columns of many different values, such as those of its samples."""
    left_out = [
        i
        for i, key in enumerate(table.keys)
        if not (i < 30 or is_known(key) or is_row_names(key) or key in wanted or "val" in key)
        and table.cells[i].iloc[:TOP_ROWS].nunique() > 100
    ]
    return replace(table, cells=table.cells.drop(columns=left_out))


def _is_finished(frame: pd.DataFrame, *, has_groups: bool) -> bool:
    """Recognise our own output, unless an edit has made it invalid."""
    return (
        (list(frame.columns) == ["group", *_COLUMNS] or (list(frame.columns) == _COLUMNS and not has_groups))
        and {"tool", "cells_as_replicates"} <= frame.attrs.keys()
        and list(frame[_COLUMNS].dtypes)[1:] == [float] * len(_NUMERIC) + [bool]
        and pd.api.types.infer_dtype(frame["gene"]) == "string"
        and frame["gene"].notna().all()
        and frame["pval"].notna().any()
        and not ((frame["pval"] < 0) | (frame["pval"] > 1) | (frame["se"] <= 0) | (frame["df"] <= 0)).any()
        and not np.isinf(frame[["log_fc", "se"]].to_numpy()).any()
    )


def _interpret(
    table: RawTable,
    gene: str | None,
    columns: Mapping[str, str | None],
    group: object,
    groupby: str | None,
    attrs: Mapping,
) -> pd.DataFrame:
    if table.cells.empty:
        raise ValueError(f"It has no rows below the header {listing(table.names)}. Export it again.")
    tool = recognise_tool(table.keys)
    chosen = choose_columns(table, columns, tool)
    if chosen.keys().isdisjoint((*PVALUES, "se", "ci_low")):
        raise why_no_pvalues(table, chosen)
    if groupby is not None:
        chosen["groupby"] = locate(table, groupby)
    if gene is not None:
        chosen["gene"] = locate(table, gene)
    elif "gene" not in chosen:
        chosen["gene"] = cuffdiff_genes(table) if tool == "Cuffdiff" else find_genes(table, set(chosen.values()))

    genes = to_genes(table.cells[chosen["gene"]])
    if (genes == "").all():
        raise InputError("Column {column!r} is empty. Pick another with {@gene=}.", column=table.names[chosen["gene"]])
    rows, groups = select_rows(table, genes, chosen, group, tool=tool, is_one=columns.get("group", "") is None)
    rows = rows & ~pd.Index(genes, dtype=object).isin(COUNTERS)
    rows[-1] &= (genes[-1] or str(table.cells.iloc[-1, 0])).lower() != "total"

    stat_name = table.keys[chosen["stat"]] if "stat" in chosen else ""
    selected = table if rows.all() else replace(table, cells=table.cells[rows])
    marks = {"tool": tool, "cells_as_replicates": tests_cells(tool, selected), **attrs}
    origin = Origin(tool, table.keys, stat_name, marks["cells_as_replicates"])
    numbers = read_numbers(selected, chosen, tool).assign(gene=genes[rows])
    pvalues = next((table.names[chosen[meaning]] for meaning in PVALUES if meaning in chosen), None)
    if pvalues is not None and numbers["pval"].isna().all():
        raise ValueError(f"Column {pvalues!r} has no p-values. Export it again.")
    if pvalues is None and "df" not in chosen:
        logger.info("No p-values: log_fc / se is taken as normal. Add a `df` column if samples are few.")

    findings: set[Finding] = set()
    parts = []
    for _, part in [(None, numbers)] if groups is None else numbers.groupby(groups[rows], sort=False):
        statistics = Statistics(*(part[name].to_numpy(copy=True) for name in _NUMERIC))
        if not has(statistics.se) and not has(statistics.stat):
            se_from_interval(statistics, part["ci_low"].to_numpy(), part["ci_high"].to_numpy())
        if pvalues is not None:
            findings |= reconcile(statistics, origin) if has(statistics.pval) else set()
        elif can_test(statistics, origin) and not may_be_shrunken(statistics, origin):
            retest(statistics)
        else:
            raise why_no_pvalues(table, chosen)
        is_derived = part["se_derived"] | (part["se"].isna() & ~np.isnan(statistics.se))
        parts.append(part.assign(**vars(statistics), se_derived=is_derived)[_COLUMNS])

    result = parts[0] if groups is None else pd.concat(parts).sort_index()
    if groups is not None:
        result.insert(0, "group", groups[rows])
    result = _named_rows(result, table.names[chosen["gene"]])
    result.attrs = marks | ({"shrunken": True} if "shrunken" in findings else {})
    for finding in sorted(findings):
        warn(_FINDINGS[finding])
    if "tool" not in attrs:
        _report(result, table, chosen)
    return result


def _named_rows(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Drop rows without a gene or a group, and the notes that people type below a table."""
    is_blank = np.logical_and.reduce([table[name].isna() for name in _NUMERIC])
    unnamed = (table.filter(["group", "gene"]).to_numpy() == "").any(axis=1)
    if n_lost := (unnamed & ~is_blank).sum():
        where = " or a group" if "group" in table else ""
        logger.warning("%d rows without a name in %r%s are left out.", n_lost, column, where)
    is_note = is_blank.copy()
    is_note[is_blank] = matching(table["gene"].to_numpy()[is_blank], " ")
    return (table[~unnamed & ~is_note] if (unnamed | is_note).any() else table).reset_index(drop=True)


def _report(result: pd.DataFrame, table: RawTable, chosen: Mapping[str, int]) -> None:
    tool = result.attrs["tool"]
    logger.info("Read %d rows; the tool is %s.", len(result), tool)
    if result["se_derived"].any():
        logger.info("Standard errors are derived from the statistic, the p-value or the interval.")
    if result.attrs["cells_as_replicates"] and tool not in SCREEN_TOOLS:
        warn(
            "{tool}'s p-values treat cells as replicates, unless it was run on pseudobulk samples. They are then "
            "far too small for claims about donors: use {@pp.pseudobulk} and {@tl.de} on the cells instead.",
            tool=tool,
        )
    if result["log_fc"].isna().all():
        is_empty = not chosen.keys().isdisjoint(EFFECTS)
        # A table of only genes and p-values is meant that way.
        report = logger.warning if is_empty or len(table.names) > 3 else logger.info
        cause = "If a column holds them, name it with {@columns=} of {@io.read_de}."
        cause = "Their column is empty." if is_empty else cause
        report(Message("The table has no fold changes, so it serves only methods that need p-values alone. " + cause))
    elif n_missing := (result["log_fc"].isna() & result["pval"].notna()).sum():
        logger.warning("%d of %d genes have a p-value but no fold change.", n_missing, len(result))
    if mangled := mangled_names(result["gene"].to_numpy(dtype=object)):
        warn(
            "{n_mangled} gene names look like a spreadsheet's dates or numbers: {mangled}. They are kept as they "
            "are, since 2-Mar can be MARCH2 or MARC2. Export the table again, or pick an ID column with {@gene=}.",
            n_mangled=len(mangled),
            mangled=listing(mangled),
        )
