"""What is known of the noise of many studies: its size, its links and its co-expression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._fit.stored import experiment_of, load_model, study_design
from .._numerics.fdr import quiet_correlation
from .._numerics.model.linear import divide_or_zero
from .._numerics.pairs import Pairs
from .._numerics.residuals import Noise, describe_residuals
from .._scale.values import to_log2
from .._store.freshness import read_again
from .._store.records import Fit, Study
from .policy import Dependence

# Of a screen, the samples of so many studies are read. They tell the co-expression well enough.
_MOST_READ = 30


@dataclass(frozen=True)
class StudyNoise:
    """The noise of the studies' fold changes."""

    variance: np.ndarray
    """The expected squared error, as studies × genes."""
    correlation: np.ndarray
    """Of the noise, per pair."""
    fits: list[Noise]


def column_of(studies: Sequence[Study], name: str, dtype: type = np.float32) -> np.ndarray:
    """Return one column of the DE tables as studies × genes."""
    return np.array([study.table[name].to_numpy() for study in studies], dtype)


def study_noise(dependence: Dependence, pairs: Pairs) -> StudyNoise:
    """Gather what the samples tell of the noise. For tables, the quiet genes tell what is shared."""
    studies, links = dependence.studies, dependence.links
    # A moderated variance is the scale of the gene's posterior, whose mean is larger.
    variance = column_of(studies, "se") ** 2 / (1 - np.clip(np.fmax(2 / column_of(studies, "df"), 0), 0, 0.5))
    for number, study in enumerate(studies):
        if study.screen is not None:
            variance[number] = study.table["noise"].to_numpy()
    coefficients, places = links.coefficients()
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
        residuals, levels = _residuals(of_fit, genes)
        fits.append(Noise(members, residuals, len(residuals)) if len(residuals) else Noise(members, None, np.inf))
        if levels is not None:
            # The models take all samples to be equally noisy, unless the fit has allowed for uneven groups.
            coefficients[np.ix_(members, places[fit])] *= np.sqrt(levels)
            even = members[[not _is_inflated(study) for study in of_fit]]
            variance[even] *= np.vecdot(coefficients[even], coefficients[even])[:, None]

    shared = coefficients[:, (np.count_nonzero(coefficients, axis=0) > 1) & (not dependence.is_ruled_out)]
    correlation = pairs.products(divide_or_zero(shared, np.linalg.norm(coefficients, axis=1, keepdims=True)))
    at = pairs.first, pairs.second
    if not dependence.is_ruled_out and any(study.screen is not None for study in studies):
        correlation = correlation + links.screens.of_pairs(pairs)
    if (by_donors := links.by_donors[at]).any():
        correlation[by_donors] = links.correlation[at][by_donors]
    if (unknown := links.unknown[at]).any():
        correlation[unknown] = dependence.estimated[at][unknown] if pairs.first.any() else _with_first(studies)[unknown]
    return StudyNoise(variance, correlation, fits)


def _sharing_residuals(studies: Sequence[Study]) -> list[np.ndarray]:
    """Put together the studies of one fit. With repeated donors, each study has units of its own."""
    with_donors = {fit: _has_donors(fit) for fit in {study.fit for study in studies} if fit is not None}
    members: dict[object, list[int]] = {}
    for number, study in enumerate(studies):
        alone = study.fit is None or with_donors[study.fit]
        members.setdefault(study.screen or (number if alone else study.fit), []).append(number)
    return [np.array(numbers) for numbers in members.values()]


def _has_donors(fit: Fit) -> bool:
    return fit.samples["donor"].iloc[0] >= 0


def _is_inflated(study: Study) -> bool:
    return "inflation" in study.table and (study.table["inflation"] > 1).any()


def _residuals(studies: Sequence[Study], genes: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the residuals of one fit, df × all genes, and how noisy each of its samples is if all were read."""
    fit = studies[0].fit
    assert fit is not None
    if _has_donors(fit):
        model = load_model(studies[0], genes)
        values, regression, weights = model.values, model.design.regression, study_design(studies[0]).units["weight"]
        is_whole = False
    else:
        whole = experiment_of(studies)
        sizes = np.bincount(whole.cells)
        replicated = np.argsort(-sizes[whole.sides[:, 0]], kind="stable")[:_MOST_READ]
        read = [whole.only(number).carrying_samples() for number in replicated]
        rows = np.arange(len(whole)) if len(sizes) <= _MOST_READ else np.unique(np.concatenate(read))
        values = read_again(studies[0], rows, genes)
        values, weights = to_log2(values, fit.samples.iloc[rows]), fit.samples["weight"].iloc[rows]
        regression, is_whole = whole.only(replicated[0]).take(rows).regression, len(rows) == len(whole)
    found, levels = describe_residuals(values, regression.contrasts(slice(0)), weights.to_numpy())
    residuals = np.zeros((len(found), len(studies[0].table)), np.float32)
    residuals[:, genes] = found
    return residuals, levels if is_whole else None


def _with_first(studies: Sequence[Study]) -> np.ndarray:
    """Estimate the correlation of the first study with each other one, without that of all pairs."""
    scores = Dependence(studies).scores
    return np.nan_to_num([quiet_correlation(scores[:, [0, other]])[0][0, 1] for other in range(1, len(studies))])
