"""The overlap of ranked gene lists."""

from collections.abc import Sequence
from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._checks.arguments import check_choice, resampling_seed
from ..._checks.labels import as_list
from ..._checks.messages import listing, logger
from ..._comparison.comparison import Comparison
from ..._public import public
from ..._runner.run import run_comparison
from ..._store.gene_tables import gene_table
from ..._store.records import Study, refuse_screens
from . import SDEF, nulls
from .stats.curve import Curve, overlap_curve
from .stats.lists import Grid, depths, top_share
from .stats.permutation import Lists

MAX_THRESHOLDS = 10_000
# More than two studies keep a value per resample and threshold.
MAX_KEPT_VALUES = 10**7


@public
def sdef(
    adata: AnnData,
    studies: Sequence[str] | None = None,
    *,
    step: float = 0.01,
    null: Literal["auto", "samples", "genes"] = "auto",
    direction: Literal["any", "same", "opposite"] = "any",
    rank_by: Literal["pval", "padj", "log_fc"] = "pval",
    thresholds: Sequence[float] | float = (),
    alpha: float = 0.05,
    independent: bool | None = None,
    n_resamples: int = 1000,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    across: Literal["studies", "groups"] = "studies",
    de_key: str = "de",
    key_added: str = "sdef",
    copy: bool = False,
) -> AnnData | None:
    """Test whether the studies' gene lists overlap more than chance, and find the threshold where they do most.

    At a threshold h, a study lists its genes with p ≤ h. T(h) is the number of genes in all lists over the number
    that chance predicts, and R(h) is its Bayesian estimate (Blangiardo et al. 2010). Only genes that every study
    tested take part.

    Parameters
    ----------
    adata
        With studies from :func:`equichange.tl.de` or imported tables, which need only p-values.
    studies
        The names of 2 to 12 studies. Default: all.
    step
        The distance between thresholds, from 0.0001 to 0.5.
    null
        `"samples"` permutes each study's labels, which allows for co-expression and for shared samples and donors.
        `"genes"` is the paper's shuffle, which allows for neither. `"auto"` permutes the samples of every study
        that has them.
    direction
        Whether a common gene must change the `"same"` way in all studies, or the `"opposite"` way in two.
    rank_by
        What h is a threshold on. With `"log_fc"`, a list holds the share h of the genes with the largest changes.
    thresholds
        Thresholds of your own, each of which gets a row in `get.sdef` and a gene list. They do not enter the test.
    alpha
        The level of the test. The credible band has level 1 − `alpha`.
    n_resamples
        The number of permutations per test. If there are at most twice as many arrangements, each is used once.

    Returns
    -------
    `None`, or the copy. Read the result with :func:`equichange.get.sdef`, :func:`equichange.get.sdef_curve`,
    :func:`equichange.get.sdef_genes` and :func:`equichange.get.sdef_tests`. It is stored in:

    `.uns[key_added]`
        `rules`, `curve`, `genes` and `tests`, which those getters read, with studies numbered in the column names;
        `null`, the null distributions; `sources`, the studies that it read; and `params`.

    Examples
    --------
    >>> import equichange as ec
    >>> adata = ec.datasets.influenza()
    >>> sick = adata.obs["outcome"] == "symptomatic"
    >>> ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject", mask_obs=sick)
    >>> ec.tl.sdef(adata, thresholds=[0.005])
    >>> ec.get.sdef(adata)["rule"].tolist()
    ['T_max', 'R_max', 'R2', '0.005']
    """
    check_choice("null", null, ("auto", "samples", "genes"))
    check_choice("direction", direction, ("any", "same", "opposite"))
    check_choice("rank_by", rank_by, ("pval", "padj", "log_fc"))
    if not isinstance(step, Real) or not 1 / MAX_THRESHOLDS <= step <= 0.5:
        raise ValueError(
            f"`step` must be a number from {1 / MAX_THRESHOLDS} ({MAX_THRESHOLDS:,} thresholds) to 0.5; got {step!r}. "
            "To look at a smaller threshold, add it to `thresholds`."
        )
    named_thresholds = _checked_thresholds(thresholds)
    seed = resampling_seed(n_resamples, rng)
    grid = Grid(float(step), signed=direction != "any")
    columns = list(dict.fromkeys([rank_by, *["pval"] * (rank_by == "padj"), *["log_fc"] * grid.signed]))

    def compare(comparison: Comparison) -> dict[str, pd.DataFrame]:
        _check_studies(comparison.studies, null, direction)
        by_samples = null != "genes" and any(study.fit for study in comparison.studies)
        if by_samples and len(comparison.studies) > 2 and n_resamples * len(grid) > MAX_KEPT_VALUES:
            raise ValueError(
                f"With more than two studies, resamples × thresholds may be at most {MAX_KEPT_VALUES:,}. "
                "Lower `n_resamples`, or raise `step`."
            )
        genes = np.flatnonzero(comparison.tested(columns).all(axis=1))
        dependence = comparison.by_name().dependence
        ordered = dependence.studies
        positions = [[study.name for study in ordered].index(study.name) for study in comparison.studies]
        subject = listing(study.name for study in comparison.studies)
        subject += "" if comparison.group is None else f" in {comparison.group!r}"
        logger.info("Comparing %s on the %d genes that all of them tested.", subject, len(genes))
        orientation = np.array([1, -1]) if direction == "opposite" else np.ones(len(ordered), int)
        signs = np.sign(_column(ordered, "log_fc", genes)) * orientation[:, None] if grid.signed else None
        scores = _scores(ordered, rank_by, genes)

        by_genes = null == "genes" or all(study.fit is None for study in ordered)
        testable = dependence.allows_test(SDEF.function)
        nulls.warn_of_unseen_links(dependence, null == "genes", subject)
        if null == "auto" and testable:
            testable = not nulls.shares_unsigned_noise(dependence, genes, subject)
        # Permuted studies have almost no small adjusted p-values, so any list would stand out among theirs.
        tested_scores = _scores(ordered, "pval", genes) if rank_by == "padj" and not by_genes else scores
        lists = Lists(depths(tested_scores, signs, grid.thresholds), grid, orientation, rank_by == "log_fc")
        # Shuffling all of several tables at once would reject when only two of them are related.
        if null == "genes" or (by_genes and len(ordered) == 2):
            runs = nulls.gene_tests(lists, n_resamples, seed)
        else:
            runs = list(nulls.sample_tests(dependence, genes, lists, n_resamples, seed))
        if null == "auto" and dependence.links.unknown.any():
            runs = nulls.with_table_tests(runs, dependence, genes, lists, n_resamples, seed)
        tests, distributions = nulls.summarise_tests(runs)
        verdict = nulls.judge(tests, alpha, n_resamples, subject)

        curve = overlap_curve(scores, signs, grid.thresholds, alpha=alpha, seed=seed)
        rows = _curve_table(curve, positions)
        rules = _rule_table(rows, curve.rules())
        if len(named_thresholds):
            at_named = overlap_curve(scores, signs, named_thresholds, alpha=alpha, seed=seed)
            named = {repr(float(h)): at for at, h in enumerate(at_named.h)}
            rules = pd.concat([rules, _rule_table(_curve_table(at_named, positions), named)], ignore_index=True)
            if len(empty := at_named.h[(at_named.sizes == 0).any(axis=0)]):
                logger.warning("A list of %s is empty at h = %s, so T and R are missing.", subject, listing(empty))
        rules = rules.assign(
            pval=tests["pval"].max(),
            pval_t_max=tests["pval_t_max"].max(),
            null="genes" if by_genes else "samples" if all(study.fit for study in ordered) else "mixed",
            verdict="untestable" if verdict == "significant" and not testable else verdict,
        )
        table = _gene_table(comparison.studies, genes, scores, signs, rank_by)
        return {"rules": rules, "curve": rows, "genes": table, "tests": tests, "null": distributions}

    params = {"step": float(step), "null": null, "direction": direction, "rank_by": rank_by, "alpha": alpha}
    params |= {"thresholds": named_thresholds, "independent": independent, "n_resamples": n_resamples, "seed": seed}
    return run_comparison(
        adata, SDEF.needing(columns=columns), compare, params, studies, across, de_key, key_added, copy
    )


def _checked_thresholds(thresholds: Sequence[float] | float) -> np.ndarray:
    values = as_list(thresholds)
    if len(values) > MAX_THRESHOLDS:
        raise ValueError(f"`thresholds` takes at most {MAX_THRESHOLDS:,} values; got {len(values):,}.")
    for value in values:
        if not isinstance(value, Real) or not 0 < float(value) <= 1:
            raise ValueError(f"`thresholds` must be numbers above 0 and at most 1; got {value!r}.")
    return np.unique([float(f"{float(value):.12g}") for value in values])


def _check_studies(studies: Sequence[Study], null: str, direction: str) -> None:
    if direction == "opposite" and len(studies) > 2:
        raise ValueError(f'`direction="opposite"` needs two studies, but got {len(studies)}. Name two with `studies=`.')
    for study in studies:
        refuse_screens([study] * (null == "samples"), '`null="samples"`', 'Use `null="auto"`.')
        if null == "samples" and study.fit is None:
            raise ValueError(f'There are no samples to permute in {study.label}, an imported table. Use `null="auto"`.')
        for column in ("pval", "padj"):
            if (outside := (study.table[column] < 0) | (study.table[column] > 1)).any():
                raise ValueError(
                    f"In {study.label}, `{column}` is outside [0, 1] for {listing(study.genes[outside], 3)}. "
                    "Check that the column holds p-values, not their logarithms."
                )


def _column(studies: Sequence[Study], column: str, genes: np.ndarray) -> np.ndarray:
    return np.array([study.table[column][genes] for study in studies], float)


def _scores(studies: Sequence[Study], rank_by: str, genes: np.ndarray) -> np.ndarray:
    """Return studies × genes: the smallest threshold at which a gene is listed."""
    values = _column(studies, rank_by, genes)
    return np.array([top_share(sizes) for sizes in np.abs(values)]) if rank_by == "log_fc" else values


def _curve_table(curve: Curve, positions: Sequence[int]) -> pd.DataFrame:
    columns = {"h": curve.h, "T": curve.ratio, "R": curve.median, "R_low": curve.low, "R_high": curve.high}
    sizes = {f"n_{number}": curve.sizes[at] for number, at in enumerate(positions)}
    return pd.DataFrame({**columns, "n_common": curve.common, **sizes})


def _rule_table(curve: pd.DataFrame, rules: dict[str, int | None]) -> pd.DataFrame:
    """Pick each rule's row. A rule that chooses no threshold has no ratios and no genes."""
    table = curve.reindex([-1 if at is None else at for at in rules.values()]).reset_index(drop=True)
    counts = [column for column in table if column.startswith("n_")]
    table[counts] = table[counts].fillna(0).astype(int)
    table.insert(0, "rule", list(rules))
    return table


def _gene_table(
    studies: Sequence[Study], genes: np.ndarray, scores: np.ndarray, signs: np.ndarray | None, rank_by: str
) -> pd.DataFrame:
    """Keep what the gene lists show. `h` is the smallest threshold at which a gene is common."""
    agree = True if signs is None else np.abs(signs.sum(axis=0)) == len(signs)
    columns = {"h": np.where(agree, scores.max(axis=0), np.nan)}
    for column in ["pval", *["padj"] * (rank_by == "padj"), "log_fc"]:
        columns |= {f"{column}_{number}": values for number, values in enumerate(_column(studies, column, genes))}
    return gene_table(studies[0].genes, genes, columns)
