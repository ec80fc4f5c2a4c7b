"""Time RBM and SAM against plain loops, and measure their memory on a methylation array.

Run `python benchmarks/rbm_speed.py` on a quiet machine. The baseline of RBM needs R with limma.
"""

import logging
import resource
import subprocess
import sys

import numpy as np
from common import markdown, run_r, seconds

import equichange as ec

N_GENES, N_PER_GROUP, N_RESAMPLES = 20_000, 26, 1000
# The loops cost the same for every resample, so a tenth of them is timed.
N_TIMED = 100

LIMMA_LOOP = f"""
set.seed(1)
y <- matrix(rnorm({N_GENES} * {2 * N_PER_GROUP}), {N_GENES}) * sqrt(4 / rchisq({N_GENES}, 4))
design <- cbind(1, rep(0:1, each = {N_PER_GROUP}))
observed <- abs(limma::eBayes(limma::lmFit(y, design))$t[, 2])
beyond <- 0
cat(system.time(for (b in 1:{N_TIMED}) {{
  beyond <- beyond + (abs(limma::eBayes(limma::lmFit(y[, sample(ncol(y))], design))$t[, 2]) >= observed)
}})[["elapsed"]])
"""

MEMORY_CASES = {
    "tl.rbm": lambda adata: ec.tl.rbm(adata),
    "tl.rbm, pooled": lambda adata: ec.tl.rbm(adata, pool=True),
    "tl.rbm, pooled bootstrap on p": lambda adata: ec.tl.rbm(
        adata, resampling="bootstrap", statistic="pval", pool=True
    ),
    "tl.sam": lambda adata: ec.tl.sam(adata),
}


def fitted(n_samples, n_genes):
    adata = ec.datasets.simulate_two_groups(n_samples, n_genes=n_genes)
    ec.tl.de(adata, "group", case="case", control="control")
    return adata


def numpy_sam(values, s0=0.05):
    """The expected order statistics and the pooled counts, one permutation at a time."""
    rng = np.random.default_rng(0)

    def sorted_d(order):
        case, control = values[order[:N_PER_GROUP]], values[order[N_PER_GROUP:]]
        se = np.sqrt((case.var(axis=0, ddof=1) + control.var(axis=0, ddof=1)) / N_PER_GROUP)
        return np.sort((case.mean(axis=0) - control.mean(axis=0)) / (se + s0))

    observed = sorted_d(np.arange(len(values)))
    expected, below = np.zeros((2, N_GENES))
    for _ in range(N_TIMED):
        d = sorted_d(rng.permutation(len(values)))
        expected += d
        below += np.searchsorted(d, observed)
    return expected, below


def speed():
    adata = fitted(N_PER_GROUP, N_GENES)
    limma = "R: eBayes(lmFit()) loop", run_r(LIMMA_LOOP) * N_RESAMPLES / N_TIMED
    numpy = "NumPy loop", seconds(lambda: numpy_sam(adata.X), 3) * N_RESAMPLES / N_TIMED
    calls = {
        "tl.rbm": (lambda: ec.tl.rbm(adata), limma),
        "tl.rbm, prior resampled": (lambda: ec.tl.rbm(adata, prior="resampled"), limma),
        "tl.rbm, pooled": (lambda: ec.tl.rbm(adata, pool=True), limma),
        "tl.rbm, bootstrap": (lambda: ec.tl.rbm(adata, resampling="bootstrap"), limma),
        "tl.sam": (lambda: ec.tl.sam(adata), numpy),
    }
    for name, (call, (baseline, slow)) in calls.items():
        own = seconds(call)
        yield {"call": name, "seconds": own, "baseline": baseline, "its seconds": slow, "ratio": f"{slow / own:.1f}×"}


def memory():
    """Each case runs in its own process, whose peak includes Python, the data and `tl.de`."""
    for name in MEMORY_CASES:
        peak = subprocess.run([sys.executable, __file__, name], check=True, capture_output=True, text=True).stdout
        yield {"call": name, "peak of the process (MB)": peak.strip()}


if __name__ == "__main__":
    logging.getLogger("equichange").setLevel(logging.ERROR)
    if len(sys.argv) > 1:
        MEMORY_CASES[sys.argv[1]](fitted((4, 5), 485_577))
        unit = 1 if sys.platform == "darwin" else 1024
        print(round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6))
    else:
        print(f"{N_GENES:,} genes × {2 * N_PER_GROUP} samples, {N_RESAMPLES:,} resamples\n")
        print(markdown(list(speed())))
        print("485,577 sites × 9 samples\n")
        print(markdown(list(memory())))
