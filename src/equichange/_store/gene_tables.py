"""The columns that results with a row per gene have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd


def gene_table(
    names: pd.Index, genes: np.ndarray, columns: dict[str, np.ndarray], calls: dict[str, np.ndarray] | None = None
) -> pd.DataFrame:
    """Make a table with a row for each of the `names` from columns that cover the tested `genes`."""
    table = {"gene": names} | {name: for_every_gene(column, genes, len(names)) for name, column in columns.items()}
    if calls is not None:
        table["call"] = for_every_gene(first_calls(calls), genes, len(names), "none")
    return pd.DataFrame(table, copy=False)


def for_every_gene(column: Any, genes: np.ndarray, n_genes: int, otherwise: object = None) -> Any:
    """Spread the values of some genes over all. The others are missing by default."""
    rows = np.full(n_genes, -1)
    rows[genes] = np.arange(len(genes))
    return pd.api.extensions.take(column, rows, allow_fill=True, fill_value=otherwise)


def gene_study_table(names: pd.Index, studies: Sequence[str], columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """Make a table with a row for every gene, study after study, from arrays of genes × studies."""
    labels = {
        "gene": pd.Categorical.from_codes(np.tile(np.arange(len(names)), len(studies)), names),
        "study": pd.Categorical.from_codes(np.repeat(np.arange(len(studies)), len(names)), studies),
    }
    return pd.DataFrame(labels | {name: values.T.ravel() for name, values in columns.items()})


def first_calls(calls: dict[str, np.ndarray], otherwise: str = "none") -> pd.Categorical:
    """Give each row the first of the calls that holds for it."""
    *choices, default = np.arange(len(calls) + 1, dtype=np.int16)
    codes = np.select(list(calls.values()), choices, default)
    return pd.Categorical.from_codes(codes, [*calls, otherwise])


def gene_status(has_test: np.ndarray, tested: np.ndarray) -> pd.Categorical:
    """Say whether each gene has a test, or why not, from genes × studies that `tested` it."""
    of_two = tested.shape[1] == 2
    only = {"only_a": of_two & tested[:, 0] & ~tested[:, -1], "only_b": of_two & ~tested[:, 0] & tested[:, -1]}
    return first_calls({"tested": has_test, **only}, "untested")


def directions_of(changes: np.ndarray) -> pd.Categorical:
    """Name the rows of one or two changes."""
    a, b = changes[:, 0], changes[:, -1]
    ways = [(a > 0) & (b > 0), (a < 0) & (b < 0), (a > 0) & (b < 0), (a < 0) & (b > 0)]
    return pd.Categorical.from_codes(np.select(ways, range(4), -1), ["up", "down", "up_down", "down_up"])


def with_both_studies(table: pd.DataFrame, log_fc: np.ndarray, tested: np.ndarray) -> pd.DataFrame:
    """Complete a pair's table from genes × 2: every fold change that there is, `status` and `direction`."""
    in_both = tested[:, 0] & tested[:, 1]
    direction = directions_of(np.where(in_both[:, None], log_fc, np.nan))
    status = gene_status(in_both, tested)
    return table.assign(log_fc_a=log_fc[:, 0], log_fc_b=log_fc[:, 1], status=status, direction=direction)
