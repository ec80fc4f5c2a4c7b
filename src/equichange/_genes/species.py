"""Tell from gene names which species they are of."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .names import Names
from .tables import SPECIES, gene_table

# Yeast and flies share up to a fifth of their symbols with a mammal, and have too few genes to share so many.
_SURE_SHARE, _SURE_NUMBER = 0.5, 5000
# A smaller part of the names is taken for strays, such as transgenes.
_MINORITY = 0.2


@dataclass(frozen=True)
class Origin:
    """What some names say of their species."""

    species: tuple[str, ...] = ()
    """The likeliest first. There are several if the names fit them all, or are mixed; none for any other species."""
    is_mixed: bool = False


def origin_of(names: Names) -> Origin:
    """Find the species that has most of the names, to the letter."""
    own: dict[str, np.ndarray] = {}
    known = np.zeros(len(names), bool)
    for species in _spelt_like(names):
        # An Entrez ID belongs to one species, so the other tables need not be read.
        if names.kind != "entrez" or known.mean() <= 1 - _MINORITY:
            by_prefix = names.of_ensembl(species)
            own[species] = by_prefix if names.kind == "ensembl" else by_prefix | gene_table(species).has(names)
            known |= own[species]
    if known.sum() <= min(_SURE_SHARE * len(names), _SURE_NUMBER) or _are_row_numbers(names, known, list(own)):
        return Origin()
    best, *others = sorted(own, key=lambda species: -own[species].sum())
    if mixed := [other for other in others if (own[other] & ~own[best]).sum() >= _MINORITY * known.sum()]:
        return Origin((best, *mixed), is_mixed=True)
    return Origin((best, *(other for other in others if own[other].sum() == own[best].sum())))


def are_known_ids(genes: Iterable[str]) -> bool:
    """Whether most names are Ensembl or Entrez IDs of human, mouse or rat."""
    names = Names.of(genes)
    return names.kind != "symbol" and bool(origin_of(names).species)


def _spelt_like(names: Names) -> list[str]:
    if names.kind != "symbol":
        return list(SPECIES)
    if not len(names):
        return []
    in_capitals = np.mean([name.isupper() for name in names.bare])
    return ["human"] * bool(in_capitals >= _MINORITY) + ["mouse", "rat"] * bool(in_capitals <= 1 - _MINORITY)


def _are_row_numbers(names: Names, known: np.ndarray, species: list[str]) -> bool:
    """Most small numbers are Entrez IDs, so true IDs must be known far more often than other numbers of their range."""
    if names.kind != "entrez":
        return False
    is_number = names.kinds == "entrez"
    # A few large numbers must not widen the range.
    low, high = np.quantile(names.numbers[is_number], [0, 0.95], method="higher")
    by_chance = sum(gene_table(one).share_of_numbers(low, high) for one in species)
    return bool(1 - known[is_number].mean() >= (1 - by_chance) / 2)
