"""What each subcommand runs."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from anndata import AnnData

from .. import get, tl
from .._checks.arguments import check_between, check_n_jobs
from .._checks.errors import Message, message_of
from .._checks.messages import logger
from .._numerics.threads import limited_threads
from .._report.content import collect
from .._report.files import checked_path, write
from .._runner.declaration import Situation
from .._runner.registry import methods
from .._store.selection import select_studies, usual_across
from .._store.slots import result_kinds
from . import inputs
from .arguments import given
from .folders import command_line, paths_of, without_folders
from .wording import option

_OF_VALUES = ("scale", "normalize", "log_base")


def analyse(arguments: Namespace, argv: Sequence[str], messages: list[str]) -> None:
    """Check the files, analyse them and write the reports. `messages` fills with warnings meanwhile."""
    outputs = _checked_outputs(arguments)
    check_n_jobs(arguments.n_jobs)
    for name, rate in given(arguments, "alpha").items():
        check_between(name, rate, 0, 1)
    subcommands = {"compare": _compare, "run": _run, "screen": _screen, "dose": _dose, "report": _report}
    with limited_threads(arguments.n_jobs):
        adata = subcommands[arguments.command](arguments)
        content = collect(adata, arguments.title, getattr(arguments, "gene_symbols", None))
        content.command = command_line(argv, arguments)
        content.messages = [without_folders(message, arguments) for message in messages]
        write(content, outputs)


def _checked_outputs(arguments: Namespace) -> list[Path]:
    for path in paths_of(value for name, value in vars(arguments).items() if name != "output"):
        if not path.exists():
            raise FileNotFoundError(f"There is no file {str(path)!r}.")
        if any(output.exists() and output.samefile(path) for output in arguments.output):
            raise ValueError(f"The report would replace the input {str(path)!r}. Give it another name.")
    return [checked_path(path) for path in arguments.output]


def _report(arguments: Namespace) -> AnnData:
    adata = inputs.h5ad(arguments.inputs[0], with_results=True)
    if not result_kinds(adata):
        raise ValueError("The file holds no result to report. To analyse it, use `equichange run`, `screen` or `dose`.")
    return adata


def _compare(arguments: Namespace) -> AnnData:
    adata = inputs.tables(arguments)
    _test_gene_sets(adata, arguments, _compare_studies(adata, arguments))
    return adata


def _run(arguments: Namespace) -> AnnData:
    if arguments.condition is None and arguments.contrast is None:
        raise ValueError("Say what to compare: --condition COLUMN, or --formula with --contrast.")
    adata, design = _samples(arguments, "condition")
    # Sums with one label are one individual's, also in several conditions.
    donor = arguments.donor or (arguments.pseudobulk if arguments.block != arguments.pseudobulk else None)
    if arguments.contrast is not None:
        design["contrast"] = dict(arguments.contrast)
        if len(design["contrast"]) < len(arguments.contrast):
            raise ValueError("Two of --contrast have the same name. Give each its own.")
    model = given(arguments, "formula", "hidden", "method", "min_count")
    tl.de(adata, donor=donor, **design, **_labels(arguments, "case", "control"), **model)
    _test_gene_sets(adata, arguments, _compare_studies(adata, arguments))
    return adata


def _screen(arguments: Namespace) -> AnnData:
    cells = inputs.cells(arguments)
    design = given(arguments, "perturbation", "guide", "targets", "block", "donor", "study", "groupby")
    data = given(arguments, "min_cells", "min_umis", "layer", "use_raw")
    tl.screen(
        cells, covariates=inputs.covariates(arguments, cells.obs), **design, **_labels(arguments, "control"), **data
    )
    tl.impact(cells, **given(arguments, "alpha"))
    _test_gene_sets(cells, arguments, "de" if arguments.study is None else _compare_studies(cells, arguments))
    return cells


def _dose(arguments: Namespace) -> AnnData:
    adata, design = _samples(arguments, "dose")
    design |= given(arguments, "control", "fdr")
    tl.benchmark_dose(adata, **design, **given(arguments, "bmr"))
    if arguments.ec50:
        tl.dose_response(adata, **design)
    if arguments.gene_sets is not None:
        tl.point_of_departure(adata, arguments.gene_sets, gene_symbols=arguments.gene_symbols)
    return adata


def _samples(arguments: Namespace, variable: str) -> tuple[AnnData, dict[str, Any]]:
    """Return the samples, and the arguments that all fits take. The option `variable` names what varies."""
    design = given(arguments, variable, "study", "groupby", "block")
    adata = inputs.samples(arguments, list(design.values()))
    design |= {"covariates": inputs.covariates(arguments, adata.obs), **given(arguments, *_OF_VALUES)}
    return adata, design | ({} if arguments.pseudobulk else given(arguments, "layer"))


def _labels(arguments: Namespace, *names: str) -> dict[str, Any]:
    return {name: labels[0] if len(labels) == 1 else labels for name, labels in given(arguments, *names).items()}


def _compare_studies(adata: AnnData, arguments: Namespace) -> str:
    """Run the comparisons that suit the studies or that an option asks for, and return the key of the main result.

    Of a single study, the groups are compared.
    """
    across = usual_across(adata, "de")
    studies = select_studies(adata, None, "de", across)
    n_studies, fits = len({study.name for study in studies}), {study.fit for study in studies}
    of_one_fit = None not in fits and len(fits) == len({study.group for study in studies})
    situation = Situation(n_studies, across, get.de(adata).groupby("study")["se"].count().all(), of_one_fit)
    main_keys = []
    for method in methods().values():
        if (use := method.command) is None:
            continue
        asked = given(arguments, *use.options)
        if asked and method.needs.max_studies == 2 and n_studies != 2:
            raise ValueError(
                f"{option(next(iter(asked)))} compares exactly two studies, but there are {n_studies}. Leave it out."
            )
        if asked.get("min_studies", 0) > n_studies:
            raise ValueError(f"--min-studies is {asked['min_studies']}, but there are only {n_studies} {across}.")
        if not asked and not use.suits(situation):
            continue
        direction = {"across": across} if method.family == "compares studies" else {}
        try:
            getattr(tl, method.name)(adata, **direction, **given(arguments, "alpha"), **asked)
        except ValueError as error:
            if asked or use.is_main:
                raise
            logger.warning(Message("Skipped `{function}`. {why}", function=method.function, why=message_of(error)))
        main_keys += [method.name] if use.is_main else []
    return main_keys[0] if main_keys else "de"


def _test_gene_sets(adata: AnnData, arguments: Namespace, key: str) -> None:
    if arguments.gene_sets is not None:
        tl.enrich(adata, arguments.gene_sets, key=key, **given(arguments, "alpha", "gene_symbols"))
