"""Choose and run the tests of overlap that suit the studies, and say what they allow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ..._checks.messages import listing, logger
from ..._dependence.nulls import sample_nulls
from ..._dependence.policy import Dependence
from .stats.lists import Maxima, depths, share_as_extreme
from .stats.permutation import Lists, permute_samples
from .stats.thinning import shuffle_genes
from .table_nulls import any_change, table_nulls

# The log p-values of quiet genes correlate by about 0.13 with a shared control, and by up to 0.06 with weak effects.
_QUIET_PVALUE, _LINKED, _EVIDENT_Z = 0.05, 0.09, 3


@dataclass(frozen=True)
class OverlapTest:
    """One null distribution. The overlap is significant if it stands out in all of them."""

    study: str
    """The study that is taken to be unrelated to the others; empty if all are."""
    permuted: str
    """`"genes"`, `"samples"` or `"individuals"`."""
    maxima: Maxima
    smallest_pval: float
    change_pval: float = 0.0
    """For tables, the test that they have any change, which the overlap needs too."""


def gene_tests(lists: Lists, n_resamples: int, seed: int) -> list[OverlapTest]:
    """Run the paper's test."""
    maxima = shuffle_genes(lists.depth, lists.grid, n_resamples, np.random.default_rng(seed))
    return [OverlapTest("", "genes", maxima, 1 / (n_resamples + 1))]


def sample_tests(
    dependence: Dependence, genes: np.ndarray, lists: Lists, n_resamples: int, seed: int
) -> Iterator[OverlapTest]:
    """Test the overlap against each of the `sample_nulls`. A table has its genes shuffled."""
    studies, rng = dependence.studies, np.random.default_rng(seed)
    for null in sample_nulls(dependence, genes, n_resamples, rng):
        if null.moving:
            results = permute_samples(lists, null.moving, null.tested, null.n_rows)
        else:
            results = [shuffle_genes(lists.depth, lists.grid, n_resamples, rng, only=null.tested[0])]
        smallest = null.smallest_pval(signed=lists.grid.signed, n_studies=len(studies))
        for at, maxima in zip(null.tested, results, strict=True):
            yield OverlapTest(studies[at].name, null.permuted, maxima, smallest)


def with_table_tests(
    tests: Sequence[OverlapTest], dependence: Dependence, genes: np.ndarray, lists: Lists, n_resamples: int, seed: int
) -> list[OverlapTest]:
    """Ask more of shuffled tables: some change of their own, and an overlap beyond the noise that they share."""
    studies = dependence.studies
    floor, rng = any_change(studies, genes), np.random.default_rng([seed, 1])
    tests = [replace(test, change_pval=floor) if test.permuted == "genes" else test for test in tests]
    for null in table_nulls(dependence, genes):
        signs = np.sign(null.scores) * lists.orientation[:, None] if lists.grid.signed else None
        depth = depths(2 * ndtr(-np.abs(null.scores)), signs, lists.grid.thresholds)
        maxima = shuffle_genes(depth, lists.grid, n_resamples, rng, only=null.study)
        tests.append(OverlapTest(studies[null.study].name, "genes", maxima, 1 / (n_resamples + 1), null.change_pval))
    return tests


def summarise_tests(tests: Sequence[OverlapTest]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row per test, and the null distributions of the tests with the largest p-values."""
    table = pd.DataFrame(
        {
            "study": test.study,
            "permuted": test.permuted,
            "n_arrangements": len(test.maxima.excess),
            "smallest_pval": min(test.smallest_pval, 1.0),
            "excess": test.maxima.excess[0],
            "pval": max(share_as_extreme(test.maxima.excess), test.change_pval),
            "t_max": test.maxima.ratio[0],
            "pval_t_max": share_as_extreme(test.maxima.ratio),
        }
        for test in tests
    )
    excess, ratio = tests[table["pval"].argmax()].maxima.excess, tests[table["pval_t_max"].argmax()].maxima.ratio
    statistic = pd.Categorical.from_codes(np.repeat([0, 1], [len(excess), len(ratio)]), ["excess", "t_max"])
    return table, pd.DataFrame({"statistic": statistic, "value": np.hstack([excess, ratio])})


def judge(tests: pd.DataFrame, alpha: float, n_resamples: int, subject: str) -> str:
    """Return the verdict, and explain it in the log unless the overlap is significant."""
    able = tests["smallest_pval"] < alpha
    if (tests["pval"][able] >= alpha).any():
        by_genes = (tests["permuted"] == "genes").all()
        outcome = "R(h) and the gene lists are " + ("not to be taken as findings" if by_genes else "withheld")
        logger.warning("The overlap of %s is not significant (p = %.3g). %s.", subject, tests["pval"].max(), outcome)
        return "not significant"
    if able.all():
        return "significant"
    if 1 / (n_resamples + 1) >= alpha:
        cause = f"{n_resamples} resamples are too few. Raise `n_resamples`"
    else:
        cause = f"the samples of {listing(tests['study'][~able].unique())} have too few arrangements. "
        cause += "It takes more replicates; `tl.eci` tests single genes with these"
    logger.warning(
        "The overlap of %s cannot be tested, as no p-value below %.3g is possible: %s. The gene lists and R(h) are "
        "returned, but co-expression or shared samples alone could explain them.",
        subject,
        tests["smallest_pval"].max(),
        cause,
    )
    return "untestable"


def shares_unsigned_noise(dependence: Dependence, genes: np.ndarray, subject: str) -> bool:
    """Whether a table without fold changes shares noise with another study. Without signs, it cannot be removed."""
    unsigned = np.array([not study.table.count("log_fc") for study in dependence.studies])
    if dependence.is_ruled_out or not unsigned.any():
        return False
    pvalues = pd.DataFrame([study.table["pval"][genes] for study in dependence.studies]).T
    # Genes without counts have a p-value of 1 in every table.
    quiet = np.log(pvalues.where((pvalues > _QUIET_PVALUE) & (pvalues < 1)))
    is_quiet = quiet.notna().to_numpy(float)
    least = np.maximum(_LINKED, _EVIDENT_Z / np.sqrt(np.maximum(is_quiet.T @ is_quiet, 1)))
    is_linked = bool(np.triu((quiet.corr().to_numpy() > least) & (unsigned | unsigned[:, None]), 1).any())
    if is_linked:
        logger.warning(
            "The overlap of %s cannot be tested: even their large p-values go together, as with a shared control. "
            "Export `log_fc` too, or pass `independent=True` if they share no samples.",
            subject,
        )
    return is_linked


def warn_of_unseen_links(dependence: Dependence, by_genes: bool, subject: str) -> None:
    """Warn of shared noise that the test would take for overlap."""
    if by_genes and dependence.links.shares_individuals.any():
        logger.warning('%s share samples or individuals, which `null="genes"` takes for overlap. Use "auto".', subject)
    unsigned = [study.name for study in dependence.studies if not study.table.count("log_fc")]
    if unsigned and not dependence.is_ruled_out and not dependence.is_unbounded:
        logger.warning(
            "Without fold changes, the tables %s do not show whether they have a shared control. If they do, pass "
            "`independent=False`, or export `log_fc` too; if they do not, pass `independent=True`.",
            listing(unsigned),
        )
