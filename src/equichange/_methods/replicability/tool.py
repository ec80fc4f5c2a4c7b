"""Replicability across two or more studies."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_count
from ..._checks.errors import Message
from ..._checks.messages import listing, logger
from ..._comparison.comparison import Comparison
from ..._comparison.holdout import HoldOut
from ..._numerics.fdr import replicate
from ..._public import public
from ..._runner.run import run_comparison
from ..._store.gene_tables import gene_status, gene_table
from . import REPLICABILITY
from .stats import random_effects


@public
def replicability(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    min_studies: int = 2,
    alpha: float = 0.05,
    independent: bool | None = None,
    across: Literal["studies", "groups"] = "studies",
    n_jobs: int | None = None,
    de_key: str = "de",
    key_added: str = "replicability",
    copy: bool = False,
) -> AnnData | None:
    """Find the genes that change in the same direction in at least `min_studies` studies.

    Each gene is judged on the studies that tested it, and gets a random-effects estimate beside the test. A study
    that opposes the rest, as one with swapped labels does, is named.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables.
    studies
        The names of two or more studies. Default: all.
    min_studies
        In how many studies the change must be shown. If that is at most half of them, a gene can replicate
        both ways; `both_directions` marks it.
    alpha
        The false discovery rate of the genes that replicate up, and of those that replicate down.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.replicability`. It is stored in:

    `.uns[key_added]`
        `table`, with the columns of `get.replicability`; `checks`, which marks opposing studies; `sources`, the studies
        that it read; and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> adata.obs["cohort"] = adata.obs["outcome"].astype(str) + " " + adata.obs["sex"].astype(str)
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="cohort", block="subject")
    >>> ec.tl.replicability(adata, min_studies=2)
    >>> ec.get.replicability(adata).set_index("gene").loc["IFI44L", "direction"]
    'up'
    """
    check_count("min_studies", min_studies, 2)

    def compare(comparison: Comparison) -> dict[str, pd.DataFrame]:
        tested = comparison.tested(REPLICABILITY.needs.columns)
        has_test = tested.sum(axis=1) >= min_studies
        genes = np.flatnonzero(has_test)
        log_fc, se, pvalues = (np.where(tested, comparison.column(name), np.nan) for name in ("log_fc", "se", "pval"))
        test = replicate(log_fc[genes], pvalues[genes], min_studies, comparison.dependence.for_fdr)
        pooled = random_effects(log_fc, se, comparison.dependence.links.correlation, comparison.dependence.for_pooling)
        if lacking := [study.name for study in comparison.studies if not study.table.count("se")]:
            logger.warning("The random-effects estimate leaves out %s, whose table has no `se`.", listing(lacking))
        both = test.both_ways(alpha)
        if both.any():
            template = (
                "Genes that replicate both up and down: {n}. `direction` is the stronger side, and `both_directions` "
                "marks them. A {@min_studies} above half of the studies rules this out."
            )
            logger.warning(Message(template, n=both.sum()))
        table = gene_table(comparison.genes, genes, {"pval": test.pval, "padj": test.padj}).assign(**asdict(pooled))
        direction = np.full(len(table), -1)
        direction[genes] = test.up
        table.insert(1, "n_studies", tested.sum(axis=1))
        table.insert(2, "direction", pd.Categorical.from_codes(direction, ["down", "up"]))
        table = table.assign(both_directions=table.index.isin(genes[both]), status=gene_status(has_test, tested))
        return {"table": table, "checks": HoldOut(comparison).name_opposing()}

    params = {"min_studies": min_studies, "alpha": alpha, "independent": independent}
    return run_comparison(
        adata,
        REPLICABILITY.needing(min_studies=min_studies),
        compare,
        params,
        studies=studies,
        across=across,
        de_key=de_key,
        key_added=key_added,
        copy=copy,
    )
