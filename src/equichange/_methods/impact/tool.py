"""How much each study changes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between
from ..._dependence.noise import column_of, study_noise
from ..._dependence.policy import Dependence
from ..._fit.stored import check_samples
from ..._numerics.fdr import benjamini_hochberg
from ..._public import public
from ..._runner.run import run
from ..._runner.selection import chosen_studies
from ..._store.records import Study
from ..._store.results import write_result
from . import IMPACT, stats


@public
def impact(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    n_jobs: int | None = None,
    de_key: str = "de",
    key_added: str = "impact",
    copy: bool = False,
) -> AnnData | None:
    """Say how much each perturbation, cohort or cell type changes: the root mean square of its true log2 fold changes.

    The share of the noise is taken out. So, unlike the number of significant genes, it does not grow with the number
    of cells or samples, and its interval narrows instead. The interval and the test allow for co-expression.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.screen`, :func:`equichange.tl.de` or imported tables.
    studies
        The names of the studies. Default: all.
    alpha
        The intervals have level 1 − `alpha`, and `n_changed` counts the genes with `padj` below it.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.impact`. It is stored in `.uns[key_added]`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.tl.impact(adata)
    >>> ec.get.impact(adata)["study"].tolist()
    ['symptomatic', 'asymptomatic']
    """
    check_between("alpha", alpha, 0, 1)
    params = {"alpha": float(alpha), "de_key": de_key, "across": "studies"}

    def compute() -> tuple[dict[str, pd.DataFrame], list[Study]]:
        chosen = chosen_studies(adata, IMPACT, studies, params)
        check_samples(chosen)
        noise, log_fc = study_noise(Dependence(chosen)), column_of(chosen, "log_fc")
        if (untested := np.isnan(log_fc + noise.variance).all(axis=1)).any():
            raise ValueError(f"No gene that is left was tested in {chosen[untested.argmax()].label}. Leave it out.")
        columns: dict[str, np.ndarray] = {}
        for fit in noise.fits:
            rows = fit.studies
            errors = None if chosen[rows[0]].screen is None else column_of([chosen[row] for row in rows], "se")
            found = stats.impact(log_fc[rows], noise.variance[rows], noise.skew[rows], fit, alpha, errors)
            for column, values in vars(found).items():
                columns.setdefault(column, np.full(len(chosen), np.nan))[rows] = values
        table = pd.DataFrame({"study": [study.name for study in chosen], **columns})
        table["padj"] = benjamini_hochberg(table["pval"].to_numpy())
        table["n_changed"] = np.sum(column_of(chosen, "padj") < alpha, axis=1)
        if any(study.group is not None for study in chosen):
            table.insert(1, "group", [study.group for study in chosen])
        return {"table": table}, chosen

    def store(target: AnnData, outcome: tuple[dict[str, pd.DataFrame], list[Study]]) -> None:
        write_result(target, key_added, IMPACT.kind, params, *outcome)

    return run(adata, IMPACT, compute, store, key_added=key_added, copy=copy)
