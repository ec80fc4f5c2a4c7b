"""The report as one web page."""

import gzip
import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from .._runner.words import number
from .content import Report
from .figures import draw, figures_per_plot
from .tables import Sheet

# The page is to pass as an attachment, and to stay quick on a laptop.
MAX_BYTES, MAX_ROWS = 14_000_000, 150_000
_MIN_TABLE_BYTES, _FIXED_BYTES = 3_000_000, 600_000
_PROBE_ROWS, _MIN_ROWS = 4000, 20
# So many rows are in the page itself, for viewers that run no scripts.
_FIRST_ROWS = 10


@dataclass(frozen=True)
class _Shown:
    """A table as far as the page has room for it."""

    sheet: Sheet
    n_rows: int
    """Before any were left out."""
    data: str


def write_page(report: Report, path: Path) -> None:
    """Write the page, with its images, tables and scripts inside it."""
    sections = [*report.studies, *report.results]
    limit = figures_per_plot([gallery for section in sections for gallery in section.galleries])
    readable = [(section.stored, section.galleries) for section in sections if section.stored]
    galleries = {id(gallery): draw(gallery, stored, limit) for stored, its in readable for gallery in its}
    pictures = [picture for drawn, _ in galleries.values() for picture in drawn]
    points = {id(picture): _packed(picture.points) for picture in pictures if picture.points is not None}
    used = _FIXED_BYTES + sum(len(picture.png) * 4 // 3 for picture in pictures) + sum(map(len, points.values()))
    sheets = [sheet for section in sections for sheet in section.sheets]
    tables = dict(zip(map(id, sheets), _fitted(sheets, max(MAX_BYTES - used, _MIN_TABLE_BYTES)), strict=True))

    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": lambda data: b64encode(data).decode(), "cell": _cell, "is_text": _is_text}
    page = environment.get_template("report.html.j2").render(
        report=report,
        drawn=lambda gallery: galleries[id(gallery)],
        points=lambda picture: points.get(id(picture)),
        shown=lambda sheet: tables[id(sheet)],
        asset=lambda name: Markup(files(__package__).joinpath("page", name).read_text("utf-8")),
        first_rows=_FIRST_ROWS,
    )
    path.write_text(page, "utf-8")


def _fitted(sheets: Sequence[Sheet], room: int) -> list[_Shown]:
    """Share the room among the tables: the smaller ones are whole, and the others are cut to equal sizes."""
    sheets = [_without_empty_columns(sheet) for sheet in sheets]
    probes = [_first_of_each(sheet.rows, _PROBE_ROWS) for sheet in sheets]
    row_bytes = [len(_packed(probe)) / max(len(probe), 1) for probe in probes]
    wanted = [size * min(len(sheet.rows), MAX_ROWS) for size, sheet in zip(row_bytes, sheets, strict=True)]
    shown = {}
    for done, at in enumerate(np.argsort(wanted)):
        sheet, share = sheets[at], room / (len(sheets) - done)
        rows = _first_of_each(sheet.rows, min(MAX_ROWS, max(int(share / row_bytes[at]), _MIN_ROWS)))
        shown[at] = _Shown(replace(sheet, rows=rows), len(sheet.rows), _packed(rows))
        room -= len(shown[at].data)
    return [shown[at] for at in range(len(sheets))]


def _without_empty_columns(sheet: Sheet) -> Sheet:
    kept = [sheet.rows.empty or bool((cells.notna() & (cells != "")).any()) for _, cells in sheet.rows.items()]
    columns = [column for column, keep in zip(sheet.columns, kept, strict=True) if keep]
    return replace(sheet, rows=sheet.rows.loc[:, kept], columns=columns)


def _first_of_each(rows: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """Keep so many rows, taking the first of each study and group in turn."""
    if len(rows) <= n_rows:
        return rows
    if not (labels := [column for column in ("group", "study") if column in rows]):
        return rows.head(n_rows)
    turns = rows.groupby(labels, sort=False, dropna=False, observed=True).cumcount().to_numpy()
    return rows.iloc[np.sort(np.argsort(turns, kind="stable")[:n_rows])]


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "iuf"


def _packed(rows: pd.DataFrame) -> str:
    """Write the columns as JSON, gzipped and in base 64. Text is `labels` with `codes`; numbers have four digits."""
    columns = []
    for _, column in rows.items():
        if _is_text(column):
            codes, labels = pd.factorize(column)
            # Labels that all differ need no codes.
            coded = {} if len(labels) == len(column) else {"codes": codes.tolist()}
            columns.append(json.dumps({"labels": [_cell(label) for label in labels], **coded}, separators=(",", ":")))
        else:
            values = column.to_numpy(float, na_value=np.nan)
            form = "%.12g" if np.array_equal(values, values.round(), equal_nan=True) else "%.4g"
            text = ",".join([form % value for value in values.tolist()])
            # JSON has no infinity, but reads too large a number as one.
            columns.append(f"[{text.replace('nan', 'null').replace('inf', '1e999')}]")
    return b64encode(gzip.compress(f"[{','.join(columns)}]".encode(), 5, mtime=0)).decode()


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return value if isinstance(value, str) else number(value)
