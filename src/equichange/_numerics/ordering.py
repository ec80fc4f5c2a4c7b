"""Orders and order statistics, built on the few routines for them that NumPy has vectorised."""

from typing import Any

import numpy as np


def stable_order(values: np.ndarray, tie_breaker: np.ndarray | None = None) -> np.ndarray:
    """Return the positions that sort the values, NaN last. Ties go by `tie_breaker`, and then keep their order."""
    keys = np.fmin(values, np.inf)
    order = np.argsort(keys)
    ascending = keys[order]
    equals_next = np.append(ascending[:-1] == ascending[1:], False)
    if len(order) and equals_next.any():
        tied = equals_next | np.roll(equals_next, 1)
        members = np.sort(order[tied])
        order[tied] = members[np.lexsort([key[members] for key in (tie_breaker, values) if key is not None])]
    return order


def ranked(values: np.ndarray, low: int, high: int) -> tuple[float, float]:
    """Return the values that have two ranks from 0, where `low` ≤ `high`. There must be no NaN."""
    up_to_high = np.partition(values, high)[: high + 1]
    upper = up_to_high[high]
    up_to_high.partition(low)
    return up_to_high[low], upper


def quantile(values: np.ndarray, share: float) -> Any:
    """Interpolate along the last axis as `np.quantile` does. There must be no NaN."""
    position = share * (values.shape[-1] - 1)
    parted = np.partition(values, rank := int(position))
    below, above = parted[..., rank], parted[..., rank + (position > rank) :].min(axis=-1)
    return below + position % 1 * (above - below)


def distinct_rows(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows of a boolean matrix into kinds. Return the first row of each kind, and each row's kind."""
    keys = np.ascontiguousarray(np.packbits(marks, axis=1))
    _, first, which = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return first, which
