"""Tools: differential expression in each study, and the methods that compare studies."""

from ._de import de
from ._dose_response import dose_response
from ._eci import eci
from ._enrich import enrich
from ._power import power
from ._replicability import replicability
from ._tost import tost

__all__ = ["de", "dose_response", "eci", "enrich", "power", "replicability", "tost"]
