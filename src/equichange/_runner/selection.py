"""Choose the studies that a method compares, and hold them to what it needs."""

from collections.abc import Mapping, Sequence
from typing import Any

from anndata import AnnData

from .._checks.arguments import check_unique_genes
from .._checks.errors import InputError
from .._checks.messages import listing, logger, one_warning
from .._comparison.comparison import Comparison, by_group
from .._fit.stored import check_samples
from .._store.records import Study
from .._store.selection import select_studies
from .declaration import Method
from .registry import methods


def chosen_studies(
    adata: AnnData, method: Method, names: Sequence[str] | None, params: Mapping[str, Any]
) -> list[Study]:
    """Return the named studies, if they suit the method. `params` are its arguments, with `de_key` and `across`."""
    check_unique_genes(adata)
    studies = select_studies(adata, names, params["de_key"], params["across"])
    _check_number(method, list(dict.fromkeys(study.name for study in studies)), studies, params["across"])
    for study in studies:
        _check_table(method, study, params)
    return studies


def comparisons(
    adata: AnnData, method: Method, names: Sequence[str] | None, params: Mapping[str, Any]
) -> list[Comparison]:
    """Return a comparison for each group that has enough studies, with genes that enough of them tested."""
    studies, needs = chosen_studies(adata, method, names, params), method.needs
    chosen = {study.name for study in studies}
    needed = len(chosen) if needs.every_study else needs.min_studies
    found, problems = [], []
    for comparison in by_group(studies, params.get("independent")):
        where = "" if comparison.group is None else f" in {comparison.group!r}"
        if len(comparison.studies) < needed:
            problems.append(f"there is no DE result of {listing(sorted(chosen - set(comparison.names)))}{where}")
        elif not (comparison.tested(needs.columns).sum(axis=1) >= needed).any():
            problems.append(f"the studies have no tested genes in common{where}")
        else:
            found.append(comparison)
    if not found:
        raise ValueError(
            f"`{method.function}` has nothing to compare: {'; '.join(problems[:3])}. "
            "Check that the studies name their genes and groups alike."
        )
    for problem in problems:
        logger.warning("`%s` skips a group: %s.", method.function, problem)
    return found


def check_evidence(compared: Sequence[Comparison]) -> None:
    """Refuse samples that have changed since the fit, and warn of those that contradict `independent`."""
    # A study without groups is in every comparison.
    check_samples(list({id(study): study for comparison in compared for study in comparison.studies}.values()))
    with one_warning():
        for comparison in compared:
            comparison.dependence.warn_of_contradiction()


def _check_number(method: Method, chosen: list[str], studies: Sequence[Study], across: str) -> None:
    least, most = method.needs.min_studies, method.needs.max_studies
    if len(chosen) < least:
        wanted, fix = f"at least {least}", "Name more, or make them with `tl.de(study=...)`."
        if len(chosen) == 1 and len({study.group for study in studies}) > 1 and across == "studies":
            fix = 'To compare its groups, pass `across="groups"`.'
    elif most is not None and len(chosen) > most:
        wanted, fix = f"at most {most:,}", "Name two with `studies=`." if most == 2 else method.needs.if_too_many
    else:
        return
    wanted = "exactly two" if most == 2 else wanted
    raise ValueError(
        f"`{method.function}` compares {wanted} {across}, but got {len(chosen):,}: {listing(chosen)}. {fix}"
    )


def _check_table(method: Method, study: Study, params: Mapping[str, Any]) -> None:
    needs = method.needs
    if study.kind != "table":
        return
    if study.is_signature and (needs.samples or set(needs.columns) - {"log_fc"}):
        raise ValueError(
            f"`{method.function}` cannot use {study.label}, which is a signature without standard errors or p-values. "
            "Name the others with `studies=`. `get.similarity` compares signatures."
        )
    if lacking := [column for column in needs.columns if not study.table.count(column)]:
        raise InputError(
            "`{function}` needs {lacking}, which the table of {label} lacks. Export it if the tool can, or start "
            "from the samples.{instead}",
            function=method.function,
            lacking=listing(lacking),
            label=study.label,
            instead=f" {needs.if_lacking or _alternatives(study)}".rstrip(),
        )
    by_argument = isinstance(needs.unshrunken, str)
    if study.extras.get("shrunken") and (params[str(needs.unshrunken)] if by_argument else needs.unshrunken):
        raise ValueError(
            f"`{needs.unshrunken if by_argument else method.function}` relies on the sizes of the fold changes, and "
            f"those of {study.label} are shrunken, which makes unequal changes look alike. Export the results before "
            "`lfcShrink`, or compare directions alone with `tl.eci` or `tl.replicability`."
        )


def _alternatives(study: Study) -> str:
    """Name the first comparison that a table has the columns for."""
    for method in methods().values():
        if method.family == "compares studies" and all(map(study.table.count, method.needs.columns)):
            return f"`{method.function}` works without it."
    return ""
