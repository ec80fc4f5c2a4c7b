"""Preprocessing: bring studies into one AnnData."""

from ._combine import combine
from ._pseudobulk import pseudobulk

__all__ = ["combine", "pseudobulk"]
