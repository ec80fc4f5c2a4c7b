"""Turn cells into numbers and labels, as spreadsheets in any locale spell them."""

import datetime
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from ._source import Source

_NO_NUMBER = frozenset(
    {"", "-", "--", ".", "na", "n/a", "<na>", "null", "none", "#n/a", "#nv", "#num!", "#div/0!", "#value!"}
)
# Letter case matters here: `na` and `nan` are genes of the fruit fly.
_NO_LABEL = frozenset({"", "-", "---", "NA", "N/A", "<NA>", "NaN", "#N/A", "NULL"})
_TYPOGRAPHY = str.maketrans("−–", "--")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
_MONTH = "(?:jan|feb|mar|mär|mrz|apr|sep|oct|okt|nov|dec|dez)[a-z]{0,6}"
_DATE = re.compile(
    rf"\d{{1,2}}(?:[-/ ]|\. ?){_MONTH}\.?(?:[-/ ]\d{{2,4}})?|{_MONTH}[-/ ]\d\d"
    r"|\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?:[ T][\d:]+)?|\d\.\d+e\+\d+",
    re.IGNORECASE,
)


def decimal_mark(source: Source, columns: Iterable[int]) -> str | None:
    """Learn the mark from columns whose values never reach the thousands."""
    for column in columns:
        if not pd.api.types.is_numeric_dtype(source.cells[column]):
            for cell in source.cells[column]:
                if isinstance(cell, str) and (mark := re.search(r"\d([.,])\d", cell)):
                    return mark[1]
    return None


def to_numbers(source: Source, column: int, *, mark: str | None, may_be_large: bool) -> np.ndarray:
    """Parse with Python's `float`, which unlike pandas' default returns exactly the number that was saved."""
    cells = source.cells[column]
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
                if cell == source.names[column]
                else "Write a plain number there, or NA."
            )
            raise ValueError(
                f"{str(cell)[:60]!r} in {source.place(cells.index[position], column)} is not a number. {fix}"
            ) from None
    return numbers


def _parse(cell: str, mark: str | None, may_be_large: bool) -> float:
    text = (cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_TYPOGRAPHY)).strip()
    if text.lower() in _NO_NUMBER:
        return np.nan
    if may_be_large and _GROUPED[mark or "."].fullmatch(text):
        if mark is None and text.count(",") == 1 and "." not in text:
            raise ValueError  # 1,234 could be either
        text = re.sub("[. ']" if mark == "," else "[, ']", "", text)
    return float(text.replace(",", "."))


def to_labels(cells: pd.Series) -> np.ndarray:
    """Return text, with "" for a missing label."""
    labels = [_label(cell) for cell in np.where(cells.isna(), "", cells.to_numpy(dtype=object))]
    # One missing Entrez ID makes pandas write all the others as 7157.0.
    if all(label.endswith(".0") and label[:-2].isdigit() for label in labels if label):
        labels = [label[:-2] for label in labels]
    return np.array(labels, dtype=object)


def _label(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e12:
        return str(int(cell))
    if isinstance(cell, float) and abs(cell) >= 1e12:
        return f"{cell:E}"
    if isinstance(cell, datetime.date):
        return f"{cell:%Y-%m-%d}"
    text = unicodedata.normalize("NFC", str(cell)).strip()
    return "" if text in _NO_LABEL else text


def mangled_names(genes: np.ndarray) -> list[str]:
    """Find the names that a spreadsheet turned into dates or numbers."""
    numeric = [gene for gene in genes if gene.isdecimal()]
    # Among symbols, a number in this range is a date from 1995 to 2050, counted in days.
    serials = [gene for gene in numeric if len(gene) == 5 and "34700" <= gene <= "55000"]
    dates = [gene for gene in genes if _DATE.fullmatch(gene)]
    return dates + (serials if len(serials) == len(numeric) < len(genes) / 2 else [])
