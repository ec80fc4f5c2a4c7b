"""Tools: differential expression in each study, and the methods that compare studies."""

from ._de import de
from ._eci import eci

__all__ = ["de", "eci"]
