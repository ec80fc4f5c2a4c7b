"""The page and the workbook."""

from functools import partial

import pandas as pd
from common import timed

import equichange as ec

from . import inputs
from .baselines import SCANPY, import_scanpy
from .job import Race, job

STUDIES = "{n_studies} tables × {n_genes} genes"


def analysed(tables):
    adata = ec.pp.combine(tables)
    if len(tables) == 2:
        methods = ec.tl.eci, partial(ec.tl.tost, margin=1)
    else:
        methods = ec.tl.sharing, ec.tl.replicability, ec.tl.meta, ec.tl.holdout
    for method in methods:
        method(adata)
    return adata


@job(
    "`ec.report`, a page of few studies",
    STUDIES,
    SCANPY,
    small={"n_studies": 2, "n_genes": 20_000},
    large={"n_studies": 12, "n_genes": 20_000},
    tenfold_from={"n_genes": 20_000},
)
def page(folder, **sizes):
    adata = analysed(inputs.result_tables(**sizes))
    return Race(partial(ec.report, adata, folder / "report.html"), import_scanpy)


@job(
    "`ec.report`, a page of many studies",
    STUDIES,
    "Their analysis",
    small={"n_studies": 30, "n_genes": 2000},
    large={"n_studies": 30, "n_genes": 20_000},
    tenfold_from={"n_studies": 10},
)
def page_of_many(folder, **sizes):
    tables = inputs.result_tables(**sizes)
    return Race(partial(ec.report, analysed(tables), folder / "report.html"), partial(timed, partial(analysed, tables)))


@job(
    "`ec.report`, a workbook",
    "2 tables × {n_genes} genes",
    "pandas' `to_excel` of the getters' tables",
    small={"n_genes": 1000},
    large={"n_genes": 8000},
    tenfold_from={"n_genes": 1000},
)
def workbook(folder, n_genes):
    adata = analysed(inputs.result_tables(2, n_genes))

    def to_excel():
        with pd.ExcelWriter(folder / "plain.xlsx", engine="xlsxwriter") as writer:
            for getter in (ec.get.de, ec.get.eci, ec.get.tost):
                getter(adata).to_excel(writer, sheet_name=getter.__name__)

    return Race(partial(ec.report, adata, folder / "report.xlsx"), partial(timed, to_excel))
