"""Decide which column holds what, and which rows belong to the comparison."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._messages import listing, logger
from ._cells import to_labels
from ._names import COMPARISONS, EFFECTS, GENES, NUMBERS, is_identifier, is_row_names, rank, simplify
from ._source import Source

MEANINGS = ("gene", "group", *NUMBERS)


def choose_columns(source: Source, columns: Mapping[str, str | None], tool: str) -> dict[str, int]:
    """Map each meaning to a position. The user's choices come first, and None switches a column off."""
    asked = _oriented(source, columns)
    chosen = {meaning: locate(source, name) for meaning, name in asked.items() if name is not None}
    if "pval" in chosen and source.keys[chosen["pval"]] in NUMBERS["padj"]:
        raise ValueError(f"{asked['pval']!r} holds adjusted p-values, and the tests need raw ones. Export those.")
    for meaning, aliases in NUMBERS.items():
        if meaning in asked or (meaning in EFFECTS and not asked.keys().isdisjoint(EFFECTS)):
            continue
        if meaning == "se" and tool == "pertpy":
            aliases = (*aliases, "sd")
        found = [i for alias in aliases for i in _having(source, alias) if i not in chosen.values()]
        if not found:
            continue
        # A second fold change or p-value is a second comparison. Of other columns, the first alias wins.
        if meaning in (*EFFECTS, "pval"):
            rivals = [i for i in found[1:] if source.keys[i] != "p" or source.keys[found[0]] == "p"]
        else:
            rivals = [i for i in found[1:] if source.keys[i] == source.keys[found[0]]]
        if any(not source.cells[i].equals(source.cells[found[0]]) for i in rivals):
            raise ValueError(
                f"Several columns could be {meaning!r}: {listing(source.names[i] for i in found)}. Keep one "
                f"comparison's columns, or pick with `columns={{{meaning!r}: ...}}`."
            )
        chosen[meaning] = found[0]
    return chosen


def _oriented(source: Source, columns: Mapping[str, str | None]) -> Mapping[str, str | None]:
    """Accept `{ours: theirs}`, and `{theirs: ours}` as `DataFrame.rename` takes it."""
    forward = all(key in MEANINGS for key in columns)
    if forward and all(name is None or simplify(name) in source.keys for name in columns.values()):
        return columns
    if all(value in MEANINGS and simplify(key) in source.keys for key, value in columns.items()):
        return {str(value): key for key, value in columns.items()}
    if forward:
        return columns
    raise ValueError(
        f"`columns` must map some of {listing(MEANINGS)} to the table's columns, which are "
        f"{listing(source.names, 30)}. It has {listing(columns)}."
    )


def _having(source: Source, key: str) -> list[int]:
    return [i for i in source.cells.columns if source.keys[i] == key]


def locate(source: Source, name: str) -> int:
    """Find a column that the user named."""
    exact = [i for i in source.cells.columns if source.names[i] == (name or "index")]
    found = exact or _having(source, simplify(name))
    if not found:
        raise ValueError(f"It has no column {name!r}. Its columns are {listing(source.names, 30)}.")
    if any(not source.cells[i].equals(source.cells[found[0]]) for i in found[1:]):
        raise ValueError(f"It has {len(found)} columns called {name!r}. Give each its own name.")
    return found[0]


def find_genes(source: Source, taken: set[int]) -> int:
    """Prefer the tool's own gene column, then row names, then IDs, then symbols."""
    free = [i for i in source.cells.columns if i not in taken and source.keys[i] not in COMPARISONS]
    own = [i for key in GENES for i in free if source.keys[i] == key]
    identifiers = sorted((i for i in free if is_identifier(source.keys[i])), key=lambda i: rank(source.keys[i]))
    row_names = [i for i in free if is_row_names(source.keys[i])]
    integers = []
    for column in dict.fromkeys([*own, *row_names, *identifiers, *(i for i in free if i < 3)]):
        labels = [label for label in to_labels(source.cells[column]) if label]
        if not labels:
            continue
        if all(label.isdecimal() for label in labels) and column not in own:
            # Entrez IDs are spread far more widely than the row numbers of a sorted or filtered table.
            spread = max(map(float, labels)) > 10 * len(labels)
            if column not in identifiers or (source.keys[column] == "id" and not spread):
                integers += [column] * (spread and (column in row_names or column == 0))
                continue
        elif column not in own + identifiers + row_names and not _looks_like_names(labels):
            continue
        if not own and (others := [source.names[i] for i in identifiers if i != column]):
            logger.info("Genes are taken from %r. `gene=` can pick %s.", source.names[column], listing(others))
        return column
    if integers:
        return integers[0]
    raise ValueError(
        f"No column names the genes: the columns are {listing(source.names, 30)}. Pick one with `gene=`, "
        "or export the table again with its row names."
    )


def _looks_like_names(labels: list[str]) -> bool:
    numbers = pd.to_numeric(pd.Series(labels[:200]).str.replace(",", "."), errors="coerce")
    return numbers.isna().mean() > 0.5 and len(set(labels)) > min(3, len(labels) - 1)


def select_comparison(source: Source, genes: np.ndarray, group: object, *, column: int | None, tool: str) -> np.ndarray:
    """Return a mask of the rows of one comparison."""
    found = [i for key in COMPARISONS for i in _having(source, key)]
    if column is not None:
        found = [column, *(i for i in found if i != column)]
    labels = pd.DataFrame({i: to_labels(source.cells[i]) for i in found}, index=range(len(genes)))
    if group is None and column is None and tool in ("DESeq2", "edgeR", "limma", "GEO2R"):
        # These tools write no such column. If it does not repeat the genes, it annotates them: up, down.
        notes = [i for i in found if source.keys[i] in ("group", "cluster") and not _repeats(genes, labels[i])]
        labels = labels.drop(columns=notes)
    if labels.columns.empty:
        if group is not None:
            raise ValueError(
                "No column tells comparisons apart. Leave out `group`, or name the column with "
                "`columns={'group': ...}`."
            )
        return np.ones(len(genes), dtype=bool)

    comparisons = labels[genes != ""].drop_duplicates()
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
    options = [repr(row[0] if len(row) == 1 else tuple(row)) for row in shown.to_numpy()[:41]]
    problem = "" if group is None else f"`group={group!r}` matches {len(matches)} comparisons. "
    raise ValueError(
        f"{problem}It holds {len(shown)} comparisons, by {listing(source.names[i] for i in shown.columns)}: "
        f"{', '.join(options[:40] + ['…'] * (len(options) > 40))}. Pick one with `group=`."
    )


def _repeats(genes: np.ndarray, labels: pd.Series) -> bool:
    pairs = pd.DataFrame({"gene": genes, "label": labels})[genes != ""].drop_duplicates()
    return bool(pairs["gene"].duplicated().any())
