"""Tell from the values what scale a matrix is on. Arrays are genes × samples."""

import numpy as np

# No log2 of a measurement reaches the first, and only those of a mass spectrometer pass the second.
LARGEST_LOG, LARGE_LOG = 64, 30
# Counts pass through 1, 2 and 3 on their way to 0. Intensities stay above the first, and those of proteins are huge.
_CLEAR_OF_ZERO, _HUGE = 30, 2e5
# If so many genes have a sample's smallest value, that is one count of a shallow library, however large.
_ONE_COUNT = 3
ENOUGH_GENES = 50


def scale_of(values: np.ndarray) -> str:
    """Say whether values are `"counts"`, `"log"`, `"intensities"` or `"linear"`."""
    if not are_unlogged(values):
        return "counts" if are_counts(values) and not _are_rounded_logs(values) else "log"
    some = probe(values)
    if (some < 0).any() or not (some > 0).any():
        return "linear"
    is_whole = are_counts(values) or _are_partly_whole(some)
    have_one_total = not is_whole and common_total(values, 1e-3) is not None
    if _are_intensities(some, is_whole=is_whole, have_one_total=have_one_total):
        return "intensities"
    # Old arrays pile up at a floor that is far from 0.
    has_floor = np.nanmin(some) >= _CLEAR_OF_ZERO / 3 and _n_at_smallest(some) > 20 + 0.02 * len(some)
    return "counts" if (is_whole and not has_floor) or (not have_one_total and _differ_in_depth(some)) else "linear"


def are_unlogged(values: np.ndarray) -> bool:
    """Whether values are too large to be logs, or are parts of a whole."""
    if np.nanmin(values) < 0:
        # Beside negative values, a few large ones are outliers.
        return bool(np.nanmax(values) > LARGEST_LOG and np.mean(values > LARGE_LOG) > 0.005)
    # Logs that go as high as a mass spectrometer's are all high.
    largest = np.nanmax(values)
    return largest > LARGEST_LOG or (largest > LARGE_LOG and np.median(values[values > 0]) < 12) or are_parts(values)


def are_counts(values: np.ndarray) -> bool:
    """Whether all values are whole and not negative."""
    return not any(np.any((part < 0) | (part > np.floor(part))) for part in (values[:20], values))


def zeros_stand_apart(logs: np.ndarray) -> bool:
    """Whether zeros lie far below all other logs, so that they can only mark missing values."""
    if not (logs == 0).any():
        return False
    some = probe(logs)
    others, n_zeros = np.sort(some[(some != 0) & ~np.isnan(some)]), np.count_nonzero(some[(some > 0).any(axis=1)] == 0)
    if len(others) < ENOUGH_GENES or not n_zeros:
        return False
    # Values that were cut off at 0 have neighbours just above it.
    lowest = others[min(int(n_zeros) // 20, len(others) // 100)]
    return lowest > max(3, 0.4 * np.median(others)) and _n_at_smallest(some) < _ONE_COUNT


def are_shares(values: np.ndarray) -> bool:
    """Whether all values lie from 0 to 1, like beta values."""
    return not any(np.any((part < 0) | (part > 1)) for part in (values[:20], values))


def are_parts(values: np.ndarray) -> bool:
    """Whether each sample's values add up to 1, or to 100%."""
    total = common_total(values, 2e-3)
    return total is not None and bool(np.isclose(total, [1, 100], rtol=2e-3).any())


def common_total(amounts: np.ndarray, tolerance: float = 0.02) -> float | None:
    """Return the total to which all samples were scaled, if there is one."""
    totals = np.nansum(probe(amounts, len(amounts)), axis=0)
    return float(totals.mean()) if len(amounts) > 2 and np.ptp(totals) < tolerance * totals.mean() else None


def are_scaled_genes(values: np.ndarray) -> bool:
    """Whether many genes have a mean of 0 and a variance of 1, far more exactly than chance gives."""
    values = values[~np.isnan(values).any(axis=1) & (values != values[:, :1]).any(axis=1)]
    is_unit = np.any([np.abs(values.std(axis=1, ddof=ddof) - 1) < 2e-3 for ddof in (0, 1)], axis=0)
    return bool(np.sum(is_unit & (np.abs(values.mean(axis=1)) < 2e-3)) > 0.25 * len(values))


def probe(values: np.ndarray, n_genes: int = 4000, n_samples: int = 12) -> np.ndarray:
    """Take at most so many genes and samples, evenly spread."""
    return values[:: -(-len(values) // n_genes), :: -(-values.shape[1] // n_samples)]


def _are_intensities(some: np.ndarray, *, is_whole: bool, have_one_total: bool) -> bool:
    """Whether a 0 can only be a missing value. Counts of strong genes keep clear of it too, but have no gaps."""
    lowest, low, typical = np.quantile(np.sort(some[some > 0]), [0.001, 0.01, 0.5])
    gaps = np.mean(~(some > 0) & (some > 0).any(axis=1, keepdims=True))
    if typical >= _HUGE and low >= _HUGE / 200:
        return True
    if is_whole:
        return bool(low >= _CLEAR_OF_ZERO and gaps >= 0.005)
    keep_clear = low >= _CLEAR_OF_ZERO or (gaps > 0.03 and lowest > typical / 40)
    return bool(keep_clear and not have_one_total and (gaps < 0.005 or _n_at_smallest(some) < _ONE_COUNT))


def _are_rounded_logs(whole: np.ndarray) -> bool:
    """Whether small whole numbers vary far less than any counts do, whose variance is at least their mean."""
    some = probe(whole)
    some = some[some.mean(axis=1) >= 3]
    is_telling = len(some) >= ENOUGH_GENES and some.shape[1] > 1
    return is_telling and bool(np.median(some.var(axis=1, ddof=1) / some.mean(axis=1)) < 0.35)


def _are_partly_whole(some: np.ndarray) -> bool:
    """Whether many values are whole, as estimated counts are for the genes that share no reads."""
    # The smallest value may be a floor, and rounding makes every last digit as common as 0.
    fractions = np.where(some > np.maximum(smallest_positive(some), 0.5), some, np.nan) % 1
    n_values = np.isfinite(fractions).sum(axis=0)
    whole, other = (np.sum(np.abs((fractions - at + 0.5) % 1 - 0.5) < 2e-3, axis=0) for at in (0, 0.5))
    return bool(np.median(whole - 2 * other - 0.04 * n_values) > 3)


def _differ_in_depth(some: np.ndarray) -> bool:
    """Whether values have the range of counts, and all genes are higher in some samples, as before normalisation."""
    low, typical = np.quantile(some[some > 0], [0.05, 0.5])
    expressed = some[(some > 10).all(axis=1)]
    if low < 0.2 or typical < 20 or len(expressed) < ENOUGH_GENES:
        return False
    levels = np.median(np.log2(expressed / expressed.mean(axis=1, keepdims=True)), axis=0)
    # Depth moves the typical gene and the total alike. Among TPM, one falls as the other genes rise.
    totals = np.log2(np.nansum(some, axis=0))
    least = 0.2 if np.nanmin(some) <= 1 else 1
    return bool(min(np.ptp(levels), np.ptp(totals)) > least and np.ptp(levels - totals) < np.ptp(totals))


def _n_at_smallest(some: np.ndarray) -> float:
    """Count the genes that share a typical sample's smallest positive value."""
    return float(np.median(np.sum(some == smallest_positive(some), axis=0)))


def smallest_positive(values: np.ndarray) -> np.ndarray:
    """Return that of each sample, or infinity."""
    return values.min(axis=0, where=values > 0, initial=np.inf)
