"""From the command's files to an AnnData."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad

from .. import io, pp
from .._checks.labels import as_label, gene_symbols_of
from .._checks.messages import listing
from .._fit.formulas import Formula
from .._store.dataset import Dataset, chosen_layer
from .._store.slots import remove_entry, result_kinds
from ..io._sheets.match import match_samples
from ..io._sheets.read import read_sheet
from .arguments import given


def tables(arguments: Namespace) -> AnnData:
    """Read a result table per study."""
    if len(arguments.inputs) < 2 and arguments.groupby is None:
        raise ValueError("`compare` needs two or more tables, or one with cell types and --groupby.")
    options = given(arguments, "gene", "sheet", "group", "groupby")
    columns = {ours: theirs or None for ours, theirs in arguments.columns} if arguments.columns else None
    studies = {name: io.read_de(path, columns=columns, **options) for name, path in _named_files(arguments).items()}
    return pp.combine(studies, **given(arguments, "complete", "allow_cells"), **_gene_options(arguments))


def samples(arguments: Namespace, design_columns: Sequence[str]) -> AnnData:
    """Read samples, or sum cells to them. Cells that differ in one of the `design_columns` stay apart."""
    if all(path.suffix.lower() != ".h5ad" for path in arguments.inputs):
        _refuse_options(arguments, ["names", "use_raw", "pseudobulk"], "h5ad files")
        adata = io.read_matrix(arguments.inputs, **given(arguments, "samples", "gene", "values", "sheet", "tx2gene"))
        if arguments.samples is None and (unknown := [name for name in design_columns if name not in adata.obs]):
            raise ValueError(f"The matrix does not say each sample's {unknown[0]!r}. Add --samples SHEET.")
        parts = {"the matrix": adata[_kept([adata.obs], arguments.exclude)[0]].copy()}
    else:
        _refuse_options(arguments, ["values", "sheet", "tx2gene"], "text files and workbooks")
        files = {name: h5ad(path, on_disk=arguments.pseudobulk) for name, path in _named_files(arguments).items()}
        described = [_describe(adata, arguments.samples) for adata in files.values()]
        kept = _kept([adata.obs for adata in files.values()], arguments.exclude)
        parts = {
            name: _samples_of_file(adata, in_sheet & is_kept, arguments, design_columns)
            for (name, adata), in_sheet, is_kept in zip(files.items(), described, kept, strict=True)
        }
    options, (first, *others) = _gene_options(arguments), parts.values()
    if not others and not options and first.var_names.is_unique:
        return first
    merged = pp.combine(parts, **options)
    if others:
        return merged
    # Only its genes were to change: the user's own column `study` stays.
    return AnnData(merged.X, obs=first.obs, var=merged.var, uns=first.uns, layers=dict(merged.layers))


def cells(arguments: Namespace) -> AnnData:
    """Open the cells of a screen."""
    adata = h5ad(arguments.inputs[0], on_disk=True)
    return adata[_kept([adata.obs], arguments.exclude)[0]].to_memory() if arguments.exclude else adata


def covariates(arguments: Namespace, obs: pd.DataFrame) -> list[str]:
    """Return the columns to adjust for, also from "age,sex", as other commands take a list."""
    return [part for text in arguments.covariates or () for part in ([text] if text in obs else text.split(","))]


def h5ad(path: Path, *, on_disk: bool = False, with_results: bool = False) -> AnnData:
    """Open an h5ad file. An analysis starts without its stored results, so that the report holds this one alone."""
    try:
        adata = read_h5ad(path, backed="r" if on_disk else None)
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(f"{str(path)!r} is not an h5ad file that anndata can read: {error}") from None
    for key in () if with_results else result_kinds(adata):
        remove_entry(adata, key)
    return adata


def _named_files(arguments: Namespace) -> dict[str, Path]:
    """Name the studies as the user says, or by their files, or if those are all called alike, by their folders."""
    paths, names = arguments.inputs, arguments.names
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("A file is given twice. A study cannot be compared with itself.")
    if names is None:
        stems = [re.sub(r"(?<=.)\.\w+$", "", path.name.removesuffix(".gz")) for path in paths]
        names = stems if len(set(stems)) > 1 or len(paths) == 1 else [path.absolute().parent.name for path in paths]
    if len(names) != len(paths) or len(set(names)) < len(paths):
        raise ValueError(f"--names must give each of the {len(paths)} files a name of its own; got {listing(names)}.")
    return dict(zip(names, paths, strict=True))


def _gene_options(arguments: Namespace) -> dict[str, Any]:
    """Return the arguments with which `pp.combine` matches genes."""
    options = given(arguments, "duplicates", "gene_map", "species")
    if stated := options.get("species"):
        by_study = dict(text.rsplit("=", 1) for text in stated if "=" in text)
        if len(stated) > 1 and len(by_study) < len(stated):
            raise ValueError(f"--species takes one for all studies, or NAME=SPECIES for each; got {listing(stated)}.")
        options["species"] = by_study or stated[0]
    return options


def _refuse_options(arguments: Namespace, names: Sequence[str], meant_for: str) -> None:
    for name, value in given(arguments, *names).items():
        if value:
            raise ValueError(f"--{name.replace('_', '-')} is for {meant_for}. Leave it out.")


def _describe(adata: AnnData, sheet: Path | None) -> np.ndarray:
    """Add the columns of a sample sheet, and return which samples it has."""
    if sheet is None:
        return np.ones(adata.n_obs, bool)
    described = match_samples(list(adata.obs_names), read_sheet(sheet), adata.var_names)
    adata.obs = adata.obs.drop(columns=described.columns, errors="ignore").join(described)
    return adata.obs_names.isin(described.index)


def _samples_of_file(adata: AnnData, kept: np.ndarray, arguments: Namespace, design_columns: Sequence[str]) -> AnnData:
    if arguments.pseudobulk is not None:
        in_formula = Formula(text, adata.obs).variables if (text := getattr(arguments, "formula", None)) else ()
        by = [arguments.pseudobulk, *design_columns, *in_formula, *covariates(arguments, adata.obs)]
        options = given(arguments, "layer", "use_raw", "min_cells")
        adata = pp.pseudobulk(adata if kept.all() else adata[kept], by, **options)
    else:
        adata = adata if kept.all() else adata[kept].copy()
        if arguments.use_raw:
            Dataset(adata).matrix(chosen_layer(arguments.layer, use_raw=True))
            adata = AnnData(adata.raw.X, obs=adata.obs, var=adata.raw.var)
    if arguments.gene is not None:
        adata.var_names = gene_symbols_of(adata.var, arguments.gene).to_numpy()
    return adata


def _kept(sheets: Sequence[pd.DataFrame], excluded: Sequence[str] | None) -> list[np.ndarray]:
    """Return for each file which samples remain without those named, or labelled as `column=label`."""
    obs = pd.concat(sheets)
    kept = np.ones(len(obs), bool)
    for name in excluded or ():
        column, _, label = name.partition("=")
        named = obs.index == name
        if not named.any() and column in obs:
            named = np.array([as_label(value) == label for value in obs[column]])
        if not named.any():
            raise ValueError(
                f"--exclude {name!r} matches no sample. The samples are {listing(obs.index, 5)}, and the columns "
                f"for COLUMN=LABEL are {listing(obs.columns)}."
            )
        kept &= ~named
    by_file = np.split(kept, np.cumsum([len(sheet) for sheet in sheets])[:-1])
    if excluded and not all(part.any() for part in by_file):
        raise ValueError("--exclude leaves a file without a sample.")
    return by_file
