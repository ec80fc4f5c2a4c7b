"""What the benchmarks share: external data, timing, peak memory and Markdown tables."""

import logging
import os
import re
import subprocess
import time
import tracemalloc
from functools import cache
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

import equichange as ec

# Public data that is too large for the repository; docs/contributing.md lists it.
EXTERNAL = Path(os.environ.get("EQUICHANGE_DATA", Path(__file__).parents[2] / "shared"))
FIGURES = Path(__file__).parents[1] / "docs" / "figures"

logging.getLogger("equichange").setLevel(logging.ERROR)


def external_study(stem):
    values = pd.read_csv(EXTERNAL / f"{stem}.expr.csv.gz", index_col=0, dtype={"gene": str}).rename_axis(None)
    samples = pd.read_csv(EXTERNAL / f"{stem}.samples.csv", index_col=0).rename_axis(None)
    return ad.AnnData(values.to_numpy().T.copy(), obs=samples, var=values[[]])


def textbook_fit(adata, **options):
    """Fit `group` with limma or voom as published, so that a benchmark measures what follows the fit."""
    method = "voom" if (np.nan_to_num(adata.X) % 1 == 0).all() else "limma"
    ec.tl.de(adata, "group", **{"case": "case", "control": "control", "method": method} | options)
    return adata


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def peak_megabytes(call):
    """The most memory that the call holds at once, beyond what was allocated before it."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@cache
def rscript_with(package):
    """The first Rscript that has a package. CRAN_RSCRIPT can list others than the usual one, as PATH lists folders."""
    for rscript in [*filter(None, os.environ.get("CRAN_RSCRIPT", "").split(os.pathsep)), "Rscript"]:
        if run_r(f'cat(+nzchar(system.file(package = "{package}")))', rscript):
            return rscript
    raise ImportError(f"No Rscript has {package}. Install it, or name one in CRAN_RSCRIPT.")


def run_r(code, rscript="Rscript"):
    """Run R code that prints one number."""
    return float(subprocess.run([rscript, "-e", code], check=True, capture_output=True, text=True).stdout)


def markdown(rows):
    """Format a list of dictionaries as a table."""
    cell = lambda value: f"{value:.3f}" if isinstance(value, float) else str(value)  # noqa: E731
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines) + "\n"


def publish(page, name, rows, *, show=True):
    """Print a table, and put it in place of the one below `<!-- table: name -->` in a page.

    The page is one of `benchmarks/results`, or else of the manual.
    """
    table, path = markdown(rows), Path(__file__).parent / "results" / f"{page}.md"
    if not path.exists():
        path = Path(__file__).parents[1] / "docs" / f"{page}.md"
    if show:
        print(f"{name}\n\n{table}", flush=True)
    marker = f"<!-- table: {name} -->\n\n"
    text, n_found = re.subn(re.escape(marker) + r"(\|.*\n)*", lambda _: marker + table, path.read_text("utf-8"))
    if n_found != 1:
        raise LookupError(f"{path} needs one {marker!r}")
    path.write_text(text, "utf-8")
