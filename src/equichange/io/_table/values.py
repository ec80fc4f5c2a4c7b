"""Turn cells into numbers and labels, as spreadsheets in any locale spell them."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._checks.labels import as_label
from ..._checks.messages import listing
from ..._checks.missing import NO_GENE, NO_NUMBER, is_missing_number, is_number, missing_genes, missing_labels
from ..._numerics.parallel import map_tiles, tiles
from .raw import TEXT, RawTable
from .rows import holds
from .source import TOP_ROWS

# The cells of a matrix that are weighed together, to learn its decimal mark.
_EVIDENCE = 2**19
_TYPOGRAPHY = str.maketrans("−–", "--")
_OTHER_MARK = {".": ",", ",": "."}
_PLAIN = re.compile(r"-?(0|[1-9]\d*)([.,]\d+)?([eE][-+]?\d+)?")
_WHOLE = r"^-?(0|[1-9]\d{0,17})$"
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
    cells = [table.cells[i] for i in columns]
    texts = [column for column in cells if not pd.api.types.is_numeric_dtype(column)]
    marks = [mark for mark in ".," if any(column.dtype != TEXT or holds(_arrow(column), mark) for column in texts)]
    step = max(_EVIDENCE // len(columns), TOP_ROWS)
    for rows in (slice(start, start + step) for start in range(0, len(table.cells) if marks else 0, step)):
        for mark in marks:
            grouped = _GROUPED[_OTHER_MARK[mark]]
            last = (text for text in _distinct_numbers(texts, rows) if text.rfind(mark) > text.rfind(_OTHER_MARK[mark]))
            if not all(map(grouped.fullmatch, last)):
                return mark
        for mark in marks:
            if any(mark in text for text in _distinct_numbers(texts, rows)):
                return _OTHER_MARK[mark] if _sets_off_thousands(cells, rows, mark) else mark
    return None


def _distinct_numbers(columns: list[pd.Series], rows: slice) -> Iterator[str]:
    """Yield each text that spells a number once. A workbook's true numbers have no mark to learn from."""
    seen: set[object] = set()
    # The first few usually tell.
    for column, part in product(columns, [slice(rows.start, rows.start + TOP_ROWS), rows]):
        new = set(column.iloc[part].to_numpy(dtype=object)) - seen
        seen |= new
        yield from (cell.strip() for cell in new if isinstance(cell, str) and is_number(cell))


def _sets_off_thousands(columns: list[pd.Series], part: slice, mark: str) -> bool:
    """Decide on a mark that always has three digits after it."""
    grid = np.column_stack([column.iloc[part].to_numpy(dtype=object) for column in columns])
    numbers = {text for cell in set(grid.flat) if is_number(text := str(cell).strip())}
    if any(text.count(mark) > 1 for text in numbers):
        return True
    if not 0 < max((len(text) for text in numbers if text.isdecimal() and text != "0"), default=0) <= 3:
        return False
    rows = [[text for cell in row if (text := str(cell).strip()) in numbers] for row in grid]
    unclear = [text for row in rows for text in row if mark in text]
    whole = [text for row in rows for text in row if text.isdecimal() and text != "0"]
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


def spread(cells: pd.Series, n_cells: int) -> list[Any]:
    """Pick some cells from all over a column."""
    rows = range(0, len(cells), 1 + len(cells) // n_cells)
    if cells.dtype != TEXT:
        return cells.iloc[rows].tolist()
    texts = _arrow(cells)
    return [texts[row].as_py() for row in rows]


def to_matrix(table: RawTable, columns: list[int]) -> np.ndarray:
    """Parse the columns of samples, as the rows of an array."""
    mark, matrix = matrix_decimal_mark(table, columns), np.empty((len(columns), len(table.cells)))

    def parse(rows: slice) -> None:
        for row, column in zip(matrix[rows], columns[rows], strict=True):
            row[:] = to_numbers(table, column, mark=mark, may_be_large=True)

    if len(parts := tiles(len(columns), len(table.cells) // 16)) == 1:
        parse(parts[0])
    else:
        list(map_tiles(parse, parts, label="Reading"))
    return matrix


def to_annotation(cells: pd.Series) -> pd.Series:
    """Make a column for `obs` or `var`: numbers if all its cells are plain ones, else labels."""
    if cells.dtype == TEXT and matching(_arrow(cells), _WHOLE).all():
        return pd.Series(_arrow(cells).cast(pa.int64()).to_numpy(), copy=True)
    labels = as_categories(to_labels(cells))
    distinct = labels.cat.categories
    # 007 is a name, and so is 1.10 beside 1.1.
    if all(map(_PLAIN.fullmatch, distinct)) and not any(map(_GROUPED["."].fullmatch, distinct)):
        texts = pd.Series([text.replace(",", ".") for text in distinct], dtype=object)
        numbers = pd.to_numeric(texts)
        if numbers.nunique() == texts.str.replace(r"\.0+$", "", regex=True).nunique():
            return numbers.reindex(labels.cat.codes).reset_index(drop=True)
    return labels


def as_categories(labels: np.ndarray) -> pd.Series:
    """Make a categorical column, in which "" is missing. Arrow sorts text several times as fast as pandas."""
    texts = pa.array(labels, pa.string(), mask=labels == "")
    distinct = texts.unique().drop_null().sort()
    codes = pc.index_in(texts, distinct).fill_null(-1).to_numpy()
    return pd.Series(pd.Categorical.from_codes(codes, distinct.to_numpy(zero_copy_only=False)))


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
    """Return exactly the numbers that were saved, as Arrow and Python do, but pandas' own parser does not."""
    cells = table.cells[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if cells.dtype == TEXT:
        texts = _without_thousands(_arrow(cells), mark) if may_be_large and mark else _arrow(cells)
        if not (mark == "," and holds(texts, ".")):
            with suppress(pa.ArrowInvalid):
                return _plain_numbers(texts, mark)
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


def _arrow(cells: pd.Series) -> pa.ChunkedArray:
    texts = cells.array.__arrow_array__()
    return texts.fill_null("") if texts.null_count else texts


def _without_thousands(texts: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    for sign in _OTHER_MARK[mark] + " '":
        if holds(texts, sign):
            is_grouped = pc.match_substring_regex(texts, rf"^[-+]?[1-9]\d{{0,2}}([{sign}]\d{{3}})+([{mark}]\d*)?$")
            texts = pc.if_else(is_grouped, pc.replace_substring(texts, sign, ""), texts)
    return texts


def _plain_numbers(texts: pa.ChunkedArray, mark: str | None) -> np.ndarray:
    texts = pc.replace_substring(texts, ",", ".") if mark == "," else texts
    try:
        numbers = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.if_else(_among(pc.ascii_lower(texts), NO_NUMBER), None, texts).cast(pa.float64())
    return np.require(numbers.to_numpy(), requirements="W")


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
    as_text = cells.astype(TEXT) if _holds_only_ascii(cells) else cells
    if _is_plain(as_text) and not _among(texts := _arrow(as_text), ["nan"]).any():
        return np.where(_among(texts, NO_GENE), "", texts.to_numpy())
    names = _texts(cells, missing_genes(cells))
    # What a spreadsheet makes of a name such as 2310009E13 stays recognisable.
    for row, cell in enumerate(cells.tolist()):
        if isinstance(cell, float) and abs(cell) >= 1e12:
            names[row] = f"{cell:E}"
    return names


def matching(names: Iterable[str], pattern: str) -> np.ndarray:
    """Mark the names in which a pattern is found. Arrow's engine is many times quicker, and its classes are ASCII."""
    texts = names if isinstance(names, pa.ChunkedArray) else pa.array(names, pa.string())
    return np.asarray(pc.match_substring_regex(texts, pattern))


def to_labels(cells: pd.Series) -> np.ndarray:
    """Return text, with "" for a missing label."""
    if _is_plain(cells) and not _among(pc.ascii_lower(_arrow(cells)), NO_NUMBER - {""}).any():
        return _arrow(cells).to_numpy()
    return _texts(cells, missing_labels(cells))


def to_text(cells: pd.Series) -> np.ndarray:
    """Return what the cells say, with "" for an empty one."""
    return _texts(cells, cells.isna().to_numpy())


def _holds_only_ascii(cells: pd.Series) -> bool:
    """Whether a DataFrame's column can take the quick way of a file's."""
    if cells.dtype == TEXT or not len(cells) or cells.hasnans or pd.api.types.infer_dtype(cells) != "string":
        return False
    return "".join(cells.tolist()).isascii()


def _is_plain(cells: pd.Series) -> bool:
    """Whether the cells are text that `_texts` would leave as it is."""
    if cells.dtype != TEXT:
        return False
    texts = _arrow(cells)
    is_padded = holds(texts, " ") and not pc.ascii_trim(texts, " ").equals(texts)
    return pc.all(pc.ascii_is_printable(texts)).as_py() and not (is_padded or pc.any(pc.ends_with(texts, ".0")).as_py())


def _among(texts: pa.ChunkedArray, words: Iterable[str]) -> np.ndarray:
    return np.asarray(pc.is_in(texts, pa.array(words)))


def _texts(cells: pd.Series, is_missing: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(np.where(is_missing, None, cells.to_numpy(dtype=object)))
    texts = [*map(_text, distinct), ""]
    # One missing Entrez ID makes pandas write all the others as 7157.0.
    if all(text.endswith(".0") and text[:-2].isdigit() for text in texts if text):
        texts = [text[:-2] for text in texts]
    return np.array(texts, dtype=object)[codes]


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip()
    return f"{cell:%Y-%m-%d}" if isinstance(cell, datetime.date) else as_label(cell)
