"""Turn cells into numbers and labels, as spreadsheets in any locale spell them."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from ..._checks.messages import listing
from ..._checks.missing import is_missing_number, is_number, missing_genes, missing_labels
from .raw import RawTable

_SAMPLE_CELLS = 20_000
_TYPOGRAPHY = str.maketrans("−–", "--")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}


def decimal_mark(table: RawTable, columns: Iterable[int]) -> str | None:
    """Learn the mark from columns whose values never reach the thousands."""
    for column in columns:
        if not pd.api.types.is_numeric_dtype(table.cells[column]):
            for cell in table.cells[column]:
                if isinstance(cell, str) and (mark := re.search(r"\d([.,])\d", cell)):
                    return mark[1]
    return None


def matrix_decimal_mark(cells: pd.DataFrame) -> str | None:
    """Learn the mark of a matrix, where 1,234 and 1.234 may each be a count or a log."""
    sample = cells.to_numpy()[:: 1 + cells.size // _SAMPLE_CELLS].ravel()
    texts = [text for cell in sample if isinstance(cell, str) and is_number(text := cell.strip())]
    for mark, other in (".,", ",."):
        if any(mark in text and not _GROUPED[other].fullmatch(text) for text in texts):
            return mark
    for mark, other in (".,", ",."):
        if not (unclear := [text for text in texts if mark in text]):
            continue
        if any(text.count(mark) > 1 for text in unclear):
            return other
        whole = [text for text in texts if text.isdecimal() and text != "0"]
        if not whole or any(len(text) > 3 for text in whole):
            return mark
        # A program that writes 12 for 12.000 also shortens every tenth other number.
        if len(unclear) >= 100:
            return other
        if mark == "," or len(unclear) >= 20:
            raise ValueError(
                f"In numbers such as {listing(unclear, 3)}, the {mark!r} may set off thousands or decimals. Save the "
                "table without thousands separators, and with a decimal point."
            )
    return None


def to_matrix(table: RawTable, columns: list[int], mark: str | None) -> np.ndarray:
    """Parse many columns, at once if they are plain."""
    if mark != ",":
        is_text = (table.cells.dtypes == np.dtype(object)).all()
        cells = table.cells.to_numpy().take(columns, axis=1) if is_text else table.cells[columns].to_numpy()
        with suppress(ValueError, TypeError):
            return cells.astype(float)
        with suppress(ValueError, TypeError):
            return np.where((cells == "NA") | (cells == ""), np.nan, cells).astype(float)
    return np.column_stack([to_numbers(table, column, mark=mark, may_be_large=True) for column in columns])


def to_annotation(cells: pd.Series) -> pd.Series:
    """Make a column for `obs` or `var`: numbers if all its cells are plain ones, else labels."""
    labels = pd.Series(to_labels(cells), dtype=object)
    labels = labels.where(labels != "")
    # 007 is a name.
    if labels.dropna().str.fullmatch(r"-?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?").all() and not (
        labels.dropna().str.fullmatch(_GROUPED["."].pattern).any()
    ):
        return pd.to_numeric(labels.map(lambda label: label.replace(",", "."), na_action="ignore"))
    return labels.astype("category")


def column_name(name: str) -> str:
    """Make a name that h5ad and zarr can store."""
    return re.sub(r"[/\\]", "_", name)


def to_numbers(table: RawTable, column: int, *, mark: str | None, may_be_large: bool) -> np.ndarray:
    """Parse with Python's `float`, which unlike pandas' default returns exactly the number that was saved."""
    cells = table.cells[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
    values = np.where(cells.isna(), np.nan, cells.to_numpy(dtype=object))
    if mark != ",":
        with suppress(ValueError, TypeError):
            return np.where((values == "NA") | (values == ""), np.nan, values).astype(float)
    numbers = np.empty(len(values))
    for position, cell in enumerate(values):
        try:
            numbers[position] = _parse(cell, mark, may_be_large) if isinstance(cell, str) else float(cell)
        except (ValueError, TypeError):
            fix = (
                "The header is repeated there: save each table to its own file."
                if cell == table.names[column]
                else "Write a plain number there, or NA."
            )
            raise ValueError(
                f"{str(cell)[:60]!r} in {table.place(cells.index[position], column)} is not a number. {fix}"
            ) from None
    return numbers


def _parse(cell: str, mark: str | None, may_be_large: bool) -> float:
    text = (cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY)).strip()
    if is_missing_number(text):
        return np.nan
    if may_be_large and _GROUPED[mark or "."].fullmatch(text):
        if mark is None and text.count(",") == 1 and "." not in text:
            raise ValueError  # 1,234 could be either
        text = re.sub("[. ']" if mark == "," else "[, ']", "", text)
    return float(text.replace(",", "."))


def to_genes(cells: pd.Series) -> np.ndarray:
    """Return the names of genes, with "" for a missing one."""
    return to_labels(cells, missing_genes)


def to_labels(cells: pd.Series, missing: Callable[[pd.Series], np.ndarray] = missing_labels) -> np.ndarray:
    """Return text, with "" for a missing label."""
    codes, distinct = pd.factorize(cells.astype(object).mask(missing(cells)).to_numpy())
    labels = [*map(_label, distinct), ""]
    # One missing Entrez ID makes pandas write all the others as 7157.0.
    if all(label.endswith(".0") and label[:-2].isdigit() for label in labels if label):
        labels = [label[:-2] for label in labels]
    return np.array(labels, dtype=object)[codes]


def _label(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e12:
        return str(int(cell))
    if isinstance(cell, float) and abs(cell) >= 1e12:
        return f"{cell:E}"
    if isinstance(cell, datetime.date):
        return f"{cell:%Y-%m-%d}"
    return unicodedata.normalize("NFC", str(cell)).strip()
