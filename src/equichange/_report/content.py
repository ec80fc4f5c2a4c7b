"""Gather what a report says, whatever its format."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import pp, tl
from .._checks.arguments import check_anndata, check_unique_genes
from .._checks.labels import as_list, gene_symbols_of
from .._checks.messages import logger
from .._genes.species import are_known_ids
from .._plots.charts import studies_of
from .._runner.chapter import Chapter, Finding, Overview, Part, Plot, Stored
from .._runner.declaration import Method
from .._runner.getters import result_params
from .._runner.registry import methods
from .._runner.words import filled, joined
from .._store.records import maker
from .._store.slots import keys_of, result_kinds, results_only
from .._store.studies import existing_set
from .studies import SAMPLE_TABLE, STUDY_TABLE, decisions, unfitted_groups
from .tables import LEGEND, Sheet, read_rows, sheet_of

_BOOKKEEPING = {"kind", "format_version", "parts", "varm", "categories", "de_kind"}
_BOOKKEEPING |= {"origin_fingerprint", "origin_arguments", "set_aside", "n_studies", "any_measured", "any_assumed"}
_NOISE = {
    None: "Comparisons allowed for any noise that the studies share, as through common samples or donors.",
    True: "The studies' noise was taken to be independent.",
    False: "Comparisons allowed for the studies to share more noise than is known.",
}
_LIBRARIES = ("anndata", "numpy", "scipy", "pandas")


@dataclass(frozen=True)
class Gallery:
    """A plot, and the parts for which to draw it."""

    plot: Plot
    caption: str
    parts: list[Part]


@dataclass
class Section:
    """One stored result, or the studies under one key."""

    key: str
    title: str
    subject: str = ""
    """The studies that it is about."""
    problem: str = ""
    """Why it cannot be shown."""
    stored: Stored | None = None
    chapter: Chapter | None = None
    legend: Mapping[str, Any] = field(default_factory=dict)
    """The headings and meanings of its method's columns."""
    findings: list[tuple[str, Finding]] = field(default_factory=list)
    """Each with the label of its part, if there are several."""
    parts_are: str = "studies"
    caveat: str = ""
    """What the findings mean, or what a change is in these studies."""
    notes: list[str] = field(default_factory=list)
    galleries: list[Gallery] = field(default_factory=list)
    sheets: list[Sheet] = field(default_factory=list)
    method: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)


@dataclass
class Report:
    """All that a report says."""

    title: str
    results: list[Section] = field(default_factory=list)
    studies: list[Section] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    references: dict[str, str] = field(default_factory=dict)
    command: str = ""
    messages: Sequence[str] = ()
    """What the command had to say while it ran."""
    written: str = field(default_factory=lambda: f"Written on {date.today()} by equichange {version('equichange')}")

    @property
    def software(self) -> str:
        libraries = joined(f"{name} {version(name)}" for name in _LIBRARIES)
        return (
            f"This report was made with equichange {version('equichange')}, on Python {platform.python_version()} with "
            f"{libraries}. Fold changes are on the log2 scale."
        )

    @property
    def methods(self) -> str:
        """The paragraph, in the order of the work: the studies come first."""
        ordered = sorted(self.results, key=lambda section: not section.stored or "calls" not in section.stored.params)
        sentences = dict.fromkeys(sentence for section in ordered for sentence in section.method if sentence)
        return " ".join([*sentences, self.software])

    def cite(self, *names: str) -> str:
        """Return the citation of some papers, and note them for the list of references."""
        self.references |= {name: self._papers[name]["full"] for name in names}
        return f"({'; '.join(self._papers[name]['short'] for name in names)})"

    @cached_property
    def _papers(self) -> dict[str, dict[str, str]]:
        legends = [LEGEND, *(method.legend for method in methods().values() if method.report_order is not None)]
        return {name: paper for legend in legends for name, paper in legend.get("references", {}).items()}


def collect(adata: AnnData, title: str | None, gene_symbols: str | None) -> Report:
    """Read every stored result."""
    check_anndata(adata)
    check_unique_genes(adata)
    symbol_column = _usual_symbols(adata) if gene_symbols is None else gene_symbols
    symbols, report = gene_symbols_of(adata.var, symbol_column), Report("")
    already_read: dict[object, Any] = {}

    def read(key: str, method: Method, holder: AnnData = adata) -> tuple[Stored, pd.DataFrame]:
        chapter = method.chapter
        params = result_params(holder, key, method.kind) if chapter.params is None else chapter.params(holder, key)
        stored = Stored(holder, key, params, symbol_column, symbols, already_read if holder is adata else {})
        return stored, read_rows(chapter.tables[0], stored)

    reported = {name: method for name, method in methods().items() if method.report_order is not None}
    opening: list[Section] = []
    for key, name in _stored_methods(adata, reported):
        if (method := reported.get(name)) is None:
            problem = f"This version of equichange does not know results of the kind {name!r}. Upgrade it."
            report.results.append(Section(key, key, problem=problem))
            continue
        try:
            stored, first_table = read(key, method)
        except ValueError as error:
            problem = str(error).replace("`", "")
            report.results.append(Section(key, method.chapter.title, f"stored as “{key}”", problem))
            continue
        if (overview := method.chapter.overview) is not None:
            report.studies.append(_studies(report, method, overview, stored))
        for getter in reported.values() if overview is not None and method.kind == "de" else ():
            if getter.namespace == "get":
                # It is no stored result, so nothing is missing where the studies do not allow it.
                with suppress(ValueError):
                    report.results.append(_result(report, getter, *read(key, getter)))
        for opener in method.chapter.opens_with:
            title_of_opener = reported[opener].chapter.title
            found = [own for own in report.results if own.title == title_of_opener and _rests_on(own, key)]
            if not found and reported[opener].namespace == "tl":
                with suppress(ValueError):
                    ran = _with_result(adata, reported[opener], key)
                    found = [_result(report, reported[opener], *read(opener, reported[opener], ran))]
            opening += found
        if (check := method.chapter.check) is not None:
            opening.append(_result(report, method, stored, read_rows(check.tables[0], stored), check))
        report.results.append(_result(report, method, stored, first_table))
    report.results = [*opening, *(own for own in report.results if not any(own is first for first in opening))]
    if not report.results:
        raise ValueError("There is no result to report. Run `tl.de` and a comparison such as `tl.eci` first.")
    for section in report.results:
        if section.problem:
            logger.warning("The report cannot show %r, and says so. %s", section.key, section.problem)
    report.cautions = list(dict.fromkeys(report.cautions))
    names = [section.stored.params["studies"] for section in (*report.studies, *report.results) if section.stored]
    usual = f"Expression changes: {joined(names[0], 4)}" if names else "Expression changes"
    report.title = usual if title is None else str(title)
    return report


def _usual_symbols(adata: AnnData) -> str | pd.Series | None:
    """Return the column `symbol`, or for IDs that the package knows, their symbols."""
    if "symbol" in adata.var:
        return "symbol"
    if not are_known_ids(adata.var_names):
        return None
    genes = AnnData(var=adata.var.copy())
    pp.annotate(genes)
    return genes.var["symbol"]


def _rests_on(section: Section, key: str) -> bool:
    return section.stored is not None and section.stored.params.get("de_key", section.key) == key


def _with_result(adata: AnnData, method: Method, key: str) -> AnnData:
    """Run a method on the studies under a key, in an AnnData that has them but no values."""
    own = results_only(adata, key)
    getattr(tl, method.name)(own, de_key=key)
    return own


def _stored_methods(adata: AnnData, reported: Mapping[str, Method]) -> list[tuple[str, str]]:
    """List the keys with the methods that made them, in the order of the report, and each method's usual key first."""
    names = result_kinds(adata)
    for key in keys_of(adata, "de"):
        with suppress(ValueError):  # its section will say why
            if (stored := existing_set(adata, key)) is not None:
                made_by = {maker(*row).removeprefix("tl.") for row in stored.catalogue[["kind", "retest"]].to_numpy()}
                names[key] = min(made_by) if made_by <= set(reported) else "de"
    ranks = {name: rank for rank, name in enumerate(reported)}
    return sorted(names.items(), key=lambda pair: (ranks.get(pair[1], len(ranks)), pair[0] != pair[1], pair[0]))


def _result(
    report: Report, method: Method, stored: Stored, first_table: pd.DataFrame, check: Chapter | None = None
) -> Section:
    """Tell a result by its method's chapter, or by the chapter of its `check`."""
    chapter, values = check or method.chapter, dict(stored.params)
    section = Section(stored.key, chapter.title, joined(values["studies"]), stored=stored, chapter=chapter)
    section.legend = method.legend.get(method.name, {})
    if stored.key not in (method.name, "de"):
        section.subject += f" (stored as “{stored.key}”)"
    listed = first_table if chapter.parts is None else chapter.parts(stored)
    parts = list(_parts(first_table, chapter.by, listed))
    found = [chapter.find(stored, part.rows) for part in parts]
    labelled = len(parts) > 1 or "group" in listed
    # The cell types of a single study are told apart without its name.
    by_group = len({part.where.get("study") for part in parts}) == 1 and all("group" in part.where for part in parts)
    labels = [part.where["group"] if by_group else part.label if labelled else "" for part in parts]
    section.findings = list(zip(labels, found, strict=True))
    section.caveat = filled(chapter.caveat, values)
    if len(parts) > 1:
        section.parts_are = "groups" if by_group or values.get("across") == "groups" else "studies"
        section.caveat += " Each line is an analysis of its own: no error rate covers them all together."
    if chapter.cautions is not None:
        report.cautions += chapter.cautions(stored)
    # If not all parts can be drawn, those with most findings are.
    weights = {part.label: finding.weight for part, finding in zip(parts, found, strict=True)}
    for plot in chapter.plots:
        drawn = sorted(_parts(first_table, plot.by, listed), key=lambda part: -weights.get(part.label, 0))
        section.galleries.append(Gallery(plot, filled(plot.caption, values), drawn))
    for number, table in enumerate(chapter.tables):
        rows = read_rows(table, stored) if number else first_table
        section.sheets.append(sheet_of(table, rows, stored, method.legend, method.name))
    section.method = [filled(sentence, values | {"cite": report.cite}) for sentence in as_list(chapter.method)]
    if method.family == "compares studies":
        section.method.append(_NOISE[values.get("independent")])
    calls = () if check else values.get("calls", [(method.function, values, ())])
    section.calls = [_call(function, arguments, stored.key, names) for function, arguments, names in calls]
    return section


def _studies(report: Report, method: Method, overview: Overview, stored: Stored) -> Section:
    studies = list(stored.read(studies_of).values())
    subject = "" if stored.key == "de" else f"stored as “{stored.key}”"
    section = Section(stored.key, overview.title, subject, stored=stored, legend=LEGEND["samples"])
    section.notes, cautions = decisions(studies)
    report.cautions += cautions + unfitted_groups(stored.adata, studies, stored.params.get("groupby"))
    if overview.meaning is not None:
        section.caveat = overview.meaning(studies)

    listed, samples = read_rows(STUDY_TABLE, stored), read_rows(SAMPLE_TABLE, stored)
    if (imported := listed["kind"] == "table").any():
        listed[["n_samples", "shift"]] = listed[["n_samples", "shift"]].mask(imported, axis=0)
    section.sheets.append(sheet_of(STUDY_TABLE, listed.drop(columns=list(overview.hidden)), stored, LEGEND, "studies"))
    if len(samples):
        plot = overview.sample_plot
        parts = sorted(_parts(samples, plot.by, samples), key=lambda part: part.rows["weight"].min())
        section.galleries.append(Gallery(plot, filled(plot.caption, {}), parts))
        section.sheets.append(sheet_of(SAMPLE_TABLE, samples, stored, LEGEND, "samples"))
    return section


def _parts(table: pd.DataFrame, by: Sequence[str], listed: pd.DataFrame) -> Iterator[Part]:
    """Split a table by those of the columns that it has, into the parts that are `listed`."""
    if not (columns := [column for column in by if column in listed]):
        yield Part({}, table)
        return

    def positions(frame: pd.DataFrame) -> dict[tuple[Any, ...], np.ndarray]:
        codes = frame.groupby(columns, sort=False, dropna=False, observed=True).ngroup().to_numpy()
        parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))[:-1]
        labels = frame.iloc[[part[0] for part in parts]][columns].astype(object).fillna("")
        return dict(zip(labels.itertuples(index=False, name=None), parts, strict=True))

    rows = positions(table)
    for labels in rows if listed is table else positions(listed):
        where = {column: label for column, label in zip(columns, labels, strict=True) if label != ""}
        own = rows.get(labels, np.arange(0))
        # Rows that lie together need no copy.
        is_together = len(own) and own[-1] - own[0] + 1 == len(own)
        yield Part(where, table.iloc[own[0] : own[-1] + 1] if is_together else table.iloc[own])


def _call(function: str, arguments: Mapping[str, Any], key: str, names: Sequence[str]) -> str:
    """Write the stored arguments of a function on a line."""
    plain = {
        name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for name, value in arguments.items()
        if name not in _BOOKKEEPING
    }
    given = [f"{name}={value!r}" for name, value in plain.items() if value is not None and value != []]
    return f"{function}{f' for {joined(names)}' if names else ''}: {', '.join([*given, f'key={key!r}'])}"
