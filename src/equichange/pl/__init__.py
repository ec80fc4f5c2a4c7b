"""Plots. Each takes `ax` and `show`, and returns its Axes when it is not shown."""

from ._gene import gene
from ._intervals import eci_intervals, forest
from ._matrices import dotplot, heatmap, similarity
from ._scatter import eci, tost, volcano

__all__ = ["dotplot", "eci", "eci_intervals", "forest", "gene", "heatmap", "similarity", "tost", "volcano"]
