"""Choose the studies that a cross-study method compares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from .._checks.messages import listing, logger
from .._store.records import Study
from .._store.results import Result
from .._store.selection import select_studies


@dataclass(frozen=True)
class Comparison:
    """The studies of one group, in the order that the user gave."""

    group: str | None
    studies: list[Study]

    def column(self, name: str) -> np.ndarray:
        """Return one column of the DE tables as genes × studies."""
        return np.stack([study.table[name].to_numpy() for study in self.studies], axis=1)

    def tested(self, columns: Sequence[str]) -> np.ndarray:
        """Return genes × studies: whether the study has all these columns for the gene."""
        return np.all([[~np.isnan(own.table[name].to_numpy()) for own in self.studies] for name in columns], axis=0).T

    def refuse_shrunken(self, method: str) -> None:
        """Refuse tables whose fold changes were shrunk, for a method that relies on their sizes."""
        for study in self.studies:
            if study.extras.get("shrunken"):
                raise ValueError(
                    f"`{method}` relies on the sizes of the fold changes, and those of {study.label} are shrunken, "
                    "which makes unequal changes look alike. Export the results before `lfcShrink`, or compare "
                    "directions alone with `tl.eci` or `tl.replicability`."
                )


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
    across: str = "studies",
    exactly_two: bool = False,
    min_studies: int | None = None,
) -> list[Comparison]:
    """Return one comparison per group.

    A group needs `min_studies` studies (by default all), and genes that so many of them tested.
    """
    if not adata.var_names.is_unique:
        raise ValueError("Gene names are not unique. Call `adata.var_names_make_unique()`.")
    studies = select_studies(adata, names, de_key, across)
    chosen = list(dict.fromkeys(study.name for study in studies))
    if len(chosen) < (min_studies or 2) or (exactly_two and len(chosen) > 2):
        needs = "exactly two" if exactly_two else f"at least {min_studies or 2}"
        fix = (
            "Name two with `studies=`"
            if exactly_two and len(chosen) > 2
            else "Name more, or make them with `tl.de(study=...)`"
        )
        if len(chosen) == 1 and len({study.group for study in studies}) > 1 and across == "studies":
            fix = 'To compare its groups, pass `across="groups"`'
        raise ValueError(f"`{method}` compares {needs} {across}, but got {len(chosen)}: {listing(chosen)}. {fix}.")
    for study in studies:
        if lacking := [column for column in columns if study.fit is None and study.table[column].isna().all()]:
            instead = "`tl.replicability` works without it" if lacking == ["se"] else "`tl.sdef` needs only p-values"
            if method == "tl.sdef":
                instead = "Or leave out `direction` and `rank_by`"
            raise ValueError(
                f"`{method}` needs {listing(lacking)}, which the table of {study.label} lacks. Export it if the tool "
                f"can, or fit the samples with `tl.de`. {instead}."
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


def source_comparisons(adata: AnnData, result: Result) -> list[Comparison]:
    """Return the studies that a result compared, in its groups."""
    params, table = result.params, result.tables["table"]
    studies = select_studies(adata, params["studies"], params["de_key"], params["across"])
    studies = [study for study in studies if study.fingerprint in result.fingerprints]
    if "group" not in table:
        return [Comparison(None, studies)]
    groups = set(table["group"].unique())
    return [comparison for comparison in by_group(studies) if comparison.group in groups]
