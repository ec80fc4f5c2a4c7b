"""From the studies' estimates to each gene's posterior. Arrays are genes × studies, NaN where not tested."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...._numerics.fdr import benjamini_hochberg, simes_pvalue
from ...._numerics.parallel import run_tiles
from ...._numerics.shrinkage import evenly, training_genes
from ...._numerics.tails import normal_se
from .mixture import MANY_DF, NormalEstimates, fit_mixture
from .noise import common_df, plausible, plausible_excess, positive_definite, quiet_covariance, weighted_covariance
from .patterns import fixed_patterns, learn_patterns
from .posterior import Posterior, posterior, with_gaps
from .variances import BEYOND_DOUBT

_STRONG_FDR, _MAX_STRONG = 0.1, 600
_MAX_SCALES = 10
# So many genes that the mixture is learnt from give one to learn its gaps from.
_GAP_STEP = 3
MAX_PULL = 3
# The t statistic of an ordinary error.
_ORDINARY_T = 2


@dataclass(frozen=True)
class SharingFit:
    """The posterior, and what it was made from."""

    posterior: Posterior
    estimates: NormalEstimates
    """As the mixture saw them."""
    normal: NormalEstimates
    """With the learnt noise, and standard errors that make each t statistic normal."""

    @property
    def z(self) -> np.ndarray:
        """What each study says by itself, allowing for its excess variance."""
        return self.normal.effect / self.normal.se / np.sqrt(np.maximum(np.diag(self.normal.noise), 1))


def share(
    log_fc: np.ndarray,
    se: np.ndarray,
    df: np.ndarray,
    correlation: np.ndarray,
    coexpressed: np.ndarray,
    study_df: np.ndarray,
    *,
    uncorrelated: bool = False,
    known: bool = False,
    calibrated: np.ndarray | bool = False,
) -> SharingFit:
    """Learn the noise and the mixture, and apply them.

    `correlation` is that of the noise, as the designs give it, and the next two are as for `plausible_excess`. Of noise
    that is `uncorrelated`, only the size is learnt. `known` says that `correlation` has all that the studies share.
    The noise of a `calibrated` study is never less than its standard errors say: the few counts of its rare genes
    narrow the middle of its z scores, but not their tails.
    """
    normal = NormalEstimates(log_fc, normal_se(log_fc, se, df), positive_definite(correlation))
    z = log_fc / normal.se
    genes, counts = training_genes(_pvalues(normal))
    quiet = quiet_covariance(normal.of(genes), counts)
    excess = plausible_excess(z, coexpressed, study_df)
    nominal, learnt = normal.noise, np.eye(len(correlation)) if uncorrelated else 1

    def bounded(noise: np.ndarray) -> np.ndarray:
        noise = plausible(learnt * noise, nominal, excess, known=known)
        lift = np.where(calibrated, np.maximum(np.diag(noise) ** -0.5, 1), 1)
        return noise * np.outer(lift, lift)

    normal = replace(normal, noise=bounded(quiet))
    estimates = _for_the_mixture(normal, se, df)
    training = estimates.of(genes)

    unit = np.nanquantile(normal.se, 0.25, axis=0)
    reach = np.max(np.abs(log_fc) / unit, where=np.abs(z) > 2.5, initial=2)
    scales = np.geomspace(1, reach, min(round(np.log2(reach)) + 1, _MAX_SCALES))
    patterns = fixed_patterns(unit) + learn_patterns(training.of(_strong_genes(_pvalues(training), counts)), unit)
    mixture, unchanged = fit_mixture(training, counts, patterns, scales)

    # The mixture tells unchanged genes from slightly changed ones better than their distance does.
    estimates = replace(estimates, noise=bounded(weighted_covariance(normal.of(genes), counts * unchanged)))
    in_use = [pattern for pattern, weights in zip(patterns, mixture.weights, strict=True) if weights.any()]
    mixture, _ = fit_mixture(estimates.of(genes), counts, in_use or patterns[-1:], scales)
    if log_fc.shape[1] > 2:  # The patterns hold every set of two studies.
        mixture = with_gaps(mixture, estimates.of(genes[::_GAP_STEP]), counts[::_GAP_STEP])
    return SharingFit(posterior(estimates, mixture), estimates, replace(normal, noise=estimates.noise))


def _for_the_mixture(normal: NormalEstimates, se: np.ndarray, df: np.ndarray) -> NormalEstimates:
    """Split the uncertainty of the variances into a part that the studies have in common, and one for each.

    To make a large t statistic normal, its standard error grows severalfold. That is right for asking whether it is
    noise. But a gene that changes beyond doubt errs no more than others, and that error would let it be pulled far.
    """
    in_common = common_df(normal.noise, np.nanmedian(np.where(np.isnan(se), np.nan, df), axis=0))
    normal, df = replace(normal, common_df=in_common), 1 / np.maximum(1 / df - 1 / in_common, 1 / MANY_DF)
    sure = benjamini_hochberg(_pvalues(normal)) < BEYOND_DOUBT
    size = np.minimum(np.abs(normal.effect), np.where(sure, _ORDINARY_T, np.inf)[:, None] * se)
    return replace(normal, se=normal_se(size, se, df))


def within_reach(fit: SharingFit, log_fc: np.ndarray, se: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior means, at most `MAX_PULL` standard errors from the estimates, and their errors.

    This costs the many genes that suit the mixture next to nothing, and protects the others (Efron and Morris 1971).
    """
    mean = np.clip(fit.posterior.mean, log_fc - MAX_PULL * se, log_fc + MAX_PULL * se)
    return mean, np.hypot(fit.posterior.sd, mean - fit.posterior.mean)


def _pvalues(estimates: NormalEstimates) -> np.ndarray:
    n_tested = np.sum(~np.isnan(estimates.effect), axis=1)
    n_tested, df = np.where(n_tested > 0, n_tested, np.nan), estimates.common_df
    return special.fdtrc(n_tested, df, np.maximum(estimates.distance(), 0) / n_tested)


def _strong_genes(pvalues: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return an even sample of the genes that change somewhere."""
    order = np.argsort(pvalues)
    ranked = np.repeat(order, np.diff(np.rint(np.cumsum(counts[order])).astype(int), prepend=0))
    return evenly(ranked[benjamini_hochberg(pvalues[ranked]) < _STRONG_FDR], _MAX_STRONG)


def shows_effects_alone(fit: SharingFit) -> np.ndarray:
    """Say for each study whether it shows effects by itself. Borrowing makes a few calls even where it has none.

    Either one of its genes stands out, by Simes' test with the study's excess variance. Or it has many confident signs,
    like the other studies, and its own estimates support most of them.
    """
    z = fit.z
    simes = np.array(run_tiles(lambda own: simes_pvalue(2 * special.ndtr(-np.abs(own))), list(z.T)))
    confident = (fit.posterior.lfsr < 0.05) & ~np.isnan(z)
    supported = confident & (np.sign(fit.posterior.mean) * z > 1.5)
    # What the other studies average on the genes that this one tested.
    usual = (supported.sum(axis=1) @ ~np.isnan(z) - supported.sum(axis=0)) / (z.shape[1] - 1)
    many = supported.sum(axis=0) >= np.maximum(np.maximum(usual / 3, confident.sum(axis=0) / 2), 10)
    return (simes < 0.01) | many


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
