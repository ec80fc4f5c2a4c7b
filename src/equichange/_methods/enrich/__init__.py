"""Gene sets that change, in one study or in several."""

from ..._runner.declaration import Method

ENRICH = Method("enrich", __name__, "builds on a result", report_order=70)
METHODS = [ENRICH]
