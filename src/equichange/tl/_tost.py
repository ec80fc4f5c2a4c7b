"""Equivalence within a margin."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import check_anndata, check_between, check_choice
from .._messages import logger
from .._stats import tost as stats
from .._stats.eci import passes_published_filter
from .._stats.fdr import adjust_conjunction, benjamini_hochberg
from .._store.comparisons import Comparison, comparisons
from .._store.results import write_result
from .._store.slots import check_key
from ._dependence import are_independent
from ._models import gene_table
from ._pair import EFFECT_COLUMNS, Pair


def tost(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    margin: float,
    method: Literal["calibrated", "published"] = "calibrated",
    alpha: float = 0.05,
    independent: bool | None = None,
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
        The largest difference between the log2 fold changes that does not matter to you.
    method
        `"calibrated"` holds its error rate. `"published"` follows the formulas of Neums et al. (2022) to the
        letter, which understates the standard errors.
    alpha
        The false discovery rate of the calls.
    independent
        Whether the studies share no samples or individuals, which allows a more powerful FDR procedure.
        Default: what their samples say; imported tables count as dependent.
    de_key
        Where the studies are stored.
    key_added
        Where to store the result.
    copy
        Whether to return a copy instead of writing to `adata`.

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
    check_anndata(adata)
    check_key(adata, key_added, "tost")
    check_choice("method", method, ("calibrated", "published"))
    check_choice("independent", independent, (None, True, False))
    check_between("margin", margin, 0, np.inf)
    check_between("alpha", alpha, 0, 1)

    def compare(comparison: Comparison) -> pd.DataFrame:
        pair = Pair(adata, comparison)
        a, b = pair.a, pair.b
        sign = np.sign(a.log_fc) * np.sign(b.log_fc)
        if method == "published":
            tests = stats.published(a, b, _sample_sizes(comparison), margin)
        else:
            tests = stats.calibrated(a, b, pair.correlation, margin)
        pval = np.where(sign < 0, tests.pval_inverse, tests.pval_equivalent)
        if method == "published":
            padj = benjamini_hochberg(pval)
            called = (padj < alpha) & (passes_published_filter(a) | passes_published_filter(b))
        else:
            # Two unchanged genes are equal too, so the claim includes a change in each study.
            pval = np.maximum(pval, np.maximum(a.pval, b.pval))
            smaller = np.minimum(a.pval, b.pval)
            padj = adjust_conjunction(pval, smaller, independent=are_independent(comparison, independent))
            called = padj < alpha
        padj_diff = benjamini_hochberg(tests.pval_diff)
        columns = asdict(tests) | {"padj_diff": padj_diff, "pval": pval, "padj": padj}
        calls = {"equivalent": called & (sign > 0), "inverse": called & (sign < 0), "different": padj_diff < alpha}
        if not called.any():
            logger.info("No gene is within the margin. The median standard error is %.2g.", np.median(tests.se))
        return gene_table(adata, pair.genes, columns | {"log_fc_a": a.log_fc, "log_fc_b": b.log_fc}, calls)

    compared = comparisons(adata, studies, de_key, method="tl.tost", columns=EFFECT_COLUMNS, exactly_two=True)
    outcomes = [(comparison, {"table": compare(comparison)}) for comparison in compared]
    params = {
        "method": method,
        "margin": float(margin),
        "alpha": float(alpha),
        "independent": independent,
        "de_key": de_key,
    }
    adata = adata.copy() if copy else adata
    write_result(adata, key_added, "tost", params, outcomes)
    return adata if copy else None


def _sample_sizes(comparison: Comparison) -> list[int]:
    sizes = [len(study.record.samples) for study in comparison.studies if study.record is not None]
    if len(sizes) < 2:
        raise ValueError(
            '`method="published"` needs sample sizes, which imported tables lack. Use `method="calibrated"`.'
        )
    return sizes
