"""Equivalence within a margin."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_choice
from ..._checks.messages import logger
from ..._comparison.comparison import Comparison
from ..._comparison.pair import Pair
from ..._fit.stored import study_design
from ..._numerics.effects import passes_published_filter
from ..._numerics.fdr import benjamini_hochberg
from ..._public import public
from ..._runner.run import run_comparison
from ..._store.records import refuse_screens
from . import TOST, stats


@public
def tost(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    margin: float | None = None,
    method: Literal["calibrated", "published"] = "calibrated",
    alpha: float = 0.05,
    independent: bool | None = None,
    across: Literal["studies", "groups"] = "studies",
    n_jobs: int | None = None,
    de_key: str = "de",
    key_added: str = "tost",
    copy: bool = False,
) -> AnnData | None:
    """Find the genes whose two changes are equal (`equivalent`) or opposite (`inverse`) within a margin.

    Both calls also need a change in each study. A gene with neither call is `different` if its two changes
    differ. Showing equality takes many samples: with 10 or fewer per group, a margin of 1 gives few calls.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables.
    studies
        The names of two studies. Default: all, if there are two.
    margin
        The largest difference between the log2 fold changes that does not matter to you. Without one, there is
        only the test that the changes differ.
    method
        `"calibrated"` holds its error rate. `"published"` follows the formulas of Neums et al. (2022) to the
        letter, which understates the standard errors.
    alpha
        The false discovery rate of each kind of call.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.tost`. It is stored in:

    `.uns[key_added]`
        `table`, with the columns of `get.tost`; `sources`, the studies that it read; and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="outcome", block="subject")
    >>> ec.tl.tost(adata, margin=1)
    >>> ec.get.tost(adata).set_index("gene").loc["IFI44L", "call"]
    'different'
    """
    check_choice("method", method, ("calibrated", "published"))
    if margin is not None or method == "published":
        check_between("margin", margin, 0, np.inf)
    width = np.nan if margin is None else float(margin)

    def compare(comparison: Comparison) -> pd.DataFrame:
        pair = Pair(comparison)
        a, b = pair.a, pair.b
        sign = np.sign(a.log_fc) * np.sign(b.log_fc)
        if method == "published":
            tests = stats.published(a, b, _sample_sizes(comparison), width)
        else:
            tests = stats.calibrated(a, b, pair.correlation_range, width)
        pval = np.where(sign < 0, tests.pval_inverse, tests.pval_equivalent)
        if method == "published":
            padj = benjamini_hochberg(pval)
            called = (padj < alpha) & (passes_published_filter(a) | passes_published_filter(b))
        else:
            # Two unchanged genes are equal too, so the claim includes a change in each study.
            pval = np.maximum(pval, np.maximum(a.pval, b.pval))
            padj = pval if margin is None else pair.adjust((a.pval, b.pval), stricter=pval)
            called = padj < alpha
        padj_diff = benjamini_hochberg(tests.pval_diff)
        columns = asdict(tests) | {"padj_diff": padj_diff, "pval": pval, "padj": padj}
        calls = {"equivalent": called & (sign > 0), "inverse": called & (sign < 0), "different": padj_diff < alpha}
        if margin is not None and not called.any():
            logger.info("No gene is within the margin. The median standard error is %.2g.", np.median(tests.se))
        return pair.table(columns | {"log_fc_a": a.log_fc, "log_fc_b": b.log_fc}, calls)

    params = {"method": method, "margin": None if margin is None else width, "alpha": alpha, "independent": independent}
    return run_comparison(
        adata, TOST, compare, params, studies=studies, across=across, de_key=de_key, key_added=key_added, copy=copy
    )


def _sample_sizes(comparison: Comparison) -> list[int]:
    refuse_screens(comparison.studies, '`method="published"`', 'Use `method="calibrated"`.')
    sizes = [len(study_design(study).units) for study in comparison.studies if study.fit is not None]
    if len(sizes) < 2:
        raise ValueError(
            '`method="published"` needs sample sizes, which imported tables lack. Use `method="calibrated"`.'
        )
    return sizes
