"""What a newcomer waits for. Each call is a new program, which finds no compiled kernel."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from . import inputs
from .baselines import SCANPY, import_scanpy
from .job import Race, job
from .readers import write_deseq2

FIXED = {"small": {}, "large": {}, "in_process": False}
COMMAND = ["-c", "from equichange._command import main; raise SystemExit(main())"]
QUICKSTART = Path(__file__).parents[2] / "tutorials" / "quickstart.py"


def python(folder, *arguments):
    with tempfile.TemporaryDirectory() as kernels:
        environment = os.environ | {"NUMBA_CACHE_DIR": kernels}
        subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)


def against_scanpy(folder, *arguments):
    return Race(partial(python, folder, *arguments), import_scanpy)


@job("`import equichange`", "A new program", SCANPY, **FIXED)
def import_package(folder):
    return against_scanpy(folder, "-c", "import equichange")


@job("`equichange --help`", "A new program", SCANPY, **FIXED)
def show_help(folder):
    return against_scanpy(folder, *COMMAND, "--help")


@job("`tutorials/quickstart.py`", "Its first run, with the plot and the page", SCANPY, **FIXED)
def quickstart(folder):
    return against_scanpy(folder, QUICKSTART)


@job("`equichange compare`, to a page", "2 tables × {n_genes} genes", SCANPY, **inputs.GENES, in_process=False)
def compare(folder, n_genes):
    tables = inputs.result_tables(2, n_genes)
    paths = [write_deseq2(folder / f"{name}.csv", table) for name, table in tables.items()]
    return against_scanpy(folder, *COMMAND, "compare", *paths, "-o", "report.html")
