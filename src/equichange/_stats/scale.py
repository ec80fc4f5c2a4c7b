"""Tell from the values what scale a matrix is on. Arrays are genes × samples."""

import numpy as np

# No log2 of a measurement reaches this.
LARGEST_LOG = 64


def are_counts(values: np.ndarray) -> bool:
    """Whether all values are whole and not negative."""
    return not np.any((values < 0) | (values > np.floor(values)))


def are_linear(values: np.ndarray) -> bool:
    """Whether values are too large to be logs. Beside negative values, a few large ones are outliers."""
    n_large = np.count_nonzero(values > LARGEST_LOG)
    return bool(n_large > (0.005 * values.size if n_large and np.nanmin(values) < 0 else 0))


def are_scaled_genes(values: np.ndarray) -> bool:
    """Whether many genes have a mean of 0 and a variance of 1, far more exactly than chance gives."""
    values = values[~np.isnan(values).any(axis=1) & (values != values[:, :1]).any(axis=1)]
    if not len(values):
        return False
    centred = np.abs(values.mean(axis=1)) < 2e-3
    unit = [np.abs(values.std(axis=1, ddof=ddof) - 1) < 2e-3 for ddof in (0, 1)]
    return bool(np.mean(centred & (unit[0] | unit[1])) > 0.25)


def single_cell_signs(linear: np.ndarray) -> tuple[float, float] | None:
    """Return the share of zeros and the depth of a typical column, if they are those of a single cell.

    The smallest positive value stands for one count, so the depth of normalised data is recovered too.
    """
    detected = np.nan_to_num(linear[(linear > 0).any(axis=1)])
    if not len(detected) or detected.min() < 0:
        return None
    zeros = float(np.median((detected == 0).mean(axis=0)))
    one_count = 1 if are_counts(detected) else detected.min(axis=0, where=detected > 0, initial=np.inf)
    depth = float(np.median(detected.sum(axis=0) / one_count))
    return (zeros, depth) if (zeros > 0.5 and depth < 4_000) or (zeros > 0.8 and depth < 50_000) else None
