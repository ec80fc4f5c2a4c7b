"""Find which names of different sources mean one gene."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from .._checks.messages import logger
from .names import KIND_WORDS, Names
from .species import origin_of
from .tables import gene_table

# Below this share of the smaller side, the names in common are accidents of spelling.
_TINY_OVERLAP = 0.02


def second_names(genes: np.ndarray, is_current: np.ndarray) -> np.ndarray:
    """Mark the names whose gene has another one in the same source, unless they are its current name."""
    return pd.Index(genes).duplicated(keep=False) & (genes >= 0) & ~is_current


def are_named_alike(first: pd.Index, second: pd.Index) -> bool:
    """Whether two sources of distinct names use one kind of name, of one species."""
    n_common, n_possible = first.isin(second).sum(), min(len(first), len(second))
    other_case = n_common < n_possible / 2 and first.str.upper().isin(second.str.upper()).sum() > 2 * n_common
    return not other_case and n_common > _TINY_OVERLAP * n_possible


def named_as_in(data: Iterable[str], names: Iterable[str], what: str | None, *, one_each: bool = True) -> np.ndarray:
    """Write `names` as the `data` has them. Those that it lacks stay. With `one_each`, different names stay different.

    Names that are of the data's kind already are only matched with the same symbol in another letter case. The log
    says how many genes of `what` were matched.
    """
    codes, distinct = pd.factorize(np.array(list(names), object))
    given, known = pd.Index(distinct, object), pd.Index(list(dict.fromkeys(data)), object)
    is_alike, changes = are_named_alike(given, known), ~given.isin(known)
    if is_alike:
        changes &= given.str.upper().isin(known[~known.isin(given)].str.upper())
    if not changes.any():
        return distinct[codes]
    own, theirs = Names.of(given), Names.of(known)
    found, species = _through_tables(own, theirs, one_each)
    by_bare_name = pd.Series(known, theirs.bare, object).loc[lambda names: ~names.index.duplicated()].reindex(own.bare)
    found = np.where(pd.isna(found), by_bare_name, found)
    changes &= pd.notna(found)
    if one_each:
        changes &= ~pd.Index(np.where(changes, found, distinct), object).duplicated(keep=False)
    renamed = np.where(changes, found, distinct)
    if what and species and not is_alike:
        logger.info(
            "%s of the %s genes of %s (%s %s) were matched with the data's (%s %s).",
            *(f"{n:,}" for n in (pd.Index(renamed, object).isin(known).sum(), len(own))),
            *(what, species[0], KIND_WORDS[own.kind], species[1], KIND_WORDS[theirs.kind]),
        )
    return renamed[codes]


def _through_tables(own: Names, theirs: Names, one_each: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return their name for each of the own ones, or NaN, and both species if they are known."""
    options = origin_of(own).species, origin_of(theirs).species
    if not all(options):
        return np.full(len(own), np.nan, object), ()
    shared = [species for species in options[0] if species in options[1]]
    species = (shared[0],) * 2 if shared else (options[0][0], options[1][0])
    sides = []
    for names, table, is_strict in zip((own, theirs), map(gene_table, species), (one_each, True), strict=True):
        genes, is_current = table.find(names)
        genes[second_names(genes, is_current) & is_strict] = -1
        sides.append(genes if shared else table.in_human(genes))
    by_gene = pd.Series(theirs.given, sides[1], object)[sides[1] >= 0]
    return by_gene[~by_gene.index.duplicated()].reindex(sides[0]).to_numpy(), species
