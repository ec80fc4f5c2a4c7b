"""Read gene sets from a GMT file, a mapping or a table."""

import csv
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._checks.errors import InputError
from .._checks.labels import as_label
from .._checks.messages import listing
from ._table.source import decode, read_bytes

GeneSets: TypeAlias = str | os.PathLike[str] | Mapping[str, Iterable[str]] | pd.DataFrame


def read_gene_sets(source: GeneSets, *, by_sign: bool = False) -> dict[str, set[str]]:
    """Return each set's name and its genes. `by_sign` splits a set whose weights have both signs."""
    pairs: Iterable[tuple[object, Iterable[object]]]
    if isinstance(source, pd.DataFrame):
        pairs = _from_table(source, by_sign)
    elif isinstance(source, Mapping):
        pairs = source.items()
    elif isinstance(source, str | os.PathLike):
        pairs = _from_gmt(Path(source).expanduser())
    else:
        raise TypeError(f"`gene_sets` must be a GMT path, a mapping or a DataFrame, not {type(source).__name__}.")
    sets: dict[str, set[str]] = {}
    for name, genes in pairs:
        if isinstance(genes, str) or not isinstance(genes, Iterable):
            raise TypeError(f"The gene set {name!r} must be a list of genes; got {genes!r}.")
        members = {as_label(gene).strip() for gene in genes if pd.notna(gene)} - {""}
        if sets.setdefault(as_label(name), members) != members:
            raise ValueError(f"Two different gene sets are called {name!r}. Rename one.")
    if not any(sets.values()):
        raise InputError("{@gene_sets} holds no genes. Check the file or table that it came from.")
    return sets


def _from_table(table: pd.DataFrame, by_sign: bool) -> Iterable[tuple[object, Iterable[object]]]:
    lowered = table.rename(columns=lambda column: str(column).strip().lower())
    if not {"source", "target"} <= set(lowered):
        raise ValueError(
            "A table of gene sets needs the columns `source` (the set) and `target` (the gene). "
            f"It has {listing(table.columns)}: rename two of them."
        )
    lowered = lowered.dropna(subset="source")
    names = lowered["source"].map(as_label).astype(str)
    if by_sign and "weight" in lowered:
        negative = pd.to_numeric(lowered["weight"], errors="coerce") < 0
        mixed = negative.groupby(names.to_numpy()).transform("nunique") > 1
        names = names + np.where(mixed, np.where(negative, " (negative)", " (positive)"), "")
    return lowered["target"].groupby(names.to_numpy())


def _from_gmt(path: Path) -> list[tuple[object, Iterable[object]]]:
    """Read lines of a name, a description and the genes. A line without genes is a title or a note."""
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no file {os.fspath(path)!r}. Pass the path of a GMT file; nothing is downloaded."
        )
    lines = decode(read_bytes(path)).splitlines()
    separator = max("\t;,|", key=lambda mark: sum(line.count(mark) >= 2 for line in lines))
    rows = [_fields(line, separator) for line in lines]
    sets = [row for row in rows if any(row[2:]) and not row[0].startswith("#")]
    if not sets or not all(row[0] for row in sets):
        raise ValueError(
            f"{os.fspath(path)!r} is not a GMT file, in which each line has a set's name, a description and its "
            "genes, separated by tabs. For a table with `source` and `target`, pass `pd.read_csv(path)`."
        )
    return [(row[0], row[2:]) for row in sets]


def _fields(line: str, separator: str) -> list[str]:
    if separator != "\t":
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    # GMT has no quoting, though a spreadsheet wraps some cells in quotes.
    return [cell.strip().strip('"') for cell in line.split(separator)]
