"""Decide whether a new study may take the place of its namesake."""

from collections.abc import Sequence

from .._store.records import Study


def refuse_taken_name(old: Study, new: Sequence[Study]) -> None:
    """Keep a default name from replacing the study of another contrast."""
    if not _is_refit(old, [study for study in new if study.name == old.name]):
        raise ValueError(
            f"The name {old.name!r} is taken by a study of another contrast. Give the new one a `name`, store it "
            f"under another `key_added`, or remove the old one with `pp.drop_studies(adata, {old.name!r})`."
        )


def _is_refit(old: Study, namesakes: Sequence[Study]) -> bool:
    """Whether the same comparison is being fitted again, perhaps with another model or without an outlier."""
    new = namesakes[0]
    if old.fit is None or new.fit is None or (old.kind, old.group is None) != (new.kind, new.group is None):
        return False
    same_labels = (old.contrast.case, old.contrast.control) == (new.contrast.case, new.contrast.control)
    if old.fit.condition != new.fit.condition or not same_labels:
        return False
    names = {name for study in namesakes for name in study.samples["sample"]}
    samples = old.fit.samples
    sides = [samples["cell"] == cell for cell in old.contrast.sides] if old.kind == "groups" else [samples["cell"] >= 0]
    assert old.dataset is not None
    present = [set(samples["sample"][side]) & set(old.dataset.sample_names) for side in sides]
    return all(not side or side & names for side in present)
