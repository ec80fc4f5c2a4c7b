"""Measure a zipped workbook before it is opened, which takes memory for every cell of each sheet's rectangle."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

# A sheet may be as sparse as it likes up to this many cells.
_SMALL_AREA = 2**22
_MAX_SPARSITY = 10
_EXCEL_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)><(?!/)')
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table(|-row|-cell)([ /][^>]*)?>")
_ODS_REPEATS = re.compile(rb'-repeated="(\d+)"')


def check_workbook_size(content: bytes, max_bytes: int) -> None:
    """Refuse a workbook that unpacks to too much, or has a stray cell far from its table."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > max_bytes:
                raise ValueError(f"It unpacks to more than {max_bytes >> 20} MB. Save the table alone, as CSV.")
            for name in archive.namelist():
                if name == "content.xml" or ("worksheets/" in name and name.endswith(".xml")):
                    with archive.open(name) as part:
                        _check_extent(*(_ods_extent if name == "content.xml" else _excel_extent)(part))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"It is not a workbook that can be opened ({error}). Save it again, or as CSV.") from error


def _check_extent(n_rows: int, n_columns: int, n_filled: int) -> None:
    if n_rows * n_columns > max(_SMALL_AREA, _MAX_SPARSITY * n_filled):
        raise ValueError(
            f"A sheet reaches to row {n_rows:,} and column {n_columns:,}, though only {n_filled:,} cells are filled. "
            "Delete the stray cells (Ctrl+End goes there), or copy the table to a new workbook."
        )


def _excel_extent(part: IO[bytes]) -> tuple[int, int, int]:
    """Count the cells with values. The size that a sheet declares includes those that are only formatted."""
    n_rows = n_columns = n_filled = 0
    for block in _blocks(part):
        if cells := _EXCEL_CELL.findall(block):
            last = max({letters for letters, _ in cells}, key=lambda letters: (len(letters), letters))
            n_columns = max(n_columns, sum(26**i * (letter - ord("A") + 1) for i, letter in enumerate(last[::-1])))
            n_rows, n_filled = max(n_rows, int(cells[-1][1])), n_filled + len(cells)
    return n_rows, n_columns, n_filled


def _ods_extent(part: IO[bytes]) -> tuple[int, int, int]:
    n_rows = n_columns = n_filled = row = column = 0
    for block in _blocks(part):
        for kind, attributes in _ODS_TAG.findall(block):
            repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
            if kind == b"-cell":
                column += repeats
                if b"value-type" in attributes:
                    n_rows, n_columns, n_filled = max(n_rows, row), max(n_columns, column), n_filled + 1
            else:
                row, column = (row + repeats if kind == b"-row" else 0), 0
    return n_rows, n_columns, n_filled


def _blocks(part: IO[bytes]) -> Iterator[bytes]:
    """Cut XML before closing tags, which never splits the start of a cell."""
    rest = b""
    while block := part.read(2**22):
        head, cut, tail = (rest + block).rpartition(b"</")
        rest = cut + tail if head else b""
        yield head or tail
