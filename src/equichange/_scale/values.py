"""Read the values of a fit as counts or log2 values, and read them again in the same way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._checks.errors import InputError, UnfitStudyError
from .._checks.labels import COUNTERS
from .._checks.messages import listing
from .._numerics.model.counts import log_cpm
from .._store.columns import Columns
from .._store.dataset import Samples
from .cells import refuse_cells
from .filled import filled_batches, without_filled_zeros
from .log_base import undo_log
from .signs import scale_of
from .verdict import ScaleRequest, judge

_PROBE_SAMPLES = 24


@dataclass(frozen=True)
class Measured:
    """The values of one fit, genes × samples."""

    samples: Samples
    stored: np.ndarray
    """As they are in the AnnData."""
    values: np.ndarray
    """Counts, or else log2 values. Rows that are not genes hold NaN."""
    scale: str
    """`"counts"`, `"linear"`, `"intensities"` or `"log"`."""
    columns: dict[str, np.ndarray]
    """For the fit's samples. By these, and for counts by `library_size`, `to_log2` reads stored values again."""
    notes: list[str]


def nonempty_samples(samples: Samples) -> tuple[Samples, list[str]]:
    """Leave out the rows of zeros that decoupler gives a donor who lacks a cell type, with a note."""
    if not samples.are_pseudobulks or not (empty := ~np.nan_to_num(samples.values()).any(axis=0)).any():
        return samples, []
    if empty.all():
        raise UnfitStudyError("In {label}, no sample has any counts.", label=samples.label)
    return samples[~empty], [f"left out {listing(samples.names[empty], 5)}, without any counts"]


def read_measured(samples: Samples, request: ScaleRequest, batches: Sequence[np.ndarray] = ()) -> Measured:
    """Read some samples, and settle their scale. `batches` are codes by which they may have been concatenated."""
    if request.scale == "auto":
        refuse_cells(samples)
    stored = values = _read_finite(samples)
    cohorts, columns, notes = samples.cohorts, {}, []
    if (filled := filled_batches(stored, batches)) is not None:
        columns["filled"], values = filled, without_filled_zeros(stored, filled)
        notes.append("took the genes that are 0 throughout one batch as not measured there")
    verdicts = [
        judge(samples[cohorts == code], values[:, cohorts == code] if cohorts.any() else values, request)
        for code in range(cohorts.max() + 1)
    ]
    if len(scales := sorted({verdict.scale for verdict in verdicts})) > 1:
        raise InputError(
            "The samples of {label} come from experiments on different scales ({scales}), so they cannot share a fit. "
            'Pass {@study:"study"} to fit each alone; `tl.meta` then pools them.',
            label=samples.label,
            scales=listing(scales),
        )
    notes += dict.fromkeys(note for verdict in verdicts for note in verdict.notes)
    for name in ("log_base", "pseudocount", "added", "missing_value"):
        if not np.isnan(column := np.array([getattr(verdict, name) for verdict in verdicts])[cohorts]).all():
            columns[name] = column
    values = (_to_counts if scales == ["counts"] else to_log2)(stored, Columns(columns))
    genes = samples.dataset.genes
    if counters := [row for row in genes.get_indexer_for(sorted(COUNTERS)) if row >= 0]:
        values = values.copy()
        values[counters] = np.nan
        notes.append(f"did not take the read counters {listing(genes[sorted(counters)], 2)} for genes")
    return Measured(samples, stored, values, scales[0], columns, notes)


def to_log2(stored: np.ndarray, samples: Columns) -> np.ndarray:
    """Bring genes × samples from how they are stored to the scale of a fit, by the columns of its samples."""
    if "library_size" in samples:
        return log_cpm(_to_counts(stored, samples), samples["library_size"])
    values = _with_gaps(stored, samples)
    if "added" in samples:
        values = np.maximum(values, 0) + samples["added"]
    if "log_base" not in samples:
        values = np.log2(values)
    elif ((factors := np.log2(samples["log_base"])) != 1).any():
        values = values * factors
    if "size_factor" in samples:
        return rescale_log1p(values, samples["size_factor"])
    return values - samples["offset"] if "offset" in samples else values


def rescale_log1p(logs: np.ndarray, size_factors: np.ndarray) -> np.ndarray:
    """Divide each sample's x by its factor, inside log2(1 + x)."""
    return np.log2(1 + undo_log(logs, 2) / size_factors)


def scoring_scale(samples: Samples) -> tuple[bool, Callable[[Any], Any]]:
    """Say whether samples or cells hold amounts rather than logs, and how to turn a block of rows into those.

    A score needs neither replicates nor a base, so what a fit refuses is taken for whichever it resembles.
    """
    samples = samples[:: 1 + len(samples) // _PROBE_SAMPLES]
    values = samples.values()
    values[np.isinf(values)] = np.nan
    if np.isnan(values).all():
        return False, lambda block: block
    try:
        verdict = judge(samples, values, ScaleRequest())
    except ValueError:
        return scale_of(values) != "log", lambda block: block

    def convert(block: Any) -> Any:
        if not np.isnan(verdict.missing_value):
            block = block.toarray() if sparse.issparse(block) else block
            block[block == verdict.missing_value] = np.nan
        if not np.isnan(verdict.pseudocount):
            stored = block.data if sparse.issparse(block) else block
            stored[:] = np.abs(undo_log(stored, verdict.log_base, verdict.pseudocount).round())
        return np.log2(block) if verdict.scale == "intensities" else block

    return verdict.scale in ("counts", "linear"), convert


def _read_finite(samples: Samples) -> np.ndarray:
    """Read a study's values, genes × samples, and refuse infinite ones and samples that have none."""
    values = samples.values()
    if np.isfinite(values).all():
        return values
    if (infinite := np.isinf(values).any(axis=1)).any():
        raise ValueError(
            f"There are infinite values in {samples.label}, in the genes "
            f"{listing(samples.dataset.genes[infinite], 4)}. They often "
            "come from the log of 0: add a pseudocount before taking logs, or set them to NaN to mark them as missing."
        )
    if (empty := np.isnan(values).all(axis=0)).any():
        raise ValueError(
            f"In {samples.label}, every value is missing for {listing(samples.names[empty], 4)}. Remove those samples."
        )
    return values


def _with_gaps(stored: np.ndarray, samples: Columns) -> np.ndarray:
    if "filled" in samples:
        stored = without_filled_zeros(stored, samples["filled"])
    if "missing_value" in samples:
        stored = np.where(stored == samples["missing_value"], np.nan, stored)
    return stored


def _to_counts(stored: np.ndarray, samples: Columns) -> np.ndarray:
    stored = _with_gaps(stored, samples)
    if "pseudocount" not in samples:
        return stored
    bases, pseudocounts = samples["log_base"], samples["pseudocount"]
    return np.where(np.isnan(bases), stored, np.abs(undo_log(stored, bases, pseudocounts).round()))
