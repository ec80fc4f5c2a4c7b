"""What the report's page draws of gene sets."""

import numpy as np
import pandas as pd

from ..._plots.palette import AGREEMENT_RAMP, CALL_COLORS, DIRECTION_COLORS, UP_DOWN_RAMP
from ..._runner.chapter import Part, Stored
from ..._runner.charts import Axis, Colors, Matrix, Rows
from ..._runner.words import number

SCORES = {"auto": "z score", "ecea": "Normalised enrichment score", "ora": "Observed / expected calls"}
MOST_COLUMNS = 60
_N_SETS = 15
_WAYS = {"up": "both up", "down": "both down", "up_down": "up, down", "down_up": "down, up"}


def leading(table: pd.DataFrame, column: str, n: int) -> pd.Series:
    """Return the labels whose best rows are most significant."""
    return table.sort_values(["padj", "pval"], kind="stable")[column].drop_duplicates().head(n)


def sets(stored: Stored, part: Part) -> Rows | Matrix:
    """Show the most significant sets: as bars, or side by side if several studies or groups tested them."""
    table, label = part.rows, SCORES[stored.params["method"]]
    is_pair = "equivalent" in table["call"].cat.categories
    if stored.params["method"] != "ora":
        label += " (opposite ← → same direction)" if is_pair else " (down ← → up)"
    if not (several := [column for column in ("study", "group") if column in table and table[column].nunique() > 1]):
        shown = table.head(min(_N_SETS, max((table["score"] != 0).sum(), 1)))
        ways = [f"{_WAYS[way]}; " if is_pair and way in _WAYS else "" for way in shown["direction"]]
        notes = [f"{way}adj. p {number(padj)}" for way, padj in zip(ways, shown["padj"], strict=True)]
        shown = shown.assign(zero=0, note=notes)
        colors = Colors("call", CALL_COLORS | DIRECTION_COLORS)
        return Rows(Axis("score", label), "set", shown, "zero", "score", colors, ["size"], 0, "note", bars=True)
    labels = table[several].astype(object).fillna("")
    table = table.assign(column=(labels.iloc[:, 0] + ", " + labels.iloc[:, -1]) if several[1:] else labels.iloc[:, 0])
    columns = table["column"].drop_duplicates()
    kept = columns[columns.isin(leading(table, "column", MOST_COLUMNS))]
    cells = pd.MultiIndex.from_product([leading(table, "set", _N_SETS), kept], names=["set", "column"])
    shown = table.assign(called=table["call"] != "none").set_index(["set", "column"]).reindex(cells).reset_index()
    reach = np.nanmax(np.abs(shown["score"]), initial=3)
    return Matrix(
        Axis("set"),
        Axis("column", f"The {len(kept)} of {len(columns):,} that rank first" if len(kept) < len(columns) else ""),
        Axis("score", label),
        shown,
        AGREEMENT_RAMP if is_pair else UP_DOWN_RAMP,
        (-reach, reach),
        "called",
        ["call", "padj"],
    )
