"""Significance analysis of microarrays."""

from ..._runner.declaration import Method, Needs

SAM = Method(
    "sam", __name__, "builds on a result", Needs(min_studies=1, samples=True), stored_as="de", report_order=160
)
METHODS = [SAM]
