"""How alike whole studies are."""

from collections.abc import Sequence
from math import ceil
from typing import Literal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._checks.arguments import check_count
from ..._plots.canvas import AGREEMENT, MAX_GENES, Drawn, facets, finish, legend_above, panels, rows_height, shortened
from ..._plots.palette import CALL_COLORS, FAINT, INK, NOT_TESTED
from ..._public import public
from . import get
from .charts import LABEL, MOST_WITH_DOTS, MOST_WITH_NUMBERS, clustered, correlations, most_related

# The side of a cell and the height of a name, in inches, and the side of the matrix before cells shrink no more.
_LARGEST_CELL, _SMALLEST_NAME, _USUAL_SIDE = 0.55, 0.075, 7.0


@public
def similarity(
    adata: AnnData,
    *,
    studies: Sequence[str] | None = None,
    query: str | pd.DataFrame | pd.Series | None = None,
    n_studies: int = 24,
    cluster: bool = True,
    alpha: float = 0.05,
    independent: bool | None = None,
    across: Literal["studies", "groups"] = "studies",
    group: str | None = None,
    key: str = "de",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot :func:`equichange.get.similarity`: a clustered matrix of all pairs, or the ranking for a query.

    A dot marks a significant pair, and a dagger one that shares samples. A grey cell has no correlation, because one
    of its studies shows no effect or, among more than 12 studies, too little to tell. Of more than 100 studies, the
    matrix has those in significant pairs, at most the 60 strongest; name others with `studies`.

    Parameters
    ----------
    adata
        With studies.
    studies
        The studies to show. Default: all.
    query
        A study or a table. The others are ranked by their correlation with it, and drawn with their intervals.
    n_studies
        With a query, how many studies to show: half from each end of the ranking.
    cluster
        Whether to put similar studies next to each other.
    alpha
        The false discovery rate of the calls. The intervals have level 1 − `alpha`.
    key
        Where the studies are stored.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ax = ec.pl.similarity(adata, show=False)
    >>> ax = ec.pl.similarity(adata, query="female", show=False)
    """
    check_count("n_studies", n_studies, 1, MAX_GENES)
    table = get.similarity(adata, studies, query=query, alpha=alpha, independent=independent, across=across, key=key)
    parts = facets(table, group=group)
    if query is None:
        parts = {title: most_related(part) for title, part in parts.items()}
        n = max(part["study_b"].nunique() for part in parts.values()) + 1
        side = 2.2 + np.clip(_USUAL_SIDE, _SMALLEST_NAME * n, _LARGEST_CELL * n)
        axes = panels(parts, ax, (side + 1, side))
        for panel, part in zip(axes, parts.values(), strict=True):
            draw_pairs(part, panel, cluster=cluster)
    else:
        axes = panels(parts, ax, (6, rows_height(min(max(map(len, parts.values())), n_studies + 1) + 1)))
        for panel, part in zip(axes, parts.values(), strict=True):
            draw_ranking(part, panel, n_studies)
    return finish(axes, show, "similarity")


def draw_pairs(pairs: pd.DataFrame, ax: Axes, *, cluster: bool) -> Axes:
    """Draw the rows of :func:`equichange.get.similarity` as a matrix."""
    names, matrix = correlations(pairs)
    first, second = (names.get_indexer(pairs[side]) for side in ("study_a", "study_b"))
    order = clustered(matrix) if cluster else np.arange(len(names))
    colors = AGREEMENT.with_extremes(bad=NOT_TESTED)
    image = ax.imshow(matrix[np.ix_(order, order)], cmap=colors, vmin=-1, vmax=1, interpolation="nearest")
    _name_studies(ax, names[order])
    ax.figure.colorbar(image, ax=ax, label=LABEL, shrink=min(0.7, 3.5 / _inches(ax)), ticks=[-1, -0.5, 0, 0.5, 1])

    place = np.argsort(order)
    x, y = place[np.append(first, second)], place[np.append(second, first)]
    called, shared = np.tile(pairs["call"] != "none", 2), np.tile(pairs["shared_samples"].fillna(False), 2)
    notes = []
    if len(names) <= MOST_WITH_NUMBERS:
        for at, value in enumerate(np.tile(pairs["correlation"], 2)):
            text = ("" if np.isnan(value) else f"{value:.2f}".replace("-", "−")) + ("†" if shared[at] else "")
            color = "white" if abs(value) > 0.6 else INK
            ax.text(x[at], y[at], text, ha="center", va="center", fontsize="x-small", color=color)
        notes += ["† shared samples, allowed for"] if shared.any() else []
        y = y + 0.3
    if len(names) <= MOST_WITH_DOTS and called.any():
        size = np.clip(300 / len(names), 4, 14)
        ax.scatter(x[called], y[called], s=size, color=INK, edgecolors="white", linewidths=0.4)
        notes.insert(0, "• significant")
    notes += ["grey: a study shows too little effect"] if np.isnan(matrix).any() else []
    if (n_studies := pairs.attrs.get("n_studies", 0)) > len(names):
        notes.append(f"the {len(names)} of {n_studies:,} studies with the strongest relations")
    ax.set_xlabel("\n".join(notes), fontsize="small")
    return ax


def draw_ranking(ranking: pd.DataFrame, ax: Axes, n_studies: int) -> Axes:
    """Draw the two ends of a query's ranking, with the most alike at the top."""
    known = ranking.dropna(subset="correlation")
    shown = ranking if len(ranking) <= n_studies else known
    rows, n_top = np.arange(min(len(shown), n_studies)), ceil(n_studies / 2)
    if len(shown) > n_studies:
        shown = pd.concat([known.head(n_top), known.tail(n_studies - n_top)])
        rows[n_top:] += 1
        between = f"{len(known) - n_studies:,} more"
        ax.text(0, n_top, between, ha="center", va="center", fontsize="small", color=INK, backgroundcolor="white")
    for call in shown["call"].unique():
        chosen = (shown["call"] == call).to_numpy()
        ax.hlines(rows[chosen], shown["ci_low"][chosen], shown["ci_high"][chosen], color=CALL_COLORS[call])
        ax.scatter(shown["correlation"][chosen], rows[chosen], s=22, color=CALL_COLORS[call], label=call, zorder=3)
    for row in rows[shown["correlation"].isna()]:
        ax.text(0.03, row, "no effect", va="center", fontsize="small", color=FAINT)
    ax.axvline(0, color=FAINT, linewidth=0.6)
    ax.set_yticks(rows, list(map(shortened, shown["study_b"])), fontsize="small")
    label = f"Correlation with {shortened(ranking['study_a'].iloc[0])}"
    if n_hidden := len(ranking) - len(known) - shown["correlation"].isna().sum():
        label += f"\n({n_hidden:,} without an effect not shown)"
    ax.set(xlim=(-1.05, 1.05), ylim=(rows.max(initial=0) + 0.6, -0.6), xlabel=label)
    return legend_above(ax) if len(shown) else ax


def _name_studies(ax: Axes, names: pd.Index) -> None:
    """Name as many studies as fit without overlap."""
    cell = _inches(ax) / len(names)
    step = ceil(0.8 * _SMALLEST_NAME / cell)
    size = min(0.833 * plt.rcParams["font.size"], 0.8 * 72 * cell * step)
    places, labels = range(0, len(names), step), [shortened(name, 30) for name in names[::step]]
    angle = 45 if len(names) <= MOST_WITH_NUMBERS else 90
    ax.set_xticks(places, labels, rotation=angle, ha="right", va="center", rotation_mode="anchor", fontsize=size)
    ax.set_yticks(places, labels, fontsize=size)
    ax.tick_params(length=0, pad=5)
    ax.grid(False)


def _inches(ax: Axes) -> float:
    """Return the side of the largest square in the Axes."""
    return float(min(ax.bbox.size) / ax.figure.dpi)
