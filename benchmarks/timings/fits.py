"""From samples to studies."""

from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from common import EXTERNAL, external_study

import equichange as ec

from . import baselines, inputs
from .job import Race, job, typical_seconds

N_DONOR_GENES, N_TIMED_DRUGS = 1000, 100

DONORS = """
suppressMessages(library(edgeR))
samples <- read.csv("{stem}.samples.csv")
counts <- as.matrix(read.csv("{stem}.expr.csv.gz", row.names = 1))[, samples$kept_by_authors]
samples <- samples[samples$kept_by_authors, ]
design <- model.matrix(~ treatment + status, samples)
kept <- calcNormFactors(DGEList(counts[round(seq(1, nrow(counts), length.out = {n_timed})), ]))
kept <- kept[filterByExpr(kept, design), ]
fit <- system.time(suppressMessages(eBayes(voomLmFit(kept, design, block = samples$individual))))
cat(fit[["elapsed"]] * {n_genes} / {n_timed})
"""

# The model's columns make limma's time grow faster than the drugs, so scaling up flatters it.
DRUGS = """
suppressMessages(library(limma))
design <- model.matrix(~ factor(c(rep(0, 12), rep(1:{n_timed}, each = 3))))
y <- matrix(rnorm({n_genes} * nrow(design)), {n_genes})
cat(per_call(function() {{
  fit <- eBayes(lmFit(y, design))
  tables <- lapply(2:ncol(design), function(drug) topTable(fit, drug, Inf))
}}) * {n_studies} / {n_timed})
"""


@job(
    "`tl.de`, logs",
    "{n_genes} genes × {n_samples} samples of two studies",
    "limma",
    small={"n_genes": 2000, "n_samples": 68},
    large={"n_genes": 20_000, "n_samples": 68},
)
def logs(folder, n_genes, n_samples):
    adata = inputs.two_studies(n_genes, n_samples)
    baseline = partial(baselines.limma_fits, n_genes, *inputs.study_sizes(n_samples))
    return Race(lambda: inputs.fitted(inputs.unfitted(adata)), baseline)


@job("`tl.de(hidden=2)`", "{n_genes} genes × 68 samples of two studies", "limma, without the factors", **inputs.GENES)
def hidden(folder, n_genes):
    adata, baseline = inputs.two_studies(n_genes), partial(baselines.limma_fits, n_genes, *inputs.study_sizes())
    return Race(lambda: inputs.fitted(inputs.unfitted(adata), hidden=2), baseline)


@job(
    "`tl.ftest`",
    "{n_studies} drugs with a shared control × {n_genes} genes",
    "`tl.de`, on which it builds",
    small={"n_studies": 3, "n_genes": 2000},
    large={"n_studies": 30, "n_genes": 20_000},
    tenfold_from={"n_studies": 10, "n_genes": 10_000},
)
def ftest(folder, **sizes):
    adata = inputs.drugs(**sizes)
    fit = partial(ec.tl.de, adata, "drug", control="control")
    fit()
    return Race(partial(ec.tl.ftest, adata), partial(typical_seconds, fit))


@job("`tl.de_ratios`", "{n_genes} genes × 16 arrays", "limma", **inputs.GENES)
def ratios(folder, n_genes):
    rng = np.random.default_rng(0)
    arrays = ad.AnnData(rng.normal(size=(16, n_genes)) / np.sqrt(rng.chisquare(4, n_genes)))
    return Race(partial(ec.tl.de_ratios, arrays), partial(baselines.limma_fits, n_genes, (8, 8)))


@job(
    "`tl.de` and `tl.eci`, counts",
    "{n_types} cell types × 2 cohorts × {n_samples} samples, {n_genes} genes",
    "edgeR's filter and TMM, and voom's fits alone",
    small={"n_types": 3, "n_samples": 20, "n_genes": 4000},
    large={"n_types": 20, "n_samples": 20, "n_genes": 15_000},
    tenfold_from={"n_types": 2, "n_samples": 20, "n_genes": 15_000},
)
def cell_types(folder, n_types, n_samples, n_genes):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(n_types), ["a", "b"], ["case", "control"], range(n_samples // 2)])
    obs = index.to_frame(index=False, name=["type", "study", "group", "replicate"]).rename(index=str)
    counts = rng.poisson(2 ** rng.uniform(3, 11, n_genes) * rng.gamma(10, 0.1, (len(obs), n_genes)))
    return Race(
        lambda: ec.tl.eci(inputs.fitted(ad.AnnData(counts, obs=obs), groupby="type")),
        lambda: 2 * n_types * baselines.voom_fit(n_genes, n_samples // 2),
    )


@job(
    "`tl.de(donor=)`",
    "{n_genes} genes × 44 samples of 25 donors (Blischak et al.)",
    "`voomLmFit` with donors",
    small={"n_genes": 2000},
    large={"n_genes": 11_000},
    tenfold_from={"n_genes": 1100},
)
def donors(folder, n_genes):
    tb = external_study("data/tb/tb_dc")
    tb = tb[tb.obs["kept_by_authors"], np.linspace(0, tb.n_vars - 1, n_genes).astype(int)].copy()
    contrasts = {"treatment": "treatment[T.noninf]", "status": "status[T.suscep]"}
    code = DONORS.format(stem=EXTERNAL / "data/tb/tb_dc", n_timed=N_DONOR_GENES, n_genes=n_genes)
    return Race(
        partial(ec.tl.de, tb, formula="~ treatment + status", contrast=contrasts, donor="individual"),
        partial(baselines.r_seconds, code),
    )


@job(
    "`tl.de`, `get.de` and `write_h5ad`",
    "{n_studies} drugs with a shared control × {n_genes} genes",
    "limma's fit and tables",
    small={"n_studies": 30, "n_genes": 8000},
    large={"n_studies": 1000, "n_genes": 8000},
    tenfold_from={"n_studies": 300, "n_genes": 4000},
)
def many_studies(folder, n_studies, n_genes):
    drugs = inputs.drugs(n_studies, n_genes)

    def call():
        adata = inputs.unfitted(drugs)
        ec.tl.de(adata, "drug", control="control")
        ec.get.de(adata)
        adata.write_h5ad(folder / "drugs.h5ad")

    code = DRUGS.format(n_timed=min(n_studies, N_TIMED_DRUGS), n_studies=n_studies, n_genes=n_genes)
    return Race(call, partial(baselines.r_seconds, code))
