"""A benchmark dose for every gene."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between
from ..._fit.options import FitOptions
from ..._public import public
from ..._store.dataset import chosen_layer
from .design import DoseRequest
from .fitting import run_doses
from .stats.benchmark import MODELS, SHAPES, BmdStatus, benchmark_doses
from .stats.screen import Screen
from .stats.series import Series


@public
def benchmark_dose(
    adata: AnnData,
    dose: str,
    *,
    bmr: float = 1,
    study: str | None = None,
    control: object = None,
    block: str | None = None,
    covariates: Sequence[str] | str = (),
    groupby: str | None = None,
    fdr: float = 0.05,
    alpha: float = 0.05,
    scale: Literal["auto", "counts", "linear", "log"] = "auto",
    log_base: float | None = None,
    normalize: Literal["auto", "tmm", "total", "none"] = "auto",
    layer: str | None = None,
    use_raw: bool = False,
    mask_obs: np.ndarray | pd.Series | str | None = None,
    n_jobs: int | None = None,
    key_added: str = "benchmark_dose",
    copy: bool = False,
) -> AnnData | None:
    """Find the dose at which each responding gene first leaves the control by `bmr` standard deviations.

    The limits come from linear, exponential, power, Hill and bell-shaped curves together, so they allow for the choice
    of a family. The estimate is that of the curve with the least AICc near the middle of those limits. Nothing is
    shrunk across genes. A later call with the same `key_added` replaces all its studies.

    Parameters
    ----------
    adata
        Samples × genes, as counts, linear or log values. NaN marks a missing value. Each series needs dose 0.
    bmr
        The benchmark response, in residual standard deviations; for counts, those at the control's level.
    fdr
        The false discovery rate of the genes that count as responding.
    alpha
        Each limit has the one-sided level 1 − `alpha`, as is usual for benchmark doses.

    Returns
    -------
    `None`, or the copy. Read the results with :func:`equichange.get.benchmark_dose`. They are stored in
    `.uns[key_added]`, and in a genes × studies table `.varm[f"{key_added}_{column}"]` for each column and for each
    parameter of the curves.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300, bell_share=0.3, plate_sd=0.2)
    >>> ec.tl.benchmark_dose(adata, "dose", block="plate")
    >>> sorted(ec.get.benchmark_dose(adata)["shape"].dropna().unique())
    ['U', 'bell', 'down', 'up']
    """
    check_between("bmr", bmr, 0, np.inf)
    check_between("fdr", fdr, 0, 1)
    check_between("alpha", alpha, 0, 0.5)
    params = {"bmr": float(bmr), "fdr": float(fdr), "alpha": float(alpha)}

    def fit(series: Series, tests: Screen, label: str) -> tuple[dict[str, Any], dict[str, Any]]:
        found = benchmark_doses(series, tests, **params)
        labels = {
            "status": pd.Categorical.from_codes(found.status, [status.name for status in BmdStatus]),
            "model": pd.Categorical.from_codes(found.model, MODELS),
            "shape": pd.Categorical.from_codes(found.shape, SHAPES),
        }
        return labels | found.columns, {}

    request = DoseRequest(dose, study, control, groupby)
    options = FitOptions(
        scale=scale,
        normalize=normalize,
        log_base=log_base,
        layer=chosen_layer(layer, use_raw),
        block=block,
        covariates=covariates,
    )
    return run_doses(
        adata, "benchmark_dose", fit, request, options, params, mask_obs=mask_obs, key_added=key_added, copy=copy
    )
