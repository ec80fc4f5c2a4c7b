"""Whether a gene changes in any of the studies of one fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._comparison.set_claims import SetClaim, normal_pvalues
from ..._dependence.policy import Dependence
from ..._numerics.fdr import adjust_signed
from ..._runner.calls import with_calls
from ..._runner.declaration import CommandUse, Method, Needs
from ..._runner.view import View
from . import get


def _calls(adata: AnnData, key: str) -> pd.DataFrame:
    table = get.ftest(adata, key=key)
    return with_calls(table, table["log_fc"])


def _set_claim(scores: np.ndarray, dependence: Dependence, params: Mapping[str, Any]) -> SetClaim:
    """Test that a set changes in any study by Simes' rule, which bears correlation. The clearest gives the way."""
    pvalues, n_tested = np.sort(normal_pvalues(scores), axis=1), np.isfinite(scores).sum(axis=1, keepdims=True)
    pval = np.fmin.reduce(pvalues * n_tested / np.arange(1, scores.shape[1] + 1), axis=1)
    clearest = scores[np.arange(len(scores)), np.nan_to_num(np.abs(scores), nan=-1).argmax(axis=1)]
    return SetClaim(clearest, pval, adjust_signed(clearest, pval), np.sign(clearest)[:, None], 1)


FTEST = Method(
    "ftest",
    __name__,
    "builds on a result",
    Needs(min_studies=1, samples=True),
    report_order=65,
    calls=_calls,
    set_claim=_set_claim,
    view=lambda adata, key: View(get.ftest(adata, key=key)),
    shared_plots={"heatmap": 8},
    command=CommandUse(lambda studies: studies.n_studies > 1 and studies.of_one_fit),
)
METHODS = [FTEST]
