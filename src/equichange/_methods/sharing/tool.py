"""How effects are shared among many studies."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.messages import listing, logger
from ..._comparison.comparison import Comparison
from ..._comparison.holdout import HoldOut
from ..._fit.stored import load_model, tested_genes
from ..._numerics.fdr import benjamini_hochberg
from ..._numerics.ordering import distinct_rows
from ..._numerics.parallel import run_tiles
from ..._public import public
from ..._runner.run import run_comparison
from ..._store.gene_tables import first_calls, gene_study_table
from . import SHARING
from .expression import off_and_on
from .stats import variances
from .stats.analysis import SharingFit, pair_summaries, share, shows_effects_alone, within_reach
from .stats.claims import PATTERNS, classify

MIN_GENES = 50
# The level at which the others' signature vouches for a study that shows no effect by itself.
_VOUCHING = 0.02


@public
def sharing(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    alpha: float = 0.05,
    independent: bool | None = None,
    across: Literal["studies", "groups"] = "studies",
    n_jobs: int | None = None,
    de_key: str = "de",
    key_added: str = "sharing",
    copy: bool = False,
) -> AnnData | None:
    """Learn how effects are shared among studies or cell types, and estimate each gene's effect in each of them.

    Every estimate borrows from the studies that behave alike, so weak studies gain the most. The noise is learnt too,
    with what shared controls and donors add to it. An estimate that differs clearly from the others keeps its
    difference. A study that shows no effect at all gets no calls, and one that opposes the rest is named.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables. They must hold all genes, not only those that
        change.
    studies
        The names of 2 to 100 studies. Default: all.
    alpha
        The local false sign rate below which a gene is called in a study, and the false discovery rate of each pattern.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.sharing`, :func:`equichange.get.sharing_patterns`
    and :func:`equichange.get.sharing_pairs`. It is stored in:

    `.uns[key_added]`
        `effects`, `table` and `pairs`, with the columns of those three; `checks`, which marks the studies that oppose
        the rest or show no effect; `sources`; and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> adata.obs["cohort"] = adata.obs["outcome"].astype(str) + " " + adata.obs["sex"].astype(str)
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="cohort", block="subject")
    >>> ec.tl.sharing(adata)
    >>> ec.get.sharing_patterns(adata).set_index("gene").loc["IFI44L", "pattern"]
    'subset'
    """

    def compare(comparison: Comparison) -> dict[str, pd.DataFrame]:
        names, tested = comparison.names, comparison.tested(SHARING.needs.columns)
        _check_size(comparison, tested)
        fit, held_out = _fit(comparison, tested), HoldOut(comparison)
        checks = held_out.name_opposing()
        checks["has_effects"] = has_effects = _have_effects(fit, held_out, ~checks["opposes"].to_numpy())
        if not has_effects.all():
            logger.info("No gene is called in %s, where nothing shows any effect.", listing(names[~has_effects]))
        moments = within_reach(fit, comparison.column("log_fc"), comparison.column("se"))
        mean, sd, lfsr = np.where(tested, [*moments, fit.posterior.lfsr], np.nan)
        lfsr = np.where(has_effects | ~tested, lfsr, 1)
        if comparison.dependence.is_unbounded:
            # What a study borrows may be its own noise, so it must show each change by itself too.
            lfsr = np.fmax(lfsr, np.column_stack(list(map(benjamini_hochberg, comparison.column("pval").T))))
        if comparison.dependence.repeats:
            lfsr[tested] = 1
        called = lfsr < alpha
        up, down = called & (mean > 0), called & (mean < 0)

        effects = gene_study_table(comparison.genes, list(names), {"log_fc": mean, "se": sd, "lfsr": lfsr})
        effects["direction"] = first_calls({"up": up.T.ravel(), "down": down.T.ravel()})
        off, on = off_and_on(comparison.studies, tested, called)
        examples, set_of_gene = distinct_rows(called)
        patterns = {
            "gene": comparison.genes,
            "n_tested": tested.sum(axis=1),
            "n_up": up.sum(axis=1),
            "n_down": down.sum(axis=1),
            "pattern": pd.Categorical.from_codes(classify(fit, called, alpha, off, on), PATTERNS),
            "studies": np.array([", ".join(names[members]) for members in called[examples]], object)[set_of_gene],
            "size": np.sum(np.abs(mean), axis=1, where=called),
        }
        a, b = np.triu_indices(len(names), 1)
        n_genes, same_sign, similar_size = pair_summaries(mean, called, tested)[:, a, b]
        pairs = pd.DataFrame({"study_a": names[a], "study_b": names[b], "n_genes": n_genes.astype(int)})
        pairs = pairs.assign(same_sign=same_sign, similar_size=similar_size)
        return {"table": pd.DataFrame(patterns), "effects": effects, "pairs": pairs, "checks": checks}

    return run_comparison(
        adata,
        SHARING,
        compare,
        {"alpha": alpha, "independent": independent},
        studies=studies,
        across=across,
        de_key=de_key,
        key_added=key_added,
        copy=copy,
    )


def _check_size(comparison: Comparison, tested: np.ndarray) -> None:
    if (n_genes := tested.any(axis=1).sum()) < MIN_GENES:
        raise ValueError(
            f"`tl.sharing` learns from all genes and needs at least {MIN_GENES}, but the studies tested {n_genes}. "
            "Give it the whole transcriptome, or use `tl.meta`, which takes each gene by itself."
        )
    if empty := [study.label for study, genes in zip(comparison.studies, tested.T, strict=True) if not genes.any()]:
        raise ValueError(f"No gene that is left was tested in {empty[0]}. Leave it out with `studies=`.")


def _fit(comparison: Comparison, tested: np.ndarray) -> SharingFit:
    """Let the studies borrow each other's variances, and then their effects."""
    log_fc, se = np.where(tested, [comparison.column("log_fc"), comparison.column("se")], np.nan)
    df = np.nan_to_num(comparison.column("df"), nan=np.inf, posinf=np.inf)
    studies, links = comparison.studies, comparison.dependence.links
    fitted = [number for number, study in enumerate(studies) if study.fit is not None]
    individuals = links.identities.per_study(links.identities.individual) if fitted else []

    def residuals_of(place: int) -> variances.Residuals:
        study = studies[fitted[place]]
        return variances.residuals_of(load_model(study), tested_genes(study), len(tested), individuals[place])

    residuals = dict(zip(fitted, run_tiles(residuals_of, range(len(fitted))), strict=True))
    new_se, new_df, coexpressed = se.copy(), df.copy(), np.full(len(studies), np.nan)

    def borrow(number: int) -> None:
        study = studies[number]
        # The studies of one fit have pooled their variances already.
        others = [residuals[other] for other in fitted if studies[other].fit is not study.fit]
        if study.fit is not None:
            coexpressed[number] = residuals[number].coexpression
        if study.fit is None or (not others and len(fitted) < len(studies)):
            factor, new_df[:, number] = variances.from_tables(log_fc, se, df, number)
        else:
            factor, new_df[:, number] = variances.from_samples(residuals[number], others, df[:, number])
        new_se[:, number] = variances.borrowed_se(log_fc[:, number], se[:, number], df[:, number], factor)

    # A screen's many cells tell its variances.
    run_tiles(borrow, [number for number, study in enumerate(studies) if study.screen is None])
    study_df = np.nanmedian(np.where(tested, df, np.nan), axis=0)
    uncorrelated = comparison.dependence.is_ruled_out
    known = comparison.independent is None and not links.unknown.any()
    of_screens = np.array([study.screen is not None for study in studies])
    return share(
        log_fc,
        new_se,
        new_df,
        links.correlation,
        coexpressed,
        study_df,
        uncorrelated=uncorrelated,
        known=known,
        calibrated=of_screens,
    )


def _have_effects(fit: SharingFit, held_out: HoldOut, trusted: np.ndarray) -> np.ndarray:
    """Say which studies show effects by themselves, or have samples that the others' signature separates."""
    has_effects, sd = shows_effects_alone(fit), np.sqrt(np.diag(fit.estimates.noise))

    def is_vouched_for(number: int) -> bool:
        others = trusted & (np.arange(len(trusted)) != number)
        return held_out.check(number, others, fit.estimates.noise / np.outer(sd, sd)).pval < _VOUCHING

    has_effects[~has_effects] = run_tiles(is_vouched_for, np.flatnonzero(~has_effects).tolist())
    return has_effects
