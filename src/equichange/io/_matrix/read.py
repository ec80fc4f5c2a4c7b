"""Read an expression matrix, from one file or from a file per sample."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_choice
from ..._checks.errors import InputError
from ..._checks.messages import listing, logger, warn
from ..._public import public
from ..._store.inputs import ESTIMATED_READS
from .._geo import from_series, starts_series
from .._sheets.match import match_samples
from .._sheets.read import SheetSource, read_sheet, sample_sheets
from .._table.raw import from_frame, from_rows, naming
from .._table.source import Grid, read_rows
from .columns import STRANDS
from .gct import from_gct, starts_gct
from .parts import Matrix, Wanted, matrix_from_table
from .transcripts import TranscriptMap, corrected_genes, summed_to_genes

_ALIGNMENT = re.compile(r"[._]?(Aligned\.(sortedByCoord\.)?out)?\.(bam|sam|cram)(\.\w+)*$", re.IGNORECASE)
_ENDINGS = re.compile(r"(?<=.)([._]?ReadsPerGene|\.(gz|txt|[ct]sv|tab|tabular|out|xlsx?|sf|genes|results|counts?))+$")


@public
def read_matrix(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | pd.DataFrame,
    *,
    samples: SheetSource | None = None,
    gene: str | None = None,
    values: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    tx2gene: TranscriptMap | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Read a matrix with genes in rows and samples in columns, or a file per sample.

    Plain tables and GCT files are read, and those of featureCounts, HTSeq, STAR, Salmon, kallisto, RSEM, nf-core,
    MaxQuant, FragPipe, DIA-NN and Perseus. Totals, the reads of no gene, decoys and contaminants are left out. Values
    stay as they are in the file, except that the genes of Salmon, kallisto and RSEM are corrected for their lengths.

    Parameters
    ----------
    paths
        A text file (also gzipped), a workbook or a DataFrame; or several files with the same genes. A file that does
        not name its one sample gives it its own name.
    samples
        A sample sheet with a row per sample or per lane, in any order: a file, a DataFrame, or a series matrix of GEO.
        Its rows are matched by name, in whichever column holds the names. Samples that it lacks are left out.
    gene
        The column that names the genes. By default a column `gene`, else the row names, else IDs, else symbols.
    values
        The columns to read, as a list. Or the quantity, where each sample has several: `"iBAQ"`, `"TPM"`, or one of
        STAR's `"unstranded"`, `"forward"` and `"reverse"`. By default counts or LFQ intensities.
    sheet
        The name or position of the sheet, if several hold a table.
    tx2gene
        Sums transcripts to genes, as tximport's `lengthScaledTPM`. A GTF; a file, DataFrame or dictionary of
        transcripts and their genes; or `True` where the files carry the genes, as with GENCODE's names and RSEM.

    Returns
    -------
    Samples × genes, with the sample sheet in `obs` and the columns that describe genes in `var`. Transcripts have
    the layers `tpm` and `effective_length`, with which `pp.combine(gene_map=)` makes the same correction.
    The sum of estimated counts is in `obs["estimated_reads"]`.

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
    listed = [] if described is None else [labels for _, labels in described.columns()]
    has_map = tx2gene is not None and tx2gene is not False
    wanted = Wanted(gene, values, listed, has_map)

    parts: list[Matrix] = []
    for source in sources:
        with naming(source):
            parts.append(_read_one(source, wanted, sheet))
        if len(parts) > 1:
            _align(parts[-1], parts[0], source, sources[0])
    _choose_strand(parts, sources, values)
    matrix = _stacked(parts)
    matrix.obs.index = _sample_names(parts, sources)
    if described is not None:
        matched = match_samples(matrix.obs.index.tolist(), described, matrix.var.index)
        if len(matched) < len(matrix.obs):
            matrix.keep(samples=matrix.obs.index.get_indexer(matched.index))
        matrix.obs = matrix.obs.drop(columns=matched.columns, errors="ignore").join(matched)
    are_counts = bool(matrix.layers)
    if are_counts and all(part.has_genes for part in parts):
        matrix = corrected_genes(matrix) if values is None else Matrix(matrix.values, matrix.obs, matrix.var)
    elif tx2gene is not None and has_map:
        matrix = summed_to_genes(matrix, tx2gene)
    if are_counts:
        matrix.obs[ESTIMATED_READS] = np.nansum(matrix.values, axis=1)
    logger.info("Read %d samples and %d genes.", *matrix.values.shape)
    return matrix.to_anndata()


def _read_one(source: Any, wanted: Wanted, sheet: str | int | None) -> Matrix:
    if isinstance(source, pd.DataFrame):
        if sheet is not None:
            raise InputError("A DataFrame has no sheets. Leave out {@sheet}.")
        return matrix_from_table(from_frame(source), wanted)
    if (path := Path(source).expanduser()).is_dir():
        raise ValueError("It is a folder. List the files in it that are to be read.")
    rows = read_rows(path, sheet, lambda row: starts_series(row) or starts_gct(row), _matrix_sheets)
    if starts_series(rows.first):
        series = from_series(rows)
        if not series.values.size:
            raise InputError("This series matrix has no values. Read the series' counts, and pass it as {@samples=}.")
        return series
    matrix = matrix_from_table(from_gct(rows) if starts_gct(rows.first) else from_rows(rows), wanted)
    matrix.has_genes |= ".genes.sf" in path.name
    return matrix


def _matrix_sheets(tables: Mapping[str, Grid]) -> list[str]:
    described = sample_sheets(tables)
    return [name for name in tables if name not in described] or list(tables)


def _stacked(parts: list[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    shared = [name for name in parts[0].layers if all(name in part.layers for part in parts)]
    layers = {name: np.concatenate([part.layers[name] for part in parts]) for name in shared}
    values, obs = np.concatenate([part.values for part in parts]), pd.concat([part.obs for part in parts])
    first = parts[0].var
    agreed = [name for name in first if all(name in part.var and part.var[name].equals(first[name]) for part in parts)]
    return Matrix(values, obs, first[agreed], layers)


def _align(part: Matrix, first: Matrix, source: Any, first_source: Any) -> None:
    """Bring a file's genes into the order of the first file."""
    found, genes = part.var.index, first.var.index
    if not found.equals(genes):
        if found.has_duplicates or genes.has_duplicates or set(found) != set(genes):
            raise ValueError(
                f"The files do not have the same genes. Only in {str(first_source)!r}: "
                f"{listing(genes.difference(found), 3)}. Only in {str(source)!r}: "
                f"{listing(found.difference(genes), 3)}. Count all samples with one annotation, and pass nothing but "
                "their files."
            )
        part.keep(genes=found.get_indexer(genes))
    # One copy of the names serves all files.
    part.var.index = genes


def _choose_strand(parts: list[Matrix], sources: list[Any], values: object) -> None:
    """Keep one of STAR's three columns. A stranded library has nearly all its reads on one strand."""
    files = zip(map(str, sources), parts, strict=True)
    star = {source: part for source, part in files if not part.is_named and len(part.obs) > 1}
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
        warn(
            "Reading STAR's {values!r} counts. {evidence} {@values=} picks another column.",
            values=values,
            evidence=evidence,
        )
    check_choice("values", values, STRANDS)
    for part in star.values():
        part.keep(samples=np.array([STRANDS.index(str(values))]))


def _strand(forward_share: float) -> str | None:
    if 0.4 <= forward_share <= 0.6:
        return "unstranded"
    return "forward" if forward_share >= 0.8 else "reverse" if forward_share <= 0.2 else None


def _sample_names(parts: list[Matrix], sources: list[Any]) -> pd.Index:
    """Take the first way of naming that tells all samples apart."""
    headers = [name for part in parts for name in part.obs.index]
    ways = []
    if all(part.is_named for part in parts):
        # featureCounts names a sample by the path of its alignments: the file, or one of the folders.
        paths = [
            PureWindowsPath(_ALIGNMENT.sub("", name)).parts if _ALIGNMENT.search(name) else (name,) for name in headers
        ]
        ways += [*(list(names) for names in zip(*(path[::-1] for path in paths), strict=False)), headers]
    if len(headers) == len(parts):
        files = [Path("sample" if isinstance(source, pd.DataFrame) else source).absolute() for source in sources]
        ways.append([_ALIGNMENT.sub("", _ENDINGS.sub("", file.name)) for file in files])
        ways.append([file.parent.name for file in files])
    for names in ways:
        if len(set(names)) == len(names):
            return pd.Index(names)
    names = pd.Index(ways[0] if ways else headers)
    raise InputError(
        "Several samples are called {names}. Give each its own name, or if these are quantities, pick one with "
        "{@values=}.",
        names=listing(names[names.duplicated()].unique()),
    )
