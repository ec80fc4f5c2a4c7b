"""Tell from the values what scale a matrix is on. Arrays are genes × samples."""

import numpy as np

# No log2 of a measurement reaches this, and no instrument spans so many doublings.
LARGEST_LOG, _WIDEST_RANGE = 64, 32
# Hardly a gene that every sample expresses differs by so many doublings between them.
_WIDEST_CHANGE = 12
# Fewer genes show no trend of the noise with the mean.
_ENOUGH_GENES = 50


def probe(values: np.ndarray, n_genes: int = 4000, n_samples: int = 12) -> np.ndarray:
    """Take at most so many genes and samples, evenly spread."""
    return values[:: -(-len(values) // n_genes), :: -(-values.shape[1] // n_samples)]


def are_counts(values: np.ndarray) -> bool:
    """Whether all values are whole and not negative."""
    return not any(np.any((part < 0) | (part > np.floor(part))) for part in (values[:20], values))


def are_linear(values: np.ndarray) -> bool:
    """Whether values are too large to be logs. Beside negative values, a few large ones are outliers."""
    n_large = np.count_nonzero(values > LARGEST_LOG)
    return bool(n_large > (0.005 * values.size if n_large and np.nanmin(values) < 0 else 0))


def are_shares(values: np.ndarray) -> bool:
    """Whether all values lie from 0 to 1, like beta values."""
    return not any(np.any((part < 0) | (part > 1)) for part in (values[:20], values))


def are_whole_percentages(values: np.ndarray) -> bool:
    """Whether some genes press against 100, and no value passes it, as counts would."""
    if len(values) < _ENOUGH_GENES or np.nanmax(values) > 100:
        return False
    return bool(np.mean(np.mean(values > 85, axis=1) > 0.8) > 0.02)


def are_rounded_logs(whole: np.ndarray) -> bool:
    """Whether small whole numbers vary far less than any counts do, whose variance is at least their mean."""
    if whole.shape[1] < 2 or np.any(whole > LARGEST_LOG):
        return False
    some = _complete(probe(whole))
    some = some[some.mean(axis=1) >= 3]
    return len(some) >= _ENOUGH_GENES and bool(np.median(some.var(axis=1, ddof=1) / some.mean(axis=1)) < 0.35)


def are_intensities(values: np.ndarray) -> bool:
    """Whether values are those of a mass spectrometer: huge, or else 0, where counts would pass through 1, 2 and 3."""
    some = probe(values)
    positive = some[some > 0]
    if not np.any(positive > 1e3) or np.any(some < 0):
        return False
    low, typical = np.quantile(positive, [0.01, 0.5])
    has_holes = _n_holes(some) > 0.005 * len(positive)
    return bool((low >= 1e3 and typical >= 2e5) or (has_holes and low >= 100 and typical >= 3e3))


def zeros_stand_apart(logs: np.ndarray) -> bool:
    """Whether zeros lie far below all other logs, so that they can only mark missing values."""
    if not (logs == 0).any() or not _n_holes(logs):
        return False
    some = probe(logs)
    others = np.sort(some[(some != 0) & ~np.isnan(some)])
    if len(others) < _ENOUGH_GENES:
        return False
    # Values that were cut off at 0 have neighbours just above it.
    lowest = others[min(_n_holes(some) // 20, len(others) // 100)]
    if lowest <= max(3, 0.4 * np.median(others)):
        return False
    # In a shallow library one count is a large value too, but many genes have exactly that one.
    smallest = some.min(axis=0, where=some > 0, initial=np.inf)
    return bool(np.median(np.count_nonzero(some == smallest, axis=0)) < 3)


def are_raw_counts(whole: np.ndarray, *, may_be_array: bool) -> bool:
    """Tell counts from rounded intensities. Those of an array are small too, but normalised, and may have a floor."""
    some = _complete(probe(whole))
    if not len(some) or are_intensities(some):
        return False
    if not may_be_array:
        return True
    at_floor = some[(some > some.min()).any(axis=1)] - some.min()
    if np.count_nonzero(at_floor == 0) > 10 * np.count_nonzero(at_floor == 1) + 30:
        return False
    logs = np.log2(some + 1)
    return bool(some.min() == 0 or np.ptp(np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)) > 0.3)


def look_unlogged(values: np.ndarray) -> bool:
    """Whether small values span more than logs can, or have noise that grows with their mean, up to the largest."""
    some = probe(values, 2000)
    positive = some[some > 0]
    if len(positive) < _ENOUGH_GENES or np.count_nonzero(some < 0) > 0.01 * len(positive):
        return False
    if np.ptp(np.quantile(positive, [0.01, 0.99])) > _WIDEST_RANGE:
        return True
    some = _complete(some)
    if _vary_by_factors(some[(some > 0).all(axis=1) & (some != some[:, :1]).any(axis=1)]):
        return True
    if len(some) and _n_holes(some):
        # Where noise is cut off at 0, the weak genes without a zero are the quiet ones.
        some = some[some[:, ::2].mean(axis=1) > 4 * np.median(some.std(axis=1))]
    some = some[(some > 0).all(axis=1) & (some != some[:, :1]).any(axis=1)]
    if len(some) < _ENOUGH_GENES or some.shape[1] < 4:
        return False
    # Some samples rank the genes and the others measure them, or skewed noise alone would give a trend.
    measured = some[np.argsort(some[:, ::2].mean(axis=1)), 1::2]
    bands = np.split(measured, (np.array([0.4, 0.75, 0.92]) * len(some)).astype(int))
    means = np.array([np.median(band.mean(axis=1)) for band in bands])
    # The quiet genes of each band, since those that change gather at the top.
    sds = np.array([np.quantile(band.std(axis=1, ddof=1), 0.35) for band in bands])
    # Where most genes stay below 1, as beta values do, skewed noise alone gives such a trend.
    if (sds < 0.03 * means).any() or means[2] < 1:
        return False
    rise, growth = np.diff(np.log(means)), np.diff(np.log(sds))
    leeway = 1.5 / np.sqrt([len(band) for band in bands[1:]])
    is_steady = (growth > 0.4 * rise - leeway).all() and growth.sum() > 0.5 * rise.sum()
    # Among logs, noise can double from the weak genes to the strong ones if those are the ones that change.
    return bool(is_steady and rise.sum() > 0.75 and growth.sum() > max(3 * leeway[-1], np.log(2.3)))


def are_parts(values: np.ndarray) -> bool:
    """Whether each sample's values add up to 1, or to 100%."""
    totals = np.nansum(probe(values, len(values), 4), axis=0)
    return len(values) > 2 and any(np.allclose(totals, whole, rtol=2e-3) for whole in (1, 100))


def can_be_summed(values: np.ndarray) -> bool:
    """Whether values are amounts, such as counts or TPM, so that those of two features add up."""
    if are_counts(values):
        return not are_rounded_logs(values)
    if are_linear(values) or are_parts(values):
        return True
    return not are_shares(values) and not np.any(values < 0) and look_unlogged(values)


def are_scaled_genes(values: np.ndarray) -> bool:
    """Whether many genes have a mean of 0 and a variance of 1, far more exactly than chance gives."""
    values = values[~np.isnan(values).any(axis=1) & (values != values[:, :1]).any(axis=1)]
    if not len(values):
        return False
    centred = np.abs(values.mean(axis=1)) < 2e-3
    unit = [np.abs(values.std(axis=1, ddof=ddof) - 1) < 2e-3 for ddof in (0, 1)]
    return bool(np.mean(centred & (unit[0] | unit[1])) > 0.25)


def sampling_depths(linear: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each sample's share of zeros, library size and median count, among the genes that any has.

    The smallest positive value stands for one count, so the depth of normalised data is recovered too.
    """
    detected = linear[(linear > 0).any(axis=1)]
    zeros = (detected == 0).sum(axis=0) / np.maximum((detected >= 0).sum(axis=0), 1)
    one_count = 1 if are_counts(detected) else detected.min(axis=0, where=detected > 0, initial=np.inf)
    counts = np.nan_to_num(detected) / one_count
    return zeros, counts.sum(axis=0), np.median(probe(counts, 1000, counts.shape[1]), axis=0)


def _vary_by_factors(positive: np.ndarray) -> bool:
    """Whether some genes would change by thousands of times if these were logs, and a log evens the others' noise."""
    is_wide = np.ptp(positive, axis=1) > _WIDEST_CHANGE
    if len(others := positive[~is_wide]) < _ENOUGH_GENES or is_wide.mean() < 0.01:
        return False
    skew, of_logs = _skewness(others), _skewness(np.log(others))
    return bool(skew.mean() > max(3 * skew.std() / np.sqrt(len(skew)), 2.5 * abs(of_logs.mean()), 0.05))


def _skewness(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=1, keepdims=True)
    return np.mean(centred**3, axis=1) / (centred.std(axis=1) ** 3 + 1e-30)


def _complete(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values).any(axis=1)]


def _n_holes(values: np.ndarray) -> int:
    """Count the zeros of the genes that have other values too."""
    return int(np.count_nonzero((values == 0) & (values > 0).any(axis=1, keepdims=True)))
