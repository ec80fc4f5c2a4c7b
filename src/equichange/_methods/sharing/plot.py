"""Plots of what many studies share."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from ..._checks.arguments import check_choice, check_count
from ..._plots.canvas import Drawn, facets, finish, panels, rows_height
from ..._plots.heatmap import label_cells
from ..._plots.palette import CALL_COLORS, DIRECTION_COLORS, FAINT, INK, NOT_TESTED
from ..._public import public
from . import get
from .charts import SHARED_RAMP, Patterns, pair_matrix

_SHARED = LinearSegmentedColormap.from_list("shared", SHARED_RAMP).with_extremes(bad=NOT_TESTED)
_MOST_NUMBERS = 12


@public
def sharing(
    adata: AnnData,
    *,
    kind: Literal["patterns", "pairs"] | None = None,
    n_patterns: int = 12,
    group: str | None = None,
    key: str = "sharing",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the commonest sets of studies in which genes are called, and how much each two studies share.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.sharing`.
    kind
        Only one of the two panels. Default: both, or the patterns if `ax` is given.
    n_patterns
        How many sets to show.
    group
        The group to show. Default: panels for each.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.tl.sharing(adata)
    >>> patterns, pairs = ec.pl.sharing(adata, show=False)
    """
    check_choice("kind", kind, (None, "patterns", "pairs"))
    check_count("n_patterns", n_patterns, 1, 100)
    parts = facets(get.sharing(adata, key=key), group=group)
    pairs = facets(get.sharing_pairs(adata, key=key), group=group)
    kinds = [kind] if kind else ["patterns", "pairs"] if ax is None else ["patterns"]
    n_studies = max(part["study"].nunique() for part in parts.values())
    side = 2.8 + min(0.3 * n_studies, 2 + 0.16 * n_studies)
    height = max(side, rows_height(n_patterns) + 0.6) if "patterns" in kinds else side
    axes = panels([title for title in parts for _ in kinds], ax, (side + 0.8, height))
    remaining = iter(axes)
    for title, part in parts.items():
        shares = pair_matrix(pairs[title], pd.Index(part["study"].unique()))
        for panel_kind, panel in zip(kinds, remaining, strict=False):
            if panel_kind == "patterns":
                _draw_patterns(part, shares.index, n_patterns, panel)
            else:
                _draw_pairs(shares, panel)
    return finish(axes, show, "sharing")


def _draw_pairs(shares: pd.DataFrame, ax: Axes) -> None:
    image = ax.imshow(100 * shares.to_numpy(), cmap=_SHARED, vmin=0, vmax=100)
    ax.figure.colorbar(image, ax.inset_axes((1.04, 0, 0.05, 1)), label="Same sign, within twofold (%)")
    label_cells(ax, shares.index, shares.columns)
    if len(shares) <= _MOST_NUMBERS:
        for (row, column), share in np.ndenumerate(shares.to_numpy()):
            if row != column and np.isfinite(share):
                color = "white" if share > 0.65 else INK
                ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", fontsize="x-small", color=color)


def _draw_patterns(effects: pd.DataFrame, names: pd.Index, n_patterns: int, ax: Axes) -> None:
    """Draw a row of dots per set of studies, and beside it a bar of its genes that go up and down."""
    found = Patterns.of(effects, names, n_patterns)
    patterns, counts, n_up, blind = found.signs, found.counts, found.n_up, found.blind

    rows = np.arange(len(counts))
    column, row = np.meshgrid(np.arange(len(names)), rows)
    colors = np.array([NOT_TESTED, INK, CALL_COLORS["inverse"]])[patterns[~blind]]
    ax.scatter(column[~blind], row[~blind], 55, list(colors), linewidths=0, zorder=3)
    ax.scatter(column[blind], row[blind], 14, FAINT, marker="x", linewidths=0.7)
    first, last = (patterns != 0).argmax(axis=1), len(names) - 1 - (patterns != 0)[:, ::-1].argmax(axis=1)
    ax.hlines(rows, first, last, colors=INK, linewidth=1)
    # The bars share the dots' axis, and take as much room as they do, within bounds.
    start, room = len(names) - 0.3, float(np.clip(len(names), 4, 12))
    per_gene = 0.8 * room / counts.max(initial=1)
    ax.barh(rows, n_up * per_gene, 0.7, start, color=DIRECTION_COLORS["up"])
    bars = ax.barh(rows, (counts - n_up) * per_gene, 0.7, start + n_up * per_gene, color=DIRECTION_COLORS["down"])
    ax.bar_label(bars, [f"{count:,}" for count in counts], padding=2, fontsize="small")
    label_cells(ax, pd.Index([]), names, n_rows=max(len(counts), n_patterns // 2))
    ax.set_xlim(-0.6, start + room)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if not len(counts):
        ax.text(0.5, 0.5, "No gene is called", transform=ax.transAxes, ha="center", color=FAINT)
    for direction in ("up", "down"):
        ax.plot([], [], "s", color=DIRECTION_COLORS[direction], label=f"genes {direction}")
    if (patterns < 0).any():
        ax.plot([], [], "o", color=CALL_COLORS["inverse"], label="the other way")
    if blind.any():
        ax.plot([], [], "x", color=FAINT, markersize=4, label="mostly not tested")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False, fontsize="small", borderpad=0)
    ax.set_title(ax.get_title(), pad=36)
