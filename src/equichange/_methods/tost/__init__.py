"""Equivalence within a margin."""

from ..._comparison.pair import EFFECT_COLUMNS
from ..._comparison.set_claims import in_both_studies
from ..._runner.calls import with_pair_calls
from ..._runner.declaration import CommandUse, Method, Needs
from . import get

TOST = Method(
    "tost",
    __name__,
    "compares studies",
    Needs(EFFECT_COLUMNS, max_studies=2, unshrunken=True),
    report_order=60,
    calls=lambda adata, key: with_pair_calls(get.tost(adata, key=key)),
    set_claim=in_both_studies,
    command=CommandUse(lambda studies: studies.n_studies == 2, options=["margin"]),
)
METHODS = [TOST]
