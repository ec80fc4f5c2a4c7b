"""Make a table's statistics describe one test: that of its fold change against zero.

A column's name does not tell the test, so the p-values are held against `log_fc / se`. If they test something else,
that ratio is tested in their place. Without a standard error they are all there is, and give one.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ..._checks.errors import InputError
from ..._numerics.tails import two_sided
from .._table.headings import SQUARED_STATISTICS
from .degrees_of_freedom import Bounds, gives, interval_multiple, quantile, student_df

Finding: TypeAlias = Literal["retested", "shrunken", "threshold"]

_SIGNIFICANT = 1e-3
_OTHER_TEST = (
    "Its p-values do not test the fold change beside them against zero: {sign}. A test of several coefficients, of "
    "another term or for no change does that. Export the test of this one contrast, or use the p-values alone with "
    "{@columns:{{'log_fc': None}}}."
)


@dataclass
class Statistics:
    """The numeric columns of a DE table. One that the tool does not give is all NaN."""

    log_fc: np.ndarray
    se: np.ndarray
    stat: np.ndarray
    df: np.ndarray
    pval: np.ndarray
    padj: np.ndarray
    mean_expr: np.ndarray

    @property
    def df_or_normal(self) -> np.ndarray:
        return self.df if has(self.df) else np.full(len(self.df), np.inf)


@dataclass(frozen=True)
class Origin:
    """What the names of a table's columns tell."""

    tool: str
    keys: Collection[str]
    stat_name: str
    tests_cells: bool

    @property
    def is_wald(self) -> bool:
        """Whether all genes share one null distribution, so that uneven tails mean another test."""
        return "lfcse" in self.keys or self.tool in ("DESeq2", "sleuth") or self.stat_name == "lr"

    @property
    def is_student(self) -> bool:
        return self.stat_name in ("t", "tvalue", "tstat") or self.tool in ("limma", "GEO2R", "edgeR")


def has(values: np.ndarray) -> bool:
    return not np.isnan(values).all()


def se_from_interval(table: Statistics, low: np.ndarray, high: np.ndarray) -> None:
    """Use an interval around the fold change. The p-values tell its level and df; without them it is 95%."""
    half = np.where(high > low, (high - low) / 2, np.nan)
    off_centre = np.abs((low + high) / 2 - table.log_fc) / half
    if has(off_centre) and np.nanmedian(off_centre) < 0.2:
        usual = quantile(np.array(0.05), table.df_or_normal)
        table.se = half / (interval_multiple(np.abs(table.log_fc) / half, table.pval) or usual)


def can_test(table: Statistics, origin: Origin) -> bool:
    """Whether `log_fc / se` can be tested. A t statistic needs its degrees of freedom for that."""
    return has(table.log_fc / table.se) and (has(table.df) or not origin.is_student)


def may_be_shrunken(table: Statistics, origin: Origin) -> bool:
    """DESeq2 drops `stat` when it shrinks, and `lfcSE` is then a posterior's standard deviation."""
    return "svalue" in origin.keys or (origin.tool == "DESeq2" and not has(table.stat))


def retest(table: Statistics) -> None:
    """Test `log_fc / se`. Genes that the tool gave no p-value, such as outliers, get none."""
    is_tested = ~np.isnan(table.pval) | (not has(table.pval))
    table.stat, table.df = table.log_fc / table.se, table.df_or_normal
    table.pval = np.where(is_tested, two_sided(table.stat, table.df), np.nan)
    table.padj = np.full(len(table.df), np.nan)


def reconcile(table: Statistics, origin: Origin) -> set[Finding]:
    """Check the p-values, fill in what they determine, and return what the user should know."""
    is_complete = has(table.df) or not has(table.se)
    # Our own p-values may come from resampling.
    if origin.tool == "equichange" and is_complete and not _ignore_size(table.pval, table.log_fc / table.se):
        return set()
    findings: set[Finding] = set()
    pval = Bounds.of(table.pval)
    df, is_signed = _read_statistic(table, pval, origin)
    if origin.tests_cells or not has(table.log_fc):
        # A test of cells is not about the fold change reported with it, so it says nothing of its error.
        table.df = table.df if df is None else df
        if not is_signed:
            table.stat[:] = table.df[:] = np.nan
        elif _agreement(table) < 0.1:
            table.stat = -table.stat
    elif has(table.se):
        findings = _check_against_se(table, pval, origin, df, is_signed=is_signed)
    else:
        findings = _derive_se(table, origin, df, is_signed=is_signed)
    table.df[np.isnan(table.stat) & np.isnan(table.se)] = np.nan
    return findings


def _read_statistic(table: Statistics, pval: Bounds, origin: Origin) -> tuple[np.ndarray | None, bool]:
    """Return the df with which the statistic gives the p-values, if any, and whether it has a sign of its own.

    An F or a likelihood ratio of one coefficient is replaced by its root.
    """
    stat = Bounds.of(table.stat)
    is_squared = origin.stat_name in SQUARED_STATISTICS
    # Rounding leaves some likelihood ratios just below zero.
    has_negatives = bool((table.stat < -0.01).any()) and not is_squared
    may_be_squared = is_squared or not (has_negatives or origin.is_student or origin.tests_cells)
    if may_be_squared and (df := _df(stat.root(), pval, table, origin)) is not None:
        table.stat = np.sqrt(stat.value)
        return df, False
    df = None if is_squared else _df(stat, pval, table, origin)
    return df, has_negatives or df is not None


def _df(stat: Bounds, pval: Bounds, table: Statistics, origin: Origin) -> np.ndarray | None:
    if has(table.df) and gives(stat, pval, table.df):
        return table.df
    return student_df(stat, pval, may_vary=not origin.is_wald)


def _check_against_se(
    table: Statistics, pval: Bounds, origin: Origin, df: np.ndarray | None, *, is_signed: bool
) -> set[Finding]:
    ratio = Bounds.of(table.log_fc) / Bounds.of(table.se)
    stat_gives_pval = df is not None
    df = df if stat_gives_pval else _df(ratio, pval, table, origin)
    if df is not None and (gives(ratio, pval, df) or not (table.pval > 0).any()):
        # Users turn a comparison round by negating the fold change alone.
        _store(table, table.stat if stat_gives_pval else ratio.value, df)
        return set()

    is_second_estimate = stat_gives_pval and is_signed
    if is_second_estimate and _agreement(table) < 0.9:
        raise InputError(
            "The signs of its fold changes and its statistic disagree, and so do their sizes, as when `lfc_shrink` "
            "gets another coefficient than the tested contrast. Export the results before shrinking. If you turned the "
            "fold changes round yourself, pass {@columns:{{'stat': None}}}."
        )
    # Compare on the scale of the statistic, where tests of one hypothesis differ little.
    df = table.df_or_normal if df is None else df
    rows = (table.pval > 1e-300) & np.isfinite(ratio.value) & ~np.isnan(df)
    claimed, found = quantile(table.pval[rows], df[rows]), ratio[rows]
    tolerance = 0.3 + 0.2 * claimed
    claims_no_less = _mostly(found.low <= claimed + tolerance)
    is_close = claims_no_less and _mostly(claimed <= found.high + tolerance)
    is_likelihood_ratio = stat_gives_pval and not is_signed
    is_stricter = not is_likelihood_ratio and _mostly(claimed <= found.high)
    shrunken = may_be_shrunken(table, origin)
    if claims_no_less and not is_stricter and not _ignore_size(table.pval, ratio.value):
        shrunken = shrunken or is_second_estimate or not (is_close or has(table.stat))
        if shrunken or is_close:
            _store(table, table.stat if stat_gives_pval else quantile(table.pval, df), df)
            return {"shrunken"} if shrunken else set()
    if not can_test(table, origin):
        raise InputError(_OTHER_TEST, sign="they disagree with log_fc / se, whose degrees of freedom are not given")
    retest(table)
    return {"retested", "shrunken"} if shrunken else {"retested"}


def _derive_se(table: Statistics, origin: Origin, df: np.ndarray | None, *, is_signed: bool) -> set[Finding]:
    if is_signed and 0.1 <= _agreement(table) <= 0.9:
        raise InputError(_OTHER_TEST, sign="the statistic often has the other sign")
    if not (is_signed and df is not None) and _ignore_size(table.pval, table.log_fc):
        raise InputError(_OTHER_TEST, sign="genes without a change are significant too")
    if df is None and has(table.stat) and origin.stat_name in (*SQUARED_STATISTICS, "stat") and not is_signed:
        raise InputError(_OTHER_TEST, sign="the statistic is not that of one coefficient")
    # limma's `treat`, and edgeR's `glmTreat`. Their p-values hold for zero too, but are too large to give an error.
    if (df is None and is_signed) or "unshrunklogfc" in origin.keys:
        table.df[:] = np.nan
        return {"threshold"}
    if df is None:
        df = table.df_or_normal
        # A p-value of 0 says only that it is below the others.
        smallest = table.pval.min(where=table.pval > 0, initial=_SIGNIFICANT)
        table.stat = quantile(np.maximum(table.pval, smallest), df)
    _store(table, table.stat, df)
    usable = np.isfinite(table.stat) & (table.stat != 0) & (table.log_fc != 0)
    table.se[usable] = np.abs(table.log_fc[usable] / table.stat[usable])
    return set()


def _store(table: Statistics, stat: np.ndarray, df: np.ndarray) -> None:
    """Keep a statistic, with the sign of the fold change."""
    table.stat, table.df = np.copysign(stat, np.where(np.isnan(table.log_fc), stat, table.log_fc)), df


def _agreement(table: Statistics) -> float:
    """Return the share of clear statistics that have the sign of their fold change."""
    product = (table.stat * table.log_fc)[np.abs(table.stat) > 1]
    n_signed = np.count_nonzero(np.abs(product) > 0)
    return np.count_nonzero(product > 0) / n_signed if n_signed else 1.0


def _ignore_size(pval: np.ndarray, effect: np.ndarray) -> bool:
    """Whether genes with next to no effect are significant about as often as others, which no test of it allows."""
    known = (pval < 1) & ~np.isnan(effect)
    size, is_significant = np.abs(effect[known]), pval[known] < _SIGNIFICANT
    # A table of significant genes alone has nothing to compare them with.
    if not is_significant.any() or pval[known].max() < 0.5:
        return False
    typical = np.median(size[is_significant])
    unchanged = is_significant[size <= min(np.quantile(size, 0.1), typical / 3)]
    return bool(unchanged.sum() >= 3 and unchanged.mean() > is_significant.mean() / 10)


def _mostly(holds: np.ndarray) -> bool:
    return bool(np.count_nonzero(holds) >= 0.95 * len(holds))
