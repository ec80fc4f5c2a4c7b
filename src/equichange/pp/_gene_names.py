"""Match the gene names of several inputs."""

from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from .._checks.messages import listing, logger
from ..io._table.gene_names import mangled_names

_ENSEMBL_VERSION = r"^(ENS[A-Z]*\d{6,})\.\d+(_PAR_Y)?$"
# Below this share of the smaller input, the genes in common are accidents of spelling.
_TINY_OVERLAP = 0.05


def matchable_names(names: Mapping[str, pd.Series], *, merge_par_y: Collection[str]) -> dict[str, pd.Series]:
    """Clean each input's names. Empty ones become NaN, and Ensembl versions go if they keep genes apart."""
    cleaned = {}
    for study, own in names.items():
        text = own.astype(str).str.strip()
        cleaned[study] = own = text.where(own.notna() & ~text.isin(["", "---", "nan", "NA"])).astype(object)
        if own.isna().all():
            raise ValueError(f"{study!r} has no gene names. Check `gene_symbols`.")
        if own.isna().any():
            logger.warning("Leaving out %d features of %r that have no gene name.", own.isna().sum(), study)
        if dates := mangled_names(own.dropna().tolist()):
            logger.warning(
                "%r has gene names that a spreadsheet turned into dates: %s. They are kept as they are, and will "
                "not match the true symbols; restore them from the gene IDs.",
                study,
                listing(dates, 5),
            )

    if not any(own.str.startswith("ENS", na=False).any() for own in cleaned.values()):
        return cleaned
    stripped = {
        study: own.str.replace(_ENSEMBL_VERSION, r"\1" if study in merge_par_y else r"\1\2", regex=True)
        for study, own in cleaned.items()
    }
    if _n_matches(stripped) <= _n_matches(cleaned):
        return cleaned
    logger.info("Matching Ensembl IDs without their versions.")
    for study, own in stripped.items():
        if len(copies := own[own.str.endswith("_PAR_Y", na=False)]):
            logger.warning(
                "In %r, %s collide with their copies on chromosome X, and are kept apart from them. "
                '`duplicates="sum"` merges them.',
                study,
                listing(copies, 3),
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
            raise ValueError(
                f"The gene names differ in letter case: {studies[i]!r} has {listing(differing)} where "
                f"{studies[j]!r} has {listing(second[second.str.upper().isin(differing.str.upper())])}. For two "
                "species, pass `species={study: 'mouse'}`; for one species, write the names alike."
            )
        matched[i, j] = n_common > _TINY_OVERLAP * n_possible
    n_families, family = connected_components(matched, directed=False)
    if n_families > 1:
        one, other = studies[0], studies[np.flatnonzero(family != family[0])[0]]
        common = genes[one].intersection(genes[other])
        small = " If the overlap is truly that small, subset both to it first." if len(common) else ""
        raise ValueError(
            f"{one!r} and {other!r} have {f'only {len(common)}' if len(common) else 'no'} genes in common. {one!r} "
            f"has names like {listing(genes[one].drop(common)[:3])}, and {other!r} like "
            f"{listing(genes[other].drop(common)[:3])}. Use one kind of name in both, for example with "
            f"`gene_symbols=` or `gene_map=`; for mouse or rat against human, pass `species=`.{small}"
        )


def _n_matches(names: Mapping[str, pd.Series]) -> int:
    return int(pd.concat([own.dropna().drop_duplicates() for own in names.values()]).duplicated().sum())
