"""Change in the same direction in several studies."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import special

from ..._comparison.set_claims import SetClaim, normal_pvalues
from ..._dependence.policy import Dependence
from ..._numerics.fdr import FOR_SETS, replicate
from ..._runner.calls import with_calls
from ..._runner.declaration import CommandUse, Method, Needs, Situation
from ..._runner.view import Diamond, View
from . import get


def _calls(adata: AnnData, key: str) -> pd.DataFrame:
    table = get.replicability(adata, key=key)
    # The test's direction counts. Tables without standard errors have no pooled size.
    weight = np.where(table["direction"] == "up", 1, -1) * table["log_fc"].abs().fillna(1)
    return with_calls(table, weight, eligible=~table["both_directions"])


def _set_claim(scores: np.ndarray, dependence: Dependence, params: Mapping[str, Any]) -> SetClaim:
    n_studies, allowed = int(params["min_studies"]), dependence.for_fdr_of_sets
    test = replicate(scores, normal_pvalues(scores), n_studies, allowed, caution=FOR_SETS)
    # A set that replicates both ways goes neither, as such a gene is not called.
    both = test.both_ways(params["alpha"])
    signs = (np.where(test.up, 1, -1) * ~both)[:, None]
    weakest = np.maximum(-np.sort(-signs * scores, axis=1)[:, n_studies - 1], 0)
    return SetClaim(signs[:, 0] * weakest, np.where(both, 1, test.pval), np.where(both, 1, test.padj), signs, n_studies)


def _view(adata: AnnData, key: str) -> View:
    def diamond(gene: pd.Series, shares: np.ndarray) -> Diamond:
        reach = special.ndtri(0.975) * gene["se"]
        return Diamond(gene["log_fc"], gene["log_fc"] - reach, gene["log_fc"] + reach, test="replication p")

    return View(get.replicability(adata, key=key), diamond=diamond)


def _suits(studies: Situation) -> bool:
    return studies.n_studies > 2 or (studies.n_studies == 2 and not studies.has_errors)


REPLICABILITY = Method(
    "replicability",
    __name__,
    "compares studies",
    Needs(("log_fc", "pval")),
    report_order=30,
    calls=_calls,
    set_claim=_set_claim,
    view=_view,
    shared_plots={"heatmap": 2, "forest": 2},
    command=CommandUse(_suits, options=["min_studies"], is_main=True),
)
METHODS = [REPLICABILITY]
