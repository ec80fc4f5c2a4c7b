"""The kinds of chart that the report's page draws. A method says what to show, and the browser lays it out.

A column called `gene` holds `var_names`. It is shown by its symbols, and its points open their gene.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Axis:
    """A column, and how to show it."""

    column: str
    label: str = ""
    scale: Literal["linear", "log", "ln", "p"] = "linear"
    """With `ln` the column holds natural logs, and with `p` p-values, which are drawn as −log10."""
    ticks: Sequence[tuple[float, str]] = ()
    """Places and their labels, instead of round numbers."""


@dataclass(frozen=True)
class Colors:
    """Colours by a column. Rows whose label is `none` stay in the background."""

    column: str
    palette: Mapping[str, str] | None = None
    """In the order of the legend. Without one, the labels are numbers, and are coloured by their rank."""
    title: str = ""
    counted: bool = False
    """Whether the legend counts each label's rows."""


@dataclass(frozen=True)
class Guide:
    """A dashed line, with a band of the `margin` on each side."""

    slope: float
    intercept: float = 0
    margin: float = 0
    color: str = ""


@dataclass(frozen=True)
class Scatter:
    """A point per row, and lines."""

    x: Axis
    y: Axis
    name: str
    """The column that names a point."""
    rows: pd.DataFrame | None = None
    """By default the part's rows of the chapter's `estimates` or first table, which the page holds only once."""
    colors: Colors | None = None
    shown: Sequence[str] = ()
    """Further columns to show with a point's name."""
    lines: pd.DataFrame | None = None
    """With the columns of the points, and for a band `low` and `high`."""
    series: str = ""
    """The column that tells the lines apart."""
    steps: bool = False
    trend: Literal["", "means", "straight"] = ""
    """A line through the points of each series."""
    guides: Sequence[Guide] = ()
    square: bool = False
    """Whether both axes have the same range around 0."""
    from_zero: bool = False
    n_labelled: int = 0
    """So many of the first points have their names written, except those in the background."""
    ringed: str = ""
    """A column of booleans. These points are circled and named."""


@dataclass(frozen=True)
class Rows:
    """A line per `label`: an estimate with its interval, or several named points with their mean."""

    x: Axis
    label: str
    rows: pd.DataFrame | None = None
    low: str = "ci_low"
    high: str = "ci_high"
    colors: Colors | None = None
    shown: Sequence[str] = ()
    reference: float | None = None
    """Where to draw a line, such as that of no change."""
    note: str = ""
    """A column to write beside each line, instead of its estimate."""
    bars: bool = False
    """Whether to draw a bar from `low` to `high`."""
    name: str = ""
    """The column that names the points, if a line has several."""
    link: str = ""
    """Two points with the same text in this column are joined."""
    block: str = ""
    """A rule parts the lines where this column changes."""


@dataclass(frozen=True)
class Matrix:
    """A coloured cell per row of a table, which also gives the order."""

    row: Axis
    column: Axis
    value: Axis
    rows: pd.DataFrame
    ramp: Sequence[str]
    """Colours at even steps between the `limits`."""
    limits: tuple[float, float]
    marked: str = ""
    """A column of booleans. These cells get a dot."""
    shown: Sequence[str] = ()
    is_map: bool = False
    """Whether the cells are the steps of two scales, of which only some need a name."""


Chart = Scatter | Rows | Matrix


@dataclass(frozen=True)
class SampleChart:
    """A chart of any one gene's samples. Its `rows` and `lines` lack the column `value`, which that gene fills."""

    label: str
    """Its group, if there are any."""
    chart: Scatter | Rows
    values: Callable[[np.ndarray], np.ndarray]
    """Takes positions of genes, and returns genes × the rows, followed by the points of the lines."""
    marks_estimates: bool = False
    """Whether the gene's estimates are places on the x axis, as doses are."""
