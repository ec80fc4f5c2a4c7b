"""Read gene sets from a file, a mapping or a table."""

import csv
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from .._checks.errors import InputError
from .._checks.labels import as_label
from .._checks.messages import listing
from .._genes.matching import named_as_in
from ._table.source import decode, read_bytes

GeneSets: TypeAlias = str | os.PathLike[str] | Mapping[str, Iterable[str]] | pd.DataFrame
# The data may lack most of a set's genes, but hardly any name of a set is a gene.
_SHARE_OF_GENES = 0.1


def read_gene_sets(source: GeneSets, known: Iterable[str] = (), *, by_sign: bool = False) -> dict[str, set[str]]:
    """Return each set's name and its genes.

    The `known` genes tell whether a file's sets are its rows or its columns. `by_sign` splits a set whose weights have
    both signs.
    """
    pairs: Iterable[tuple[object, Iterable[object]]]
    if isinstance(source, pd.DataFrame):
        pairs = _from_table(source, by_sign)
    elif isinstance(source, Mapping):
        pairs = source.items()
    elif isinstance(source, str | os.PathLike):
        pairs = _from_file(Path(source).expanduser(), [str(gene) for gene in known], by_sign)
    else:
        raise TypeError(f"`gene_sets` must be a GMT path, a mapping or a DataFrame, not {type(source).__name__}.")
    sets: dict[str, set[str]] = {}
    for name, genes in pairs:
        if isinstance(genes, str) or not isinstance(genes, Iterable):
            raise TypeError(f"The gene set {name!r} must be a list of genes; got {genes!r}.")
        members = {_name(gene) for gene in genes if pd.notna(gene)} - {""}
        if sets.setdefault(as_label(name), members) != members:
            raise ValueError(f"Two different gene sets are called {name!r}. Rename one.")
    if not any(sets.values()):
        raise InputError("{@gene_sets} holds no genes. Check the file or table that it came from.")
    return sets


def _name(gene: object) -> str:
    """Write a gene as text. One gap among Entrez IDs makes pandas save the others as 7157.0."""
    name = as_label(gene).strip()
    return name[:-2] if name.endswith(".0") and name[:-2].isdecimal() else name


def _from_table(table: pd.DataFrame, by_sign: bool) -> Iterable[tuple[object, Iterable[object]]]:
    lowered = table.rename(columns=lambda column: str(column).strip().lower())
    if not {"source", "target"} <= set(lowered):
        raise ValueError(
            "A table of gene sets needs the columns `source` (the set) and `target` (the gene). "
            f"It has {listing(table.columns)}: rename two of them. If each column is a set, pass "
            "`table.to_dict('list')`."
        )
    lowered = lowered.dropna(subset="source")
    names = lowered["source"].map(as_label).astype(str)
    if by_sign and "weight" in lowered:
        negative = pd.to_numeric(lowered["weight"], errors="coerce") < 0
        mixed = negative.groupby(names.to_numpy()).transform("nunique") > 1
        names = names + np.where(mixed, np.where(negative, " (negative)", " (positive)"), "")
    return lowered["target"].groupby(names.to_numpy())


def _from_file(path: Path, genes: list[str], by_sign: bool) -> Iterable[tuple[object, Iterable[object]]]:
    """Read a set per row, a set per column, or a table with `source` and `target`."""
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no file {os.fspath(path)!r}. Pass the path of a GMT file; nothing is downloaded."
        )
    lines = decode(read_bytes(path)).splitlines()
    separator = max("\t;,|", key=lambda mark: [sum(line.count(mark) >= n for line in lines) for n in (2, 1)])
    rows = [_fields(line, separator) for line in lines]
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    filled = [row for row in rows if any(row) and not row[0].startswith("#")]
    known = set() if suffix == ".gmt" else _cells_among(genes, filled)
    # The header is below any title.
    width = max((sum(map(bool, row)) for row in filled), default=0)
    table = filled[next((at for at, row in enumerate(filled) if sum(map(bool, row[1:])) >= min(width - 1, 1)), 0) :]
    columns = list(zip_longest(*table, fillvalue="")) if suffix != ".gmt" else []
    if columns and not columns[0][0]:  # row numbers
        del columns[0]
    # In rows, the second cell is a description, which may be empty or repeat the name.
    may_be_sets = len(set(columns[:2])) == len(columns[:2]) and all(_are_genes(top[1:], known) for top in columns[:2])
    columns = [column for column in columns if column[0]]
    if {"source", "target"} <= {column[0].lower() for column in columns}:
        return _from_table(pd.DataFrame({column[0]: column[1:] for column in columns}).replace("", np.nan), by_sign)
    if suffix == ".gmx":
        return [(column[0], column[2:]) for column in columns]
    if columns and may_be_sets:
        if not _are_genes(table[0], known):
            return [(column[0], column[1:]) for column in columns]
        if len(columns) > 1:
            raise ValueError(
                f"In {os.fspath(path)!r}, the first row and the first column both hold genes, so either may name the "
                "sets. If each column is a set, pass `pd.read_csv(path).to_dict('list')`; else save it as a GMT file."
            )
    # GMT has a description before the genes, and a line without genes is a title or a note.
    sets = [row for row in rows if any(row[2:]) and not row[0].startswith("#")]
    if not sets or not all(row[0] for row in sets):
        raise ValueError(
            f"{os.fspath(path)!r} is not a GMT file, in which each line has a set's name, a description and its "
            "genes, separated by tabs. A set per column needs its name on top, and genes that the data has."
        )
    first = 1 if suffix != ".gmt" and _are_genes([row[1] for row in sets if row[1] != row[0]], known) else 2
    return [(row[0], row[first:]) for row in sets]


def _cells_among(genes: list[str], rows: Sequence[Sequence[str]]) -> set[str]:
    """Return the cells that name one of the genes, in any letter case or by another kind of name."""
    cells, known = list({_name(cell) for row in rows for cell in row if cell}), {gene.upper() for gene in genes}
    matched = named_as_in(genes, cells, None, one_each=False)
    return {cell for cell, name in zip(cells, matched, strict=True) if name.upper() in known}


def _are_genes(cells: Sequence[str], known: set[str]) -> bool:
    names = [_name(cell) for cell in cells if cell]
    return sum(name in known for name in names) > _SHARE_OF_GENES * len(names)


def _fields(line: str, separator: str) -> list[str]:
    if separator != "\t":
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    # GMT has no quoting, though a spreadsheet wraps some cells in quotes.
    return [cell.strip().strip('"') for cell in line.split(separator)]
