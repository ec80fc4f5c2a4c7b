"""The ranked gene-set test, which GSEApy computes."""

import os
import threading
import warnings
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from ..._numerics.parallel import map_tiles
from ..._numerics.threads import thread_count
from .stats import Enrichment, lean_pvalue

# GSEApy keeps a running sum over all genes for each set, so sets go to it in batches of this many sums.
_BATCH_VALUES = 10**6
# Ctrl-C waits for a batch, so sets × random sets are bounded too.
_BATCH_DRAWS, _MIN_BATCH = 10**5, 10
# It compares a score with random ones of the same sign, and needs this many. When the studies mostly agree, few
# random sets look inverse, so an inverse set needs many more of them.
_SAME_SIGN_NEEDED, _MORE_RANDOM_SETS = 10, 20_000
_FIELDS = ("es", "nes", "pval", "lead_genes")
_stderr_lock = threading.Lock()


def ranked_test(statistic: np.ndarray, sets: Sequence[np.ndarray], *, n_resamples: int, seed: int) -> list[Enrichment]:
    """Run GSEApy's preranked test with multilevel p-values. The score is the normalised enrichment score."""
    import gseapy  # slow to import

    rng = np.random.default_rng(seed)
    # Ties would be ranked by the order of the genes.
    ranking = statistic + rng.uniform(-1e-12, 1e-12, len(statistic))
    # GSEApy rounds the weights, and fails on a random set whose weights are all 0.
    ranking += np.sign(ranking) * np.abs(ranking).mean() / 1000
    # Made-up names, because GSEApy changes the letter case of real ones and joins them with semicolons.
    ranked = pd.Series({f"G{gene}": value for gene, value in enumerate(ranking)})
    options = {"method": "multilevel", "min_size": 1, "max_size": len(ranking), "threads": thread_count()}

    def test(numbers: Sequence[int], n_random: int) -> dict[int, dict[str, Any]]:
        def test_batch(batch: Sequence[int]) -> dict[int, dict[str, Any]]:
            named = {f"S{number}": [f"G{gene}" for gene in sets[number]] for number in batch}
            # Sets of a batch share their random sets, and with them their Monte Carlo error.
            batch_seed = int(np.random.default_rng([seed, batch[0]]).integers(2**31))
            with _without_native_messages():
                found = gseapy.prerank(ranked, named, permutation_num=n_random, seed=batch_seed, **options).results
            return {number: {field: found[f"S{number}"][field] for field in _FIELDS} for number in batch}

        step = max(min(_BATCH_VALUES // len(ranking), _BATCH_DRAWS // n_random), _MIN_BATCH)
        batches = [numbers[start : start + step] for start in range(0, len(numbers), step)]
        return dict(ChainMap(*map_tiles(test_batch, batches, label="Gene sets", in_threads=False)))

    # Sets of similar size share their random sets, so they go into one batch.
    results = test(sorted(range(len(sets)), key=lambda number: len(sets[number])), n_resamples)
    lean_pvalues = {number: lean_pvalue(statistic, sets[number], result["es"]) for number, result in results.items()}
    rare = [number for number, result in results.items() if np.isnan(result["pval"]) and lean_pvalues[number] < 0.05]
    results |= test(rare, _MORE_RANDOM_SETS)
    return [
        _enrichment(results[number], lean_pvalues[number], _MORE_RANDOM_SETS if number in rare else n_resamples)
        for number in range(len(sets))
    ]


def _enrichment(result: dict[str, Any], lean_pval: float, n_random: int) -> Enrichment:
    leading_edge = np.array([int(gene[1:]) for gene in result["lead_genes"].split(";") if gene], int)
    score, pval = result["nes"], result["pval"]
    if np.isnan(pval):
        # The sign alone is that rare, which bounds the p-value. Nothing is there to normalise the score with.
        score, pval = result["es"], min(2 * _SAME_SIGN_NEEDED / (n_random + 1), 1)
    return Enrichment(score, max(pval, lean_pval), leading_edge)


@contextmanager
def _without_native_messages() -> Iterator[None]:
    """Hide what GSEApy's compiled core prints about the rare signs that `ranked_test` deals with."""
    # Its deprecated use of pandas is nothing that our users can change either.
    with (
        _stderr_lock,
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
        open(os.devnull, "w") as sink,
    ):
        original = os.dup(2)
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
