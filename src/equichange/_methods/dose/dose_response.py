"""An EC50 for every gene, with information shared across genes."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_choice
from ..._checks.messages import logger
from ..._fit.options import FitOptions
from ..._public import public
from ..._store.dataset import chosen_layer
from .design import DoseRequest
from .fitting import run_doses
from .stats.analysis import Ec50Settings, Ec50Status, analyse
from .stats.prior import MIN_GENES
from .stats.screen import Screen
from .stats.series import Series


@public
def dose_response(
    adata: AnnData,
    dose: str,
    *,
    study: str | None = None,
    control: object = None,
    block: str | None = None,
    covariates: Sequence[str] | str = (),
    groupby: str | None = None,
    prior: Literal["ml", "robust", "mixture"] | None = "robust",
    posterior: Literal["grid", "normal"] = "grid",
    select: bool = True,
    fdr: float = 0.05,
    max_pval: float | None = None,
    min_fold_change: float = 1.5,
    alpha: float = 0.05,
    scale: Literal["auto", "counts", "linear", "log"] = "auto",
    log_base: float | None = None,
    normalize: Literal["auto", "tmm", "total", "none"] = "auto",
    layer: str | None = None,
    use_raw: bool = False,
    mask_obs: np.ndarray | pd.Series | str | None = None,
    n_jobs: int | None = None,
    key_added: str = "dose_response",
    copy: bool = False,
) -> AnnData | None:
    """Fit a four-parameter log-logistic curve to each responding gene, and shrink its EC50 towards the others'.

    After Kappenberg and Rahnenführer (2023). A later call with the same `key_added` replaces all its studies.

    Parameters
    ----------
    adata
        Samples × genes, as counts, linear or log values. NaN marks a missing value.
    prior
        How the genes' log EC50s make the prior: `"ml"` by their mean and variance, `"robust"` by their median and
        MAD, `"mixture"` by five normal distributions. `None` does not shrink. Neither does a study with fewer
        than 20 responding genes (100 for the mixture), and the log says so.
    posterior
        `"grid"` gives the profile-likelihood interval, and within it the mean of prior × likelihood, but does not
        raise the EC50 of an unusually sensitive gene. `"normal"` gives the paper's normal-normal posterior and its
        credible interval, which covers less often than it states; without a prior, that is the Wald interval.
    select
        Whether to fit only the genes that respond significantly, by more than `min_fold_change`, and in one
        direction. With `False` every gene that varies is fitted.
    fdr
        The false discovery rate of the genes that count as responding.
    max_pval
        Select by this threshold for the unadjusted p-value instead, as the paper does with 0.001.
    min_fold_change
        The selection's threshold for the fold change, not logged.
    alpha
        The intervals have the level 1 − `alpha`.

    Returns
    -------
    `None`, or the copy. Read the results with :func:`equichange.get.dose_response`. They are stored in
    `.uns[key_added]`, and in a genes × studies table `.varm[f"{key_added}_{column}"]` for each column.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_dose_response(n_genes=300)
    >>> ec.tl.dose_response(adata, "dose")
    >>> fitted = ec.get.dose_response(adata).query("status == 'fitted'")
    >>> bool(fitted["ec50"].between(25, 1000).all())
    True
    """
    check_choice("prior", prior, (*MIN_GENES, None))
    check_choice("posterior", posterior, ("grid", "normal"))
    check_choice("select", select, (True, False))
    check_between("fdr", fdr, 0, 1)
    if max_pval is not None:
        check_between("max_pval", max_pval, 0, 1)
        max_pval = float(max_pval)
    check_between("min_fold_change", min_fold_change, 1, np.inf, include_low=True)
    check_between("alpha", alpha, 0, 1)
    settings = Ec50Settings(prior, posterior, bool(select), float(fdr), max_pval, float(min_fold_change), float(alpha))

    def fit(series: Series, tests: Screen, label: str) -> tuple[dict[str, Any], dict[str, Any]]:
        result = analyse(series, tests, settings)
        columns = {
            "status": pd.Categorical.from_codes(result.status, [status.name for status in Ec50Status]),
            **result.columns,
        }
        if (found := result.prior) is not None:
            return columns, {"prior": pd.DataFrame({"weight": found.weights, "mean": found.means, "sd": found.sds})}
        if prior is not None:
            logger.warning(
                "Too few responding genes to estimate the %r prior in %s: %d, and it needs %d. "
                "The EC50s are not shrunk.",
                prior,
                label,
                result.columns["in_prior"].sum(),
                MIN_GENES[prior],
            )
        return columns, {}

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
        adata,
        "dose_response",
        fit,
        request,
        options,
        asdict(settings),
        mask_obs=mask_obs,
        key_added=key_added,
        copy=copy,
    )
