"""The command's arguments. An option has the name of the parameter that it sets, and without it that one's default."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"equichange: error: {message}. See `{self.prog} --help`.\n")


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Return those of the options that the subcommand has and the user gave, as Python's arguments."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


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
        add = subparser.add_argument
        output = "the report, as .html or .xlsx; give it twice for both"
        add("-o", "--output", type=Path, action="append", required=True, metavar="FILE", help=output)
        add("--title", help="the heading of the report")
        add(
            "--n-jobs", type=int, metavar="N", help="threads (default: OMP_NUM_THREADS, NUMBA_NUM_THREADS or all cores)"
        )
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
    _add_screen(
        command(
            "screen",
            "test the perturbations of a pooled screen, from its cells",
            "cells.h5ad --perturbation target --control non-targeting --guide guide --block lane -o r.html",
        )
    )
    _add_dose(
        command(
            "dose",
            "find benchmark doses, and with gene sets the point of departure",
            "counts.tsv --samples sheet.csv --dose concentration --gene-sets sets.gmt -o r.html",
        )
    )
    report = command("report", "report the results that an h5ad file holds", "results.h5ad -o r.xlsx")
    report.add_argument("inputs", type=Path, nargs=1, metavar="H5AD", help="an AnnData with results")
    _add_shared(report, "--gene-symbols")
    return root


def _add_compare(command: ArgumentParser) -> None:
    command.add_argument("inputs", type=Path, nargs="+", metavar="TABLE", help="a table of all tested genes per study")
    tables = command.add_argument_group("tables")
    add = tables.add_argument
    _add_shared(tables, "--names", "--gene")
    add("--columns", type=_pair, nargs="+", metavar="OURS=THEIRS", help="unrecognised columns, such as log_fc=beta")
    add("--sheet", help="the sheet to read from each workbook")
    add("--group", metavar="LABEL", help="the comparison to read, where a table holds several")
    add("--groupby", metavar="COLUMN", help="a column of cell types, each of which is compared separately")
    _add_shared(tables, "--species", "--gene-map")
    add("--duplicates", choices=["max_mean", "drop"], help="what to do with genes of the same name")
    add("--complete", action="store_true", help="take tables as whole that look filtered")
    add("--allow-cells", action="store_true", help="take tables that tested cells as replicates, as Seurat's do")
    _add_comparison(command)


def _add_run(command: ArgumentParser) -> None:
    design = command.add_argument_group("design")
    add = design.add_argument
    _add_shared(design, "--samples")
    add("--condition", metavar="COLUMN", help="the column with the labels, or with numbers for a slope")
    add("--case", nargs="+", metavar="LABEL", help="the cases; several make a study each (default: all other labels)")
    add("--control", nargs="+", metavar="LABEL", help="the controls; several are pooled (default: all but the cases)")
    add(
        "--contrast",
        type=_contrast,
        nargs="+",
        action="extend",
        metavar="NAME=TEXT",
        help="a study each, as arithmetic on the labels of --condition, such as 'both=(A + B) / 2 - C'; or without "
        "--condition, on the coefficients of --formula",
    )
    add("--formula", help="one model for all samples, such as '~ genotype * treatment + batch'")
    add("--study", metavar="COLUMN", help="the column with one study per label")
    add("--donor", metavar="COLUMN", help="the column of individuals (default: that of --pseudobulk, or the block)")
    _add_shared(design, "--block", "--covariates", "--groupby", "--exclude")
    add("--hidden", type=_factors, metavar="K", help="how many unrecorded batches to estimate, or auto (default: 0)")
    add = _add_matrix(command).add_argument
    add("--method", choices=["auto", "limma", "limma-trend", "voom"], help="the model (default: auto)")
    add("--min-count", type=float, metavar="N", help="the expression filter's threshold (default: 10)")
    _add_comparison(command)


def _add_screen(command: ArgumentParser) -> None:
    command.add_argument("inputs", type=Path, nargs=1, metavar="H5AD", help="raw counts of cells, which stay on disk")
    design = command.add_argument_group("design")
    add = design.add_argument
    add("--perturbation", required=True, metavar="COLUMN", help="each cell's target, or a matrix of guides in obsm")
    add("--control", nargs="+", metavar="LABEL", help="the label of the control cells; several are pooled")
    add("--guide", metavar="COLUMN", help="each cell's guide, to check the guides against each other")
    add("--targets", metavar="KEY", help="for a matrix of guides: the entry of uns with their targets")
    add("--block", metavar="COLUMN", help="the lane or batch, within which cells are compared")
    add("--donor", metavar="COLUMN", help="the donor, within which cells are compared")
    add("--study", metavar="COLUMN", help="the cell line; the lines are compared for each perturbation")
    _add_shared(design, "--covariates", "--groupby", "--exclude")
    data = command.add_argument_group("data")
    data.add_argument("--min-cells", type=int, metavar="N", help="the fewest cells of a perturbation (default: 10)")
    data.add_argument("--min-umis", type=int, metavar="N", help="the UMIs from which a cell has a guide (default: 5)")
    _add_shared(data, "--layer", "--use-raw", "--gene-symbols")
    _add_shared(command.add_argument_group("analysis"), "--alpha", "--gene-sets")


def _add_dose(command: ArgumentParser) -> None:
    design = command.add_argument_group("design")
    add = design.add_argument
    _add_shared(design, "--samples")
    add("--dose", required=True, metavar="COLUMN", help="the doses, in any one unit, with 0 for untreated samples")
    add("--study", metavar="COLUMN", help="the column with one series per label, such as the compound")
    add("--control", metavar="LABEL", help="the label of --study, such as a vehicle, that is dose 0 of all others")
    _add_shared(design, "--block", "--covariates", "--groupby", "--exclude")
    _add_matrix(command)
    analysis = command.add_argument_group("analysis")
    add = analysis.add_argument
    add("--bmr", type=float, metavar="SD", help="the benchmark response, in standard deviations (default: 1)")
    add("--fdr", type=float, metavar="RATE", help="the false discovery rate of responding genes (default: 0.05)")
    add("--ec50", action="store_true", help="also estimate EC50s")
    _add_shared(analysis, "--gene-sets")


def _add_matrix(command: ArgumentParser) -> Any:
    command.add_argument(
        "inputs", type=Path, nargs="+", metavar="MATRIX", help="genes in rows, a file per sample, or h5ad files"
    )
    data = command.add_argument_group("data")
    add = data.add_argument
    add("--pseudobulk", metavar="COLUMN", help="for single cells: the column of donors or samples to sum them by")
    add("--min-cells", type=int, metavar="N", help="the fewest cells of such a sum (default: 10)")
    _add_shared(data, "--names", "--gene", "--gene-symbols", "--species", "--gene-map")
    add(
        "--tx2gene",
        type=Path,
        nargs="?",
        const=True,
        metavar="FILE",
        help="sum transcripts to genes, by a table or a GTF; or without FILE, by the genes in their names",
    )
    add("--duplicates", choices=["sum", "max_mean", "drop"], help="what to do with genes of the same name")
    add("--values", metavar="NAME", help="the quantity to read where a sample has several, such as STAR's reverse")
    add("--sheet", help="the sheet to read, if the matrix is a workbook")
    _add_shared(data, "--layer", "--use-raw")
    add("--scale", choices=["auto", "counts", "linear", "log"], help="what the values are (default: auto)")
    add("--log-base", type=_base, metavar="BASE", help="the base of log values, such as 2, 10 or e")
    add("--normalize", choices=["auto", "tmm", "total", "none"], help="the normalisation (default: auto)")
    return data


def _add_comparison(command: ArgumentParser) -> None:
    comparison = command.add_argument_group("comparison")
    add = comparison.add_argument
    _add_shared(comparison, "--alpha")
    add("--margin", type=float, metavar="LOG2", help="for two studies: also test for equal changes within this margin")
    add("--min-studies", type=int, metavar="N", help="in how many studies a change must replicate (default: 2)")
    _add_shared(comparison, "--gene-sets")


_SEVERAL = {"nargs": "+", "action": "extend"}
_SHARED: dict[str, dict[str, Any]] = {
    "--alpha": {"type": float, "metavar": "RATE", "help": "the false discovery rate (default: 0.05)"},
    "--block": {"metavar": "COLUMN", "help": "the column that pairs samples, such as the subject or the batch"},
    "--covariates": {**_SEVERAL, "metavar": "COLUMN", "help": "columns to adjust for"},
    "--exclude": {**_SEVERAL, "metavar": "SAMPLE", "help": "samples to leave out, by name or as COLUMN=LABEL"},
    "--gene": {"metavar": "COLUMN", "help": "the column that names the genes"},
    "--gene-map": {"type": Path, "metavar": "FILE", "help": "a table of the genes' old and new names"},
    "--gene-sets": {"type": Path, "metavar": "GMT", "help": "gene sets to test"},
    "--gene-symbols": {
        "metavar": "COLUMN",
        "help": "the column with the gene names to show, and to match in gene sets",
    },
    "--groupby": {"metavar": "COLUMN", "help": "a column of cell types, within each of which all is repeated"},
    "--layer": {"help": "the layer of an h5ad file to use instead of X"},
    "--names": {"nargs": "+", "metavar": "NAME", "help": "for a file per study: their names (default: the files')"},
    "--samples": {"type": Path, "metavar": "SHEET", "help": "the sample sheet; h5ad files and GEO matrices need none"},
    "--species": {**_SEVERAL, "help": "mouse or rat, for human gene names; NAME=SPECIES for one study among others"},
    "--use-raw": {"action": "store_true", "help": "use .raw of an h5ad file, where CELLxGENE keeps the counts"},
}


def _add_shared(group: Any, *names: str) -> None:
    for name in names:
        group.add_argument(name, **_SHARED[name])


def _base(text: str) -> float:
    try:
        return math.e if text == "e" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} must be a number or e") from None


def _factors(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} must be a number of factors or auto")
    return text if text == "auto" else int(text)


def _contrast(text: str) -> tuple[str, str]:
    """Without a name, a contrast is called by its text."""
    return _pair(text) if "=" in text else (text, text)


def _pair(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign:
        raise ArgumentTypeError(f"{text!r} must be two names joined by '='")
    return name, value
