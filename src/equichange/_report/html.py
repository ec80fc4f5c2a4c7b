"""The report as one web page."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from .content import Report
from .packing import Blob, cell_text, is_text
from .page_contents import Contents

# The page is to pass as an attachment. So much of it is usually left for the tables, figures and samples.
MAX_BYTES, DATA_BYTES = 14_500_000, 12_800_000
# So many rows are in the page itself, for viewers that run no scripts.
_FIRST_ROWS = 10
# In the order in which they run.
_SCRIPTS = ["text", "data", "genes", "canvas", "scatter", "rows", "matrix", "saving", "figure", "filters", "table"]
_SCRIPTS += ["gene_view", "search", "main"]
_SAVING_LIBRARIES = {"excel": "write-excel-file.min.js", "pdf": "jspdf.umd.min.js", "svg_to_pdf": "svg2pdf.umd.min.js"}


def write_page(report: Report, path: Path) -> None:
    """Write the page, with its data and scripts inside it."""
    page = _page(report, DATA_BYTES)
    if len(page) > MAX_BYTES:  # as with findings for thousands of perturbations
        page = _page(report, DATA_BYTES - (len(page) - MAX_BYTES))
    path.write_bytes(page)


def _page(report: Report, room: int) -> bytes:
    contents = Contents(report, room)
    blobs: dict[Blob, int] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, Blob):
            return blobs.setdefault(value, len(blobs) + 1)
        return np.asarray(value).tolist()

    libraries = {name: Blob.of_text(_asset(f"vendor/{file}")) for name, file in _SAVING_LIBRARIES.items()}
    listing = json.dumps(contents.packed() | {"libraries": libraries}, default=plain, separators=(",", ":"))
    environment = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": cell_text, "is_text": is_text}
    page = environment.get_template("report.html.j2").render(
        report=report,
        contents=contents,
        blobs=[Blob.of_text(listing), *blobs],
        asset=lambda name: Markup(_asset(name)),
        scripts=_SCRIPTS,
        first_rows=_FIRST_ROWS,
    )
    return page.encode()


def _asset(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text("utf-8")
