"""The models of `tl.de`: groups, slopes, and contrasts of labels or of the coefficients of a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._checks.errors import InputError, Message, UnfitStudyError
from .._checks.labels import as_label, obs_labels
from .._checks.messages import listing
from .._numerics.arrays import row_codes
from .._numerics.model.experiment import Experiment
from .._numerics.model.linear import Design, Levels
from .._store.columns import Columns
from .._store.records import study_label
from .columns import MAX_CROSSED_LEVELS
from .formulas import MAX_COLUMNS, Formula, ModelMatrix
from .model import FitModel, Nuisance
from .plans import FitPlan
from .variables import MANY_LEVELS


@dataclass
class ContrastModel(FitModel):
    """A contrast for each study of a plan."""

    plan: FitPlan
    tested: Experiment
    """Without blocks and covariates."""
    labels: np.ndarray
    levels: np.ndarray | str = ""
    """For slopes, each sample's label in `study`."""
    absent: Sequence[str] = ()
    """The levels of a formula's tested factors that only other fits of the call have."""
    has_slope: bool = False

    def __post_init__(self) -> None:
        self.cells = self.tested.cells

    def experiment(self, nuisance: Nuisance) -> Experiment:
        blocks = self.tested.blocks if nuisance.blocks is None else nuisance.blocks
        return self.tested.with_columns(nuisance.columns, blocks)

    def confounded(self, nuisance: Nuisance, single: str = "the condition") -> str:
        if not (lost := self.lost_contrasts(nuisance)).any():
            return ""
        return single if len(lost) == 1 else listing(np.array(list(self.plan.studies))[lost], 5)

    def check_block(self, nuisance: Nuisance, block: str) -> None:
        assert nuisance.blocks is not None
        label = self.plan.label
        if self.tested.contrasts is None and min(nuisance.blocks.max(), self.cells.max()) >= MAX_CROSSED_LEVELS:
            raise InputError(
                "In {label}, there are more than {limit} levels of both {block!r} and the condition. Fit them in "
                "parts, with {@mask_obs}.",
                label=label,
                limit=MAX_CROSSED_LEVELS,
                block=block,
            )
        if (lost := self.lost_contrasts(nuisance)).all():
            raise UnfitStudyError(
                "In {label}, what is tested does not vary within any level of {block!r}, so the block is confounded "
                "with it. The samples are not paired: pass {@donor:{block!r}} instead.",
                label=label,
                block=block,
            )
        if lost.any():
            raise UnfitStudyError(
                "In {label}, {value} cannot be told from their levels of {block!r}, which have no control. Leave those "
                "levels out with {@mask_obs}.",
                label=label,
                value=self.confounded(nuisance),
                block=block,
            )

    def smallest_group(self, experiment: Experiment) -> float:
        if self.plan.kind == "groups":
            return float(np.bincount(self.cells).min())
        return super().smallest_group(experiment)

    def sample_columns(self, experiment: Experiment, nuisance: Nuisance) -> Columns:
        return super().sample_columns(experiment, nuisance).assign(level=self.levels)


def contrast_model(obs: pd.DataFrame, plan: FitPlan, formula: Formula | None) -> ContrastModel:
    """Build the model of the plan's samples, whose rows `obs` holds."""
    if plan.kind == "groups":
        model = _of_groups(obs, plan, formula)
    elif plan.kind == "slope":
        model = _of_slopes(obs, plan, formula)
    elif plan.labels is not None:
        model = _of_label_contrasts(obs, plan, formula)
    else:
        assert formula is not None
        model = _of_coefficients(obs, plan, formula)
    if lost := model.confounded(Nuisance(np.zeros((len(obs), 0))), "the effect"):
        cause = "it does not vary"
        if model.absent:
            cause = f"no sample there is labelled {listing(model.absent, 5)}"
        elif formula is not None:
            cause = "the formula's terms are confounded, or a combination of them has no samples"
            cause += ". Text is a factor, also for dates"
        raise UnfitStudyError(
            "In {label}, {lost} cannot be estimated: {cause}.", label=plan.label, lost=lost, cause=cause
        )
    return model


def _levels(obs: pd.DataFrame, plan: FitPlan) -> np.ndarray:
    """Return each sample's label in `study`. In a fit of one level, that is the level of its contrasts."""
    if plan.level_column is None:
        return np.full(len(obs), next(iter(plan.studies.values())).level, object)
    return np.asarray(obs_labels(obs, plan.level_column, "study"), object)


def _of_groups(obs: pd.DataFrame, plan: FitPlan, formula: Formula | None) -> ContrastModel:
    assert plan.labels is not None
    labels, levels = plan.labels.to_numpy()[plan.samples], _levels(obs, plan)
    sides = [(study.level, label) for study in plan.studies.values() for label in (study.control, study.case)]
    # The control comes first, so that the tested column marks the cases.
    codes = {cell: code for code, cell in enumerate(dict.fromkeys([*sides, *zip(levels, labels, strict=True)]))}
    cells = np.array([codes[cell] for cell in zip(levels, labels, strict=True)], int)
    sizes = np.bincount(cells, minlength=len(codes))
    for cell in reversed(sides):
        if (size := sizes[codes[cell]]) < (2 if plan.replicated else 1):
            fix = Message(
                "; a lower {@min_cells} in {@pp.pseudobulk} keeps more"
                if plan.optional
                else ": add samples, leave it out with {@mask_obs}, or drop {@case} to fit all labels at once"
            )
            raise UnfitStudyError(
                "In {label}, {value!r} has {other_value}. Each group needs at least 2 replicates{fix}.",
                label=plan.label,
                value=cell[1],
                other_value="only 1 sample" if size else "no sample",
                fix=fix,
            )
    pairs = np.array([codes[cell] for cell in sides]).reshape(-1, 2)[:, ::-1]
    if formula is None:
        return ContrastModel(plan, Experiment(np.zeros((len(obs), 0)), np.zeros(len(obs), int), cells, pairs), labels)
    weights = [{study.case: 1.0, study.control: -1.0} for study in plan.studies.values()]
    return _of_labels_in_formula(obs, plan, formula, weights, cells, pairs)


def _of_label_contrasts(obs: pd.DataFrame, plan: FitPlan, formula: Formula | None) -> ContrastModel:
    assert plan.labels is not None
    labels, levels = plan.labels.to_numpy()[plan.samples], _levels(obs, plan)
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(zip(levels, labels, strict=True)))}
    cells = np.array([codes[cell] for cell in zip(levels, labels, strict=True)], int)
    if formula is None and len(codes) > MAX_COLUMNS:
        raise InputError(
            "In {label}, a {@contrast} can be fitted among at most {limit} labels. Select those that it needs with "
            "{@mask_obs}, or name the {@control} instead.",
            label=plan.label,
            limit=MAX_COLUMNS,
        )
    weights = [of_study for of_study in plan.coefficients if not isinstance(of_study, str)]
    on_cells = np.zeros((len(weights), len(codes)))
    for row, (name, study), of_study in zip(on_cells, plan.studies.items(), weights, strict=True):
        if lacking := [label for label in of_study if (study.level, label) not in codes]:
            raise UnfitStudyError(
                "In {label}, no sample labelled {names} has all that the model needs, so the contrast cannot be "
                "estimated. Fill in their values, or fit without the column that they lack.",
                label=study_label(name, plan.group),
                names=listing(lacking),
            )
        row[[codes[study.level, label] for label in of_study]] = list(of_study.values())
    # A plain difference has cases and controls, like a study of two groups.
    is_difference = (np.count_nonzero(on_cells, axis=1) == 2) & (on_cells.max(axis=1) == 1)
    pairs = np.where(is_difference[:, None], np.column_stack([on_cells.argmax(axis=1), on_cells.argmin(axis=1)]), -1)
    if formula is not None:
        return _of_labels_in_formula(obs, plan, formula, weights, cells, pairs)
    # The weights add up to 0, so the first label can be the baseline.
    experiment = Experiment(Levels(cells).indicators[:, 1:], np.zeros(len(obs), int), cells, pairs, on_cells[:, 1:])
    return ContrastModel(plan, experiment, labels)


def _of_labels_in_formula(
    obs: pd.DataFrame,
    plan: FitPlan,
    formula: Formula,
    weights: Sequence[Mapping[str, float]],
    cells: np.ndarray,
    pairs: np.ndarray,
) -> ContrastModel:
    """Test for each study a weighted sum of what the formula predicts for the labels."""
    assert plan.labels is not None
    labels, levels = plan.labels.to_numpy()[plan.samples], _levels(obs, plan)
    # Pooled labels all take the value of their first sample.
    first = pd.Series(np.arange(len(obs))).groupby(labels).transform("first").to_numpy()
    condition = obs[plan.condition].iloc[first].set_axis(obs.index)
    matrix = _matrix(
        obs.assign(**{plan.condition: condition}), plan, formula, factor=not formula.transforms(plan.condition)
    )
    values = dict(zip(labels, matrix.data[plan.condition], strict=True))
    columns = {label: matrix.with_value(plan.condition, values[label]) for label in set().union(*weights)}
    contrasts = [
        np.sum([weight * columns[label][levels == study.level] for label, weight in of_study.items()], axis=0)
        for study, of_study in zip(plan.studies.values(), weights, strict=True)
    ]
    experiment = Experiment(matrix.columns, None, cells, pairs, _averaged(contrasts, plan))
    has_slope = matrix.data[plan.condition].dtype.kind == "f" and formula.role(plan.condition) != "factor"
    return ContrastModel(plan, experiment, labels, has_slope=has_slope)


def _of_slopes(obs: pd.DataFrame, plan: FitPlan, formula: Formula | None) -> ContrastModel:
    x, levels = obs[plan.condition].to_numpy(float), _levels(obs, plan)
    labels, cells = np.array([as_label(value) for value in x], object), row_codes(pd.factorize(levels)[0], x)
    if formula is None:
        design = Design(x - x.mean(), np.zeros((len(x), 0)), np.zeros(len(x), int))
        return ContrastModel(plan, Experiment.of(design, cells), labels, levels, has_slope=True)
    if formula.transforms(plan.condition):
        raise InputError(
            "The formula transforms {condition!r}, so there is no single slope. Compare two of its values with {@case} "
            "and {@control}, or test a coefficient with {@contrast}.",
            condition=plan.condition,
        )
    matrix = _matrix(obs, plan, formula, factor=False)
    step = matrix.with_value(plan.condition, 1.0) - matrix.with_value(plan.condition, 0.0)
    contrasts = _averaged([step[levels == study.level] for study in plan.studies.values()], plan)
    experiment = Experiment(matrix.columns, None, cells, np.full((len(contrasts), 2), -1), contrasts)
    return ContrastModel(plan, experiment, labels, levels, has_slope=True)


def _of_coefficients(obs: pd.DataFrame, plan: FitPlan, formula: Formula) -> ContrastModel:
    matrix = ModelMatrix(formula, obs, plan.label, plan.factor_levels)
    contrasts = np.array([matrix.contrast(weights, optional=plan.optional) for weights in plan.coefficients])

    def joined(columns: list[str]) -> np.ndarray:
        return np.array([", ".join(map(as_label, row)) for row in obs[columns].to_numpy(object)], object)

    tested = matrix.tested_variables(contrasts)
    cells = pd.factorize(joined(tested), sort=True)[0]
    # A measurement such as age would give every sample a label of its own.
    few_values = [
        column for column in tested if obs[column].dtype.kind not in "iuf" or obs[column].nunique() <= MANY_LEVELS
    ]
    labels = joined(few_values or tested[:1])
    experiment = Experiment(matrix.columns, None, cells, np.full((len(contrasts), 2), -1), contrasts)
    has_slope = any(obs[column].dtype.kind in "iuf" and obs[column].nunique() > 2 for column in tested)
    return ContrastModel(plan, experiment, labels, absent=matrix.absent, has_slope=has_slope)


def _matrix(obs: pd.DataFrame, plan: FitPlan, formula: Formula, *, factor: bool) -> ModelMatrix:
    """Build a formula in which labels are factors, even if they are numbers."""
    if plan.condition not in formula.variables:
        raise ValueError(f"The formula {formula.text!r} lacks the condition {plan.condition!r}. Add it.")
    both = {plan.condition, plan.level_column}
    if (
        plan.level_column is not None
        and len(plan.studies) > 1
        and not any(both <= formula.variables_of(term) for term in formula.parsed)
    ):
        raise InputError(
            "The formula gives every level of {level_column!r} the same effect of {condition!r}. Add their "
            'interaction, "{level_column} * {condition}", or for one study of all samples, leave out {@study} and test '
            "the coefficient with {@contrast}.",
            level_column=plan.level_column,
            condition=plan.condition,
        )
    factors = [plan.condition] if factor else []
    if plan.level_column is not None and not formula.transforms(plan.level_column):
        factors.append(plan.level_column)
    numeric = [column for column in factors if obs[column].dtype.kind in "iufb"]
    return ModelMatrix(formula, obs.astype(dict.fromkeys(numeric, "category")), plan.label)


def _averaged(differences: list[np.ndarray], plan: FitPlan) -> np.ndarray:
    """Average over each study's samples how their columns would change."""
    if empty := [name for name, rows in zip(plan.studies, differences, strict=True) if not len(rows)]:
        raise UnfitStudyError(
            "In {label}, {names} has no sample. Leave it out with {@mask_obs}.", label=plan.label, names=listing(empty)
        )
    return np.array([rows.mean(axis=0) for rows in differences]).round(12)
