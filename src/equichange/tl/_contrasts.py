"""Work out from the arguments of `tl.de` which samples form each study."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._labels import as_label, as_list, obs_column, obs_labels
from .._messages import listing, logger
from .._store.inputs import STUDY_COLUMN, cell_counts, is_combined
from .._store.studies import study_label


class UnfitStudyError(ValueError):
    """The samples of one study do not allow its comparison."""


@dataclass(frozen=True)
class Contrast:
    """The samples of one study."""

    name: str
    group: str | None
    samples: np.ndarray
    """Positions in `obs`."""
    effect: np.ndarray
    """The design's column of interest."""
    condition: str
    case: str
    control: str
    optional: bool
    """Whether it is one of many cell types, which is skipped when its samples do not suffice."""

    @property
    def label(self) -> str:
        return study_label(self.name, self.group)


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
        logger.warning("Leaving out %d samples without a label in `obs[%r]`.", n_unlabelled, column)
    return {
        labels.categories[code]: selected & (labels.codes == code)
        for code in np.unique(labels.codes[selected])
        if code >= 0
    }


def study_column(adata: AnnData, study: str | None) -> str | None:
    """Default to the column that `pp.combine` made."""
    return STUDY_COLUMN if study is None and is_combined(adata) else study


def study_name(name: str | None, default: str, levels: dict[Any, np.ndarray], n_cases: int = 1) -> str:
    """Return the name that the user gave, which can only name a single study, or else the default."""
    if name is None:
        return default
    if len(levels) > 1 or n_cases > 1:
        raise ValueError("`name` names one study, but this call makes several. Leave it out, or select one study.")
    return as_label(name)


def find_contrasts(
    adata: AnnData,
    condition: str,
    *,
    case: Any,
    control: Any,
    study: str | None,
    name: str | None,
    groupby: str | None,
    mask_obs: Any,
) -> list[Contrast]:
    """List a contrast per study and group."""
    selected = selected_samples(adata, mask_obs)
    labels = obs_labels(adata.obs, condition, "condition")
    cases = list(dict.fromkeys(map(as_label, as_list(case))))
    if not cases or len(as_list(control)) != 1 or as_label(as_list(control)[0]) in cases:
        raise ValueError("`control` must be one label, and `case` one or more other labels.")
    control = as_label(as_list(control)[0])
    _check_labels(
        labels[selected], [*cases, control], f"`obs[{condition!r}]`" + " within `mask_obs`" * (not selected.all())
    )

    study = study_column(adata, study)
    if groupby is not None and groupby in (study, condition):
        raise ValueError(f"`groupby` must be another column than `study` and `condition`; got {groupby!r}.")
    has_label = labels.isin([*cases, control])
    levels = split(adata, selected, study, "study")
    unused = study is None and STUDY_COLUMN in adata.obs and STUDY_COLUMN not in (condition, groupby)
    if unused and len(pooled := adata.obs[STUDY_COLUMN][selected & has_label].unique()) > 1:
        logger.warning('Fitting %s as one study. To compare them, pass `study="study"`.', listing(pooled))
    if absent := [level for level, members in levels.items() if not (members & has_label).any()]:
        logger.warning("Not fitting %s: no sample is labelled %s.", listing(absent), listing([*cases, control]))
        levels = {level: members for level, members in levels.items() if level not in absent}
    if len(cases) > 1 and len(levels) > 1:
        raise ValueError(
            f"Several cases and several studies ({listing(levels)}) cannot be combined in one call. "
            "Select one study with `mask_obs`, or give one `case`."
        )

    are_cell_types = study not in (None, STUDY_COLUMN) and not np.isnan(cell_counts(adata)[selected]).any()
    contrasts = []
    for level, members in levels.items():
        if level is not None and not are_cell_types:
            _check_labels(labels[members], [*cases, control], f"study {level!r}", "; or leave it out with `mask_obs`")
        for one_case in cases:
            own_name = study_name(name, one_case if level is None or len(cases) > 1 else level, levels, len(cases))
            for group, in_group in split(adata, members & labels.isin([one_case, control]), groupby, "groupby").items():
                effect = (labels[in_group] == one_case).astype(float)
                optional = are_cell_types or group is not None
                samples = np.flatnonzero(in_group)
                contrasts.append(Contrast(own_name, group, samples, effect, condition, one_case, control, optional))
    return contrasts


def check_group_sizes(contrast: Contrast) -> None:
    """Refuse a group without replicates."""
    for label, size in ((contrast.case, contrast.effect.sum()), (contrast.control, (1 - contrast.effect).sum())):
        if size < 2:
            raise UnfitStudyError(
                f"In {contrast.label}, {label!r} has {'only 1 sample' if size else 'no sample'}. "
                "Each group needs at least 2 replicates"
                + (
                    "; a lower `min_cells` in `pp.pseudobulk` keeps more."
                    if contrast.optional
                    else ": add samples, or leave the study out with `mask_obs`."
                )
            )


def _check_labels(present: pd.Categorical, wanted: list[str], where: str, other_fix: str = "") -> None:
    existing = present.remove_unused_categories().categories
    if missing := [label for label in wanted if label not in existing]:
        raise ValueError(
            f"There is no label {listing(missing)} in {where}. Use its labels: {listing(existing, 30)}{other_fix}."
        )
