"""Turn the methods' charts into what the page's scripts draw."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import Any

import pandas as pd

from .._checks.messages import logger
from .._runner.chapter import Stored
from .._runner.charts import Axis, Chart, Colors, Matrix, Scatter
from .content import Gallery, Section
from .packing import packed_table, size_of
from .tables import LEGEND

# Of one plot. Only the first parts of a longer list are drawn.
MAX_PARTS, _MAX_BYTES = 300, 600_000
_NARROW_COLUMNS = 12


@dataclass(frozen=True)
class Figure:
    """A plot's charts, among which the reader chooses."""

    name: str
    caption: str
    parts: list[dict[str, Any]]
    notes: list[str]
    """What to say of those that are missing."""
    is_narrow: bool
    """Whether it leaves room for another beside it."""


def figure_of(gallery: Gallery, section: Section, stored: Stored, table: int) -> Figure:
    """Make a gallery's charts. Those without rows of their own read the page's `table` of that number."""
    parts: list[dict[str, Any]] = []
    notes: dict[str, None] = {}
    headings, size, is_narrow = headings_of(section), 0, True
    for at, part in enumerate(gallery.parts):
        if at == MAX_PARTS or size > _MAX_BYTES:
            notes[f"Of {len(gallery.parts):,} such figures, the page has room for the {at} most notable."] = None
            break
        try:
            made = gallery.plot.chart(stored, part)
        except Exception as error:  # no plot's fault is to cost the whole report
            if not isinstance(error, ValueError):
                logger.warning("A figure of %r failed, and the report says so: %r", stored.key, error)
            notes[f"No figure{f' for {part.label}' if part.label else ''}. {error}".replace("`", "")] = None
            continue
        for name, chart in made.items() if isinstance(made, Mapping) else [("", made)]:
            packed = packed_chart(chart, stored.adata.var_names, headings) | {"table": table}
            parts.append({"label": ", ".join(filter(None, [name, part.label])), "where": part.where, "chart": packed})
            size += size_of(packed)
            if isinstance(chart, Matrix):
                is_narrow &= chart.is_map or chart.rows[chart.column.column].nunique() <= _NARROW_COLUMNS
            else:
                is_narrow &= isinstance(chart, Scatter) and len(parts) == 1
    return Figure(section.title, gallery.caption, parts, list(notes), is_narrow)


def headings_of(section: Section) -> dict[str, str]:
    """Return what a section calls its columns."""
    return {name: entry[0] for name, entry in (LEGEND["any"] | dict(section.legend)).items()}


def packed_chart(chart: Chart, genes: pd.Index, headings: Mapping[str, str]) -> dict[str, Any]:
    """Describe a chart, with those columns of its tables that it uses."""
    values = {field.name: getattr(chart, field.name) for field in fields(chart)}
    used = {"gene", "low", "high", *_named_columns(list(values.values()))}

    def packed(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            return packed_table(value[[name for name in value if name in used]], genes, headings)
        if isinstance(value, Colors) and value.palette is not None:
            # As pairs, since JavaScript would put keys that look like numbers first.
            return asdict(value) | {"palette": list(value.palette.items())}
        if isinstance(value, list | tuple):
            return [packed(item) for item in value]
        return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value

    return {name: packed(value) for name, value in values.items()} | {"kind": type(chart).__name__}


def _named_columns(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Axis | Colors):
        yield value.column
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _named_columns(item)
