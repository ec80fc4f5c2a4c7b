"""The shipped tables of genes. Each is read when it is first needed."""

import re
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
import pandas as pd

from .names import ENSEMBL_PREFIXES, Kind, Names

SPECIES = tuple(ENSEMBL_PREFIXES)
# What R's `make.names` puts before a digit.
_PREFIX = re.compile(r"^X(?=\d)")
# A shorter name may be some symbol in another letter case by chance, as the fly's dl is a former human DL.
_LONG_SYMBOL = 5


class GeneTable:
    """The names of one species' genes.

    A gene's first row has its current names, and any further rows have its others. A gene is the number of that first
    row, and −1 is none.
    """

    def __init__(self, species: str) -> None:
        self.species = species
        with (files(__package__) / "data" / f"{species}.parquet").open("rb") as file:
            self._rows = pd.read_parquet(file, use_threads=False)
        firsts = np.arange(len(self._rows)) * self._rows["is_first"].to_numpy()
        self._gene_of_row = np.append(np.maximum.accumulate(firsts), -1)
        self._indexes: dict[Kind, pd.Series] = {}

    def has(self, names: Names) -> np.ndarray:
        """Say which names are the species' own, to the letter."""
        return self._rows_of(names) >= 0

    def find(self, names: Names) -> tuple[np.ndarray, np.ndarray]:
        """Return each name's gene, and whether it is that gene's current name. The species must be the right one."""
        rows = self._rows_of(names)
        genes = self._gene_of_row[rows]
        is_copy = np.array([name.endswith("_PAR_Y") for name in names.bare], bool)
        is_current = (rows >= 0) & (rows == genes) & (names.kinds == names.kind) & ~is_copy
        unknown = np.flatnonzero((rows < 0) & (names.kinds == "symbol"))
        if len(unknown):
            as_before_r = [_PREFIX.sub("", name).replace(".", "-") for name in names.bare[unknown]]
            if self.species == "human":
                as_before_r = [name.upper() if len(name) >= _LONG_SYMBOL else name for name in as_before_r]
            exact = _look_up(self._index("symbol"), as_before_r)
            genes[unknown] = np.where(exact >= 0, self._gene_of_row[exact], _look_up(self._in_capitals, as_before_r))
        return genes, is_current

    def names(self, genes: np.ndarray, kind: Kind) -> np.ndarray:
        """Return the genes' current names, or NaN."""
        values = self._rows[kind].reindex(genes)
        if kind != "symbol":
            spelling = ENSEMBL_PREFIXES[self.species] + "{:011.0f}" if kind == "ensembl" else "{:.0f}"
            values = values.map(spelling.format, na_action="ignore")
        return values.to_numpy(object, copy=True, na_value=np.nan)

    def in_human(self, genes: np.ndarray) -> np.ndarray:
        """Return the genes' one-to-one orthologues, as genes of the human table."""
        if self.species == "human":
            return genes
        return _look_up(gene_table("human")._index("entrez"), self._rows["human_entrez"].reindex(genes))

    def share_of_numbers(self, low: int, high: int) -> float:
        """Return how many of the numbers in a range are Entrez IDs."""
        return self._rows["entrez"].between(low, high).sum() / (high - low + 1)

    def _rows_of(self, names: Names) -> np.ndarray:
        rows = np.full(len(names), -1)
        ways: list[tuple[Kind, np.ndarray, np.ndarray]] = [
            ("symbol", names.kinds == "symbol", names.bare),
            ("ensembl", names.of_ensembl(self.species), names.numbers),
            ("entrez", names.kinds == "entrez", names.numbers),
        ]
        for kind, chosen, values in ways:
            if chosen.any():
                rows[chosen] = _look_up(self._index(kind), values[chosen])
        return rows

    def _index(self, kind: Kind) -> pd.Series:
        """Return the rows by name."""
        if kind not in self._indexes:
            names = self._rows[kind].dropna()
            self._indexes[kind] = pd.Series(names.index, pd.Index(names, object if kind == "symbol" else float))
        return self._indexes[kind]

    @cached_property
    def _in_capitals(self) -> pd.Series:
        """The genes by those symbols that can be written in capitals, as C9orf3 is in many files."""
        rows = self._index("symbol")
        rows = rows[~np.fromiter(map(str.isupper, rows.index.to_numpy()), bool)]
        pairs = pd.DataFrame({"name": rows.index.str.upper(), "gene": self._gene_of_row[rows]}).drop_duplicates()
        return pairs.drop_duplicates("name", keep=False).set_index("name")["gene"]


@cache
def gene_table(species: str) -> GeneTable:
    """Return the table of one of the `SPECIES`."""
    return GeneTable(species)


def _look_up(numbers: pd.Series, names: np.ndarray | pd.Series | list[str]) -> np.ndarray:
    return np.append(numbers.to_numpy(), -1)[numbers.index.get_indexer(pd.Index(names, numbers.index.dtype))]
