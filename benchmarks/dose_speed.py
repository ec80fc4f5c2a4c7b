"""Time `tl.dose_response` against drc's fits alone, and measure how time and memory grow with the genes.

python benchmarks/dose_speed.py [--rscript PATH]    # an Rscript that has drc, such as conda-forge's r-drc
"""

import argparse
import resource
from functools import partial

import anndata as ad
import numpy as np
from common import EXTERNAL, external_study, markdown, peak_megabytes, run_r, seconds

import equichange as ec

DRC = """
suppressMessages(library(drc))
values <- as.matrix(read.csv("{stem}.expr.csv.gz", row.names = 1))
dose <- read.csv("{stem}.samples.csv")$dose
fit <- function(gene) {{ y <- values[gene, ]; try(drm(y ~ dose, fct = LL2.4()), silent = TRUE) }}
for (gene in 1:5) fit(gene)
genes <- round(seq(1, nrow(values), length.out = {n}))
cat(system.time(for (gene in genes) fit(gene))[["elapsed"]] * nrow(values) / length(genes))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--drc-genes", type=int, default=400, help="drc is timed on these and scaled to all")
    options = parser.parse_args()

    adata = external_study("reference/dose/vpa")
    drc = run_r(DRC.format(stem=EXTERNAL / "reference/dose/vpa", n=options.drc_genes), options.rscript)
    print(f"drc: {drc:.0f} s for {adata.n_vars:,} genes, scaled from {options.drc_genes} evenly spaced genes.\n")
    rows = []
    for settings in {}, {"n_jobs": 1}, {"prior": "mixture"}, {"posterior": "normal"}:
        ours = seconds(partial(ec.tl.dose_response, adata, "dose", select=False, **settings))
        rows.append(
            {"select=False, and": str(settings or "defaults"), "seconds": ours, "drc / ours": round(drc / ours)}
        )
    print(markdown(rows))

    rows, rng = [], np.random.default_rng(0)
    for n_genes, missing in (7_191, 0), (14_382, 0), (27_338, 0), (54_675, 0), (54_675, 0.05):
        values = adata.X[:, np.arange(n_genes) % adata.n_vars]
        values[rng.random(values.shape) < missing] = np.nan
        call = partial(ec.tl.dose_response, ad.AnnData(values, adata.obs), "dose", select=False)
        time = seconds(call, repeats=3)
        rows.append(
            {
                "genes": f"{n_genes:,}",
                "missing values": f"{missing:.0%}",
                "seconds": time,
                "µs per gene": round(time / n_genes * 1e6),
                "peak MB of the call": round(peak_megabytes(call)),
            }
        )
    print(markdown(rows))
    print(f"Peak resident memory of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB.")


if __name__ == "__main__":
    main()
