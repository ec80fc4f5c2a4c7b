"""When something stored is out of date, which is decided here alone.

A result is out of date once its studies, or the result that it builds on, have been made again with another outcome,
or once the genes have been renamed. Deleting a source contradicts nothing. A study is out of date once its samples
have changed: it can still be read, but nothing new is made from it.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._checks.messages import listing
from .dataset import RAW
from .matrix import checksums_by_set, fingerprint, name_hashes
from .records import Study, maker

# How a result was stored and drawn, as opposed to what it claims.
_NOT_OF_THE_CLAIM = ("format_version", "parts", "varm", "seed", "n_resamples")


def refuse_replaced_studies(sources: pd.DataFrame, catalogue: pd.DataFrame, made_by: str) -> None:
    """Refuse what was made from a `study` whose `fingerprint` has been replaced in the catalogue."""
    for source in sources[~sources["fingerprint"].isin(catalogue["fingerprint"])].itertuples():
        if len(current := catalogue[catalogue["study"] == source.study]):
            replaced_by = maker(*current[["kind", "retest"]].iloc[0])
            raise _out_of_date(f"`{replaced_by}` has replaced study {source.study!r} since `{made_by}` ran.", made_by)


def origin_marks(origin: Mapping[str, Any]) -> dict[str, str]:
    """Describe the entry of a result, for another that builds on it."""
    table = origin.get("table", pd.DataFrame())
    if {"pval", "call"} <= set(table):
        numbers = np.column_stack([table["pval"], table["call"] == "none"])
    else:
        numbers = table.select_dtypes("number").to_numpy(float)
    claim = {name: value for name, value in origin["params"].items() if name not in _NOT_OF_THE_CLAIM}
    arguments = json.dumps(claim, sort_keys=True, default=lambda array: array.tolist())
    return {"origin_fingerprint": fingerprint(numbers), "origin_arguments": arguments}


def refuse_replaced_origin(params: Mapping[str, Any], origin: Mapping[str, Any], made_by: str) -> None:
    """Refuse a result whose `params` hold the marks of another origin than the present one."""
    if any(params.get(name, mark) != mark for name, mark in origin_marks(origin).items()):
        raise _out_of_date(f"`tl.{origin['params']['kind']}` has run again since `{made_by}` did.", made_by)


def refuse_renamed_genes(genes: pd.Index, hashes: np.ndarray, made_by: str) -> None:
    """Refuse a result that knew the genes by other names."""
    if not np.array_equal(hashes, name_hashes(genes)):
        raise _out_of_date(f"Genes were renamed or added since `{made_by}` ran.", made_by)


def read_again(study: Study, rows: np.ndarray, genes: np.ndarray) -> np.ndarray:
    """Read some rows of the samples of a study's fit, as they are stored: genes × samples."""
    assert study.fit is not None
    assert study.dataset is not None
    dataset, names, layer = study.dataset, study.samples["sample"][rows], study.fit.layer
    positions = dataset.sample_names.get_indexer_for(names)
    if len(positions) != len(names) or (positions < 0).any():
        gone = listing((name for name in names if name not in dataset.sample_names), 4)
        raise _refit(study, f"Samples of {study.label} were dropped, renamed or repeated (missing: {gone}).")
    if layer is not None and not (dataset.n_raw_genes if layer == RAW else layer in dataset.layers):
        raise _refit(study, f"The layer {layer!r}, which {study.label} was fitted on, is gone.")
    every_gene = np.array_equal(genes, np.arange(len(dataset.genes)))
    return dataset.values(positions, layer, slice(None) if every_gene else genes)


def refuse_changed_values(study: Study, genes: np.ndarray, found: np.ndarray) -> None:
    """Refuse values whose checksums are not those that the study saw."""
    if not np.array_equal(found, study.table["checksum"][genes]):
        raise _refit(study, f"The values of {study.label} have changed since it was fitted.")


def refuse_changed_samples(of_one_fit: Iterable[tuple[Study, np.ndarray]]) -> None:
    """Check all values of some studies, each given with its rows of their fit. A cell of the fit is read once."""
    studies, rows_by_study = zip(*of_one_fit, strict=True)
    rows, genes = np.unique(np.concatenate(rows_by_study)), np.arange(len(studies[0].table))
    values, cells = read_again(studies[0], rows, genes), studies[0].samples["cell"]
    if all(len(study_rows) == len(rows) for study_rows in rows_by_study):
        cells = np.zeros_like(cells)
    of_cell = checksums_by_set(values, rows, cells[rows])
    for study, study_rows in zip(studies, rows_by_study, strict=True):
        refuse_changed_values(study, genes, np.sum([of_cell[cell] for cell in np.unique(cells[study_rows])], axis=0))


def _refit(study: Study, cause: str) -> ValueError:
    return _out_of_date(cause, *dict.fromkeys([maker(study.kind), study.made_by]))


def _out_of_date(cause: str, *tools: str) -> ValueError:
    first, *later = tools
    return ValueError(f"{cause} Run `{first}` again{''.join(f', then `{tool}`' for tool in later)}.")
