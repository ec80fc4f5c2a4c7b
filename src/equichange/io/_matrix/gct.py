"""Read the Broad Institute's GCT, versions 1.2 and 1.3."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from ..._checks.labels import as_label
from .._table.raw import RawTable, from_rows
from .._table.rows import Rows, filled


def starts_gct(row: Sequence[Any]) -> int:
    """Recognise the line with the version."""
    return 2 if row and re.fullmatch(r"#1\.[23][\s,;]*", str(row[0]).strip()) else 0


def from_gct(rows: Rows) -> RawTable:
    """Go by the second line, which counts the genes, the samples, and the annotations of each."""
    top = list(islice(filled(rows), 3))
    sizes = " ".join(map(as_label, top[1][1])).split() if len(top) == 3 else []
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise ValueError("It starts like a GCT file, but its second line does not count the rows and columns. Add it.")
    n_genes, _, n_of_genes, n_of_samples = map(int, sizes if len(sizes) == 4 else [*sizes, "1", "0"])
    described = {as_label(row[0]).strip(): list(map(as_label, row)) for _, row in islice(filled(rows), n_of_samples)}
    table = from_rows(rows, top[2])
    if (n_missing := n_genes - len(table.cells)) > 0:
        raise ValueError(
            f"It is cut off: {n_missing:,} of the rows that its second line counts are missing. Get it again."
        )
    samples = [i for i, name in enumerate(table.names) if i > n_of_genes and name]
    return replace(table, declared_samples=samples, sample_notes=described)
