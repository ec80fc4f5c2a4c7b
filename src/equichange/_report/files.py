"""Write reports, so that a failure leaves an existing file as it was."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from anndata import AnnData
from python_calamine import CalamineError, CalamineWorkbook

from .._public import public
from ..io._table.source import MAX_BYTES
from ..io._table.workbook_size import check_workbook_size
from .content import Report, collect
from .html import write_page
from .workbook import write_workbook

_WRITERS = {".html": write_page, ".htm": write_page, ".xlsx": write_workbook}
# The line below the title of every report.
_WRITTEN = r"Written on [\d-]+ by equichange "
_TOP_BYTES = 2**18


@public
def report(
    adata: AnnData, path: str | os.PathLike[str], *, title: str | None = None, gene_symbols: str | None = None
) -> None:
    """Write every stored result to one file, for a colleague without Python.

    The web page opens offline. It has the findings in plain words, the studies with their sample checks, each result's
    figures and tables, and the methods. The workbook has a sheet per table, at full precision, and a legend. A result
    that is out of date is named as such, without its numbers.

    Parameters
    ----------
    adata
        With results under any keys. It is not changed.
    path
        A file name that ends in `.html` or `.xlsx`. Only an earlier report is replaced, once the new one is whole.
    title
        The heading. Default: the names of the studies.
    gene_symbols
        The column of `var` with the gene names to show. Tables keep `var_names` beside them. Default: `"symbol"` if
        there is such a column, or else for IDs the symbols that :func:`equichange.pp.annotate` would add.

    Examples
    --------
    >>> import equichange as ec
    >>> import pathlib, tempfile
    >>> adata = ec.datasets.simulate_eci(n_genes=200)
    >>> ec.tl.de(adata, "group", case="case", control="control", study="study")
    >>> ec.tl.eci(adata)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ec.report(adata, pathlib.Path(folder, "results.xlsx"), title="Two simulated studies")
    """
    paths = [checked_path(path)]
    write(collect(adata, title, gene_symbols), paths)


def checked_path(path: str | os.PathLike[str]) -> Path:
    """Refuse a place where no report can go, before any work is done."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`path` must be a file name that ends in .html or .xlsx, not {type(path).__name__}.")
    path = Path(path).expanduser()
    if path.suffix.lower() not in _WRITERS:
        raise ValueError(f"The name of a report must end in .html or .xlsx; got {path.name!r}.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} for the report. Make it first.")
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder. Give the report another name.")
    if path.exists() and path.stat().st_size and not _is_report(path):
        raise FileExistsError(
            f"{str(path)!r} exists, and is not a report as equichange wrote it. Give the report another name, or "
            "delete that file."
        )
    return path


def _is_report(path: Path) -> bool:
    if _WRITERS[path.suffix.lower()] is write_page:
        with path.open("rb") as file:
            return re.search(rf'</h1>\s*<p class="note">{_WRITTEN}'.encode(), file.read(_TOP_BYTES)) is not None
    try:
        # A report's tables may be large, but they are not opened here.
        check_workbook_size(path.read_bytes(), 8 * MAX_BYTES)
        with CalamineWorkbook.from_path(path) as book:
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in ("Summary", "Legend"))
            top, legend = (sheet.to_python() for sheet in sheets)
            names = set(book.sheet_names)
    except (CalamineError, ValueError):
        return False
    # A sheet that the legend lacks is somebody's own work.
    is_as_written = names <= {"Summary", "Legend", *(row[0] for row in legend)}
    return is_as_written and any(re.match(_WRITTEN, str(cell)) for row in top[:2] for cell in row)


def write(content: Report, paths: Sequence[Path]) -> None:
    """Write all files beside their places, and only then move them there."""
    with ExitStack() as stack:
        drafts = {}
        for path in paths:
            target = path.resolve()
            drafts[target] = Path(stack.enter_context(TemporaryDirectory(prefix=".", dir=target.parent)), "draft")
            _WRITERS[path.suffix.lower()](content, drafts[target])
        for target, draft in drafts.items():
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
