"""Judge whether a study's values are counts, intensities or logs, and refuse what is none of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._checks.errors import UnfitStudyError
from .._checks.labels import COUNTERS
from .._checks.messages import listing, logger
from .._numerics.model.counts import log_cpm
from .._store.inputs import are_pseudobulks, cohort_codes, input_codes, log_marks, scale_marks
from .._store.matrix import read_values
from . import signs
from .base_signs import BASES, base_from_steps, logged_counts, rescale_log1p, undo_log, were_logged_twice
from .cells import refuse_cells
from .log_base import assumed_base, name_base, told_base

_PROBE_GENES, _PROBE_SAMPLES = 500, 24
_ARGUMENTS = {"method": ('method="voom"', 'method="limma"'), "scale": ('scale="counts"', 'scale="log"')}


@dataclass(frozen=True)
class ScaleRequest:
    """What the user has said about the values. A named scale is trusted."""

    scale: str = "auto"
    """`"auto"`, `"counts"` or `"log"`."""
    layer: str | None = None
    log_base: float | None = None
    argument: Literal["method", "scale"] = "method"
    """The argument by which the calling function names the scale."""

    @property
    def as_counts(self) -> str:
        return _ARGUMENTS[self.argument][0]

    @property
    def as_logs(self) -> str:
        return _ARGUMENTS[self.argument][1]


@dataclass(frozen=True)
class Measured:
    """The values of one fit, genes × samples."""

    rows: np.ndarray
    """The samples' positions in `obs`."""
    stored: np.ndarray
    """As they are in the AnnData."""
    values: np.ndarray
    """Counts, or else log2 values. Rows that are not genes hold NaN."""
    scale: str
    """`"counts"`, `"intensities"` or `"log"`."""
    columns: dict[str, np.ndarray]
    """For the fit's samples. By these, and for counts by `library_size`, `to_log2` reads stored values again."""
    notes: list[str]

    @property
    def genes(self) -> np.ndarray:
        """The positions of the rows that have values."""
        return np.flatnonzero(~np.isnan(self.values).all(axis=1))


@dataclass(frozen=True)
class _Verdict:
    """About one cohort. Only what was logged has a base, and only logged counts have a pseudocount."""

    scale: str
    log_base: float = np.nan
    pseudocount: float = np.nan
    missing_value: float = np.nan
    notes: list[str] = field(default_factory=list)


def nonempty_samples(adata: AnnData, rows: np.ndarray, layer: str | None, label: str) -> tuple[np.ndarray, list[str]]:
    """Leave out the rows of zeros that decoupler gives a donor who lacks a cell type, with a note."""
    if not are_pseudobulks(adata, rows):
        return rows, []
    if not (empty := ~(np.nan_to_num(read_values(adata, rows, layer)) != 0).any(axis=0)).any():
        return rows, []
    if empty.all():
        raise UnfitStudyError(f"In {label}, no sample has any counts.")
    return rows[~empty], [f"left out {listing(adata.obs_names[rows[empty]], 5)}, without any counts"]


def read_measured(adata: AnnData, rows: np.ndarray, request: ScaleRequest, label: str) -> Measured:
    """Read some samples, and settle their scale."""
    if request.scale == "auto":
        refuse_cells(adata, rows, request.layer, label, request.argument)
    stored = read_finite(adata, rows, request.layer, label)
    cohorts = cohort_codes(adata, rows)
    verdicts = [
        _judge(adata, rows[cohorts == code], stored[:, cohorts == code] if cohorts.any() else stored, request, label)
        for code in range(cohorts.max() + 1)
    ]
    if len(scales := sorted({verdict.scale for verdict in verdicts})) > 1:
        raise ValueError(
            f"The samples of {label} come from experiments on different scales ({listing(scales)}), so they cannot "
            'share a fit. Pass `study="study"` to fit each alone; `tl.meta` then pools them.'
        )
    notes = list(dict.fromkeys(note for verdict in verdicts for note in verdict.notes))
    columns = {
        name: np.array([getattr(verdict, name) for verdict in verdicts])[cohorts]
        for name in ("log_base", "pseudocount", "missing_value")
    }
    columns = {name: column for name, column in columns.items() if not np.isnan(column).all()}
    values = (
        _to_counts(stored, pd.DataFrame(columns)) if scales == ["counts"] else to_log2(stored, pd.DataFrame(columns))
    )
    if counters := [row for row in adata.var_names.get_indexer_for(sorted(COUNTERS)) if row >= 0]:
        values = values.copy()
        values[counters] = np.nan
        notes.append(f"did not take the read counters {listing(adata.var_names[sorted(counters)], 2)} for genes")
    return Measured(rows, stored, values, scales[0], columns, notes)


def scoring_scale(adata: AnnData, rows: np.ndarray, layer: str | None) -> tuple[bool, Callable[[Any], Any]]:
    """Say whether samples or cells hold amounts rather than logs, and how to turn a block of rows into those.

    A score needs neither replicates nor a base, so what a fit refuses is taken for whichever it resembles.
    """
    rows = rows[:: 1 + len(rows) // _PROBE_SAMPLES]
    values = read_values(adata, rows, layer)
    values[np.isinf(values)] = np.nan
    if np.isnan(values).all():
        return False, lambda block: block
    try:
        verdict = _judge(adata, rows, values, ScaleRequest(layer=layer), "the samples")
    except ValueError:
        return signs.can_be_summed(values), lambda block: block

    def convert(block: Any) -> Any:
        if not np.isnan(verdict.missing_value):
            block = block.toarray() if sparse.issparse(block) else block
            block[block == verdict.missing_value] = np.nan
        if not np.isnan(verdict.pseudocount):
            stored = block.data if sparse.issparse(block) else block
            stored[:] = np.abs(undo_log(stored, verdict.log_base, verdict.pseudocount).round())
        return np.log2(block) if verdict.scale == "intensities" else block

    return verdict.scale == "counts", convert


def read_finite(adata: AnnData, samples: np.ndarray, layer: str | None, label: str) -> np.ndarray:
    """Read a study's values, genes × samples, and refuse infinite ones and samples that have none."""
    values = read_values(adata, samples, layer)
    if (infinite := np.isinf(values).any(axis=1)).any():
        raise ValueError(
            f"There are infinite values in {label}, in the genes {listing(adata.var_names[infinite], 4)}. They often "
            "come from the log of 0: add a pseudocount before taking logs, or set them to NaN to mark them as missing."
        )
    if (empty := np.isnan(values).all(axis=0)).any():
        raise ValueError(
            f"In {label}, every value is missing for {listing(adata.obs_names[samples[empty]], 4)}. "
            "Remove those samples."
        )
    return values


def to_log2(stored: np.ndarray, samples: pd.DataFrame) -> np.ndarray:
    """Bring genes × samples from how they are stored to the scale of a fit, by the columns of its samples."""
    if "library_size" in samples:
        return log_cpm(_to_counts(stored, samples), samples["library_size"].to_numpy())
    values = stored
    if "missing_value" in samples:
        values = np.where(values == samples["missing_value"].to_numpy(), np.nan, values)
    if "log_base" not in samples:
        values = np.log2(values)
    elif ((factors := np.log2(samples["log_base"].to_numpy())) != 1).any():
        values = values * factors
    if "size_factor" in samples:
        return rescale_log1p(values, samples["size_factor"].to_numpy())
    return values - samples["offset"].to_numpy() if "offset" in samples else values


def _to_counts(stored: np.ndarray, samples: pd.DataFrame) -> np.ndarray:
    if "pseudocount" not in samples:
        return stored
    bases, pseudocounts = samples["log_base"].to_numpy(), samples["pseudocount"].to_numpy()
    return np.where(np.isnan(bases), stored, np.abs(undo_log(stored, bases, pseudocounts).round()))


def _judge(adata: AnnData, rows: np.ndarray, values: np.ndarray, request: ScaleRequest, label: str) -> _Verdict:
    if request.scale == "counts":
        return _Verdict("counts")
    if request.scale == "log":
        return _judge_named_logs(adata, rows, values, request, label)
    if signs.are_intensities(values):
        note = "took log2 of intensities" + (", with 0 as missing" if (values == 0).any() else "")
        return _Verdict("intensities", missing_value=0, notes=[note])
    is_whole = signs.are_counts(values)
    if is_whole and signs.are_whole_percentages(values):
        raise _not_logs(adata, rows, values, request, label)
    if is_whole and (np.nanmax(values) > signs.LARGEST_LOG or not signs.are_rounded_logs(values)):
        return _Verdict("counts")
    if signs.are_linear(values):
        raise _not_logs(adata, rows, values, request, label)
    if np.nanmin(values) < 0 and _were_scaled(adata, rows, request.layer, values):
        raise ValueError(
            f"The genes of {label} are scaled to mean 0 and variance 1, as by `sc.pp.scale`, which destroys their "
            "fold changes. Use the counts or log values from before scaling, for example with `layer=`."
        )
    return _judge_logs(adata, rows, values, request, label)


def _judge_logs(adata: AnnData, rows: np.ndarray, logs: np.ndarray, request: ScaleRequest, label: str) -> _Verdict:
    """Judge values that are small enough to be logs."""
    given, mark = request.log_base, log_marks(adata)[rows[0]]
    if found := logged_counts(logs, BASES if given is None else (given,)):
        may_be_array = found[0] == 2 and np.isnan(mark)
        if signs.are_raw_counts(undo_log(signs.probe(logs), *found).round(), may_be_array=may_be_array):
            return _Verdict("counts", *found, notes=["undid the log of counts that were not normalised"])
        given = found[0]
    base = given or told_base(adata, rows, request.layer, logs)
    if base is None and were_logged_twice(logs):
        raise ValueError(
            f"The values of {label} were logged twice, as when `sc.pp.log1p` runs again, which shrinks their fold "
            "changes. Use the raw counts, or undo one log with `np.expm1`."
        )
    if base is None:
        # Shallow log(1 + x) is nearly x, and so looks unlogged, too.
        may_be_shallow = not np.isnan(mark) and np.nanmax(logs) < np.log(1e6)
        if signs.are_parts(logs) or (not may_be_shallow and not signs.are_shares(logs) and signs.look_unlogged(logs)):
            raise _not_logs(adata, rows, logs, request, label)
    have_holes = signs.zeros_stand_apart(logs) and base_from_steps(logs) is None
    if base is None:
        base = assumed_base(adata, rows, request.layer, np.where(logs == 0, np.nan, logs) if have_holes else logs, mark)
    if base is None:
        cause = "look like log(1 + x)" if np.isnan(mark) else "may not be those that `sc.pp.log1p` has logged"
        raise ValueError(
            f"The values of {label} {cause}, and nothing tells their base. Pass `log_base=np.e` if they are from "
            "`sc.pp.log1p` or Seurat, or `log_base=2` for log2 values; or use the raw counts."
        )
    verdict = _Verdict("log", base, notes=[] if request.log_base else _notes_on_base(base, mark, label))
    return replace(verdict, missing_value=0, notes=[*verdict.notes, "took 0 as missing"]) if have_holes else verdict


def _judge_named_logs(
    adata: AnnData, rows: np.ndarray, logs: np.ndarray, request: ScaleRequest, label: str
) -> _Verdict:
    """Find only the base of what the user calls logs, and refuse nothing."""
    if request.log_base is not None:
        return _Verdict("log", request.log_base)
    mark, base = log_marks(adata)[rows[0]], None
    usual = 2.0 if np.isnan(mark) else mark
    if np.nanmax(np.abs(logs)) > signs.LARGEST_LOG:
        return _Verdict("log", usual)
    found = logged_counts(logs)
    base = found[0] if found else told_base(adata, rows, request.layer, logs)
    if base := base or assumed_base(adata, rows, request.layer, logs, mark):
        return _Verdict("log", base, notes=_notes_on_base(base, mark, label))
    return _Verdict("log", usual, notes=[f"took the values as {name_base(usual)}, for want of a `log_base`"])


def _notes_on_base(base: float, mark: float, label: str) -> list[str]:
    if base != 2:
        logger.info("Converting %s from %s to log2.", label, name_base(base))
    if np.isclose(base, 2 if np.isnan(mark) else mark):
        return []
    return [f"found {name_base(base)}" + ("" if np.isnan(mark) else ', against `uns["log1p"]`')]


def _not_logs(adata: AnnData, rows: np.ndarray, values: np.ndarray, request: ScaleRequest, label: str) -> ValueError:
    smallest, largest = np.nanmin(values), np.nanmax(values)
    fixes = ["If they are intensities, TPM or normalised counts, take logs first (`sc.pp.log1p`)."]
    if largest <= 100:
        fixes.append("Divide percentages by 100, or take their logits.")
    if are_pseudobulks(adata, rows):
        fixes.insert(0, "A pseudobulk must be the sum of raw counts, as from `pp.pseudobulk`.")
    fixes.append(f"If they are estimated counts from salmon or RSEM, pass `{request.as_counts}`.")
    if largest <= signs.LARGEST_LOG:
        fixes.append("If they are logs, pass their `log_base`.")
    return ValueError(
        f"The values of {label} run from {smallest:,.4g} to {largest:,.4g}, and look like neither counts nor logs. "
        + " ".join(fixes)
    )


def _were_scaled(adata: AnnData, samples: np.ndarray, layer: str | None, values: np.ndarray) -> bool:
    """Look at the study, its input and all the data, since scaling may have run on any of them."""
    # Once samples are dropped the moments are only roughly right, which is telling beside scanpy's traces.
    if scale_marks(adata)[samples].any() and abs(np.nanmean(values)) < 0.5 and 0.5 < np.nanstd(values) < 1.5:
        return True
    inputs = input_codes(adata)
    same_input = np.flatnonzero(np.isin(inputs, inputs[samples]))
    candidates = {len(rows): rows for rows in (samples, same_input, np.arange(adata.n_obs))}
    genes = slice(None, None, 1 + adata.n_vars // _PROBE_GENES)
    return any(signs.are_scaled_genes(read_values(adata, rows, layer, genes)) for rows in candidates.values())
