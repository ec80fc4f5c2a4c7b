"""The report as an Excel workbook. Text is always written as text, so no label becomes a date or a formula."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .content import Report
from .tables import Column, Sheet, of_study

MAX_CELLS = 30_000_000
# Excel's own limits.
_SHEET_ROWS, _SHEET_COLUMNS, _NAME_LENGTH, _CELL_LENGTH = 1_048_575, 16_384, 31, 32_767
_LINE_HEIGHT, _ROW_HEIGHT = 15, 409
_FROZEN = ("group", "study", "rule", "symbol", "gene", "set")


def write_workbook(report: Report, path: Path) -> None:
    """Write a summary, a sheet per table, and a legend."""
    from xlsxwriter import Workbook  # a page need not wait for it

    tables = [(section, sheet) for section in (*report.results, *report.studies) for sheet in section.sheets]
    if (n_cells := sum(sheet.rows.size for _, sheet in tables)) > MAX_CELLS:
        raise ValueError(
            f"The workbook would have {n_cells:,} cells, and the limit is {MAX_CELLS:,}. Write an HTML report, subset "
            "the genes, or save the getters' tables as CSV."
        )
    with Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as workbook:
        book = _Book(workbook)
        book.add_text("Summary", ["Section", "About", "Text"], _summary(report), [34, 34, 120])
        legend = []
        for section, sheet in tables:
            sheet = _with_long_text_split(_wide(sheet))
            for start in range(0, max(len(sheet.rows), 1), _SHEET_ROWS):
                name = book.add_table(replace(sheet, rows=sheet.rows.iloc[start : start + _SHEET_ROWS]))
                legend.append([name, "", " · ".join(filter(None, [section.title, section.subject, sheet.title]))])
                legend += [[name, column.name, column.meaning] for column in sheet.columns]
        book.add_text("Legend", ["Sheet", "Column", "Meaning"], legend, [30, 30, 120])


def _summary(report: Report) -> Iterator[list[str]]:
    yield [report.title, "", f"{report.written}. The sheet “Legend” explains every sheet and column."]
    yield from (["Studies", section.subject, section.caveat] for section in report.studies if section.caveat)
    yield from (["Read with care", "", caution] for caution in report.cautions)
    for section in report.results:
        if section.problem:
            yield [section.title, section.subject, f"Not shown: out of date or unreadable. {section.problem}"]
            continue
        for label, finding in section.findings:
            yield [section.title, label or section.subject, f"{finding.headline} {finding.detail}".strip()]
        yield ["", "", section.caveat]
    yield from (["What was decided", section.subject, note] for section in report.studies for note in section.notes)
    yield from (["Messages", "", message] for message in report.messages)
    yield ["Methods", "", report.methods]
    calls = [report.command, *(call for section in report.results for call in section.calls)]
    yield from (["Arguments", "", call] for call in calls if call)
    yield from (["References", "", reference] for reference in sorted(report.references.values()))


def _wide(sheet: Sheet) -> Sheet:
    """Give each gene of a table of several studies one row, with the studies side by side."""
    rows = sheet.rows
    if not {"study", "gene"} <= set(rows):
        return sheet
    described, studies = dict(zip(rows, sheet.columns, strict=True)), rows["study"].unique()
    labels = [column for column in ("group", "symbol", "gene") if column in rows]
    values = [column for column in rows if column not in (*labels, "study")]
    if len(studies) < 2 or len(labels) + len(studies) * len(values) > _SHEET_COLUMNS:
        return sheet
    # Within a group, a gene comes as early as it does in any study.
    groups = pd.factorize(rows["group"])[0] if "group" in rows else np.zeros(len(rows))
    rows = rows.iloc[np.lexsort([rows.groupby([groups, "study"]).cumcount(), groups])]
    line = rows.groupby(labels, sort=False, dropna=False).ngroup()
    first = rows[labels].set_axis(line).loc[lambda frame: ~frame.index.duplicated()]
    of_studies = dict(iter(rows.set_axis(line).groupby("study", sort=False)))
    wide = pd.concat([first, *(of_studies[study][values] for study in studies)], axis=1)
    columns = [described[label] for label in labels]
    columns += [of_study(described[value], study) for study in studies for value in values]
    return replace(sheet, rows=wide, columns=columns)


def _with_long_text_split(sheet: Sheet) -> Sheet:
    """Continue a list of genes that is too long for a cell in further columns."""
    rows, columns = sheet.rows, list(sheet.columns)
    if "genes" not in rows or rows.empty or rows["genes"].str.len().max() <= _CELL_LENGTH:
        return sheet
    pieces = pd.DataFrame(rows["genes"].str.findall(rf"(.{{1,{_CELL_LENGTH}}})(?:;|$)").tolist(), rows.index)
    columns += [Column(f"genes_{number + 1}", "", "The list of genes, continued.") for number in pieces.columns[1:]]
    return replace(sheet, rows=pd.concat([rows.assign(genes=pieces.pop(0)), pieces], axis=1), columns=columns)


class _Book:
    """Adds sheets under names that Excel allows."""

    def __init__(self, workbook: Any) -> None:
        self.workbook = workbook
        self.taken = {"legend", "history"}
        self.header = workbook.add_format({"bold": True, "bottom": 1, "bg_color": "#EEF2F5", "num_format": "@"})
        self.text = workbook.add_format({"num_format": "@"})
        self.wrapped = workbook.add_format({"text_wrap": True, "valign": "top"})
        self.decimal = workbook.add_format({"num_format": "0.000"})
        self.small = workbook.add_format({"num_format": "0.00E+00"})

    def add_text(self, name: str, header: Sequence[str], rows: Iterable[Sequence[str]], widths: Sequence[int]) -> None:
        """Add a sheet of wrapped text."""
        self.taken.add(name.lower())
        sheet = self._start(name, header, widths)
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(rows, 1):
            # LibreOffice does not fit the height of a row to its text.
            n_lines = max(_n_lines(text, width) for text, width in zip(row, widths, strict=True))
            sheet.set_row(number, min(_LINE_HEIGHT * n_lines, _ROW_HEIGHT))
            for at, text in enumerate(row):
                _write_text(sheet, number, at, text, self.wrapped)

    def add_table(self, table: Sheet) -> str:
        """Add a table with filters, and return the name that its sheet got."""
        rows, header = table.rows, [column.name for column in table.columns]
        longest = [
            0 if cells.dtype.kind in "iuf" else max(map(len, map(str, cells.head(200))), default=0)
            for _, cells in rows.items()
        ]
        widths = [min(max(len(name) + 4, length + 2, 10), 50) for name, length in zip(header, longest, strict=True)]
        sheet = self._start(self._free_name(table.name), header, widths)
        sheet.freeze_panes(1, next((at for at, name in enumerate(header) if name not in _FROZEN), 0))
        sheet.autofilter(0, 0, len(rows), len(header) - 1)
        for number, row in enumerate(rows.itertuples(index=False, name=None), 1):
            for at, value in enumerate(row):
                if isinstance(value, str):
                    _write_text(sheet, number, at, value, self.text)
                elif isinstance(value, bool | np.bool_):
                    sheet.write_boolean(number, at, bool(value))
                elif value is None or value is pd.NA or math.isnan(value):
                    continue
                elif math.isinf(value):
                    sheet.write_string(number, at, "Inf" if value > 0 else "-Inf", self.text)
                elif value == int(value):
                    sheet.write_number(number, at, value)
                else:
                    sheet.write_number(number, at, value, self.small if abs(value) < 0.01 else self.decimal)
        return str(sheet.name)

    def _start(self, name: str, header: Sequence[str], widths: Sequence[int]) -> Any:
        sheet = self.workbook.add_worksheet(name)
        for at, (text, width) in enumerate(zip(header, widths, strict=True)):
            sheet.set_column(at, at, width)
            _write_text(sheet, 0, at, text, self.header)
        return sheet

    def _free_name(self, wanted: str) -> str:
        wanted = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", "_", wanted)
        name, number = wanted[:_NAME_LENGTH], 1
        while name.lower() in self.taken:
            number += 1
            name = f"{wanted[: _NAME_LENGTH - len(str(number)) - 1]} {number}"
        self.taken.add(name.lower())
        return name


def _n_lines(text: str, width: int) -> int:
    return sum(len(line) // width + 1 for line in text.split("\n"))


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for the markup of rich text
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], style)
    elif text:
        sheet.write_string(row, column, text, style)
