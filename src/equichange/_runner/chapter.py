"""How a method describes its result to the report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd
from anndata import AnnData

from .._store.records import Study
from .charts import Chart, Rows, SampleChart
from .words import joined

_N_NAMED, _N_EXAMPLES = 5, 3
_T = TypeVar("_T")


@dataclass(frozen=True)
class Stored:
    """One stored result."""

    adata: AnnData
    key: str
    params: Mapping[str, Any]
    """Its arguments, with the names of its `studies`."""
    gene_symbols: str | pd.Series | None
    symbols: pd.Series
    """What to call each of the `var_names`."""
    already_read: dict[object, Any] = field(default_factory=dict, repr=False)
    """What getters have returned. The results of one AnnData share it."""

    def read(self, getter: Callable[..., _T], key: str | None = None) -> _T:
        """Call a getter on this result, or on another key, once for all tables and charts."""
        call = getter, key or self.key
        if call not in self.already_read:
            self.already_read[call] = getter(self.adata, key=key or self.key)
        return self.already_read[call]

    def top(self, rows: pd.DataFrame, lead: str = "Strongest evidence") -> str:
        """Name the first genes of a table in a sentence, if it has any."""
        names = self.symbols.loc[rows["gene"].head(_N_NAMED)]
        return f"{lead}: {joined(names)}." if len(names) else ""

    def examples(self, rows: pd.DataFrame, remarks: Iterable[str] = ()) -> str:
        """Write "such as a, b and c" of a table's first genes, or "namely a" if they are all. Each may get a remark."""
        names = self.symbols.loc[rows["gene"].head(_N_EXAMPLES)]
        shown = [f"{name} ({remark})" for name, remark in zip(names, remarks, strict=False)] or names
        return f"{'such as' if len(rows) > _N_EXAMPLES else 'namely'} {joined(shown)}"


@dataclass(frozen=True)
class Finding:
    """What one part of a result shows."""

    headline: str
    detail: str = ""
    weight: float = 0
    """How much was found. Of many parts, those with most come first."""


@dataclass(frozen=True)
class ResultTable:
    """A table of a result. A long one has its most important rows first within each study and group."""

    title: str
    read: Callable[..., pd.DataFrame]
    """A getter. One whose first parameter is `stored` gets that instead of the AnnData and the key."""
    suffix: str = ""
    """Follows the key in the name of its sheet."""
    first: Sequence[str] = ()
    """The columns that follow the labels, and are seen without scrolling."""
    of_pair: Sequence[str] = ()
    """The statistics whose columns end in `_a` and `_b`, for which the two studies' names are put."""
    with_studies: bool = False
    """Whether to add each study's own fold change to every gene."""


@dataclass(frozen=True)
class Part:
    """The rows of a table that belong to one study or group."""

    where: dict[str, str]
    rows: pd.DataFrame

    @property
    def label(self) -> str:
        return ", ".join(self.where.values())

    def among(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of another table that belong to the same study and group."""
        for column, label in self.where.items():
            table = table[table[column] == label] if column in table else table
        return table


@dataclass(frozen=True)
class Plot:
    """The figures of a result: one for each value of the columns `by` in its first table."""

    chart: Callable[[Stored, Part], Chart | Mapping[str, Chart]]
    """Returns a part's chart, or several by their names. A `ValueError` says why there is none."""
    caption: str
    by: Sequence[str] = ("group",)


@dataclass(frozen=True)
class GeneView:
    """What the page shows of any one gene in some studies."""

    estimates: Callable[[Stored], Rows]
    """Its line for each study, from the chapter's `estimates` or first table."""
    caption: str
    samples: Callable[[Stored], Iterable[SampleChart]]
    samples_caption: str


@dataclass(frozen=True)
class Overview:
    """How the report lists some studies and their samples."""

    title: str
    sample_plot: Plot
    hidden: Sequence[str] = ()
    """The columns of `get.studies` that mean nothing here."""
    meaning: Callable[[Sequence[Study]], str] | None = None
    """Says what a change is in these studies."""


@dataclass(frozen=True)
class Chapter:
    """What the report says of a method. Its texts are Jinja templates, which see the stored arguments."""

    title: str
    tables: Sequence[ResultTable]
    find: Callable[[Stored, pd.DataFrame], Finding]
    """Sums up the rows of the first table that share the columns `by`."""
    caveat: str
    """What the findings do and do not mean."""
    method: str | Sequence[str]
    """Cites by `{{ cite("name") }}`, from any legend. Of several sentences, the paragraph has each only once."""
    plots: Sequence[Plot] = ()
    by: Sequence[str] = ("group",)
    params: Callable[[AnnData, str], Mapping[str, Any]] | None = None
    """Reads the arguments, where they are not those of a comparison."""
    cautions: Callable[[Stored], list[str]] | None = None
    """Says what readers must know before any finding."""
    parts: Callable[[Stored], pd.DataFrame] | None = None
    """Lists the values of `by`, where a part may have no rows."""
    overview: Overview | None = None
    """For a method that makes studies."""
    opens_with: Sequence[str] = ()
    """The methods whose results lead a report of these studies. One that is not stored is run for the report."""
    check: "Chapter | None" = None
    """A chapter on whether to trust the result, which comes before it."""
    gene_view: GeneView | None = None
    """For a method that makes studies."""
    estimates: ResultTable | None = None
    """The genes' estimates in each study, for charts and the gene view, where the first table has only the calls."""
    pooled: Callable[[Stored], tuple[str, str] | None] | None = None
    """Gives the first table's column with a gene's pooled log2 fold change, and its label, for the gene view."""
    claim: str = ""
    """Ends the sentence "2 gene sets go up", for sets that are tested on its result."""
