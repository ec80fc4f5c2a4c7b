"""Genes' values in the samples of a study."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from natsort import natsorted

from ..._fit.stored import read_log_values, study_design
from ..._store.records import Study


class StudySamples:
    """The samples that show a study's change. `table` has the columns of `get.gene_values` but for the `value`."""

    def __init__(self, study: Study) -> None:
        alone = study_design(study)
        samples, are_ratios = study.samples.take(alone.rows), study.kind == "ratio"
        pairs = samples["block" if samples["donor"][0] < 0 else "donor"].clip(min=0)
        table = {
            "study": study.name,
            "sample": samples["sample"],
            "label": samples["label"],
            "is_case": (samples["cell"] == study.contrast.sides[0]) | are_ratios,
            "block": np.arange(len(samples)) if are_ratios else pairs,
        }
        # The slopes of one formula each belong to the samples of their own level.
        belongs = samples["level"] == study.contrast.level if study.kind == "slope" else np.ones(len(samples), bool)
        self.study, self._rows, self._belongs = study, alone.rows, belongs
        self._signs = alone.of_samples.effect if are_ratios else 1
        self.table = pd.DataFrame(table)[self._belongs]

    def values(self, genes: np.ndarray) -> np.ndarray:
        """Return genes × samples as log2, with dye swaps turned back."""
        return (read_log_values(self.study, genes, self._rows) * self._signs)[:, self._belongs]


def with_designs(table: pd.DataFrame, studies: Sequence[Study]) -> pd.DataFrame:
    """Add to samples their study's `kind`, `control` and `series`, and their label as a `number` and a rank."""
    designs = {study.name: (study.kind, study.contrast.control, study.contrast.level) for study in studies}
    table = table.join(pd.DataFrame(list(designs.values()), list(designs), ["kind", "control", "series"]), on="study")
    ranks = pd.Index(natsorted(table["label"].unique())).get_indexer(table["label"])
    return table.assign(number=pd.to_numeric(table["label"], errors="coerce"), label_rank=ranks)


def series_variable(table: pd.DataFrame, studies: Sequence[Study]) -> str | None:
    """Name the variable along which samples lie, if the studies are slopes or several numbers against one control."""
    conditions = {study.fit.condition for study in studies if study.fit is not None}
    if len(conditions) != 1 or not np.isfinite(table["number"]).all():
        return None
    has_steps = table["series"].nunique() < table["study"].nunique()
    is_course = (table["kind"] == "groups").all() and table["control"].nunique() == 1 and has_steps
    has_slopes = table["kind"].isin(["slope", "contrast"]).all() and table["label"].nunique() > 2
    return conditions.pop() if is_course or has_slopes or (table["kind"] == "slope").all() else None
