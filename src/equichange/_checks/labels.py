"""Users' labels as text, so that 69, 69.0 and "69" name the same thing."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from .errors import Argument, InputError, Message
from .messages import listing
from .missing import missing_labels

# The rows in which HTSeq and STAR count the reads that belong to no gene. R's `make.names` puts an X before `_`.
COUNTERS = frozenset(
    prefix + name
    for name in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
    for prefix in ("", "__", "X__")
) | {"N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"}
# Letter case tells the alleles of AA, Aa and aa apart.
_GENOTYPE = re.compile(r"(([a-z])/?\2)+")


def as_label(value: object) -> str:
    """Write one label as text."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if float(value).is_integer():
        return str(int(value))
    # The 0.1 of a float32 column often arrives as 0.10000000149011612.
    return str(np.float32(value) if float(np.float32(value)) == value else value)


def labels_in(values: Any) -> set[str]:
    """Return the labels that occur in a column."""
    return set(map(as_label, pd.Series(values).dropna().unique()))


def as_list(value: Any) -> list[Any]:
    """Take one label or several."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def obs_column(obs: pd.DataFrame, column: str, argument: str) -> pd.Series:
    """Return the column that an argument names."""
    if not isinstance(column, str) or column not in obs:
        hint = Message(" If it varies within a pseudobulk sample, add it to {@by} in `pp.pseudobulk`.")
        raise InputError(
            "{argument} must name a column of {@obs}, but there is no {column!r}. The columns are: {columns}.{hint}",
            argument=Argument(argument),
            column=column,
            columns=listing(obs.columns, 30),
            hint=hint if "n_cells" in obs else "",
        )
    return obs[column]


def gene_symbols_of(var: pd.DataFrame, column: str | pd.Series | None) -> pd.Series:
    """Return what each gene is called: its entry in a column for `var`, or its own name where it has none."""
    names = var.index.to_series()
    if column is None:
        return names
    if not isinstance(column, pd.Series) and column not in var:
        raise InputError(
            "{@gene_symbols} must name a column of {@var}, but there is no {column!r}. The columns are: {columns}.",
            column=column,
            columns=listing(var.columns, 30),
        )
    symbols = column if isinstance(column, pd.Series) else var[column]
    symbols = symbols.astype(object).map(as_label, na_action="ignore")
    return symbols.where(symbols.notna() & (symbols != ""), names)


def clean_labels(column: pd.Series, named: Collection[str] = ()) -> pd.Series:
    """Strip the spaces around text, and make words such as `n/a` missing unless the user has `named` them."""
    if column.dtype.kind in "iufbMm":
        return column
    codes, levels = pd.factorize(column, sort=isinstance(column.dtype, pd.CategoricalDtype))
    texts = [level.strip() if isinstance(level, str) and level not in named else level for level in levels]
    stripped = pd.Series(texts, dtype=object)
    stripped = stripped.mask(missing_labels(stripped) & ~stripped.isin(named))
    if stripped.tolist() == list(levels):
        return column
    merged, labels = pd.factorize(stripped)
    cleaned = pd.Series(pd.Categorical.from_codes(np.append(merged, -1)[codes], labels), column.index, name=column.name)
    return cleaned if isinstance(column.dtype, pd.CategoricalDtype) else cleaned.astype(object)


def refuse_two_spellings(labels: Iterable[object], column: str, named: Collection[str] | None = None) -> None:
    """Refuse labels that differ only in letter case. With `named`, that is those of which the user names just one."""
    spellings: dict[str, list[str]] = {}
    for label in dict.fromkeys(map(as_label, labels)):
        spellings.setdefault(label.strip().casefold(), []).append(label)
    for folded, alike in spellings.items():
        matters = named is None or sum(label in named for label in alike) == 1
        if len(alike) > 1 and matters and not _GENOTYPE.fullmatch(folded):
            raise InputError(
                "{@obs:{column!r}} holds {spellings}, which differ only in letter case or spaces. Spell them alike "
                "if they are one label, and else rename one.",
                column=column,
                spellings=listing(alike),
            )


def obs_labels(obs: pd.DataFrame, column: str, argument: str, named: Collection[str] = ()) -> pd.Categorical:
    """Return a column as text labels, in the order of its categories or else of first appearance."""
    values = obs_column(obs, column, argument)
    # Each study and group shows in the results under its own label, so none can change another unseen.
    if argument not in ("study", "groupby"):
        values = clean_labels(values, named)
    codes, levels = pd.factorize(values, sort=isinstance(values.dtype, pd.CategoricalDtype))
    merged, labels = pd.factorize(np.array([as_label(level) for level in levels], dtype=object))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], labels)


def gene_positions(known: pd.Index, genes: list[str]) -> np.ndarray:
    """Look up genes by name, and suggest the right letter case."""
    if any(pd.api.types.is_list_like(gene) for gene in genes):
        raise TypeError("Name one gene here. `pl.heatmap` and `pl.eci_intervals` show several.")
    if numbers := [gene for gene in genes if not isinstance(gene, str)]:
        raise TypeError(f"Gene names are text: write {str(numbers[0])!r}.")
    positions = known.get_indexer_for(genes)
    if unknown := [gene for gene in genes if gene not in known]:
        similar = known[known.str.lower().isin([gene.lower() for gene in unknown])]
        hint = f"Did you mean {listing(similar)}?" if len(similar) else f"Names look like {listing(known[:3])}."
        raise ValueError(f"There is no gene {listing(unknown)}. {hint}")
    return positions
