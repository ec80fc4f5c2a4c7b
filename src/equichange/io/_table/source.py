"""Turn a text file or a workbook into rows of cells, from the table's header on."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import Any, TypeAlias

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from ..._checks.errors import InputError
from ..._checks.messages import listing, logger
from .headings import is_known, simplify
from .rows import Rows, SheetRows, TextRows
from .workbook_size import check_workbook_size

MAX_BYTES = 2**29
TOP_ROWS = 200
_LINE_START = 2**17
_SEPARATORS = "\t;,|"
_GZIP = b"\x1f\x8b"
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

# Counts the cells of a row that are names of columns.
Recogniser: TypeAlias = Callable[[Sequence[Any]], int]
Grid: TypeAlias = Sequence[Sequence[Any]]
# Names the sheets that may be meant, given the first rows of each from its header on.
Chooser: TypeAlias = Callable[[Mapping[str, Grid]], list[str]]


def read_rows(path: Path, sheet: str | int | None, recognise: Recogniser, choose: Chooser = list) -> Rows:
    """Go by the content, since a `.xls` is often text."""
    content = read_bytes(path)
    if content.startswith((_ZIP, _OLD_EXCEL)):
        if content.startswith(_ZIP):
            check_workbook_size(content, MAX_BYTES)
        try:
            return _from_workbook(content, sheet, recognise, choose)
        except CalamineError as error:
            raise ValueError(
                f"It is not a workbook that can be opened ({error}). Unpack it, or save it again as CSV."
            ) from error
    if sheet is not None:
        raise InputError("It is a text file, which has no sheets. Leave out {@sheet}.")
    text = decode(content).encode()
    del content
    if text[:4096].count(0) > 8:
        raise ValueError("It is neither text nor a workbook. Save the table as CSV in UTF-8.")
    return _from_text(text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text, recognise)


def decode(content: bytes) -> str:
    """Turn a file's bytes into text."""
    from bs4 import UnicodeDammit  # slow to import

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    """Open a file, gzipped or not."""
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"The gzip file is damaged ({error}). Download or write it again.") from error


def read_bytes(path: Path) -> bytes:
    """Read a file up to the limit on its size."""
    # A file that is not packed comes in one block, which saves copying it.
    blocks, n_bytes, step = [], 0, min(path.stat().st_size, MAX_BYTES) + 2**20
    with open_bytes(path) as stream:
        while n_bytes <= MAX_BYTES and (block := stream.read(step)):
            blocks.append(block)
            n_bytes += len(block)
    if n_bytes > MAX_BYTES:
        raise ValueError(f"It holds more than {MAX_BYTES >> 20} MB. In Python, read it with pandas and pass that.")
    return b"".join(blocks)


def _from_text(text: bytes, recognise: Recogniser) -> Rows:
    # MaxQuant lists all of a protein's spectra in one cell.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    # Line by line, so that a stray quote in a title cannot swallow the header.
    starts = [line.decode()[:_LINE_START] for line in islice(io.BytesIO(text), TOP_ROWS)] or [""]

    @cache
    def split(mark: str) -> tuple[int, int, int, list[str]]:
        rows = [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in starts]
        n_known, start = _find_header(rows, recognise)
        return n_known, max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0), start, rows[start]

    known, even, start, first = {}, {}, {}, {}
    for mark in _SEPARATORS + " ":
        # All marks that do not occur give the same rows.
        known[mark], even[mark], start[mark], first[mark] = split(
            mark if any(mark in line for line in starts) else "\x1f"
        )
    separator = max(_SEPARATORS, key=lambda mark: (known[mark], even[mark]))
    # Spaces come last: they also separate the words of a title.
    if known[separator] < 2 and (known[" "] >= 2 or even[" "] > 3 * even[separator]):
        separator = " "
    return TextRows(text, separator, start[separator], first[separator])


def _from_workbook(content: bytes, sheet: str | int | None, recognise: Recogniser, choose: Chooser) -> Rows:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = book.sheet_names

    def rows(name: str, limit: int | None = None) -> list[list[Any]]:
        cells = book.get_sheet_by_name(name, load_merged_cells=False)
        return cells.to_python(skip_empty_area=False, nrows=limit)

    if sheet is None and len(names) > 1:
        tops = {name: rows(name, TOP_ROWS) for name in names}
        headers = {name: _find_header(top, recognise) for name, top in tops.items()}
        filled = [name for name, top in tops.items() if headers[name][0] or _width(top) > 1]
        tables = choose({name: tops[name][headers[name][1] :] for name in filled})
        known = {name: min(headers[name][0], 2) for name in tables}
        tables = [name for name in tables if known[name] == max(known.values())]
        if len(tables) > 1:
            raise InputError(
                "Several sheets hold a table: {tables}. Pick one with {@sheet=}.", tables=listing(tables, 40)
            )
        sheet = (tables or names)[0]
        logger.info("Reading sheet %r, the only one with such a table.", sheet)
    elif sheet is None or (isinstance(sheet, int | np.integer) and 0 <= sheet < len(names)):
        sheet = names[sheet or 0]
    elif sheet not in names:
        raise ValueError(f"It has no sheet {sheet!r}. Its sheets are {listing(names, 40)}.")
    grid = rows(str(sheet))
    return SheetRows(grid, _find_header(grid[:TOP_ROWS], recognise)[1])


def _find_header(rows: Grid, recognise: Recogniser) -> tuple[int, int]:
    """Return the most names that a row has, and its position. Without names, the first row as wide as the table."""
    width = _width(rows)
    # R's header has no field for the row names.
    start = next((i for i, row in enumerate(rows) if _n_filled(row) >= max(0.75 * (width - 1), min(width, 2))), 0)
    scores = [(recognise(row), len(row) > 1) for row in rows]
    if scores and (n_names := max(scores)[0]):
        best = scores.index(max(scores))
        is_value = n_names == 1 and start < best and _may_head(rows[start], rows[best])
        return n_names, start if is_value else best
    while start and width == 2 and is_gene_without_count(rows[start - 1], rows[start]):
        start -= 1
    return 0, start - bool(start and width == 2 and _names_one_column(rows[start - 1], rows[start]))


def _names_one_column(row: Sequence[Any], below: Sequence[Any]) -> bool:
    """Tell the header that pandas and R write over row names and one column from a title over another header."""
    is_filled = [bool(str(cell).strip()) for cell in row]
    return is_filled[:2] == [False, True] and len(row) == len(below) and not is_known(simplify(below[0]))


def _may_head(above: Sequence[Any], row: Sequence[Any]) -> bool:
    """Whether a row is full enough to be the header of one in which a value, such as "Sample", looks like a name."""
    if _n_filled(above) <= 2 and any(re.search(r"^\d|:", str(cell)) for cell in above):  # such as "Date" and a date
        return False
    lacks_first_name = len(above) == len(row) - 1 > 2 or not str(above[0]).strip()
    return len(above) <= len(row) and _n_filled(above) + lacks_first_name >= _n_filled(row) and row[0] != ""


def is_gene_without_count(row: Sequence[Any], below: Sequence[Any]) -> bool:
    """Tell such a row of a sorted list of counts from a title: it is one word, which starts like the gene below."""
    if not len(row) == len(below) == 2 or str(row[1]).strip() or not re.fullmatch(r"[\d.]*", str(below[1]).strip()):
        return False
    name, next_name = (re.sub(r"\d", "0", str(cells[0]).strip()) for cells in (row, below))
    return len(name.split()) == 1 and name[:1] == next_name[:1]


def _width(rows: Grid) -> int:
    return median_high([n for row in rows if (n := _n_filled(row)) > 1] or [1])


def _n_filled(row: Sequence[Any]) -> int:
    return sum(map(bool, map(str.strip, map(str, row))))
