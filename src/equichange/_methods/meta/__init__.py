"""Random-effects meta-analysis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._comparison.set_claims import SetClaim, in_one_study
from ..._dependence.policy import Dependence
from ..._runner.calls import with_calls
from ..._runner.declaration import CommandUse, Method, Needs
from ..._runner.view import Diamond, View
from ..._store.results import read_result
from . import get
from .stats import interval_pvalue, pooled_without_strongest


def _calls(adata: AnnData, key: str) -> pd.DataFrame:
    table = get.meta(adata, key=key)
    return with_calls(table, table["effect"])


def _set_claim(scores: np.ndarray, dependence: Dependence, params: Mapping[str, Any]) -> SetClaim:
    allowed = dependence.for_fdr
    pooled = pooled_without_strongest(scores, np.ones((scores.shape[1],) * 2) if allowed is None else allowed)
    return replace(in_one_study(pooled), signs=np.sign(np.nansum(scores, axis=1, keepdims=True)), n_studies=2)


def _view(adata: AnnData, key: str) -> View:
    result = read_result(adata, key, "meta")
    alpha = result.params["alpha"]

    def diamond(gene: pd.Series, shares: np.ndarray) -> Diamond:
        # The stored p-value was refined by all genes.
        alone = interval_pvalue(gene["effect"], gene["ci_high"], shares, alpha)
        return Diamond(gene["effect"], gene["ci_low"], gene["ci_high"], interval_pval=alone)

    view = View(get.meta(adata, key=key), diamond=diamond, interval_alpha=alpha)
    if "effects" not in result.tables:
        return view
    effects = result.tables["effects"].rename(columns={"effect": "log_fc"}).assign(df=np.inf)
    return replace(view, effects=effects, quantity="Hedges' g")


META = Method(
    "meta",
    __name__,
    "compares studies",
    Needs(("log_fc", "se"), unshrunken=True),
    report_order=40,
    calls=_calls,
    set_claim=_set_claim,
    view=_view,
    shared_plots={"heatmap": 3, "forest": 1},
    # Cell types are no sample of cell types, so they have no average.
    command=CommandUse(lambda studies: studies.n_studies > 2 and studies.across == "studies"),
)
METHODS = [META]
