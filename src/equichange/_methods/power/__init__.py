"""Plan the next studies from a pilot."""

from ..._comparison.pair import EFFECT_COLUMNS
from ..._runner.declaration import Method, Needs

POWER = Method(
    "power", __name__, "compares studies", Needs(EFFECT_COLUMNS, max_studies=2, unshrunken=True), report_order=200
)
METHODS = [POWER]
