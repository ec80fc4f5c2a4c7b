"""The overlap of two studies' top genes, at every pair of ranks."""

from collections.abc import Mapping, Sequence
from math import ceil, sqrt
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_count, resampling_seed
from ..._checks.messages import logger
from ..._comparison.comparison import Comparison
from ..._dependence.nulls import sample_nulls
from ..._numerics.fdr import benjamini_hochberg
from ..._public import public
from ..._runner.run import run_comparison
from . import RANK_OVERLAP
from .stats import QUADRANTS, noise_link, overlap_map, permuted_peaks, quadrant_pvalues, rings_of, simulated_peaks

MAX_LISTS = 1000
# A study is known to have effects if a gene is significant at this false discovery rate.
_CLEAR = 0.05


@public
def rank_overlap(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    step: int | None = None,
    alpha: float = 0.05,
    independent: bool | None = None,
    n_resamples: int = 1000,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    across: Literal["studies", "groups"] = "studies",
    de_key: str = "de",
    key_added: str = "rank_overlap",
    copy: bool = False,
) -> AnnData | None:
    """Map how far the top genes of two studies overlap, without a threshold, and test the map's peaks.

    This is the stratified rank-rank hypergeometric overlap of RRHO2. Each study ranks the genes that go up, and those
    that go down, by their p-value, which gives four quadrants. Only genes that both studies tested take part. The test
    permutes samples as :func:`equichange.tl.sdef` does, so it allows for co-expression and for shared samples.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables, which need fold changes and p-values.
    studies
        The names of the two studies. Default: the two that there are.
    step
        The number of genes from one list to the next. Default: the square root of the number of genes.
    alpha
        The level at which plots and messages take a peak as significant.
    n_resamples
        The number of permutations per test. If there are at most twice as many arrangements, each is used once.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.rank_overlap` and
    :func:`equichange.get.rank_overlap_map`. It is stored in:

    `.uns[key_added]`
        `table`, with a row per quadrant; `members`, with a row per gene at a peak; `map`; `sources`, the studies that
        it read; and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject")
    >>> ec.tl.rank_overlap(adata)
    >>> sorted(ec.get.rank_overlap(adata)["quadrant"])
    ['down', 'down_up', 'up', 'up_down']
    """
    if step is not None:
        check_count("step", step, 1)
    params = {"step": step, "alpha": alpha, "independent": independent, "n_resamples": n_resamples}
    params["seed"] = resampling_seed(n_resamples, rng)

    def compare(comparison: Comparison) -> dict[str, pd.DataFrame]:
        genes = np.flatnonzero(comparison.tested(RANK_OVERLAP.needs.columns).all(axis=1))
        log_fc, pval = comparison.column("log_fc")[genes].T, comparison.column("pval")[genes].T
        list_step = step or ceil(sqrt(len(genes)))
        if len(genes) > MAX_LISTS * list_step:
            raise ValueError(
                f"A map has at most {MAX_LISTS:,} lists per study. With {len(genes):,} genes, `step` must be at least "
                f"{ceil(len(genes) / MAX_LISTS)}."
            )
        rings = np.array([rings_of(-pval[side], np.sign(log_fc[side]), list_step) for side in (0, 1)])
        tables = _describe(rings, comparison.genes[genes], pval.max(axis=0))
        tables["table"]["pval"] = np.nan
        if comparison.dependence.allows_test(RANK_OVERLAP.function):
            ordered = comparison.by_name()
            order = [0, 1] if ordered is comparison else [1, 0]
            pvalues = _test(ordered, genes, rings[order], list_step, params)
            by_signs = dict(zip(QUADRANTS.values(), pvalues, strict=True))
            tables["table"]["pval"] = [by_signs[signs[order[0]], signs[order[1]]] for signs in QUADRANTS.values()]
        return tables

    return run_comparison(adata, RANK_OVERLAP, compare, params, studies, across, de_key, key_added, copy)


def _describe(rings: np.ndarray, names: pd.Index, larger_pval: np.ndarray) -> dict[str, pd.DataFrame]:
    """Count the four quadrants, and find the genes at each one's peak."""
    peaks, cells, members = [], [], []
    for name, signs in QUADRANTS.items():
        quadrant = overlap_map(rings, signs)
        rank_a, rank_b = np.meshgrid(quadrant.sizes_a, quadrant.sizes_b, indexing="ij")
        columns = {"rank_a": rank_a, "rank_b": rank_b, "n_genes": quadrant.common, "surprise": quadrant.surprise}
        cells.append(pd.DataFrame({"quadrant": name} | {column: grid.ravel() for column, grid in columns.items()}))
        peak, common = quadrant.peak(rings, signs)
        peaks.append({"quadrant": name, "rank_a": peak[0], "rank_b": peak[1], "n_genes": len(common)})
        common = common[np.lexsort([names[common], larger_pval[common]])]
        members.append(pd.DataFrame({"quadrant": name, "gene": names[common]}))
    return {"table": pd.DataFrame(peaks), "members": pd.concat(members), "map": pd.concat(cells)}


def _test(
    comparison: Comparison,
    genes: np.ndarray,
    rings: np.ndarray,
    step: int,
    params: Mapping[str, Any],
) -> np.ndarray:
    """Return each quadrant's largest p-value among the nulls, since the overlap needs both studies."""
    studies, dependence = comparison.studies, comparison.dependence
    alpha, n_resamples = params["alpha"], params["n_resamples"]
    rng, pvalues, smallest = np.random.default_rng(params["seed"]), [], []
    for null in sample_nulls(dependence, genes, n_resamples, rng):
        if null.moving:
            peaks = permuted_peaks(rings, step, null.moving, null.n_rows)
        elif null.tested == [0] or studies[0].fit is not None:  # one null serves two tables
            scores, of_studies = dependence.scores[genes].T, comparison.column("pval")[genes].T
            have_effects = all(benjamini_hochberg(pval).min() < _CLEAR for pval in of_studies)
            is_unlinked = dependence.is_ruled_out and have_effects
            noise = (0.0, 0.0) if is_unlinked else noise_link(scores, have_effects=have_effects)
            peaks = simulated_peaks(rings, scores, step, noise, n_resamples, rng)
        else:
            continue
        pvalues.append(quadrant_pvalues(peaks))
        smallest.append(null.smallest_pval(signed=False, n_studies=2))
    if max(smallest) >= alpha:
        logger.warning(
            "No peak in the map of %s can be significant, as no p-value below %.2g is possible. That takes %s.",
            " and ".join(study.label for study in studies),
            max(smallest),
            "a larger `n_resamples`" if 1 / (n_resamples + 1) >= alpha else "more replicates, or `get.similarity`",
        )
    return np.max(pvalues, axis=0)
