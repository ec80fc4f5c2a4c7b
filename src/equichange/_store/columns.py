"""The tables inside studies and fits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd


class Columns:
    """Named arrays of one length. A DataFrame for each study would take longer to handle than the study to fit.

    Text is an array of objects, or a `Categorical`.
    """

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays = dict(arrays)

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Columns":
        """Take a DataFrame apart, without its index."""
        return cls({name: its.array if its.dtype == "category" else its.to_numpy() for name, its in table.items()})

    @classmethod
    def stacked(cls, tables: Sequence["Columns"], defaults: Mapping[str, Any] | None = None) -> "Columns":
        """Put tables below each other. Where one lacks a column, that holds its default, or NaN."""

        def part(table: Columns, name: str) -> np.ndarray:
            return table[name] if name in table else _repeated((defaults or {}).get(name, np.nan), len(table))

        names = dict.fromkeys([*(name for table in tables for name in table), *(defaults or ())])
        return cls({name: np.concatenate([part(table, name) for table in tables]) for name in names})

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        """Count the rows."""
        return len(next(iter(self.arrays.values()), ()))

    def assign(self, **columns: Any) -> "Columns":
        """Add or replace columns in a copy. A single value fills its column."""
        filled = {name: _repeated(its, len(self)) if np.isscalar(its) else its for name, its in columns.items()}
        return Columns(self.arrays | filled)

    def take(self, rows: np.ndarray | slice) -> "Columns":
        """Keep some rows."""
        return Columns({name: column[rows] for name, column in self.arrays.items()})

    def count(self, name: str) -> int:
        """Count the numbers of a column that are not missing."""
        return int(np.count_nonzero(~np.isnan(self[name])))

    def matrix(self, prefix: str) -> np.ndarray:
        """Return rows × the columns whose names start alike."""
        return np.array([self[name] for name in self if name.startswith(prefix)], float).reshape(-1, len(self)).T

    def frame(self, index: pd.Index | None = None) -> pd.DataFrame:
        """Return a DataFrame with copies of the columns."""
        return pd.DataFrame(self.arrays, index)


def _repeated(value: Any, n_rows: int) -> np.ndarray:
    return np.full(n_rows, value, object if isinstance(value, str) else None)
