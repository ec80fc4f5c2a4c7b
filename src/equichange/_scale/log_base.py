"""Settle the base of logs: by their values, else by the mark that `sc.pp.log1p` left, else as 2."""

from collections.abc import Iterator

import numpy as np

from .._store.dataset import Samples
from .base_signs import (
    base_from_size,
    base_from_steps,
    base_from_totals,
    base_from_unlogged,
    look_like_log1p,
    look_like_log2,
)
from .signs import LARGEST_LOG, are_counts, are_shares, probe

_PROBE_SAMPLES = 6
# As a natural log, this would be 10^13.
_LARGEST_NATURAL_LOG = 30


def told_base(samples: Samples, logs: np.ndarray) -> float | None:
    """Return the base if the values, genes × samples, or the other layers prove it."""
    if base := base_from_totals(logs) or base_from_steps(logs):
        return base
    for part, other in _beside_other_layers(samples, logs):
        if (are_counts(other) or np.any(other > LARGEST_LOG)) and (base := base_from_unlogged(part, other)):
            return base
    return None


def assumed_base(samples: Samples, logs: np.ndarray, mark: float) -> float | None:
    """Return the base of logs that prove none, given that of the `mark` or NaN. `None` if either would be a guess."""
    is_log1p = not are_shares(logs) and look_like_log1p(logs)
    if base := base_from_size(logs, is_log1p=is_log1p):
        return base
    if np.isnan(mark):
        return None if is_log1p else 2.0
    some = probe(logs)
    some = some[~np.isnan(some).all(axis=1)]
    if mark == 2 or (some > _LARGEST_NATURAL_LOG).any():
        return 2.0
    if (some < 0).any():
        # log(1 + x) is never negative. Removing a batch effect leaves it a little below 0, and regressing centres it.
        if np.median(np.abs(np.nanmean(some, axis=1))) < 0.5 * np.nanmedian(np.nanstd(some, axis=1)):
            return mark
        if np.mean(some < -1) > 0.01:
            return 2.0
        if np.mean(np.abs(some) < 0.5) < 0.1:
            return None
    elif not is_log1p and look_like_log2(logs):
        return None
    # The mark does not say which matrix was logged.
    for part, other in _beside_other_layers(samples, logs):
        could_be_logged = not are_counts(other) and not np.any((other < 0) | (other > LARGEST_LOG))
        if could_be_logged and not np.allclose(part, other, atol=1e-5, equal_nan=True):
            is_other_log1p = look_like_log1p(other)
            if (is_other_log1p and not is_log1p) or (samples.layer is not None and is_other_log1p == is_log1p):
                return None
    return mark


def name_base(base: float) -> str:
    """Name logs in a message."""
    return "natural logs" if np.isclose(base, np.e) else f"log{base:g} values"


def _beside_other_layers(samples: Samples, logs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a part of the logs with the same part of each other matrix."""
    some, genes = slice(None, None, -(-len(samples) // _PROBE_SAMPLES)), slice(None, None, 1 + len(logs) // 4000)
    for name in samples.dataset.layers:
        if name != samples.layer:
            yield logs[genes, some], samples.dataset.values(samples.rows[some], name, genes)
