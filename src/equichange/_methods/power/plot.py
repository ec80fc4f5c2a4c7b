"""Predicted power."""

from typing import Literal

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..._checks.arguments import check_choice
from ..._plots.canvas import Drawn, facets, finish, panels
from ..._plots.palette import INK
from ..._public import public
from . import get

_LABELS = {"n_calls": "Expected calls, with 95% range", "power": "Power, with 95% range"}


@public
def power(
    adata: AnnData,
    *,
    statistic: Literal["n_calls", "power"] = "n_calls",
    group: str | None = None,
    key: str = "power",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the expected number of calls, or the power, against the group size.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.power`.
    statistic
        What to show.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_eci(n_samples=5, n_genes=300)
    >>> ec.tl.de(adata, "group", case="case", control="control", study="study")
    >>> ec.tl.power(adata, n_samples=[5, 10, 20])
    >>> ax = ec.pl.power(adata, show=False)
    """
    check_choice("statistic", statistic, tuple(_LABELS))
    parts = facets(get.power(adata, key=key), group=group)
    axes = panels(parts, ax)
    for panel, part in zip(axes, parts.values(), strict=True):
        draw_power(part, panel, statistic)
    return finish(axes, show, "power")


def draw_power(table: pd.DataFrame, ax: Axes, statistic: str) -> Axes:
    """Draw one column of :func:`equichange.get.power` with its range."""
    ax.plot(table["n_samples"], table[statistic], "o-", color=INK, markersize=4)
    ax.vlines(table["n_samples"], table[f"{statistic}_low"], table[f"{statistic}_high"], color=INK, alpha=0.3, lw=4)
    ax.set(
        xlabel="Samples per group, or pairs",
        ylabel=_LABELS[statistic],
        ylim=(0, 1.02 if statistic == "power" else None),
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax
