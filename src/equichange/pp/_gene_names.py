"""Match the gene names of several inputs."""

import re
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from .._checks.errors import InputError
from .._checks.messages import listing, logger, warn
from .._genes.names import VERSIONED_ID
from ..io._table.gene_names import mangled_names
from ..io._table.values import to_genes

_SEVERAL_GENES = re.compile(r"\s*(?:/{2,}|[;,|])\s*")
# What R's `make.names` and Seurat put into a name, or replace in it.
_PUNCTUATION = re.compile(r"[\W_]")
# Below this share of the smaller input, the genes in common are accidents of spelling.
_TINY_OVERLAP = 0.05


def matchable_names(names: Mapping[str, pd.Series], *, merge_par_y: Collection[str]) -> dict[str, pd.Series]:
    """Give a gene one name in all inputs. A feature that names no gene, or several, gets NaN."""
    cleaned = {}
    for study, given in names.items():
        genes = pd.Series(to_genes(given), given.index, object)
        cleaned[study] = genes = genes.mask(genes == "")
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
    with_parts = set(filter(_SEVERAL_GENES.search, _distinct(cleaned)))
    single = {study: _of_single_genes(study, cleaned, with_parts) for study in cleaned}
    return _spelt_alike(_without_versions(single, merge_par_y))


def _distinct(names: Mapping[str, pd.Series]) -> set[str]:
    """Studies mostly name the same genes, and each name needs one look."""
    return set().union(*(genes.dropna().to_numpy() for genes in names.values()))


def _of_single_genes(study: str, names: Mapping[str, pd.Series], with_parts: set[str]) -> pd.Series:
    """Leave out the features of several genes, since they measure none of them alone."""
    genes = names[study]
    lists = {name: set(_SEVERAL_GENES.split(name)) - {"", "---"} for name in genes.to_numpy() if name in with_parts}
    if not lists:
        return genes
    # Only /// always lists genes. A protein group that another input has too is a feature of its own, and where most
    # names have parts, those are fields such as `TP53|7157`.
    elsewhere = {name for other in names if other != study for name in names[other].to_numpy()}
    are_fields = len(lists) > genes.nunique() / 2
    renamed = {
        name: parts.pop() if len(parts) == 1 else np.nan
        for name, parts in lists.items()
        if "///" in name or not (are_fields or name in elsewhere or elsewhere.isdisjoint(parts))
    }
    if several := [name for name, gene in renamed.items() if pd.isna(gene)]:
        n_lost = genes.isin(several).sum()
        logger.warning("Leaving out %d features of %r that name several genes: %s.", n_lost, study, listing(several, 3))
    return _renamed(genes, renamed)


def _spelt_alike(names: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Match `HLA.DRA` with `HLA-DRA`, and `X7SK` with `7SK`, unless one input has both."""
    distinct = [set(genes.dropna().to_numpy()) for genes in names.values()]
    # Among symbols, X16867 is an accession, and not R's spelling of an Entrez ID.
    every = set.union(*distinct)
    numbers = {name for name in every if name[:1] == "X" and name[1:].isdecimal()}
    has_numbers = any(len(genes & numbers) > len(genes) / 2 for genes in distinct)
    prefix = re.compile(r"^X(?=\d)" if has_numbers else r"^X(?=\d+\D)")
    spellings: dict[str, list[str]] = {}
    for name in every - set.intersection(*distinct):
        spellings.setdefault(_PUNCTUATION.sub(".", prefix.sub("", name)), []).append(name)
    renamed: dict[str, str] = {}
    for alike in spellings.values():
        if len(alike) > 1 and all(len(genes.intersection(alike)) < 2 for genes in distinct):
            original = min(alike, key=lambda name: (len(name), name.count("."), name.count("-"), name))
            renamed |= {name: original for name in alike if name != original}
    if not renamed:
        return names
    logger.info("Matching %d names that differ in punctuation, such as %s.", len(renamed), listing(sorted(renamed), 3))
    return {study: _renamed(genes, renamed) for study, genes in names.items()}


def _renamed(genes: pd.Series, new_names: Mapping[str, object]) -> pd.Series:
    return pd.Series([new_names.get(name, name) for name in genes.to_numpy()], genes.index, object)


def _without_versions(cleaned: dict[str, pd.Series], merge_par_y: Collection[str]) -> dict[str, pd.Series]:
    """Drop the versions of IDs if they keep genes apart."""
    if not any(map(re.compile(VERSIONED_ID).match, _distinct(cleaned))):
        return cleaned
    stripped = {
        study: genes.str.replace(VERSIONED_ID, r"\1" if study in merge_par_y else r"\1\2", regex=True)
        for study, genes in cleaned.items()
    }
    if _n_matches(stripped) <= _n_matches(cleaned):
        return cleaned
    logger.info("Matching IDs without their versions.")
    for study, genes in stripped.items():
        if len(copies := genes[genes.str.endswith("_PAR_Y", na=False)]):
            warn(
                "In {study!r}, {copies} collide with their copies on chromosome X, and are kept apart from them. "
                '{@duplicates:"sum"} merges them.',
                study=study,
                copies=listing(copies, 3),
            )
    return stripped


def check_overlap(genes: Mapping[str, pd.Index]) -> None:
    """Refuse inputs that name their genes in different ways."""
    studies, sizes = list(genes), np.array([len(own) for own in genes.values()])
    codes, distinct = pd.factorize(np.concatenate(list(genes.values())))
    has = np.zeros((len(studies), len(distinct)), np.float32)
    has[np.repeat(np.arange(len(studies)), sizes), codes] = 1
    n_common, n_possible = has @ has.T, np.minimum.outer(sizes, sizes)
    for i, j in np.argwhere(np.triu(n_common < n_possible / 2, 1)):
        first, second = genes[studies[i]], genes[studies[j]]
        if first.str.upper().isin(second.str.upper()).sum() > 2 * n_common[i, j]:
            differing = first[first.str.upper().isin(second.str.upper()) & ~first.isin(second)][:3]
            raise InputError(
                "The gene names differ in letter case: {one!r} has {differing} where {other!r} has {respelt}. "
                "Letter case alone does not make one gene, and not both have symbols of human, mouse or rat. Write the "
                "names alike, or pass {@gene_map=}; for mouse or rat, {@species=} may do.",
                one=studies[i],
                differing=listing(differing),
                other=studies[j],
                respelt=listing(second[second.str.upper().isin(differing.str.upper())]),
            )
    overlap, reached = n_common > _TINY_OVERLAP * n_possible, np.arange(len(studies)) == 0
    while (found := overlap[reached].any(axis=0) & ~reached).any():
        reached |= found
    if not reached.all():
        one, other = studies[0], studies[reached.argmin()]
        common = genes[one].intersection(genes[other])
        small = " If the overlap is truly that small, subset both to it first." if len(common) else ""
        raise InputError(
            "{one!r} and {other!r} have {n_common} genes in common. {one!r} has names like {of_one}, and {other!r} "
            "like {of_other}. Symbols, Ensembl and Entrez IDs are matched for human, mouse and rat, if the names "
            "or {@species=} tell which. Otherwise use one kind of name in both, with {@gene_symbols=} or "
            "{@gene_map=}.{small}",
            one=one,
            other=other,
            n_common=f"only {len(common)}" if len(common) else "no",
            of_one=listing(genes[one].drop(common)[:3]),
            of_other=listing(genes[other].drop(common)[:3]),
            small=small,
        )


def _n_matches(names: Mapping[str, pd.Series]) -> int:
    return int(pd.concat([genes.dropna().drop_duplicates() for genes in names.values()]).duplicated().sum())
