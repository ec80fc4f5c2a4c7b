"""Leave one study out, and test the signature of the others in it."""

from ..._runner.declaration import CommandUse, Method, Needs

HOLDOUT = Method(
    "holdout",
    __name__,
    "compares studies",
    Needs(("log_fc", "pval")),
    report_order=50,
    command=CommandUse(lambda studies: studies.n_studies > 2 and studies.across == "studies"),
)
METHODS = [HOLDOUT]
