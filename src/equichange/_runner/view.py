"""What a result tells the plots that serve several methods."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Diamond:
    """A gene's pooled estimate in a forest plot."""

    centre: float
    low: float
    high: float
    test: str = "p"
    """What to call the gene's `pval`."""
    interval_pval: float | None = None
    """The p-value that goes with the interval, if that can be another."""


@dataclass(frozen=True)
class View:
    """A result as `pl.heatmap`, `pl.dotplot` and `pl.forest` see it."""

    genes: pd.DataFrame | None = None
    """A row per gene and group, the most telling first. Without one, the studies' p-values pick the genes."""
    effects: pd.DataFrame | None = None
    """Rows by `study`, `gene` and `group`, whose other columns take the place of those of the studies' tables."""
    quantity: str = "log$_2$ fold change"
    """What `log_fc` then holds, for an axis."""
    error_rate: str = "padj"
    """And what `padj` does."""
    alpha: float = 0.05
    """The level below which that is a call."""
    diamond: Callable[[pd.Series, np.ndarray], Diamond] | None = None
    """Takes a row of `genes`, which then has `tau2` and `i2`, and the studies' shares of the weight."""
    interval_alpha: float = 0.05
    agreement: str | None = None
    """For a pair, the column of `genes` from −1 to 1 that a dot plot shows in place of effects."""
