"""The studies that are compared with each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from .._dependence.policy import Dependence
from .._store.records import Study
from .._store.results import Result
from .._store.selection import select_studies


@dataclass(frozen=True)
class Comparison:
    """The studies of one group, in the order that the user gave."""

    group: str | None
    studies: list[Study]
    independent: bool | None = None

    @property
    def genes(self) -> pd.Index:
        return self.studies[0].genes

    @property
    def names(self) -> np.ndarray:
        return np.array([study.name for study in self.studies], object)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence(self.studies, self.independent)

    def by_name(self) -> "Comparison":
        """Sort the studies by their names, so that swapping them draws the same resamples."""
        ordered = sorted(self.studies, key=lambda study: study.name)
        return self if [study.name for study in ordered] == list(self.names) else replace(self, studies=ordered)

    def column(self, name: str) -> np.ndarray:
        """Return one column of the DE tables as genes × studies."""
        return np.stack([study.table[name] for study in self.studies], axis=1)

    def tested(self, columns: Sequence[str]) -> np.ndarray:
        """Return genes × studies: whether the study has all these columns for the gene."""
        return np.all([[~np.isnan(study.table[name]) for study in self.studies] for name in columns], axis=0).T


def by_group(studies: Sequence[Study], independent: bool | None = None) -> list[Comparison]:
    """Sort studies into their groups. A study without groups takes part in every group."""
    groups: list[str | None] = list(dict.fromkeys(s.group for s in studies if s.group is not None)) or [None]
    return [
        Comparison(group, [study for study in studies if study.group in (group, None)], independent) for group in groups
    ]


def source_comparisons(adata: AnnData, result: Result) -> list[Comparison]:
    """Return the studies that a result compared, in its groups."""
    params, table = result.params, result.tables["table"]
    studies = select_studies(adata, params["studies"], params["de_key"], params["across"])
    studies = [study for study in studies if study.fingerprint in result.fingerprints]
    if "group" not in table:
        return [Comparison(None, studies, params.get("independent"))]
    groups = set(table["group"].unique())
    return [comparison for comparison in by_group(studies, params.get("independent")) if comparison.group in groups]
