"""The rows of a sheet or of a text file, each with its number."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ..._numerics.threads import thread_count

Row: TypeAlias = tuple[int, Sequence[Any]]


class SheetRows:
    """A workbook's cells, from the row at `start` on."""

    unit = "row"

    def __init__(self, grid: list[list[Any]], start: int) -> None:
        self._rows = islice(enumerate(grid, 1), start, None)
        self.first: Sequence[Any] = grid[start] if grid else []

    def __iter__(self) -> Iterator[Row]:
        return self._rows

    def end_before(self, mark: str) -> bool:
        """Leave out all from the next row that starts with `mark`. Return whether there is one."""
        rest = list(self._rows)
        end = next((i for i, (_, row) in enumerate(rest) if str(row[0]).startswith(mark)), None)
        self._rows = islice(rest, end)
        return end is not None


class TextRows:
    """The lines of UTF-8 text from that at `start` on, which can be taken row by row, or in blocks."""

    unit = "line"

    def __init__(self, text: bytes, separator: str, start: int, first: Sequence[str]) -> None:
        self.first, self.line = first, start + 1
        self._text, self._end, self._separator = text, len(text), separator
        self._stream = io.BytesIO(text)
        for _ in range(start):
            self._stream.readline()

    def __iter__(self) -> Iterator[Row]:
        reader = csv.reader(self._lines(), delimiter=self._separator, skipinitialspace=True)
        line = self.line
        for row in reader:
            broken = [cell for cell in row if "\n" in cell] if self.line > line + 1 else ()
            if any(cell.count(self._separator) >= max(len(row) - 1, 1) for cell in broken):  # it has swallowed rows
                raise ValueError(f"A quote in line {line} is not closed. Close or remove it.")
            yield line, row
            line = self.line

    def _lines(self) -> Iterator[str]:
        while self.n_bytes:
            self.line += 1
            yield self._stream.readline().decode()

    @property
    def n_bytes(self) -> int:
        """How much is left to read."""
        return self._end - self._stream.tell()

    def end_before(self, mark: str) -> bool:
        """Leave out all from the next row that starts with `mark`. Return whether there is one."""
        found = re.compile(f'\n *"?{re.escape(mark)}'.encode()).search(self._text, self._stream.tell() - 1)
        self._end = found.start() + 1 if found else self._end
        return found is not None

    def take_block(self, size: int, width: int) -> tuple[np.ndarray, list[pa.ChunkedArray]] | None:
        """Take the lines within `size` bytes, unless one needs a closer look: their numbers, and columns of text.

        Each line must be empty, or a row of `width` cells, which only empty ones may follow.
        """
        start = self._stream.tell()
        stop = self._text.find(b"\n", start + size, self._end) + 1 or self._end
        line = next((line for line in self._stream if line != b"\n"), b"")
        first = next(csv.reader([line.decode()], delimiter=self._separator))
        self._stream.seek(start)
        names = [str(i) for i in range(max(width, len(first)))]
        # A thread's share should fit its cache, and yet have a thousand rows.
        share, use_threads = max(2**19, 2**12 * width), thread_count() >= pa.cpu_count() > 1
        try:
            parsed = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(self._text)[start:stop]),
                arrow_csv.ReadOptions(column_names=names, block_size=share, use_threads=use_threads),
                arrow_csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        columns = parsed.combine_chunks().columns
        n_lines = self._text.count(b"\n", start, stop - 1) + 1
        if len(columns[0]) != n_lines or holds(columns[-1], "\n"):
            return None
        if self._is_padded(start, stop, columns):
            if self._separator == " " or self._text.find(b'"', start, stop) >= 0:
                return None
            columns = [pc.ascii_ltrim(column, " ") for column in columns]
        if any(pc.max(pc.binary_length(column)).as_py() for column in columns[width:]):
            return None
        numbers = np.arange(self.line, self.line + n_lines)
        if not np.asarray(pc.binary_length(columns[0])).all():
            is_filled = np.any([np.asarray(pc.binary_length(column)) > 0 for column in columns], axis=0)
            numbers, columns = numbers[is_filled], [column.filter(is_filled) for column in columns]
        # A comment, or a row that may be a rule.
        is_odd = pc.invert(pc.ascii_is_alnum(pc.utf8_slice_codeunits(columns[0], 0, 1)))
        ends = pc.binary_join_element_wise(columns[0].filter(is_odd), columns[width - 1].filter(is_odd), "")
        if pc.any(pc.match_substring_regex(ends, "^# |^[^[:alnum:]]*$")).as_py():
            return None
        self._stream.seek(stop)
        self.line += n_lines
        return numbers, columns[:width]

    def _is_padded(self, start: int, stop: int, columns: list[pa.ChunkedArray]) -> bool:
        """Whether spaces stand before a cell. Arrow would keep them, and then miss the quotes after them."""
        if self._separator == " ":
            return any(self._text.find(padding, start - 1, stop) >= 0 for padding in (b"  ", b"\n "))
        return self._text.find(b" ", start, stop) >= 0 and any(
            pc.any(pc.starts_with(cells, " ")).as_py() for cells in columns if holds(cells, " ")
        )


Rows: TypeAlias = SheetRows | TextRows


def holds(texts: pa.ChunkedArray, character: str) -> bool:
    """Search the bytes of all cells at once. Of a slice, the cells around it are searched too."""
    return any(character.encode() in bytes(chunk.buffers()[2] or b"") for chunk in texts.chunks)


def filled(rows: Rows) -> Iterator[Row]:
    return (numbered for numbered in rows if any(str(cell).strip() for cell in numbered[1]))
