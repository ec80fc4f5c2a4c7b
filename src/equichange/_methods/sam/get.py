"""The results of SAM."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between
from ..._checks.labels import as_list
from ..._public import public
from ..._runner.getters import most_significant_first, study_table, with_symbols
from ..._store.records import Study
from ..._store.results import stack_groups
from ..._store.studies import read_studies

_MAX_DEFAULT_ROWS = 200


@public
def sam(adata: AnnData, *, delta: float | Sequence[float] | None = None, key: str = "sam") -> pd.DataFrame:
    """Return SAM's table of the threshold Δ against the number of calls and their false discovery rate.

    It describes all the genes that :func:`equichange.tl.sam` tested, also after `adata` has been subset.

    Parameters
    ----------
    delta
        One or more thresholds. Default: steps of 0.1, or finer ones if the largest Δ with a call is below 2.

    Returns
    -------
    A row per study and Δ.

    `group`, `study`, `delta`
        `group` is there with `groupby`.
    `n_called`, `fdr`
        The number of calls, and `pi0` × `n_false` / `n_called`; 0 without calls.
    `s0`, `pi0`
        The study's fudge factor, and its estimated share of unchanged genes.
    `n_false`
        The mean number of genes beyond the cuts in a permutation.
    `cut_low`, `cut_high`
        Genes with a d at or beyond these are called. Infinite on a side without calls.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_two_groups()
    >>> ec.tl.de(adata, "group", case="case", control="control")
    >>> ec.tl.sam(adata)
    >>> ec.get.sam(adata, delta=[0.5, 1])["n_called"].is_monotonic_decreasing
    True
    """
    for value in [] if delta is None else as_list(delta):
        check_between("delta", value, 0, np.inf)

    def table(study: Study) -> pd.DataFrame:
        steps = study.extras["steps"]
        deltas = _round_deltas(steps["delta"].to_numpy()) if delta is None else np.array(as_list(delta), float)
        rows = steps.iloc[np.searchsorted(steps["delta"], deltas)].reset_index(drop=True)
        rows = rows.assign(study=study.name, delta=deltas, s0=study.extras["s0"], pi0=study.extras["pi0"])
        return rows[["study", "delta", "n_called", "fdr", "s0", "pi0", "n_false", "cut_low", "cut_high"]]

    return stack_groups([(study.group, table(study)) for study in _sam_studies(adata, key)])


@public
def sam_genes(adata: AnnData, *, gene_symbols: str | None = None, key: str = "sam") -> pd.DataFrame:
    """Return each gene's observed and expected d, and the thresholds Δ at which SAM calls it.

    Parameters
    ----------
    adata
        With the result of :func:`equichange.tl.sam`.

    Returns
    -------
    A row per study and gene, most significant first within each study: `group` (with `groupby`), `study`, `gene`,
    `stat` (d), `expected` (the mean d of the same rank in the permutations), `delta` (the gene is called at every Δ
    up to this), `pval` and `padj` (the q-value).

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.simulate_two_groups()
    >>> ec.tl.de(adata, "group", case="case", control="control")
    >>> ec.tl.sam(adata)
    >>> len(ec.get.sam_genes(adata).query("delta >= 0.5")) == int(ec.get.sam(adata, delta=0.5)["n_called"][0])
    True
    """

    def table(study: Study) -> pd.DataFrame:
        return study_table(study, ["stat", "expected", "delta", "pval", "padj"])

    genes = stack_groups([(study.group, table(study)) for study in _sam_studies(adata, key)])
    return with_symbols(most_significant_first(genes, "stat"), adata, gene_symbols)


def _sam_studies(adata: AnnData, key: str) -> list[Study]:
    studies = [study for study in read_studies(adata, key) if study.retest == "sam"]
    if not studies:
        raise ValueError(f"The key {key!r} holds no result of `tl.sam`. Run `tl.sam`, and pass its `key_added`.")
    return studies


def _round_deltas(steps: np.ndarray) -> np.ndarray:
    """Return round thresholds up to the last with a call."""
    largest = steps[np.isfinite(steps)].max(initial=0.02)
    per_unit = 10 ** max(1, 1 - int(np.floor(np.log10(largest / 2))))
    return np.arange(1, min(int(largest * per_unit), _MAX_DEFAULT_ROWS) + 1) / per_unit
