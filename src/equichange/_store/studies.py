"""Studies: a DE table each in `.varm`, listed in `.uns` with the record of how they were fitted."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .matrix import fingerprint, read_again
from .slots import free_slots, in_memory, kind_of, read_entry, read_gene_table, write_entry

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


def makers(adata: AnnData, key: str) -> set[str]:
    """Name the functions that wrote the studies under a key."""
    return set(adata.uns[key]["studies"]["made_by"]) if has_studies(adata, key) else set()


def refuse_outdated(adata: AnnData, de_key: str, name: str, fingerprint: str, *, made_by: str) -> None:
    """Refuse what was made from a study that has been replaced. One that was only deleted contradicts nothing."""
    if has_studies(adata, de_key):
        current = [row for row in in_memory(adata.uns[de_key]["studies"]).itertuples() if row.study == name]
        if current and all(row.fingerprint != fingerprint for row in current):
            raise ValueError(
                f"`{current[0].made_by}` has replaced study {name!r} since `{made_by}` ran. Run `{made_by}` again."
            )


def read_studies(adata: AnnData, key: str) -> list[Study]:
    """Return every study under a key, in the order in which they were added."""
    entry = read_entry(adata, key, "de", made_by=f"tl.{key}" if key in ("rbm", "sam") else "tl.de")
    studies = []
    for row in entry["studies"].itertuples():
        details = entry["details"][row.table]
        if source := details["extras"].get("source"):
            refuse_outdated(adata, source["de_key"], row.study, source["fingerprint"], made_by=row.made_by)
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

    slots = free_slots(key, (set(adata.varm) | set(details)) - obsolete)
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
                "fingerprint": fingerprint(study.table[DE_COLUMNS].to_numpy(float)),
            }
        )
    listed = pd.DataFrame(sorted(rows, key=lambda row: names.index(row["study"])))
    write_entry(adata, key, "de", {}, {"studies": listed, "details": details}, gene_tables=tables, obsolete=obsolete)


def read_log_values(adata: AnnData, study: Study, genes: np.ndarray) -> np.ndarray:
    """Read a study's samples as log2 values, genes × samples, and make sure that they are those of its fit."""
    assert study.record is not None
    again = f"`tl.{'de' if study.record.control else 'de_ratios'}` again"
    again += "" if study.made_by.startswith("tl.de") else f", then `{study.made_by}`"
    record = study.record
    return read_again(adata, record.samples, record.layer, study.table["checksum"], genes, label=study.label, run=again)
