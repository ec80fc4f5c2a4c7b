"""What is known of the noise of many studies: its size, its links and its co-expression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._fit.stored import experiment_of, load_model, study_design
from .._numerics.arrays import divide_or_zero
from .._numerics.fdr import quiet_correlation
from .._numerics.model.counts import voom_weights
from .._numerics.ordering import stable_order
from .._numerics.pairs import Pairs
from .._numerics.residuals import Noise, SampleNoise, independent_residuals, sample_noise
from .._scale.values import to_log2
from .._store.freshness import read_again
from .._store.records import Fit, Study
from .policy import Dependence

# Of a screen, the samples of so many studies are read. They tell the co-expression well enough.
_MOST_READ = 30
# How noisy each sample is shows in so many values of a fit.
_MOST_VALUES = 4_000_000


@dataclass(frozen=True)
class StudyNoise:
    """The noise of the studies' fold changes."""

    variance: np.ndarray
    """The expected squared error, as studies × genes."""
    fits: list[Noise]
    least: np.ndarray
    most: np.ndarray
    """Studies × samples: how each sample's noise enters each estimate, at the two ends of what is known of it."""
    skew: np.ndarray
    """Per study: how far a typical gene is biased, in its standard errors, because one side's counts are shallower."""


def column_of(studies: Sequence[Study], name: str, dtype: type = np.float32) -> np.ndarray:
    """Return one column of the DE tables as studies × genes."""
    return np.array([study.table[name] for study in studies], dtype)


def study_noise(dependence: Dependence) -> StudyNoise:
    """Gather what the samples tell of the noise."""
    studies, links = dependence.studies, dependence.links
    # A moderated variance is the scale of the gene's posterior, whose mean is larger.
    variance = column_of(studies, "se") ** 2 / (1 - np.clip(np.fmax(2 / column_of(studies, "df"), 0), 0, 0.5))
    for number, study in enumerate(studies):
        if study.screen is not None:
            variance[number] = study.table["noise"]
    most, places = links.coefficients()
    least, skew = most.copy(), np.zeros(len(studies))
    fits = []
    for members in _sharing_residuals(studies):
        of_fit = [studies[number] for number in members]
        fit, genes = of_fit[0].fit, np.flatnonzero(~np.isnan(variance[members]).all(axis=0))
        if (screen := of_fit[0].screen) is not None and len(genes):
            residuals = np.zeros(screen.residuals.shape[::-1], np.float32)
            residuals[:, genes] = screen.residuals[genes].T * np.sqrt(np.nanmean(variance[members][:, genes], axis=0))
            fits.append(Noise(members, residuals, len(residuals)))
            continue
        if fit is None or not len(genes):
            fits.append(Noise(members, None, np.inf))
            continue
        residuals = _residuals(of_fit, genes)
        fits.append(Noise(members, residuals, len(residuals)) if len(residuals) else Noise(members, None, np.inf))
        if fit in places:
            noise, cells = _sample_noise(of_fit, genes), np.ix_(members, places[fit])
            if fit.voom_trend is not None:
                skew[members] = _skew(most[cells], noise.most, np.nanmedian(variance[members][:, genes]))
            in_fit = divide_or_zero(most[cells], np.sqrt(most[cells] ** 2 @ noise.expected)[:, None])
            least[cells], most[cells] = in_fit * np.sqrt(noise.least), in_fit * np.sqrt(noise.most)
            # A fit that has allowed for uneven groups has these errors already.
            even = members[[not _is_inflated(study) for study in of_fit]]
            variance[even] *= np.vecdot(most[even], most[even])[:, None]
    return StudyNoise(variance, fits, least, most, skew)


def pair_correlation(dependence: Dependence, noise: StudyNoise, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Return the correlation of each pair's noise, and how far the true one may lie from it."""
    studies, links = dependence.studies, dependence.links
    shared = (np.count_nonzero(noise.most, axis=0) > 1) & (not dependence.is_ruled_out)
    lengths = np.linalg.norm(noise.most, axis=1, keepdims=True)
    low, high = (pairs.products(divide_or_zero(end[:, shared], lengths)) for end in (noise.least, noise.most))
    correlation = (low + high) / 2
    at = pairs.first, pairs.second
    if not dependence.is_ruled_out and any(study.screen is not None for study in studies):
        correlation = correlation + links.screens.of_pairs(pairs)
    if (by_donors := links.by_donors[at]).any():
        correlation[by_donors] = links.correlation[at][by_donors]
    if (unknown := links.unknown[at]).any():
        correlation[unknown] = dependence.estimated[at][unknown] if pairs.first.any() else _with_first(studies)[unknown]
    return correlation, np.abs(high - low) / 2 + np.abs(noise.skew[pairs.first] * noise.skew[pairs.second])


def _sharing_residuals(studies: Sequence[Study]) -> list[np.ndarray]:
    """Put together the studies of one fit, and all signatures. With repeated donors, each study has its own units."""
    with_donors = {fit: _has_donors(fit) for fit in {study.fit for study in studies} if fit is not None}
    members: dict[object, list[int]] = {}
    for number, study in enumerate(studies):
        alone = not study.is_signature if study.fit is None else with_donors[study.fit]
        members.setdefault(study.screen or (number if alone else study.fit), []).append(number)
    return [np.array(numbers) for numbers in members.values()]


def _has_donors(fit: Fit) -> bool:
    return fit.samples["donor"][0] >= 0


def _is_inflated(study: Study) -> bool:
    return "inflation" in study.table and bool((study.table["inflation"] > 1).any())


def _residuals(studies: Sequence[Study], genes: np.ndarray) -> np.ndarray:
    """Return the residuals of one fit, df × all genes."""
    samples = studies[0].samples
    if samples["donor"][0] >= 0:
        model = load_model(studies[0], genes)
        values, regression, weights = model.values, model.design.regression, study_design(studies[0]).units["weight"]
    else:
        whole = experiment_of(studies)
        sizes = np.bincount(whole.cells)
        replicated = np.argsort(-sizes[whole.sides[:, 0]], kind="stable")[:_MOST_READ]
        read = [whole.only(number).carrying_samples() for number in replicated]
        rows = np.arange(len(whole)) if len(sizes) <= _MOST_READ else np.unique(np.concatenate(read))
        values, weights = to_log2(read_again(studies[0], rows, genes), samples.take(rows)), samples["weight"][rows]
        regression = whole.only(replicated[0]).take(rows).regression
    found = independent_residuals(values, regression.contrasts(slice(0)), weights)
    residuals = np.zeros((len(found), len(studies[0].table)), np.float32)
    residuals[:, genes] = found
    return residuals


def _skew(coefficients: np.ndarray, noise: np.ndarray, variance: float) -> np.ndarray:
    """Return each study's bias: the log of a count lies below the log of its mean by half of its variance."""
    # The coefficients of a difference of two means add up to 2 in size.
    excess = (coefficients @ noise) * np.abs(coefficients).sum(axis=1) / 2
    return np.log(2) / 2 * divide_or_zero(excess, coefficients**2 @ noise) * np.sqrt(variance)


def _sample_noise(studies: Sequence[Study], genes: np.ndarray) -> SampleNoise:
    """Read all samples of one fit; of a large one, genes from every level of expression."""
    fit, whole = studies[0].fit, experiment_of(studies[:1])
    assert fit is not None
    by_level = genes[stable_order(studies[0].table["mean_expr"][genes])]
    genes = np.sort(by_level[:: 1 + len(genes) * len(whole) // _MOST_VALUES])
    values = to_log2(read_again(studies[0], np.arange(len(whole)), genes), fit.samples)
    precision, depths = np.where(np.isnan(values), np.nan, 1), np.ones(len(whole))
    if fit.voom_trend is not None:
        depths = fit.samples["library_size"]
        precision *= voom_weights(values, depths, whole, np.array(fit.voom_trend))
    return sample_noise(values, whole.regression.contrasts(slice(0)), fit.samples["weight"], precision, depths)


def _with_first(studies: Sequence[Study]) -> np.ndarray:
    """Estimate the correlation of the first study with each other one, without that of all pairs."""
    scores = Dependence(studies).scores
    return np.nan_to_num([quiet_correlation(scores[:, [0, other]])[0][0, 1] for other in range(1, len(studies))])
