"""Choose the studies that a cross-study method compares."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from anndata import AnnData

from .._labels import as_label, as_list
from .._messages import listing, logger
from .studies import Study, has_studies, read_studies


@dataclass(frozen=True)
class Comparison:
    """The studies of one group, in the order that the user gave."""

    group: str | None
    studies: list[Study]

    def column(self, name: str) -> np.ndarray:
        """Return one column of the DE tables as genes × studies."""
        return np.column_stack([study.table[name] for study in self.studies])

    def tested(self, columns: Sequence[str]) -> np.ndarray:
        """Return genes × studies: whether the study has all these columns for the gene."""
        return np.column_stack([s.table[list(columns)].notna().all(axis=1) for s in self.studies])


def select_studies(adata: AnnData, names: Sequence[str] | str | None, de_key: str) -> list[Study]:
    """Return the named studies in all their groups, or all studies."""
    stored = read_studies(adata, de_key)
    # A resampled test has no part of the imported tables beside its fits, so they come with their own p-values.
    for fit_key in dict.fromkeys(study.extras["source"]["de_key"] for study in stored if "source" in study.extras):
        fits = read_studies(adata, fit_key) if has_studies(adata, fit_key) else []
        stored += [study for study in fits if study.record is None and all(study.name != own.name for own in stored)]
    if names is None:
        return stored
    known = list(dict.fromkeys(study.name for study in stored))
    wanted = [as_label(name) for name in as_list(names)]
    for name in wanted:
        if name not in known:
            is_group = any(study.group == name for study in stored)
            hint = " It is a group; to compare groups, give their column to `tl.de` as `study=`." * is_group
            raise ValueError(f"There is no study {name!r}.{hint} The studies are: {listing(known)}.")
        if wanted.count(name) > 1:
            raise ValueError(f"`studies` names {name!r} twice. A study cannot be compared with itself.")
    if not wanted:
        raise ValueError(f"`studies` is empty. The studies are: {listing(known)}.")
    return [study for name in wanted for study in stored if study.name == name]


def by_group(studies: Sequence[Study]) -> list[Comparison]:
    """Sort studies into their groups. A study without groups takes part in every group."""
    groups: list[str | None] = list(dict.fromkeys(s.group for s in studies if s.group is not None)) or [None]
    return [Comparison(group, [study for study in studies if study.group in (group, None)]) for group in groups]


def comparisons(
    adata: AnnData,
    names: Sequence[str] | None,
    de_key: str,
    *,
    method: str,
    columns: Sequence[str],
    exactly_two: bool = False,
    min_studies: int | None = None,
) -> list[Comparison]:
    """Return one comparison per group.

    A group needs `min_studies` studies (by default all), and genes that so many of them tested.
    """
    if not adata.var_names.is_unique:
        raise ValueError("Gene names are not unique. Call `adata.var_names_make_unique()`.")
    studies = select_studies(adata, names, de_key)
    chosen = list(dict.fromkeys(study.name for study in studies))
    if len(chosen) < (min_studies or 2) or (exactly_two and len(chosen) > 2):
        needs = "exactly two" if exactly_two else f"at least {min_studies or 2}"
        fix = (
            "Name two with `studies=`"
            if exactly_two and len(chosen) > 2
            else "Name more, or make them with `tl.de(study=...)`"
        )
        raise ValueError(f"`{method}` compares {needs} studies, but got {len(chosen)}: {listing(chosen)}. {fix}.")
    for study in studies:
        if lacking := [column for column in columns if study.record is None and study.table[column].isna().all()]:
            instead = "`tl.replicability` works without it" if lacking == ["se"] else "`tl.sdef` needs only p-values"
            if method == "tl.sdef":
                instead = "Or leave out `direction` and `rank_by`"
            raise ValueError(
                f"`{method}` needs {listing(lacking)}, which the table of {study.label} lacks. Export it if the tool "
                f"can, or fit the samples with `tl.de`. {instead}."
            )

    for first, second in combinations({study.name: study for study in studies}.values(), 2):
        if first.fingerprint == second.fingerprint:
            logger.warning(
                "The studies %r and %r have identical results. A study agrees with itself, so `%s` tells nothing here.",
                first.name,
                second.name,
                method,
            )

    needed = min_studies or len(chosen)
    found, problems = [], []
    for comparison in by_group(studies):
        where = "" if comparison.group is None else f" in {comparison.group!r}"
        if len(comparison.studies) < needed:
            absent = set(chosen) - {study.name for study in comparison.studies}
            problems.append(f"there is no DE result of {listing(sorted(absent))}{where}")
        elif not (comparison.tested(columns).sum(axis=1) >= needed).any():
            problems.append(f"the studies have no tested genes in common{where}")
        else:
            found.append(comparison)
    if not found:
        raise ValueError(
            f"`{method}` has nothing to compare: {'; '.join(problems[:3])}. "
            "Check that the studies name their genes and groups alike."
        )
    for problem in problems:
        logger.warning("`%s` skips a group: %s.", method, problem)
    return found
