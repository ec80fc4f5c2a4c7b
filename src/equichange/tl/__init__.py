"""Tools: differential expression in each study, and the methods that compare studies."""

from ._de import de
from ._eci import eci
from ._replicability import replicability
from ._tost import tost

__all__ = ["de", "eci", "replicability", "tost"]
