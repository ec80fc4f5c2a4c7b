"""Read the result tables of other tools."""

from ._read_de import read_de

__all__ = ["read_de"]
