"""From the studies' estimates to each gene's posterior. Arrays are genes × studies, NaN where not tested."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...._numerics.fdr import benjamini_hochberg
from ...._numerics.tails import normal_se
from .mixture import NormalEstimates, Posterior, fit_mixture, posterior
from .noise import plausible, plausible_excess, positive_definite, quiet_covariance, weighted_covariance
from .patterns import fixed_patterns, learn_patterns

PATTERNS = ["shared", "subset", "specific", "opposite", "unclear"]
# The mixture is learnt from the genes that stand out most, and from an even sample of the others.
_TOP_GENES, _OTHER_GENES = 1000, 3000
_STRONG_FDR, _MAX_STRONG = 0.1, 600
_MAX_SCALES = 10
# How sure it must be that the other studies' effects are small.
_SURE = 0.9


@dataclass(frozen=True)
class SharingFit:
    """The posterior, and what it was made from."""

    posterior: Posterior
    estimates: NormalEstimates
    """With the learnt noise, and standard errors that make the t statistics normal."""


def share(
    log_fc: np.ndarray,
    se: np.ndarray,
    df: np.ndarray,
    correlation: np.ndarray,
    coexpressed: np.ndarray,
    study_df: np.ndarray,
    *,
    uncorrelated: bool = False,
) -> SharingFit:
    """Learn the noise and the mixture, and apply them.

    `correlation` is that of the noise, as the designs give it, and the next two are as for `plausible_excess`. Of noise
    that is `uncorrelated`, only the size is learnt.
    """
    se = normal_se(log_fc, se, df)
    excess = plausible_excess(log_fc / se, coexpressed, study_df)
    nominal, learnt = positive_definite(correlation), np.eye(len(correlation)) if uncorrelated else 1
    estimates = NormalEstimates(log_fc, se, nominal)
    genes, counts = _training_genes(_pvalues(estimates))
    training = estimates.of(genes)
    training = replace(training, noise=plausible(learnt * quiet_covariance(training, counts), nominal, excess))

    unit = np.nanquantile(se, 0.25, axis=0)
    reach = np.max(np.abs(log_fc) / unit, where=np.abs(log_fc) > 2.5 * se, initial=2)
    scales = np.geomspace(1, reach, min(round(np.log2(reach)) + 1, _MAX_SCALES))
    patterns = fixed_patterns(unit) + learn_patterns(training.of(_strong_genes(_pvalues(training), counts)), unit)
    mixture, unchanged = fit_mixture(training, counts, patterns, scales)

    # The mixture tells unchanged genes from slightly changed ones better than their distance does.
    noise = plausible(learnt * weighted_covariance(training, counts * unchanged), nominal, excess)
    in_use = [pattern for pattern, weights in zip(patterns, mixture.weights, strict=True) if weights.any()]
    mixture, _ = fit_mixture(replace(training, noise=noise), counts, in_use or patterns[-1:], scales)
    estimates = replace(estimates, noise=noise)
    return SharingFit(posterior(estimates, mixture), estimates)


def _pvalues(estimates: NormalEstimates) -> np.ndarray:
    n_tested = np.sum(~np.isnan(estimates.effect), axis=1)
    return special.chdtrc(np.where(n_tested > 0, n_tested, np.nan), np.maximum(estimates.distance(), 0))


def _training_genes(pvalues: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return some genes, and how many each stands for. Choosing by rank keeps the order of the genes out of it."""
    top, others = np.split(np.argsort(pvalues)[: np.sum(~np.isnan(pvalues))], [_TOP_GENES])
    chosen = _evenly(others, _OTHER_GENES)
    counts = np.repeat([1, len(others) / max(len(chosen), 1)], [len(top), len(chosen)])
    return np.concatenate([top, chosen]), counts


def _strong_genes(pvalues: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return an even sample of the genes that change somewhere."""
    order = np.argsort(pvalues)
    ranked = np.repeat(order, np.diff(np.rint(np.cumsum(counts[order])).astype(int), prepend=0))
    return _evenly(ranked[benjamini_hochberg(pvalues[ranked]) < _STRONG_FDR], _MAX_STRONG)


def _evenly(items: np.ndarray, limit: int) -> np.ndarray:
    return items if len(items) <= limit else items[((np.arange(limit) + 0.5) * len(items) / limit).astype(int)]


def shows_effects_alone(fit: SharingFit) -> np.ndarray:
    """Say for each study whether it shows effects by itself. Borrowing makes a few calls even where it has none.

    Either one of its genes stands out, by Simes' test with the study's excess variance. Or it has many confident signs,
    like the other studies, and its own estimates support most of them.
    """
    z = fit.estimates.effect / fit.estimates.se / np.sqrt(np.maximum(np.diag(fit.estimates.noise), 1))
    simes = np.array([np.nanmin(benjamini_hochberg(pvalues)) for pvalues in 2 * special.ndtr(-np.abs(z.T))])
    confident = (fit.posterior.lfsr < 0.05) & ~np.isnan(z)
    supported = confident & (np.sign(fit.posterior.mean) * z > 1.5)
    # What the other studies average on the genes that this one tested.
    usual = (supported.sum(axis=1) @ ~np.isnan(z) - supported.sum(axis=0)) / (z.shape[1] - 1)
    many = supported.sum(axis=0) >= np.maximum(np.maximum(usual / 3, confident.sum(axis=0) / 2), 10)
    return (simes < 0.01) | many


def classify(fit: SharingFit, called: np.ndarray) -> np.ndarray:
    """Return each gene's position in `PATTERNS`.

    That a gene changes only in some studies is a claim about the others. The posterior must say that their effects are
    small, and their own estimates must rule out one as large, which those of a weak study cannot.
    """
    mean, effect, se = fit.posterior.mean, fit.estimates.effect, fit.estimates.se
    tested = ~np.isnan(effect)
    n_tested, n_called, n_up = tested.sum(axis=1), called.sum(axis=1), np.sum(called & (mean > 0), axis=1)
    largest = np.take_along_axis(mean, np.argmax(np.abs(mean) * called, axis=1)[:, None], axis=1)
    below = ~called & (np.abs(largest) - np.sign(largest) * effect > special.ndtri(_SURE) * se)
    alone = (fit.posterior.alone > _SURE) & (below.sum(axis=1) == n_tested - 1)
    found = {
        "opposite": (n_up > 0) & (n_up < n_called),
        "shared": (n_called > 1) & (n_called == n_tested),
        "subset": (n_called > 1) & np.any(below & (fit.posterior.small > _SURE), axis=1),
        "specific": (n_called == 1) & (n_tested > 1) & alone,
    }
    return np.select(list(found.values()), [PATTERNS.index(name) for name in found], PATTERNS.index("unclear"))


def pair_summaries(mean: np.ndarray, called: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Return 3 × studies × studies, for the genes that two studies tested and either calls.

    These are their number, the share with the same sign, and the share within a factor of two.
    """
    some = called.any(axis=1)
    mean, called, tested = mean[some], called[some], tested[some]
    counts = np.empty((3, mean.shape[1], mean.shape[1]))
    for study, study_mean in enumerate(mean.T[:, :, None]):
        genes = tested & tested[:, [study]] & (called | called[:, [study]])
        same_sign = genes & (study_mean * mean > 0)
        similar = same_sign & (np.abs(study_mean) < 2 * np.abs(mean)) & (np.abs(mean) < 2 * np.abs(study_mean))
        counts[:, study] = genes.sum(axis=0), same_sign.sum(axis=0), similar.sum(axis=0)
    counts[1:] /= np.where(counts[0] > 0, counts[0], np.nan)
    return counts
