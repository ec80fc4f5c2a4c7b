"""Tell from its columns which tool wrote a table of results."""

from collections.abc import Collection

from .._table.raw import RawTable
from .._table.values import to_labels

# In a pooled screen the cells were randomised, so they are true replicates.
SCREEN_TOOLS = ("sceptre",)
_CELL_TOOLS = ("Seurat", "scanpy", "presto", "MAST", "scran", "Monocle", "diffxpy", *SCREEN_TOOLS)


def tests_cells(tool: str, table: RawTable) -> bool:
    """Whether the tool takes cells as the replicates of these rows."""
    if tool == "Libra":
        families = to_labels(table.cells[table.keys.index("defamily")])
        return not set(families) <= {"pseudobulk", "mixedmodel", ""}
    if tool == "pertpy":  # its models write more columns than its simple tests
        return {"sd", "lfcse", "basemean", "logcpm", "f", "contrast"}.isdisjoint(table.keys)
    return tool in _CELL_TOOLS


def recognise_tool(keys: Collection[str]) -> str:
    """Name the tool that writes these columns. PyDESeq2 writes exactly DESeq2's."""
    signatures = (
        ("equichange", {"logfc", "se", "stat", "df", "pval"}),
        ("Libra", {"avglogfc", "defamily"}),
        ("Seurat", {"avglog2fc"}),
        ("Seurat", {"avglogfc"}),
        ("Seurat", {"pval", "pct1", "pct2"}),
        ("scanpy", {"pvals", "logfoldchanges"}),
        ("scanpy", {"pvals", "pvalsadj"}),
        ("scanpy", {"names", "scores"}),
        ("pertpy", {"variable", "pvalue"}),
        ("pertpy", {"logfc", "pvalue", "adjpvalue", "contrast"}),
        ("DESeq2", {"log2foldchange", "basemean"}),
        ("DESeq2", {"log2foldchange", "lfcse"}),
        ("sleuth", {"b", "seb"}),
        ("MSstats", {"protein", "label", "log2fc", "se"}),
        ("Cuffdiff", {"testid", "status", "log2foldchange"}),
        ("Perseus", {"difference", "logpvalue"}),
        ("edgeR", {"logcpm"}),
        ("limma", {"aveexpr"}),
        ("GEO2R", {"id", "adjpval", "pvalue"}),
        ("limma", {"logfc", "t", "adjpval"}),
        # Last, since people add such columns to the tables of pseudobulks.
        ("presto", {"auc", "avgexpr"}),
        ("presto", {"pctin", "pctout"}),
        ("Seurat", {"pct1", "pct2"}),
        ("scanpy", {"pctnzgroup"}),
        ("sceptre", {"responseid", "grnatarget"}),
        ("sceptre", {"responseid", "grnagroup"}),
        ("sceptre", {"responseid", "passqc"}),
        ("sceptre", {"nnonzerotrt"}),
        ("MAST", {"primerid"}),
        ("scran", {"summarylogfc"}),
        ("Monocle", {"numcellsexpressed"}),
        ("diffxpy", {"zeromean", "log2fc"}),
    )
    return next((tool for tool, names in signatures if names.issubset(keys)), "unknown")
