"""The command's arguments. An option has the name of the parameter that it sets."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import NoReturn

from .. import __version__


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"equichange: error: {message}. See `{self.prog} --help`.\n")


def parser() -> ArgumentParser:
    """Describe the command."""
    root = _Parser(
        prog="equichange",
        description="Find the genes that change the same way, or the opposite way, in different experiments, and "
        "write a report that opens offline.",
    )
    root.add_argument("--version", action="version", version=f"equichange {__version__}")
    commands = root.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, example: str) -> ArgumentParser:
        subparser = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"Example: equichange {name} {example}",
            allow_abbrev=False,
        )
        subparser.add_argument(
            "-o",
            "--output",
            type=Path,
            action="append",
            required=True,
            metavar="FILE",
            help="the report, as .html or .xlsx; give it twice for both",
        )
        subparser.add_argument("--title", help="the heading of the report")
        return subparser

    _add_compare(
        command("compare", "compare result tables of DESeq2, edgeR, limma and others", "a.csv b.csv -o r.html")
    )
    _add_run(
        command(
            "run",
            "fit each study's samples, and compare the studies",
            "counts.tsv --samples sheet.csv --condition treatment --case drug --control DMSO --study line -o r.html",
        )
    )
    report = command("report", "report the results that an h5ad file holds", "results.h5ad -o r.xlsx")
    report.add_argument("inputs", type=Path, nargs=1, metavar="H5AD", help="an AnnData with results")
    report.add_argument("--gene-symbols", metavar="COLUMN", help="the column of var with the gene names to show")
    return root


def _add_compare(command: ArgumentParser) -> None:
    command.add_argument("inputs", type=Path, nargs="+", metavar="TABLE", help="a table of all tested genes per study")
    add = command.add_argument_group("tables").add_argument
    add("--names", nargs="+", metavar="NAME", help="a name for each study (default: those of the files)")
    add("--gene", metavar="COLUMN", help="the column that names the genes")
    add("--columns", type=_pair, nargs="+", metavar="OURS=THEIRS", help="unrecognised columns, such as log_fc=beta")
    add("--sheet", help="the sheet to read from each workbook")
    add("--group", metavar="LABEL", help="the comparison to read, where a table holds several")
    add("--groupby", metavar="COLUMN", help="a column of cell types, each of which is compared separately")
    add("--species", type=_pair, nargs="+", metavar="NAME=SPECIES", help="the studies of mouse or rat among human ones")
    add("--duplicates", choices=["max_mean", "drop"], help="what to do with genes of the same name")
    add("--complete", action="store_true", help="take tables as whole that look filtered")
    add("--allow-cells", action="store_true", help="take tables that tested cells as replicates, as Seurat's do")
    _add_comparison(command)


def _add_run(command: ArgumentParser) -> None:
    command.add_argument(
        "inputs", type=Path, nargs="+", metavar="MATRIX", help="genes in rows, a file per sample, or an h5ad file"
    )
    add = command.add_argument_group("design").add_argument
    add("--samples", type=Path, metavar="SHEET", help="the sample sheet; an h5ad file or a GEO matrix needs none")
    add("--condition", required=True, metavar="COLUMN", help="the column with the labels, or with numbers for a slope")
    add("--case", nargs="+", metavar="LABEL", help="the cases; several make a study each (default: all other labels)")
    add("--control", nargs="+", metavar="LABEL", help="the controls; several are pooled (default: all but the cases)")
    add("--study", metavar="COLUMN", help="the column with one study per label")
    add("--block", metavar="COLUMN", help="the column that pairs samples, such as the subject or the batch")
    add(
        "--donor",
        metavar="COLUMN",
        help="the column that names the individual (default: that of --pseudobulk, or the block)",
    )
    add("--covariates", nargs="+", action="extend", default=[], metavar="COLUMN", help="columns to adjust for")
    add("--groupby", metavar="COLUMN", help="a column of cell types, within each of which all is repeated")
    add("--exclude", nargs="+", action="extend", default=[], metavar="SAMPLE", help="to leave out; or COLUMN=LABEL")
    add = command.add_argument_group("data").add_argument
    add("--pseudobulk", metavar="COLUMN", help="for single cells: the column of donors or samples to sum them by")
    add("--min-cells", type=int, default=10, metavar="N", help="the fewest cells of such a sum (default: 10)")
    add("--gene", metavar="COLUMN", help="the column that names the genes")
    add("--gene-symbols", metavar="COLUMN", help="the column with the gene names to show, and to match in gene sets")
    add("--duplicates", choices=["sum", "max_mean", "drop"], help="what to do with genes of the same name")
    add("--values", metavar="NAME", help="the quantity to read where a sample has several, such as STAR's reverse")
    add("--sheet", help="the sheet to read, if the matrix is a workbook")
    add("--layer", help="the layer of an h5ad file to use instead of X")
    add(
        "--scale",
        default="auto",
        choices=["auto", "counts", "linear", "log"],
        help="what the values are (default: auto)",
    )
    add("--log-base", type=_base, metavar="BASE", help="the base of log values, such as 2, 10 or e")
    add("--method", default="auto", choices=["auto", "limma", "limma-trend", "voom"], help="the model (default: auto)")
    add(
        "--normalize",
        default="auto",
        choices=["auto", "tmm", "total", "none"],
        help="the normalisation (default: auto)",
    )
    add("--min-count", type=float, default=10, metavar="N", help="the expression filter's threshold (default: 10)")
    _add_comparison(command)


def _add_comparison(command: ArgumentParser) -> None:
    add = command.add_argument_group("comparison").add_argument
    add("--alpha", type=float, default=0.05, metavar="RATE", help="the false discovery rate (default: 0.05)")
    add("--margin", type=float, metavar="LOG2", help="for two studies: also test for equal changes within this margin")
    add("--min-studies", type=int, metavar="N", help="in how many studies a change must replicate (default: 2)")
    add("--gene-sets", type=Path, metavar="GMT", help="gene sets to test")


def _base(text: str) -> float:
    try:
        return math.e if text == "e" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} must be a number or e") from None


def _pair(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign:
        raise ArgumentTypeError(f"{text!r} must be two names joined by '='")
    return name, value
