"""What all plots share: panels, colours, literal text, and showing or returning the Axes."""

import sys
from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from textwrap import wrap

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from .._checks.labels import as_label
from .._checks.messages import listing, logger
from .palette import AGREEMENT_RAMP, UP_DOWN_RAMP

AGREEMENT = LinearSegmentedColormap.from_list("agreement", AGREEMENT_RAMP)
UP_DOWN = LinearSegmentedColormap.from_list("up_down", UP_DOWN_RAMP)
MAX_PANELS, MAX_GENES = 60, 200
RASTERIZE_FROM = 1000
_PANELS_PER_ROW = 4

Drawn = Axes | list[Axes] | None


def literal(text: object) -> str:
    """Keep matplotlib from reading a user's label as a formula."""
    return str(text).replace("$", r"\$")


def wrapped(text: object, width: int = 28) -> str:
    """Break a user's label into lines that fit a panel."""
    return literal("\n".join(wrap(str(text), width)))


def shortened(text: str, width: int = 40) -> str:
    """Cut a user's label to one line."""
    return literal(text if len(text) <= width else text[: width - 1] + "…")


def legend_above(ax: Axes) -> Axes:
    """Put the legend in one row between a panel and its title."""
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small", borderpad=0)
    ax.set_title(ax.get_title(), pad=22)
    return ax


def select(table: pd.DataFrame, column: str, wanted: object | None) -> pd.DataFrame:
    """Keep the rows of one study or group; all rows for `None`."""
    if wanted is None:
        return table
    if column not in table:
        raise ValueError(f"This result has no {column}s. Leave out `{column}`.")
    if not (chosen := table[column] == as_label(wanted)).any():
        raise ValueError(f"There is no {column} {wanted!r}. Choose from: {listing(table[column].unique(), 30)}.")
    return table[chosen]


def facets(table: pd.DataFrame, **wanted: object | None) -> dict[str, pd.DataFrame]:
    """Split a table into panels by the given columns, such as `group=None` for all groups. Keys are titles."""
    if table.empty:
        raise ValueError("There is nothing to plot: no gene of this result is left in the AnnData.")
    for column, value in wanted.items():
        table = select(table, column, value)
    columns = [column for column in wanted if column in table]
    if not columns:
        return {"": table}
    parts = table.groupby(columns, sort=False, dropna=False)
    return {", ".join(label for label in labels if pd.notna(label)): part for labels, part in parts}


def panels(
    titles: Sequence[str] | Mapping[str, object], ax: Axes | None, size: Sequence[float | None] = (None, None)
) -> list[Axes]:
    """Return an Axes per title: the user's, or new ones of `size` inches each, by default the figure size."""
    if len(titles) > (MAX_PANELS if ax is None else 1):
        room = f"at most {MAX_PANELS} fit a figure" if ax is None else "`ax` is one"
        raise ValueError(f"This plot has {len(titles)} panels, but {room}. Choose one `group` or `study`.")
    axes = [] if ax is None else [ax]
    if ax is None:
        width, height = (side or default for side, default in zip(size, plt.rcParams["figure.figsize"], strict=True))
        if len(titles) > 1 and size[0] is None:
            width = min(width, height)
        n_rows = ceil(len(titles) / _PANELS_PER_ROW)
        n_columns = ceil(len(titles) / n_rows)
        figure = plt.figure(figsize=(width * n_columns, height * n_rows), layout="constrained")
        axes = [figure.add_subplot(n_rows, n_columns, number + 1) for number in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_axisbelow(True)
        if title:
            panel.set_title(wrapped(title))
    return axes


def rows_height(n_rows: int) -> float:
    """Return the height in inches of a panel with a line of text per row."""
    return 1.5 + 0.24 * n_rows


def finish(axes: list[Axes], show: bool | None, name: str) -> Drawn:
    """Save and show the figure as `sc.settings` say, or return the Axes: a list if there are several, as in scanpy."""
    # scanpy is slow to import, and has its default settings until the user has done so.
    settings = getattr(sys.modules.get("scanpy"), "settings", None)
    if settings is not None and settings.autosave:
        path = Path(settings.figdir) / f"equichange_{name}{settings.plot_suffix}.{settings.file_format_figs}"
        path.parent.mkdir(parents=True, exist_ok=True)
        axes[0].get_figure(root=True).savefig(path, bbox_inches="tight")  # type: ignore[union-attr]
        logger.warning("Saving the figure to %s.", path)
    if show or (show is None and (settings is None or settings.autoshow)):
        plt.show()
        return None
    return axes[0] if len(axes) == 1 else axes
