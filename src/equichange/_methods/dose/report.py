"""Dose series."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData

from ..._runner.chapter import Chapter, Finding, Overview, Plot, ResultTable, Stored
from ..._runner.words import count, genes_that, joined, number, sentences, span
from ..._store.records import Study
from ..._store.studies import read_params, read_studies
from ..de.report import BY_STUDY, SAMPLE_PLOT, nuisance
from ..de.samples import studies as get_studies
from . import charts, get

_MAX_DESIGNS, _MAX_DOSES = 6, 16
# Both tools prepare a series alike, and the paragraph has each sentence only once.
_PREPARATION = [
    "{{ designs }}",
    """{% if counts %}The counts of dose series were filtered by expression {{ cite("chen") }}, normalised by TMM
    {{ cite("tmm") }} and given voom's precision weights {{ cite("voom") }}.{% endif %}""",
    """Genes were tested for a response to “{{ dose }}” by moderated trend tests {{ cite("smyth") }}{% if adjusted_for
    %}, allowing for {{ adjusted_for | joined(20) }} there and in the curves{% endif %}, and p-values were adjusted
    within each series {{ cite("bh") }}.""",
]


def _params(adata: AnnData, key: str, kind: str) -> Mapping[str, Any]:
    series, arguments = read_studies(adata, key, kind=kind), read_params(adata, key, kind)
    names = list(dict.fromkeys(study.name for study in series))
    return {
        **arguments,
        "studies": names,
        "calls": [(f"tl.{kind}", arguments, names)],
        "counts": any(study.fit is not None and study.fit.scale == "counts" for study in series),
        "adjusted_for": nuisance(arguments),
        "designs": _designs(series, arguments["dose"]),
        "ranges": {(study.name, study.group): _dose_range(study) for study in series},
    }


def _dose_range(series: Study) -> tuple[float, float]:
    doses = series.samples["dose"]
    return float(doses[doses > 0].min()), float(doses.max())


def _designs(series: Sequence[Study], unit: str) -> str:
    """Give the doses and their numbers of samples, once for all series that have the same."""
    sizes = [pd.Series(study.samples["dose"]).value_counts().sort_index() for study in series]
    names: dict[str, list[str]] = {}
    for study, n in zip(series, sizes, strict=True):
        if len(n) > _MAX_DOSES:
            text = f"{len(n):,} doses from {span(n.index)}, with {span(n)} samples each"
        elif n.nunique() == 1:
            text = f"{joined(map(_dose, n.index), _MAX_DOSES)}, with {count(n.iloc[0], 'sample')} each"
        else:
            text = joined((f"{_dose(dose)} (n = {size})" for dose, size in n.items()), _MAX_DOSES)
        names.setdefault(text, []).append(" in ".join(filter(None, [study.name, study.group])))
    if len(names) == 1:
        return f"The doses (“{unit}”){' of each series' if len(series) > 1 else ''} were {next(iter(names))}."
    if len(names) <= _MAX_DESIGNS:
        return f"The doses (“{unit}”) were: {'; '.join(f'for {joined(its)}, {text}' for text, its in names.items())}."
    every = pd.concat(sizes)
    return (
        f"The {len(series):,} series had {span(map(len, sizes))} doses (“{unit}”) from {span(every.index)}, with "
        f"{span(every)} samples each."
    )


def _dose(value: float) -> str:
    """Write a dose as it was given, which three digits might not."""
    return f"{value:g}"


def _tested_range(stored: Stored, rows: pd.DataFrame) -> tuple[float, float]:
    first = rows.iloc[0]
    return stored.params["ranges"][first["study"], first.get("group")]


def _tally(n: pd.Series, words: Mapping[str, str]) -> str:
    """Count the genes of those statuses that occur."""
    return "; ".join(f"{n[status]:,} {text}" for status, text in words.items() if n.get(status))


def _dose_response(stored: Stored, rows: pd.DataFrame) -> Finding:
    # With `select=False` every gene has a curve, so a status alone shows no response.
    level = stored.params.get("max_pval")
    significant = rows["padj"] < stored.params.get("fdr", 0.05) if level is None else rows["pval"] < level
    responding = rows[significant & (rows["status"] != "flat")]
    fitted = responding[responding["status"] == "fitted"]
    tested = f"Genes tested: {(rows['status'] != 'not_tested').sum():,}."
    if responding.empty:
        return Finding("No gene is shown to respond to the dose.", tested)
    n, (lowest, highest) = responding["status"].value_counts(), _tested_range(stored, rows)
    lines = [tested]
    if n_with := n[list(get.RESPONDING)].sum():
        kinds = {
            "fitted": "well determined",
            "unbounded": "with an interval that is open at one end",
            "outside_range": f"extrapolated beyond the doses, which run from {_dose(lowest)} to {_dose(highest)}",
        }
        lines.append(f"With a dose of half the effect (EC50): {n_with:,}. Of these: {_tally(n, kinds)}.")
    if len(fitted):
        median = f"The median of the well-determined ones is {number(fitted['ec50'].median())}."
        lines.append(sentences(median, stored.top(fitted.sort_values("ec50"), "Most sensitive among them")))
    else:
        lines.append("No EC50 is well determined.")
    reasons = {"weak": "changing too little", "not_monotone": "rising and falling", "undetermined": "undetermined"}
    if without := _tally(n, reasons):
        lines.append(f"Without an EC50: {without}.")
    return Finding(genes_that(len(responding), "respond", "to the dose"), "\n".join(lines), len(responding))


def _benchmark_dose(stored: Stored, rows: pd.DataFrame) -> Finding:
    n, usable = rows["status"].value_counts(), rows[rows["status"].isin(["fitted", "below_range"])]
    within, below = (rows[rows["status"] == status] for status in ("fitted", "below_range"))
    lines, (lowest, _) = [f"Genes tested: {len(rows) - n['not_tested']:,}."], _tested_range(stored, rows)
    if len(usable):
        median = usable["bmd"].median()
        lines[0] += f" The median benchmark dose is {number(median)}{', which is extrapolated' * int(median < lowest)}."
    if len(below):
        lines.append(
            f"Responding already at the lowest dose, {_dose(lowest)}: {len(below):,}, {stored.examples(below)}. Their "
            "benchmark doses are extrapolated below it, so the data cannot say which is the most sensitive."
        )
    if len(within):
        # A low estimate may only be a noisy one, but a low upper limit is evidence.
        ranked = within.sort_values("bmdu")
        limits = (f"{number(gene.bmdl)} to {number(gene.bmdu)}" for gene in ranked.itertuples())
        lines.append(
            f"With a benchmark dose within the tested doses: {len(within):,}. The most surely sensitive have the "
            f"lowest upper limits, {stored.examples(ranked, limits)}."
        )
    if uncounted := _tally(n, {"imprecise": "too imprecise", "weak": "too weak"}):
        lines.append(f"Responding, but not counted: {uncounted}.")
    return Finding(genes_that(len(usable), "have", "a usable benchmark dose"), "\n".join(lines), len(usable))


def _series(stored: Stored) -> pd.DataFrame:
    """List the series of a point of departure, as one without an active set has no row."""
    try:
        return get_studies(stored.adata, key=stored.params["de_key"])
    except ValueError:  # the benchmark doses were deleted
        return get.point_of_departure(stored.adata, key=stored.key)


def _lowest_dose(stored: Stored, row: pd.Series) -> float:
    try:
        series = read_studies(stored.adata, stored.params["de_key"], row["study"], kind="benchmark_dose")
    except ValueError:  # the benchmark doses were deleted
        return 0
    return _dose_range(next(study for study in series if study.group == row.get("group")))[0]


def _point_of_departure(stored: Stored, rows: pd.DataFrame) -> Finding:
    if rows.empty:
        return Finding(
            "No gene set is active, so there is no point of departure.", "That does not show a dose to be safe."
        )
    first = rows.iloc[0]
    limits = f"limits {number(first['bmdl'])} to {number(first['bmdu'])}"
    detail = (
        f"The most sensitive set is {first['set']}, with {count(first['n_genes'], 'gene')}. Active sets: {len(rows):,}."
    )
    headline = f"The point of departure is {number(first['bmd'])} ({limits})"
    if first["bmd"] < (lowest := _lowest_dose(stored, first)):
        headline += f", extrapolated below the lowest dose of {_dose(lowest)}"
    return Finding(f"{headline}.", detail, 1 / first["bmd"])


_SAMPLE_PLOT = replace(
    SAMPLE_PLOT,
    caption="""Each point is a sample, coloured by its dose and placed by the two main axes of variation. A point far
    from the others of its dose may be a bad or mislabelled sample. Circled ones were given less weight.""",
)
# A series has no two sides.
_OVERVIEW = Overview("Dose series", _SAMPLE_PLOT, hidden=["case", "control", "kind"])
_CURVES = Plot(charts.strongest_curves, "The samples and curves of the genes with the strongest evidence.")

DOSE_RESPONSE = Chapter(
    title="Response to the dose",
    overview=_OVERVIEW,
    gene_view=charts.GENE_VIEW,
    params=partial(_params, kind="dose_response"),
    tables=[ResultTable("Genes", get.dose_response, first=["status", "ec50", "ec10", "max_log_fc", "padj"])],
    by=BY_STUDY,
    find=_dose_response,
    caveat="""
        Doses are in the unit of “{{ dose }}”. Rely only on the well-determined EC50s, which have the status
        “fitted”.{% if prior %} EC50s are shrunk towards those of the other genes.{% endif %}""",
    plots=[
        Plot(charts.accumulation, "Each point is a gene with a well-determined EC50, from the most sensitive."),
        _CURVES,
    ],
    method=[
        *_PREPARATION,
        """Four-parameter log-logistic curves were fitted to {% if select %}the genes that respond in one direction,
        by more than {{ min_fold_change | number }}-fold, at {% if max_pval %}p < {{ max_pval }}{% else %}a false
        discovery rate of {{ fdr | percent }}{% endif %}{% else %}all genes{% endif %}{% if prior %}, and their EC50s
        were shrunk towards a prior learnt from all genes {{ cite("kappenberg") }}{% endif %}.""",
    ],
)

BENCHMARK_DOSE = Chapter(
    title="Benchmark doses of genes",
    overview=_OVERVIEW,
    gene_view=charts.GENE_VIEW,
    params=partial(_params, kind="benchmark_dose"),
    tables=[ResultTable("Genes", get.benchmark_dose, first=["status", "bmd", "bmdl", "bmdu", "shape"])],
    by=BY_STUDY,
    find=_benchmark_dose,
    caveat="""
        A benchmark dose is where a gene's curve first leaves the control by {{ bmr | number }} standard
        deviation{{ "s" if bmr != 1 }} of the replicates. Doses are in the unit of “{{ dose }}”. Responding genes
        were chosen at a false discovery rate of {{ fdr | percent }}.""",
    plots=[
        Plot(charts.accumulation, "Each point is a gene with a usable benchmark dose, from the most sensitive."),
        _CURVES,
    ],
    method=[
        *_PREPARATION,
        """Genes that respond at a false discovery rate of {{ fdr | percent }} were fitted
        by linear, exponential, power, Hill and bell-shaped curves, of which one was chosen by AICc and by its
        agreement with the posterior over all of them. Benchmark doses are for a response
        of {{ bmr | number }} residual standard deviation{{ "s" if bmr != 1 }}, with one-sided
        {{ (1 - alpha) | percent }} limits that allow for the choice of curve.""",
    ],
)

POINT_OF_DEPARTURE = Chapter(
    title="Point of departure",
    tables=[ResultTable("Active gene sets", get.point_of_departure, first=["bmd", "bmdl", "bmdu"])],
    by=BY_STUDY,
    parts=_series,
    find=_point_of_departure,
    caveat="""It is the lowest median benchmark dose among the active gene sets, in the unit of the doses. It marks a
        change of expression, which need not be harm. The limits are those of that set alone, each one-sided.""",
    plots=[Plot(charts.sensitive_sets, "The most sensitive gene sets, with their limits.", by=BY_STUDY)],
    method="""
        A gene set was active if at least {{ min_genes }} of its genes, and {{ min_share | percent }} of those tested,
        had a usable benchmark dose. The point of departure is the lowest median benchmark dose of an active set
        {{ cite("ntp") }}.""",
)
