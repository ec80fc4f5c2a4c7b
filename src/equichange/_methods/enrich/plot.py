"""Gene sets."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from ..._checks.arguments import check_choice, check_count
from ..._plots import canvas
from ..._plots.canvas import MAX_GENES, Drawn, facets, finish, legend_above, panels, rows_height, shortened
from ..._plots.palette import CALL_COLORS, DIRECTION_COLORS, FAINT, INK, NOT_TESTED
from ..._public import public
from ..._runner.getters import result_params
from . import get
from .charts import MOST_COLUMNS, SCORES, leading
from .keys import key_of_sets

_PAIR_ARROWS = {"up": "↑↑", "down": "↓↓", "up_down": "↑↓", "down_up": "↓↑"}
_LONGEST_NAME = 55


@public
def enrich(
    adata: AnnData,
    *,
    n_sets: int = 15,
    view: Literal["auto", "bars", "studies", "groups"] = "auto",
    study: str | None = None,
    group: str | None = None,
    key: str = "enrich",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Drawn:
    """Plot the most significant gene sets, and which way they go.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.enrich`.
    n_sets
        The number of sets to show.
    view
        `"bars"` draws each set's score with its `padj`, and for two studies an arrow for each. `"studies"` draws
        sets × studies, and `"groups"` sets × groups, such as cell types; of over 60, those with the strongest results.
        `"auto"` takes a matrix for a result with several studies or groups that were tested one by one.
    study
        The study to show, if each was tested by itself. Default: all.
    key
        As in :func:`equichange.get.enrich`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.eci(adata)
    >>> ec.tl.enrich(adata, {"interferon": adata.var_names[adata.var_names.str.match("IFI|OAS|ISG|MX")]})
    >>> ax = ec.pl.enrich(adata, show=False)
    >>> ax = ec.pl.enrich(adata, view="studies", show=False)
    """
    check_count("n_sets", n_sets, 1, MAX_GENES)
    check_choice("view", view, ("auto", "bars", "studies", "groups"))
    key = key_of_sets(adata, key)
    table, params = get.enrich(adata, key=key), result_params(adata, key, "enrich")
    label, is_pair = SCORES[params["method"]], "equivalent" in table["call"].cat.categories
    if view == "auto":
        several = [
            name
            for name, column, chosen in (("studies", "study", study), ("groups", "group", group))
            if "study" in table and column in table and chosen is None and table[column].nunique() > 1
        ]
        view = "bars" if not several else "studies" if several[0] == "studies" else "groups"

    if view == "bars":
        parts = facets(table, study=study, group=group)
        shown = [part.head(min(n_sets, max((part["score"] != 0).sum(), 1))) for part in parts.values()]
        axes = panels(parts, ax, (5 + _width_of_names(pd.concat(shown)["set"]), rows_height(max(map(len, shown)) + 1)))
        if is_pair and table["direction"].notna().any():
            label += "\narrows: " + ", ".join(shortened(name, 20) for name in params["studies"])
        for panel, part in zip(axes, shown, strict=True):
            draw_sets(part, panel, arrows=is_pair).set_xlabel(label)
        return finish(axes, show, "enrich")

    if view == "groups":
        if "group" not in table:
            raise ValueError(
                'This result has no groups. Use `view="studies"`, which after `across="groups"` shows the cell types.'
            )
        column, cells = "group", facets(table, group=group).values()
        ranked = parts = facets(pd.concat(cells), study=study)
    else:
        column, is_pair, ranked = "study", False, facets(table, group=group)
        parts = facets(pd.concat(facets(get.enrich(adata, per_study=True, key=key), study=study).values()), group=group)
    sets = {title: leading(ranked[title], "set", n_sets) for title in parts}
    n_columns = min(max(part[column].nunique() for part in parts.values()), MOST_COLUMNS)
    width = 2.4 + 0.34 * n_columns + _width_of_names(pd.concat(sets.values()))
    axes = panels(parts, ax, (width, 0.5 + rows_height(max(5, *map(len, sets.values())))))
    for panel, (title, part) in zip(axes, parts.items(), strict=True):
        order = pd.Index(params["studies"] if column == "study" else table["group"].unique())
        order = order[order.isin(leading(part, column, MOST_COLUMNS))]
        draw_set_matrix(part, panel, pd.Index(sets[title]), order.rename(column), label, is_pair=is_pair)
    return finish(axes, show, "enrich")


def draw_sets(table: pd.DataFrame, ax: Axes, *, arrows: bool) -> Axes:
    """Draw a bar per row of :func:`equichange.get.enrich`, from the top."""
    rows, called = np.arange(len(table)), (table["call"] != "none").to_numpy()
    for call in table["call"].unique():
        chosen = (table["call"] == call).to_numpy()
        color, name = (
            (CALL_COLORS | DIRECTION_COLORS)[call],
            "not significant" if call == "none" else call,
        )
        ax.barh(rows[chosen], table["score"][chosen], color=color, label=name)
    ax.set_yticks(rows, [shortened(name, _LONGEST_NAME) for name in table["set"]], fontsize="small")
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.axvline(0, color=FAINT, linewidth=0.6)
    notes = [f"{padj:.2g}" for padj in table["padj"]]
    if arrows:
        notes = [f"{_PAIR_ARROWS.get(way, '')}  {note}" for way, note in zip(table["direction"], notes, strict=True)]
    right = ax.secondary_yaxis("right")
    right.set_yticks(rows, notes, fontsize="small")
    right.set_ylabel("padj")
    right.tick_params(length=0)
    for labels in (ax.get_yticklabels(), right.get_yticklabels()):
        for text, is_called in zip(labels, called, strict=True):
            text.set_color(INK if is_called else "#777777")
    return legend_above(ax)


def draw_set_matrix(
    table: pd.DataFrame, ax: Axes, sets: pd.Index, columns: pd.Index, label: str, *, is_pair: bool
) -> None:
    """Draw sets × `columns`, whose name is `study` or `group`, and mark the significant scores."""
    y, x = sets.get_indexer(table["set"]), columns.get_indexer(table[columns.name])
    cells = table.assign(x=x, y=y)[(x >= 0) & (y >= 0)]
    scores = np.full((len(sets), len(columns)), np.nan)
    scores[cells["y"], cells["x"]] = cells["score"]
    reach = np.nanmax(np.abs(scores), initial=3)
    colors = (canvas.AGREEMENT if is_pair else canvas.UP_DOWN).with_extremes(bad=NOT_TESTED)
    image = ax.imshow(scores, cmap=colors, vmin=-reach, vmax=reach, aspect="auto")
    ends = "← inverse      equivalent →" if is_pair else "← down      up →"
    ax.figure.colorbar(image, ax=ax, label=f"{label}\n{ends}", shrink=0.8)
    for cell in cells[cells["call"] != "none"].itertuples():
        mark = _PAIR_ARROWS.get(cell.direction, "•") if is_pair else {"up": "↑", "down": "↓"}[cell.call]
        color = "white" if abs(cell.score) > 0.6 * reach else INK
        ax.text(cell.x, cell.y, mark, ha="center", va="center", fontsize="small", color=color)
    names = [shortened(name, 30) for name in columns]
    ax.set_xticks(range(len(columns)), names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(sets)), [shortened(name, _LONGEST_NAME) for name in sets])
    ax.set_xlabel("arrows: significant" + ("; grey: not tested" if np.isnan(scores).any() else ""), fontsize="small")
    ax.tick_params(labelsize="small")
    ax.grid(False)


def _width_of_names(names: pd.Series) -> float:
    return 0.085 * min(names.str.len().max(), _LONGEST_NAME)
