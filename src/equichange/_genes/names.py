"""Tell symbols, Ensembl IDs and Entrez IDs apart by their spelling."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

Kind = Literal["symbol", "ensembl", "entrez"]
KINDS: tuple[Kind, ...] = ("symbol", "ensembl", "entrez")
KIND_WORDS = {"symbol": "symbols", "ensembl": "Ensembl IDs", "entrez": "Entrez IDs"}
ENSEMBL_PREFIXES = {"human": "ENSG", "mouse": "ENSMUSG", "rat": "ENSRNOG"}
# An ID of Ensembl or RefSeq. GENCODE's annotations for GRCh37 add a second number.
VERSIONED_ID = r"^(ENS[A-Z]*\d{6,}|[NXYW][MRP]_\d{6,})\.\d+(?:_\d+)?(_PAR_Y)?$"

_VERSIONED_ID, _GENCODE_FIELDS = re.compile(VERSIONED_ID), re.compile(r"\|ENS.*")
_ID = re.compile(rf"({'|'.join(ENSEMBL_PREFIXES.values())})([0-9]{{11}})(?:_PAR_Y)?|[1-9][0-9]{{0,9}}|0")


@dataclass(frozen=True)
class Names:
    """The distinct gene names of one source."""

    given: pd.Index
    bare: np.ndarray
    """Without versions."""
    kinds: np.ndarray
    """Each name's kind. Any name that is no ID counts as a symbol."""
    prefixes: np.ndarray
    numbers: np.ndarray
    """The two parts of an ID."""
    kind: Kind
    """That of most names."""

    @classmethod
    def of(cls, names: Iterable[str]) -> "Names":
        given = pd.Index(list(dict.fromkeys(names)), object)
        parsed = np.array(list(map(_parse, given.tolist())), object).reshape(-1, 4)
        bare, kinds, prefixes, numbers = parsed[:, 0], parsed[:, 1], parsed[:, 2], parsed[:, 3].astype(np.int64)
        kind = max(KINDS, key=lambda kind: np.sum(kinds == kind))
        if kind != "entrez":
            # Among symbols, a number is a date that a spreadsheet made.
            kinds[kinds == "entrez"] = "symbol"
        return cls(given, bare, kinds, prefixes, numbers, kind)

    def __len__(self) -> int:
        return len(self.given)

    def of_ensembl(self, species: str) -> np.ndarray:
        """Say which names are Ensembl IDs of a species."""
        return self.prefixes == ENSEMBL_PREFIXES[species]


# Studies mostly name the same genes.
@lru_cache(2**16)
def _parse(name: str) -> tuple[str, Kind, str, int]:
    """Return a name without its version, its kind, and the two parts of an ID."""
    bare = bare_name(name)
    if not (parts := _ID.fullmatch(bare)):
        return bare, "symbol", "", 0
    return bare, "ensembl" if parts[1] else "entrez", parts[1] or "", int(parts[2] or parts[0])


def bare_name(name: str) -> str:
    """Write 7157.0 as 7157, and an ID without its version or GENCODE's further fields."""
    if name.startswith("ENS") and "|" in name:
        name = _GENCODE_FIELDS.sub("", name)
    if "." not in name:
        return name
    if parts := _VERSIONED_ID.match(name):
        return parts[1] + (parts[2] or "")
    return name[:-2] if name.endswith(".0") and name[:-2].isdecimal() else name
