"""Take a result's genes back to samples or cells."""

from ..._runner.declaration import Method

SCORE = Method("score", __name__, "builds on a result")
METHODS = [SCORE]
