"""Preprocessing: bring studies into one AnnData."""

from ._combine import combine

__all__ = ["combine"]
