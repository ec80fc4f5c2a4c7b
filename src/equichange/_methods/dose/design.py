"""Work out from the arguments of the dose tools which samples form each series, and build its design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_choice
from ..._checks.errors import UnfitStudyError
from ..._checks.labels import as_label, as_list, obs_column
from ..._checks.messages import listing
from ..._fit.columns import MAX_COVARIATE_COLUMNS, complete_samples, covariate_columns, label_codes
from ..._fit.individuals import pseudobulk_repeats
from ..._fit.plans import Plan
from ..._fit.selection import selected_samples, split, study_column
from ..._numerics.model.linear import Basis
from ..._store.records import Contrast, Kind
from .stats.series import N_PARAMETERS, DoseDesign, Doses

# Time grows with the number of distinct doses, and the precision of a curve with their range.
MAX_DOSES, MAX_DOSE_RATIO = 1_000, 1e30


@dataclass(frozen=True)
class DoseRequest:
    """The arguments that both dose tools take."""

    dose: str
    study: str | None
    control: Any
    groupby: str | None
    block: str | None
    covariates: Sequence[str]
    scale: Literal["auto", "counts", "log"]
    log_base: float | None
    layer: str | None

    def checked(self, adata: AnnData) -> "DoseRequest":
        """Refuse what means nothing, and spell out the rest."""
        check_choice("scale", self.scale, ("auto", "counts", "log"))
        if self.log_base is not None:
            check_between("log_base", self.log_base, 1, np.inf)
        control = None if self.control is None else as_label(self.control)
        covariates = list(dict.fromkeys(as_list(self.covariates)))
        return replace(self, study=study_column(adata, self.study), control=control, covariates=covariates)


def plan_series(adata: AnnData, kind: Kind, request: DoseRequest, mask_obs: Any) -> list[Plan]:
    """List a series per study and group. A single study is named after the dose column."""
    if not adata.n_obs or not adata.n_vars:
        raise ValueError("`adata` has no samples or no genes. Curves need the expression at several doses.")
    dose, study, control = request.dose, request.study, request.control
    if request.groupby is not None and request.groupby in (study, dose):
        raise ValueError(f"`groupby` must be another column than `study` and `dose`; got {request.groupby!r}.")
    column = obs_column(adata.obs, dose, "dose")
    levels = split(adata, selected_samples(adata, mask_obs), study, "study")
    doses = _numeric_doses(column, np.any(list(levels.values()), axis=0))
    if control is not None:
        if control not in levels or len(levels) < 2:
            known = "Give `study` too." if study is None else f"The labels are: {listing(levels)}."
            raise ValueError(f"`control` must be one of several labels of `study`; got {control!r}. {known}")
        shared = levels.pop(control)
        if doses[shared].any():
            raise ValueError(f"The samples of the control {control!r} must have dose 0 in `obs[{dose!r}]`.")
        levels = {level: members | shared for level, members in levels.items()}
    untreated = [level for level, members in levels.items() if not doses[members].any()]
    if untreated and len(untreated) < len(levels):
        raise ValueError(
            f"Study {untreated[0]!r} has only dose 0, but a curve needs at least {N_PARAMETERS} distinct doses. If it "
            f"is the control of the other studies, pass `control={untreated[0]!r}`; or leave it out with `mask_obs`."
        )
    return [
        Plan(kind, {dose if level is None else level: Contrast()}, group, np.flatnonzero(own), group is not None, dose)
        for level, members in levels.items()
        for group, own in split(adata, members, request.groupby, "groupby").items()
    ]


def design_series(adata: AnnData, plan: Plan, request: DoseRequest) -> tuple[np.ndarray, DoseDesign, list[str]]:
    """Return the samples that have all their covariates, their design, and notes on the others."""
    block, label = request.block, plan.label
    needed = [(column, "covariates") for column in request.covariates] + ([] if block is None else [(block, "block")])
    complete, notes = complete_samples(adata.obs.iloc[plan.samples], needed, label)
    obs = adata.obs.iloc[plan.samples[complete]]
    dose = _numeric_doses(obs[request.dose], np.ones(len(obs), bool))
    _check_doses(dose, label, needs_control=plan.kind == "benchmark_dose")

    design = DoseDesign.of(dose)
    donor, parts = pseudobulk_repeats(adata, obs, design.doses.of_sample, block, label)
    if donor is not None and (donor != block or set(parts) - set(request.covariates)):
        raise ValueError(
            f"In {label}, a {donor!r} has several samples at one dose, and they are not replicates. Pass the cell "
            f"type as `groupby`; or pass `block={donor!r}`, with what else tells them apart as `covariates`."
        )
    if block is not None:
        design = DoseDesign(dose, design.covariates, label_codes(obs[block]))
        _check_model(design, label, f"the block {block!r}", "Each plate or batch needs controls of its own")
    for covariate in request.covariates:
        columns = covariate_columns(obs[covariate], label, MAX_COVARIATE_COLUMNS - design.covariates.shape[1])
        design = DoseDesign(dose, np.hstack([design.covariates, columns]), design.blocks)
        _check_model(design, label, f"the covariate {covariate!r}", "Remove it from `covariates`")
    return plan.samples[complete], design, notes


def _numeric_doses(column: pd.Series, used: np.ndarray) -> np.ndarray:
    where = f"`obs[{column.name!r}]`"
    if (missing := used & column.isna().to_numpy()).any():
        raise ValueError(
            f"The dose in {where} is missing for {listing(column.index[missing], 4)}. Give untreated samples "
            "dose 0, or leave samples out with `mask_obs`."
        )
    doses = pd.to_numeric(column.astype(str), errors="coerce").to_numpy(float)
    if (invalid := used & ~np.isfinite(doses)).any():
        raise ValueError(
            f"Doses must be numeric and finite, but {where} holds {listing(column[invalid].unique(), 5)}. Write them "
            "as numbers in one unit, with a decimal point and without the unit's name, and the control as 0."
        )
    if (negative := used & (doses < 0)).any():
        raise ValueError(
            f"Doses cannot be negative, but {where} holds {listing(column[negative].unique(), 5)}. If these are log "
            "doses, give the doses themselves, with 0 for the control."
        )
    return doses


def _check_doses(dose: np.ndarray, label: str, *, needs_control: bool) -> None:
    positive = dose[dose > 0]
    if len(positive) and positive.max() / MAX_DOSE_RATIO > positive.min():
        raise ValueError(
            f"The doses of {label} run from {positive.min():.3g} to {positive.max():.3g}, more than "
            f"{MAX_DOSE_RATIO:.0e}-fold. If the lowest stands for the control, write it as 0."
        )
    if needs_control and dose.all():
        raise UnfitStudyError(
            f"A benchmark dose is measured from the control, but {label} has no control: no sample has dose 0. Give "
            "untreated samples dose 0, or if they have a label of their own in `study`, pass that as `control`."
        )
    n_doses = len(Doses.of(dose).levels) if len(positive) else 1
    if n_doses < N_PARAMETERS:
        raise UnfitStudyError(
            f"Too few doses: a curve needs at least {N_PARAMETERS} distinct doses, counting 0, but {label} has "
            f"{n_doses}: {listing(f'{own:g}' for own in np.unique(dose))}. Add doses, leave it out with `mask_obs`, "
            "or compare the doses one by one with `tl.de`."
        )
    if len(dose) <= N_PARAMETERS:
        raise UnfitStudyError(
            f"A curve with four parameters passes through all {len(dose)} samples of {label}, which leaves nothing "
            "to estimate the noise from. Add replicates or doses."
        )
    if n_doses > MAX_DOSES:
        raise ValueError(
            f"There are {n_doses:,} distinct doses in {label}, and the limit is {MAX_DOSES:,}. Round them, for "
            "example to two significant digits."
        )


def _check_model(design: DoseDesign, label: str, added: str, fix: str) -> None:
    if np.isnan(Basis(design.experiment.regression).unscaled_se[0, : len(design.pairs)]).any():
        raise UnfitStudyError(
            f"In {label}, {added} is confounded with the dose, so their effects cannot be told apart. {fix}."
        )
    if design.free_df < N_PARAMETERS:
        raise UnfitStudyError(
            f"In {label}, the {len(design.dose)} samples leave no replication once {added} and a curve are fitted. "
            "Add samples, or leave it out."
        )
