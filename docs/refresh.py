"""Run the manual's `>>>` examples, and write their output and figures into the pages.

Usage: python docs/refresh.py [page ...]

The manual's build only compares. A section with `<!-- needs: FOLDER -->` finds the files of that folder of the
external data in its working directory, and stays as it is without them.
"""

import doctest
import io
import logging
import os
import re
import sys
import tempfile
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import matplotlib.pyplot as plt
import pandas as pd

from equichange._runner.registry import methods

DOCS = Path(__file__).resolve().parent
PAGES = [*sorted(DOCS.glob("*.md")), *sorted(DOCS.glob("guides/*.md"))]
EXTERNAL = Path(os.environ.get("EQUICHANGE_DATA", DOCS.parents[1] / "shared")).resolve()
# A block of examples, and the image that follows it.
BLOCK = re.compile(r"(?<=```pycon\n)(?P<code>.*?)(?=```\n(?:\n!\[[^]]*\]\((?P<image>[^)]+)\))?)", re.DOTALL)
NEEDS = re.compile(r"<!-- needs: (\S+) -->")
# Two digits are the same on every processor.
DISPLAY = {
    "display.float_format": lambda number: f"{number:.2g}" if abs(number) < 10 else f"{number:.0f}",
    "display.max_columns": None,
    "display.width": 120,
}


class PrintWarnings(logging.Handler):
    def emit(self, record):
        print(textwrap.fill(record.getMessage(), 100))


def run_block(block, names, folder):
    """Return the examples with what they print now. Their figure is saved if there is a folder for it."""
    transcript = io.StringIO()
    with redirect_stdout(transcript):
        for example in doctest.DocTestParser().get_examples(block["code"]):
            print(">>> " + example.source.rstrip().replace("\n", "\n... "))
            exec(compile(example.source, "<manual>", "single"), names)
    if len(plt.get_fignums()) != bool(block["image"]):
        raise ValueError(f"Each figure needs an image below its block:\n{block['code']}")
    if block["image"] and folder:
        plt.savefig(folder / block["image"], dpi=90, bbox_inches="tight", metadata={"Software": None})
    plt.close("all")
    return re.sub(r" +\n", "\n", transcript.getvalue())


def table_of_methods():
    """Say what works with what, from the methods' declarations."""
    rows = [
        [
            "Method",
            "Studies",
            "A table needs",
            "Shrunken tables",
            "Signature",
            "Gene sets",
            "Shared plots",
        ],
        ["---"] * 7,
    ]
    for method in methods().values():
        needs = method.needs
        if not (needs.columns or needs.samples):
            continue
        fewest, most = needs.min_studies, needs.max_studies
        columns = ", ".join(f"`{name}`" for name in ("log_fc", "se", "pval", "padj") if name in needs.columns)
        shrunken = {False: "yes", True: "no"}.get(needs.unshrunken, f"without `{needs.unshrunken}`")
        has_calls = methods()[method.kind].calls is not None
        rows.append(
            [
                f"`{method.function}`",
                f"{fewest}+" if most is None else str(most) if most == fewest else f"{fewest}–{most}",
                "refused" if needs.samples else columns,
                "no" if needs.samples else shrunken,
                "yes" if has_calls else "no",
                "jointly" if method.set_claim else "per study" if has_calls else "no",
                ", ".join(f"`{name}`" for name in sorted(method.shared_plots)),
            ]
        )
    return "".join(f"|{'|'.join(row)}|\n" for row in rows)


def refreshed(text, figures_in=None):
    """Return a page as it should be."""
    plt.switch_backend("Agg")
    names, sections = {}, []
    logger = logging.getLogger("equichange")
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
        patch.multiple(logger, handlers=[PrintWarnings()], propagate=False),
        patch.object(plt, "show"),
        patch.object(sys, "displayhook", sys.__displayhook__),
        pd.option_context(*(item for option in DISPLAY.items() for item in option)),
    ):
        for section in re.split(r"(?=^## )", text, flags=re.MULTILINE):
            folders = [EXTERNAL / name for name in NEEDS.findall(section)]
            if all(folder.is_dir() for folder in folders):
                for file in (file for folder in folders for file in folder.iterdir()):
                    Path(file.name).symlink_to(file)
                section = BLOCK.sub(lambda block: run_block(block, names, figures_in), section)
            sections.append(section)
    return re.sub(r"(?<=<!-- table: methods -->\n\n)(\|.*\n)*", lambda _: table_of_methods(), "".join(sections))


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(refreshed(page.read_text("utf-8"), page.parent), "utf-8")
