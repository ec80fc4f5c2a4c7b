"""Decide which column holds what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._checks.errors import InputError
from ..._checks.messages import listing
from ..._checks.missing import is_number
from .._table.find import find_genes, having, locate
from .._table.headings import EFFECTS, GALAXY_DESEQ2, NUMBERS, PVALUES, TOOL_NAMES, is_known, simplify
from .._table.raw import RawTable
from .._table.values import to_genes, to_numbers

MEANINGS = ("gene", "group", *NUMBERS)
_ATLAS_PVALUE = re.compile(r"g\d+g\d+pvalue")
_ADJUSTED = re.compile(
    r"(?<!un)(?<!non)(?<!not)(adj(?!acent)|corrected)|fdr|fwer|qval|bonferroni|benjamini|hochberg|lfsr"
)
# These count only as words of their own.
_ADJUSTED_WORDS = {"q", "bh", "holm", "bonf", "sidak", "svalue"}
# Names of one contrast's columns among those of others.
_AFFIXED = {
    "log_fc": re.compile(r"log2?(fc|foldchange)|^coef."),
    "pval": re.compile(rf"^(?!.*({_ADJUSTED.pattern})).*pval"),
}


def choose_columns(table: RawTable, columns: Mapping[str, str | None], tool: str) -> dict[str, int]:
    """Map each meaning to a position. The user's choices come first, and None switches a column off."""
    asked = _oriented(table, columns)
    chosen = {meaning: locate(table, name) for meaning, name in asked.items() if name is not None}
    for name in (table.names[chosen[meaning]] for meaning in PVALUES if meaning in chosen):
        if _names_adjusted(name):
            raise ValueError(
                f"{name!r} holds adjusted p-values, and the tests need raw ones. Export those, or rename the column if "
                "it is not adjusted for multiple testing."
            )
    if atlas := [name for name, key in zip(table.names, table.keys, strict=True) if _ATLAS_PVALUE.fullmatch(key)]:
        raise InputError(
            "It is a table of Expression Atlas, whose {atlas} holds adjusted p-values, one column per contrast, and "
            "the tests need raw ones. Fit the experiment's counts with {@io.read_matrix} and {@tl.de}.",
            atlas=listing(atlas, 3),
        )
    if tool == "pertpy" and "sd" in table.keys and asked.keys().isdisjoint(EFFECTS):
        raise InputError(
            "pertpy's Statsmodels reports effects in the units of its input, which the table does not tell. After "
            "`sc.pp.log1p` or with a GLM, pass {@columns:{{'ln_fc': 'log_fc'}}}; for log2, "
            "{@columns:{{'log_fc': 'log_fc'}}}."
        )
    for meaning, aliases in NUMBERS.items():
        alternatives = next((kind for kind in (EFFECTS, PVALUES) if meaning in kind), (meaning,))
        if any(other in asked or other in chosen for other in alternatives):
            continue
        if meaning in TOOL_NAMES.get(tool, {}):
            aliases = (*aliases, TOOL_NAMES[tool][meaning])
        found = [i for alias in aliases for i in having(table, alias) if i not in chosen.values()]
        if not found:
            continue
        # A second fold change or p-value is a second comparison. Of other columns, the first alias wins.
        if meaning in (*EFFECTS, *PVALUES):
            rivals = [i for i in found[1:] if table.keys[i] != "p" or table.keys[found[0]] == "p"]
        else:
            rivals = [i for i in found[1:] if table.keys[i] == table.keys[found[0]]]
        if any(not table.cells[i].equals(table.cells[found[0]]) for i in rivals):
            raise InputError(
                "Several columns could be {meaning!r}: {names}. Keep one comparison's columns, or pick with "
                "{@columns:{{{meaning!r}: ...}}}.",
                meaning=meaning,
                names=listing(table.names[i] for i in found),
            )
        chosen[meaning] = found[0]
    return chosen


def _names_adjusted(name: str) -> bool:
    words = re.split(r"[\W_]+", name.casefold())
    return bool(_ADJUSTED.search(simplify(name))) or not _ADJUSTED_WORDS.isdisjoint(words)


def why_no_pvalues(table: RawTable, chosen: Mapping[str, int]) -> InputError:
    """Say what a table without raw p-values seems to be."""
    problem = "Raw p-values are missing: the columns are {names}. "
    fix = "Export the table with its raw p-values, or name their column with {@columns:{{'pval': ...}}}."
    affixed = {
        meaning: [name for name, key in zip(table.names, table.keys, strict=True) if pattern.search(key)]
        for meaning, pattern in _AFFIXED.items()
    }
    example = {meaning: names[0] for meaning, names in affixed.items() if names}
    names = listing(table.names, 30)
    if all(affixed.values()):
        if len(affixed["pval"]) == 1:
            fix = "If these are the fold changes and raw p-values, pass {@columns:{example}}."
            return InputError(problem + fix, names=names, example=example)
        problem = "It has several contrasts side by side, with p-values in {names}. "
        fix = "Read one at a time, and name its columns: {@columns:{example}}."
        return InputError(problem + fix, names=listing(affixed["pval"]), example=example)
    if not table.has_header:
        return InputError("It has no header. Add a first line that names the columns.")
    if "padj" in chosen:
        fix = "{adjusted!r} is adjusted and cannot stand in. " + fix
        return InputError(problem + fix, names=names, adjusted=table.names[chosen["padj"]])
    n_numeric = sum(any(map(is_number, table.cells[i][:20])) for i in table.cells.columns[1:])
    if chosen.keys().isdisjoint(EFFECTS) and n_numeric + len(table.names) - table.cells.shape[1] > 1:
        fix = (
            "It looks like a matrix of genes and samples, not a table of results. Read it with {@io.read_matrix}, "
            "for {@tl.de}. If it is a table of results, name its p-values with {@columns:{{'pval': ...}}}."
        )
    return InputError(problem + fix, names=names)


def _oriented(table: RawTable, columns: Mapping[str, str | None]) -> Mapping[str, str | None]:
    """Accept `{ours: theirs}`, and `{theirs: ours}` as `DataFrame.rename` takes it."""
    forward = all(key in MEANINGS for key in columns)
    are_found = forward and all(name is None or simplify(name) in table.keys for name in columns.values())
    if not are_found and all(value in MEANINGS and simplify(key) in table.keys for key, value in columns.items()):
        return {str(value): key for key, value in columns.items()}
    if forward:
        return columns
    raise InputError(
        "{@columns} must map some of {meanings} to the table's columns, which are {names}. It has {columns}.",
        meanings=listing(MEANINGS),
        names=listing(table.names, 30),
        columns=listing(columns),
    )


def n_known(row: Sequence[Any], wanted: set[str]) -> int:
    """Count the cells of a row that name a result table's columns."""
    keys = {simplify(cell) for cell in row if isinstance(cell, str) and not cell[:1].isdigit()} - {""}
    known = [key for key in keys if len(key) < 40 and (is_known(key) or key in wanted)]
    # Genes are called T, F or P too, so alone only a longer name counts.
    if len(known) == 1 and not (len(known[0]) > 3 and known[0] in (*NUMBERS["pval"], *wanted)):
        return 0
    return len(known) if any(len(key) > 1 for key in known) else 0


def with_galaxy_names(table: RawTable) -> RawTable:
    """Name the columns of Galaxy's DESeq2 tool, which writes no header."""
    if table.has_header or len(table.names) != len(GALAXY_DESEQ2):
        return table
    log_fc, se, stat = (to_numbers(table, i, mark=None, may_be_large=False) for i in (2, 3, 4))
    is_galaxy = (np.abs(log_fc - se * stat) <= 0.2 * np.abs(log_fc)).sum() > 0.8 * np.isfinite(stat).sum()
    return replace(table, names=GALAXY_DESEQ2) if is_galaxy else table


def cuffdiff_genes(table: RawTable) -> int:
    """Take the IDs if some genes have no symbol, unless they only number the loci of one assembly."""
    symbols = find_genes(table, set())
    if "geneid" not in table.keys or (to_genes(table.cells[symbols]) != "").all():
        return symbols
    ids = table.keys.index("geneid")
    return symbols if str(table.cells[ids].iloc[0]).startswith("XLOC_") else ids
