"""Read a result table's numeric columns: parse them, check them, and bring them to one scale."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..._checks.errors import InputError
from ..._checks.messages import logger
from .._table.headings import NUMBERS, PVALUES
from .._table.raw import RawTable
from .._table.values import decimal_mark, to_labels, to_numbers

_LARGE = ("stat", "df", "mean_expr", "fold_change")
# Tools report log2 fold changes of about 30 for a gene that one group lacks. No log2 of a measurement reaches 64.
_LARGEST = {"log_fc": 40, "mean_expr": 64}


def read_numbers(table: RawTable, chosen: Mapping[str, int], tool: str) -> pd.DataFrame:
    """Return a column for each meaning of `NUMBERS`, with effects in log2, and the table's own `se_derived`."""
    numeric = {meaning: column for meaning, column in chosen.items() if meaning in NUMBERS}
    mark = decimal_mark(table, (column for meaning, column in numeric.items() if meaning not in _LARGE))
    values = {meaning: np.full(len(table.cells), np.nan) for meaning in NUMBERS}
    for meaning, column in numeric.items():
        values[meaning] = to_numbers(table, column, mark=mark, may_be_large=meaning in _LARGE)
    _check_ranges(values, table, chosen)
    if "pval" not in chosen:
        values["pval"] = 10 ** -np.abs(values["log10_pval"])
    if not chosen.keys().isdisjoint(PVALUES):
        # MSstats writes 0 there for a protein that it could not test.
        values["padj"][np.isnan(values["pval"])] = np.nan
    _to_log2(values, table, chosen)

    # Cuffdiff writes the largest float for infinity.
    if n_infinite := (is_infinite := np.abs(values["log_fc"]) > 1e300).sum():
        logger.warning("%d infinite fold changes are treated as missing.", n_infinite)
    values["log_fc"][is_infinite] = np.nan
    values["se"][np.isinf(values["se"]) | (values["se"] == 0)] = np.nan
    values["df"][values["df"] == 0] = np.nan
    numbers = pd.DataFrame(values)
    if tool == "Cuffdiff":
        numbers.loc[_text(table, "status") != "ok"] = np.nan
    if tool != "equichange":
        _refuse_unlogged(numbers, table, chosen)
    numbers["se_derived"] = "sederived" in table.keys and _text(table, "sederived").isin(["true", "1"])
    return numbers


def _text(table: RawTable, key: str) -> pd.Series:
    return pd.Series(to_labels(table.cells[table.keys.index(key)])).str.lower()


def _check_ranges(values: Mapping[str, np.ndarray], table: RawTable, chosen: Mapping[str, int]) -> None:
    ratio, log_p = values["fold_change"], values["log10_pval"]
    for meaning, wrong, rule in (
        ("pval", (values["pval"] < 0) | (values["pval"] > 1), "a p-value lies between 0 and 1"),
        ("padj", (values["padj"] < 0) | (values["padj"] > 1), "a p-value lies between 0 and 1"),
        ("se", values["se"] < 0, "a standard error is not negative"),
        ("df", values["df"] < 0, "degrees of freedom are not negative"),
        ("fold_change", (ratio < 0) & (ratio > -1), "only a log fold change lies between -1 and 0"),
        ("log10_pval", (log_p < 0) & (log_p > 0).any(), "the logs of p-values all have one sign"),
    ):
        if wrong.any():
            raise InputError(
                "It has {value:g} in {place}, but {rule}. Correct it, or name the right column with "
                "{@columns:{{{meaning!r}: ...}}}.",
                value=values[meaning][wrong][0],
                place=table.place(table.cells.index[wrong][0], chosen[meaning]),
                rule=rule,
                meaning=meaning,
            )


def _to_log2(values: dict[str, np.ndarray], table: RawTable, chosen: Mapping[str, int]) -> None:
    if "log_fc" in chosen:
        return
    if "ln_fc" in chosen:
        logger.info("%r holds natural logs, which are converted to log2.", table.names[chosen["ln_fc"]])
        values["log_fc"] = values["ln_fc"]
        for meaning in ("log_fc", "se", "ci_low", "ci_high"):
            values[meaning] = values[meaning] / np.log(2)
    elif "fold_change" in chosen:
        if "se" in chosen:
            raise InputError("The scale of `se` beside a plain ratio is unknown. Add {@columns:{{'se': None}}}.")
        values["log_fc"] = values["fold_change"]
        for meaning in ("log_fc", "ci_low", "ci_high"):
            # Some tools write a halving as -2.
            ratio = np.where(values[meaning] == 0, np.nan, values[meaning])
            values[meaning] = np.sign(ratio) * np.log2(np.abs(ratio))


def _refuse_unlogged(numbers: pd.DataFrame, table: RawTable, chosen: Mapping[str, int]) -> None:
    # Of the means, only limma's is on the scale of the fit.
    is_fitted_mean = "mean_expr" in chosen and table.keys[chosen["mean_expr"]] == "aveexpr"
    for meaning in _LARGEST if is_fitted_mean else ["log_fc"]:
        size = numbers.loc[numbers["log_fc"].notna(), meaning].abs()
        if (size > _LARGEST[meaning]).mean() > 0.01:
            raise InputError(
                "Its {what} reach {size:,.0f}, so they are not log2 values: the test seems to have run on values that "
                "were not logged. Take logs and run it again. If the column holds plain ratios, name it with "
                "{@columns:{{'fold_change': ...}}}.",
                what="fold changes" if meaning == "log_fc" else "mean values",
                size=size.max(),
            )
