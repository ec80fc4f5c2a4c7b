"""How alike whole studies are."""

from ..._runner.declaration import Method, Needs

SIMILARITY = Method(
    "similarity",
    __name__,
    "compares studies",
    # All pairs of more studies would take over 3 GB.
    Needs(
        ("log_fc",), max_studies=3000, if_too_many="Name fewer with `studies=`, or rank them against one with `query=`."
    ),
    namespace="get",
    report_order=130,
)
METHODS = [SIMILARITY]
