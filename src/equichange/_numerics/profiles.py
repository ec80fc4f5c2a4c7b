"""Recognise samples by their profiles over genes: copies of one sample, and samples of one individual.

Arrays are samples × genes, on the log2 scale, with NaN where a value is missing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from .arrays import divide_or_zero
from .model.linear import Basis, Regression, regress, solve

# Fewer genes can agree by chance.
MIN_GENES = 50
# The differences of two copies have at most this variance, and this share of the variance between replicates.
_COPY_VARIANCE, _COPY_SHARE = 0.01, 0.05
# Counts are copies if they differ by less than this share of both their counting noise and that of replicates.
_COPY_SHARE_OF_COUNTS, _LEAST_COUNT = 0.4, 5
# The chance that any two studies of strangers are linked: by their names, and by a search among all matchings.
_LEVEL_OF_NAMES, _LEVEL_OF_SEARCH = 1e-5, 1e-6
# Two against two can never show so much. Their namesakes pass at this level, if each pair correlates so well.
_FEW_SAMPLES, _LEVEL_OF_FEW, _CORRELATION_OF_FEW = 4, 0.01, 0.25
# A search must match so many samples, each so many times better than its next best partner.
_LEAST_MATCHES, _LEAST_SHARE, _MARGIN = 3, 0.25, 1.5
# Whatever its p-value, a matching must explain the similarities so well, as the cosine of their angle.
_LEAST_COSINE = 0.4
_TILE_VALUES = 2**21


def residual_noise(values: np.ndarray, model: Regression) -> float:
    """Return the mean variance between replicates, apart from offsets of whole samples; 0 without any."""
    variance = regress(_centred(values, (0, 1)).T, model.contrasts(slice(0))).variance
    return float(np.nansum(variance) / max(np.isfinite(variance).sum(), 1))


def find_copies(values: np.ndarray, library_sizes: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the position of an earlier sample of which each is a copy, or −1.

    A sample with a library size holds `log_cpm` of counts. `noise` is the `residual_noise` of each sample's fit.
    """
    nearest = _nearest_earlier(values)
    differences = values - values[nearest]
    both = ~np.isnan(differences)
    centred = np.nan_to_num(_centred(differences, (1,)))
    variance = _mean(centred**2, both)
    between_replicates = 2 * np.minimum(noise, noise[nearest])
    are_near = variance <= np.minimum(_COPY_VARIANCE, _COPY_SHARE * between_replicates) + 1e-20

    # Even two runs of one library split each gene's reads as a coin would.
    counts = np.exp2(values + np.log2((library_sizes[:, None] + 1) / 1e6)) - 0.5
    counted = counts + counts[nearest] >= _LEAST_COUNT
    first, totals = np.where(counted, counts, 0), np.where(counted, counts + counts[nearest], 0)
    share = divide_or_zero(first.sum(axis=1), totals.sum(axis=1))[:, None]
    of_counting = _mean(divide_or_zero((first - share * totals) ** 2, totals * share * (1 - share)), counted)
    are_thinned = (of_counting < _COPY_SHARE_OF_COUNTS) & (
        variance <= _COPY_SHARE_OF_COUNTS * between_replicates + 1e-20
    )
    are_copies = np.where(np.isnan(library_sizes + library_sizes[nearest]), are_near, are_thinned)
    return np.where(are_copies & (nearest >= 0), nearest, -1)


def _centred(values: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    observed = ~np.isnan(values)
    total = np.sum if observed.all() else np.nansum
    for axis in axes:
        values = values - divide_or_zero(total(values, axis, keepdims=True), observed.sum(axis, keepdims=True))
    return values


def _nearest_earlier(values: np.ndarray) -> np.ndarray:
    centred = np.nan_to_num(_centred(values, (1, 0, 1))).astype(np.float32)
    halves, nearest = np.vecdot(centred, centred) / 2, np.full(len(values), -1)
    step = max(_TILE_VALUES // len(values), 1)
    for start in range(1, len(values), step):
        rows = np.arange(start, min(start + step, len(values)))
        closeness = centred[rows] @ centred[: rows[-1]].T - halves[: rows[-1]]
        closeness[:, start:][np.arange(start, rows[-1]) >= rows[:, None]] = -np.inf
        nearest[rows] = closeness.argmax(axis=1)
    return nearest


def _mean(squares: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Average each row; infinite with too few genes."""
    return np.where(used.sum(axis=1) >= MIN_GENES, divide_or_zero(squares.sum(axis=1), used.sum(axis=1)), np.inf)


@dataclass(frozen=True)
class Profiles:
    """What is individual about the samples of one fit."""

    whitened: np.ndarray
    """The residuals, in which a factor that moves many genes together counts no more than any other direction."""
    projection: np.ndarray
    """Samples × samples: onto the directions that the model leaves to the residuals."""
    names: np.ndarray
    """Kinds of name × samples, as codes. −1 is no name."""

    @classmethod
    def of(cls, values: np.ndarray, model: Regression, names: np.ndarray) -> "Profiles":
        """Describe the samples by what a model leaves of their values."""
        projection = Basis(model).split(np.eye(len(values)))[0]
        residuals = solve(_centred(values, (0, 1)).T, model).residuals.T
        scaled = divide_or_zero(residuals, np.linalg.norm(residuals, axis=0))
        scaled = projection @ (scaled - scaled.mean(axis=1, keepdims=True))
        variances, directions = np.linalg.eigh(scaled @ scaled.T)
        # The floor keeps directions that are all but empty from being blown up.
        scales = divide_or_zero(1.0, np.sqrt(np.maximum(variances, 0.1 * variances.mean())))
        whitened = (directions * scales) @ directions.T @ scaled
        return cls(whitened.astype(np.float32), projection.astype(np.float32), names)


def match_individuals(fits: Sequence[Profiles], compared: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield the pairs of fits, of those that are `compared`, that hold the same individuals, with samples × samples.

    Strangers resemble each other too, through co-expression, but no matching of their samples explains that better
    than any other. So a matching is tested by its share in all the similarities of the two fits.
    """
    n_pairs, sizes = max(np.triu(compared, 1).sum(), 1), np.array([len(fit.projection) for fit in fits])
    stacks = [_Stack.of(fits, np.flatnonzero(sizes == size)) for size in np.unique(sizes)]
    for whole, other in combinations_with_replacement(stacks, 2):
        step = max(_TILE_VALUES // (whole.whitened.shape[1] * other.whitened[:, :, 0].size), 1)
        for start in range(0, len(whole.numbers), step):
            first, second = whole[start : start + step], other[start:] if other is whole else other
            wanted = compared[np.ix_(first.numbers, second.numbers)]
            a, b = np.nonzero(np.triu(wanted, 1) if other is whole else wanted)
            if len(a):
                for pair, matching in _matchings(first, second, a, b, n_pairs):
                    yield first.numbers[a[pair]], second.numbers[b[pair]], matching


@dataclass(frozen=True)
class _Stack:
    """The profiles of fits with equally many samples, which are compared all at once."""

    numbers: np.ndarray
    whitened: np.ndarray
    projection: np.ndarray
    names: np.ndarray

    @classmethod
    def of(cls, fits: Sequence[Profiles], numbers: np.ndarray) -> "_Stack":
        return cls(numbers, *map(np.array, zip(*(vars(fits[number]).values() for number in numbers), strict=True)))

    def __getitem__(self, chosen: slice) -> "_Stack":
        return _Stack(*(array[chosen] for array in vars(self).values()))


def _matchings(
    first: _Stack, second: _Stack, a: np.ndarray, b: np.ndarray, n_pairs: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Test the namesakes, and then the best partners, of the fits `a` of one stack and `b` of the other."""
    (n_first, n_a, n_genes), (n_second, n_b, _) = first.whitened.shape, second.whitened.shape
    products = first.whitened.reshape(-1, n_genes) @ second.whitened.reshape(-1, n_genes).T
    similarity = products.reshape(n_first, n_a, n_second, n_b)[a, :, b]
    left, right, is_open = first.projection[a], second.projection[b], np.ones(len(a), bool)

    def accepted(matching: np.ndarray, log_level: np.ndarray | float) -> Iterator[tuple[int, np.ndarray]]:
        tried = np.flatnonzero(is_open & (matching.sum(axis=(1, 2)) >= _LEAST_MATCHES))
        log_pval = _log_pval(similarity[tried], matching[tried], left[tried], right[tried])
        found = tried[log_pval < np.broadcast_to(log_level, len(a))[tried] - np.log(n_pairs)]
        is_open[found] = False
        return zip(found, matching[found], strict=True)

    for kind in range(first.names.shape[1]):
        names_a, names_b = first.names[a, kind, :, None], second.names[b, kind, None, :]
        namesakes = (names_a == names_b) & (names_a >= 0)
        yield from accepted(namesakes, np.log(_LEVEL_OF_NAMES))
        if max(n_a, n_b) <= _FEW_SAMPLES:
            lengths = np.sqrt(np.einsum("pii,pjj->pij", left, right).clip(0))
            are_close = ((similarity >= _CORRELATION_OF_FEW * lengths) | ~namesakes).all(axis=(1, 2), keepdims=True)
            yield from accepted(namesakes & are_close, np.log(_LEVEL_OF_FEW))
    best = _stands_out(similarity, 1) & _stands_out(similarity, 2)
    k = best.sum(axis=(1, 2))
    is_open &= k >= _LEAST_SHARE * min(n_a, n_b)
    log_choices = np.log(special.binom(n_a, k)) + special.gammaln(n_b + 1) - special.gammaln(n_b - k + 1)
    yield from accepted(best, np.log(_LEVEL_OF_SEARCH) - log_choices)


def _stands_out(similarity: np.ndarray, axis: int) -> np.ndarray:
    rivals = similarity * _MARGIN >= similarity.max(axis, keepdims=True)
    return rivals & (rivals.sum(axis, keepdims=True) == 1)


def _log_pval(similarity: np.ndarray, matching: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Test the angle between the similarities and those that a matching predicts, as if any angle were as likely."""
    predicted = left @ matching.astype(np.float32) @ right

    def inner(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.einsum("pij,pij->p", x, y).astype(float)

    lengths = np.sqrt(inner(predicted, predicted).round(4) * inner(similarity, similarity))
    cosine = divide_or_zero(inner(similarity, predicted), lengths).clip(0, 1 - 1e-6)
    dimensions = np.einsum("pii->p", left) * np.einsum("pii->p", right)
    log_density = (dimensions - 1) / 2 * np.log1p(-(cosine**2))
    log_pval = log_density - np.log(np.maximum(cosine * np.sqrt(2 * np.pi * np.abs(dimensions)), 1))
    return np.where(cosine >= _LEAST_COSINE, log_pval, 0)
