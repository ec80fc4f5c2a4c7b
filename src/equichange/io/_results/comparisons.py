"""Tell apart the comparisons that are stacked in one table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..._checks.errors import InputError, Message
from ..._checks.messages import listing
from ..._checks.missing import is_number
from .._table.headings import COMPARISONS, is_identifier, is_row_names
from .._table.raw import RawTable
from .._table.values import to_labels

# Below this share of rows, repeated genes are probes or ambiguous symbols.
_MANY_REPEATS = 0.2
# The share of repeats that may remain within the comparisons.
_UNEXPLAINED = 0.25


def select_rows(
    table: RawTable, genes: np.ndarray, chosen: Mapping[str, int], group: object, *, tool: str, is_one: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a mask of the rows of one comparison, and with `groupby` each row's group.

    `is_one` is the user's word that the table holds one comparison.
    """
    is_named = genes != ""
    # These tools write no column of groups, so one that users add may only describe the genes.
    may_annotate = group is None and tool in ("DESeq2", "edgeR", "limma", "GEO2R")
    labels = _labels(table, genes, chosen, may_annotate=may_annotate)
    groups = labels.pop(chosen["groupby"]).to_numpy() if "groupby" in chosen else None
    if is_one:
        labels = labels[[]]
    elif groups is not None and group is None:
        # A second name for each group, such as its number, tells nothing more apart.
        labels = labels.loc[:, labels[is_named].groupby(groups[is_named]).nunique().max() > 1]
    return _select(table, labels, is_named, group), groups


def _labels(table: RawTable, genes: np.ndarray, chosen: Mapping[str, int], *, may_annotate: bool) -> pd.DataFrame:
    """Return the columns that tell comparisons apart: by their name, or because they explain why genes repeat."""
    named = [i for key in COMPARISONS for i in table.cells.columns if table.keys[i] == key]
    asked = [chosen[meaning] for meaning in ("group", "groupby") if meaning in chosen]
    labels = pd.DataFrame({i: to_labels(table.cells[i]) for i in asked + named}, index=range(len(genes)))
    if may_annotate:
        notes = [i for i in named if table.keys[i] in ("group", "cluster") and i not in asked]
        labels = labels.drop(
            columns=[i for i in notes if _n_repeats(genes, labels[[i]]) == _n_repeats(genes, labels[[]])]
        )

    if _n_repeats(genes, labels) < _MANY_REPEATS * len(genes):
        return labels
    free = [i for i in table.cells.columns if i not in (*chosen.values(), *labels)]
    others = {i: to_labels(table.cells[i]) for i in free if not is_row_names(table.keys[i])}
    # Probes and transcripts repeat their gene, but not their own ID.
    features = max([genes, *(ids for i, ids in others.items() if is_identifier(table.keys[i]))], key=_n_distinct)
    n_repeats = _n_repeats(features, labels)
    if n_repeats < _MANY_REPEATS * len(genes):
        return labels
    most_levels = 2 * pd.Series(features[features != ""]).value_counts().max()
    candidates = [i for i in others if 1 < _n_distinct(others[i]) <= most_levels]
    candidates.sort(key=lambda i: (_n_distinct(others[i]), is_number(others[i][0]), i), reverse=True)
    extended = labels.join(pd.DataFrame({i: others[i] for i in candidates}, index=labels.index))
    # Drop each column that the others can do without, so that few and worded labels remain.
    for column in candidates:
        fewer = extended.drop(columns=column)
        if _n_repeats(features, fewer) <= _n_repeats(features, extended) + 0.05 * n_repeats:
            extended = fewer
    is_explained = _n_repeats(features, extended) <= _UNEXPLAINED * n_repeats
    n_levels = len(extended.drop(columns=labels.columns).drop_duplicates())
    return extended if is_explained and n_levels <= most_levels else labels


def _select(table: RawTable, labels: pd.DataFrame, is_named: np.ndarray, group: object) -> np.ndarray:
    if labels.columns.empty:
        # A table of one comparison may name it in any column.
        if group is not None and not any(set(to_labels(cells)) == {str(group)} for _, cells in table.cells.items()):
            raise InputError(
                "No column tells comparisons apart. Leave out {@group}, or name the column with {@columns:{{'group': "
                "...}}}."
            )
        return np.ones(len(labels), dtype=bool)

    comparisons = labels[is_named].drop_duplicates()
    varying = comparisons.columns[comparisons.nunique() > 1]
    shown = comparisons[varying if len(varying) else comparisons.columns]
    matches = comparisons
    if group is not None:
        wanted = to_labels(pd.Series(list(group) if isinstance(group, tuple | list) else [group]))
        if len(wanted) == shown.shape[1]:
            matches = comparisons[(shown == wanted).all(axis=1)]
        if len(wanted) != shown.shape[1] or matches.empty:
            matches = comparisons[[set(wanted) <= set(row) for row in comparisons.to_numpy()]]
    if len(matches) == 1:
        return (labels == matches.iloc[0]).all(axis=1).to_numpy()
    options = [repr(row[0] if len(row) == 1 else tuple(row)) for row in shown.to_numpy()[:40]]
    problem = Message("{@group:{group!r}} matches {n} comparisons. ", group=group, n=len(matches))
    raise InputError(
        "{problem}It holds {n_shown} comparisons, by {names}: {options}. Pick one with {@group=}, or keep all cell "
        "types by naming their column in {@groupby=}.",
        problem="" if group is None else problem,
        n_shown=len(shown),
        names=listing(table.names[i] for i in shown.columns),
        options=", ".join(options) + (", …" if len(shown) > 40 else ""),
    )


def _n_distinct(labels: np.ndarray) -> int:
    return len(pd.unique(labels))


def _n_repeats(genes: np.ndarray, labels: pd.DataFrame) -> int:
    """Count the rows whose gene has already come with the same labels."""
    if labels.columns.empty:
        return len(named := genes[genes != ""].tolist()) - len(set(named))
    return int(labels.assign(gene=genes)[genes != ""].duplicated().sum())
