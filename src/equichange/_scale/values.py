"""Judge whether a study's values are counts, intensities or logs, and refuse what is none of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from .._checks.errors import InputError, UnfitStudyError
from .._checks.labels import COUNTERS
from .._checks.messages import listing, logger
from .._numerics.model.counts import log_cpm
from .._store.dataset import Samples
from . import signs
from .base_signs import BASES, base_from_steps, logged_counts, rescale_log1p, undo_log, were_logged_twice
from .cells import refuse_cells
from .log_base import assumed_base, name_base, told_base

_PROBE_GENES, _PROBE_SAMPLES = 500, 24
# Among so many genes, some log ratio is negative.
_ENOUGH_TO_JUDGE = 100
_ARGUMENTS = {"method": ('method="voom"', 'method="limma"'), "scale": ('scale="counts"', 'scale="log"')}


@dataclass(frozen=True)
class ScaleRequest:
    """What the user has said about the values. A named scale is trusted."""

    scale: str = "auto"
    """`"auto"`, `"counts"`, `"log"` or `"ratios"`."""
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

    samples: Samples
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


def nonempty_samples(samples: Samples) -> tuple[Samples, list[str]]:
    """Leave out the rows of zeros that decoupler gives a donor who lacks a cell type, with a note."""
    if not samples.are_pseudobulks:
        return samples, []
    if not (empty := ~(np.nan_to_num(samples.values()) != 0).any(axis=0)).any():
        return samples, []
    if empty.all():
        raise UnfitStudyError("In {label}, no sample has any counts.", label=samples.label)
    return samples[~empty], [f"left out {listing(samples.names[empty], 5)}, without any counts"]


def read_measured(samples: Samples, request: ScaleRequest) -> Measured:
    """Read some samples, and settle their scale."""
    if request.scale == "auto":
        refuse_cells(samples, request.argument)
    stored = _read_finite(samples)
    cohorts = samples.cohorts
    verdicts = [
        _judge(samples[cohorts == code], stored[:, cohorts == code] if cohorts.any() else stored, request)
        for code in range(cohorts.max() + 1)
    ]
    if len(scales := sorted({verdict.scale for verdict in verdicts})) > 1:
        raise InputError(
            "The samples of {label} come from experiments on different scales ({names}), so they cannot share a fit. "
            'Pass {@study:"study"} to fit each alone; `tl.meta` then pools them.',
            label=samples.label,
            names=listing(scales),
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
    if counters := [row for row in samples.dataset.genes.get_indexer_for(sorted(COUNTERS)) if row >= 0]:
        values = values.copy()
        values[counters] = np.nan
        notes.append(f"did not take the read counters {listing(samples.dataset.genes[sorted(counters)], 2)} for genes")
    return Measured(samples, stored, values, scales[0], columns, notes)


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
        verdict = _judge(samples, values, ScaleRequest())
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


def _read_finite(samples: Samples) -> np.ndarray:
    """Read a study's values, genes × samples, and refuse infinite ones and samples that have none."""
    values = samples.values()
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


def _judge(samples: Samples, values: np.ndarray, request: ScaleRequest) -> _Verdict:
    if request.scale == "counts":
        return _Verdict("counts")
    if request.scale == "log":
        return _judge_named_logs(samples, values, request)
    if request.scale == "ratios":
        if request.log_base is None:
            _refuse_other_than_ratios(values, samples.label)
        return _Verdict("log", float(request.log_base or 2))
    if signs.are_intensities(values):
        note = "took log2 of intensities" + (", with 0 as missing" if (values == 0).any() else "")
        return _Verdict("intensities", missing_value=0, notes=[note])
    is_whole = signs.are_counts(values)
    if is_whole and signs.are_whole_percentages(values):
        raise _not_logs(samples, values, request)
    if is_whole and (np.nanmax(values) > signs.LARGEST_LOG or not signs.are_rounded_logs(values)):
        return _Verdict("counts")
    if signs.are_linear(values):
        raise _not_logs(samples, values, request)
    if np.nanmin(values) < 0 and _were_scaled(samples, values):
        raise ValueError(
            f"The genes of {samples.label} are scaled to mean 0 and variance 1, as by `sc.pp.scale`, which destroys "
            "their fold changes. Use the counts or log values from before scaling, for example with `layer=`."
        )
    return _judge_logs(samples, values, request)


def _judge_logs(samples: Samples, logs: np.ndarray, request: ScaleRequest) -> _Verdict:
    """Judge values that are small enough to be logs."""
    given, mark = request.log_base, samples.marks("log_base")[0]
    if found := logged_counts(logs, BASES if given is None else (given,)):
        may_be_array = found[0] == 2 and np.isnan(mark)
        if signs.are_raw_counts(undo_log(signs.probe(logs), *found).round(), may_be_array=may_be_array):
            return _Verdict("counts", *found, notes=["undid the log of counts that were not normalised"])
        given = found[0]
    base = given or told_base(samples, logs)
    if base is None and were_logged_twice(logs):
        raise ValueError(
            f"The values of {samples.label} were logged twice, as when `sc.pp.log1p` runs again, which shrinks "
            "their fold changes. Use the raw counts, or undo one log with `np.expm1`."
        )
    if base is None:
        # Shallow log(1 + x) is nearly x, and so looks unlogged, too.
        may_be_shallow = not np.isnan(mark) and np.nanmax(logs) < np.log(1e6)
        if signs.are_parts(logs) or (not may_be_shallow and not signs.are_shares(logs) and signs.look_unlogged(logs)):
            raise _not_logs(samples, logs, request)
    have_holes = signs.zeros_stand_apart(logs) and base_from_steps(logs) is None
    if base is None:
        base = assumed_base(samples, np.where(logs == 0, np.nan, logs) if have_holes else logs, mark)
    if base is None:
        cause = "look like log(1 + x)" if np.isnan(mark) else "may not be those that `sc.pp.log1p` has logged"
        raise InputError(
            "The values of {label} {cause}, and nothing tells their base. Pass {@log_base:np.e} if they are from "
            "`sc.pp.log1p` or Seurat, or {@log_base:2} for log2 values; or use the raw counts.",
            label=samples.label,
            cause=cause,
        )
    verdict = _Verdict("log", base, notes=[] if request.log_base else _notes_on_base(base, mark, samples.label))
    return replace(verdict, missing_value=0, notes=[*verdict.notes, "took 0 as missing"]) if have_holes else verdict


def _judge_named_logs(samples: Samples, logs: np.ndarray, request: ScaleRequest) -> _Verdict:
    """Find only the base of what the user calls logs, and refuse nothing."""
    if request.log_base is not None:
        return _Verdict("log", request.log_base)
    mark, base = samples.marks("log_base")[0], None
    usual = 2.0 if np.isnan(mark) else mark
    if np.nanmax(np.abs(logs)) > signs.LARGEST_LOG:
        return _Verdict("log", usual)
    found = logged_counts(logs)
    base = found[0] if found else told_base(samples, logs)
    if base := base or assumed_base(samples, logs, mark):
        return _Verdict("log", base, notes=_notes_on_base(base, mark, samples.label))
    return _Verdict("log", usual, notes=[f"took the values as {name_base(usual)}, for want of a `log_base`"])


def _notes_on_base(base: float, mark: float, label: str) -> list[str]:
    if base != 2:
        logger.info("Converting %s from %s to log2.", label, name_base(base))
    if np.isclose(base, 2 if np.isnan(mark) else mark):
        return []
    return [f"found {name_base(base)}" + ("" if np.isnan(mark) else ', against `uns["log1p"]`')]


def _not_logs(samples: Samples, values: np.ndarray, request: ScaleRequest) -> ValueError:
    smallest, largest = np.nanmin(values), np.nanmax(values)
    fixes = ["If they are intensities, TPM or normalised counts, take logs first (`sc.pp.log1p`)."]
    if largest <= 100:
        fixes.append("Divide percentages by 100, or take their logits.")
    if samples.are_pseudobulks:
        fixes.insert(0, "A pseudobulk must be the sum of raw counts, as from `pp.pseudobulk`.")
    fixes.append(f"If they are estimated counts from salmon or RSEM, pass `{request.as_counts}`.")
    if largest <= signs.LARGEST_LOG:
        fixes.append("If they are logs, pass their `log_base`.")
    return ValueError(
        f"The values of {samples.label} run from {smallest:,.4g} to {largest:,.4g}, and look like neither "
        "counts nor logs. " + " ".join(fixes)
    )


def _were_scaled(samples: Samples, values: np.ndarray) -> bool:
    """Look at the study, its input and all the data, since scaling may have run on any of them."""
    # Once samples are dropped the moments are only roughly right, which is telling beside scanpy's traces.
    if samples.marks("scaled").any() and abs(np.nanmean(values)) < 0.5 and 0.5 < np.nanstd(values) < 1.5:
        return True
    everyone = replace(samples, rows=np.arange(len(samples.dataset.obs)))
    candidates = {len(some): some for some in (samples, samples.whole_inputs(), everyone)}
    genes = slice(None, None, 1 + len(values) // _PROBE_GENES)
    return any(signs.are_scaled_genes(some.values(genes)) for some in candidates.values())


def _refuse_other_than_ratios(values: np.ndarray, label: str) -> None:
    smallest, largest = np.nanmin(values), np.nanmax(values)
    one_sided = np.count_nonzero(values < 0) < 0.02 * np.count_nonzero(values >= 0)
    if max(largest, -smallest) > signs.LARGEST_LOG or (one_sided and len(values) >= _ENOUGH_TO_JUDGE):
        raise InputError(
            "The values of {label} run from {smallest:,.4g} to {largest:,.4g}, but log ratios lie around 0. Take log2 "
            "of plain ratios, or use {@tl.de} for intensities and counts. If these are log ratios, pass their "
            "{@log_base}.",
            label=label,
            smallest=smallest,
            largest=largest,
        )
