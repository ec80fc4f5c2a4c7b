"""From a plan to its design: the samples that are complete, and the model with all that it allows for."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._checks.errors import InputError
from .._checks.messages import listing
from .._scale.values import nonempty_samples
from .._store.dataset import Dataset, Samples
from .cohorts import with_cohorts
from .columns import complete_samples, nuisance_of
from .individuals import pseudobulk_repeats
from .model import FitModel, Nuisance
from .options import FitOptions
from .plans import FitPlan
from .variables import model_variables

# Takes the rows of `obs` that are left, and the plan with just those samples.
MakeModel = Callable[[pd.DataFrame, FitPlan], FitModel]


@dataclass(frozen=True)
class FitDesign:
    """All that is settled before the values are."""

    plan: FitPlan
    samples: Samples
    model: FitModel
    nuisance: Nuisance
    options: FitOptions
    """With the donor and the covariates that pseudobulks call for."""
    notes: list[str]
    make_model: MakeModel


def design_fit(dataset: Dataset, plan: FitPlan, options: FitOptions, make_model: MakeModel) -> FitDesign:
    """Leave out incomplete samples, build the model, and add blocks, covariates and the baselines of cohorts."""
    samples = Samples(dataset, plan.samples, options.layer, plan.label)
    needed = options.columns | ({plan.condition: "condition"} if plan.condition else {})
    if plan.labels is not None:
        del needed[plan.condition]
    # The levels of `study` are labels already.
    needed.pop(plan.level_column or "", None)
    obs, notes = model_variables(samples.obs, ({options.donor: "donor"} if options.donor else {}) | needed)
    complete, of_gaps = complete_samples(obs, needed, plan.label)
    samples, of_empty = nonempty_samples(samples if complete.all() else samples[complete])
    if len(samples) < len(obs):
        obs = obs[np.isin(plan.samples, samples.rows)]
    plan, notes = replace(plan, samples=samples.rows), [*plan.notes, *notes, *of_gaps, *of_empty]
    model = make_model(obs, plan)

    donor, parts = pseudobulk_repeats(samples, model.cells, options.donor or options.block)
    parts = [column for column in parts if column not in options.columns]
    if donor is not None and not model.fits_curves:
        options = replace(options, donor=options.donor or donor, covariates=[*options.covariates, *parts])
        if parts:
            notes.append(f"fitted all levels of {listing(parts)} together, as repeats of each {donor!r}")
    elif donor is not None and (donor != options.block or parts):
        raise InputError(
            "In {label}, a {donor!r} has several samples at one dose, and they are not replicates. Pass the cell type "
            "as {@groupby}; or pass {@block:{donor!r}}, with what else tells them apart as {@covariates}.",
            label=plan.label,
            donor=donor,
        )
    trusted = not options.adapts or options.formula is not None
    nuisance = nuisance_of(obs, model, options, plan.label)
    nuisance, of_cohorts = with_cohorts(nuisance, model, obs, plan, trusted=trusted)
    return FitDesign(plan, samples, model, nuisance, options, notes + of_cohorts, make_model)
