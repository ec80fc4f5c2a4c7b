"""The Equivalent Change Index."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_between, check_choice, resampling_seed
from ..._checks.messages import logger
from ..._comparison.comparison import Comparison
from ..._comparison.pair import Pair
from ..._numerics.effects import passes_published_filter
from ..._numerics.fdr import benjamini_hochberg
from ..._numerics.resample.draws import bootstrap_counts, jackknife_counts
from ..._public import public
from ..._runner.run import run_comparison
from ..._store.records import refuse_screens
from . import ECI, stats
from .bootstrap import Bootstrap, bca, percentile_interval

_BCA_GROUP = 10
_QUICK_RESAMPLES = 2000


@public
def eci(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    method: Literal["calibrated", "bca"] = "calibrated",
    min_ratio: float = 0,
    alpha: float = 0.05,
    independent: bool | None = None,
    n_resamples: int = 1000,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    across: Literal["studies", "groups"] = "studies",
    de_key: str = "de",
    key_added: str = "eci",
    copy: bool = False,
) -> AnnData | None:
    """Find the genes that change in the same direction (`equivalent`) or in opposite ones (`inverse`).

    The Equivalent Change Index is the smaller fold change over the larger, with its sign, times one minus the
    larger p-value. It runs from −1 to 1.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables.
    studies
        The names of two studies. Default: all, if there are two.
    method
        `"calibrated"` holds the false discovery rate. `"bca"` is the bootstrap test of Neums et al. (2022) as
        published, which makes too many false calls with small groups.
    min_ratio
        Call a gene only if the smaller change is shown to exceed this share of the larger one. At 0, the changes
        need only share a direction.
    alpha
        The false discovery rate of each kind of call. The intervals have level 1 − `alpha`.
    n_resamples
        The number of bootstrap resamples. The calibrated p-values do not depend on it, and 0 leaves out the
        interval of the index.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.eci`. It is stored in:

    `.uns[key_added]`
        `table`, with the columns of `get.eci`; `sources`, the studies that it read; and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> sick = adata.obs["outcome"] == "symptomatic"
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject", mask_obs=sick)
    >>> ec.tl.eci(adata)
    >>> ec.get.eci(adata).set_index("gene").loc["IFI44L", "call"]
    'equivalent'
    """
    check_choice("method", method, ("calibrated", "bca"))
    check_between("min_ratio", min_ratio, 0, 1, include_low=True)
    seed = resampling_seed(n_resamples, rng, optional=method != "bca")
    if method == "bca" and min_ratio:
        raise ValueError('The published test has no `min_ratio`. Leave it out, or use `method="calibrated"`.')

    def compare(comparison: Comparison) -> pd.DataFrame:
        pair = Pair(comparison)
        a, b = pair.a, pair.b
        index, generator = stats.index(a, b), np.random.default_rng(seed)
        if method == "bca":
            bootstraps = _published_bootstraps(pair, n_resamples, generator)
            low, high, pval = bca(index, bootstraps, alpha=alpha, n_resamples=n_resamples)
            padj = benjamini_hochberg(pval)
            eligible = passes_published_filter(a) | passes_published_filter(b)
        else:
            low = high = np.full(len(index), np.nan)
            if n_resamples:
                sides = _bootstraps(pair, n_resamples, generator)
                low, high = percentile_interval(
                    pair.effects, sides, alpha=alpha, n_resamples=n_resamples, rng=generator
                )
            components = stats.component_pvalues(a, b, pair.correlation_range, min_ratio)
            pval, padj = np.maximum(*components), pair.adjust(components)
            eligible = np.ones(len(pval), bool)
        ratio = stats.ratio(a, b)
        ratio_low, ratio_high = stats.ratio_interval(a, b, pair.correlation_range, alpha)
        columns = {"log_fc_a": a.log_fc, "log_fc_b": b.log_fc, "eci": index, "ci_low": low, "ci_high": high}
        columns |= {"ratio": ratio, "ratio_low": ratio_low, "ratio_high": ratio_high, "pval": pval, "padj": padj}
        called = eligible & (padj < alpha)
        calls = {"equivalent": called & (ratio > 0), "inverse": called & (ratio < 0)}
        return pair.table(columns, calls)

    params = {"method": method, "min_ratio": float(min_ratio), "alpha": alpha, "independent": independent}
    params |= {"n_resamples": n_resamples, "seed": seed}
    return run_comparison(
        adata,
        ECI,
        compare,
        params,
        studies=studies,
        across=across,
        de_key=de_key,
        key_added=key_added,
        copy=copy,
        is_quick=method == "calibrated" and n_resamples <= _QUICK_RESAMPLES,
    )


def _bootstraps(
    pair: Pair, n_resamples: int, rng: np.random.Generator, *, jackknife: bool = False
) -> list[Bootstrap | None]:
    """Resample both studies in one draw, so that what they share is drawn once. A table gets `None`."""
    if not pair.fitted:
        return [None, None]
    identities = pair.dependence.links.identities
    counts = bootstrap_counts(identities.unit, identities.role, n_resamples, rng)
    if jackknife:
        counts = np.vstack([counts, jackknife_counts(identities.unit)])
    sides = (
        Bootstrap(model, rows, counts[:, identities.study == number])
        for number, (model, rows) in enumerate(zip(pair.models, pair.rows, strict=True))
    )
    return [None if study.fit is None else next(sides) for study in pair.studies]


def _published_bootstraps(pair: Pair, n_resamples: int, rng: np.random.Generator) -> list[Bootstrap]:
    refuse_screens(pair.studies, '`method="bca"`', 'Use `method="calibrated"`.')
    if len(pair.fitted) < 2:
        raise ValueError('`method="bca"` resamples samples, which imported tables lack. Use `method="calibrated"`.')
    bootstraps = [side for side in _bootstraps(pair, n_resamples, rng, jackknife=True) if side is not None]
    if any((side.counts[:n_resamples] == 1).all() for side in bootstraps):
        raise ValueError(
            "No two samples or blocks play the same part in these studies, so there is nothing to resample. "
            'Check `block` and `donor`, or use `method="calibrated"`.'
        )
    if min(np.unique(side.model.design.effect > 0, return_counts=True)[1].min() for side in bootstraps) < _BCA_GROUP:
        logger.warning(
            'With fewer than %d samples per group, many calls of `method="bca"` are false. The default holds the FDR.',
            _BCA_GROUP,
        )
    return bootstraps
