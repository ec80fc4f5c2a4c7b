"""What each subcommand runs."""

import re
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from anndata import AnnData, read_h5ad

from .. import get, io, pp, tl
from .._checks.arguments import check_between
from .._checks.labels import as_label, gene_symbols_of
from .._checks.messages import listing, logger
from .._report.content import collect, stored_kinds
from .._report.files import checked_path, write
from .._store.slots import remove_entry
from ..io._sample_sheet import match_samples, read_sheet


def analyse(arguments: Namespace, command_line: str, messages: list[str]) -> None:
    """Check the files, analyse them and write the reports. `messages` fills with warnings meanwhile."""
    outputs = [checked_path(path) for path in arguments.output]
    for path in filter(
        None, [*arguments.inputs, *(getattr(arguments, name, None) for name in ("samples", "gene_sets"))]
    ):
        if not path.exists():
            raise FileNotFoundError(f"There is no file {str(path)!r}.")
        if any(output.exists() and output.samefile(path) for output in outputs):
            raise ValueError(f"The report would replace the input {str(path)!r}. Give it another name.")
    gene_symbols = getattr(arguments, "gene_symbols", None)
    if arguments.command == "report":
        adata = _read_h5ad(arguments.inputs[0])
    else:
        check_between("alpha", arguments.alpha, 0, 1)
        adata = _tables(arguments) if arguments.command == "compare" else _fitted_samples(arguments)
        _compare(adata, arguments, gene_symbols)
    matplotlib.use("Agg")
    content = collect(adata, arguments.title, gene_symbols)
    content.command, content.messages = command_line, list(messages)
    write(content, outputs)


def _tables(arguments: Namespace) -> AnnData:
    paths = arguments.inputs
    if len(paths) < 2 and arguments.groupby is None:
        raise ValueError("`compare` needs two or more tables, or one with cell types and --groupby.")
    names = arguments.names or _study_names(paths)
    if len(names) != len(paths) or len(set(names)) < len(paths):
        raise ValueError(f"--names must give each of the {len(paths)} tables a name of its own; got {listing(names)}.")
    options = {name: getattr(arguments, name) for name in ("gene", "sheet", "group", "groupby")}
    columns = {ours: theirs or None for ours, theirs in arguments.columns} if arguments.columns else None
    return pp.combine(
        {name: io.read_de(path, columns=columns, **options) for name, path in zip(names, paths, strict=True)},
        duplicates=arguments.duplicates,
        complete=arguments.complete,
        species=dict(arguments.species) if arguments.species else None,
    )


def _study_names(paths: Sequence[Path]) -> list[str]:
    """Name the studies by their files, or if those are all called alike, by their folders."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("A table is given twice. A study cannot be compared with itself.")
    stems = [re.sub(r"(?<=.)\.\w+$", "", path.name.removesuffix(".gz")) for path in paths]
    return stems if len(set(stems)) > 1 or len(paths) == 1 else [path.absolute().parent.name for path in paths]


def _read_h5ad(path: Path) -> AnnData:
    try:
        return read_h5ad(path)
    except (OSError, KeyError, TypeError) as error:
        raise ValueError(f"{str(path)!r} is not an h5ad file that anndata can read: {error}") from None


def _samples(arguments: Namespace) -> AnnData:
    if all(path.suffix.lower() != ".h5ad" for path in arguments.inputs):
        options = {name: getattr(arguments, name) for name in ("samples", "gene", "values", "sheet")}
        adata = io.read_matrix(arguments.inputs, **options)
        if arguments.samples is None and arguments.condition not in adata.obs:
            raise ValueError(f"The matrix does not say each sample's {arguments.condition!r}. Add --samples SHEET.")
        return adata
    if len(arguments.inputs) > 1:
        raise ValueError("`run` takes one h5ad file. Join several in Python, with `pp.combine`.")
    adata = _read_h5ad(arguments.inputs[0])
    # The report is to hold this analysis alone.
    for key, _ in stored_kinds(adata):
        remove_entry(adata, key)
    if arguments.gene is not None:
        adata.var_names = gene_symbols_of(adata.var, arguments.gene).to_numpy()
    if arguments.samples is not None:
        described = match_samples(list(adata.obs_names), read_sheet(arguments.samples), adata.var_names)
        adata.obs = adata.obs.drop(columns=described.columns, errors="ignore").join(described)
    return adata


def _fitted_samples(arguments: Namespace) -> AnnData:
    adata = _samples(arguments)
    if arguments.exclude:
        adata = _without_samples(adata, arguments.exclude)
    design = {name: getattr(arguments, name) for name in ("study", "groupby", "block", "donor", "layer")}
    if arguments.pseudobulk is not None:
        by = [arguments.pseudobulk, arguments.condition, *(design[name] for name in ("study", "groupby", "block"))]
        adata = pp.pseudobulk(
            adata, list(dict.fromkeys(filter(None, by))), layer=design.pop("layer"), min_cells=arguments.min_cells
        )
    if not adata.var_names.is_unique:
        adata = _without_duplicates(adata, arguments.duplicates)
    # Also "age,sex", as other commands take a list.
    covariates = [part for own in arguments.covariates for part in ([own] if own in adata.obs else own.split(","))]
    model = {name: getattr(arguments, name) for name in ("method", "normalize", "min_count", "log_base")}
    case, control = (own[0] if own and len(own) == 1 else own for own in (arguments.case, arguments.control))
    tl.de(adata, arguments.condition, case=case, control=control, covariates=covariates, **design, **model)
    return adata


def _without_samples(adata: AnnData, names: Sequence[str]) -> AnnData:
    """Leave out samples by their names, or by `column=label`."""
    kept = np.ones(adata.n_obs, bool)
    for name in names:
        column, _, label = name.partition("=")
        named = adata.obs_names == name
        if not named.any() and column in adata.obs:
            named = np.array([as_label(own) == label for own in adata.obs[column]])
        if not named.any():
            raise ValueError(
                f"--exclude {name!r} matches no sample. The samples are {listing(adata.obs_names, 5)}, and the columns "
                f"for COLUMN=LABEL are {listing(adata.obs.columns)}."
            )
        kept &= ~named
    if not kept.any():
        raise ValueError("--exclude leaves no sample.")
    return adata[kept].copy()


def _without_duplicates(adata: AnnData, rule: Any) -> AnnData:
    """Apply the rule of `pp.combine`, and keep the user's own column `study`."""
    merged = pp.combine({"the matrix": adata}, duplicates=rule)
    return AnnData(merged.X, obs=adata.obs, var=merged.var, uns=adata.uns, layers=dict(merged.layers))


def _compare(adata: AnnData, arguments: Namespace, gene_symbols: str | None) -> None:
    """Run the comparisons that suit the number of studies; of a single study, those of its groups."""
    studies = get.studies(adata)
    across = "groups" if studies["study"].nunique() == 1 and "group" in studies else "studies"
    n_compared = studies["group" if across == "groups" else "study"].nunique()
    if arguments.margin is not None and n_compared != 2:
        raise ValueError(f"--margin compares exactly two studies, but there are {n_compared}. Leave it out.")
    shared: dict[str, Any] = {"alpha": arguments.alpha, "across": across}
    has_errors = get.de(adata).groupby("study")["se"].count().all()
    main = "de"
    if n_compared == 2 and has_errors:
        main = "eci"
        tl.eci(adata, **shared)
    if arguments.min_studies is not None or (n_compared > 1 and main != "eci"):
        main = "replicability" if main == "de" else main
        tl.replicability(adata, min_studies=2 if arguments.min_studies is None else arguments.min_studies, **shared)
    if arguments.margin is not None:
        tl.tost(adata, margin=arguments.margin, **shared)
    elif n_compared == 2:
        _if_possible(tl.tost, adata, shared)
    if n_compared > 2:
        # Cell types are no sample of cell types, so they have no average.
        for method in (tl.sharing, tl.meta, tl.holdout) if across == "studies" else (tl.sharing,):
            _if_possible(method, adata, shared)
    if arguments.gene_sets is not None:
        tl.enrich(adata, arguments.gene_sets, key=main, alpha=arguments.alpha, gene_symbols=gene_symbols)


def _if_possible(method: Callable[..., Any], adata: AnnData, options: dict[str, Any]) -> None:
    """Run a method that the user did not ask for, or say why it does not suit the data."""
    try:
        method(adata, **options)
    except ValueError as error:
        logger.warning("Skipped `tl.%s`. %s", method.__name__, error)
