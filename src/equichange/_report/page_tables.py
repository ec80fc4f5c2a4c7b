"""The page's tables, as far as it has room for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .packing import cell_text, is_text, packed_table, size_of
from .tables import Sheet

# More would make the page slow.
MAX_ROWS = 1_000_000
_MIN_ROWS = 20
_MAX_CHOICES, _MAX_STUDY_CHOICES = 12, 5000
# The first of these that a table has says what a row is about.
_NAMES = (["gene"], ["set"], ["sample"], ["guide"], ["study_a", "study_b"], ["study"])
_CONTEXT = ("study", "group", "rule")


@dataclass
class PageTable:
    """A table, which is packed whole until it is told to `fit`."""

    sheet: Sheet
    title: str
    genes: pd.Index
    n_rows: int
    """Before any were left out."""
    calls: int | None = None
    """Which of the page's sets of studies its genes can be filtered by."""
    borrowed: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """For columns that another table holds, its number and its rows."""
    packed: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def turns(self) -> np.ndarray:
        """The rows' positions, taking the first of each study and group in turn."""
        rows = self.sheet.rows
        if not (labels := [column for column in ("group", "study") if column in rows]):
            return np.arange(len(rows))
        return np.argsort(rows.groupby(labels, sort=False, dropna=False, observed=True).cumcount(), kind="stable")

    @property
    def length(self) -> int:
        return self.packed["length"]

    def first(self, n_rows: int) -> pd.DataFrame:
        """Keep so many rows: those that rank highest in each study and group."""
        rows = self.sheet.rows
        return rows if len(rows) <= n_rows else rows.iloc[np.sort(self.turns[:n_rows])]

    def fit(self, room: float) -> int:
        """Leave out rows until the table has room, and return its size."""
        while (size := size_of(self.packed)) > room and self.length > _MIN_ROWS:
            self.pack(max(int(0.97 * self.length * room / size), _MIN_ROWS))
        return size

    def grow(self, spare: float) -> None:
        """Take in as many more rows as fit into some spare bytes, if that is worth packing them again."""
        if spare > 0.05 * (size := size_of(self.packed)):
            self.pack(int(self.length * (1 + spare / size)))
            self.fit(size + spare)

    def pack(self, n_rows: int) -> None:
        """Pack so many rows."""
        rows = self.first(min(n_rows, MAX_ROWS))
        # The page has the symbols once, for all tables.
        elsewhere = [name for name in rows if name in self.borrowed or (name == "symbol" and "gene" in rows)]
        own = {column["name"]: column for column in packed_table(rows.drop(columns=elsewhere), self.genes)["columns"]}
        names = next((names for names in _NAMES if set(names) <= set(rows)), [])
        context = [name for name in _CONTEXT if name in rows and name not in names]
        columns = [
            own.get(name, {"name": name, "borrowed": self.borrowed.get(name)})
            | {"label": column.label, "meaning": column.meaning, "file": column.name}
            | {"choices": None if name in (*names, *elsewhere) else _choices(rows[name], name in context)}
            for name, column in zip(rows, self.sheet.columns, strict=True)
        ]
        self.packed = {"name": self.sheet.name, "title": self.title, "length": len(rows), "n_rows": self.n_rows}
        self.packed |= {"names": names, "context": context, "calls": self.calls, "columns": columns}


def _choices(column: pd.Series, is_context: bool) -> list[str] | None:
    """List the labels by which a column can be filtered, if they are few."""
    if not is_text(column) or column.name in ("genes", "notes"):
        return None
    labels = column.unique()
    if len(labels) > (_MAX_STUDY_CHOICES if is_context else _MAX_CHOICES):
        return None
    texts = [text for text in map(cell_text, labels) if text]
    return texts if len(texts) > 1 else None
