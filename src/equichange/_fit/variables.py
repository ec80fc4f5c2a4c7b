"""Read the columns of `obs` that a model needs: which values are missing, and which columns are numbers or labels."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._checks.errors import InputError
from .._checks.labels import clean_labels, obs_column, refuse_two_spellings
from .._checks.messages import listing

MANY_LEVELS = 6
_BATCHES = "batch|plate|run|lane|flowcell|chip|slide|plex|pool|site|cent(er|re)|lab|cohort|study|experiment|block"
_INDIVIDUALS = "donor|patient|subject|individual|participant|animal|mouse|pair|litter|cage|rep|replicate|line|id"
_NAME_OF_LABELS = re.compile(rf"(.* )?({_BATCHES}|{_INDIVIDUALS})( (no|nr|num|number|date))?")
_NAME_OF_AMOUNTS = re.compile(r"\b(age|time|dose|dosage|bmi|rin|weight|score|count)\b")


def model_variables(obs: pd.DataFrame, arguments: Mapping[str, str]) -> tuple[pd.DataFrame, list[str]]:
    """Return `obs` with some columns, each given with its argument, as the model takes them; and notes on that."""
    typed, notes = {}, []
    for name, argument in arguments.items():
        stored = obs_column(obs, name, argument)
        values = clean_labels(stored) if argument in ("block", "donor", "factor") else numbers_or_labels(stored)
        if argument in ("covariates", "formula") and is_numbering(values, by_values=argument == "covariates"):
            values = values.astype("category")
            if stored.dtype.kind in "iuf":
                notes.append(f"took the numbers of {name!r} for labels, not for a slope")
        elif argument in ("covariates", "formula") and _may_be_labels(values):
            notes.append(
                f"fitted the {values.nunique()} values of {name!r} as a slope: for a factor, make the column "
                "categorical or put a letter before each"
            )
        if values.dtype.kind == "f" and stored.dtype.kind not in "iufb":
            notes.append(f"took the text of {name!r} for numbers")
        if values.dtype.kind not in "iufb":
            refuse_two_spellings(values.dropna().unique(), name)
        typed[name] = values
    obs = obs.copy(deep=False)
    for name, values in typed.items():
        obs[name] = values
    return obs, notes


def numbers_or_labels(column: pd.Series) -> pd.Series:
    """Read text as numbers if only a word for "missing" made it text, or if hardly any of its numbers repeats."""
    values = clean_labels(column)
    if values.dtype.kind in "iufbMm" or pd.api.types.is_numeric_dtype(np.asarray(values.dropna())):
        return values
    numbers = pd.to_numeric(values.astype(object), errors="coerce").astype(float)
    words, n_distinct = values[numbers.isna() & values.notna()].unique(), numbers.nunique()
    if not n_distinct or _NAME_OF_LABELS.fullmatch(_words_of(column.name)):
        return values
    are_amounts = n_distinct > max(numbers.count() / 2, 2)
    if not len(words):
        return numbers if are_amounts or values.count() < column.count() else values
    are_amounts = are_amounts or n_distinct > MANY_LEVELS or _words_of(column.name) == "age"
    if are_amounts and n_distinct > len(words) and not is_numbering(numbers, by_values=True):
        raise InputError(
            "{@obs:{column!r}} holds numbers, but also {words}. Write a number there, or NA to leave the sample out. "
            "If they are all labels, put a letter before each.",
            column=column.name,
            words=listing(words, 5),
        )
    return values


def is_numbering(values: pd.Series, *, by_values: bool) -> bool:
    """Whether repeated whole numbers name things: the column is called so, or they count 1, 2, 3."""
    if values.dtype.kind not in "iuf":
        return False
    numbers = values.dropna().to_numpy(float)
    levels, name = np.unique(numbers), _words_of(values.name)
    if not 2 < len(levels) < len(numbers) or (levels != levels.round()).any():
        return False
    count_up = levels[0] in (0, 1) and levels[-1] - levels[0] < len(levels) <= min(len(numbers) / 2, 2 * MANY_LEVELS)
    return bool(_NAME_OF_LABELS.fullmatch(name) or (by_values and count_up and not _NAME_OF_AMOUNTS.search(name)))


def _may_be_labels(values: pd.Series) -> bool:
    """Whether a few numbers are each held by several samples, under a name that does not tell what they are."""
    if values.dtype.kind not in "iuf" or _NAME_OF_AMOUNTS.search(_words_of(values.name)):
        return False
    sizes = values.value_counts()
    return bool(2 < len(sizes) <= 2 * MANY_LEVELS and sizes.min() > 1)


def _words_of(name: object) -> str:
    """Spell `seqBatch_2` as `seq batch`."""
    return " ".join(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))).lower()
