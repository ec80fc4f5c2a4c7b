"""Turn cells into numbers and labels, as spreadsheets in any locale spell them."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count

import numpy as np
import pandas as pd

from ..._checks.labels import as_label
from ..._checks.messages import listing
from ..._checks.missing import is_missing_number, is_number, missing_genes, missing_labels
from .raw import RawTable

_TYPOGRAPHY = str.maketrans("−–", "--")
_PLAIN = r"-?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?"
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


def matrix_decimal_mark(table: RawTable, columns: list[int]) -> str | None:
    """Learn the mark of a matrix, where 1,234 and 1.234 may each be a count or a log. None if no number has one."""
    cells = _cells(table, columns)
    if cells.dtype != object:
        return None
    texts = cells.ravel().tolist()
    try:
        joined = "".join(texts)
    except TypeError:  # a workbook's numbers
        joined = "".join(texts := [cell for cell in texts if isinstance(cell, str)])
    marks = [(mark, other) for mark, other in (".,", ",.") if mark in joined]
    for mark, other in marks:
        if any(mark in text and is_number(text) and not _GROUPED[other].fullmatch(text.strip()) for text in texts):
            return mark
    for mark, other in marks:
        if any(mark in text and is_number(text) for text in texts):
            rows = [[text for cell in row if is_number(text := str(cell).strip())] for row in cells]
            return other if _sets_off_thousands(rows, mark) else mark
    return None


def _sets_off_thousands(rows: list[list[str]], mark: str) -> bool:
    """Decide on a mark that always has three digits after it."""
    unclear = [text for row in rows for text in row if mark in text]
    whole = [text for row in rows for text in row if text.isdecimal() and text != "0"]
    if any(text.count(mark) > 1 for text in unclear):
        return True
    if not whole or any(len(text) > 3 for text in whole):
        return False
    # A gene's values are of one size: 1.467 lies beside 900 as a thousand, and beside 2 as a decimal.
    votes = []
    for row in rows:
        if beside := [int(text) for text in row if text.isdecimal()]:
            votes += [max(beside) ** 2 * 1000 > int(re.sub(r"\D", "", text)) ** 2 for text in row if mark in text]
    if votes and not 0.25 < np.mean(votes) < 0.75:
        return bool(np.mean(votes) > 0.5)
    # A program that writes 12 for 12.000 also shortens every tenth other number.
    if len(unclear) >= 100 or (mark == "," and len(whole) >= 100):
        return True
    raise ValueError(
        f"In numbers such as {listing(unclear, 3)}, the {mark!r} may set off thousands or decimals. Save the table "
        "without thousands separators, with a decimal point, and with four decimals if it has any."
    )


def _cells(table: RawTable, columns: list[int]) -> np.ndarray:
    is_text = (table.cells.dtypes == np.dtype(object)).all()
    return table.cells.to_numpy().take(columns, axis=1) if is_text else table.cells[columns].to_numpy()


def to_matrix(table: RawTable, columns: list[int], mark: str | None) -> np.ndarray:
    """Parse many columns, at once if they are plain."""
    if mark != ",":
        cells = _cells(table, columns)
        with suppress(ValueError, TypeError):
            return cells.astype(float)
        with suppress(ValueError, TypeError):
            return np.where((cells == "NA") | (cells == ""), np.nan, cells).astype(float)
    return np.column_stack([to_numbers(table, column, mark=mark, may_be_large=True) for column in columns])


def to_annotation(cells: pd.Series) -> pd.Series:
    """Make a column for `obs` or `var`: numbers if all its cells are plain ones, else labels."""
    labels = pd.Series(to_labels(cells), dtype=object)
    labels = labels.where(labels != "")
    distinct = labels.dropna().drop_duplicates()
    # 007 is a name, and so is 1.10 beside 1.1.
    if distinct.str.fullmatch(_PLAIN).all() and not distinct.str.fullmatch(_GROUPED["."].pattern).any():
        numbers = pd.to_numeric(labels.map(lambda label: label.replace(",", "."), na_action="ignore"))
        if numbers.nunique() == distinct.str.replace(",", ".").str.replace(r"\.0+$", "", regex=True).nunique():
            return numbers
    return labels.astype("category")


def column_name(name: str) -> str:
    """Make a name that h5ad and zarr can store."""
    return re.sub(r"[/\\]", "_", name)


def unique_names(names: Sequence[str]) -> list[str]:
    """Add `_2`, `_3`, … to the later uses of a name, without taking a name that is there."""
    taken, unique = set(names), dict[str, None]()
    for name in names:
        numbered = (new for number in count(2) if (new := f"{name}_{number}") not in taken and new not in unique)
        unique[next(numbered) if name in unique else name] = None
    return list(unique)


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
            fix = "Write a plain number there, or NA."
            if cell == table.names[column]:
                fix = "The header is repeated there: save each table to its own file."
            place = table.place(cells.index[position], column)
            raise ValueError(f"{str(cell)[:60]!r} in {place} is not a number. {fix}") from None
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
    names = to_text(cells.astype(object).mask(missing_genes(cells)))
    # What a spreadsheet makes of a name such as 2310009E13 stays recognisable.
    for row, cell in enumerate(cells.tolist()):
        if isinstance(cell, float) and abs(cell) >= 1e12:
            names[row] = f"{cell:E}"
    return names


def to_labels(cells: pd.Series) -> np.ndarray:
    """Return text, with "" for a missing label."""
    return to_text(cells.astype(object).mask(missing_labels(cells)))


def to_text(cells: pd.Series) -> np.ndarray:
    """Return what the cells say, with "" for an empty one."""
    codes, distinct = pd.factorize(cells.to_numpy(dtype=object))
    texts = [*map(_text, distinct), ""]
    # One missing Entrez ID makes pandas write all the others as 7157.0.
    if all(text.endswith(".0") and text[:-2].isdigit() for text in texts if text):
        texts = [text[:-2] for text in texts]
    return np.array(texts, dtype=object)[codes]


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip()
    return f"{cell:%Y-%m-%d}" if isinstance(cell, datetime.date) else as_label(cell)
