"""Read format 1, in which each study had a table of its own in `.varm` and a fit of its own. Nothing is written."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .columns import Columns
from .gene_tables import directions_of, gene_status, with_both_studies
from .records import Contrast, Fit, Study
from .slots import unpacked


def studies_of_format_1(key: str, entry: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> list[Study]:
    """Convert an entry of studies. They keep their fingerprints, so results made from them stay valid."""
    studies, params = [], entry["params"]
    for row in unpacked(entry["studies"]).itertuples():
        table, details = tables[row.table.removeprefix(f"{key}_")], entry["details"][row.table]
        is_dose = params["kind"] == "dose_response"
        studies.append(_dose_study(row.study, table, details, params) if is_dose else _de_study(row, table, details))
    return studies


def genes_of_format_1(tables: Mapping[str, pd.DataFrame], genes: pd.Index) -> pd.Index:
    """Return those of the genes that a result knows. It has no marks of their names, but may have a row for each."""
    complete = tables.get("table", tables.get("genes"))
    return genes[genes.isin(complete["gene"])] if complete is not None and "gene" in complete else genes


def tables_of_format_1(
    params: Mapping[str, Any], tables: dict[str, pd.DataFrame], studies: Sequence[Study]
) -> dict[str, pd.DataFrame]:
    """Add the columns that a result lacks, from the `studies` that it was made from."""
    if params["kind"] in ("eci", "tost", "replicability"):
        return tables | {"table": _gene_table(tables["table"], params["studies"], studies)}
    if params["kind"] == "enrich":
        return tables | {"table": tables["table"].assign(direction=directions_of(np.zeros((len(tables["table"]), 1))))}
    return tables


def _gene_table(table: pd.DataFrame, names: Sequence[str], studies: Sequence[Study]) -> pd.DataFrame:
    """Add `status`, and for a pair `direction` and the fold changes of genes that only one of the `studies` tested."""
    is_pair = "log_fc_a" in table
    log_fc = np.array(table[["log_fc_a", "log_fc_b"]]) if is_pair else np.full((len(table), len(names)), np.nan)
    for study in studies:
        column = log_fc[:, names.index(study.name)]
        rows = np.isnan(column) & (study.group is None or (table["group"] == study.group).to_numpy())
        column[rows] = pd.Series(study.table["log_fc"], study.genes).reindex(table["gene"][rows])
    has_test, tested = table["pval"].notna().to_numpy(), ~np.isnan(log_fc)
    tested[tested.all(axis=1) & ~has_test] = False
    return with_both_studies(table, log_fc, tested) if is_pair else table.assign(status=gene_status(has_test, tested))


def _de_study(row: Any, table: pd.DataFrame, details: Mapping[str, Any]) -> Study:
    extras = dict(details["extras"])
    extras |= extras.pop("source", {})
    retest: Any = row.made_by.removeprefix("tl.") if row.made_by in ("tl.rbm", "tl.sam") else ""
    group = row.group if row.grouped else None
    study = Study(
        row.study, group, Columns.of(table), "table", retest=retest, extras=extras, fingerprint=row.fingerprint
    )
    if "record" not in details:
        return study
    record = details["record"]
    old = unpacked(record["samples"])
    columns = old.filter(like="covariate_").to_numpy(float)
    samples = old.filter(["sample", "checksum", "individual", "source", "block", "library_size", "log_base"])
    if record["control"]:
        is_case = old["effect"].to_numpy() > 0
        samples = samples.assign(label=np.where(is_case, record["case"], record["control"]), cell=is_case * 1)
        study = replace(study, kind="groups", contrast=Contrast(record["case"], record["control"], sides=(1, 0)))
    else:
        columns = np.column_stack([columns, old["effect"]])
        samples = samples.assign(label=record["case"], cell=pd.factorize(old["effect"], sort=True)[0])
        contrast = Contrast(record["case"], weights=tuple(np.eye(columns.shape[1])[-1]))
        study = replace(study, kind="ratio", contrast=contrast)
    samples = samples.assign(donor=-1, weight=1.0, **{f"column_{i}": column for i, column in enumerate(columns.T)})
    trend = record["voom_trend"].tolist() if "voom_trend" in record else None
    fit = _fit(samples, record["method"], record["condition"], record.get("layer"))
    return replace(study, fit=replace(fit, prior_df=float(record["prior_df"]), voom_trend=trend))


def _dose_study(name: str, table: pd.DataFrame, details: Mapping[str, Any], params: Mapping[str, Any]) -> Study:
    samples = unpacked(details["samples"])
    cells, labels = pd.factorize(samples["dose"], sort=True)[0], [f"{dose:g}" for dose in samples["dose"]]
    samples = samples.assign(label=labels, cell=cells, block=0, donor=-1, weight=1.0)
    fit = _fit(samples, "log-logistic", params["dose"], params.get("layer"))
    extras = {"prior": details["prior"]} if "prior" in details else {}
    return Study(name, None, Columns.of(table), "dose_response", fit, extras=extras)


def _fit(samples: pd.DataFrame, method: str, condition: str, layer: str | None) -> Fit:
    return Fit(Columns.of(samples), method, "counts" if "library_size" in samples else "log", condition, layer)
