"""Reading files."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import equichange as ec

from . import inputs
from .job import Race, job, typical_seconds

READ_CSV = "`pd.read_csv`"
MATRIX = "{n_genes} genes × {n_samples} samples"
MATRIX_SIZES = {"small": {"n_genes": 20_000, "n_samples": 12}, "large": {"n_genes": 40_000, "n_samples": 150}}


def against_pandas(read, path):
    return Race(partial(read, path), partial(typical_seconds, partial(pd.read_csv, path, index_col=0)))


def counts(n_genes, n_samples):
    rng = np.random.default_rng(0)
    values = rng.poisson(2 ** rng.uniform(-2, 12, (n_genes, 1)), (n_genes, n_samples))
    return pd.DataFrame(values, inputs.gene_names(n_genes)).add_prefix("sample_")


def write_deseq2(path, table):
    """Save estimates as R's `write.csv` saves DESeq2's results. Every tenth gene has no adjusted p-value."""
    stat = table["log_fc"] / table["se"]
    pvalue = 2 * stats.norm.sf(stat.abs())
    padj = np.where(np.arange(len(table)) % 10, stats.false_discovery_control(pvalue), np.nan)
    columns = {"baseMean": 2 ** table["mean_expr"], "log2FoldChange": table["log_fc"], "lfcSE": table["se"]}
    saved = pd.DataFrame(columns).assign(stat=stat, pvalue=pvalue, padj=padj).set_axis(table["gene"].to_numpy())
    saved.to_csv(path, float_format="%.15g", na_rep="NA")
    return path


@job("`io.read_matrix`, counts", MATRIX, READ_CSV, **MATRIX_SIZES)
def read_counts(folder, **sizes):
    counts(**sizes).to_csv(folder / "counts.csv")
    return against_pandas(ec.io.read_matrix, folder / "counts.csv")


@job("`io.read_matrix`, log values", MATRIX, READ_CSV, **MATRIX_SIZES)
def read_logs(folder, **sizes):
    np.log2(counts(**sizes) + 0.5).round(4).to_csv(folder / "logs.csv")
    return against_pandas(ec.io.read_matrix, folder / "logs.csv")


@job("`io.read_de`", "DESeq2's table of {n_genes} genes", READ_CSV, **inputs.GENES)
def read_de(folder, n_genes):
    (table,) = inputs.result_tables(1, n_genes).values()
    return against_pandas(ec.io.read_de, write_deseq2(folder / "results.csv", table))


@job("`io.read_geo`", MATRIX, READ_CSV, **MATRIX_SIZES)
def read_geo(folder, **sizes):
    logs, path = np.log2(counts(**sizes) + 0.5).round(4), folder / "GSE1_series_matrix.txt"
    labels = "\t".join(["!Sample_characteristics_ch1", *["agent: DMSO", "agent: drug"] * (logs.shape[1] // 2)])
    body = logs.to_csv(sep="\t", index_label="ID_REF")
    path.write_text(f"{labels}\n!series_matrix_table_begin\n{body}!series_matrix_table_end\n")
    read_csv = partial(pd.read_csv, path, sep="\t", comment="!", index_col=0)
    return Race(partial(ec.io.read_geo, path), partial(typical_seconds, read_csv))
