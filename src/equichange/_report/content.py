"""Gather what a report says, whatever its format."""

import platform
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks.arguments import check_anndata
from .._checks.labels import as_list, gene_symbols_of
from .._checks.messages import logger
from .._methods.de.report import SAMPLE_PLOT
from .._methods.dose import report as doses
from .._methods.similarity import report as many
from .._runner.section import Finding, Kind, Plot, Stored
from .._runner.words import filled, joined
from .._store.slots import kind_of
from .._store.studies import existing_set, read_studies
from . import studies
from .kinds import KINDS
from .tables import Sheet, read_rows, sheet_of

_NOT_RESULTS = (None, "combine", "pseudobulk")
_OF_STUDIES = ("de", "dose_response", "benchmark_dose")
_BOOKKEEPING = ("kind", "format_version", "parts", "varm", "categories", "de_kind", "origin_fingerprint")
_LIBRARIES = ("anndata", "numpy", "scipy", "pandas")
_REFERENCES = tomllib.loads(files(__package__).joinpath("references.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Part:
    """The rows of a table that belong to one study or group."""

    where: dict[str, str]
    rows: pd.DataFrame

    @property
    def label(self) -> str:
        return ", ".join(self.where.values())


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
        ordered = sorted(self.results, key=lambda own: own.stored is None or "calls" not in own.stored.params)
        return " ".join(
            [*dict.fromkeys(sentence for own in ordered for sentence in own.method if sentence), self.software]
        )

    def cite(self, *names: str) -> str:
        """Return the citation of some papers, and note them for the list of references."""
        self.references |= {name: _REFERENCES[name]["full"] for name in names}
        return f"({'; '.join(_REFERENCES[name]['short'] for name in names)})"


def collect(adata: AnnData, title: str | None, gene_symbols: str | None) -> Report:
    """Read every stored result."""
    check_anndata(adata)
    if not adata.var_names.is_unique:
        raise ValueError("Gene names are not unique. Call `adata.var_names_make_unique()`.")
    symbols, report = gene_symbols_of(adata.var, gene_symbols), Report("")

    def read(key: str, kind: Kind) -> tuple[Stored, pd.DataFrame]:
        stored = Stored(adata, key, kind.read_params(adata, key), gene_symbols, symbols)
        return stored, read_rows(kind.tables[0], stored)

    for key, name in stored_kinds(adata):
        if name not in KINDS:
            problem = f"This version of equichange does not know results of the kind {name!r}. Upgrade it."
            report.results.append(Section(key, key, problem=problem))
            continue
        try:
            stored, first_table = read(key, KINDS[name])
        except ValueError as error:
            problem = str(error).replace("`", "")
            report.results.append(Section(key, KINDS[name].title, f"stored as “{key}”", problem))
            continue
        if name in _OF_STUDIES:
            report.studies.append(_studies(report, name, stored))
        if name == "de":
            # It is no stored result, so nothing is missing where the studies do not allow it.
            with suppress(ValueError):
                report.results.append(_result(report, name, many.SIMILARITY, *read(key, many.SIMILARITY)))
        report.results.append(_result(report, name, KINDS[name], stored, first_table))
    if not report.results:
        raise ValueError("There is no result to report. Run `tl.de` and a comparison such as `tl.eci` first.")
    for section in report.results:
        if section.problem:
            logger.warning("The report cannot show %r, and says so. %s", section.key, section.problem)
    report.cautions = list(dict.fromkeys(report.cautions))
    names = [own.stored.params["studies"] for own in (*report.studies, *report.results) if own.stored]
    report.title = f"Expression changes: {joined(names[0], 4)}" if names else "Expression changes"
    if title is not None:
        report.title = str(title)
    return report


def stored_kinds(adata: AnnData) -> list[tuple[str, str]]:
    """List the keys with their kinds, in the order of `KINDS`, and each kind's usual key first."""
    kinds = {key: str(kind) for key in adata.uns if (kind := kind_of(adata, key)) not in _NOT_RESULTS}
    for key in [key for key, kind in kinds.items() if kind == "de"]:
        try:
            stored = existing_set(adata, key)
        except ValueError:  # its section will say why
            continue
        if stored is not None and stored.catalogue["retest"].all():
            kinds[key] = "sam" if (stored.catalogue["retest"] == "sam").all() else "rbm"
    ranks = {name: rank for rank, name in enumerate(KINDS)}
    return sorted(kinds.items(), key=lambda pair: (ranks.get(pair[1], len(ranks)), pair[0] != pair[1], pair[0]))


def _result(report: Report, name: str, kind: Kind, stored: Stored, first_table: pd.DataFrame) -> Section:
    values = dict(stored.params)
    section = Section(stored.key, kind.title, joined(values["studies"]), stored=stored)
    if stored.key != name:
        section.subject += f" (stored as “{stored.key}”)"
    listed = first_table if kind.parts is None else kind.parts(stored)
    parts = list(_parts(first_table, kind.by, listed))
    found = [(part, kind.find(stored, part.rows)) for part in parts]
    labelled = len(parts) > 1 or "group" in listed
    # The cell types of a single study are told apart without its name.
    by_group = len({part.where.get("study") for part in parts}) == 1 and all("group" in part.where for part in parts)
    labels = [part.where["group"] if by_group else part.label if labelled else "" for part in parts]
    section.findings = [(label, finding) for label, (_, finding) in zip(labels, found, strict=True)]
    section.caveat = filled(kind.caveat, values)
    if len(parts) > 1:
        section.parts_are = "groups" if by_group or values.get("across") == "groups" else "studies"
        section.caveat += " Each line is an analysis of its own: no error rate covers them all together."
    if kind.cautions is not None:
        report.cautions += kind.cautions(stored)
    # If not all parts can be drawn, those with most findings are.
    weights = {part.label: finding.weight for part, finding in found}
    for plot in kind.plots:
        drawn = sorted(_parts(first_table, plot.by, listed), key=lambda part: -weights.get(part.label, 0))
        section.galleries.append(Gallery(plot, filled(plot.caption, values), drawn))
    for number, table in enumerate(kind.tables):
        section.sheets.append(sheet_of(table, read_rows(table, stored) if number else first_table, stored, name))
    section.method = [filled(sentence, values | {"cite": report.cite}) for sentence in as_list(kind.method)]
    calls = values.get("calls", [(kind.function, values, ())])
    section.calls = [_call(function, arguments, stored.key, names) for function, arguments, names in calls]
    return section


def _studies(report: Report, name: str, stored: Stored) -> Section:
    title, own = "Studies" if name == "de" else "Dose series", read_studies(stored.adata, stored.key, kind=name)
    section = Section(stored.key, title, "" if stored.key == "de" else f"stored as “{stored.key}”", stored=stored)
    section.notes, cautions = studies.decisions(own)
    report.cautions += cautions + studies.unfitted_groups(stored.adata, own, stored.params.get("groupby"))
    listed, samples = read_rows(studies.STUDY_TABLE, stored), read_rows(studies.SAMPLE_TABLE, stored)
    if name != "de":
        # A series has no two sides.
        listed = listed.drop(columns=["case", "control", "kind"])
    elif (imported := listed["kind"] == "table").any():
        listed[["n_samples", "shift"]] = listed[["n_samples", "shift"]].mask(imported, axis=0)
    section.sheets.append(sheet_of(studies.STUDY_TABLE, listed, stored, "studies"))
    if name == "de":
        section.caveat = studies.meaning_of_change(own)
    if len(samples):
        plot = SAMPLE_PLOT if name == "de" else doses.SAMPLE_PLOT
        parts = sorted(_parts(samples, plot.by, samples), key=lambda part: part.rows["weight"].min())
        section.galleries.append(Gallery(plot, filled(plot.caption, {}), parts))
        section.sheets.append(sheet_of(studies.SAMPLE_TABLE, samples, stored, "samples"))
    return section


def _parts(table: pd.DataFrame, by: Sequence[str], listed: pd.DataFrame) -> Iterator[Part]:
    """Split a table by those of the columns that it has, into the parts that are `listed`."""
    if not (columns := [column for column in by if column in listed]):
        yield Part({}, table)
        return

    def positions(own: pd.DataFrame) -> dict[tuple[Any, ...], np.ndarray]:
        labels = own[columns].astype(object).fillna("").reset_index(drop=True)
        return {key: rows.index.to_numpy() for key, rows in labels.groupby(columns, sort=False)}

    rows = positions(table)
    for labels in rows if listed is table else positions(listed):
        where = {column: label for column, label in zip(columns, labels, strict=True) if label != ""}
        yield Part(where, table.iloc[rows.get(labels, [])])


def _call(function: str, arguments: Mapping[str, Any], key: str, names: Sequence[str]) -> str:
    """Write the stored arguments of a function on a line."""
    plain = {
        name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for name, value in arguments.items()
        if name not in _BOOKKEEPING
    }
    given = [f"{name}={value!r}" for name, value in plain.items() if value is not None and value != []]
    return f"{function}{f' for {joined(names)}' if names else ''}: {', '.join([*given, f'key={key!r}'])}"
