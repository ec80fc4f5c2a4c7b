"""The other subcommands, from files to a page. Each call is a new program, which finds its kernels compiled."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd

import equichange as ec

from . import inputs, readers, reports
from .baselines import SCANPY, import_scanpy
from .job import Race, job
from .startup import COMMAND

OPTIONS = {**inputs.GENES, "in_process": False}


def command(folder, line):
    arguments = [sys.executable, *COMMAND, *line.split(), "-o", "report.html"]
    return Race(partial(subprocess.run, arguments, cwd=folder, check=True, capture_output=True), import_scanpy)


@job("`equichange run`, to a page", "Counts of {n_genes} genes × 24 samples of two studies", SCANPY, **OPTIONS)
def run(folder, n_genes):
    counts = readers.counts(n_genes, 24)
    counts = counts.mask(counts.index.isin(counts.index[::10])[:, None] & (np.arange(24) % 2 == 0), counts * 2)
    counts.to_csv(folder / "counts.csv")
    sheet = pd.DataFrame({"group": ["case", "control"] * 12, "study": np.repeat(["a", "b"], 12)}, counts.columns)
    sheet.to_csv(folder / "samples.csv", index_label="sample")
    return command(folder, "run counts.csv --samples samples.csv --condition group --control control --study study")


@job("`equichange dose`, to a page", "{n_genes} genes × 27 samples, of which 30% respond", SCANPY, **OPTIONS)
def dose(folder, n_genes):
    ec.datasets.simulate_dose_response(n_genes, flat_share=0.7).write_h5ad(folder / "doses.h5ad")
    return command(folder, "dose doses.h5ad --dose dose")


@job(
    "`equichange screen`, to a page",
    "{n_perturbations} perturbations × 2,000 genes",
    SCANPY,
    small={"n_perturbations": 10},
    large={"n_perturbations": 100},
    tenfold_from={"n_perturbations": 30},
    in_process=False,
)
def screen(folder, n_perturbations):
    ec.datasets.simulate_screen(n_perturbations=n_perturbations, n_genes=2000).write_h5ad(folder / "cells.h5ad")
    return command(folder, "screen cells.h5ad --perturbation target --control non-targeting --guide guide")


@job("`equichange report`, to a page", "Results for 6 tables × {n_genes} genes", SCANPY, **OPTIONS)
def report(folder, n_genes):
    reports.analysed(inputs.result_tables(6, n_genes)).write_h5ad(folder / "results.h5ad")
    return command(folder, "report results.h5ad")
