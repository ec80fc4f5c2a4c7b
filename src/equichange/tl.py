"""Tools: differential expression in each study, and the methods that compare studies."""

from ._methods.de.tool import de
from ._methods.de_ratios.tool import de_ratios
from ._methods.dose.benchmark_dose import benchmark_dose
from ._methods.dose.dose_response import dose_response
from ._methods.dose.point_of_departure import point_of_departure
from ._methods.eci.tool import eci
from ._methods.enrich.tool import enrich
from ._methods.ftest.tool import ftest
from ._methods.holdout.tool import holdout
from ._methods.impact.tool import impact
from ._methods.meta.tool import meta
from ._methods.power.tool import power
from ._methods.rank_overlap.tool import rank_overlap
from ._methods.rbm.tool import rbm
from ._methods.replicability.tool import replicability
from ._methods.sam.tool import sam
from ._methods.score.tool import score
from ._methods.screen.tool import screen
from ._methods.sdef.tool import sdef
from ._methods.sharing.tool import sharing
from ._methods.tost.tool import tost

__all__ = [name for name in dir() if not name.startswith("_")]
