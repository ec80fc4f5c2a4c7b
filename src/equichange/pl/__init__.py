"""Plots. Each takes `ax` and `show`, and returns its Axes when it is not shown."""

from ._gene import gene
from ._intervals import eci_intervals
from ._scatter import eci, volcano

__all__ = ["eci", "eci_intervals", "gene", "volcano"]
