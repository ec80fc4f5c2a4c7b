"""Read one comparison from another tool's result table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd

from .._messages import listing, logger
from ._cells import decimal_mark, mangled_names, to_labels, to_numbers
from ._columns import choose_columns, find_genes, locate, select_comparison
from ._names import EFFECTS, NUMBERS, recognise_tool, simplify
from ._source import Source, from_file, from_frame
from ._statistics import Statistics, complete, derive_pvalues, has

_NUMERIC = [field.name for field in fields(Statistics)]
_COLUMNS = ["gene", *_NUMERIC, "se_derived"]
_LARGE = ("stat", "df", "mean_expr", "fold_change")


def read_de(
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    gene: str | None = None,
    columns: Mapping[str, str | None] | None = None,
    sheet: str | int | None = None,
    group: str | int | Sequence[str | int] | None = None,
) -> pd.DataFrame:
    """Read a table of differential expression that another tool wrote.

    Tables of DESeq2, PyDESeq2, edgeR, limma, GEO2R, Seurat, scanpy, pertpy and `get.de` are recognised by
    their columns. Pass the result to `pp.combine`.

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
        `gene`, and `group` for the column that tells comparisons apart. `None` ignores a column.
    sheet
        The name or position of the sheet, if several hold a table.
    group
        The comparison to read, if the table holds several: a cluster, contrast, study or group, or a tuple
        such as `(study, group)`.

    Returns
    -------
    A row per named row of the table, in its order. Numbers that it neither gives nor determines are NaN.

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
        Whether `se` was derived as `log_fc / stat`.
    `.attrs["tool"]`, `.attrs["cells_as_replicates"]`
        The tool's name or `"unknown"`, and whether it tests cells instead of samples.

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
    is_frame = isinstance(source, pd.DataFrame)
    try:
        if isinstance(source, pd.DataFrame):
            if sheet is not None:
                raise ValueError("A DataFrame has no sheets. Leave out `sheet`.")
            if gene in (None, "gene") and group is None and not columns and _is_finished(source):
                return source.reset_index(drop=True)
            return _interpret(from_frame(source), gene, columns, group, source.attrs)
        wanted = {simplify(name) for name in (gene, *columns, *columns.values()) if name is not None}
        saved = from_file(Path(source).expanduser(), sheet=sheet, wanted=wanted)
        return _interpret(saved, gene, columns, group, {})
    except ValueError as error:
        name = "the table" if is_frame else repr(os.fspath(source))
        raise ValueError(f"Cannot read {name}. {error}") from None


def _is_finished(frame: pd.DataFrame) -> bool:
    """Recognise our own output, unless an edit has made it invalid."""
    return (
        list(frame.columns) == _COLUMNS
        and {"tool", "cells_as_replicates"} <= frame.attrs.keys()
        and list(frame.dtypes)[1:] == [float] * len(_NUMERIC) + [bool]
        and pd.api.types.infer_dtype(frame["gene"]) == "string"
        and frame["gene"].notna().all()
        and frame["pval"].notna().any()
        and not ((frame["pval"] < 0) | (frame["pval"] > 1) | (frame["se"] <= 0) | (frame["df"] <= 0)).any()
        and not np.isinf(frame[["log_fc", "se"]].to_numpy()).any()
    )


def _interpret(
    source: Source, gene: str | None, columns: Mapping[str, str | None], group: object, attrs: Mapping
) -> pd.DataFrame:
    if source.cells.empty:
        raise ValueError(f"It has no rows below the header {listing(source.names)}. Export it again.")
    tool = recognise_tool(source.keys)
    chosen = choose_columns(source, columns, tool)
    if "pval" not in chosen and "se" not in chosen:
        raise ValueError(_no_pvalues(source, chosen))
    if gene is not None:
        chosen["gene"] = locate(source, gene)
    elif "gene" not in chosen:
        chosen["gene"] = find_genes(source, set(chosen.values()))

    genes = to_labels(source.cells[chosen["gene"]])
    if (genes == "").all():
        raise ValueError(f"Column {source.names[chosen['gene']]!r} is empty. Pick another with `gene=`.")
    rows = select_comparison(source, genes, group, column=chosen.get("group"), tool=tool)
    if genes[-1].lower() == "total":
        rows = np.append(rows[:-1], False)
    source.cells, genes = source.cells[rows], genes[rows]
    table = _read_numbers(source, chosen)

    lacked_se = not has(table.se)
    stat_name = source.keys[chosen["stat"]] if "stat" in chosen else ""
    if "pval" not in chosen:
        if not derive_pvalues(table, tool=tool, stat_name=stat_name, keys=source.keys):
            raise ValueError(_no_pvalues(source, chosen))
    elif not has(table.pval):
        raise ValueError(f"Column {source.names[chosen['pval']]!r} has no p-values. Export it again.")
    elif tool != "equichange" or not (has(table.df) or lacked_se):
        complete(table, tool=attrs.get("tool", tool), stat_name=stat_name, keys=source.keys)
    derived = lacked_se & ~np.isnan(table.se)
    if "sederived" in source.keys:
        marks = to_labels(source.cells[source.keys.index("sederived")])
        derived |= np.array([mark.lower() in ("true", "1") for mark in marks])

    result = pd.DataFrame({"gene": genes, **vars(table), "se_derived": derived})
    result = _named_rows(result, source.names[chosen["gene"]])
    result.attrs = {"tool": tool, "cells_as_replicates": tool in ("Seurat", "scanpy"), **attrs}
    if "tool" not in attrs:
        _report(result, source, chosen)
    return result


def _read_numbers(source: Source, chosen: Mapping[str, int]) -> Statistics:
    """Parse and check the numeric columns, and bring the fold changes to log2."""
    numeric = {meaning: column for meaning, column in chosen.items() if meaning in NUMBERS}
    mark = decimal_mark(source, (column for meaning, column in numeric.items() if meaning not in _LARGE))
    values = {meaning: np.full(len(source.cells), np.nan) for meaning in NUMBERS}
    for meaning, column in numeric.items():
        values[meaning] = to_numbers(source, column, mark=mark, may_be_large=meaning in _LARGE)

    ratio = values["fold_change"]
    for meaning, wrong, rule in (
        ("pval", (values["pval"] < 0) | (values["pval"] > 1), "a p-value lies between 0 and 1"),
        ("padj", (values["padj"] < 0) | (values["padj"] > 1), "a p-value lies between 0 and 1"),
        ("se", values["se"] < 0, "a standard error is not negative"),
        ("df", values["df"] < 0, "degrees of freedom are not negative"),
        ("fold_change", (ratio < 0) & (ratio > -1), "only a log fold change lies between -1 and 0"),
    ):
        if wrong.any():
            place = source.place(source.cells.index[wrong][0], chosen[meaning])
            raise ValueError(
                f"It has {values[meaning][wrong][0]:g} in {place}, but {rule}. Correct it, or name the right "
                f"column with `columns={{{meaning!r}: ...}}`."
            )

    if "log_fc" not in chosen and "ln_fc" in chosen:
        logger.info("%r holds natural logs, which are converted to log2.", source.names[chosen["ln_fc"]])
        values["log_fc"], values["se"] = values["ln_fc"] / np.log(2), values["se"] / np.log(2)
    elif "log_fc" not in chosen and "fold_change" in chosen:
        if "se" in chosen:
            raise ValueError("The scale of `se` beside a plain ratio is unknown. Add `'se': None` to `columns`.")
        # Some tools write a halving as -2.
        values["log_fc"] = np.sign(ratio) * np.log2(np.abs(np.where(ratio == 0, np.nan, ratio)))
    if n_infinite := np.isinf(values["log_fc"]).sum():
        logger.warning("%d infinite fold changes are treated as missing.", n_infinite)
    values["log_fc"][np.isinf(values["log_fc"])] = np.nan
    values["se"][np.isinf(values["se"]) | (values["se"] == 0)] = np.nan
    values["df"][values["df"] == 0] = np.nan
    return Statistics(**{name: values[name] for name in _NUMERIC})


def _named_rows(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Drop rows without a gene, and the notes that people type below a table."""
    is_blank = table[_NUMERIC].isna().all(axis=1)
    unnamed = table["gene"] == ""
    if n_lost := (unnamed & ~is_blank).sum():
        logger.warning("%d rows without a name in %r are left out.", n_lost, column)
    is_note = is_blank & table["gene"].str.contains(" ", regex=False)
    return table[~unnamed & ~is_note].reset_index(drop=True)


def _no_pvalues(source: Source, chosen: Mapping[str, int]) -> str:
    adjusted = f" {source.names[chosen['padj']]!r} is adjusted and cannot stand in." if "padj" in chosen else ""
    return (
        f"Raw p-values are missing: the columns are {listing(source.names, 30)}.{adjusted} Export the table "
        "with its raw p-values, or name their column with `columns={'pval': ...}`."
    )


def _report(table: pd.DataFrame, source: Source, chosen: Mapping[str, int]) -> None:
    tool = table.attrs["tool"]
    logger.info("Read %d rows; the tool is %s.", len(table), tool)
    if table["se_derived"].any():
        logger.info("Standard errors are derived from the fold change and the statistic.")
    if table.attrs["cells_as_replicates"]:
        logger.warning(
            "%s's p-values treat cells as replicates, unless it was run on pseudobulk samples. They are then "
            "far too small for claims about donors: use `pp.pseudobulk` and `tl.de` on the cells instead.",
            tool,
        )
    if tool == "pertpy" and "sd" in source.keys and "log_fc" in chosen:
        logger.warning(
            "pertpy's Statsmodels reports effects in the units of its input, and they are taken as log2. For "
            "natural logs, as from `sc.pp.log1p` or a GLM, pass `columns={'ln_fc': 'log_fc'}`."
        )
    if table["log_fc"].isna().all():
        is_empty = not chosen.keys().isdisjoint(EFFECTS)
        # A table of only genes and p-values is meant that way.
        report = logger.warning if is_empty or len(source.names) > 3 else logger.info
        report(
            "The table has no fold changes, so it serves only methods that need p-values alone. %s",
            "Their column is empty." if is_empty else "If a column holds them, name it with `io.read_de(columns=)`.",
        )
    elif n_missing := (table["log_fc"].isna() & table["pval"].notna()).sum():
        logger.warning("%d of %d genes have a p-value but no fold change.", n_missing, len(table))
    if mangled := mangled_names(table["gene"].to_numpy(dtype=object)):
        logger.warning(
            "%d gene names look like a spreadsheet's dates or numbers: %s. They are kept as they are, since "
            "2-Mar can be MARCH2 or MARC2. Export the table again, or pick an ID column with `gene=`.",
            len(mangled),
            listing(mangled),
        )
