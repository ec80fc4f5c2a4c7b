"""Label the points of a scatter plot so that the labels cover neither each other nor any point."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection

from .canvas import literal
from .palette import FAINT, INK

# In points: how far a label may stand from its point, and how far it keeps from the edge of any.
_DISTANCES = (5, 10, 16, 24, 34, 46, 60, 80, 105, 140, 180, 240)
_CLEARANCE = 2
_ANGLES = np.radians(np.arange(0, 360, 10))
_GRID = 400
# A line through another label is as bad as one that is longer by so many points.
_CROSSING = 60
_MAX_WIDENINGS = 3
_STYLE: dict[str, Any] = {"fontsize": "x-small", "color": INK, "ha": "center", "va": "center", "in_layout": False}


def label_points(axes: Sequence[Axes], points: Sequence[pd.DataFrame]) -> None:
    """Write each panel's `gene` beside its `x` and `y`. Call it last, when the layout is settled.

    Axes without room for all labels are widened. A label that still finds none is left out.
    """
    waiting = [(ax, table.dropna(subset=["x", "y"])) for ax, table in zip(axes, points, strict=True) if len(table)]
    placed: dict[Axes, np.ndarray] = {}
    for widenings in range(_MAX_WIDENINGS + 1):
        if waiting and (figure := axes[0].get_figure(root=True)):
            figure.draw_without_rendering()
        placed = {ax: _label_offsets(ax, table) for ax, table in waiting}
        crowded = [ax for ax, offsets in placed.items() if np.isnan(offsets).any()]
        if not crowded or widenings == _MAX_WIDENINGS:
            break
        for ax in crowded:
            corners = ax.transData.inverted().transform(ax.bbox.expanded(1.15, 1.15).get_points())
            ax.set(xlim=corners[:, 0], ylim=corners[:, 1])
    line = {"arrowstyle": "-", "color": FAINT, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1}
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.6, "pad": 0.5}
    style: dict[str, Any] = _STYLE | {"textcoords": "offset points", "bbox": box}
    for ax, table in waiting:
        for point, offset in zip(table.itertuples(), placed[ax], strict=True):
            if not np.isnan(offset).any():
                ax.annotate(literal(point.gene), (point.x, point.y), offset, arrowprops=line, **style)


def _label_offsets(ax: Axes, points: pd.DataFrame) -> np.ndarray:
    """Return where each label's centre lies from its point, in points; NaN if there is no room."""
    pixels_per_point = ax.figure.dpi / 72
    anchors = ax.transData.transform(points[["x", "y"]].to_numpy(float).reshape(-1, 2))
    legend = ax.get_legend()
    boxes = np.array([legend.get_window_extent().extents] if legend else []).reshape(-1, 4)
    lines = np.empty((0, 4))
    scatters = [drawn for drawn in ax.collections if isinstance(drawn, PathCollection)]
    radius = max((scatter.get_sizes().max(initial=0) for scatter in scatters), default=0) ** 0.5 / 2
    points_in, clearance = _point_counter(ax, scatters), (radius + _CLEARANCE) * pixels_per_point
    distances = np.repeat(_DISTANCES, len(_ANGLES))
    directions = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_DISTANCES), 1))
    offsets = np.full((len(points), 2), np.nan)
    for number, (name, anchor) in enumerate(zip(points["gene"], anchors, strict=True)):
        probe = ax.text(0, 0, literal(name), **_STYLE)
        half = np.array(probe.get_window_extent().size) / 2 + pixels_per_point
        probe.remove()
        # The box is pushed out along each direction until its edge is at the distance.
        to_edge = 1 / (np.abs(directions) / half).max(axis=1)
        centres = anchor + directions * (to_edge + distances * pixels_per_point)[:, None]
        low, high = centres - half, centres + half
        overlaps = ((low[:, None] < boxes[:, 2:]) & (high[:, None] > boxes[:, :2])).all(axis=2).any(axis=1)
        inside = ((low > ax.bbox.min) & (high < ax.bbox.max)).all(axis=1)
        free = np.flatnonzero(inside & ~overlaps & (points_in(low - clearance, high + clearance) == 0))
        if free.size:
            free_boxes = np.hstack([low, high])[free]
            free_lines = np.hstack([np.broadcast_to(anchor, centres.shape), centres])[free]
            crossings = _crosses(free_lines, boxes).sum(axis=1) + _crosses(lines, free_boxes).sum(axis=0)
            best = np.argmin(distances[free] + _CROSSING * crossings)
            boxes, lines = np.vstack([boxes, free_boxes[best]]), np.vstack([lines, free_lines[best]])
            offsets[number] = (centres[free[best]] - anchor) / pixels_per_point
    return offsets


def _crosses(lines: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return lines × boxes: whether the line passes through the box. Each is given by two corners."""
    start, step = lines[:, None, :2], lines[:, None, 2:] - lines[:, None, :2]
    step = np.where(step == 0, 1e-9, step)
    one, other = (boxes[:, :2] - start) / step, (boxes[:, 2:] - start) / step
    enters, leaves = np.minimum(one, other).max(axis=2), np.maximum(one, other).min(axis=2)
    return np.maximum(enters, 0) < np.minimum(leaves, 1)


def _point_counter(ax: Axes, scatters: Sequence[PathCollection]) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a function that counts the scatter's points in boxes, given their corners in pixels."""
    offsets = [np.asarray(scatter.get_offsets()) for scatter in scatters]
    x, y = ax.transData.transform(np.vstack([np.empty((0, 2)), *offsets])).T
    edges = np.linspace(ax.bbox.min, ax.bbox.max, _GRID + 1).T
    totals = np.pad(np.histogram2d(x, y, edges)[0].cumsum(axis=0).cumsum(axis=1), (1, 0))

    def count(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        left, bottom = ((np.searchsorted(edges[k], low[:, k]) - 1).clip(0, _GRID) for k in (0, 1))
        right, top = (np.searchsorted(edges[k], high[:, k]).clip(0, _GRID) for k in (0, 1))
        return totals[right, top] - totals[left, top] - totals[right, bottom] + totals[left, bottom]

    return count
