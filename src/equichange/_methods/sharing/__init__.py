"""How effects are shared among many studies."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._runner.calls import with_calls
from ..._runner.declaration import CommandUse, Method, Needs
from ..._runner.getters import result_params
from ..._runner.view import View
from . import get


def _effects(adata: AnnData, key: str) -> pd.DataFrame:
    """Return the posterior effects under the names of a study's columns."""
    table = get.sharing(adata, key=key)
    return table.assign(df=np.inf, pval=table["lfsr"], padj=table["lfsr"])


def _calls(adata: AnnData, key: str) -> pd.DataFrame:
    table = _effects(adata, key)
    return with_calls(table, table["log_fc"])


def _view(adata: AnnData, key: str) -> View:
    return View(
        get.taking_turns(get.sharing_patterns(adata, key=key)),
        _effects(adata, key),
        quantity="Posterior log$_2$ fold change",
        error_rate="lfsr",
        alpha=result_params(adata, key, "sharing")["alpha"],
    )


SHARING = Method(
    "sharing",
    __name__,
    "compares studies",
    Needs(
        ("log_fc", "se"),
        max_studies=100,
        unshrunken=True,
        if_too_many="Name some with `studies=`; `get.similarity` finds those that act alike.",
    ),
    report_order=20,
    calls=_calls,
    view=_view,
    shared_plots={"heatmap": 1, "dotplot": 2},
    command=CommandUse(lambda studies: studies.n_studies > 2),
)
METHODS = [SHARING]
