"""Dose-response studies: a table each in `.varm`, listed in `.uns` with their samples and priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._labels import as_label, as_list
from .._messages import listing
from .._stats.counts import log_cpm
from .matrix import checksums, read_values
from .slots import kind_of, read_entry, read_gene_table, write_entry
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
    taken = set(adata.varm) - obsolete
    slots = (slot for number in count() if (slot := f"{key}_{number}") not in taken)
    stored = dict(zip(slots, studies, strict=False))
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


def to_log2(values: np.ndarray, samples: pd.DataFrame) -> np.ndarray:
    """Bring genes × samples to the scale on which the curves are fitted."""
    if "library_size" in samples:
        return log_cpm(values, samples["library_size"].to_numpy())
    return values * np.log2(samples["log_base"].to_numpy())


def read_dose_values(adata: AnnData, key: str, study: DoseStudy, genes: np.ndarray) -> np.ndarray:
    """Read a study's log2 values, genes × samples, and make sure that they are those of its fit."""
    label, again = study_label(study.name, None), f"Run `{_MADE_BY}` again."
    names, layer = study.samples["sample"], read_dose_params(adata, key).get("layer")
    positions = adata.obs_names.get_indexer_for(names)
    if len(positions) != len(names) or (positions < 0).any():
        gone = listing(names[~names.isin(adata.obs_names)], 4)
        raise ValueError(f"Samples of {label} were dropped, renamed or repeated (missing: {gone}). {again}")
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"The layer {layer!r}, which {label} was fitted on, is gone. {again}")
    values = read_values(adata, positions, layer, genes)
    if not np.array_equal(checksums(values), study.table["checksum"].to_numpy()[genes]):
        raise ValueError(f"The values of {label} have changed since it was fitted. {again}")
    return to_log2(values, study.samples)
