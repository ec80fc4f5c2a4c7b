"""Time sdef against baselines in the same run, and measure its memory. Prints Markdown tables."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
from common import markdown, peak_megabytes, seconds

import equichange as ec
from equichange._stats.de import fit_limma
from equichange._stats.linear import Design
from equichange._stats.sdef.lists import Grid, depths
from equichange._stats.sdef.thinning import shuffle_genes
from equichange._stats.tails import two_sided

N_RESAMPLES = 1000
# The baselines are linear in the number of resamples, so they run this many and are scaled up.
N_BASELINE = 50
GRID = Grid(0.01, signed=False)


def numpy_shuffles(bins, rng):
    """The largest T of real shuffles: one permutation, maximum and bincount for all of them together."""
    n_genes, n_bins = bins.shape[1], len(GRID)
    expected = n_genes * np.prod([np.bincount(own, minlength=n_bins).cumsum() / n_genes for own in bins], axis=0)
    common = bins[0]
    for own in bins[1:]:
        common = np.maximum(common, rng.permuted(np.tile(own, (N_BASELINE, 1)), axis=1))
    counts = np.bincount((common + n_bins * np.arange(N_BASELINE)[:, None]).ravel(), minlength=n_bins * N_BASELINE)
    return (counts.reshape(N_BASELINE, n_bins).cumsum(axis=1) / expected).max(axis=1)


def gene_null(n_lists, n_genes=200_000):
    rng = np.random.default_rng(0)
    depth = depths(rng.random((n_lists, n_genes)) ** 2, None, GRID.thresholds)
    ours = seconds(lambda: shuffle_genes(depth, GRID, N_RESAMPLES, rng))
    baseline = seconds(lambda: numpy_shuffles(len(GRID) - depth, rng), 3) * N_RESAMPLES / N_BASELINE
    return {"Lists": n_lists, "Thinning (s)": ours, "NumPy shuffle (s)": baseline, "Ratio": round(baseline / ours)}


def studies(n_genes, n, n_studies=2, *, shared_control=False):
    rng = np.random.default_rng(0)
    names = [f"s{k}" for k in range(n_studies)]
    if shared_control:
        obs = pd.DataFrame({"group": np.repeat([*names, "control"], n)})
    else:
        obs = pd.DataFrame({"group": np.tile(np.repeat(["case", "control"], n), n_studies)})
        obs["study"] = np.repeat(names, 2 * n)
    values = 8 + rng.normal(size=(len(obs), n_genes)) / np.sqrt(rng.chisquare(4, n_genes) + 0.2)
    values[obs["group"] != "control", : n_genes // 10] += 1
    adata = ad.AnnData(values, obs=obs.rename(index=str))
    options = {"case": names} if shared_control else {"case": "case", "study": "study"}
    ec.tl.de(adata, "group", control="control", **options)
    return adata


def refit_loop(adata, n):
    """What permuting one study costs without the engine: a fit and its p-values per permutation."""
    rng, values = np.random.default_rng(0), np.ascontiguousarray(adata.X[: 2 * n].T)
    for _ in range(N_BASELINE):
        fit = fit_limma(
            values, Design(rng.permutation(np.repeat([1.0, 0], n)), np.zeros((2 * n, 0)), np.zeros(2 * n, int))
        )
        two_sided(fit.log_fc / fit.se, fit.df)


def whole_call(label, adata, repeats=3, **options):
    def call():
        ec.tl.sdef(adata, **options)

    return {"Call": label, "Seconds": seconds(call, repeats), "Peak MB": round(peak_megabytes(call))}


if __name__ == "__main__":
    logging.getLogger("equichange").setLevel(logging.ERROR)
    print(markdown([gene_null(n_lists) for n_lists in (2, 3, 4)]))
    usual = studies(20_000, 10)
    rows = [
        whole_call("20,000 genes, two studies of 10 + 10", usual),
        whole_call("the same, one thread", usual, n_jobs=1),
        whole_call("the same, by `log_fc`", usual, rank_by="log_fc"),
        whole_call('the same, `null="genes"`', usual, null="genes"),
        whole_call("a shared control", studies(20_000, 10, shared_control=True)),
        whole_call(
            '12 studies, same direction, `null="genes"`', studies(20_000, 5, 12), 1, null="genes", direction="same"
        ),
        whole_call("485,000 features, two studies of 10 + 10", studies(485_000, 10), 1),
    ]
    print(markdown(rows))
    loop = seconds(lambda: refit_loop(usual, 10), 1) * 2 * N_RESAMPLES / N_BASELINE
    print(f"A loop of refits takes {loop:.1f} s, {loop / rows[1]['Seconds']:.0f} times as long as one thread.")
