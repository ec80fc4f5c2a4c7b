"""What each subcommand runs."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from anndata import AnnData, read_h5ad

from .. import get, io, pp, tl
from .._checks.arguments import check_between
from .._checks.errors import Message, message_of
from .._checks.labels import as_label, gene_symbols_of
from .._checks.messages import listing, logger
from .._report.content import collect
from .._report.files import checked_path, write
from .._runner.declaration import Situation
from .._runner.registry import methods
from .._store.selection import select_studies, usual_across
from .._store.slots import remove_entry, result_kinds
from ..io._sheets.match import match_samples
from ..io._sheets.read import read_sheet
from .folders import command_line, without_folders
from .wording import option


def analyse(arguments: Namespace, argv: Sequence[str], messages: list[str]) -> None:
    """Check the files, analyse them and write the reports. `messages` fills with warnings meanwhile."""
    for path in filter(
        None, [*arguments.inputs, *(getattr(arguments, name, None) for name in ("samples", "gene_sets"))]
    ):
        if not path.exists():
            raise FileNotFoundError(f"There is no file {str(path)!r}.")
        if any(output.exists() and output.samefile(path) for output in arguments.output):
            raise ValueError(f"The report would replace the input {str(path)!r}. Give it another name.")
    outputs = [checked_path(path) for path in arguments.output]
    gene_symbols = getattr(arguments, "gene_symbols", None)
    if arguments.command == "report":
        adata = _read_h5ad(arguments.inputs[0])
    else:
        check_between("alpha", arguments.alpha, 0, 1)
        adata = _tables(arguments) if arguments.command == "compare" else _fitted_samples(arguments)
        _compare(adata, arguments, gene_symbols)
    matplotlib.use("Agg")
    content = collect(adata, arguments.title, gene_symbols)
    content.command = command_line(argv, arguments)
    content.messages = [without_folders(message, arguments) for message in messages]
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
        allow_cells=arguments.allow_cells,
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
    for key in result_kinds(adata):
        remove_entry(adata, key)
    if arguments.gene is not None:
        adata.var_names = gene_symbols_of(adata.var, arguments.gene).to_numpy()
    if arguments.samples is not None:
        described = match_samples(list(adata.obs_names), read_sheet(arguments.samples), adata.var_names)
        adata = adata if len(described) == adata.n_obs else adata[described.index].copy()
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
        # Sums with one label are one individual's, also in several conditions.
        if design["donor"] is None and design["block"] != arguments.pseudobulk:
            design["donor"] = arguments.pseudobulk
    if not adata.var_names.is_unique:
        adata = _without_duplicates(adata, arguments.duplicates)
    # Also "age,sex", as other commands take a list.
    covariates = [part for text in arguments.covariates for part in ([text] if text in adata.obs else text.split(","))]
    model = {name: getattr(arguments, name) for name in ("scale", "method", "normalize", "min_count", "log_base")}
    case, control = (
        labels[0] if labels and len(labels) == 1 else labels for labels in (arguments.case, arguments.control)
    )
    tl.de(adata, arguments.condition, case=case, control=control, covariates=covariates, **design, **model)
    return adata


def _without_samples(adata: AnnData, names: Sequence[str]) -> AnnData:
    """Leave out samples by their names, or by `column=label`."""
    kept = np.ones(adata.n_obs, bool)
    for name in names:
        column, _, label = name.partition("=")
        named = adata.obs_names == name
        if not named.any() and column in adata.obs:
            named = np.array([as_label(value) == label for value in adata.obs[column]])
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
    """Run the comparisons that suit the studies, or that an option asks for; of a single study, those of its groups."""
    across = usual_across(adata, "de")
    n_studies = len({study.name for study in select_studies(adata, None, "de", across)})
    situation = Situation(n_studies, across, get.de(adata).groupby("study")["se"].count().all())
    main_keys = []
    for method in methods().values():
        if (use := method.command) is None:
            continue
        given = {name: value for name in use.options if (value := getattr(arguments, name)) is not None}
        if given and method.needs.max_studies == 2 and n_studies != 2:
            raise ValueError(
                f"{option(next(iter(given)))} compares exactly two studies, but there are {n_studies}. Leave it out."
            )
        if given.get("min_studies", 0) > n_studies:
            raise ValueError(f"--min-studies is {given['min_studies']}, but there are only {n_studies} {across}.")
        if not given and not use.suits(situation):
            continue
        try:
            getattr(tl, method.name)(adata, alpha=arguments.alpha, across=across, **given)
        except ValueError as error:
            if given or use.is_main:
                raise
            logger.warning(Message("Skipped `{function}`. {why}", function=method.function, why=message_of(error)))
        main_keys += [method.name] if use.is_main else []
    if arguments.gene_sets is not None:
        key = main_keys[0] if main_keys else "de"
        tl.enrich(adata, arguments.gene_sets, key=key, alpha=arguments.alpha, gene_symbols=gene_symbols)
