"""Predicted power."""

import pandas as pd
from anndata import AnnData

from ..._public import public
from ..._store.results import read_result


@public
def power(adata: AnnData, *, key: str = "power") -> pd.DataFrame:
    """Return the result of :func:`equichange.tl.power`.

    Returns
    -------
    A row per planned size.

    `group`, `n_samples`
        `group` is there with `groupby`. `n_samples` counts samples per group.
    `power`
        The share that will be called, with the right sign, of the genes that change in both studies by more than the
        pilot's median standard error.
    `n_calls`
        The expected number of equivalent and inverse calls.
    `power_low`, `power_high`, `n_calls_low`, `n_calls_high`
        The range of 95% of the simulations, which includes the uncertainty of the pilot. `n_calls_low` counts only
        such genes, as smaller changes may be none at all.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_eci(n_samples=5, n_genes=300)
    >>> ec.tl.de(adata, "group", case="case", control="control", study="study")
    >>> ec.tl.power(adata, n_samples=[10, 20])
    >>> ec.get.power(adata)["n_samples"].tolist()
    [10, 20]
    """
    return read_result(adata, key, "power").tables["table"].copy()
