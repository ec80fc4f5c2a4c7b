"""Give a gene one name in inputs that use different kinds of name, symbols of different years, or species."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._checks.errors import InputError
from .._checks.messages import listing, logger, warn
from .._genes.matching import are_named_alike, second_names
from .._genes.names import KIND_WORDS, KINDS, Kind, Names
from .._genes.species import origin_of
from .._genes.tables import SPECIES, gene_table

# A few symbols, such as C3, are spelt alike in all species.
_TINY_SHARE = 0.05
# About as many genes of a rodent have an orthologue. A file may list any number of other features.
_GENES_OF_A_SPECIES = 16_000


def unify(names: Mapping[str, pd.Series], stated: Mapping[str, str]) -> dict[str, pd.Series]:
    """Return the new names of the inputs that get any. No gene is lost, and no two of one input become one."""
    is_foreign = bool(set(stated.values()) & set(SPECIES[1:]))
    distinct = {study: pd.Index(genes.dropna().unique(), object) for study, genes in names.items()}
    largest = max(distinct.values(), key=len)
    # Where one input has all the names, nothing is left to match.
    if not is_foreign and all(genes.isin(largest).all() for genes in distinct.values()):
        return {}
    inputs = {study: Names.of(genes) for study, genes in distinct.items()}
    kinds = {own.kind for own in inputs.values()}
    is_alike = len(kinds) == 1 and all(are_named_alike(genes, largest) for genes in distinct.values())
    if not is_foreign and is_alike and kinds != {"symbol"}:
        return {}
    species = _species(inputs, stated, is_alike and not is_foreign)
    if is_foreign:
        species = dict.fromkeys(inputs, "human") | species
    elif len(species) < 2:
        return {}
    present = set(species.values())
    target = "human" if len(present) > 1 or (is_foreign and "symbol" in kinds) else present.pop()
    of_target = [study for study in species if species[study] == target]
    offered = {inputs[study].kind for study in of_target} or (kinds if len(kinds) == 1 else set(KINDS))
    kind = next(kind for kind in KINDS if kind in offered)

    features = _features(inputs, species, target)
    features["new"] = _new_names(features, target, kind)
    renamed = {}
    for study, own in features.groupby("study", sort=False):
        _report(study, own, target, kind, study in stated)
        if (own["new"] != own["name"]).any():
            renamed[study] = names[study].map(own.set_index("name")["new"]).astype(object)
    return renamed


def _species(inputs: Mapping[str, Names], stated: Mapping[str, str], is_alike: bool) -> dict[str, str]:
    """Return the species of the inputs that the tables cover."""
    for study, species in stated.items():
        if species in SPECIES[1:]:
            _check_stated(study, inputs[study], species)
    origins = {study: origin_of(names) for study, names in inputs.items() if study not in stated}
    options: dict[str, tuple[str, ...]] = {study: (own,) for study, own in stated.items() if own in SPECIES}
    options |= {study: origin.species for study, origin in origins.items() if origin.species}
    shared = [species for species in SPECIES if all(species in own for own in options.values())]
    mixed = [study for study, origin in origins.items() if origin.is_mixed]
    if is_alike and (mixed or not shared):
        # Mouse and rat, or grafts: their names match as they are.
        return {}
    if mixed:
        raise InputError(
            "The species of {study!r} cannot be told, since it mixes genes of {species}. Keep one species' genes, or "
            "name the one to match with {@species=}.",
            study=mixed[0],
            species=" and ".join(options[mixed[0]]),
        )
    found = {study: shared[0] if shared else _one_of(study, inputs[study], own) for study, own in options.items()}
    if len(rodents := set(found.values()) - {"human"}) == 1:
        (rodent,) = rodents
        for study in found.keys() - stated.keys():
            if found[study] == "human" and _n_known(inputs[study], rodent) > _n_known(inputs[study], "human"):
                found[study] = rodent  # in capitals
    return {study: found[study] for study in inputs if study in found}


def _n_known(names: Names, species: str) -> int:
    return int(np.sum(gene_table(species).find(names)[0] >= 0))


def _check_stated(study: str, names: Names, species: str) -> None:
    n_found = gene_table(species).has(names).sum()
    others = origin_of(names).species if names.kind == "entrez" else (species,)
    if n_found <= _TINY_SHARE * min(len(names), _GENES_OF_A_SPECIES) or species not in others:
        raise InputError(
            "Only {n_found:,} of the {n_names:,} genes of {study!r} are known {species} genes. It has names like "
            "{names}, where symbols such as 'Actb', Ensembl or Entrez IDs are needed. Check {@species}, or match on "
            "another column with {@gene_symbols=}.",
            n_found=n_found,
            n_names=len(names),
            study=study,
            species=species,
            names=listing(names.given[:3]),
        )


def _one_of(study: str, names: Names, options: tuple[str, ...]) -> str:
    """Choose among species that fit equally well, unless the choice would change an orthologue."""
    if len(options) > 1:
        orthologues = np.array([table.in_human(table.find(names)[0]) for table in map(gene_table, options)])
        if (differs := (orthologues != orthologues[0]).any(axis=0)).any():
            raise InputError(
                "The species of {study!r} cannot be told, since its genes fit {options} equally well, and the human "
                "orthologues of {genes} depend on it. Name it with {@species=}.",
                study=study,
                options=" and ".join(options),
                genes=listing(names.given[differs], 3),
            )
    return options[0]


def _features(inputs: Mapping[str, Names], species: Mapping[str, str], target: str) -> pd.DataFrame:
    """Return a row for each name of each input. Those with one `key` are one gene, and −1 is none."""
    parts = []
    for study, own in species.items():
        names = inputs[study]
        genes, is_current = gene_table(own).find(names)
        columns = {"name": names.given, "bare": names.bare, "gene": genes, "is_current": is_current}
        columns |= {"is_second": second_names(genes, is_current), "is_number": names.kinds == "entrez"}
        parts.append(pd.DataFrame(columns).assign(study=study, species=own, kind=names.kind))
    features = pd.concat(parts, ignore_index=True).assign(key=-1, in_target=-1)
    for own, rows in features.groupby("species"):
        # A name that one input keeps apart from its gene stays apart in all.
        of_seconds = rows[rows["gene"].isin(rows["gene"][rows["is_second"]]) & ~rows["is_current"]]
        capitals = of_seconds["name"].str.upper()
        apart = of_seconds.assign(name=capitals)[capitals.isin(capitals[of_seconds["is_second"]])]
        genes = np.where(rows.index.isin(apart.index), -1, rows["gene"])
        in_target = genes if own == target else gene_table(own).in_human(genes)
        # The last digit tells the table. Those from 5 are for the names that stay apart.
        keys = np.where(in_target >= 0, 10 * in_target + SPECIES.index(target), 10 * genes + SPECIES.index(own))
        features.loc[rows.index, ["key", "in_target"]] = np.column_stack([np.maximum(keys, -1), in_target])
        # It still matches itself in another letter case, unless one input has both.
        apart = apart[~apart["name"].isin(apart["name"][apart.duplicated(["study", "name"])])]
        features.loc[apart.index, "key"] = 10 * pd.factorize(apart["name"])[0] + 5 + SPECIES.index(own)
    return features


def _new_names(features: pd.DataFrame, target: str, kind: Kind) -> pd.Series:
    """Call a gene as the inputs with the wanted kind of name do, else as the table does, else as any input does."""
    is_native = features["species"] == target
    ranked = features.assign(
        is_other=~is_native | (features["kind"] != kind),
        kind=features["kind"].map(KINDS.index),
        is_former=~features["is_current"],
        is_capitals=[name.isupper() for name in features["bare"]],
    )[features["key"] >= 0]
    best = ranked.sort_values(["is_other", "kind", "is_former", "is_capitals", "bare"]).drop_duplicates("key")
    best = best.set_index("key")
    from_table = gene_table(target).names(best["in_target"].where(best["is_other"], -1).to_numpy(), kind)
    is_translated = pd.Series(pd.notna(from_table), best.index)
    new = features["key"].map(best["bare"].mask(is_translated, from_table)).astype(object)
    new = new.where(new.notna(), features["name"])
    # The same spelling does not make an orthologue, and a number does not show its species.
    is_left = ~is_native & features["key"].isin([-1, *best.index[best["is_other"] & ~is_translated]])
    is_unclear = is_left & (new.isin(new[~is_left]) | (features["is_number"] & (kind == "entrez")))
    return new.mask(is_unclear, new[is_unclear] + " (" + features["species"][is_unclear].astype(object) + ")")


def _report(study: str, features: pd.DataFrame, target: str, kind: Kind, is_stated: bool) -> None:
    species, own_kind = features[["species", "kind"]].iloc[0]
    changed = features[features["new"] != features["bare"]]
    values = {"study": study, "n": len(features), "species": species, "own": KIND_WORDS[own_kind]}
    if species != target:
        text = "{found:,} of the {n:,} genes of {study!r} have a one-to-one human orthologue, and take its name."
        values["found"] = (features["in_target"] >= 0).sum()
        if is_stated:
            logger.info("%s", text.format_map(values))
        else:
            warn("{study!r} has {species} {own}. " + text + " To confirm the species, pass {@species=}.", **values)
    elif own_kind != kind:
        text = "{found:,} of the {n:,} {species} {own} of {study!r} were matched with {kind}. The others stay."
        logger.info("%s", text.format(found=len(changed), kind=KIND_WORDS[kind], **values))
    elif len(changed):
        examples = listing((f"{old} = {new}" for old, new in changed[["name", "new"]].to_numpy()), 3)
        logger.info("%s genes of %r are called otherwise in another input: %s.", f"{len(changed):,}", study, examples)
    if len(apart := features["name"][features["is_second"]]):
        text = "Features of %r that keep their names, since it has their gene under another name too: %s (%s)."
        (logger.info if own_kind == kind else logger.warning)(text, study, f"{len(apart):,}", listing(apart, 3))
