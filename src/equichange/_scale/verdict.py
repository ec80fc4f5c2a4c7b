"""Decide how one cohort's values become logs, and refuse those that cannot."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._checks.errors import InputError
from .._store.dataset import Samples
from .._store.inputs import ESTIMATED_READS, first_number
from . import signs
from .log_base import BASES, assumed_base, logged_counts, proven_base, undo_log, were_logged_twice

_PROBE_GENES = 500


@dataclass(frozen=True)
class ScaleRequest:
    """What the user has said about the values."""

    scale: str = "auto"
    """`"auto"`, or what they are: `"counts"`, `"linear"`, `"log"` or `"ratios"`. `"limma"` is logs unless unlogged."""
    log_base: float | None = None


@dataclass(frozen=True)
class Verdict:
    """The numbers are stored with a fit's samples, and are NaN where they do not apply."""

    scale: str
    log_base: float = np.nan
    pseudocount: float = np.nan
    """Of logs that are turned back into counts."""
    added: float = np.nan
    """To linear values, before the log."""
    missing_value: float = np.nan
    notes: list[str] = field(default_factory=list)


def judge(samples: Samples, values: np.ndarray, request: ScaleRequest) -> Verdict:
    """Settle the scale of genes × samples."""
    scale = request.scale
    if scale == "ratios":
        return _of_ratios(values, request.log_base, samples.label)
    if scale in ("auto", "limma"):
        meant_as_logs = scale == "limma" or request.log_base is not None
        are_logs = meant_as_logs and np.nanmax(values) <= signs.LARGEST_LOG and not signs.are_parts(values)
        scale = "log" if are_logs else signs.scale_of(values)
        if scale in ("linear", "intensities") and _are_estimated_reads(samples, values):
            scale = "counts"
    elif scale == "linear" and (values > 0).any() and signs.scale_of(values) == "intensities":
        scale = "intensities"

    if scale == "intensities":
        note = "took log2 of intensities" + (", with 0 as missing" if (values == 0).any() else "")
        return Verdict("intensities", missing_value=0, notes=[note])
    if scale != "log":
        return _of_linear(values, samples.label) if scale == "linear" else Verdict("counts")
    if request.scale == "auto":
        _refuse_scaled(samples, values)
    return _of_logs(samples, values, request)


def _are_estimated_reads(samples: Samples, values: np.ndarray) -> bool:
    """Whether the values are still the counts that `io.read_matrix` found in the files of salmon or its like."""
    within = np.nansum(values, axis=0) <= 1.001 * first_number(samples.obs, [ESTIMATED_READS])
    return bool(within.all()) and signs.common_total(values, 1e-6) is None


def _of_linear(values: np.ndarray, label: str) -> Verdict:
    if (negative := np.mean(values < 0)) > 0.25 or not (values > 0).any():
        raise InputError(
            '{span}. They are no amounts, as too few are positive. To fit them as they are, pass {@scale:"log"}.',
            span=_span(values, label),
        )
    added = 1.0
    if np.nanmax(values) <= signs.LARGE_LOG or signs.are_parts(values):
        # Adding 1 would flatten values as small as these.
        added = values[values > 0].min() / 2 if np.nanmin(values) <= 0 else 0.0
    note = f"took log2(x + {added:.2g})" if added else "took log2"
    return Verdict("linear", added=added, notes=[note + (", with negative values as 0" if negative else "")])


def _of_logs(samples: Samples, logs: np.ndarray, request: ScaleRequest) -> Verdict:
    base, mark, is_open = request.log_base, samples.marks("log_base")[0], request.scale == "auto"
    usual = 2.0 if np.isnan(mark) else mark
    if max(np.nanmax(logs), -np.nanmin(logs)) > signs.LARGEST_LOG:
        return Verdict("log", base or usual)
    if found := logged_counts(logs, BASES if base is None else (base,)):
        if is_open and _are_raw_counts(undo_log(signs.probe(logs), *found).round(), found[0] == 2 and np.isnan(mark)):
            return Verdict("counts", *found, notes=["undid the log of counts that were not normalised"])
        base = found[0]
    base = base or proven_base(samples, logs)
    if base is None and is_open:
        _refuse_unclear(logs, samples.label)
    have_holes = request.scale != "limma" and signs.zeros_stand_apart(logs)
    base = base or assumed_base(samples, np.where(logs == 0, np.nan, logs) if have_holes else logs, mark)
    if base is None and is_open:
        raise InputError(
            "The values of {label} {cause}, and nothing tells their base. Pass {@log_base:np.e} if they are from "
            "`sc.pp.log1p` or Seurat, or {@log_base:2} for log2 values; or use the raw counts.",
            label=samples.label,
            cause="look like log(1 + x)" if np.isnan(mark) else "may not be those that `sc.pp.log1p` has logged",
        )
    notes = ["took 0 as missing"] if have_holes else []
    if base is None:
        notes.append(f"took the values as {_name_base(usual)}, as no base was given")
    elif request.log_base is None and not np.isclose(base, usual):
        notes.append(f"found {_name_base(base)}" + ("" if np.isnan(mark) else ', against `uns["log1p"]`'))
    return Verdict("log", base or usual, missing_value=0 if have_holes else np.nan, notes=notes)


def _of_ratios(values: np.ndarray, log_base: float | None, label: str) -> Verdict:
    one_sided = len(values) >= 2 * signs.ENOUGH_GENES and np.sum(values < 0) < 0.02 * np.sum(values >= 0)
    if log_base is None and (np.nanmax(np.abs(values)) > signs.LARGEST_LOG or one_sided):
        raise InputError(
            "{span}, but log ratios lie around 0. Take log2 of plain ratios, or use {@tl.de} for intensities and "
            "counts. If these are log ratios, pass their {@log_base}.",
            span=_span(values, label),
        )
    return Verdict("log", float(log_base or 2))


def _are_raw_counts(whole: np.ndarray, may_be_array: bool) -> bool:
    """Tell counts from rounded intensities. Those of an array are small too, but do not reach 0 and are normalised."""
    whole = whole[~np.isnan(whole).any(axis=1)]
    if not whole.any() or signs.scale_of(whole) != "counts":
        return False
    logs = np.log2(whole + 1)
    levels = np.median(logs - logs.mean(axis=1, keepdims=True), axis=0)
    return not may_be_array or whole.min() == 0 or np.ptp(levels) > 0.3


def _refuse_unclear(logs: np.ndarray, label: str) -> None:
    if were_logged_twice(logs):
        raise ValueError(
            f"The values of {label} were logged twice, as when `sc.pp.log1p` runs again, which shrinks their fold "
            "changes. Use the raw counts, or undo one log with `np.expm1`."
        )
    lie_around_one = np.mean(np.abs(signs.probe(logs).mean(axis=1) - 1.1) < 0.4) > 0.75
    if len(logs) >= signs.ENOUGH_GENES and np.nanmin(logs) > 0 and lie_around_one:
        raise InputError(
            'The values of {label} lie around 1, as ratios do before the log. Pass {@scale:"linear"} if they are such, '
            'or else {@scale:"log"}.',
            label=label,
        )


def _refuse_scaled(samples: Samples, values: np.ndarray) -> None:
    """Look at the study, its input and all the data, since scaling may have run on any of them."""
    if np.nanmin(values) >= 0:
        return
    everyone = replace(samples, rows=np.arange(len(samples.dataset.obs)))
    candidates = {len(some): some for some in (samples, samples.whole_inputs(), everyone)}
    genes = slice(None, None, 1 + len(values) // _PROBE_GENES)
    # Once samples are dropped the moments are only roughly right, which is telling beside scanpy's traces.
    has_traces = samples.marks("scaled").any() and abs(np.nanmean(values)) < 0.5 and 0.5 < np.nanstd(values) < 1.5
    if has_traces or any(signs.are_scaled_genes(some.values(genes)) for some in candidates.values()):
        raise InputError(
            "The genes of {label} are scaled to mean 0 and variance 1, as by `sc.pp.scale`, which destroys their "
            "fold changes. Use the counts or log values from before scaling, for example with {@layer=}.",
            label=samples.label,
        )


def _span(values: np.ndarray, label: str) -> str:
    return f"The values of {label} run from {np.nanmin(values):,.4g} to {np.nanmax(values):,.4g}"


def _name_base(base: float) -> str:
    return "natural logs" if np.isclose(base, np.e) else f"log{base:g} values"
