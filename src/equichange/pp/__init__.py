"""Preprocessing: bring studies into one AnnData."""

from ._annotate import annotate
from ._combine import combine
from ._drop_studies import drop_studies
from ._pseudobulk import pseudobulk

__all__ = ["annotate", "combine", "drop_studies", "pseudobulk"]
