"""Read the Broad Institute's GCT, versions 1.2 and 1.3."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ..._checks.labels import as_label
from .._table.raw import RawTable, in_pieces
from .._table.source import Rows


def starts_gct(row: Sequence[Any]) -> int:
    """Recognise the line with the version."""
    return 2 if row and re.fullmatch(r"#1\.[23][\s,;]*", str(row[0]).strip()) else 0


def gct_pieces(rows: Rows) -> Iterator[RawTable]:
    """Go by the second line, which counts the genes, the samples, and the annotations of each."""
    filled = (numbered for numbered in rows if any(str(cell).strip() for cell in numbered[1]))
    top = list(islice(filled, 3))
    sizes = " ".join(map(as_label, top[1][1])).split() if len(top) == 3 else []
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise ValueError("It starts like a GCT file, but its second line does not count the rows and columns. Add it.")
    n_genes, _, n_of_genes, n_of_samples = map(int, sizes if len(sizes) == 4 else [*sizes, "1", "0"])
    described = {as_label(row[0]).strip(): list(map(as_label, row)) for _, row in islice(filled, n_of_samples)}
    place, header = top[2]
    for piece in in_pieces(chain([(place, header)], filled), has_header=True):
        n_genes -= len(piece.cells)
        samples = [i for i, name in enumerate(piece.names) if i > n_of_genes and name]
        yield replace(piece, declared_samples=samples, sample_notes=described)
    if n_genes > 0:
        raise ValueError(
            f"It is cut off: {n_genes:,} of the rows that its second line counts are missing. Get it again."
        )
