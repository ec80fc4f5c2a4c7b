"""Read an expression matrix, from one file or from a file per sample."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_choice
from ..._checks.errors import InputError, Message
from ..._checks.messages import listing, logger
from .._geo import from_series, starts_series
from .._sample_sheet import SampleSheet, match_samples, read_sheet
from .._table.raw import from_frame, in_pieces, naming
from .._table.source import read_rows
from .parts import STRANDS, Matrix, matrix_from_pieces

_ALIGNMENT = re.compile(r"[._]?(Aligned\.(sortedByCoord\.)?out)?\.(bam|sam|cram)(\.\w+)*$", re.IGNORECASE)
_ENDINGS = re.compile(r"(?<=.)([._]?ReadsPerGene|\.(gz|txt|[ct]sv|tab|tabular|out|xlsx?|sf|genes|results|counts?))+$")


def read_matrix(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | pd.DataFrame,
    *,
    samples: SampleSheet | None = None,
    gene: str | None = None,
    values: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
) -> AnnData:
    """Read a matrix with genes in rows and samples in columns, or a file per sample.

    Plain tables are read, and those of featureCounts, HTSeq, STAR, Salmon, kallisto, RSEM, nf-core, MaxQuant and
    Perseus. Values stay as they are in the file. Rows that count the reads of no gene are left out, and so are
    MaxQuant's decoys and contaminants.

    Parameters
    ----------
    paths
        A text file (also gzipped), a workbook or a DataFrame; or several files with the same genes. A file that does
        not name its one sample gives it its own name.
    samples
        A sample sheet with a row per sample, in any order: a file, a DataFrame, or a series matrix of GEO. Its rows
        are matched by name, in whichever column holds the names.
    gene
        The column that names the genes. By default a column `gene`, else the row names, else IDs, else symbols.
    values
        The columns to read, as a list. Or the quantity, where each sample has several: `"iBAQ"`, `"TPM"`, or one of
        STAR's `"unstranded"`, `"forward"` and `"reverse"`. By default counts or LFQ intensities.
    sheet
        The name or position of the sheet, if several hold a table.

    Returns
    -------
    Samples × genes, with the sample sheet in `obs` and the columns that describe genes in `var`.

    Examples
    --------
    >>> import equichange as ec
    >>> import pandas as pd
    >>> counts = pd.DataFrame({"gene": ["ISG15", "ACTB"], "Length": [637, 1812], "c1": [5, 900], "t1": [480, 870]})
    >>> sheet = pd.DataFrame({"sample": ["t1", "c1"], "condition": ["treated", "control"]})
    >>> adata = ec.io.read_matrix(counts, samples=sheet)
    >>> adata.obs["condition"].to_dict(), list(adata.var)
    ({'c1': 'control', 't1': 'treated'}, ['Length'])
    """
    if not isinstance(paths, str | os.PathLike | Iterable):
        raise TypeError(f"`paths` must be a path, a list of paths or a DataFrame, not {type(paths).__name__}.")
    sources: list[Any] = [paths] if isinstance(paths, str | os.PathLike | pd.DataFrame) else list(paths)
    if not sources:
        raise ValueError("`paths` is empty. Check the folder and the pattern that it came from.")
    described = None if samples is None else read_sheet(samples)

    parts: list[Matrix] = []
    for source in sources:
        with naming(source):
            parts.append(_read_one(source, gene, values, sheet))
        if len(parts) > 1:
            _align(parts[-1], parts[0], source, sources[0])
    _choose_strand(parts, sources, values)
    matrix = parts[0]
    if len(parts) > 1:
        matrix = Matrix(
            np.concatenate([part.values for part in parts]), pd.concat([part.obs for part in parts]), matrix.var
        )
    matrix.obs.index = _sample_names(parts, sources)
    if described is not None:
        matched = match_samples(matrix.obs.index.tolist(), described, matrix.var.index)
        matrix.obs = matrix.obs.drop(columns=matched.columns, errors="ignore").join(matched)
    logger.info("Read %d samples and %d genes.", *matrix.values.shape)
    return matrix.to_anndata()


def _read_one(source: Any, gene: str | None, values: str | Sequence[str] | None, sheet: str | int | None) -> Matrix:
    if isinstance(source, pd.DataFrame):
        if sheet is not None:
            raise InputError("A DataFrame has no sheets. Leave out {@sheet}.")
        return matrix_from_pieces(iter([from_frame(source)]), gene=gene, values=values)
    if Path(source).expanduser().is_dir():
        raise ValueError("It is a folder. Pass its files, such as `sorted(Path(folder).glob('*.tsv'))`.")
    rows = read_rows(Path(source).expanduser(), sheet, starts_series)
    first = next(rows, ("", []))
    if not starts_series(first[1]):
        return matrix_from_pieces(in_pieces(chain([first], rows)), gene=gene, values=values)
    series = from_series(chain([first], rows))
    if not series.values.size:
        raise InputError("This series matrix has no values. Read the series' counts, and pass it as {@samples=}.")
    return series


def _align(part: Matrix, first: Matrix, source: Any, first_source: Any) -> None:
    """Bring a file's genes into the order of the first file, whose annotations then serve both."""
    found, genes = part.var.index, first.var.index
    if not found.equals(genes):
        if found.has_duplicates or genes.has_duplicates or set(found) != set(genes):
            raise ValueError(
                f"The files do not have the same genes. Only in {str(first_source)!r}: "
                f"{listing(genes.difference(found), 3)}. Only in {str(source)!r}: "
                f"{listing(found.difference(genes), 3)}. "
                "Count all samples with one annotation, and pass nothing but their files."
            )
        part.values = part.values[:, found.get_indexer(genes)]
    part.var = first.var


def _choose_strand(parts: list[Matrix], sources: list[Any], values: object) -> None:
    """Keep one of STAR's three columns. A stranded library has nearly all its reads on one strand."""
    star = {
        str(source): part
        for source, part in zip(sources, parts, strict=True)
        if not part.is_named and len(part.obs) > 1
    }
    if not star:
        return
    if values is None:
        shares = {name: part.values[1].sum() / max(part.values[1:].sum(), 1) for name, part in star.items()}
        kinds = {_strand(share) for share in shares.values()}
        low, high = min(shares, key=shares.__getitem__), max(shares, key=shares.__getitem__)
        evidence = " and ".join(f"{shares[name]:.0%} in {name!r}" for name in dict.fromkeys([low, high]))
        evidence = f"The forward strand's share of the reads is {evidence}."
        if len(kinds) > 1 or None in kinds:
            raise InputError(
                "STAR counts in three ways, and the data do not tell which fits the libraries. {evidence} Pass "
                "{@values=} one of {strands}, as the library kit says.",
                evidence=evidence,
                strands=listing(STRANDS),
            )
        values = kinds.pop()
        logger.warning(
            Message(
                "Reading STAR's {values!r} counts. {evidence} {@values=} picks another column.",
                values=values,
                evidence=evidence,
            )
        )
    check_choice("values", values, STRANDS)
    for part in star.values():
        row = [STRANDS.index(str(values))]
        part.values, part.obs = part.values[row], part.obs.iloc[row]


def _strand(forward_share: float) -> str | None:
    if 0.4 <= forward_share <= 0.6:
        return "unstranded"
    return "forward" if forward_share >= 0.8 else "reverse" if forward_share <= 0.2 else None


def _sample_names(parts: list[Matrix], sources: list[Any]) -> pd.Index:
    """Take the first way of naming that tells all samples apart."""
    headers = [name for part in parts for name in part.obs.index]
    ways = []
    if all(part.is_named for part in parts):
        # featureCounts names a sample by the path of its alignments.
        ways += [
            [_ALIGNMENT.sub("", PureWindowsPath(name).name) if _ALIGNMENT.search(name) else name for name in headers],
            headers,
        ]
    if len(headers) == len(parts):
        files = [Path("sample" if isinstance(source, pd.DataFrame) else source).absolute() for source in sources]
        ways += [
            [_ALIGNMENT.sub("", _ENDINGS.sub("", file.name)) for file in files],
            [file.parent.name for file in files],
        ]
    for names in ways:
        if len(set(names)) == len(names):
            return pd.Index(names)
    names = pd.Index(ways[0] if ways else headers)
    raise InputError(
        "Several samples are called {names}. Give each its own name, or if these are quantities, pick one with "
        "{@values=}.",
        names=listing(names[names.duplicated()].unique()),
    )
