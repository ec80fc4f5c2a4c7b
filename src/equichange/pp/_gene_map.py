"""Read what the user says of the inputs' genes: their species, and maps of old to new names."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from .._checks.errors import InputError
from .._checks.labels import as_label
from .._checks.messages import listing, logger
from .._checks.missing import missing_genes
from .._genes.names import bare_name
from .._genes.tables import SPECIES
from ..io._matrix.transcripts import read_map
from ..io._table.raw import naming
from ._duplicates import check_inputs

GeneMapping: TypeAlias = Mapping[Any, Any] | pd.Series | pd.DataFrame | str | os.PathLike[str]

_COMMON_NAMES = {"homo sapiens": "human", "mus musculus": "mouse", "rattus norvegicus": "rat"}
_COMMON_NAMES |= {name: name for name in SPECIES}


def stated_species(species: str | Mapping[str, str] | None, inputs: Collection[str]) -> dict[str, str]:
    """Return the species that the user gave, by input."""
    if isinstance(species, str):
        species = dict.fromkeys(inputs, species)
    if not isinstance(species, Mapping | None):
        raise TypeError('`species` is that of all inputs, such as `"mouse"`, or of each: `{"model": "mouse"}`.')
    given = {
        as_label(study): _COMMON_NAMES.get(str(organism).strip().lower(), str(organism))
        for study, organism in (species or {}).items()
    }
    check_inputs("species", given, inputs)
    return given


def translate(
    names: Mapping[str, pd.Series], species: Mapping[str, str], gene_map: GeneMapping | Mapping[str, GeneMapping] | None
) -> tuple[dict[str, pd.Series], dict[str, str]]:
    """Return each input's gene names, and their species now. A gene without a partner keeps its own name."""
    foreign = {study: organism for study, organism in species.items() if organism != "human"}
    maps = _user_maps(gene_map, list(foreign or names), names)
    check_inputs("gene_map", maps, names)
    is_one_species = len(species) == len(names) and len(set(species.values())) == 1
    unknown = [organism for study, organism in foreign.items() if study not in maps and organism not in SPECIES]
    if unknown and not is_one_species:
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
    translated = dict(names)
    for study, partners in new.items():
        logger.info("%s of the %s genes of %r are in `gene_map`.", f"{partners.count():,}", f"{len(partners):,}", study)
        translated[study] = partners.where(partners.notna(), names[study].astype(object))
    if mapped_foreign := [study for study in foreign if study in new]:
        # The same spelling does not make an orthologue.
        human = [*(genes for study, genes in translated.items() if study not in foreign), *new.values()]
        taken = {name for genes in human for name in _text(genes.dropna())}
        for study in mapped_foreign:
            own = _text(names[study])
            translated[study] = translated[study].mask(
                new[study].isna() & own.isin(taken), own + f" ({foreign[study]})"
            )
    # A map may lead to any species' names, which then speak for themselves. Beside orthologues, they are human.
    now = {study: organism for study, organism in species.items() if study not in maps}
    return translated, now | (dict.fromkeys(mapped_foreign, "human") if foreign.keys() - maps.keys() else {})


def _user_maps(gene_map: Any, default_studies: list[str], names: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
    if gene_map is None:
        return {}
    if isinstance(gene_map, Mapping) and any(_is_map(study, pairs, names) for study, pairs in gene_map.items()):
        return {as_label(study): _as_series(pairs) for study, pairs in gene_map.items()}
    return dict.fromkeys(default_studies, _as_series(gene_map))


def _is_map(key: object, value: object, inputs: Collection[str]) -> bool:
    """Tell an input and its map, or the path of one, from an old and a new name."""
    if isinstance(value, str):
        return as_label(key) in inputs and "." in value and Path(value).expanduser().is_file()
    return isinstance(value, Mapping | pd.Series | pd.DataFrame | os.PathLike)


def _as_series(gene_map: Any) -> pd.Series:
    """Index the new names by the old. A gene with several new names has no one partner, and gets none."""
    if isinstance(gene_map, Mapping | pd.Series):
        gene_map = pd.DataFrame(list(gene_map.items()), dtype=object)
    elif isinstance(gene_map, str | os.PathLike):
        # A header is one more pair, which renames nothing.
        with naming(gene_map):
            gene_map = read_map(Path(gene_map).expanduser())
        if gene_map.shape[1] != 2:
            raise InputError(
                "The file of {@gene_map} has {n} columns. Keep two: old and new names.", n=gene_map.shape[1]
            )
    if not isinstance(gene_map, pd.DataFrame) or gene_map.shape[1] != 2:
        raise TypeError("`gene_map` must be a dictionary, a Series, or a table of two columns: old and new names.")
    old, new = (
        _text(column) for _, column in gene_map.set_axis(["old", "new"], axis=1).explode("new").dropna().items()
    )
    pairs = pd.DataFrame({"old": old.to_numpy(), "new": new.to_numpy()}, dtype=object)
    pairs = pairs[~missing_genes(pairs["new"])].drop_duplicates()
    return pairs.drop_duplicates("old", keep=False).set_index("old")["new"]


def _look_up(names: pd.Series, gene_map: pd.Series) -> pd.Series:
    return _text(names).map(gene_map).astype(object).where(names.notna())


def _text(names: pd.Series) -> pd.Series:
    return pd.Series([bare_name(as_label(name).strip()) for name in names], names.index, dtype=object)
