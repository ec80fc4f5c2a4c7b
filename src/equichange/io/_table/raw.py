"""Turn rows, or a DataFrame, into named columns, without interpreting the cells."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._checks.errors import InputError, message_of
from ..._checks.missing import is_missing_number, is_number
from .headings import NUMBER_NAMES, is_known, simplify
from .rows import Row, Rows, SheetRows, TextRows, filled
from .source import TOP_ROWS, is_gene_without_count

TEXT = pd.ArrowDtype(pa.string())
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**14, 2**26
_WORD = re.compile(r"[^\W_]")
_FRACTION = re.compile(r"-?\d+[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)
_PERSEUS_ROW = re.compile(r"#!\{(.*?)\}(.*)")


@dataclass
class RawTable:
    """A table as it was saved."""

    names: list[str]
    cells: pd.DataFrame
    """Columns are labelled by position, and rows by their number. Those of a text file have the type `TEXT`."""
    unit: str = "row"
    has_header: bool = True
    lacks_first_name: bool = False
    """Whether the header was one name short, as R writes it."""
    declared_samples: list[int] = field(default_factory=list)
    """The columns that the file itself marks as samples."""
    sample_notes: dict[str, list[str]] = field(default_factory=dict)
    """The rows that describe each column."""

    def __post_init__(self) -> None:
        self.keys = [simplify(name) for name in self.names]

    def place(self, row: object, column: int) -> str:
        return f"{self.unit} {row}, column {self.names[column]!r}"


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Say in an error which file it is about."""
    try:
        yield
    except ValueError as error:
        name = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "the table"
        raise InputError("Cannot read {name}. {cause}", name=name, cause=message_of(error)) from None


def from_frame(frame: pd.DataFrame) -> RawTable:
    """Treat the index like R's row names: as leading columns."""
    index = frame.index.to_frame(index=False)
    names = ["index" if name is None else str(name) for name in frame.index.names]
    cells = pd.concat([index, frame.reset_index(drop=True)], axis=1, ignore_index=True)
    columns = [str(name) for name in frame.columns]
    # pandas renames a repeated `pvalue` to `pvalue.1`, which would hide that there are two.
    stems = [re.sub(r"\.\d+$", "", name) for name in columns]
    repeated = {stem for stem in stems if simplify(stem) in NUMBER_NAMES and stem in columns}
    names += [stem if stem in repeated else name for name, stem in zip(columns, stems, strict=True)]
    notes = [row for row, *first in cells.iloc[:TOP_ROWS, :2].itertuples() if any(map(_perseus_row, first))]
    return RawTable(names, cells.drop(index=notes))


def from_rows(rows: Rows, known_header: Row | None = None) -> RawTable:
    """Read the rest of the rows. The first is their header, unless it looks like data or `known_header` is given."""
    place, header = known_header or next(filled(rows), (0, []))
    names = [_name(cell) for cell in header]
    if not any(names):
        raise ValueError("It is empty. Export the table again.")

    def body(numbered: Iterable[Row]) -> Iterator[Row]:
        # Empty rows, rules, comments and footnotes fill one cell at most.
        for number, row in numbered:
            if _is_filled(row[1:] if len(row) < len(header) else row) and not str(row[0]).startswith("# "):
                yield number, row

    top = list(islice(body(rows), TOP_ROWS))
    notes = {found[1]: [found[2], *map(_name, row[1:])] for _, row in top if (found := _perseus_row(row[0]))}
    top = [(place, row) for place, row in top if not _perseus_row(row[0])]
    samples = [i for i, kind in enumerate(notes.get("Type", ())) if kind == "E"]
    described = {name[2:]: row for name, row in notes.items() if name[:2] in ("C:", "N:")}
    is_gene = bool(top) and is_gene_without_count(header, top[0][1])
    lacks_first_name = not is_gene and _lacks_first_name(names, [row for _, row in top])
    has_header = bool(known_header) or lacks_first_name or (not is_gene and _is_header(names, [row for _, row in top]))
    if lacks_first_name:
        names.insert(0, "")
    elif not has_header:
        top.insert(0, (place, header))
        width = max(i + 1 for _, row in top for i, cell in enumerate(row) if str(cell).strip())
        names = [f"column {i + 1}" for i in range(width)]
    names[0] = names[0] or "index"
    # A row may end early only where no number is lost.
    needed = next((i + 1 for i in range(len(names))[::-1] if any(map(is_number, _column(top, i)))), 0)

    def fitted(numbered: Iterable[Row]) -> dict[int, Sequence[Any]]:
        return {number: _fitted(row, f"{rows.unit} {number}", len(names), needed) for number, row in numbered}

    if isinstance(rows, SheetRows):
        records = fitted(chain(top, body(rows)))
        grid = np.array(list(records.values()), dtype=object).reshape(-1, len(names))
        cells = pd.DataFrame(grid, list(records), dtype=object, copy=False)
    else:
        cells = _text_cells(rows, len(names), fitted(top), lambda: fitted(body(islice(rows, TOP_ROWS))))
    return RawTable(names, cells, rows.unit, has_header, lacks_first_name, samples, described)


def _text_cells(
    rows: TextRows, width: int, top: dict[int, Sequence[str]], next_rows: Callable[[], dict[int, Sequence[str]]]
) -> pd.DataFrame:
    """Read in blocks, which shrink around an irregular line until it is among a few that are read one by one."""
    numbers, chunks, size = [], [list[pa.Array]() for _ in range(width)], _LARGEST_BLOCK

    def add_rows(records: dict[int, Sequence[str]]) -> None:
        numbers.append(np.array(list(records), int))
        for column, cells in zip(chunks, zip(*records.values(), strict=True), strict=False):
            column.append(pa.array(cells, pa.string()))

    add_rows(top)
    while rows.n_bytes:
        size = min(size, rows.n_bytes)
        if block := rows.take_block(size, width):
            numbers.append(block[0])
            for column, cells in zip(chunks, block[1], strict=True):
                column += cells.chunks
            size = min(2 * size, _LARGEST_BLOCK)
        elif size > _SMALLEST_BLOCK:
            size //= 4
        else:
            add_rows(next_rows())
    columns = (pd.arrays.ArrowExtensionArray(pa.chunked_array(column, pa.string())) for column in chunks)
    return pd.DataFrame(dict(enumerate(columns)), np.concatenate(numbers), copy=False)


def _name(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _perseus_row(cell: object) -> re.Match[str] | None:
    return _PERSEUS_ROW.match(str(cell))


def _column(rows: list[Row], position: int) -> Iterator[Any]:
    return (row[position] for _, row in rows if position < len(row))


def _is_filled(cells: Sequence[Any]) -> bool:
    return any(_WORD.search(str(cell)) for cell in cells)


def _fitted(row: Sequence[Any], place: str, width: int, needed: int) -> Sequence[Any]:
    if len(row) == width:
        return row
    if len(row) < needed or _is_filled(row[width:]):
        raise ValueError(
            f"{place.capitalize()} has {len(row)} fields and the header has {width}. "
            "Complete or remove that line, and put quotes around values that contain the separator."
        )
    return [*row[:width], *[""] * (width - len(row))]


def _is_header(names: list[str], rows: list[Sequence[Any]]) -> bool:
    """Tell names from a first row of data, which starts with a gene and ends with numbers."""
    given = [name for name in names if name]
    if not names[0] or any(len(key) > 1 and is_known(key) for key in map(simplify, given)):
        return True
    return not (is_number(given[-1]) or is_missing_number(given[-1])) or _numbers_samples(given, rows)


def _numbers_samples(names: list[str], rows: list[Sequence[Any]]) -> bool:
    """Recognise distinct whole numbers that count up, or that follow a cell which is written like no gene below."""
    numbers = [int(name) for name in names[1:] if name.isdecimal()]
    if not rows or not len(set(numbers)) == len(names) - 1 > 1:
        return False
    genes = [str(row[0]).strip() for row in rows]
    is_phrase = " " in names[0] and not any(" " in gene for gene in genes)
    is_word = len(genes) > 20 and names[0].isalpha() and not any(gene.isalpha() for gene in genes)
    return is_phrase or is_word or (len(numbers) > 2 and set(np.diff(numbers)) == {1})


def _lacks_first_name(names: list[str], rows: list[Sequence[Any]]) -> bool:
    """Detect R's `write.table`, whose header has no field for the row names."""
    width = max(i for i, name in enumerate(names) if name) + 1
    beyond = [row[width] for row in rows if _is_filled(row[width : width + 1])]
    if not beyond:
        return False
    if 2 * sum(len(row) > len(names) for row in rows) > len(rows):
        return True
    # A spreadsheet pads such a header at its end, which leaves the genes under the name of a statistic or a sample.
    keys = [simplify(name) for name in names]
    is_matrix = bool(names[0]) and not any(len(key) > 1 and is_known(key) for key in keys) and is_number(beyond[0])
    starts_with_numbers = any(_FRACTION.fullmatch(str(row[0]).strip().removesuffix(".0")) for row in rows)
    return width < len(names) and (keys[0] in NUMBER_NAMES or is_matrix) and not starts_with_numbers
