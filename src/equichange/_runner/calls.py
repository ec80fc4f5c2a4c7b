"""Which genes a result calls, and with which sign. Signatures and gene sets both read this."""

import numpy as np
import pandas as pd

from .._store.gene_tables import directions_of, first_calls

PAIR_CALLS, SIGNED_CALLS = ("equivalent", "inverse"), ("up", "down")


def with_calls(table: pd.DataFrame, weight: pd.Series, eligible: pd.Series | bool = True) -> pd.DataFrame:
    """Describe genes that go up or down by their `weight`, a signed effect.

    The table has `gene`, `pval` and `padj`, and `group` and `study` where it has a row for each. It gains `weight`,
    `direction`, and the `call` that a gene gets if its `padj` is small enough. One that is not `eligible` gets none.
    """
    call = first_calls({"up": np.asarray((weight > 0) & eligible), "down": np.asarray((weight < 0) & eligible)})
    return table.assign(weight=weight, call=call, direction=directions_of(weight.to_numpy()[:, None]))


def with_pair_calls(table: pd.DataFrame) -> pd.DataFrame:
    """Describe the table of a `Pair` likewise. A weight is the mean size, with the sign of the first study."""
    size = (table["log_fc_a"].abs() + table["log_fc_b"].abs()) / 2
    call = first_calls({call: (table["call"] == call).to_numpy() for call in PAIR_CALLS})
    return table.assign(weight=np.sign(table["log_fc_a"]) * size, call=call)


def is_of_pair(calls: pd.DataFrame) -> bool:
    """Whether the calls say that two studies agree, not that a gene goes up or down."""
    return PAIR_CALLS[0] in calls["call"].cat.categories


def call_signs(calls: pd.DataFrame, alpha: float) -> np.ndarray:
    """Return 1 for a gene that is called up or equivalent, −1 for down or inverse, and 0 for all others."""
    positive, negative = PAIR_CALLS if is_of_pair(calls) else SIGNED_CALLS
    signs = (calls["call"] == positive).to_numpy(int) - (calls["call"] == negative).to_numpy(int)
    return signs * (calls["padj"] < alpha).to_numpy()
