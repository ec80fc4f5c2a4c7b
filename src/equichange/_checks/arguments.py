"""Checks of the arguments that many functions share."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .errors import Argument, InputError

MIN_RESAMPLES, MAX_RESAMPLES = 10, 100_000


def check_anndata(adata: Any, *, lazy: bool = False, writes: bool = False) -> None:
    """Refuse anything but an AnnData, one from `read_lazy` unless `lazy` allows it, and one that bars `writes`."""
    if not isinstance(adata, AnnData):
        raise TypeError(f"Expected an AnnData, got {type(adata).__name__}. `pp.combine` makes one from studies.")
    if not lazy and not isinstance(adata.obs, pd.DataFrame):
        raise TypeError(
            "This AnnData was read lazily. Call `adata.to_memory()`, or sum its cells with `pp.pseudobulk`."
        )
    if writes and adata.isbacked and adata.is_view:
        raise ValueError(
            "A part of a backed AnnData cannot store results. Load it with `.to_memory()`, or pass `copy=True` "
            "and keep what is returned."
        )


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value that is not one of the choices."""
    if value not in choices:
        raise _must_be(name, f"one of {', '.join(map(repr, choices))}", value)


def check_between(name: str, value: Any, low: float, high: float, *, include_low: bool = False) -> None:
    """Refuse anything but a number strictly between the bounds."""
    if not isinstance(value, Real) or not (low < float(value) < high or (include_low and value == low)):
        bounds = f"{'at least' if include_low else 'above'} {low}" + (f" and below {high}" * (high < np.inf))
        raise _must_be(name, f"a number {bounds}", value)


def check_count(name: str, value: Any, low: int, high: int | None = None) -> None:
    """Refuse anything but a whole number within the bounds."""
    if not isinstance(value, Integral) or int(value) < low or (high is not None and int(value) > high):
        bounds = f"of at least {low}" if high is None else f"from {low:,} to {high:,}"
        raise _must_be(name, f"a whole number {bounds}", value)


def check_n_jobs(n_jobs: Any) -> None:
    """Refuse a number of threads that means nothing."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise _must_be("n_jobs", "a number of threads, or -1 for all cores", n_jobs)


def resampling_seed(n_resamples: int, rng: int | np.random.Generator | None, *, optional: bool = False) -> int:
    """Check the arguments of a method that draws random numbers, and return a seed that can be stored."""
    if not (optional and n_resamples == 0):
        check_count("n_resamples", n_resamples, MIN_RESAMPLES, MAX_RESAMPLES)
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**63))
    if not isinstance(rng, Integral) or not 0 <= rng < 2**63:
        raise _must_be("rng", "a NumPy Generator or a seed from 0 to 2**63 - 1", rng)
    return int(rng)


def check_unique_genes(adata: AnnData) -> None:
    """Refuse genes that their names do not tell apart."""
    if not adata.var_names.is_unique:
        raise ValueError("Gene names are not unique. Call `adata.var_names_make_unique()`.")


def _must_be(name: str, wanted: str, value: object) -> InputError:
    return InputError(
        "{argument} must be {wanted}; got {value!r}.", argument=Argument(name), wanted=wanted, value=value
    )
