"""Read a sample sheet."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.labels import as_label
from ..._checks.messages import listing, logger
from .._geo import from_series, starts_series
from .._table.headings import simplify
from .._table.raw import from_rows, naming
from .._table.source import TOP_ROWS, Grid, read_rows
from .._table.values import column_name, to_annotation, to_labels, to_text, unique_names

SheetSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | AnnData

_HEADER = re.compile(r"samples?(id|name)?|condition")
_DESIGN = frozenset({"condition", "group", "treatment", "genotype", "batch", "dose", "time", "sex", "age"})


@dataclass
class SampleSheet:
    """Rows that describe samples. Any column, or the index, may hold their names."""

    rows: pd.DataFrame
    is_text: bool = False
    """Whether the cells are still those of a file, in which the samples 1.1 and 1.10 differ."""

    def columns(self) -> list[tuple[str, list[str]]]:
        """Return the heading and the text of everything that may name the samples."""
        names = self.rows.index
        index = [] if isinstance(names, pd.RangeIndex) else [(names.name or "index", names)]
        return [
            (str(heading), ["" if pd.isna(cell) else as_label(cell).strip() for cell in cells])
            for heading, cells in (*index, *self.rows.items())
        ]

    def select(self, positions: list[int]) -> pd.DataFrame:
        """Return some rows as `obs`."""
        rows = self.rows.iloc[positions].reset_index(drop=True)
        if not self.is_text:
            return rows
        return pd.DataFrame({name: to_annotation(cells) for name, cells in rows.items()}, rows.index)


def read_sheet(source: SheetSource) -> SampleSheet:
    """Take a file, a series matrix, a DataFrame or the `obs` of an AnnData."""
    if isinstance(source, AnnData | pd.DataFrame):
        return SampleSheet(source.obs if isinstance(source, AnnData) else source)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"`samples` must be a path or a DataFrame, not {type(source).__name__}.")
    with naming(source):
        rows = read_rows(Path(source).expanduser(), None, _n_known, _only_sample_sheet)
        if starts_series(rows.first):
            return SampleSheet(from_series(rows).obs)
        table = from_rows(rows)
        if not table.has_header:
            raise ValueError("It has no header. Add a first line that names the columns, such as `sample,condition`.")
    cells = table.cells
    while len(cells) and _is_note(to_labels(cells.iloc[-1])):
        cells = cells[:-1]
    headings = [column_name(name or f"column {i + 1}") for i, name in enumerate(table.names)]
    names = unique_names(headings)
    sheet = pd.DataFrame({names[i]: to_text(column) for i, column in cells.items()}, dtype=object)
    if renamed := [name for name in sheet if name not in headings and sheet[name].nunique() > 1]:
        logger.warning("The sample sheet repeats some headings. The later columns are called %s.", listing(renamed))
    sheet = sheet.loc[:, [any(to_labels(column)) for _, column in sheet.items()]]
    # Row names, as R and pandas write them.
    return SampleSheet(sheet.set_index("index").rename_axis(None) if "index" in sheet else sheet, is_text=True)


def sample_sheets(tables: Mapping[str, Grid]) -> list[str]:
    """Find a workbook's sample sheets: by headings such as `group`, or else by listing another sheet's headings."""
    headings = {name: set(map(_key, rows[0])) - {""} for name, rows in tables.items()}
    designs = [name for name, rows in tables.items() if headings[name] & _DESIGN]
    lists = []
    for name, rows in tables.items():
        cells = {_key(cell) for row in rows[1:] for cell in row}
        if any(len(cells & headings[other]) > 1 for other in tables if other != name):
            lists.append(name)
    short = [name for name in designs if len(tables[name]) < TOP_ROWS / 2]
    return [name for name in designs if name in lists] or short or lists


def _only_sample_sheet(tables: Mapping[str, Grid]) -> list[str]:
    found = sample_sheets(tables) or [name for name, rows in tables.items() if _n_known(rows[0])] or list(tables)
    if len(found) > 1:
        raise ValueError(f"The sheets {listing(found)} may each describe the samples. Save the right one by itself.")
    return found


def _key(cell: object) -> str:
    return simplify(as_label(cell))


def _is_note(row: np.ndarray) -> bool:
    filled = [cell for cell in row if cell]
    if not filled or (len(filled) == 1 and " " in filled[0]):
        return True
    # Unlike a row of totals, a sample called Total has a label.
    return filled[0].lower() == "total" and all(re.search(r"\d", cell) for cell in filled[1:])


def _n_known(row: Sequence[Any]) -> int:
    keys = [key for cell in row if (key := simplify(cell))]
    if len(row) < 2 or not any(map(_HEADER.fullmatch, keys)):
        return starts_series(row)
    # `sample,group` is a header even below `Project,Liver`.
    return 1 + (len(keys) == 2 and keys[1] in _DESIGN)
