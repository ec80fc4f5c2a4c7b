"""Tell the base of logs from what undoing them reveals. Arrays are genes × samples; `None` is no answer."""

import numpy as np

from .signs import probe

BASES = (2.0, np.e, 10.0)
_PSEUDOCOUNTS = (1.0, 0.5)
# What people normalise to, before they take logs of that base.
_USUAL_TOTALS = ((2.0, 1e6), (np.e, 1e6), (np.e, 1e4))
_ENOUGH_GENES = 50


def undo_log(logs: np.ndarray, base: float | np.ndarray, pseudocount: float | np.ndarray = 1) -> np.ndarray:
    """Return x from log(x + pseudocount)."""
    return np.exp(logs * np.log(base)) - pseudocount


def rescale_log1p(logs: np.ndarray, size_factors: np.ndarray) -> np.ndarray:
    """Divide each sample's x by its factor, inside log2(1 + x)."""
    return np.log2(1 + undo_log(logs, 2) / size_factors)


def logged_counts(logs: np.ndarray, bases: tuple[float, ...] = BASES) -> tuple[float, float] | None:
    """Return the base and pseudocount that turn the logs into whole numbers, as far as their digits can tell."""
    some = probe(logs, 1000)
    some = np.unique(some[~np.isnan(some)])
    if not len(some) or some[0] < -1.01 or (error := _rounding_error(some)) > 0.01:
        return None
    for base in bases:
        for pseudocount in _PSEUDOCOUNTS:
            counts = undo_log(some, base, pseudocount)
            slack = (counts + pseudocount) * np.log(base) * error
            telling = slack < 0.25
            # Each value would be this near to a whole number by chance in a share of twice its slack.
            chance = np.log(2 * slack[telling & (counts > 0.5)]).sum()
            if chance < -25 and (np.abs(counts - counts.round()) <= slack)[telling].all():
                return base, pseudocount
    return None


def base_from_totals(logs: np.ndarray) -> float | None:
    """Find the one base with which all samples have the same total."""
    first, last = _totals(logs[:, [0, -1]]).T
    if not np.isclose(first, last, rtol=1e-3).any():
        return None
    totals = _totals(logs)
    spread = np.ptp(totals, axis=1) / (np.abs(totals.mean(axis=1)) + 1e-9)
    best, second = np.argsort(spread)[:2]
    # After quantile normalisation every base gives equal totals.
    exact = totals.shape[1] > 2 and spread[best] < 1e-3 and spread[second] > 30 * spread[best] + 1e-5
    # Three or four samples can agree by chance, but not to this many digits.
    return BASES[best] if exact and (spread[best] / spread[second]) ** (totals.shape[1] - 1) < 1e-7 else None


def base_from_steps(logs: np.ndarray) -> float | None:
    """Find the base with which a sample's values go up in equal steps, as counts times any size factor do."""
    found = set()
    for sample in logs.T[[0, -1]]:
        lowest = np.unique(sample[~np.isnan(sample)])[:300]
        if len(lowest) < 15:
            return None
        # Values that are merely rounded have equal steps as they are.
        misfits = np.array([_misfit_of_steps(part) for part in (*(base**lowest for base in BASES), lowest)])
        best, second = np.argsort(misfits)[:2]
        if best == len(BASES) or misfits[best] > 0.004 or misfits[second] < 5 * misfits[best] + 1e-4:
            return None
        found.add(BASES[best])
    return found.pop() if len(found) == 1 else None


def were_logged_twice(logs: np.ndarray) -> bool:
    """Whether undoing a natural log(1 + x) leaves values that prove to be logs."""
    if np.nanmax(logs) > np.log1p(np.log2(1e7)) or np.nanmin(logs) < 0:
        return False
    once = np.expm1(probe(logs, len(logs), 6))
    return bool(base_from_totals(once) or base_from_steps(once) or logged_counts(once))


def base_from_unlogged(logs: np.ndarray, linear: np.ndarray) -> float | None:
    """Find the base by the slope against the same data before it was normalised and logged."""
    usable = (linear > 0).all(axis=1) & ~np.isnan(logs).any(axis=1)
    logs, reference = logs[usable], np.log(linear[usable])
    if len(logs) < _ENOUGH_GENES:
        return None
    # At the top, neither a pseudocount nor a transform that stabilises the variance bends the line.
    order = np.argsort(reference.mean(axis=1))
    tops = [order[-max(len(order) // part, _ENOUGH_GENES // 2) :] for part in (5, 40)]
    slopes = np.array([_tight_slope(reference[top], logs[top]) for top in tops])
    for base in BASES:
        if (np.abs(slopes * np.log(base) - 1) < 0.08).all():
            return base
    if (logs <= 0).any():
        return None
    # TPM and FPKM also have a factor for each gene.
    left = np.array([_interaction(np.log(undo_log(logs, base)) - reference) for base in BASES])
    best, second = np.argsort(left)[:2]
    return BASES[best] if left[best] < 0.1 * left[second] else None


def base_from_size(logs: np.ndarray, *, is_log1p: bool) -> float | None:
    """Judge by the totals: just short of a usual one after genes were dropped, or else impossibly large."""
    first = dict(zip(BASES, _totals(logs, 1)[:, 0], strict=True))
    if not is_log1p and not any(0.7 < first[base] / usual < 1.002 for base, usual in _USUAL_TOTALS):
        return None
    totals = dict(zip(BASES, _totals(logs), strict=True))
    spreads = {base: np.ptp(part) / (np.abs(part.mean()) + 1e-9) for base, part in totals.items()}
    for base, usual in _USUAL_TOTALS:
        is_even = len(totals[base]) > 3 and all(3 * spreads[base] < spreads[other] for other in BASES if other != base)
        least = 0.7 if is_even else 0.9 if is_log1p else np.inf
        if ((totals[base] > least * usual) & (totals[base] < 1.002 * usual)).all():
            return base
    return 2.0 if is_log1p and np.median(totals[np.e]) > 1e9 else None


def look_like_log2(logs: np.ndarray) -> bool:
    """Whether values have the range of a microarray's log2, or the totals of log2 counts per million."""
    totals, some = _totals(logs)[0], probe(logs)
    low, high = np.quantile(some[~np.isnan(some)], [0.01, 0.995])
    return bool((low < 8 and high > 13) or ((totals > 0.9e6) & (totals < 1.15e6)).all())


def look_like_log1p(logs: np.ndarray) -> bool:
    """Whether values approach 0 as log(1 + x) does, and not like normal noise that was cut off there."""
    some = probe(logs)
    some = some[(some > 0).any(axis=1) & ~np.isnan(some).any(axis=1)]
    if len(some) < _ENOUGH_GENES or not 0 <= some.min() < 0.5 or (rounding := _rounding_error(some[:100])) > 0.1:
        return False
    # Cut-off noise is spread evenly just above 0, where abundances crowd.
    positive = some[some > 0]
    width = min(1, np.median(positive))
    n_near, n_nearest = np.count_nonzero(positive <= width), np.count_nonzero(positive <= width / 8)
    if n_nearest > 0.16 * n_near + 3 * np.sqrt(n_near / 8) + 3:
        return True
    # It also comes as close to 0 as the digits allow, where one count in the longest gene is a limit.
    if width > 200 * rounding and np.count_nonzero(positive <= width / 64) < 0.04 * n_nearest - 4:
        return True
    # A gene with zeros then has values close to 0 too, whereas counts jump from 0 to 1.
    holey = some[(some == 0).any(axis=1) & ((some > 0).sum(axis=1) > 1)]
    levels = holey.sum(axis=1, keepdims=True) / (holey > 0).sum(axis=1, keepdims=True)
    relative = (holey / levels)[(holey > 0) & (levels > 20 * rounding)]
    # Genes that a large change has switched on jump too, but leave the spread above 0 as it is.
    allowed = 0.04 * len(relative) - 2 if n_nearest <= 0.04 * n_near else 0.005 * len(relative) - 1
    if np.count_nonzero(relative < 0.25) < allowed:
        return True
    # And the noise does not shrink towards 0, so no gene stays there without reaching it.
    means, noise = some.mean(axis=1), some.std(axis=1)
    low, above = means < 0.5, (means > 1) & (means <= max(3, np.median(means)))
    if (fewest := min(low.sum(), above.sum())) < 8 or (some[low] > 0).mean() < 0.9:
        return False
    return bool(np.median(noise[low]) < 0.9 * np.exp(-3 / np.sqrt(fewest)) * np.median(noise[above]))


def _totals(logs: np.ndarray, n_samples: int = 6) -> np.ndarray:
    """Return bases × samples: the totals of a few samples after undoing log(1 + x)."""
    some = np.fmax(probe(logs, len(logs), n_samples).T, -np.inf, order="C")
    n_values = np.isfinite(some).sum(axis=1)
    return np.array([np.exp(some * np.log(base)).sum(axis=1) - n_values for base in BASES])


def _rounding_error(values: np.ndarray) -> float:
    """Bound the error of values that were saved with few decimals, or in single precision."""
    single = 2e-7 * max(np.abs(values).max(), 1)
    for decimals in range(6):
        if np.abs(values - values.round(decimals)).max() <= single:
            return float(0.5 * 10.0**-decimals + single)
    is_single = np.array_equal(values, values.astype(np.float32)) or np.allclose(values, values.round(7), 0, 1e-13)
    return float(single + 5e-7) if is_single else 1e-12


def _misfit_of_steps(ascending: np.ndarray) -> float:
    """Say how far values typically are from multiples of one step, in such steps. 0.25 is chance."""
    steps = np.diff(ascending)
    if not steps.all():
        return 0.25
    multiples = steps / steps.min()
    # The error of the smallest step would add up over a wide gap.
    if len(multiples := multiples[multiples < 50]) < 12:
        return 0.25
    # Among few genes, the closest two may be several counts apart.
    multiples = np.outer(np.arange(1, 9), multiples)
    return float(np.mean(np.abs(multiples - multiples.round()), axis=1).min())


def _tight_slope(x: np.ndarray, y: np.ndarray) -> float:
    """Return the slope within the columns, if the points lie close to that line, and else 0."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    product, squares = np.sum(x * y), np.sum(x**2)
    return float(product / squares) if product > 0.98 * np.sqrt(squares * np.sum(y**2)) else 0.0


def _interaction(table: np.ndarray) -> float:
    """Return the typical size of what is left beside an effect of each row and of each column."""
    table = table - table.mean(axis=1, keepdims=True)
    return float(np.median(np.abs(table - table.mean(axis=0))))
