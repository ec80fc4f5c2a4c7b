"""Allow for the cohorts of a fit that pools several."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._checks.errors import UnfitStudyError
from .._checks.messages import listing
from .._numerics.model.linear import Basis, row_codes
from .._store.inputs import STUDY_COLUMN
from .columns import MAX_COVARIATE_COLUMNS, Built, label_codes
from .plans import Plan


def with_cohorts(built: Built, obs: pd.DataFrame, plan: Plan, *, trusted: bool) -> tuple[Built, list[str]]:
    """Give each level of `obs["study"]` a baseline of its own, unless the model has one or is `trusted` as it is."""
    if (
        STUDY_COLUMN not in obs
        or plan.condition == STUDY_COLUMN
        or not (cohorts := label_codes(obs[STUDY_COLUMN])).any()
    ):
        return built, []
    old, names = built.experiment, listing(obs[STUDY_COLUMN].unique(), 4)
    if old.blocks is not None and row_codes(old.blocks, cohorts).max() == old.blocks.max():
        return built, []
    if cohorts.max() > MAX_COVARIATE_COLUMNS:
        raise ValueError(f'The samples of {plan.label} come from many levels of `obs["study"]`. Pass `block="study"`.')
    new = old.with_columns(np.eye(cohorts.max() + 1)[cohorts, 1:], old.blocks)
    basis = Basis(new.regression)
    if basis.df[0] == Basis(old.regression).df[0] and not np.isnan(basis.unscaled_se).any():
        return built, []
    if trusted:
        return built, [f"pooled {names} in the model as it was given"]
    if basis.df[0] and not np.isnan(basis.unscaled_se).any():
        return replace(built, experiment=new), [f"pooled {names}, each with a baseline of its own"]
    # With `study=` on another column, the inputs of `pp.combine` may just be the cases and the controls.
    if all(contrast.level for contrast in plan.studies.values()):
        return built, []
    raise UnfitStudyError(
        f'In {plan.label}, the condition cannot be told from the cohorts in `obs["study"]` ({names}): they do not '
        "each have cases and controls. If they were measured together, rename that column."
    )
