"""Complete a table's statistics: a signed statistic, its degrees of freedom and a standard error."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from .._messages import logger
from .._stats.tails import two_sided
from ._names import SQUARED_STATISTICS
from ._tails import Bounds, chi_square_df, is_normal, normal_quantile, student_df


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


def has(values: np.ndarray) -> bool:
    return not np.isnan(values).all()


def derive_pvalues(table: Statistics, *, tool: str, stat_name: str, keys: Collection[str]) -> bool:
    """Test the fold change against its standard error, if that is known to be sound. Return whether it is."""
    # DESeq2 drops `stat` when it shrinks, and `lfcSE` is then a posterior's standard deviation.
    shrunken = "svalue" in keys or (tool == "DESeq2" and not has(table.stat))
    is_student = stat_name in ("t", "tvalue", "tstat") or tool in ("limma", "GEO2R", "edgeR")
    if shrunken or not has(table.log_fc / table.se) or (is_student and not has(table.df)):
        return False
    if not has(table.df):
        table.df[:] = np.inf
        logger.info("No p-values: they are derived from log_fc / se. Add a `df` column if samples are few.")
    table.stat = table.log_fc / table.se
    table.pval = two_sided(table.stat, table.df)
    return True


def complete(table: Statistics, *, tool: str, stat_name: str, keys: Collection[str]) -> None:
    """Fill in what the statistic and the p-value determine. Column names alone do not tell the test."""
    pval = Bounds.of(table.pval)
    if tool in ("scanpy", "Seurat"):
        # Their tests are not about the fold change that they report, so they say nothing of its error.
        df = student_df(Bounds.of(table.stat), pval)
        table.df = table.df if df is None else df
    elif has(table.df) and stat_name not in SQUARED_STATISTICS:
        table.stat = table.stat if has(table.stat) else table.log_fc / table.se
        _derive_se(table)
    elif has(table.stat):
        _from_statistic(table, pval, stat_name)
    elif has(table.se):
        _from_standard_error(table, pval, tool)
    elif tool == "edgeR" and has(table.log_fc) and "unshrunklogfc" not in keys:
        # The exact test. `glmTreat`, which adds `unshrunk.logFC`, tests a threshold instead.
        table.stat = np.sign(table.log_fc) * normal_quantile(table.pval)
        table.df[:] = np.inf
        _derive_se(table)
        table.se[table.pval == 0] = np.nan
    table.df[np.isnan(table.stat) & np.isnan(table.se)] = np.nan


def _from_statistic(table: Statistics, pval: Bounds, stat_name: str) -> None:
    stat = Bounds.of(table.stat)
    is_squared = stat_name in SQUARED_STATISTICS
    # Rounding leaves some likelihood ratios just below zero.
    unsigned = is_squared or not (table.stat < -0.01).any()
    if unsigned and (is_squared or not is_normal(stat, pval)):
        n_tested = chi_square_df(stat, pval)
        if n_tested is not None and n_tested > 1 and has(table.log_fc):
            _replace_joint_test(table, n_tested)
            return
        lost_its_sign = bool((table.log_fc < 0).any()) and student_df(stat.root(), pval) is not None
        is_squared = is_squared or n_tested is not None or lost_its_sign
    if is_squared and not has(table.log_fc):
        table.stat[:] = table.df[:] = np.nan
        return

    stat = stat.root() if is_squared else stat
    if has(table.log_fc):
        # Users turn a comparison round by negating the fold change alone.
        table.stat = np.copysign(stat.value, np.where(np.isnan(table.log_fc), table.stat, table.log_fc))
    df = student_df(stat, pval)
    if df is None and not (pval.value > 0).any():
        df = np.full(len(stat.value), np.inf)
    if df is None:
        table.df[:] = np.where(np.isnan(table.se), np.nan, np.inf)
        logger.warning(
            "The p-values are not the two-sided tails of the statistic, as after a test against a "
            "fold-change threshold. They are kept, but no standard error or df is derived from them."
        )
        return
    table.df = df
    if has(table.se) and not is_squared and _is_smaller(table, stat):
        _warn_of_shrinkage()
    _derive_se(table)


def _replace_joint_test(table: Statistics, n_tested: int) -> None:
    """Test the fold change itself. Otherwise a change in any other group would vouch for its direction."""
    if not has(table.se):
        raise ValueError(
            f"Its p-values test {n_tested} coefficients at once, not the fold change beside them. Export the "
            "test of one contrast, or use the p-values alone with `columns={'log_fc': None}`."
        )
    logger.warning(
        "The likelihood-ratio p-values test %d coefficients at once, so they are replaced by the Wald test "
        "of the fold change. `columns={'log_fc': None}` keeps them, without a direction.",
        n_tested,
    )
    table.stat = table.log_fc / table.se
    table.df[:] = np.inf
    table.pval = np.where(np.isnan(table.pval), np.nan, two_sided(table.stat, table.df))
    table.padj[:] = np.nan


def _from_standard_error(table: Statistics, pval: Bounds, tool: str) -> None:
    ratio = Bounds.of(table.log_fc) / Bounds.of(table.se)
    df = student_df(ratio, pval) if tool != "DESeq2" or is_normal(ratio, pval) else None
    if df is None and not (pval.value > 0).any():
        df = np.full(len(ratio.value), np.inf)
    if df is not None:
        table.stat, table.df = table.log_fc / table.se, df
    elif has(table.log_fc):
        table.stat = np.sign(table.log_fc) * normal_quantile(table.pval)
        table.df[:] = np.inf
        _warn_of_shrinkage()


def _is_smaller(table: Statistics, stat: Bounds) -> bool:
    ratio = Bounds.of(table.log_fc) / Bounds.of(table.se)
    return bool((ratio.high < 0.99 * stat.low).sum() > 0.2 * np.isfinite(ratio.value).sum())


def _warn_of_shrinkage() -> None:
    logger.warning(
        "log_fc / se does not give the p-values, as after DESeq2's lfcShrink. All three are kept. Calls of "
        "direction use the p-values and hold; effect ratios, intervals and TOST inherit the shrinkage, so "
        "for them export `results(dds)`."
    )


def _derive_se(table: Statistics) -> None:
    if not has(table.se):
        usable = np.isfinite(table.stat) & (table.stat != 0) & (table.log_fc != 0)
        table.se[usable] = np.abs(table.log_fc[usable] / table.stat[usable])
