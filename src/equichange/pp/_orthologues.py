"""Rename the genes of some inputs: to their human orthologues, or by the user's own map."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, TypeAlias

import pandas as pd

from .._checks.errors import InputError
from .._checks.labels import as_label
from .._checks.messages import listing, logger
from .._checks.missing import missing_genes
from ._duplicates import check_inputs
from ._gene_names import VERSIONED_ID

GeneMapping: TypeAlias = Mapping[Any, Any] | pd.Series | pd.DataFrame

_SPECIES = ("human", "mouse", "rat")
_COMMON_NAMES = {"homo sapiens": "human", "mus musculus": "mouse", "rattus norvegicus": "rat"}
_COMMON_NAMES |= {name: name for name in _SPECIES}
_MAP_TYPES = (Mapping, pd.Series, pd.DataFrame)
_KINDS = ("symbol", "ensembl", "entrez")
# A few symbols, such as C3, are spelt alike in all species.
_TINY_SHARE = 0.05


def translate(
    names: Mapping[str, pd.Series],
    species: Mapping[str, str] | None,
    gene_map: GeneMapping | Mapping[str, GeneMapping] | None,
) -> dict[str, pd.Series]:
    """Return each input's gene names. A gene without a partner keeps its own, so that its study stays whole."""
    if not isinstance(species, Mapping | None):
        raise TypeError('`species` names the species of each input that is not human: `{"model": "mouse"}`.')
    given = {
        as_label(study): _COMMON_NAMES.get(str(organism).strip().lower(), str(organism))
        for study, organism in (species or {}).items()
    }
    foreign = {study: organism for study, organism in given.items() if organism != "human"}
    maps = _user_maps(gene_map, list(names) if species is None else list(foreign))
    check_inputs("species", given, names)
    check_inputs("gene_map", maps, names)
    if unknown := [organism for study, organism in foreign.items() if study not in maps and organism not in _SPECIES]:
        raise InputError(
            "Orthologues are included for 'mouse' and 'rat', not for {unknown}. Pass your own as {@gene_map=}.",
            unknown=listing(unknown),
        )

    new = {study: _look_up(names[study], pairs) for study, pairs in maps.items()}
    if new and not any(new[study].notna().any() or _text(names[study]).isin(maps[study]).any() for study in new):
        study = next(iter(new))
        raise InputError(
            "{@gene_map} renames no gene. {study!r} has names like {genes}, and the map's old names are like {old}. "
            "Put the old names first, and write them alike.",
            study=study,
            genes=listing(names[study], 3),
            old=listing(maps[study].index, 3),
        )
    human = [
        new[study].where(new[study].notna(), genes) if study in new else genes
        for study, genes in names.items()
        if study not in foreign
    ]
    human += [new[study] for study in foreign if study in new]
    if shipped := [study for study in foreign if study not in maps]:
        kinds = {study: _kind(names[study], foreign[study]) for study in shipped}
        their_kind = kinds[shipped[0]] if len(set(kinds.values())) == 1 else "symbol"
        target = _kind(pd.concat(human), "human") if human else their_kind
        new |= {study: _to_human(study, names[study], foreign[study], kinds[study], target) for study in shipped}

    taken = {name for genes in (*human, *new.values()) for name in _text(genes.dropna())} if foreign else set()
    translated = dict(names)
    for study, partners in new.items():
        how = "are in `gene_map`" if study in maps else "have a one-to-one human orthologue"
        logger.info("%s of the %s genes of %r %s.", f"{partners.notna().sum():,}", f"{len(partners):,}", study, how)
        kept = names[study].astype(object)
        if study in foreign:
            # The same spelling does not make an orthologue.
            kept = kept.mask(_text(kept).isin(taken), _text(kept) + f" ({foreign[study]})")
        translated[study] = partners.where(partners.notna(), kept)
    return translated


def _user_maps(gene_map: Any, default_studies: list[str]) -> dict[str, pd.Series]:
    if gene_map is None:
        return {}
    if isinstance(gene_map, Mapping) and any(isinstance(pairs, _MAP_TYPES) for pairs in gene_map.values()):
        return {as_label(study): _as_series(pairs) for study, pairs in gene_map.items()}
    return dict.fromkeys(default_studies, _as_series(gene_map))


def _as_series(gene_map: Any) -> pd.Series:
    """Index the new names by the old. A gene with several new names has no one partner, and gets none."""
    if isinstance(gene_map, Mapping | pd.Series):
        gene_map = pd.DataFrame(list(gene_map.items()), dtype=object)
    if not isinstance(gene_map, pd.DataFrame) or gene_map.shape[1] != 2:
        raise TypeError("`gene_map` must be a dictionary, a Series, or a DataFrame of two columns: old and new names.")
    old, new = (_text(column) for _, column in gene_map.explode(gene_map.columns[1]).dropna().items())
    pairs = pd.DataFrame({"old": old.to_numpy(), "new": new.to_numpy()}, dtype=object)
    pairs = pairs[~missing_genes(pairs["new"])].drop_duplicates()
    return pairs.drop_duplicates("old", keep=False).set_index("old")["new"]


def _look_up(names: pd.Series, gene_map: pd.Series) -> pd.Series:
    return _text(names).map(gene_map).astype(object).where(names.notna())


def _to_human(study: str, names: pd.Series, species: str, kind: str, target: str) -> pd.Series:
    orthologues = _as_series(_orthologues()[[f"{species}_{kind}", f"human_{target}"]])
    found = _look_up(names, orthologues)
    if found.notna().sum() <= _TINY_SHARE * min(len(names), len(orthologues)):
        raise InputError(
            "Only {n_found} of the {n_names:,} genes of {study!r} are known {species} genes. It has names like "
            "{names}, where symbols such as 'Actb', Ensembl or Entrez IDs are needed. Check the species, or match on "
            "another column with {@gene_symbols=}.",
            n_found=found.notna().sum(),
            n_names=len(names),
            study=study,
            species=species,
            names=listing(names[:3]),
        )
    return found


def _text(names: pd.Series) -> pd.Series:
    """Write names as the maps have them: as text, 7157.0 as 7157, and IDs without versions or GENCODE's fields."""
    text = pd.Series([as_label(name).strip() for name in names], names.index, dtype=object)
    text = text.str.replace(r"^(ENS[^|]+)\|ENS.*$", r"\1", regex=True).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return text.str.replace(VERSIONED_ID, r"\1\2", regex=True)


def _kind(names: pd.Series, species: str) -> str:
    text = _text(names.dropna())
    return max(_KINDS, key=lambda kind: text.isin(_orthologues()[f"{species}_{kind}"]).sum())


@cache
def _orthologues() -> pd.DataFrame:
    with (files("equichange.pp") / "data" / "orthologues.csv.gz").open("rb") as file:
        return pd.read_csv(file, compression="gzip", dtype=object, keep_default_na=False, na_values=[""])
