"""Gather the tables, figures and gene views of the page, and share its room among them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from .._plots.palette import UP_DOWN_RAMP
from .content import Report, Section
from .figures import Figure, figure_of, packed_chart
from .gene_views import Samples, ShownStudies
from .packing import size_of
from .page_tables import MAX_ROWS, PageTable
from .tables import read_rows, sheet_of

# The genes' estimates come first, and may take this share of the room.
_ESTIMATES_SHARE = 0.65
# Of the rest, a set of samples may take as much as so many tables.
_SAMPLES_WEIGHT = 3


class Contents:
    """What the page's scripts show. They refer to tables and figures by their numbers."""

    def __init__(self, report: Report, room: int) -> None:
        self.tables: list[PageTable] = []
        self.figures: list[Figure] = []
        self._numbers: dict[int, tuple[range, range]] = {}
        self._sections = [(own, own.stored) for own in (*report.results, *report.studies) if own.stored is not None]
        self._sets = [
            ShownStudies(section, stored, section.chapter.gene_view)
            for section, stored in self._sections
            if section.chapter is not None and section.chapter.gene_view is not None
        ]
        self._estimates: dict[str, int] = {}
        for section, _ in self._sections:
            self._add(section)
        self._calls = [studies.calls() for studies in self._sets]
        self._views = self._fitted(room - size_of([self._calls, [figure.parts for figure in self.figures]]))

    def tables_of(self, section: Section) -> range:
        """Return the numbers of a section's tables."""
        return self._numbers[id(section)][0]

    def figures_of(self, section: Section) -> range:
        """Return the numbers of a section's figures."""
        return self._numbers[id(section)][1]

    def packed(self) -> dict[str, Any]:
        """Return all of it, as `data.js` expects it."""
        genes: dict[str, list[str]] = {"ids": []}
        for _, stored in self._sections[:1]:
            genes["ids"] = stored.adata.var_names.astype(str).tolist()
            if stored.gene_symbols is not None:
                genes["symbols"] = stored.symbols.astype(str).tolist()
        return {
            "genes": genes,
            "tables": [table.packed for table in self.tables],
            "figures": [{"name": figure.name, "parts": figure.parts} for figure in self.figures],
            "calls": self._calls,
            "views": self._views,
            "ramp": UP_DOWN_RAMP,
        }

    def _add(self, section: Section) -> None:
        stored, chapter = section.stored, section.chapter
        assert stored is not None
        first_table, first_figure, sheets = len(self.tables), len(self.figures), list(section.sheets)
        keys = [studies.stored.key for studies in self._sets]
        own = next((studies for studies in self._sets if studies.section is section), None)
        source = stored.key if own else stored.params.get("de_key", stored.key)
        calls = keys.index(source) if source in keys else None
        if own is not None and chapter is not None and (table := chapter.estimates) is not None:
            sheets.append(sheet_of(table, read_rows(table, stored), stored, {"": section.legend}, ""))
        drawn = len(sheets) - 1 if len(sheets) > len(section.sheets) else 0
        if own is not None:
            self._estimates[stored.key] = first_table + drawn
            sheets = [own.with_intervals(sheet) for sheet in sheets]
        for at, sheet in enumerate(sheets):
            title = f"{section.title}: {sheet.title.lower()}" if at else section.title
            n_rows = max(len(sheet.rows), int((own.states > 0).sum()) if own and at == drawn else 0)
            self.tables.append(
                PageTable(sheet, title, stored.adata.var_names, n_rows, calls if "gene" in sheet.rows else None)
            )
        self.figures += [figure_of(gallery, section, stored, first_table + drawn) for gallery in section.galleries]
        self._numbers[id(section)] = range(first_table, len(self.tables)), range(first_figure, len(self.figures))

    def _fitted(self, room: float) -> list[dict[str, Any]]:
        """Pack the tables and samples, and return the gene views."""
        estimates = [self.tables[number] for number in self._estimates.values()]
        room -= _share([_claim(table) for table in estimates], _ESTIMATES_SHARE * room)
        self._borrow_fold_changes()
        claims = [_claim(table) for table in self.tables if not table.packed]
        views = []
        for studies, table in zip(self._sets, estimates, strict=True):
            views.append(view := self._view(studies))
            if any(study.has_samples for study in studies.studies):
                samples = Samples(studies, _ranked_genes(table))
                claims.append(
                    (samples.gene_bytes * len(samples.ranked), _SAMPLES_WEIGHT, partial(_fill, view, samples))
                )
        room -= _share(claims, room)
        cut = [table for table in estimates if table.length < min(len(table.sheet.rows), MAX_ROWS)]
        for table in cut:  # what the others have left
            table.grow(room / len(cut))
        return views

    def _borrow_fold_changes(self) -> None:
        """Let the results read the studies' own fold changes from the table of estimates, if that is whole."""
        for section, stored in self._sections:
            number = self._estimates.get(stored.params.get("de_key", ""))
            if number is None or section.chapter is None:
                continue
            lender = self.tables[number]
            if lender.length < lender.n_rows or "group" in lender.sheet.rows or "log_fc" not in lender.sheet.rows:
                continue
            for declared, at in zip(section.chapter.tables, self.tables_of(section), strict=False):
                if declared.with_studies:
                    self.tables[at].borrowed = {
                        f"log_fc_{study}": {"table": number, "where": {"study": study}}
                        for study in stored.params["studies"]
                    }

    def _view(self, studies: ShownStudies) -> dict[str, Any]:
        stored, view = studies.stored, studies.view
        chart = packed_chart(view.estimates(stored), stored.adata.var_names, {})
        is_usual = stored.key in ("de", stored.params.get("kind")) or len(self._sets) == 1
        return {
            "title": studies.section.title + ("" if is_usual else f" (stored as “{stored.key}”)"),
            "chart": chart | {"table": self._estimates[stored.key]},
            "caption": " ".join(view.caption.split()),
            "pooled": list(self._pooled(stored.key)),
            "samples": [],
            "samples_caption": " ".join(view.samples_caption.split()),
        }

    def _pooled(self, key: str) -> Iterator[dict[str, Any]]:
        for section, stored in self._sections:
            pooled = section.chapter and section.chapter.pooled and section.chapter.pooled(stored)
            if pooled and stored.params.get("de_key") == key:
                column, label = pooled
                yield {"table": self.tables_of(section)[0], "column": column, "label": label}


# The bytes that something wants, its weight, and a function that fits it into some room and returns its size.
_Claim = tuple[float, float, Callable[[float], int]]


def _claim(table: PageTable) -> _Claim:
    table.pack(len(table.sheet.rows))
    return size_of(table.packed), 1, table.fit


def _share(claims: Sequence[_Claim], room: float) -> int:
    """Meet the small claims whole, and give the others equal shares of the rest. Return the bytes used."""
    used, weights = 0, sum(weight for _, weight, _ in claims)
    for _, weight, fit in sorted(claims, key=lambda claim: claim[0] / claim[1]):
        used += fit(max(room - used, 0) * weight / weights)
        weights -= weight
    return used


def _ranked_genes(table: PageTable) -> pd.Index:
    rows = table.sheet.rows
    return pd.Index(rows["gene"].iloc[table.turns].unique() if "gene" in rows else [])


def _fill(view: dict[str, Any], samples: Samples, room: float) -> int:
    view["samples"] = samples.packed(room)
    view |= {"samples_problem": samples.problem, "has_all_samples": room >= samples.gene_bytes * len(samples.ranked)}
    return size_of(view["samples"])
