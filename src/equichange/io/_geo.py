"""Read a series matrix of GEO."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.errors import InputError
from .._checks.messages import logger
from ._matrix.parts import Matrix, Wanted, matrix_from_table
from ._table.raw import from_rows, naming
from ._table.rows import Rows
from ._table.source import read_rows
from ._table.values import column_name, to_annotation, to_text, unique_names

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
    ...     "!series_matrix_table_end",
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
            cells = to_text(pd.Series(row[1:], dtype=object))
            fields.append((name.removeprefix("!sample_").removesuffix("_ch1"), cells))
    else:
        raise InputError(
            "It is cut off, or not a series matrix, which has the line `!series_matrix_table_begin`. Download the "
            "series' 'Series Matrix File' from GEO, or read a table of counts with {@io.read_matrix}."
        )
    if not rows.end_before("!"):
        raise ValueError("It is cut off: the last line, `!series_matrix_table_end`, is missing. Download it again.")
    table = from_rows(rows)
    samples = [name for name in table.names[1:] if name]
    obs = _describe(fields, samples)
    if table.cells.empty:
        logger.info("The series matrix has no values. Pass it as `samples` to `io.read_matrix`, with the counts.")
        return Matrix(np.zeros((len(samples), 0)), obs, pd.DataFrame(index=pd.Index([], dtype=str)))
    return replace(matrix_from_table(table, Wanted(table.names[0], samples)), obs=obs)


def _describe(fields: list[tuple[str, np.ndarray]], samples: list[str]) -> pd.DataFrame:
    """Go by each cell's `name: value`, since a line may hold different characteristics for different samples."""
    # By name, and by how often the sample has had that name.
    columns: dict[tuple[str, int], list[str]] = {}
    seen: Counter[tuple[int, str]] = Counter()
    for field, cells in fields:
        is_characteristic = field.startswith("characteristics")
        is_kept = is_characteristic or field in _ALWAYS_KEPT or len(set(cells[: len(samples)])) > 1
        for position, cell in enumerate(cells[: len(samples)] if is_kept and field != "geo_accession" else ()):
            name, value = field, cell
            if is_characteristic and (named := re.fullmatch(r"([^:]+):\s*(.*)", cell)):
                name, value = named[1].strip() + field.removeprefix("characteristics"), named[2]
            if value or not is_characteristic:
                seen[position, name] += 1
                columns.setdefault((name, seen[position, name]), [""] * len(samples))[position] = value
    names = unique_names([column_name(name) for name, _ in columns])
    obs = {name: to_annotation(pd.Series(cells)) for name, cells in zip(names, columns.values(), strict=True)}
    return pd.DataFrame(obs, range(len(samples))).set_axis(samples)
