"""Draw a result's plots as images, and find where their genes are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import signature
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from .._checks.messages import logger
from .._runner.chapter import Plot, Stored
from .content import Gallery, Part

# Of one plot, and of the whole page, though every plot gets one.
MAX_FIGURES, MAX_ON_PAGE = 24, 80
# The page shows an inch as so many pixels. Images have twice as many, for sharp screens.
_PIXELS_PER_INCH = 92
_LARGEST_SIDE = 3000
_ALONE, _AMONG_OTHERS = (5.6, 5.2), (3.55, 3.6)


@dataclass(frozen=True)
class Picture:
    """One figure."""

    label: str
    png: bytes
    width: int
    height: int
    points: pd.DataFrame | None
    """The `name` of the gene at each `x` and `y`, in pixels from the top left, and the columns to show with it."""


def figures_per_plot(galleries: Sequence[Gallery]) -> int:
    """Return the most figures that a plot may have, so that the page stays small."""
    sizes = np.array([len(gallery.parts) for gallery in galleries])
    return max((n for n in range(1, MAX_FIGURES + 1) if np.minimum(sizes, n).sum() <= MAX_ON_PAGE), default=1)


def draw(gallery: Gallery, stored: Stored, limit: int) -> tuple[list[Picture], list[str]]:
    """Return a gallery's figures, and what to say of those that are missing."""
    pictures, notes = [], dict[str, None]()
    size = gallery.plot.size or (_ALONE if len(gallery.parts) == 1 else _AMONG_OTHERS)
    for part in gallery.parts[:limit]:
        try:
            with _own_figures(size):
                pictures.append(_picture(gallery.plot, part, stored))
        except Exception as error:  # no plot's fault is to cost the whole report
            if not isinstance(error, ValueError):
                logger.warning("A figure of %r failed, and the report says so: %r", stored.key, error)
            notes[f"No figure{f' for {part.label}' if part.label else ''}. {error}".replace("`", "")] = None
    if len(gallery.parts) > limit:
        notes[f"Of {len(gallery.parts):,} such figures, the page has room for the {limit} most notable."] = None
    return pictures, list(notes)


@contextmanager
def _own_figures(size: tuple[float, float]) -> Iterator[None]:
    """Draw in one style whatever the user has set, and leave no figure for a notebook to show."""
    before = set(plt.get_fignums())
    style = {"figure.figsize": size, "font.size": 11, "axes.spines.top": False, "axes.spines.right": False}
    try:
        with plt.ioff(), plt.style.context(["default", style, {"figure.dpi": 2 * _PIXELS_PER_INCH}]):
            yield
    finally:
        for number in set(plt.get_fignums()) - before:
            plt.close(number)


def plotted(plot: Plot, part: Part, stored: Stored) -> Axes:
    """Call a plot for one part of a result, and return its first panel."""
    options = {**part.where, **plot.options}
    if "gene_symbols" in signature(plot.draw).parameters:
        options["gene_symbols"] = stored.gene_symbols
    drawn = plot.draw(stored.adata, key=stored.key, show=False, **options)
    return drawn if isinstance(drawn, Axes) else drawn[0]


def _picture(plot: Plot, part: Part, stored: Stored) -> Picture:
    ax = plotted(plot, part, stored)
    figure = ax.get_figure(root=True)
    assert isinstance(figure, Figure)
    raw, png = BytesIO(), BytesIO()
    dpi = min(figure.dpi, _LARGEST_SIDE / max(figure.get_size_inches()))
    # Cropping would move the points.
    crop = "tight" if plot.points is None else None
    figure.savefig(raw, format="png", dpi=dpi, bbox_inches=crop, pil_kwargs={"compress_level": 0})
    image = Image.open(raw).convert("RGB")
    # A palette makes the file a third as large.
    image.quantize(255, Image.Quantize.MAXCOVERAGE).save(png, "png")
    width, height = (round(side / dpi * _PIXELS_PER_INCH) for side in image.size)
    points = None
    if plot.points is not None:
        shares = (ax.transData + figure.transFigure.inverted()).transform(np.column_stack(plot.points(part.rows)))
        points = part.rows[["gene", *plot.shown]].assign(x=shares[:, 0] * width, y=(1 - shares[:, 1]) * height)
        # Of the genes on one pixel, the most significant is the one to name.
        points = points.dropna(subset=["x", "y"]).round({"x": 0, "y": 0}).drop_duplicates(["x", "y"])
        points.insert(0, "name", stored.symbols.loc[points.pop("gene")].to_numpy())
    return Picture(part.label, png.getvalue(), width, height, points)
