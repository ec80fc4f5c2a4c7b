"""Build a fit's model from `obs`, and refuse one that cannot tell the effect from the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._checks.errors import UnfitStudyError
from .._checks.labels import as_label, obs_column, obs_labels
from .._checks.messages import listing, logger
from .._numerics.model.experiment import Experiment
from .._numerics.model.linear import Basis, Design, row_codes
from .._store.records import Contrast
from .formulas import Formula, ModelMatrix
from .plans import Plan

MAX_COVARIATE_COLUMNS = 100
# Of blocks and tested labels, the factor with more levels is free. The other may have so many.
MAX_CROSSED_LEVELS = 200
_MANY_LEVELS = 6


@dataclass(frozen=True)
class Built:
    """A plan's model."""

    experiment: Experiment
    contrasts: dict[str, Contrast]
    """The plan's, with their cells and weights."""
    labels: np.ndarray
    """What each sample is called in the tested column."""
    levels: np.ndarray | str = ""
    """For slopes, each sample's label in `study`."""


def complete_samples(obs: pd.DataFrame, columns: Sequence[tuple[str, str]], label: str) -> tuple[np.ndarray, list[str]]:
    """Return which samples have all the columns, each given with its argument, and a note for each column with gaps."""
    complete, notes = np.ones(len(obs), bool), []
    for column, argument in columns:
        values = obs_column(obs, column, argument)
        missing = (values.isna() | values.isin([np.inf, -np.inf])).to_numpy()
        if missing.all():
            raise UnfitStudyError(
                f"In {label}, {column!r} is missing for every sample. Fill it in, or fit this study without it, in a "
                "call of its own with `mask_obs`."
            )
        if missing.any():
            notes.append(f"left out {listing(obs.index[missing], 20)}, whose {column!r} is missing or infinite")
        complete &= ~missing
    return complete, notes


def build_experiment(
    obs: pd.DataFrame, plan: Plan, formula: Formula | None, block: str | None, covariates: Sequence[str]
) -> Built:
    """Build the model of the plan's samples, whose rows `obs` holds."""
    if plan.kind == "groups":
        built = _of_groups(obs, plan, formula)
    elif plan.kind == "slope":
        built = _of_slopes(obs, plan, formula)
    else:
        assert formula is not None
        built = _of_coefficients(obs, plan, formula)
    if lost := _confounded(built.experiment, plan):
        cause = "the formula's terms are confounded, or a combination of them has no samples"
        cause += ". Text is a factor, also for dates"
        raise UnfitStudyError(
            f"In {plan.label}, {lost} cannot be estimated: {cause if formula else 'it does not vary'}."
        )
    experiment = add_nuisance(built.experiment, obs, block, covariates, plan.label, list(plan.studies))
    contrasts = {}
    for number, (name, contrast) in enumerate(plan.studies.items()):
        weights = None if experiment.contrasts is None else tuple(experiment.contrasts[number])
        contrasts[name] = replace(contrast, sides=tuple(experiment.sides[number]), weights=weights)
    return replace(built, experiment=experiment, contrasts=contrasts)


def add_nuisance(
    experiment: Experiment,
    obs: pd.DataFrame,
    block: str | None,
    covariates: Sequence[str],
    label: str,
    names: list[str],
) -> Experiment:
    """Add blocks and covariates: numbers as they are, and labels as one column per level."""

    def confounded() -> str:
        lost = np.isnan(Basis(experiment.regression).unscaled_se[0])
        return "" if not lost.any() else "the condition" if len(names) == 1 else listing(np.array(names)[lost], 5)

    if block is not None:
        experiment = replace(experiment, blocks=label_codes(obs[block]))
        if experiment.contrasts is None and min(obs[block].nunique(), experiment.cells.max() + 1) > MAX_CROSSED_LEVELS:
            raise ValueError(
                f"In {label}, there are more than {MAX_CROSSED_LEVELS} levels of both {block!r} and the condition. "
                "Fit them in parts, with `mask_obs`."
            )
        if np.isnan(Basis(experiment.regression).unscaled_se).all():
            raise UnfitStudyError(
                f"In {label}, what is tested does not vary within any level of {block!r}, so the block is confounded "
                f"with it. The samples are not paired: pass `donor={block!r}` instead."
            )
        if lost := confounded():
            raise UnfitStudyError(
                f"In {label}, {lost} cannot be told from their levels of {block!r}, which have no control. Leave those "
                "levels out with `mask_obs`."
            )
    room = MAX_COVARIATE_COLUMNS
    for covariate in reversed(covariates):
        columns = covariate_columns(obs[covariate], label, room)
        experiment, room = experiment.with_columns(columns, experiment.blocks), room - columns.shape[1]
        if lost := confounded():
            raise UnfitStudyError(
                f"In {label}, the covariate {covariate!r} is confounded with {lost}, so their effects cannot be told "
                "apart. Remove it from `covariates`."
            )
    if not Basis(experiment.regression).df[0]:
        raise UnfitStudyError(
            f"In {label}, the {len(obs)} samples leave no replication once the model is fitted. Add samples, or "
            "remove `block`, some `covariates` or terms of the `formula`."
        )
    return experiment


def label_codes(values: pd.Series) -> np.ndarray:
    """Give equal labels equal codes, in the order in which they appear."""
    return pd.factorize(np.array([as_label(value) for value in values], object))[0]


def covariate_columns(values: pd.Series, label: str, room: int = MAX_COVARIATE_COLUMNS) -> np.ndarray:
    """Turn a complete column of `obs` into at most `room` columns of a model."""
    numeric, codes = pd.api.types.is_numeric_dtype(values), label_codes(values)
    if (1 if numeric else codes.max()) > room:
        raise ValueError(
            f"With {values.name!r}, the covariates of {label} need more than {MAX_COVARIATE_COLUMNS} columns. "
            "Pass a label with many levels as `block`, and store numbers as numbers."
        )
    if not numeric and codes.max() >= _MANY_LEVELS and pd.to_numeric(values.astype(str), errors="coerce").notna().all():
        logger.warning(
            "The covariate %r holds numbers as labels, so it is a factor with %d levels. For a slope, convert it with "
            "`.astype(float)`.",
            values.name,
            codes.max() + 1,
        )
    if not numeric or codes.max() == 0:
        return np.eye(codes.max() + 1)[codes, 1:]
    numbers = values.to_numpy(float)[:, None]
    return (numbers - numbers.mean()) / numbers.std()


def _confounded(experiment: Experiment, plan: Plan) -> str:
    lost = np.isnan(Basis(experiment.regression).unscaled_se[0])
    if len(lost) == 1:
        return "the effect" if lost[0] else ""
    return listing(np.array(list(plan.studies))[lost], 5) if lost.any() else ""


def _levels(obs: pd.DataFrame, plan: Plan) -> np.ndarray:
    """Return each sample's label in `study`. In a fit of one level, that is the level of its contrasts."""
    if plan.level_column is None:
        return np.full(len(obs), next(iter(plan.studies.values())).level, object)
    return np.asarray(obs_labels(obs, plan.level_column, "study"), object)


def _of_groups(obs: pd.DataFrame, plan: Plan, formula: Formula | None) -> Built:
    assert plan.labels is not None
    labels, levels = plan.labels.to_numpy()[plan.samples], _levels(obs, plan)
    sides = [(own.level, label) for own in plan.studies.values() for label in (own.control, own.case)]
    # The control comes first, so that the tested column marks the cases.
    codes = {cell: code for code, cell in enumerate(dict.fromkeys([*sides, *zip(levels, labels, strict=True)]))}
    cells = np.array([codes[cell] for cell in zip(levels, labels, strict=True)], int)
    sizes = np.bincount(cells, minlength=len(codes))
    for cell in reversed(sides):
        if (size := sizes[codes[cell]]) < (2 if plan.replicated else 1):
            fix = (
                "; a lower `min_cells` in `pp.pseudobulk` keeps more"
                if plan.optional
                else ": add samples, leave it out with `mask_obs`, or drop `case` to fit all labels at once"
            )
            raise UnfitStudyError(
                f"In {plan.label}, {cell[1]!r} has {'only 1 sample' if size else 'no sample'}. "
                f"Each group needs at least 2 replicates{fix}."
            )
    pairs = np.array([codes[cell] for cell in sides]).reshape(-1, 2)[:, ::-1]
    if formula is None:
        return Built(Experiment(np.zeros((len(obs), 0)), np.zeros(len(obs), int), cells, pairs), {}, labels)

    # Pooled labels all take the value of their first sample.
    first = pd.Series(np.arange(len(obs))).groupby(labels).transform("first").to_numpy()
    condition = obs[plan.condition].iloc[first].set_axis(obs.index)
    matrix = _matrix(
        obs.assign(**{plan.condition: condition}), plan, formula, factor=not formula.transforms(plan.condition)
    )
    values = dict(zip(labels, matrix.data[plan.condition], strict=True))
    columns = {label: matrix.with_value(plan.condition, values[label]) for label in {label for _, label in sides}}
    contrasts = [(columns[own.case] - columns[own.control])[levels == own.level] for own in plan.studies.values()]
    return Built(Experiment(matrix.columns, None, cells, pairs, _averaged(contrasts, plan)), {}, labels)


def _of_slopes(obs: pd.DataFrame, plan: Plan, formula: Formula | None) -> Built:
    x, levels = obs[plan.condition].to_numpy(float), _levels(obs, plan)
    labels, cells = np.array([as_label(value) for value in x], object), row_codes(pd.factorize(levels)[0], x)
    if formula is None:
        design = Design(x - x.mean(), np.zeros((len(x), 0)), np.zeros(len(x), int))
        return Built(Experiment.of(design, cells), {}, labels, levels)
    if formula.transforms(plan.condition):
        raise ValueError(
            f"The formula transforms {plan.condition!r}, so there is no single slope. Compare two of its values with "
            "`case` and `control`, or test a coefficient with `contrast`."
        )
    matrix = _matrix(obs, plan, formula, factor=False)
    step = matrix.with_value(plan.condition, 1.0) - matrix.with_value(plan.condition, 0.0)
    contrasts = _averaged([step[levels == own.level] for own in plan.studies.values()], plan)
    return Built(
        Experiment(matrix.columns, None, cells, np.full((len(contrasts), 2), -1), contrasts), {}, labels, levels
    )


def _of_coefficients(obs: pd.DataFrame, plan: Plan, formula: Formula) -> Built:
    matrix = ModelMatrix(formula, obs, plan.label)
    contrasts = np.array([matrix.contrast(own, optional=plan.optional) for own in plan.coefficients])

    def joined(columns: list[str]) -> np.ndarray:
        return np.array([", ".join(map(as_label, row)) for row in obs[columns].to_numpy(object)], object)

    tested = matrix.tested_variables(contrasts)
    cells = pd.factorize(joined(tested), sort=True)[0]
    # A measurement such as age would give every sample a label of its own.
    few_values = [
        column for column in tested if obs[column].dtype.kind not in "iuf" or obs[column].nunique() <= _MANY_LEVELS
    ]
    labels = joined(few_values or tested[:1])
    return Built(Experiment(matrix.columns, None, cells, np.full((len(contrasts), 2), -1), contrasts), {}, labels)


def _matrix(obs: pd.DataFrame, plan: Plan, formula: Formula, *, factor: bool) -> ModelMatrix:
    """Build a formula in which labels are factors, even if they are numbers."""
    if plan.condition not in formula.variables:
        raise ValueError(f"The formula {formula.text!r} lacks the condition {plan.condition!r}. Add it.")
    both = {plan.condition, plan.level_column}
    if (
        plan.level_column is not None
        and len(plan.studies) > 1
        and not any(both <= formula.variables_of(term) for term in formula.parsed)
    ):
        raise ValueError(
            f"The formula gives every level of {plan.level_column!r} the same effect of {plan.condition!r}. Add their "
            f'interaction, "{plan.level_column} * {plan.condition}", or for one study of all samples, leave out '
            "`study` and test the coefficient with `contrast`."
        )
    factors = [plan.condition] if factor else []
    if plan.level_column is not None and not formula.transforms(plan.level_column):
        factors.append(plan.level_column)
    numeric = [column for column in factors if obs[column].dtype.kind in "iufb"]
    return ModelMatrix(formula, obs.astype(dict.fromkeys(numeric, "category")), plan.label)


def _averaged(differences: list[np.ndarray], plan: Plan) -> np.ndarray:
    """Average over each study's samples how their columns would change."""
    if empty := [name for name, own in zip(plan.studies, differences, strict=True) if not len(own)]:
        raise UnfitStudyError(f"In {plan.label}, {listing(empty)} has no sample. Leave it out with `mask_obs`.")
    return np.array([own.mean(axis=0) for own in differences]).round(12)
