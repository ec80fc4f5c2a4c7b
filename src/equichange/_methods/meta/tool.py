"""Random-effects meta-analysis."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_choice
from ..._comparison.comparison import Comparison
from ..._comparison.holdout import HoldOut
from ..._numerics.fdr import benjamini_hochberg
from ..._public import public
from ..._runner.run import run_comparison
from ..._store.gene_tables import gene_study_table, gene_table
from . import META
from .effects import standardised_effects, suitable_effect
from .stats import pool

# That of a shared control, for tables with too few quiet genes to tell.
_ASSUMED_CORRELATION = 0.5


@public
def meta(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    effect: Literal["auto", "log_fc", "hedges"] = "auto",
    alpha: float = 0.05,
    independent: bool | None = None,
    across: Literal["studies", "groups"] = "studies",
    n_jobs: int | None = None,
    de_key: str = "de",
    key_added: str = "meta",
    copy: bool = False,
) -> AnnData | None:
    """Estimate each gene's average effect over the studies, and how much it varies, by random effects and REML.

    The test is about studies like these, not these alone, so the number of studies limits its power. To find the
    genes that change in a few studies, use :func:`equichange.tl.sharing`. A study that opposes the rest is named.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables.
    studies
        The names of two or more studies. Default: all. A gene is pooled over those that tested it.
    effect
        `"log_fc"` pools log2 fold changes. `"hedges"` pools Hedges' g, the change in standard deviations, and needs
        samples. Default: fold changes, unless one study's samples spread over three times as much as another's and
        their changes differ in scale too, as between array platforms.
    alpha
        The intervals cover 1 − `alpha`, and it is the false discovery rate of :func:`equichange.get.signature`.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.meta`. It is stored in:

    `.uns[key_added]`
        `table`, with the columns of `get.meta`; `checks`, which marks opposing studies; `effects`, each study's g,
        for `"hedges"`; `sources`; and `params`, whose `effect` is the one that was pooled.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> adata.obs["cohort"] = adata.obs["outcome"].astype(str) + " " + adata.obs["sex"].astype(str)
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="cohort", block="subject")
    >>> ec.tl.meta(adata)
    >>> bool(ec.get.meta(adata).set_index("gene").loc["IFI44L", "i2"] > 90)
    True
    """
    check_choice("effect", effect, ("auto", "log_fc", "hedges"))
    params: dict[str, object] = {"effect": effect, "alpha": alpha, "independent": independent}

    def decide(compared: Sequence[Comparison]) -> dict[str, str]:
        params["effect"] = chosen = suitable_effect(compared) if effect == "auto" else effect
        return {"effect": chosen}

    def compare(comparison: Comparison) -> dict[str, pd.DataFrame]:
        if params["effect"] == "hedges":
            effects, se = standardised_effects(comparison)
        else:
            effects, se = comparison.column("log_fc"), comparison.column("se")
        tested = ~np.isnan(effects + se)
        effects, se = np.where(tested, [effects, se], np.nan)
        n_studies, dependence = tested.sum(axis=1), comparison.dependence
        genes, known = np.flatnonzero(n_studies > 1), dependence.for_pooling
        allowed = np.maximum(known, _ASSUMED_CORRELATION) if dependence.for_fdr is None else dependence.for_fdr
        df = np.nan_to_num(comparison.column("df")[genes], nan=np.inf, posinf=np.inf)
        table = gene_table(comparison.genes, genes, asdict(pool(effects[genes], se[genes], df, known, allowed, alpha)))
        table.insert(table.columns.get_loc("pval") + 1, "padj", benjamini_hochberg(table["pval"].to_numpy()))
        single = n_studies == 1
        table.loc[single, "effect"], table.loc[single, "se"] = np.nansum([effects[single], se[single]], axis=2)
        table.insert(1, "n_studies", n_studies)
        table.insert(2, "n_up", np.sum(effects > 0, axis=1))
        table.insert(3, "n_down", np.sum(effects < 0, axis=1))
        tables = {"table": table, "checks": HoldOut(comparison).name_opposing()}
        if params["effect"] == "hedges":
            tables["effects"] = gene_study_table(
                comparison.genes, list(comparison.names), {"effect": effects, "se": se}
            )
        return tables

    return run_comparison(
        adata,
        META,
        compare,
        params,
        studies=studies,
        across=across,
        de_key=de_key,
        key_added=key_added,
        copy=copy,
        decide=decide,
    )
