"""Turn columns of `obs` into the blocks and covariates of a model, and refuse those that hide the effect."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from .._checks.errors import InputError, UnfitStudyError
from .._checks.labels import as_label
from .._checks.messages import listing
from .model import FitModel, Nuisance
from .options import FitOptions

MAX_COVARIATE_COLUMNS = 100
# Of blocks and tested labels, the factor with more levels is free. The other may have so many.
MAX_CROSSED_LEVELS = 200


def complete_samples(obs: pd.DataFrame, columns: Iterable[str], label: str) -> tuple[np.ndarray, list[str]]:
    """Mark the samples that have all the columns, and note each column with gaps."""
    complete, notes = np.ones(len(obs), bool), []
    for column in columns:
        values = obs[column]
        missing = (values.isna() | values.isin([np.inf, -np.inf])).to_numpy()
        if missing.all():
            raise UnfitStudyError(
                "In {label}, {column!r} is missing for every sample. Fill it in, or fit this study without it, in a "
                "call of its own with {@mask_obs}.",
                label=label,
                column=column,
            )
        if missing.any():
            notes.append(f"left out {listing(obs.index[missing], 20)}, whose {column!r} is missing or infinite")
        complete &= ~missing
    return complete, notes


def nuisance_of(obs: pd.DataFrame, model: FitModel, options: FitOptions, label: str) -> Nuisance:
    """Collect the blocks and covariates: numbers as they are, and labels as one column per level."""
    nuisance = Nuisance(np.zeros((len(obs), 0)))
    if options.block is not None:
        nuisance = replace(nuisance, blocks=label_codes(obs[options.block]))
        model.check_block(nuisance, options.block)
    for covariate in reversed(options.covariates):
        room = MAX_COVARIATE_COLUMNS - nuisance.columns.shape[1]
        nuisance = nuisance.with_columns(_covariate_columns(obs[covariate], label, room))
        if lost := model.confounded(nuisance):
            raise UnfitStudyError(
                "In {label}, the covariate {covariate!r} is confounded with {lost}, so their effects cannot be told "
                "apart. Remove it from {@covariates}.",
                label=label,
                covariate=covariate,
                lost=lost,
            )
    if model.spare_df(nuisance) < 1:
        raise UnfitStudyError(
            "In {label}, the {n_samples} samples leave no replication once the model is fitted. {fix}.",
            label=label,
            n_samples=len(obs),
            fix=model.for_replication,
        )
    return nuisance


def label_codes(values: pd.Series) -> np.ndarray:
    """Give equal labels equal codes, in the order in which they appear."""
    return pd.factorize(np.array([as_label(value) for value in values], object))[0]


def _covariate_columns(values: pd.Series, label: str, room: int) -> np.ndarray:
    """Turn a complete column of `obs` into at most `room` columns of a model."""
    numeric, codes = pd.api.types.is_numeric_dtype(values), label_codes(values)
    if (1 if numeric else codes.max()) > room:
        raise InputError(
            "With {name!r}, the covariates of {label} need more than {limit} columns. Pass a label with many levels as "
            "{@block}, and store numbers as numbers.",
            name=values.name,
            label=label,
            limit=MAX_COVARIATE_COLUMNS,
        )
    if not numeric or codes.max() == 0:
        return np.eye(codes.max() + 1)[codes, 1:]
    numbers = values.to_numpy(float)[:, None]
    return (numbers - numbers.mean()) / numbers.std()
