"""Random-effects meta-analysis."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_choice
from ..._checks.messages import listing, logger
from ..._comparison.comparison import Comparison
from ..._comparison.holdout import HoldOut
from ..._docs import documented
from ..._fit.stored import load_model, study_design, tested_genes
from ..._numerics.fdr import benjamini_hochberg
from ..._numerics.model.linear import Basis
from ..._runner.run import run_comparison
from ..._store.gene_tables import gene_study_table, gene_table
from . import META
from .stats import hedges_g, pool

# That of a shared control, for tables with too few quiet genes to tell.
_ASSUMED_CORRELATION = 0.5
# Studies whose typical standard deviations differ by this factor are on different scales.
_OTHER_SCALE = 3


@documented
def meta(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    effect: Literal["log_fc", "hedges"] = "log_fc",
    alpha: float = 0.05,
    independent: bool | None = None,
    across: Literal["studies", "groups"] = "studies",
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
        `"hedges"` pools Hedges' g, the change in standard deviations, which suits platforms whose fold changes differ
        in scale. It needs samples.
    alpha
        The intervals cover 1 − `alpha`, and it is the false discovery rate of :func:`equichange.get.signature`.
    independent
    across
    de_key
    key_added
    copy

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.meta`. It is stored in:

    `.uns[key_added]`
        `table`, with the columns of `get.meta`; `checks`, which marks opposing studies; `effects`, each study's g,
        for `"hedges"`; `sources`; and `params`.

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
    check_choice("effect", effect, ("log_fc", "hedges"))

    def compare(comparison: Comparison) -> dict[str, pd.DataFrame]:
        if effect == "hedges":
            effects, se = _standardised_effects(comparison)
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
        if effect == "hedges":
            tables["effects"] = gene_study_table(
                comparison.genes, list(comparison.names), {"effect": effects, "se": se}
            )
        elif not (table["padj"] < alpha).any():
            _warn_of_scales(comparison, se)
        return tables

    return run_comparison(
        adata,
        META,
        compare,
        {"effect": effect, "alpha": alpha, "independent": independent},
        studies=studies,
        across=across,
        de_key=de_key,
        key_added=key_added,
        copy=copy,
    )


def _warn_of_scales(comparison: Comparison, se: np.ndarray) -> None:
    """Point to Hedges' g if it can be had, and the samples of one study spread far more than those of another."""
    if any(study.fit is None for study in comparison.studies) or np.isnan(se).all(axis=0).any():
        return
    unscaled_se = [Basis(study_design(study).design.regression).unscaled_se.item() for study in comparison.studies]
    spread = np.nanmedian(se, axis=0) / unscaled_se
    if spread.max() > _OTHER_SCALE * spread.min():
        logger.warning(
            "`tl.meta` found no gene, and the studies differ in scale, which counts as heterogeneity: values spread "
            '%.1f times as much in %s as in %s. Pass `effect="hedges"` to pool changes in standard deviations.',
            spread.max() / spread.min(),
            comparison.studies[spread.argmax()].label,
            comparison.studies[spread.argmin()].label,
        )


def _standardised_effects(comparison: Comparison) -> tuple[np.ndarray, np.ndarray]:
    if tables := [study.name for study in comparison.studies if study.fit is None]:
        raise ValueError(
            f"Hedges' g needs the samples' standard deviation, but {listing(tables)} came as a table. "
            'Pass `effect="log_fc"`, or leave it out with `studies=`.'
        )
    g, se = np.full((2, len(comparison.genes), len(comparison.studies)), np.nan)
    for number, study in enumerate(comparison.studies):
        model, genes = load_model(study), tested_genes(study)
        weights = np.broadcast_to(study_design(study).units["weight"].to_numpy(), model.values.shape)
        g[genes, number], se[genes, number] = hedges_g(model.values, model.design, weights)
        if np.isnan(g[:, number]).all():
            raise ValueError(
                f"Hedges' g needs a standard deviation, but {study.label} has too few replicates for one. "
                'Pass `effect="log_fc"`, or leave it out with `studies=`.'
            )
    return g, se
