"""The Equivalent Change Index."""

from ..._comparison.pair import EFFECT_COLUMNS
from ..._comparison.set_claims import in_both_studies
from ..._runner.calls import with_pair_calls
from ..._runner.declaration import CommandUse, Method, Needs
from ..._runner.view import View
from . import get

ECI = Method(
    "eci",
    __name__,
    "compares studies",
    Needs(EFFECT_COLUMNS, max_studies=2, unshrunken="min_ratio"),
    report_order=10,
    calls=lambda adata, key: with_pair_calls(get.eci(adata, key=key)),
    set_claim=in_both_studies,
    view=lambda adata, key: View(get.eci(adata, key=key), quantity="ECI", agreement="eci"),
    shared_plots={"dotplot": 1},
    command=CommandUse(lambda studies: studies.n_studies == 2 and studies.has_errors, is_main=True),
)
METHODS = [ECI]
