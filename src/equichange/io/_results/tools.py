"""Tell from its columns which tool wrote a table of results."""

from collections.abc import Collection


def tests_cells(tool: str, keys: Collection[str]) -> bool:
    """Whether the tool compares cells with a simple test. pertpy's models write more columns than its tests."""
    is_model = any(key in keys for key in ("sd", "lfcse", "basemean", "logcpm", "f", "contrast"))
    return tool in ("Seurat", "scanpy") or (tool == "pertpy" and not is_model)


def recognise_tool(keys: Collection[str]) -> str:
    """Name the tool that writes these columns. PyDESeq2 writes exactly DESeq2's."""
    signatures = (
        ("equichange", {"logfc", "se", "stat", "df", "pval"}),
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
    )
    return next((tool for tool, names in signatures if names.issubset(keys)), "unknown")
