"""Significance analysis of microarrays."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, resampling_seed
from ..._fit.stored import load_model, tested_genes
from ..._numerics.resample.draws import null_permutations
from ..._numerics.resample.engine import resolution
from ..._public import public
from ..._runner.retests import USUAL_ALPHA, fits_to_retest, log_resamples, retested_study, warn_too_few_samples
from ..._runner.run import run
from ..._store.records import Study
from ..._store.studies import write_studies
from . import SAM, stats


@public
def sam(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    s0: float | None = None,
    n_resamples: int = 1000,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    de_key: str = "de",
    key_added: str = "sam",
    copy: bool = False,
) -> AnnData | None:
    """Run the significance analysis of microarrays, SAM (Tusher et al. 2001).

    Each gene's statistic d is its fold change over its standard error plus a constant s0. It is compared with the
    d of all genes in permutations that follow the study's design: unpaired, paired or one-sample. The result is a
    DE result, which other tools read through `de_key`.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or :func:`equichange.tl.de_ratios`.
    studies
        The names of the studies to test. Default: all that have samples.
    s0
        The fudge factor, in log2 units. Default: the one with which the spread of d depends least on the
        standard error.
    n_resamples
        The number of random permutations. If the samples have no more arrangements, each is used once.

    Returns
    -------
    `None`, or the copy. Read the genes with `get.de(adata, key="sam")`, and the table of Δ with
    :func:`equichange.get.sam`. They are stored in:

    `.varm[f"{key_added}_{statistic}"]`
        Genes × studies: the fits' tables with a new `stat` (d), `pval` and `padj` (the q-value), and with `expected`
        and `delta`, as in :func:`equichange.get.sam_genes`.
    `.uns[key_added]`
        The catalogue `studies`, with each study's design, s0, π0, table of Δ, arguments
        and seed, and the fits' `samples`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.tl.sam(adata, ["symptomatic"])
    >>> bool(ec.get.de(adata, key="sam").set_index("gene").loc["IFI44L", "padj"] < 0.05)
    True
    """
    if s0 is not None:
        check_between("s0", s0, 0, np.inf, include_low=True)
        s0 = float(s0)
    seed = resampling_seed(n_resamples, rng)

    def test(fit: Study) -> Study:
        model = load_model(fit, permutable=True)
        resamples, complete = null_permutations(model.design, int(n_resamples), np.random.default_rng(seed))
        result = stats.sam(model, resamples, complete=complete, s0=s0)
        log_resamples("tl.sam", fit, len(resamples), complete=complete)
        if complete and (smallest := result.pi0 * resolution(model.design, resamples)) >= USUAL_ALPHA:
            warn_too_few_samples(fit, len(resamples), smallest, "q-value")
        columns = {"stat": result.d, "pval": result.pval, "padj": result.qval}
        columns |= {"expected": result.expected, "delta": result.delta}
        extras = {"s0": result.s0, "pi0": result.pi0, "steps": pd.DataFrame(stats.delta_steps(result))}
        extras |= {"n_resamples": int(n_resamples), "seed": seed, "exact": complete}
        return retested_study(fit, de_key, "sam", tested_genes(fit)[result.genes], columns, extras)

    return run(
        adata,
        SAM,
        lambda: [test(fit) for fit in fits_to_retest(adata, studies, de_key, key_added, "sam")],
        lambda target, tested: write_studies(target, key_added, tested),
        key_added=key_added,
        copy=copy,
    )
