"""Allow for the cohorts of a fit that pools several."""

import numpy as np
import pandas as pd

from .._checks.errors import InputError, UnfitStudyError
from .._checks.messages import listing
from .._numerics.arrays import row_codes
from .._store.inputs import STUDY_COLUMN
from .columns import MAX_COVARIATE_COLUMNS, label_codes
from .model import FitModel, Nuisance
from .plans import FitPlan


def with_cohorts(
    nuisance: Nuisance, model: FitModel, obs: pd.DataFrame, plan: FitPlan, *, trusted: bool
) -> tuple[Nuisance, list[str]]:
    """Give each level of `obs["study"]` a baseline of its own, unless the model has one or is `trusted` as it is."""
    if STUDY_COLUMN not in obs or STUDY_COLUMN in (plan.condition, plan.level_column) or not model.has_baseline:
        return nuisance, []
    cohorts, blocks, names = label_codes(obs[STUDY_COLUMN]), nuisance.blocks, listing(obs[STUDY_COLUMN].unique(), 4)
    if not cohorts.any() or (blocks is not None and row_codes(blocks, cohorts).max() == blocks.max()):
        return nuisance, []
    if cohorts.max() > MAX_COVARIATE_COLUMNS:
        raise InputError(
            'The samples of {label} come from many levels of {@obs:"study"}. Pass {@block:"study"}.', label=plan.label
        )
    pooled = nuisance.with_columns(np.eye(cohorts.max() + 1)[cohorts, 1:])
    spare_df, is_confounded = model.spare_df(pooled), model.lost_contrasts(pooled).any()
    if spare_df == model.spare_df(nuisance) and not is_confounded:
        return nuisance, []
    if trusted:
        return nuisance, [f"pooled {names} in the model as it was given"]
    if spare_df > 0 and not is_confounded:
        return pooled, [f"pooled {names}, each with a baseline of its own"]
    # With `study=` on another column, the inputs of `pp.combine` may just be the cases and the controls.
    if all(contrast.level for contrast in plan.studies.values()):
        return nuisance, []
    raise UnfitStudyError(
        'In {label}, the condition cannot be told from the cohorts in {@obs:"study"} ({names}): they do not each have '
        "cases and controls. If they were measured together, rename that column.",
        label=plan.label,
        names=names,
    )
