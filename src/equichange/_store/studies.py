"""Studies: a DE table each in `.varm`, listed in `.uns` with the record of how they were fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from hashlib import blake2b
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._messages import listing
from .matrix import checksums, read_values
from .slots import kind_of, read_entry, read_gene_table, write_entry

DE_COLUMNS = ["log_fc", "se", "stat", "df", "pval", "padj", "mean_expr"]


@dataclass(frozen=True)
class Record:
    """How a study was fitted: enough to read its samples again and to resample them."""

    samples: pd.DataFrame
    """A row per sample.

    Who it is: `sample`, `checksum`, and `individual` and `source` (empty if unknown). Its row of the design:
    `effect`, `block` (−1 without an intercept) and `covariate_<i>`. Its scale: `log_base` or `library_size`.
    """
    condition: str
    case: str
    control: str
    method: str
    prior_df: float
    layer: str | None = None
    voom_trend: np.ndarray | None = None

    def identities(self) -> set[str | int]:
        """Return the names and checksums by which the same samples show in another study."""
        return {*self.samples["sample"], *self.samples["checksum"]} - {0}


@dataclass(frozen=True)
class Study:
    """A named case-against-control comparison, in one group of `groupby` or in none."""

    name: str
    group: str | None
    table: pd.DataFrame
    """`DE_COLUMNS` for every gene; with a record, also `prior_variance` and `checksum`."""
    record: Record | None
    """`None` for an imported table."""
    made_by: str
    """The function that wrote it."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else that function stored about this study."""
    fingerprint: str = ""
    """Set on storing. Results keep it, to notice when the study has been fitted again."""

    @property
    def label(self) -> str:
        """The study as messages name it."""
        return study_label(self.name, self.group)


def study_label(name: str, group: str | None) -> str:
    """Name a study in a message."""
    return f"study {name!r}" + ("" if group is None else f" in {group!r}")


def has_studies(adata: AnnData, key: str) -> bool:
    """Whether the key holds DE results."""
    return kind_of(adata, key) == "de"


def read_studies(adata: AnnData, key: str) -> list[Study]:
    """Return every study under a key, in the order in which they were added."""
    entry = read_entry(adata, key, "de", made_by=f"tl.{key}" if key in ("rbm", "sam") else "tl.de")
    studies = []
    for row in entry["studies"].itertuples():
        details = entry["details"][row.table]
        record = Record(**details["record"]) if "record" in details else None
        table = read_gene_table(adata, row.table, made_by=row.made_by)
        group = row.group if row.grouped else None
        studies.append(Study(row.study, group, table, record, row.made_by, details["extras"], row.fingerprint))
    return studies


def write_studies(adata: AnnData, key: str, studies: Sequence[Study]) -> None:
    """Add studies under a key. They replace those of the same name, in all groups."""
    old = read_entry(adata, key, "de", made_by="tl.de") if has_studies(adata, key) else None
    rows = [] if old is None else old["studies"].to_dict("records")
    names = list(dict.fromkeys([row["study"] for row in rows] + [study.name for study in studies]))
    new_names = {study.name for study in studies}
    obsolete = {row["table"] for row in rows if row["study"] in new_names}
    rows = [row for row in rows if row["table"] not in obsolete]
    details = {} if old is None else {row["table"]: old["details"][row["table"]] for row in rows}

    # Labels are values, never keys: a slash in a key cannot be saved.
    taken = (set(adata.varm) | set(details)) - obsolete
    slots = (slot for number in count() if (slot := f"{key}_{number}") not in taken)
    tables = {}
    for study, slot in zip(studies, slots, strict=False):
        tables[slot] = study.table
        details[slot] = {"extras": dict(study.extras)}
        if study.record is not None:
            details[slot]["record"] = {k: v for k, v in asdict(study.record).items() if v is not None}
        rows.append(
            {
                "study": study.name,
                "group": study.group or "",
                "grouped": study.group is not None,
                "table": slot,
                "made_by": study.made_by,
                "fingerprint": _fingerprint(study.table),
            }
        )
    listed = pd.DataFrame(sorted(rows, key=lambda row: names.index(row["study"])))
    write_entry(adata, key, "de", {}, {"studies": listed, "details": details}, gene_tables=tables, obsolete=obsolete)


def read_log_values(adata: AnnData, study: Study, genes: np.ndarray) -> np.ndarray:
    """Read a study's samples as log2 values, genes × samples, and make sure that they are those of its fit."""
    assert study.record is not None
    samples, layer = study.record.samples, study.record.layer
    again = f"Run `tl.{'de' if study.record.control else 'de_ratios'}` again"
    again += "." if study.made_by.startswith("tl.de") else f", then `{study.made_by}`."
    positions = adata.obs_names.get_indexer_for(samples["sample"])
    if len(positions) != len(samples) or (positions < 0).any():
        gone = listing(samples["sample"][~samples["sample"].isin(adata.obs_names)], 4)
        raise ValueError(f"Samples of {study.label} were dropped, renamed or repeated (missing: {gone}). {again}")
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"The layer {layer!r}, which {study.label} was fitted on, is gone. {again}")
    values = read_values(adata, positions, layer, genes if len(genes) < adata.n_vars else slice(None))
    if not np.array_equal(checksums(values), study.table["checksum"].to_numpy()[genes]):
        raise ValueError(f"The values of {study.label} have changed since it was fitted. {again}")
    if "library_size" in samples:
        return np.log2((values + 0.5) / (samples["library_size"].to_numpy() + 1) * 1e6)
    values *= np.log2(samples["log_base"].to_numpy())
    return values


def _fingerprint(table: pd.DataFrame) -> str:
    return blake2b(checksums(table[DE_COLUMNS].to_numpy(float).T).tobytes(), digest_size=8).hexdigest()
