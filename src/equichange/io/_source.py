"""Find the table in a text file, a workbook or a DataFrame, without interpreting its cells."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from .._messages import listing, logger
from ._names import NUMBER_NAMES, NUMBERS, is_known, is_row_names, simplify

MAX_BYTES = 2**29
_HEADER_ROWS = 200
_SEPARATORS = "\t,;|"
_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_WORD = re.compile(r"[^\W_]")
_FRACTION = re.compile(r"-?\d+[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)

Row = tuple[int, Sequence[Any]]


@dataclass
class Source:
    """A table as it was saved."""

    names: list[str]
    # The columns that may matter, labelled by position. The index holds line or row numbers.
    cells: pd.DataFrame
    unit: str

    def __post_init__(self) -> None:
        self.keys = [simplify(name) for name in self.names]

    def place(self, row: object, column: int) -> str:
        return f"{self.unit} {row}, column {self.names[column]!r}"


def from_frame(frame: pd.DataFrame) -> Source:
    """Treat the index like R's row names: as leading columns."""
    index = frame.index.to_frame(index=False)
    names = ["index" if name is None else str(name) for name in frame.index.names]
    cells = pd.concat([index, frame.reset_index(drop=True)], axis=1, ignore_index=True)
    columns = [str(name) for name in frame.columns]
    # pandas renames a repeated `pvalue` to `pvalue.1`, which would hide that there are two.
    stems = [re.sub(r"\.\d+$", "", name) for name in columns]
    source = Source(names + columns, cells, "row")
    for position, stem in enumerate(stems, len(names)):
        if stem in columns and simplify(stem) in NUMBER_NAMES:
            source.keys[position] = simplify(stem)
    return source


def from_file(path: Path, *, sheet: str | int | None, wanted: Collection[str]) -> Source:
    """Go by the content, since a `.xls` is often text. `wanted` holds the user's own column names."""
    content = read_bytes(path)
    if content.startswith(_WORKBOOKS):
        try:
            return _from_workbook(content, sheet, wanted)
        except CalamineError as error:
            raise ValueError(
                f"It is not a workbook that can be opened ({error}). Unpack it, or save it again as CSV."
            ) from error
    if sheet is not None:
        raise ValueError("It is a text file, which has no sheets. Leave out `sheet`.")
    text = decode(content)
    if text[:4096].count("\0") > 8:
        raise ValueError("It is neither text nor a workbook. Save the table as CSV in UTF-8.")
    return _from_text(text, wanted)


def decode(content: bytes) -> str:
    """Turn a file's bytes into text."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_bytes(path: Path) -> bytes:
    """Read a file, gzipped or not, up to the limit on its size."""
    with path.open("rb") as file:
        try:
            content = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file).read(MAX_BYTES + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"The gzip file is damaged ({error}). Download or write it again.") from error
    if len(content) > MAX_BYTES:
        raise ValueError(
            f"It holds more than {MAX_BYTES >> 20} MB. Read it with pandas and pass one comparison's rows."
        )
    return content


def _from_text(text: str, wanted: Collection[str]) -> Source:
    stream = io.StringIO(text, newline=None)
    top = list(islice(stream, _HEADER_ROWS))

    def find(separator: str) -> tuple[int, int]:
        # Line by line, so that a stray quote in a title cannot swallow the header.
        limit = csv.field_size_limit()
        rows = (next(csv.reader([line[:limit]], delimiter=separator, skipinitialspace=True)) for line in top)
        return _find_header(rows, wanted)

    separator = max(_SEPARATORS, key=lambda mark: (find(mark)[0], sum(mark in line for line in top)))
    # Spaces come last: they also separate the words of a title.
    if find(separator)[0] < 2 <= find(" ")[0]:
        separator = " "
    start = find(separator)[1]
    return _tabulate(_split(chain(top[start:], stream), separator, start), wanted, "line")


def _split(lines: Iterable[str], separator: str, skipped: int) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            swallowed = reader.line_num > line and any(
                "\n" in cell and cell.count(separator) >= max(len(row) - 1, 1) for cell in row
            )
            if swallowed:
                raise csv.Error
            yield skipped + line, row
            line = reader.line_num + 1
    except csv.Error:
        raise ValueError(f"A quote in line {skipped + line} is not closed. Close or remove it.") from None


def _from_workbook(content: bytes, sheet: str | int | None, wanted: Collection[str]) -> Source:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = book.sheet_names

    def rows(name: str, limit: int | None = None) -> list[list[Any]]:
        cells = book.get_sheet_by_name(name, load_merged_cells=False)
        return cells.to_python(skip_empty_area=False, nrows=limit)

    if sheet is None:
        scores = {name: _find_header(rows(name, _HEADER_ROWS), wanted)[0] for name in names}
        tables = [name for name in names if scores[name] >= 2] or [max(names, key=scores.__getitem__)]
        if len(tables) > 1:
            raise ValueError(f"Several sheets hold a table: {listing(tables, 40)}. Pick one with `sheet=`.")
        sheet = tables[0]
        if len(names) > 1:
            logger.info("Reading sheet %r, the only one with a result table.", sheet)
    elif isinstance(sheet, int | np.integer) and 0 <= sheet < len(names):
        sheet = names[sheet]
    elif sheet not in names:
        raise ValueError(f"It has no sheet {sheet!r}. Its sheets are {listing(names, 40)}.")
    grid = rows(str(sheet))
    start = _find_header(grid[:_HEADER_ROWS], wanted)[1]
    return _tabulate(enumerate(grid[start:], start + 1), wanted, "row")


def _find_header(rows: Iterable[Sequence[Any]], wanted: Collection[str]) -> tuple[int, int]:
    """Return how many names the best row has that we know, and its position. Failing that, the widest row."""
    best, position = (0, 0), 0
    for number, row in enumerate(rows):
        keys = {simplify(cell) for cell in row if isinstance(cell, str)} - {""}
        # Genes are called T, F or P too, so alone only a longer name counts.
        known = sum(is_known(key) or key in wanted for key in keys if len(key) < 40)
        if known == 1 and not any(len(key) > 3 and (key in NUMBERS["pval"] or key in wanted) for key in keys):
            known = 0
        score = (known, min(len(row), 2) if known else min(len(keys), 3))
        if score > best:
            best, position = score, number
    return best[0], position


def _is_filled(cells: Sequence[Any]) -> bool:
    return any(_WORD.search(str(cell)) for cell in cells)


def _tabulate(rows: Iterator[Row], wanted: Collection[str], unit: str) -> Source:
    names = [str(cell).strip() for cell in next(rows, (0, []))[1]]
    if not any(names):
        raise ValueError("It is empty. Export the table again.")
    # Empty rows, rules, comments and footnotes fill one cell at most.
    body = (
        (number, row)
        for number, row in rows
        if _is_filled(row[1:] if len(row) < len(names) else row) and not str(row[0]).startswith("# ")
    )
    top = list(islice(body, _HEADER_ROWS))
    if _lacks_first_name(names, [row for _, row in top]):
        names.insert(0, "")
    keys = [simplify(name) for name in names]
    kept = [i for i, key in enumerate(keys) if i < 3 or is_known(key) or is_row_names(key) or key in wanted]
    needed = 1 + max((i for i in kept if keys[i] in NUMBER_NAMES or keys[i] in wanted), default=0)

    numbers, records = [], []
    for number, row in chain(top, body):
        if len(row) != len(names):
            if len(row) < needed or _is_filled(row[len(names) :]):
                raise ValueError(
                    f"{unit.capitalize()} {number} has {len(row)} fields and the header has {len(names)}. "
                    "Complete or remove that line, and put quotes around values that contain the separator."
                )
            row = [*row, *[""] * (len(names) - len(row))]
        numbers.append(number)
        records.append([row[i] for i in kept])
    names[0] = names[0] or "index"
    return Source(names, pd.DataFrame(records, index=numbers, columns=kept, dtype=object), unit)


def _lacks_first_name(names: list[str], rows: list[Sequence[Any]]) -> bool:
    """Detect R's `write.table`, whose header has no field for the row names."""
    width = max(i for i, name in enumerate(names) if name) + 1
    if not any(_is_filled(row[width : width + 1]) for row in rows):
        return False
    if 2 * sum(len(row) > len(names) for row in rows) > len(rows):
        return True
    # A spreadsheet pads such a header at its end, which leaves the genes under the name of a statistic.
    starts_with_numbers = any(_FRACTION.fullmatch(str(row[0]).strip().removesuffix(".0")) for row in rows)
    return width < len(names) and simplify(names[0]) in NUMBER_NAMES and not starts_with_numbers
