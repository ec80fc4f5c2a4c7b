"""How much each study changes, all genes together."""

from ..._runner.declaration import Method, Needs

IMPACT = Method(
    "impact",
    __name__,
    "builds on a result",
    Needs(("log_fc", "se"), min_studies=1, unshrunken=True),
    report_order=5,
)
METHODS = [IMPACT]
