"""Dose-response studies: a table each in `.varm`, listed in `.uns` with their samples and priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._labels import as_label, as_list
from .._messages import listing
from .matrix import read_again
from .slots import free_slots, kind_of, read_entry, read_gene_table, write_entry
from .studies import study_label

KIND = "dose_response"
_MADE_BY = "tl.dose_response"


@dataclass(frozen=True)
class DoseStudy:
    """One dose series."""

    name: str
    table: pd.DataFrame
    """The result for every gene, with its `checksum`."""
    samples: pd.DataFrame
    """`sample`, `dose`, and `log_base` or `library_size`."""
    prior: pd.DataFrame | None
    """`weight`, `mean` and `sd` of each normal component; `None` if nothing was shrunk."""


def write_dose_studies(adata: AnnData, key: str, studies: Sequence[DoseStudy], params: Mapping[str, Any]) -> None:
    """Store studies in place of those under the key."""
    obsolete = set(adata.uns[key]["studies"]["table"]) if kind_of(adata, key) == KIND else set()
    stored = dict(zip(free_slots(key, set(adata.varm) - obsolete), studies, strict=False))
    content = {
        "studies": pd.DataFrame({"study": [study.name for study in studies], "table": list(stored)}),
        "details": {
            slot: {"samples": study.samples} | ({} if study.prior is None else {"prior": study.prior})
            for slot, study in stored.items()
        },
    }
    tables = {slot: study.table for slot, study in stored.items()}
    write_entry(adata, key, KIND, params, content, gene_tables=tables, obsolete=obsolete)


def read_dose_params(adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the arguments of the call that made the studies."""
    return read_entry(adata, key, KIND, made_by=_MADE_BY)["params"]


def read_dose_studies(adata: AnnData, key: str, names: Sequence[str] | str | None = None) -> list[DoseStudy]:
    """Return the named studies, or all."""
    entry = read_entry(adata, key, KIND, made_by=_MADE_BY)
    slots = dict(zip(entry["studies"]["study"], entry["studies"]["table"], strict=True))
    wanted = list(slots) if names is None else [as_label(name) for name in as_list(names)]
    if not wanted or not set(wanted) <= set(slots):
        unknown = listing(name for name in wanted if name not in slots)
        problem = f"There is no dose-response study {unknown}" if wanted else "`studies` is empty"
        raise ValueError(f"{problem}. The studies are: {listing(slots)}.")
    if len(set(wanted)) < len(wanted):
        raise ValueError(f"`studies` names a study twice: {listing(wanted)}. Name each one once.")
    studies = []
    for name in wanted:
        details, table = entry["details"][slots[name]], read_gene_table(adata, slots[name], made_by=_MADE_BY)
        studies.append(DoseStudy(name, table, details["samples"], details.get("prior")))
    return studies


def read_dose_values(adata: AnnData, key: str, study: DoseStudy, genes: np.ndarray) -> np.ndarray:
    """Read a study's log2 values, genes × samples, and make sure that they are those of its fit."""
    label, layer = study_label(study.name, None), read_dose_params(adata, key).get("layer")
    return read_again(
        adata, study.samples, layer, study.table["checksum"], genes, label=label, run=f"`{_MADE_BY}` again"
    )
