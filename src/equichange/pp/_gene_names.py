"""Match the gene names of several inputs."""

from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from .._checks.errors import InputError, Message
from .._checks.messages import listing, logger
from .._checks.missing import missing_genes
from ..io._table.gene_names import mangled_names

_ENSEMBL_VERSION = r"^(ENS[A-Z]*\d{6,})\.\d+(_PAR_Y)?$"
# Below this share of the smaller input, the genes in common are accidents of spelling.
_TINY_OVERLAP = 0.05


def matchable_names(names: Mapping[str, pd.Series], *, merge_par_y: Collection[str]) -> dict[str, pd.Series]:
    """Clean each input's names. Empty ones become NaN, and Ensembl versions go if they keep genes apart."""
    cleaned = {}
    for study, given in names.items():
        cleaned[study] = genes = given.astype(str).str.strip().mask(missing_genes(given)).astype(object)
        if genes.isna().all():
            raise InputError("{study!r} has no gene names. Check {@gene_symbols}.", study=study)
        if genes.isna().any():
            logger.warning("Leaving out %d features of %r that have no gene name.", genes.isna().sum(), study)
        if dates := mangled_names(genes.dropna().tolist()):
            logger.warning(
                "%r has gene names that a spreadsheet turned into dates: %s. They are kept as they are, and will "
                "not match the true symbols; restore them from the gene IDs.",
                study,
                listing(dates, 5),
            )

    if not any(genes.str.startswith("ENS", na=False).any() for genes in cleaned.values()):
        return cleaned
    stripped = {
        study: genes.str.replace(_ENSEMBL_VERSION, r"\1" if study in merge_par_y else r"\1\2", regex=True)
        for study, genes in cleaned.items()
    }
    if _n_matches(stripped) <= _n_matches(cleaned):
        return cleaned
    logger.info("Matching Ensembl IDs without their versions.")
    for study, genes in stripped.items():
        if len(copies := genes[genes.str.endswith("_PAR_Y", na=False)]):
            logger.warning(
                Message(
                    "In {study!r}, {copies} collide with their copies on chromosome X, and are kept apart from them. "
                    '{@duplicates:"sum"} merges them.',
                    study=study,
                    copies=listing(copies, 3),
                )
            )
    return stripped


def check_overlap(genes: Mapping[str, pd.Index]) -> None:
    """Refuse inputs that name their genes in different ways."""
    studies = list(genes)
    matched = np.eye(len(studies), dtype=bool)
    for (i, first), (j, second) in combinations(enumerate(genes.values()), 2):
        n_common, n_possible = first.isin(second).sum(), min(len(first), len(second))
        if n_common < n_possible / 2 and first.str.upper().isin(second.str.upper()).sum() > 2 * n_common:
            differing = first[first.str.upper().isin(second.str.upper()) & ~first.isin(second)][:3]
            raise InputError(
                "The gene names differ in letter case: {one!r} has {differing} where {other!r} has {respelt}. "
                "For two species, pass {@species:{{study: 'mouse'}}}; for one species, write the names alike.",
                one=studies[i],
                differing=listing(differing),
                other=studies[j],
                respelt=listing(second[second.str.upper().isin(differing.str.upper())]),
            )
        matched[i, j] = n_common > _TINY_OVERLAP * n_possible
    n_families, family = connected_components(matched, directed=False)
    if n_families > 1:
        one, other = studies[0], studies[np.flatnonzero(family != family[0])[0]]
        common = genes[one].intersection(genes[other])
        small = " If the overlap is truly that small, subset both to it first." if len(common) else ""
        raise InputError(
            "{one!r} and {other!r} have {n_common} genes in common. {one!r} has names like {of_one}, and {other!r} "
            "like {of_other}. Use one kind of name in both, for example with {@gene_symbols=} "
            "or {@gene_map=}; for mouse or "
            "rat against human, pass {@species=}.{small}",
            one=one,
            other=other,
            n_common=f"only {len(common)}" if len(common) else "no",
            of_one=listing(genes[one].drop(common)[:3]),
            of_other=listing(genes[other].drop(common)[:3]),
            small=small,
        )


def _n_matches(names: Mapping[str, pd.Series]) -> int:
    return int(pd.concat([genes.dropna().drop_duplicates() for genes in names.values()]).duplicated().sum())
