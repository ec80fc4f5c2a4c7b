"""Studies of several species."""

import logging

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import by_gene, fit, make_study, make_table

import equichange as ec

# The third pair differs in more than letter case.
NAMES = {
    "human": [
        ["ACTB", "IL6", "TP53"],
        ["ENSG00000075624", "ENSG00000136244", "ENSG00000141510"],
        ["60", "3569", "7157"],
    ],
    "mouse": [
        ["Actb", "Il6", "Trp53"],
        ["ENSMUSG00000029580.14", "ENSMUSG00000025746.2", "ENSMUSG00000059552.1"],
        [11461, 16193, 22059],
    ],
    "rat": [
        ["Actb", "Il6", "Tp53"],
        ["ENSRNOG00000034254", "ENSRNOG00000010278", "ENSRNOG00000010756"],
        [81822, 24498, 24842],
    ],
}


def table(genes):
    return make_table(np.arange(len(genes)) - 1.0).assign(gene=genes)


@pytest.mark.parametrize("species", ["mouse", "rat"])
@pytest.mark.parametrize(("own", "human"), [(0, 0), (1, 1), (2, 2), (1, 0), (0, 2)])
@pytest.mark.parametrize("is_stated", [True, False])
def test_any_kind_of_name(species, own, human, is_stated):
    studies = {"patients": table(NAMES["human"][human]), "model": table(NAMES[species][own])}
    results = by_gene(ec.get.de(ec.pp.combine(studies, species={"model": species} if is_stated else None)))
    assert_frame_equal(results.loc["model"], results.loc["patients"])
    assert set(results.loc["model"].index) == set(NAMES["human"][human])


def test_genes_without_one_orthologue_stay_in_their_study(caplog):
    mouse, human = make_study(n_genes=6), make_study(n_genes=5, seed=1)
    mouse.var_names = [*NAMES["mouse"][0], "Ins1", "Ins2", "H19"]
    human.var_names = [*NAMES["human"][0], "INS", "H19"]
    with caplog.at_level(logging.INFO):
        adata = fit(ec.pp.combine({"human": human, "mouse": mouse}, species={"mouse": "Mus musculus"}))
    assert "3 of the 6 genes of 'mouse' have a one-to-one human orthologue" in caplog.text
    assert list(adata.var_names) == [*human.var_names, "Ins1", "Ins2", "H19 (mouse)"]
    alone = by_gene(ec.get.de(fit(mouse)))["pval"].droplevel("study")
    assert by_gene(ec.get.de(adata)).loc[("mouse", "TP53"), "pval"] == pytest.approx(alone["Trp53"])


def test_entrez_ids_of_two_species_are_not_mixed_up():
    # Ins1 has no one-to-one orthologue.
    mouse = table([*NAMES["mouse"][2], 16333])
    adata = ec.pp.combine({"human": table(NAMES["human"][2]), "mouse": mouse}, species={"mouse": "mouse"})
    assert list(adata.var_names) == [*NAMES["human"][2], "16333 (mouse)"]
    assert list(adata.var["original_1"]) == list(mouse["gene"].astype(str))
    for species in ("mouse", {"a": "mouse", "b": "mouse"}):
        alone = ec.pp.combine({"a": mouse, "b": mouse[:3]}, species=species)
        assert list(alone.var_names) == list(mouse["gene"].astype(str))


def test_genes_without_an_orthologue_match_within_their_species():
    studies = {"human": NAMES["human"][0], "a": [*NAMES["mouse"][2], 16333], "b": [*NAMES["mouse"][0], "Ins1"]}
    adata = ec.pp.combine({name: table(genes) for name, genes in studies.items()})
    assert list(adata.var_names) == [*NAMES["human"][0], "Ins1"]
    assert adata.varm["measured"][-1].tolist() == [False, True, True]


@pytest.mark.parametrize("header", ["", "fish,human\n"])
def test_a_map_in_a_file(header, tmp_path):
    path = tmp_path / "map.csv"
    path.write_text(header + PAIRS.to_csv(header=False, index=False))
    studies = {"human": table(NAMES["human"][0]), "fish": table(["actb1", "il6", "tp53", "hox"])}
    for gene_map in (path, str(path), {"fish": str(path)}):
        assert list(ec.pp.combine(studies, gene_map=gene_map).var_names) == ["ACTB", "IL6", "TP53", "hox"]


PAIRS = pd.DataFrame({"fish": ["actb1", "il6", "tp53", "hox", "hox"], "human": ["ACTB", "IL6", "TP53", "A", "B"]})


@pytest.mark.parametrize(
    "options",
    [
        {"gene_map": dict(PAIRS[:3].to_numpy())},
        {"gene_map": PAIRS, "species": {"fish": "zebrafish"}},
        {"gene_map": {"fish": PAIRS.set_index("fish")["human"]}},
    ],
)
def test_own_map(options):
    studies = {"human": table(NAMES["human"][0]), "fish": table(["actb1", "il6", "tp53", "hox"])}
    assert list(ec.pp.combine(studies, **options).var_names) == ["ACTB", "IL6", "TP53", "hox"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"species": {"mice": "mouse"}}, "names 'mice', but the inputs are 'a', 'b'"),
        ({"species": {"b": "zebrafish"}}, "not for 'zebrafish'.*gene_map"),
        ({"species": {"a": "mouse"}}, "0 of the 3 genes of 'a' are known mouse genes"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        ec.pp.combine({"a": table(NAMES["human"][0]), "b": table(NAMES["mouse"][0])}, **options)
