"""The studies' own results, side by side."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between
from ..._comparison.comparison import Comparison
from ..._public import public
from ..._runner.getters import with_symbols
from ..._runner.selection import comparisons
from ..._store.results import stack_groups
from . import OVERLAP


@public
def overlap(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    across: Literal["studies", "groups"] = "studies",
    gene_symbols: str | None = None,
    key: str = "de",
) -> pd.DataFrame:
    """Intersect the studies' lists of significant genes.

    This is the usual practice, to set beside the tests of this package. It has no error rate of its own.

    Parameters
    ----------
    adata
        With studies.
    studies
        The names of two or more studies. Default: all.
    alpha
        A gene must have `padj` below this in every study.
    key
        Where the studies are stored.

    Returns
    -------
    A row per common gene, ordered by its largest `padj`: `group` (with `groupby`), `gene`, `direction` (`up`,
    `down` or `mixed`), and `log_fc_<study>` and `padj_<study>` for each study.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> sick = adata.obs["outcome"] == "symptomatic"
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject", mask_obs=sick)
    >>> ec.get.overlap(adata).columns.tolist()
    ['gene', 'direction', 'log_fc_female', 'padj_female', 'log_fc_male', 'padj_male']
    """
    check_between("alpha", alpha, 0, 1)

    def common(comparison: Comparison) -> pd.DataFrame:
        log_fc, padj = comparison.column("log_fc"), comparison.column("padj")
        genes = np.flatnonzero((padj < alpha).all(axis=1))
        genes = genes[np.argsort(padj[genes].max(axis=1), kind="stable")]
        up, down = log_fc[genes] > 0, log_fc[genes] < 0
        codes = np.select([up.all(axis=1), down.all(axis=1), up.any(axis=1) & down.any(axis=1)], [0, 1, 2], -1)
        table = {"gene": adata.var_names[genes], "direction": pd.Categorical.from_codes(codes, ["up", "down", "mixed"])}
        for number, study in enumerate(comparison.studies):
            table |= {f"log_fc_{study.name}": log_fc[genes, number], f"padj_{study.name}": padj[genes, number]}
        return pd.DataFrame(table)

    compared = comparisons(adata, OVERLAP, studies, {"de_key": key, "across": across})
    table = stack_groups([(comparison.group, common(comparison)) for comparison in compared])
    return with_symbols(table, adata, gene_symbols)
