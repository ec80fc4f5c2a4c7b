"""Read a sample sheet, and match its rows with a matrix's samples by name."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.errors import InputError
from .._checks.labels import as_label
from .._checks.messages import listing, logger
from ._geo import from_series, starts_series
from ._table.headings import simplify
from ._table.raw import from_rows, naming
from ._table.source import read_rows
from ._table.values import column_name, to_annotation, to_labels

SampleSheet: TypeAlias = str | os.PathLike[str] | pd.DataFrame | AnnData
Words: TypeAlias = tuple[str, ...]

_HEADER = re.compile(r"samples?(id|name)?|condition")
_NAMES_SAMPLES = re.compile(r"index|id|name|label|file(name)?|run|sample(id|name)?")


@dataclass
class _Attempt:
    """How one column of the sheet matches the samples."""

    column: str
    labels: list[str]
    rows: list[int]
    """Each sample's row; −1 if it has none, several, or shares one."""

    @property
    def n_matched(self) -> int:
        return sum(row >= 0 for row in self.rows)


def read_sheet(source: SampleSheet) -> pd.DataFrame:
    """Return a row per sample, in which any column or the index may hold the names."""
    if isinstance(source, AnnData | pd.DataFrame):
        return source.obs if isinstance(source, AnnData) else source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"`samples` must be a path or a DataFrame, not {type(source).__name__}.")
    with naming(source):
        rows = read_rows(Path(source).expanduser(), None, _n_known)
        first = next(rows, ("", []))
        if starts_series(first[1]):
            return from_series(chain([first], rows)).obs
        table = from_rows(chain([first], rows))
        if not table.has_header:
            raise ValueError("It has no header. Add a first line that names the columns, such as `sample,condition`.")
        named = [name for name in table.names if name]
        if len(set(named)) < len(named):
            raise ValueError(f"Two columns have the same name among {listing(named, 30)}. Rename one.")
    cells = table.cells
    while len(cells) and _is_note(to_labels(cells.iloc[-1])):
        cells = cells[:-1]
    columns = {column_name(table.names[i] or f"column {i + 1}"): to_annotation(column) for i, column in cells.items()}
    sheet = pd.DataFrame(columns).dropna(axis=1, how="all")
    # Row names, as R and pandas write them.
    return sheet.set_index("index").rename_axis(None) if "index" in sheet else sheet


def _is_note(row: np.ndarray) -> bool:
    filled = [cell for cell in row if cell]
    return not filled or filled[0].lower() == "total" or (len(filled) == 1 and " " in filled[0])


def _n_known(row: Sequence[Any]) -> int:
    return starts_series(row) or int(len(row) > 1 and any(_HEADER.fullmatch(simplify(cell)) for cell in row))


def match_samples(names: Sequence[str], sheet: pd.DataFrame, genes: pd.Index) -> pd.DataFrame:
    """Return the sheet's rows in the order of the samples. Every sample must have one row, and every row one sample."""
    if sheet.empty and isinstance(sheet.index, pd.RangeIndex):
        raise ValueError("The sample sheet is empty. It needs a row per sample.")
    # Row numbers name nothing.
    columns = [*([] if isinstance(sheet.index, pd.RangeIndex) else [("index", sheet.index)]), *sheet.items()]
    labels = [
        (str(name), ["" if pd.isna(cell) else as_label(cell).strip() for cell in cells]) for name, cells in columns
    ]
    attempts: list[_Attempt] = []
    for key, parts in _RULES:
        attempts += [_Attempt(column, texts, _find_rows(names, texts, key, parts)) for column, texts in labels]
        if whole := [attempt for attempt in attempts if attempt.n_matched == len(names) == len(sheet)]:
            # Another column may name each sample's partner.
            whole = [attempt for attempt in whole if _NAMES_SAMPLES.fullmatch(simplify(attempt.column))] or whole
            if any(attempt.rows != whole[0].rows for attempt in whole):
                raise ValueError(
                    f"The sheet's columns {listing(attempt.column for attempt in whole)} all hold the samples' "
                    "names, in different orders. Call only the right one `sample`."
                )
            rows = whole[0].rows
            if (label := whole[0].labels[rows[0]]) != names[0]:
                logger.info("Samples are matched by similar names, such as %r and %r.", names[0], label)
            return sheet.iloc[rows].set_axis(list(names))

    best = max(
        attempts,
        key=lambda attempt: (attempt.n_matched, len({label for label in attempt.labels if not label.isdecimal()})),
    )
    if not best.n_matched and genes.isin(best.labels).sum() >= len(sheet) > 1:
        raise ValueError("The sheet names the matrix's rows, not its columns. Transpose it, so that genes are in rows.")
    lone = [name for name, row in zip(names, best.rows, strict=True) if row < 0]
    unused = [label for row, label in enumerate(best.labels) if row not in best.rows]
    raise InputError(
        "The matrix has {n_names} samples and the sheet {n_sheet} rows, and {n_matched} match by name. Samples without "
        "one row of their own: {lone}. Rows without a sample, by {column!r}: {unused}. Write the names alike. To read "
        "only some columns of the matrix, list them in {@values=}.",
        n_names=len(names),
        n_sheet=len(sheet),
        n_matched=best.n_matched,
        lone=listing(lone),
        column=best.column,
        unused=listing(unused),
    )


def _words(name: str) -> Words:
    """Split a name into runs of letters and numbers. R puts an X before a name that starts with a digit."""
    return tuple(re.findall(r"\d+|[^\W\d_]+", re.sub(r"^X(?=\d)", "", name).casefold()))


def _starts(name: str) -> Iterator[Words]:
    words = _words(name)
    return (words[:end] for end in range(1, len(words) + 1) if not "".join(words[:end]).isdecimal())


def _parts(name: str) -> Iterator[Words]:
    words = _words(name)
    return (part for start in range(len(words)) for part in _starts(" ".join(words[start:])))


def _find_rows(
    names: Sequence[str], labels: Sequence[str], key: Callable[[str], Any], parts: Callable[[str], Iterable[Words]]
) -> list[int]:
    """Find for each sample the row of the same name, or else whose name is a part of its own or the other way round."""
    by_key, by_part = defaultdict(set), defaultdict(set)
    for row, label in enumerate(labels):
        by_key[key(label)].add(row)
        for part in parts(label[:200]):
            by_part[part].add(row)
    found = [by_key[key(name)] or by_part[key(name)].union(*(by_key[part] for part in parts(name))) for name in names]
    rows = [min(candidates) if len(candidates) == 1 else -1 for candidates in found]
    n_claims = Counter(rows)
    return [row if n_claims[row] == 1 else -1 for row in rows]


# From strict to loose. `treated1` is no part of `untreated1`, nor `S1` of `S10`.
_RULES = ((str, lambda name: ()), (_words, lambda name: ()), (_words, _starts), (_words, _parts))
