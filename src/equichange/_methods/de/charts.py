"""What the report's page draws of studies and their samples."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._plots.charts import N_LABELLED, fold_change_label, studies_of
from ..._plots.palette import CALL_COLORS, DIRECTION_COLORS, label_palette
from ..._runner.chapter import GeneView, Part, Stored
from ..._runner.charts import Axis, Colors, Rows, SampleChart, Scatter
from ..._store.records import Study
from .get import condition_colors
from .samples import sample_components
from .values import StudySamples, series_variable, with_designs

_MAX_LABELS, _MAX_LINES = 24, 80


def study_of(stored: Stored, part: Part) -> Study:
    """Return the study that a part is about."""
    return stored.read(studies_of)[part.where["study"], part.where.get("group")]


def volcano(stored: Stored, part: Part) -> Scatter:
    """Put each gene's p-value against its fold change."""
    study = study_of(stored, part)
    if not study.table.count("log_fc"):
        raise ValueError("A volcano plot needs `log_fc`, which the study lacks.")
    return Scatter(
        Axis("log_fc", fold_change_label([study])),
        Axis("pval", "−log10 p", "p"),
        "gene",
        colors=Colors("call", DIRECTION_COLORS, counted=True),
        shown=["padj"],
        from_zero=True,
        n_labelled=N_LABELLED,
    )


def components(stored: Stored, part: Part) -> Scatter:
    """Place a study's samples by their first two principal components."""
    study = study_of(stored, part)
    table = sample_components(study)
    if "dose" in study.samples or study.kind == "slope":
        assert study.fit is not None
        table["label"] = table["label"].astype(float)
        colors = Colors("label", title=f"{study.fit.condition or study.contrast.case}:")
    else:
        colors = Colors("label", label_palette(table["label"], study.contrast.control, stored.read(_user_colors)))
    x, y = (Axis(axis, f"PC{at + 1} ({table.attrs['shares'][at]:.0%})") for at, axis in enumerate("xy"))
    table["is_bad"] = table["weight"] < 1
    return Scatter(x, y, "sample", table, colors, shown=["label", "weight"], ringed="is_bad")


def _user_colors(adata: AnnData, *, key: str) -> dict[str, str]:
    return condition_colors(adata, key)


def _estimates(stored: Stored) -> Rows:
    label = fold_change_label(stored.read(studies_of).values())
    colors = Colors("call", DIRECTION_COLORS | {"none": "#888888", "pooled": CALL_COLORS["equivalent"]})
    return Rows(Axis("log_fc", label), "study", colors=colors, shown=["pval", "padj"], reference=0)


def _samples(stored: Stored) -> Iterator[SampleChart]:
    """Draw series along their numbers, a chart per group. Other studies share charts, with a line per label."""
    studies = [study for study in stored.read(studies_of).values() if study.has_samples]
    if not studies:
        return
    readers = [StudySamples(study) for study in studies]
    tables = [
        one.table.assign(group=one.study.group or "", fit=id(one.study.fit), reader=at, place=range(len(one.table)))
        for at, one in enumerate(readers)
    ]
    table = with_designs(pd.concat(tables, ignore_index=True), studies)
    y = Axis("value", f"log2 {'ratio' if (table['kind'] == 'ratio').all() else 'expression'}")
    if (variable := series_variable(table, studies)) is not None:
        for group, rows in table.drop_duplicates(["group", "series", "sample"]).groupby("group", sort=False):
            rows = rows.assign(series=rows["series"].replace("", "samples"))
            colors = Colors("series", label_palette(rows["series"], None, {}))
            chart = Scatter(
                Axis("number", variable),
                y,
                "sample",
                rows,
                colors,
                series="series",
                trend="means" if (rows["kind"] == "groups").all() else "straight",
            )
            yield SampleChart(group, chart, partial(_values, readers, rows))
        return
    table = _in_lines(table)
    palette = label_palette(table["label"], table["control"].iloc[0], stored.read(_user_colors))
    sizes = table.groupby("whose", sort=False)["line"].nunique()
    charts = table.groupby(table["whose"].map((sizes.cumsum() - 1) // _MAX_LINES))
    for _, rows in charts:
        label = " to ".join(dict.fromkeys(rows["whose"].iloc[[0, -1]])) if len(charts) > 1 else ""
        lines = Rows(y, "line", rows, colors=Colors("label", palette), name="sample", link="pair", block="whose")
        yield SampleChart(label, lines, partial(_values, readers, rows))


def _in_lines(table: pd.DataFrame) -> pd.DataFrame:
    """Give each label a line, the control first. The studies of one fit show the samples that they share once."""
    alone = table.groupby(["fit", "series"], sort=False)["study"].transform("nunique") == 1
    whose = table["series"]
    if table["study"].nunique() > 1:
        # Several fits of the same level, or of none, are told apart by their first study.
        is_clear = table.groupby(["group", "series"])["fit"].transform("nunique") == 1
        first = table.groupby(["fit", "series"], sort=False)["study"].transform("first")
        whose = whose.where(is_clear & ~alone, first)
    whose = (table["group"] + ", " + whose).str.strip(", ")
    table = table.assign(whose=whose, block_order=pd.factorize(whose)[0]).drop_duplicates(["whose", "sample"])
    label = table["label"].where(table.groupby("whose")["label"].transform("nunique") <= _MAX_LABELS, "all samples")
    is_paired = table.groupby(["whose", "block"])["label"].transform("nunique") == 2
    table = table.assign(
        label=label,
        line=(table["whose"] + ": ").where(table["whose"] != "", "") + label,
        pair=(table["whose"] + " " + table["block"].astype(str)).where(
            is_paired & (table.groupby("whose")["block"].transform("nunique") > 1), ""
        ),
        is_case=table["label"] != table["control"],
    )
    return table.sort_values(["block_order", "is_case", "number", "label_rank"], kind="stable")


def _values(readers: Sequence[StudySamples], rows: pd.DataFrame, genes: np.ndarray) -> np.ndarray:
    values = np.empty((len(genes), len(rows)), np.float32)
    for reader, columns in rows.groupby("reader").indices.items():
        values[:, columns] = readers[reader].values(genes)[:, rows["place"].to_numpy()[columns]]
    return values


GENE_VIEW = GeneView(
    _estimates,
    "Each estimate has its 95% interval. A call needs an adjusted p-value below 0.05.",
    _samples,
    """Each point is a sample, normalised but not adjusted for blocks or covariates. Bars are means, thin lines join
    the two samples of a pair, and a course is drawn through its means or as a straight line.""",
)
