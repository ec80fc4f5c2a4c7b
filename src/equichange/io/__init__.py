"""Read expression matrices, and the result tables of other tools."""

from ._geo import read_geo
from ._matrix.read import read_matrix
from ._results.read import read_de

__all__ = ["read_de", "read_geo", "read_matrix"]
