"""Choose samples by `mask_obs`, and split them into studies and groups."""

from typing import Any

import numpy as np
import pandas as pd

from .._checks.errors import InputError, Message
from .._checks.labels import obs_column, obs_labels
from .._checks.messages import listing, logger
from .._store.dataset import Dataset
from .._store.inputs import STUDY_COLUMN


def selected_samples(dataset: Dataset, mask_obs: Any) -> np.ndarray:
    """Turn `mask_obs` into a boolean array."""
    if not len(dataset.obs):
        raise ValueError(
            "`adata` has no samples. Imported tables are studies already: go on with `tl.eci`, or for signatures with "
            "`get.similarity`. If a table's columns are samples, read it with `io.read_matrix` first."
        )
    if not dataset.sample_names.is_unique:
        raise ValueError("Sample names are not unique. Call `adata.obs_names_make_unique()`.")
    if not dataset.genes.is_unique:
        repeated = listing(dataset.genes[dataset.genes.duplicated()].unique(), 5)
        raise ValueError(
            f"Duplicate gene names: {repeated}. Call `adata.var_names_make_unique()`, or merge them with "
            '`pp.combine(..., duplicates="sum")` or `duplicates="max_mean"`.'
        )
    if mask_obs is None:
        return np.ones(len(dataset.obs), bool)
    if isinstance(mask_obs, str):
        mask_obs = obs_column(dataset.obs, mask_obs, "mask_obs")
    if isinstance(mask_obs, pd.Series) and mask_obs.index.isin(dataset.sample_names).all():
        mask_obs = mask_obs.reindex(dataset.sample_names)
    mask = np.asarray(mask_obs)
    if mask.dtype != bool or mask.shape != (len(dataset.obs),):
        raise InputError(
            "{@mask_obs} must hold True or False for each of the {n_samples} samples.", n_samples=len(dataset.obs)
        )
    if not mask.any():
        raise InputError("{@mask_obs} selects no sample. Check the condition that made it.")
    return mask


def split(dataset: Dataset, selected: np.ndarray, column: str | None, argument: str) -> dict[Any, np.ndarray]:
    """Split the selected samples by a column's labels; without a column, they all go under `None`."""
    if column is None:
        return {None: selected}
    labels = obs_labels(dataset.obs, column, argument)
    if (n_unlabelled := (selected & labels.isna()).sum()) == selected.sum():
        raise InputError("{@obs:{column!r}} is empty for the selected samples. Give them a label.", column=column)
    if n_unlabelled:
        warn_of_unlabelled(dataset, selected & labels.isna(), column)
    return {
        labels.categories[code]: selected & (labels.codes == code)
        for code in np.unique(labels.codes[selected])
        if code >= 0
    }


def warn_of_unlabelled(dataset: Dataset, samples: np.ndarray, column: str) -> None:
    """Name the samples that are left out for a missing label."""
    names = listing(dataset.sample_names[samples])
    template = "Leaving out {n_samples} samples without a label in {@obs:{column!r}}: {names}."
    logger.warning(Message(template, n_samples=samples.sum(), column=column, names=names))


def study_column(dataset: Dataset, study: str | None) -> str | None:
    """Default to the column that `pp.combine` made."""
    return STUDY_COLUMN if study is None and dataset.is_combined else study
