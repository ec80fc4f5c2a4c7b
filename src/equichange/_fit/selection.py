"""Choose samples by `mask_obs`, and split them into studies and groups."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.labels import obs_column, obs_labels
from .._checks.messages import listing, logger
from .._store.inputs import STUDY_COLUMN, is_combined


def selected_samples(adata: AnnData, mask_obs: Any) -> np.ndarray:
    """Turn `mask_obs` into a boolean array."""
    if not adata.n_obs:
        raise ValueError("`adata` has no samples. Imported tables are studies already: go on with `tl.eci`.")
    if not adata.obs_names.is_unique:
        raise ValueError("Sample names are not unique. Call `adata.obs_names_make_unique()`.")
    if not adata.var_names.is_unique:
        repeated = listing(adata.var_names[adata.var_names.duplicated()].unique(), 5)
        raise ValueError(
            f"Duplicate gene names: {repeated}. Call `adata.var_names_make_unique()`, or merge them with "
            '`pp.combine(..., duplicates="sum")` or `duplicates="max_mean"`.'
        )
    if mask_obs is None:
        return np.ones(adata.n_obs, bool)
    if isinstance(mask_obs, str):
        mask_obs = obs_column(adata.obs, mask_obs, "mask_obs")
    if isinstance(mask_obs, pd.Series) and mask_obs.index.isin(adata.obs_names).all():
        mask_obs = mask_obs.reindex(adata.obs_names)
    mask = np.asarray(mask_obs)
    if mask.dtype != bool or mask.shape != (adata.n_obs,):
        raise ValueError(f"`mask_obs` must hold True or False for each of the {adata.n_obs} samples.")
    if not mask.any():
        raise ValueError("`mask_obs` selects no sample. Check the condition that made it.")
    return mask


def split(adata: AnnData, selected: np.ndarray, column: str | None, argument: str) -> dict[Any, np.ndarray]:
    """Split the selected samples by a column's labels; without a column, they all go under `None`."""
    if column is None:
        return {None: selected}
    labels = obs_labels(adata.obs, column, argument)
    if (n_unlabelled := (selected & labels.isna()).sum()) == selected.sum():
        raise ValueError(f"`obs[{column!r}]` is empty for the selected samples. Give them a label.")
    if n_unlabelled:
        warn_of_unlabelled(adata, selected & labels.isna(), column)
    return {
        labels.categories[code]: selected & (labels.codes == code)
        for code in np.unique(labels.codes[selected])
        if code >= 0
    }


def warn_of_unlabelled(adata: AnnData, samples: np.ndarray, column: str) -> None:
    """Name the samples that are left out for a missing label."""
    names = listing(adata.obs_names[samples])
    logger.warning("Leaving out %d samples without a label in `obs[%r]`: %s.", samples.sum(), column, names)


def study_column(adata: AnnData, study: str | None) -> str | None:
    """Default to the column that `pp.combine` made."""
    return STUDY_COLUMN if study is None and is_combined(adata) else study
