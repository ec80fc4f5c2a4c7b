"""Resampling-based empirical Bayes tests."""

from ..._runner.declaration import Method, Needs

RBM = Method(
    "rbm", __name__, "builds on a result", Needs(min_studies=1, samples=True), stored_as="de", report_order=150
)
METHODS = [RBM]
