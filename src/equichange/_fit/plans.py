"""Work out from the arguments of `tl.de` which samples form each fit, and which studies it gives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .._checks.errors import InputError, Message
from .._checks.labels import as_label, as_list, obs_column, obs_labels, refuse_two_spellings
from .._checks.messages import listing, logger
from .._store.dataset import Dataset, Samples
from .._store.inputs import STUDY_COLUMN
from .._store.records import Contrast, Kind, study_label
from .arithmetic import UnknownNameError, named_contrasts, read_contrast
from .formulas import Formula
from .selection import selected_samples, split, study_column, warn_of_unlabelled
from .variables import numbers_or_labels

MAX_STUDIES, MAX_RESULTS = 5_000, 10**8
_REST = "rest"


@dataclass(frozen=True)
class FitPlan:
    """The samples of one fit, and the studies that are wanted of it."""

    kind: Kind
    studies: dict[str, Contrast]
    group: str | None
    samples: np.ndarray
    """Positions in `obs`."""
    optional: bool
    """Whether it is one of many cell types, which is skipped when its samples do not suffice."""
    condition: str = ""
    labels: pd.Series | None = None
    """The label of each sample of `obs`, after pooling."""
    level_column: str | None = None
    """The column `study`, if its levels share this fit."""
    coefficients: tuple[str | Mapping[str, float], ...] = ()
    """For studies that are contrasts: the weights of the `labels`, or else what was given of a formula's columns."""
    factor_levels: Mapping[str, pd.Index] = field(default_factory=dict)
    """The levels that the factors in those contrasts have in the whole call, so that they mean the same in each fit."""
    replicated: bool = False
    """Whether cases and controls each need replicates of their own."""
    notes: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        if len(self.studies) == 1:
            return study_label(next(iter(self.studies)), self.group)
        return f"the fit of {listing(self.studies, 3)}" + ("" if self.group is None else f" in {self.group!r}")


@dataclass(frozen=True)
class Request:
    """The arguments that say what to test."""

    condition: str | None
    case: Any
    control: Any
    study: str | None
    name: str | None
    groupby: str | None
    formula: Formula | None
    contrast: Any


def plan_fits(dataset: Dataset, request: Request, mask_obs: Any) -> list[FitPlan]:
    """List the fits that a call of `tl.de` needs."""
    selected = selected_samples(dataset, mask_obs)
    study, groupby = study_column(dataset, request.study), request.groupby
    if groupby is not None and groupby in (study, request.condition):
        raise InputError(
            "{@groupby} must be another column than {@study} and {@condition}; got {groupby!r}.", groupby=groupby
        )
    labelled = request.case is not None or request.control is not None
    if request.contrast is not None or request.condition is None:
        if labelled or (request.formula is None and request.condition is None):
            raise InputError(
                "Say what to test in one way: by a {@condition}, with {@case} and {@control} unless it is a number; by "
                "a {@condition} and a {@contrast} of its labels; or by {@formula} and {@contrast}."
            )
        if request.condition is None:
            plans = list(_contrast_plans(dataset, request, selected, study))
        else:
            plans = list(_label_contrast_plans(dataset, request, request.condition, selected, study))
    elif labelled:
        plans = list(_group_plans(dataset, request, request.condition, selected, study))
    else:
        plans = list(_slope_plans(dataset, request, request.condition, selected, study))

    n_studies = sum(len(plan.studies) for plan in plans)
    if n_studies > MAX_STUDIES or n_studies * len(dataset.genes) > MAX_RESULTS:
        raise InputError(
            "This call would make {n_studies:,} studies of {n_genes:,} genes. The limit is {max_studies:,} studies and "
            "{limit:,} fold changes. Check the columns, or fit a part with {@mask_obs}.",
            n_studies=n_studies,
            n_genes=len(dataset.genes),
            max_studies=MAX_STUDIES,
            limit=MAX_RESULTS,
        )
    return named(plans, request.name)


def named(plans: list[FitPlan], name: str | None) -> list[FitPlan]:
    """Use the name that the user gave, which can only name a single study."""
    if name is None:
        return plans
    if len({default for plan in plans for default in plan.studies}) > 1:
        raise ValueError("`name` names one study, but this call makes several. Leave it out, or select one study.")
    return [replace(plan, studies=dict.fromkeys([as_label(name)], *plan.studies.values())) for plan in plans]


def _default_name(level: str | None, subject: str, n_subjects: int, n_levels: int) -> str:
    """Name a study by what tells it from the others of its call."""
    if level is None or (n_subjects > 1 and n_levels == 1):
        return subject
    return level if n_subjects == 1 else f"{level}: {subject}"


def _are_cell_types(dataset: Dataset, study: str | None, selected: np.ndarray) -> bool:
    return study not in (None, STUDY_COLUMN) and Samples(dataset, np.flatnonzero(selected)).are_pseudobulks


def _contrast_plans(dataset: Dataset, request: Request, selected: np.ndarray, study: str | None) -> Iterator[FitPlan]:
    assert request.formula is not None
    contrasts = named_contrasts(request.contrast)
    coefficients = tuple(contrasts.values())
    names = [name for of in coefficients for name in as_list(of)]
    factor_levels = request.formula.factor_levels(dataset.obs[selected], names)
    levels = split(dataset, selected, None if study in request.formula.variables else study, "study")
    for level, members in levels.items():
        studies = {
            _default_name(level, name, len(contrasts), len(levels)): Contrast(name, level=level or "")
            for name in contrasts
        }
        for group, samples in split(dataset, members, request.groupby, "groupby").items():
            optional = group is not None or _are_cell_types(dataset, study, selected)
            rows = np.flatnonzero(samples)
            yield FitPlan(
                "contrast", studies, group, rows, optional, coefficients=coefficients, factor_levels=factor_levels
            )


def _label_contrast_plans(
    dataset: Dataset, request: Request, condition: str, selected: np.ndarray, study: str | None
) -> Iterator[FitPlan]:
    """Plan one fit of all labels for each study and group, with the contrasts whose labels it has."""
    if condition == study:
        raise InputError("{@study} must be another column than {@condition}; got {study!r}.", study=study)
    labels, contrasts = _read_label_contrasts(dataset, request, condition, selected)
    used = list(dict.fromkeys(label for weights in contrasts.values() for label in weights))
    refuse_two_spellings(labels[selected].dropna().unique(), condition, used)
    are_cell_types = _are_cell_types(dataset, study, selected)
    levels = _levels_with_labels(split(dataset, selected, study, "study"), labels, used, are_cell_types=are_cell_types)
    if (unlabelled := np.any(list(levels.values()), axis=0) & labels.isna()).any():
        warn_of_unlabelled(dataset, unlabelled, condition)
    texts = pd.Series(np.asarray(labels, object), dtype=object)
    for fitted_levels, members, level_column in _fits_of_levels(request, study, levels):
        for group, samples in split(dataset, members & ~labels.isna(), request.groupby, "groupby").items():
            studies, coefficients = {}, []
            for level in fitted_levels:
                present = set(texts[samples & levels[level]])
                for name, weights in contrasts.items():
                    study_name = _default_name(level, name, len(contrasts), len(levels))
                    if lacking := [label for label in weights if label not in present]:
                        skipped = study_label(study_name, group)
                        logger.warning("Skipped %s: no sample there is labelled %s.", skipped, listing(lacking))
                    else:
                        studies[study_name] = Contrast(name, level=level or "")
                        coefficients.append(weights)
            if studies:
                rows, optional = np.flatnonzero(samples), are_cell_types or group is not None
                yield FitPlan(
                    "contrast", studies, group, rows, optional, condition, texts, level_column, tuple(coefficients)
                )


def _read_label_contrasts(
    dataset: Dataset, request: Request, condition: str, selected: np.ndarray
) -> tuple[pd.Categorical, dict[str, dict[str, float]]]:
    """Return each sample's label, and each contrast's weights by label."""
    # A word such as `none` is a label if a contrast has it, and else a missing value.
    written = [as_label(value) for value in obs_column(dataset.obs, condition, "condition").dropna().unique()]
    known = obs_labels(dataset.obs, condition, "condition", [text for text in written if text == text.strip()])
    names = list(known.remove_unused_categories().categories)
    try:
        given = named_contrasts(request.contrast)
        contrasts = {name: read_contrast(contrast, names, of_labels=True) for name, contrast in given.items()}
    except UnknownNameError as error:
        if request.formula is None:
            raise
        raise InputError(
            "{problem} Say what to test in one way: for a coefficient of the formula, leave out {@condition}.",
            problem=error.message,
        ) from None
    used = list(dict.fromkeys(label for weights in contrasts.values() for label in weights))
    labels = obs_labels(dataset.obs, condition, "condition", used)
    _check_labels(labels[selected], used, Message("{@obs:{column!r}} within {@mask_obs}", column=condition))
    return labels, contrasts


def _slope_plans(
    dataset: Dataset, request: Request, condition: str, selected: np.ndarray, study: str | None
) -> Iterator[FitPlan]:
    column = numbers_or_labels(obs_column(dataset.obs, condition, "condition")[selected])
    if column.dtype.kind not in "iuf":
        labels = obs_labels(dataset.obs, condition, "condition")[selected].remove_unused_categories().categories
        raise InputError(
            "{@obs:{condition!r}} holds the labels {names}: name the {@control}, the {@case} or both. For a slope, "
            "make it a column of numbers.",
            condition=condition,
            names=listing(labels),
        )
    levels = split(dataset, selected, study, "study")
    studies = {condition if level is None else level: Contrast(condition, level=level or "") for level in levels}
    for fitted_levels, members, level_column in _fits_of_levels(request, study, levels):
        wanted = {name: contrast for name, contrast in studies.items() if (contrast.level or None) in fitted_levels}
        for group, samples in split(dataset, members, request.groupby, "groupby").items():
            optional = group is not None or _are_cell_types(dataset, study, selected)
            yield FitPlan(
                "slope", wanted, group, np.flatnonzero(samples), optional, condition, level_column=level_column
            )


def _fits_of_levels(
    request: Request, study: str | None, levels: dict[Any, np.ndarray]
) -> list[tuple[list[Any], np.ndarray, str | None]]:
    """Give each level of `study` a fit of its own, unless the formula has that column."""
    if request.formula is not None and study in request.formula.variables:
        return [(list(levels), np.any(list(levels.values()), axis=0), study)]
    return [([level], members, None) for level, members in levels.items()]


def _group_plans(
    dataset: Dataset, request: Request, condition: str, selected: np.ndarray, study: str | None
) -> Iterator[FitPlan]:
    cases, controls = (
        [] if given is None else list(dict.fromkeys(map(as_label, as_list(given))))
        for given in (request.case, request.control)
    )
    labels = obs_labels(dataset.obs, condition, "condition", [*cases, *controls])
    if (
        (request.case is not None and not cases)
        or (request.control is not None and not controls)
        or set(cases) & set(controls)
    ):
        raise InputError("{@control} must be one or more labels, and {@case} one or more other labels.")
    where = Message("{@obs:{column!r}}" if selected.all() else "{@obs:{column!r}} within {@mask_obs}", column=condition)
    _check_labels(labels[selected], [*cases, *controls], where)
    refuse_two_spellings(labels[selected].dropna().unique(), condition, [*cases, *controls])

    are_cell_types, levels = _are_cell_types(dataset, study, selected), split(dataset, selected, study, "study")
    levels = _levels_with_labels(levels, labels, [*cases, *controls], are_cell_types=are_cell_types)

    used = np.any(list(levels.values()), axis=0)
    if (unlabelled := used & labels.isna()).any():
        warn_of_unlabelled(dataset, unlabelled, condition)
    all_cases = cases or list(labels[used].remove_unused_categories().categories.drop(controls))
    if not all_cases:
        raise InputError(
            "There is no label beside {names} in {where}. Check {@condition} and {@control}.",
            names=listing(controls),
            where=where,
        )
    # Named cases each get a fit of their own, unless there is a formula for all samples.
    one_fit = bool(controls) and (not cases or request.formula is not None)
    for fitted_cases in [all_cases] if one_fit else [[case] for case in cases]:
        control, pooled = _pooled(labels, fitted_cases, controls)
        in_model = pooled.notna() if one_fit else pooled.isin([*fitted_cases, control])
        for fitted_levels, members, level_column in _fits_of_levels(request, study, levels):
            for group, samples in split(dataset, members & in_model.to_numpy(), request.groupby, "groupby").items():
                optional = are_cell_types or group is not None
                studies = {}
                for level in fitted_levels:
                    present = set(pooled[samples & levels[level]])
                    for case in fitted_cases:
                        if not one_fit or {case, control} <= present:
                            name = _default_name(level, case, len(all_cases), len(levels))
                            studies[name] = Contrast(case, control, level or "")
                if studies:
                    rows = np.flatnonzero(samples)
                    rest = [] if controls else sorted(set(labels[rows]) - set(fitted_cases))
                    yield FitPlan(
                        "groups",
                        studies,
                        group,
                        rows,
                        optional,
                        condition,
                        pooled,
                        level_column,
                        replicated=not one_fit,
                        notes=(f"pooled {listing(rest, 20)} as the controls",) if len(rest) > 1 else (),
                    )
                else:
                    logger.warning("Skipped %s: it lacks cases or controls.", listing([group or fitted_levels[0]]))


def _levels_with_labels(
    levels: dict[Any, np.ndarray], labels: pd.Categorical, wanted: list[str], *, are_cell_types: bool
) -> dict[Any, np.ndarray]:
    """Leave out the levels of `study` that have none of the labels. Only a cell type may have just some."""
    named = labels.isin(wanted)
    if absent := [level for level, members in levels.items() if not (members & named).any()]:
        logger.warning("Not fitting %s: no sample is labelled %s.", listing(absent), listing(wanted))
        levels = {level: members for level, members in levels.items() if level not in absent}
    for level, members in levels.items():
        if level is not None and not are_cell_types:
            _check_labels(labels[members], wanted, f"study {level!r}", Message("; or leave it out with {@mask_obs}"))
    return levels


def _pooled(labels: pd.Categorical, cases: list[str], controls: list[str]) -> tuple[str, pd.Series]:
    """Give all controls one label. Without named ones, they are all that are not cases."""
    control = " + ".join(controls) or _REST
    while control in labels.categories and control not in controls and (controls or control in cases):
        control = f"({control})"
    is_control = labels.isin(controls) if controls else labels.notna() & ~labels.isin(cases)
    return control, pd.Series(np.where(is_control, control, np.asarray(labels, object)), dtype=object)


def _check_labels(
    present: pd.Categorical, wanted: list[str], where: Message | str, other_fix: Message | str = ""
) -> None:
    existing = present.remove_unused_categories().categories
    if missing := [label for label in wanted if label not in existing]:
        raise InputError(
            "There is no label {names} in {where}. Use its labels: {other_names}{other_fix}.",
            names=listing(missing),
            where=where,
            other_names=listing(existing, 30),
            other_fix=other_fix,
        )
