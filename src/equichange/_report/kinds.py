"""The order of the sections."""

from .._methods.de.report import DE
from .._methods.dose.report import BENCHMARK_DOSE, DOSE_RESPONSE, POINT_OF_DEPARTURE
from .._methods.eci.report import ECI
from .._methods.enrich.report import ENRICH
from .._methods.holdout.report import HOLDOUT
from .._methods.meta.report import META
from .._methods.power.report import POWER
from .._methods.rank_overlap.report import RANK_OVERLAP
from .._methods.rbm.report import RBM
from .._methods.replicability.report import REPLICABILITY
from .._methods.sam.report import SAM
from .._methods.sdef.report import SDEF
from .._methods.sharing.report import SHARING
from .._methods.tost.report import TOST

KINDS = {
    "eci": ECI,
    "sharing": SHARING,
    "replicability": REPLICABILITY,
    "meta": META,
    "holdout": HOLDOUT,
    "tost": TOST,
    "enrich": ENRICH,
    "rank_overlap": RANK_OVERLAP,
    "sdef": SDEF,
    "point_of_departure": POINT_OF_DEPARTURE,
    "benchmark_dose": BENCHMARK_DOSE,
    "dose_response": DOSE_RESPONSE,
    "de": DE,
    "rbm": RBM,
    "sam": SAM,
    "power": POWER,
}
