"""Differential expression, study by study, and what shows the studies of any method."""

import pandas as pd
from anndata import AnnData

from ..._runner.calls import with_calls
from ..._runner.declaration import Method
from . import get


def _calls(adata: AnnData, key: str) -> pd.DataFrame:
    table = get.de(adata, key=key)
    return with_calls(table, table["log_fc"])


DE = Method("de", __name__, "makes studies", report_order=140, calls=_calls)
METHODS = [DE]
