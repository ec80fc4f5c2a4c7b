"""Label the points of a scatter plot so that the labels do not overlap."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from ._canvas import FAINT, INK, literal

_DISTANCES = (5, 14, 24, 36, 50, 66, 85, 110, 140)  # points
_GRID = 128
_ANGLES = np.radians(np.arange(0, 360, 15))


def label_points(axes: Sequence[Axes], points: Sequence[pd.DataFrame]) -> None:
    """Write each panel's `gene` beside its `x` and `y`. Call it last, when the layout is settled."""
    if figure := axes[0].get_figure(root=True):
        figure.draw_without_rendering()
    for ax, table in zip(axes, points, strict=True):
        _label_panel(ax, table.dropna(subset=["x", "y"]))


def _label_panel(ax: Axes, points: pd.DataFrame) -> None:
    pixels_per_point = ax.figure.dpi / 72
    anchors = ax.transData.transform(points[["x", "y"]].to_numpy(float).reshape(-1, 2))
    taken = [Bbox([anchor, anchor]).padded(2 * pixels_per_point) for anchor in anchors]
    if legend := ax.get_legend():
        taken.append(legend.get_window_extent())
    points_in = _point_counter(ax)
    distances = np.repeat(_DISTANCES, len(_ANGLES))
    directions = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    for point, anchor in zip(points.itertuples(), anchors, strict=True):
        style: dict[str, Any] = {
            "fontsize": "x-small",
            "color": INK,
            "ha": "center",
            "va": "center",
            "in_layout": False,
        }
        probe = ax.text(0, 0, literal(point.gene), **style)
        half = np.array(probe.get_window_extent().size) / 2 + pixels_per_point
        probe.remove()
        # The box is pushed out along each direction until its edge is at the distance.
        to_edge = 1 / (np.abs(directions) / half).max(axis=1, keepdims=True)
        centres = np.vstack([anchor + directions * (to_edge + d * pixels_per_point) for d in _DISTANCES])
        low, high = centres - half, centres + half
        others = np.array([box.extents for box in taken])
        overlaps = ((low[:, None] < others[:, 2:]) & (high[:, None] > others[:, :2])).all(axis=2).any(axis=1)
        inside = ((low > ax.bbox.min) & (high < ax.bbox.max)).all(axis=1)
        if (free := np.flatnonzero(inside & ~overlaps)).size:
            # Near is good, but an empty spot is worth a longer line.
            best = free[np.argmin(distances[free] + 12 * np.sqrt(points_in(low[free], high[free])))]
            taken.append(Bbox([low[best], high[best]]))
            ax.annotate(
                literal(point.gene),
                (point.x, point.y),
                (centres[best] - anchor) / pixels_per_point,
                textcoords="offset points",
                arrowprops={"arrowstyle": "-", "color": FAINT, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1},
                bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.6, "pad": 0.5},
                **style,
            )


def _point_counter(ax: Axes) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a function that counts the scatter's points in boxes, given their corners in pixels."""
    offsets = [np.asarray(collection.get_offsets()) for collection in ax.collections]
    x, y = ax.transData.transform(np.vstack([np.empty((0, 2)), *offsets])).T
    edges = np.linspace(ax.bbox.min, ax.bbox.max, _GRID + 1).T
    totals = np.pad(np.histogram2d(x, y, edges)[0].cumsum(axis=0).cumsum(axis=1), (1, 0))

    def count(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        left, bottom = (np.searchsorted(edges[k], low[:, k]) - 1 for k in (0, 1))
        right, top = (np.searchsorted(edges[k], high[:, k]) for k in (0, 1))
        return totals[right, top] - totals[left, top] - totals[right, bottom] + totals[left, bottom]

    return count
