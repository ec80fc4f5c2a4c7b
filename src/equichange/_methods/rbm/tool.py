"""Resampling-based empirical Bayes tests."""

from collections.abc import Sequence
from math import ceil
from typing import Literal

import numpy as np
from anndata import AnnData

from ..._checks.arguments import check_choice, resampling_seed
from ..._checks.messages import logger
from ..._fit.stored import load_model, tested_genes
from ..._numerics.fdr import benjamini_hochberg
from ..._numerics.resample.draws import null_bootstrap, null_permutations
from ..._numerics.resample.engine import resolution
from ..._public import public
from ..._runner.retests import USUAL_ALPHA, fits_to_retest, log_resamples, retested_study, warn_too_few_samples
from ..._runner.run import run
from ..._store.records import Study
from ..._store.studies import write_studies
from . import RBM, stats


@public
def rbm(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    resampling: Literal["permutation", "bootstrap"] = "permutation",
    statistic: Literal["t", "pval"] = "t",
    pool: bool = False,
    prior: Literal["fit", "resampled"] = "fit",
    n_resamples: int = 1000,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    de_key: str = "de",
    key_added: str = "rbm",
    copy: bool = False,
) -> AnnData | None:
    """Test each gene's moderated t against resamples of the data, instead of the t distribution (Li et al. 2013).

    Every resample is fitted and moderated with the study's own design: its blocks, covariates, missing values and
    voom weights. Log ratios change their signs. The result is a DE result, which other tools read through `de_key`.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or :func:`equichange.tl.de_ratios`.
    studies
        The names of the studies to test. Default: all that have samples.
    resampling
        `"permutation"` shuffles the samples, and lists every arrangement if there are at most `n_resamples`.
        `"bootstrap"` draws them with replacement, from cases and controls alike.
    statistic
        Whether to compare the resamples by the size of t or by its p-value. They differ where the degrees of
        freedom do: with missing values, or with `prior="resampled"`.
    pool
        Whether to compare each gene with the resamples of all genes. That gives the small p-values that the FDR
        needs when samples are few, and assumes that t has the same distribution in all unchanged genes.
    prior
        What each resample's variances are moderated towards. `"fit"` is the study's own prior. `"resampled"`
        estimates it anew in each, as published; changed genes inflate that prior, so when they are many, the
        unchanged ones get too small p-values.
    n_resamples
        The number of random resamples.

    Returns
    -------
    `None`, or the copy. Read the result with `get.de(adata, key="rbm")`. It is stored in:

    `.varm[f"{key_added}_{statistic}"]`
        Genes × studies: the fits' tables with a new `stat`, `pval` and `padj` (Benjamini-Hochberg), and with
        `pval_fwer`, the Westfall-Young p-value that controls the chance of any false call.
    `.uns[key_added]`
        The catalogue `studies`, with each study's design, arguments and seed, and the fits' `samples`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.tl.rbm(adata, ["symptomatic"])
    >>> float(ec.get.de(adata, key="rbm")["pval"].min()) == 2 / 2**9  # nine pairs
    True
    """
    check_choice("resampling", resampling, ("permutation", "bootstrap"))
    check_choice("statistic", statistic, ("t", "pval"))
    check_choice("pool", pool, (False, True))
    check_choice("prior", prior, ("fit", "resampled"))
    seed = resampling_seed(n_resamples, rng)
    arguments: dict[str, object] = {"resampling": resampling, "statistic": statistic, "pool": bool(pool)}
    arguments |= {"prior": prior, "n_resamples": int(n_resamples), "seed": seed}

    def test(fit: Study) -> Study:
        model, generator = load_model(fit, permutable=True), np.random.default_rng(seed)
        if resampling == "permutation":
            resamples, complete = null_permutations(model.design, int(n_resamples), generator)
        else:
            resamples, complete = null_bootstrap(model.design, int(n_resamples), generator), False
        result = stats.rbm(model, resamples, by_pvalue=statistic == "pval", pool=pool, hold_prior=prior == "fit")
        padj = benjamini_hochberg(result.pval)
        log_resamples("tl.rbm", fit, len(resamples), complete=complete)
        if not (padj < USUAL_ALPHA).any():
            smallest = resolution(model.design, resamples)
            _explain_resolution(fit, smallest, len(padj), len(resamples), complete=complete, pool=pool)
        columns = {"stat": result.stat, "pval": result.pval, "padj": padj, "pval_fwer": result.pval_fwer}
        return retested_study(fit, de_key, "rbm", tested_genes(fit), columns, arguments | {"exact": complete})

    return run(
        adata,
        RBM,
        lambda: [test(fit) for fit in fits_to_retest(adata, studies, de_key, key_added, "rbm")],
        lambda target, tested: write_studies(target, key_added, tested),
        key_added=key_added,
        copy=copy,
    )


def _explain_resolution(
    fit: Study, smallest: float, n_genes: int, n_resamples: int, *, complete: bool, pool: bool
) -> None:
    """Warn if too few resamples may be why no gene is significant."""
    if smallest >= USUAL_ALPHA and complete:
        hint = (
            "" if pool else f" `pool=True` gives smaller p-values, and can find genes at an FDR above {smallest:.2g}."
        )
        warn_too_few_samples(fit, n_resamples, smallest, "`padj`" if pool else "p-value", hint)
    elif smallest >= USUAL_ALPHA:
        logger.warning(
            "In %s, no gene can reach significance: no `padj` can be below %.2g. Raise `n_resamples`.",
            fit.label,
            smallest,
        )
    elif not pool and smallest * n_genes > USUAL_ALPHA:
        logger.warning(
            "In %s, no gene can reach significance on its own, and none does: %s give no p-value below %.2g, so an "
            "FDR of %g needs at least %d of the %d genes to pass together. Use `pool=True`%s.",
            fit.label,
            f"the {n_resamples:,} arrangements" if complete else f"{n_resamples - 1:,} resamples",
            smallest,
            USUAL_ALPHA,
            ceil(smallest * n_genes / USUAL_ALPHA),
            n_genes,
            "" if complete else ", or raise `n_resamples`",
        )
