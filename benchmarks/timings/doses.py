"""Dose series."""

from functools import partial

import anndata as ad
import numpy as np
from common import EXTERNAL, external_study

import equichange as ec

from . import baselines, inputs
from .job import Race, job, typical_seconds

DRC = """
suppressMessages(library(drc))
values <- as.matrix(read.csv("{stem}.expr.csv.gz", row.names = 1))
dose <- read.csv("{stem}.samples.csv")$dose
fit <- function(gene) {{ y <- values[gene, ]; try(drm(y ~ dose, fct = LL2.4()), silent = TRUE) }}
for (gene in 1:5) fit(gene)
genes <- round(seq(1, nrow(values), length.out = 200))
cat(system.time(for (gene in genes) fit(gene))[["elapsed"]] * {n_genes} / length(genes))
"""

TCPLFIT2 = """
suppressMessages(library(tcplfit2))
samples <- read.csv("{path}", row.names = 1); dose <- samples$dose
fit <- function(values) {{
  sd <- sd(values[dose == 0])
  row <- list(conc = dose[dose > 0], resp = values[dose > 0], bmed = mean(values[dose == 0]), cutoff = sd, onesd = sd)
  suppressWarnings(concRespCore(row, bmr_scale = 1))
}}
genes <- samples[names(samples) != "dose"]
invisible(fit(genes[[1]]))
cat(system.time(lapply(genes, fit))[["elapsed"]] * {n_genes} / ncol(genes))
"""
N_TCPLFIT2_GENES = 15


@job(
    "`tl.dose_response(select=False)`",
    "{n_genes} curves of valproic acid × 27 samples",
    "drc's fits alone",
    small={"n_genes": 719},
    large={"n_genes": 7191},
)
def dose_response(folder, n_genes):
    curves = external_study("reference/dose/vpa")
    adata = curves[:, np.linspace(0, curves.n_vars - 1, min(n_genes, curves.n_vars)).astype(int)].copy()
    if n_genes > curves.n_vars:
        values = np.tile(curves.X, n_genes // curves.n_vars + 1)[:, :n_genes]
        adata = ad.AnnData(values + np.random.default_rng(0).normal(0, 0.01, values.shape), curves.obs)
    code = DRC.format(stem=EXTERNAL / "reference/dose/vpa", n_genes=n_genes)
    return Race(
        partial(ec.tl.dose_response, adata, "dose", select=False),
        partial(baselines.r_seconds, code, "drc"),
    )


@job("`tl.benchmark_dose`", "{n_genes} responding genes × 27 samples", "tcplfit2", **inputs.GENES)
def benchmark_dose(folder, n_genes):
    adata, path = ec.datasets.simulate_dose_response(n_genes, bell_share=0.3), folder / "samples.csv"
    adata[:, :N_TCPLFIT2_GENES].to_df().join(adata.obs).to_csv(path)
    code = TCPLFIT2.format(path=path.as_posix(), n_genes=n_genes)
    return Race(partial(ec.tl.benchmark_dose, adata, "dose"), partial(baselines.r_seconds, code, "tcplfit2"))


@job(
    "`tl.point_of_departure`",
    "{n_sets} sets, {n_genes} responding genes",
    "`tl.benchmark_dose`, on which it builds",
    small={"n_sets": 50, "n_genes": 1000},
    large={"n_sets": 500, "n_genes": 5000},
)
def point_of_departure(folder, n_sets, n_genes):
    adata = ec.datasets.simulate_dose_response(n_genes)
    ec.tl.benchmark_dose(adata, "dose")
    return Race(
        partial(ec.tl.point_of_departure, adata, inputs.gene_sets(adata, n_sets)),
        partial(typical_seconds, partial(ec.tl.benchmark_dose, inputs.unfitted(adata), "dose")),
    )


@job(
    "`get.potency`",
    "Two series × {n_genes} genes",
    "`tl.dose_response`, on which it builds",
    small={"n_genes": 1000},
    large={"n_genes": 7000},
)
def potency(folder, n_genes):
    adata = ec.datasets.simulate_dose_response(n_genes, ec50_factors={"a": 1, "b": 2})
    fit = partial(ec.tl.dose_response, adata, "dose", study="study")
    fit()
    return Race(partial(ec.get.potency, adata), partial(typical_seconds, fit))
