"""Work out from the arguments of the dose tools which samples form each series, and build its design."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._checks.errors import InputError, Message, UnfitStudyError
from ..._checks.labels import clean_labels, obs_column
from ..._checks.messages import listing
from ..._fit.model import FitModel, Nuisance
from ..._fit.plans import FitPlan
from ..._fit.selection import selected_samples, split
from ..._fit.stored import design_columns
from ..._numerics.model.experiment import Experiment
from ..._numerics.model.linear import Basis
from ..._store.columns import Columns
from ..._store.dataset import Dataset
from ..._store.records import Contrast, Kind
from .stats.series import N_PARAMETERS, DoseDesign, Doses

# Time grows with the number of distinct doses, and the precision of a curve with their range.
MAX_DOSES, MAX_DOSE_RATIO = 1_000, 1e30
# The share of the genes that must follow a drift exactly.
_LEAST_DRIFTING, _WITHIN_ONE_SD = 0.6, 0.683


@dataclass(frozen=True)
class DoseRequest:
    """The arguments that say which samples form a series."""

    dose: str
    study: str | None
    control: Any
    groupby: str | None


class DoseModel(FitModel):
    """A broken line over the doses, which stands in for the curves while the samples are normalised and weighed."""

    fits_curves = True
    for_replication = Message("Add samples, or remove {@block} or some {@covariates}")

    def __init__(self, obs: pd.DataFrame, plan: FitPlan) -> None:
        self.dose, self.label = _numeric_doses(obs[plan.condition], np.ones(len(obs), bool)), plan.label
        _check_doses(self.dose, self.label, needs_control=plan.kind == "benchmark_dose")
        self.cells, self.labels = Doses.of(self.dose).of_sample, np.array([f"{dose:g}" for dose in self.dose], object)

    def design(self, nuisance: Nuisance) -> DoseDesign:
        """Describe the samples as the curves take them."""
        blocks = np.zeros(len(self.dose), int) if nuisance.blocks is None else nuisance.blocks
        return DoseDesign(self.dose, nuisance.columns, blocks)

    def experiment(self, nuisance: Nuisance) -> Experiment:
        """Compare each knot with the first."""
        design = self.design(nuisance)
        whole, from_first = design.experiment, slice(len(design.knots) - 1)
        assert whole.contrasts is not None
        return replace(whole, sides=whole.sides[from_first], contrasts=whole.contrasts[from_first])

    def confounded(self, nuisance: Nuisance) -> str:
        return "the dose" if self.lost_contrasts(nuisance).any() else ""

    def check_block(self, nuisance: Nuisance, block: str) -> None:
        if self.confounded(nuisance):
            raise UnfitStudyError(
                "In {label}, the block {block!r} is confounded with the dose, so their effects cannot be told apart. "
                "Each plate or batch needs controls of its own.",
                label=self.label,
                block=block,
            )

    def spare_df(self, nuisance: Nuisance) -> int:
        return self.design(nuisance).free_df - (N_PARAMETERS - 1)

    def shows_bad_samples(self, nuisance: Nuisance) -> bool:
        # Without replicates, a sample on a steep part of the curves would pass for a bad one.
        return self.design(nuisance).is_replicated or len(self.dose) >= 2 * (self.cells.max() + 1)

    def smallest_group(self, experiment: Experiment) -> float:
        return max(2, int(np.bincount(self.cells).min()))

    def is_drift(self, experiment: Experiment, log_fc: np.ndarray, se: np.ndarray, shifts: np.ndarray) -> bool:
        # A drift moves all genes by just as much, and responses differ in size. All doses together can tell which.
        coefficients = Basis(experiment.regression).standardised_coefficients()
        errors, sizes = (log_fc - shifts) / se, shifts / np.nanmedian(se, axis=0)
        direction = np.linalg.lstsq(coefficients @ coefficients.T, sizes)[0]
        along = errors[np.isfinite(errors).all(axis=1)] @ direction / np.sqrt(direction @ sizes)
        return bool(np.sum(np.abs(along) < 1) > _LEAST_DRIFTING * _WITHIN_ONE_SD * len(along))

    def offsets(self, experiment: Experiment, shifts: np.ndarray) -> np.ndarray:
        # The last columns are the knots, and the lowest dose stays as it is.
        return experiment.columns[:, -len(shifts) :] @ shifts

    def sample_columns(self, experiment: Experiment, nuisance: Nuisance) -> Columns:
        return design_columns(replace(experiment, columns=nuisance.columns)).assign(dose=self.dose, label=self.labels)


def plan_series(dataset: Dataset, kind: Kind, request: DoseRequest, mask_obs: Any) -> list[FitPlan]:
    """List a series per study and group. A single study is named after the dose column."""
    if not len(dataset.obs) or not len(dataset.genes):
        raise ValueError("`adata` has no samples or no genes. Curves need the expression at several doses.")
    dose, study, control = request.dose, request.study, request.control
    if request.groupby is not None and request.groupby in (study, dose):
        raise InputError(
            "{@groupby} must be another column than {@study} and {@dose}; got {groupby!r}.", groupby=request.groupby
        )
    column = clean_labels(obs_column(dataset.obs, dose, "dose"))
    levels = split(dataset, selected_samples(dataset, mask_obs), study, "study")
    doses = _numeric_doses(column, np.any(list(levels.values()), axis=0) & column.notna().to_numpy())
    if control is not None:
        if control not in levels or len(levels) < 2:
            known = Message("Give {@study} too.") if study is None else f"The labels are: {listing(levels)}."
            raise InputError(
                "{@control} must be one of several labels of {@study}; got {control!r}. {known}",
                control=control,
                known=known,
            )
        shared = levels.pop(control)
        if doses[shared].any():
            raise InputError(
                "The samples of the control {control!r} must have dose 0 in {@obs:{dose!r}}.",
                control=control,
                dose=dose,
            )
        levels = {level: members | shared for level, members in levels.items()}
    untreated = [level for level, members in levels.items() if not doses[members].any()]
    if untreated and len(untreated) < len(levels):
        level = untreated[0]
        raise InputError(
            "Study {level!r} has only dose 0, but a curve needs at least {least} distinct doses. If it is the control "
            "of the other studies, pass {@control:{level!r}}; or leave it out with {@mask_obs}.",
            level=level,
            least=N_PARAMETERS,
        )
    plans = []
    for level, members in levels.items():
        studies = {dose if level is None else level: Contrast(level=level or "")}
        for group, chosen in split(dataset, members, request.groupby, "groupby").items():
            rows = np.flatnonzero(chosen)
            plans.append(FitPlan(kind, studies, group, rows, group is not None, dose, level_column=study))
    return plans


def _numeric_doses(column: pd.Series, used: np.ndarray) -> np.ndarray:
    where = Message("{@obs:{column!r}}", column=column.name)
    doses = pd.to_numeric(column.astype(str), errors="coerce").to_numpy(float)
    if (invalid := used & ~np.isfinite(doses)).any():
        raise InputError(
            "Doses must be numeric and finite, but {where} holds {names}. Write them as numbers in one unit, with a "
            "decimal point and without the unit's name, and the control as 0.",
            where=where,
            names=listing(column[invalid].unique(), 5),
        )
    if (negative := used & (doses < 0)).any():
        raise InputError(
            "Doses cannot be negative, but {where} holds {names}. If these are log doses, give the doses themselves, "
            "with 0 for the control.",
            where=where,
            names=listing(column[negative].unique(), 5),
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
            "A benchmark dose is measured from the control, but {label} has no control: no sample has dose 0. Give "
            "untreated samples dose 0, or if they have a label of their own in {@study}, pass that as {@control}.",
            label=label,
        )
    n_doses = len(Doses.of(dose).levels) if len(positive) else 1
    if n_doses < N_PARAMETERS:
        raise UnfitStudyError(
            "Too few doses: a curve needs at least {least} distinct doses, counting 0, but {label} has {n_doses}: "
            "{names}. Add doses, leave it out with {@mask_obs}, or compare the doses one by one with {@tl.de}.",
            least=N_PARAMETERS,
            label=label,
            n_doses=n_doses,
            names=listing(f"{level:g}" for level in np.unique(dose)),
        )
    if len(dose) <= N_PARAMETERS:
        raise UnfitStudyError(
            "A curve with four parameters passes through all {n_samples} samples of {label}, which leaves nothing to "
            "estimate the noise from. Add replicates or doses.",
            n_samples=len(dose),
            label=label,
        )
    if n_doses > MAX_DOSES:
        raise ValueError(
            f"There are {n_doses:,} distinct doses in {label}, and the limit is {MAX_DOSES:,}. Round them, for "
            "example to two significant digits."
        )
