"""Read a series matrix of GEO."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.errors import InputError
from .._checks.messages import logger
from ._matrix.parts import Matrix, matrix_from_pieces
from ._table.raw import in_pieces, naming
from ._table.source import Rows, read_rows
from ._table.values import column_name, to_annotation, to_labels

# Other fields are kept if they differ between samples.
_ALWAYS_KEPT = ("title", "source_name", "organism", "platform_id")


def read_geo(path: str | os.PathLike[str]) -> AnnData:
    r"""Read a series matrix of GEO, with the samples' characteristics as columns of `obs`.

    Parameters
    ----------
    path
        A `GSE…_series_matrix.txt` or `.txt.gz` that you have downloaded.

    Returns
    -------
    Samples × probes, with the values as they were submitted. Samples are named by their GSM number. `obs` has a
    column for each characteristic, `title`, `source_name`, `organism`, `platform_id`, and any other field that varies.

    A sequencing series has no values in this file. Its AnnData then has no genes, and serves as `samples` in
    :func:`equichange.io.read_matrix`.

    Examples
    --------
    >>> import equichange as ec
    >>> import pathlib, tempfile
    >>> lines = [
    ...     "!Sample_characteristics_ch1,agent: DMSO,agent: drug",
    ...     "!series_matrix_table_begin",
    ...     "ID_REF,GSM1,GSM2",
    ...     "1007_s_at,7.2,8.4",
    ... ]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "GSE1_series_matrix.txt")
    ...     _ = path.write_text("\n".join(lines).replace(",", "\t"))
    ...     adata = ec.io.read_geo(path)
    >>> adata.obs["agent"].to_dict()
    {'GSM1': 'DMSO', 'GSM2': 'drug'}
    """
    with naming(path):
        return from_series(read_rows(Path(path).expanduser(), None, starts_series)).to_anndata()


def starts_series(row: Sequence[Any]) -> int:
    """Recognise the lines with which a series matrix starts."""
    return 2 if len(row) > 1 and re.fullmatch(r"!(series|sample)_\w+", str(row[0]).strip().lower()) else 0


def from_series(rows: Rows) -> Matrix:
    """Read the lines that describe the samples, and then the table."""
    fields = []
    for _, row in rows:
        name = str(row[0]).strip().lower() if row else ""
        if name == "!series_matrix_table_begin":
            break
        if name.startswith("!sample_"):
            fields.append((name.removeprefix("!sample_"), to_labels(pd.Series(row[1:], dtype=object))))
    else:
        raise InputError(
            "It is not a series matrix, which has the line `!series_matrix_table_begin`. Download the series' 'Series "
            "Matrix File' from GEO, or read a table of counts with {@io.read_matrix}."
        )
    filled = ((place, row) for place, row in rows if any(str(cell).strip() for cell in row))
    pieces = in_pieces(takewhile(lambda numbered: not str(numbered[1][0]).startswith("!"), filled))
    first = next(pieces)
    samples = [name for name in first.names[1:] if name]
    if first.cells.empty:
        logger.info("The series matrix has no values. Pass it as `samples` to `io.read_matrix`, with the counts.")
        matrix = Matrix(
            np.zeros((len(samples), 0)), pd.DataFrame(index=samples), pd.DataFrame(index=pd.Index([], dtype=str))
        )
    else:
        matrix = matrix_from_pieces(chain([first], pieces), gene=first.names[0], values=samples)
    matrix.obs = _describe(fields, samples)
    return matrix


def _describe(fields: list[tuple[str, np.ndarray]], samples: list[str]) -> pd.DataFrame:
    """Go by each cell's own `name: value`, since a line may hold different characteristics for different samples."""
    records = []
    for position in range(len(samples)):
        record: dict[str, str] = {}
        seen: Counter[str] = Counter()
        for field, cells in fields:
            name, value = field.removesuffix("_ch1"), cells[position] if position < len(cells) else ""
            if name.startswith("characteristics") and (named := re.fullmatch(r"([^:]+):\s*(.*)", value)):
                name, value = named[1].strip() + name.removeprefix("characteristics"), named[2]
            if value or not name.startswith("characteristics"):
                name = column_name(name)
                seen[name] += 1
                record[name if seen[name] == 1 else f"{name}_{seen[name]}"] = value
        records.append(record)
    described = pd.DataFrame(records, index=range(len(samples)), dtype=object)
    routine = {field.removesuffix("_ch1") for field, _ in fields if not field.startswith("characteristics")}
    constant = [
        name
        for name, cells in described.items()
        if routine & {name, re.sub(r"_\d+$", "", name)} and name not in _ALWAYS_KEPT and cells.nunique() < 2
    ]
    described = described.drop(columns=[*constant, "geo_accession"], errors="ignore")
    return pd.DataFrame({name: to_annotation(cells) for name, cells in described.items()}, described.index).set_axis(
        samples
    )
