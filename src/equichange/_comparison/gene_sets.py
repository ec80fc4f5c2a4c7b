"""Match gene sets to the genes of an AnnData."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from .._checks.errors import InputError
from .._checks.messages import listing
from .._genes.matching import are_named_alike, named_as_in


@dataclass(frozen=True)
class MatchedSets:
    """Gene sets, in the order of their names."""

    names: np.ndarray
    members: sparse.csr_array
    """Sets × genes, of zeros and ones."""

    @classmethod
    def of(cls, sets: Mapping[str, set[str]], symbols: pd.Series, tested: np.ndarray) -> "MatchedSets":
        """Find the members by each gene's name. Refuse sets whose names cannot be matched with the `tested` genes."""
        names = sorted(sets)
        listed = [gene for name in names for gene in sets[name]]
        codes, named = pd.factorize(named_as_in(symbols, listed, "the sets", one_each=False))
        named, symbols = pd.Index(named, object), pd.Index(symbols, object)
        check_names(named, symbols[tested].unique())
        owners = np.repeat(np.arange(len(names)), [len(sets[name]) for name in names])
        # The last column is empty, for the genes that no set names.
        by_name = sparse.csc_array((np.ones(len(codes)), (owners, codes)), shape=(len(names), len(named) + 1))
        by_name.data[:] = 1  # a set may list a gene under two names
        return cls(np.array(names, object), by_name[:, named.get_indexer(symbols)].tocsr())

    def within(self, genes: np.ndarray, min_size: int, max_size: int) -> "MatchedSets":
        """Keep some genes, and the sets that have a usable number of them."""
        members = self.members[:, genes]
        sizes = np.diff(members.indptr)
        kept = np.flatnonzero((sizes >= min_size) & (sizes <= min(max_size, len(genes) - 1)))
        return MatchedSets(self.names[kept], members[kept].sorted_indices())

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.members.indptr).astype(int)

    def positions(self) -> list[np.ndarray]:
        """List each set's members."""
        return np.split(self.members.indices, self.members.indptr[1:-1])


def check_names(named: pd.Index, tested: pd.Index) -> None:
    """Refuse sets whose genes are `named` otherwise than the `tested` ones."""
    if not are_named_alike(named, tested):
        raise InputError(
            "Only {n_common} of the sets' {n_named:,} genes are among the tested ones. The sets have names like "
            "{of_sets}, and the data like {of_data}. Symbols, Ensembl and Entrez IDs are matched if both sides show "
            "that they are of human, mouse or rat. Otherwise use sets with the same kind of name, letter case and "
            "species, or name a column of {@var} with {@gene_symbols}.",
            n_common=named.isin(tested).sum(),
            n_named=len(named),
            of_sets=listing(named.sort_values()[:: 1 + len(named) // 3]),
            of_data=listing(tested[:3]),
        )
