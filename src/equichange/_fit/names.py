"""Decide whether a new study may take the place of its namesake."""

from collections.abc import Callable, Sequence

import pandas as pd
from anndata import AnnData

from .._store.records import Study


def name_guard(adata: AnnData, new: Sequence[Study]) -> Callable[[Study], None]:
    """Return a check that keeps a default name from replacing the study of another contrast."""

    def guard(old: Study) -> None:
        if not _is_refit(adata, old, [study for study in new if study.name == old.name]):
            raise ValueError(
                f"The name {old.name!r} is taken by a study of another contrast. Give the new one a `name`, store it "
                f"under another `key_added`, or remove the old one with `pp.drop_studies(adata, {old.name!r})`."
            )

    return guard


def _is_refit(adata: AnnData, old: Study, namesakes: Sequence[Study]) -> bool:
    """Whether the same comparison is being fitted again, perhaps with another model or without an outlier."""
    new = namesakes[0]
    if old.fit is None or new.fit is None or (old.kind, old.group is None) != (new.kind, new.group is None):
        return False
    same_labels = (old.contrast.case, old.contrast.control) == (new.contrast.case, new.contrast.control)
    if old.fit.condition != new.fit.condition or not same_labels:
        return False
    names = pd.concat([own.fit.samples["sample"] for own in namesakes if own.fit is not None])
    samples = old.fit.samples
    sides = [samples["cell"] == cell for cell in old.contrast.sides] if old.kind == "groups" else [samples["cell"] >= 0]
    present = [samples["sample"][side & (adata.obs_names.get_indexer(samples["sample"]) >= 0)] for side in sides]
    return all(side.empty or side.isin(names).any() for side in present)
