"""Settle the base of logs: by their values, else by the mark that `sc.pp.log1p` left, else as 2.

Arrays are genes × samples, and `None` is no answer.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product, starmap

import numpy as np

from .._store.dataset import Samples
from .signs import ENOUGH_GENES, LARGE_LOG, are_shares, probe, scale_of

BASES = (2.0, np.e, 10.0)
_PSEUDOCOUNTS = (1.0, 0.5)
# What people normalise to, before they take logs of that base.
_USUAL_TOTALS = {2.0: [1e6], np.e: [1e6, 1e4], 10.0: []}
# The strongest gene of a transcriptome passes this as log2(1 + x), and seldom as a natural log.
_STRONGEST_GENE = 11


def proven_base(samples: Samples, logs: np.ndarray) -> float | None:
    """Return the base if undoing it gives equal totals, counts times a size factor, or the counts of another layer."""
    if base := _base_from_totals(logs) or _base_from_steps(logs):
        return base
    unlogged = (pair for pair in _beside_other_layers(samples, logs) if scale_of(pair[1]) != "log")
    return next(filter(None, starmap(_base_from_unlogged, unlogged)), None)


def assumed_base(samples: Samples, logs: np.ndarray, mark: float) -> float | None:
    """Return the base of logs that prove none, given that of the `mark` or NaN, unless either would be a guess."""
    some = probe(logs)
    some = some[~np.isnan(some).all(axis=1)]
    is_log1p = _look_like_log1p(some)
    if np.isnan(mark):
        return None if is_log1p and np.nanmax(logs) < _STRONGEST_GENE else 2.0
    # log(1 + x) is never negative. Removing a batch effect leaves it a little below 0, and regressing centres it.
    is_centred = np.median(np.abs(np.nanmean(some, axis=1))) < 0.5 * np.nanmedian(np.nanstd(some, axis=1))
    if mark == 2 or (some > LARGE_LOG).any() or (np.mean(some < -1) > 0.01 and not is_centred):
        return 2.0
    if is_log1p or is_centred:
        return mark
    # The mark stays when an array's values replace `X`, and does not say which matrix was logged.
    low, high = np.nanquantile(some, [0.01, 0.995])
    others = (other for part, other in _beside_other_layers(samples, logs) if not np.allclose(part, other, atol=1e-5))
    has_rival = any(scale_of(other) == "log" and (samples.layer or _look_like_log1p(other)) for other in others)
    return None if (low < 8 and high > 13) or has_rival else mark


def logged_counts(logs: np.ndarray, bases: tuple[float, ...] = BASES) -> tuple[float, float] | None:
    """Return the base and pseudocount that turn the logs into whole numbers, as far as their digits can tell."""
    some = probe(logs, 1000)
    some = np.unique(some[~np.isnan(some)])
    if not len(some) or some[0] < -1.01 or (error := _rounding_error(some)) > 0.01:
        return None
    for base, pseudocount in product(bases, _PSEUDOCOUNTS):
        counts = undo_log(some, base, pseudocount)
        slack = (counts + pseudocount) * np.log(base) * error
        telling = slack < 0.25
        # Each value would be this near to a whole number by chance in a share of twice its slack.
        chance = np.log(2 * slack[telling & (counts > 0.5)]).sum()
        if chance < -25 and (np.abs(counts - counts.round()) <= slack)[telling].all():
            return base, pseudocount
    return None


def were_logged_twice(logs: np.ndarray) -> bool:
    """Whether undoing a natural log(1 + x) leaves values that prove to be logs."""
    if np.nanmax(logs) > np.log1p(np.log2(1e7)) or np.nanmin(logs) < 0:
        return False
    once = np.expm1(probe(logs, len(logs), 6))
    return bool(_base_from_totals(once) or _base_from_steps(once) or logged_counts(once))


def undo_log(logs: np.ndarray, base: float | np.ndarray, pseudocount: float | np.ndarray = 1) -> np.ndarray:
    """Return x from log(x + pseudocount)."""
    return np.exp(logs * np.log(base)) - pseudocount


def _base_from_totals(logs: np.ndarray) -> float | None:
    """Find the one base with which all samples have the same total, or nearly a usual one after genes were dropped."""
    some = np.nan_to_num(probe(logs, len(logs), 6))
    totals = np.array([undo_log(some, base).sum(axis=0) for base in BASES])
    spread = np.ptp(totals, axis=1) / (np.abs(totals.mean(axis=1)) + 1e-9)
    best, second = np.argsort(spread)[:2]
    # After quantile normalisation every base gives equal totals.
    exact = totals.shape[1] > 2 and spread[best] < 1e-3 and spread[second] > 30 * spread[best] + 1e-5
    # Three or four samples can agree by chance, but not to this many digits.
    exact = exact and (spread[best] / spread[second]) ** (totals.shape[1] - 1) < 1e-7
    is_even = totals.shape[1] > 3 and 3 * spread[best] < spread[second]
    lowest, highest = totals[best].min(), totals[best].max()
    is_usual = any(lowest > 0.7 * usual and highest < 1.002 * usual for usual in _USUAL_TOTALS[BASES[best]])
    return BASES[best] if exact or (is_even and is_usual) else None


def _base_from_steps(logs: np.ndarray) -> float | None:
    """Find the base with which a sample's values go up in equal steps, as counts times any size factor do."""
    found = set()
    for sample in logs.T[[0, -1]]:
        lowest = np.unique(sample[~np.isnan(sample)])[:300]
        # Values that are merely rounded have equal steps as they are.
        misfits = np.array([_misfit_of_steps(part) for part in (*(base**lowest for base in BASES), lowest)])
        best, second = np.argsort(misfits)[:2]
        if best == len(BASES) or misfits[best] > 0.004 or misfits[second] < 5 * misfits[best] + 1e-4:
            return None
        found.add(BASES[best])
    return found.pop() if len(found) == 1 else None


def _misfit_of_steps(ascending: np.ndarray) -> float:
    """Say how far values typically are from multiples of one step, in such steps. 0.25 is chance."""
    steps = np.diff(ascending)
    # The error of the smallest step would add up over a wide gap.
    if len(near := steps[steps < 50 * steps.min(initial=np.inf)]) < 12:
        return 0.25
    # Among few genes, the closest two may be several counts apart.
    multiples = np.outer(np.arange(1, 9), near / near.min())
    return float(np.mean(np.abs(multiples - multiples.round()), axis=1).min())


def _base_from_unlogged(logs: np.ndarray, linear: np.ndarray) -> float | None:
    """Find the base by which the samples' values follow the same data before it was normalised and logged."""
    usable = (linear > 0).all(axis=1) & ~np.isnan(logs).any(axis=1)
    if usable.sum() < ENOUGH_GENES:
        return None
    # At the top, neither a pseudocount nor a transform that stabilises the variance bends the line.
    n_top = max(int(usable.sum()) // 10, ENOUGH_GENES // 2)
    top = np.flatnonzero(usable)[np.argsort(logs[usable].mean(axis=1))[-n_top:]]
    # Normalising gives each sample a factor, and TPM each gene too.
    x, y = (part - part.mean(axis=1, keepdims=True) for part in (np.log(linear[top]), logs[top]))
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    cross, squares = np.sum(x * y), np.sum(x**2)
    if cross <= 0.98 * np.sqrt(squares * np.sum(y**2)):
        return None
    return next((base for base in BASES if 0.85 < cross / squares * np.log(base) < 1.1), None)


def _look_like_log1p(some: np.ndarray) -> bool:
    """Whether values reach down to 0, and not evenly, as noise does that was cut off there."""
    if len(some) < ENOUGH_GENES or not 0 <= np.nanmin(some) < 0.01 or are_shares(some):
        return False
    n_near, n_nearest = (np.count_nonzero((some > 0) & (some <= width)) for width in (1, 1 / 8))
    return abs(n_nearest - n_near / 8) > n_near / 25 + np.sqrt(n_near) and _rounding_error(some[some > 0][:500]) < 0.01


def _rounding_error(values: np.ndarray) -> float:
    """Bound the error of values that were saved with few decimals, or in single precision."""
    single = 2e-7 * max(np.abs(values).max(), 1)
    for decimals in range(6):
        if np.abs(values - values.round(decimals)).max() <= single:
            return float(0.5 * 10.0**-decimals + single)
    is_single = np.array_equal(values, values.astype(np.float32)) or np.allclose(values, values.round(7), 0, 1e-13)
    return float(single + 5e-7) if is_single else 1e-12


def _beside_other_layers(samples: Samples, logs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a part of the logs with the same part of each other matrix."""
    some, genes = slice(None, None, -(-len(samples) // 6)), slice(None, None, 1 + len(logs) // 4000)
    for name in samples.dataset.layers:
        if name != samples.layer and np.isfinite(other := replace(samples[some], layer=name).values(genes)).any():
            yield logs[genes, some], np.nan_to_num(other, posinf=0, neginf=0)
