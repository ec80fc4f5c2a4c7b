"""Symbols against IDs, former symbols, and `pp.annotate`."""

import logging
from importlib.resources import files

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import fit, make_study, make_table

import equichange as ec
from equichange._command import main
from equichange._genes.tables import SPECIES, gene_table

# OR4F5 has no orthologue, and MALAT1 is no coding gene.
HUMAN = {
    "symbol": ["TP53", "ACTB", "OR4F5", "MALAT1", "HLA-DRA"],
    "ensembl": ["ENSG00000141510.18", "ENSG00000075624.1", "ENSG00000186092.7", "ENSG00000251562.2", "ENSG00000204287"],
    "entrez": [7157, 60, 79501, 378938, 3122],
}
COMMON = ["GAPDH", "IL6", "MYC", "EGFR", "CD4", "STAT1", "INS", "ALB"]


def named(genes, seed=0):
    adata = make_study(2, 2, n_genes=len(genes), seed=seed)
    adata.var_names = [str(gene) for gene in genes]
    return adata


def table(genes):
    return make_table(np.linspace(-1, 1, len(genes))).assign(gene=genes)


def combined(*inputs, **options):
    return ec.pp.combine({str(i): named(genes, i) for i, genes in enumerate(inputs)}, **options)


@pytest.mark.parametrize("kind", ["ensembl", "entrez"])
@pytest.mark.parametrize("make", [named, table])
def test_ids_against_symbols(kind, make, caplog):
    with caplog.at_level(logging.INFO):
        adata = ec.pp.combine({"ids": make(HUMAN[kind]), "symbols": named(HUMAN["symbol"][:0:-1])})
    assert list(adata.var_names) == HUMAN["symbol"]
    assert adata.varm["measured"].sum(axis=0).tolist() == [5, 4]
    assert list(adata.var["original_0"]) == list(map(str, HUMAN[kind]))
    assert "5 of the 5 human" in caplog.text


def test_ensembl_against_entrez():
    adata = combined(HUMAN["entrez"], HUMAN["ensembl"])
    assert list(adata.var_names) == [name.split(".")[0] for name in HUMAN["ensembl"]]
    assert adata.varm["measured"].all()


@pytest.mark.parametrize(
    ("first", "second", "gene"),
    [
        ("C9orf3", "C9ORF3", "C9orf3"),
        ("C9ORF3", "AOPEP", "AOPEP"),
        ("SEPT2", "SEPTIN2", "SEPTIN2"),
        ("DKFZp434H1419", "DKFZP434H1419", "DKFZp434H1419"),
    ],
)
def test_two_symbols_of_one_gene(first, second, gene):
    for one, other in ((first, second), (second, first)):
        adata = combined([one, *COMMON], [other, *COMMON])
        assert list(adata.var_names) == [gene, *COMMON]
        assert adata.varm["measured"].all()


def test_two_features_of_one_input_stay_two():
    adata = combined(["SEPT2", "SEPTIN2", "TP53", *COMMON], ["SEPT2", "ACTB", *COMMON], [4735, 7157, 60])
    assert adata.varm["measured"][:2].tolist() == [[True, True, False], [True, False, True]]


@pytest.mark.parametrize("common", [["wg", "hh", "Act5C", "Adh", "N", "Myc"], ["ACT1", "CDC28", "GAL4", "HO"], COMMON])
def test_letter_case_alone_matches_nothing(common):
    assert set(combined(["dl", *common], ["Dl", *common]).var_names) == {"dl", "Dl", *common}


def test_a_rodents_symbols_in_capitals():
    mouse = ["Trp53", "Ins1", "Actb", "Il6", "H2-Aa", "Myc"]
    assert list(combined([name.upper() for name in mouse[2:]], mouse).var_names) == mouse[2:] + mouse[:2]


def test_an_accession_is_no_entrez_id():
    assert {"X16333", "16333"} < set(combined(["X16333", *HUMAN["symbol"]], [16333, 22059, 11461]).var_names)


@pytest.mark.parametrize("numbers", [range(5), range(1, 300), range(1, 20_000, 3)])
def test_row_numbers_are_no_entrez_ids(numbers):
    with pytest.raises(ValueError, match="no genes in common"):
        combined(numbers, ["A1BG", "A2M", "NAT1", *COMMON])
    with pytest.raises(ValueError, match="species of the genes cannot be told"):
        ec.pp.annotate(named(numbers))


def test_species_that_cannot_be_told():
    graft = [*HUMAN["entrez"], 22059, 11461, 16193, 16333]
    with pytest.raises(ValueError, match="species of '0' cannot be told, since it mixes genes of human and mouse"):
        combined(graft, HUMAN["symbol"])
    assert combined(graft, HUMAN["symbol"], species={"0": "human"}).varm["measured"].all(axis=1).sum() == 5


@pytest.mark.parametrize("seed", range(4))
def test_no_feature_is_lost_or_merged(seed):
    """Inputs of random names of a few genes, former names and names of no gene included."""
    rng, inputs = np.random.default_rng(seed), {}
    for number, (species, kind) in enumerate([("human", "symbol"), ("human", "symbol"), ("human", "entrez")]):
        names = pd.Series(gene_table(species).names(np.arange(20_000, 21_500), kind)).dropna()
        inputs[str(number)] = named([*names.sample(frac=0.7, random_state=rng), f"spike{number}"], number)
    adata = ec.pp.combine(inputs)
    for number, data in enumerate(inputs.values()):
        own = adata[adata.obs["study"] == str(number), adata.varm["measured"][:, number]]
        np.testing.assert_array_equal(own.X, data[:, list(own.var.get(f"original_{number}", own.var_names))].X)
        assert own.n_vars == data.n_vars


def test_inputs_that_match_read_no_table():
    gene_table.cache_clear()
    for inputs in [(HUMAN["ensembl"][1:], HUMAN["ensembl"][:-1]), (["SEPT2", *COMMON], COMMON), (HUMAN["entrez"],)]:
        assert combined(*inputs).var.columns.empty
    assert gene_table.cache_info().currsize == 0


def test_the_tables():
    folder = files("equichange._genes") / "data"
    assert sum(len(file.read_bytes()) for file in folder.iterdir()) < 3_000_000
    for species in SPECIES:
        rows = gene_table(species)._rows.drop(columns="is_first")
        assert all(names.dropna().is_unique for _, names in rows.items())
        assert rows.drop(columns="human_entrez").notna().all(axis=1).sum() > 18_000
        assert species == "human" or rows["human_entrez"].count() > 16_000


@pytest.mark.parametrize(
    ("ids", "symbols"),
    [
        (HUMAN["ensembl"], HUMAN["symbol"]),
        (HUMAN["entrez"], HUMAN["symbol"]),
        ([22059, 16333], ["Trp53", "Ins1"]),
        (["ENSRNOG00000010756", "ENSMUSG00000059552.1"], ["Tp53", "Trp53"]),
        (["SEPT2", "ENSG00000141510", "ACTB"], ["SEPT2", "TP53", "ACTB"]),
    ],
)
def test_annotate(ids, symbols):
    adata = named(ids)
    assert list(ec.pp.annotate(adata, copy=True).var["symbol"]) == symbols
    assert "symbol" not in adata.var


def test_annotate_keeps_what_is_there(tmp_path):
    adata = named([*HUMAN["entrez"], "ERCC-00002"])
    adata.var["symbol"] = ["p53", "", None, None, None, None]
    ec.pp.annotate(adata)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    symbols = ad.read_h5ad(tmp_path / "saved.h5ad").var["symbol"]
    assert list(symbols[:5]) == ["p53", *HUMAN["symbol"][1:]]
    assert pd.isna(symbols["ERCC-00002"])


@pytest.mark.parametrize("kind", ["symbol", "ensembl", "entrez"])
@pytest.mark.parametrize("n_unknown", [1, 2])
def test_annotate_after_combining_species(kind, n_unknown):
    unknown = range(999_999_990, 999_999_990 + n_unknown)
    adata = combined([22059, 11461, 22373, 16333, *unknown], HUMAN[kind], species={"0": "mouse"})
    ec.pp.annotate(adata)
    assert set(adata.var["symbol"].dropna()) == {*HUMAN["symbol"], "Wap", "Ins1"}
    assert adata.var["symbol"].isna().sum() == n_unknown


def test_annotate_takes_no_id_for_a_symbol():
    adata = named([*COMMON, "22373", "16333 (mouse)", "ENSDARG00000035559"])
    ec.pp.annotate(adata)
    assert list(adata.var["symbol"].dropna()) == COMMON


@pytest.mark.parametrize(
    ("gene", "neighbour", "human"),
    [
        (74030, 408057, "RIN2"),
        (13423, 100503676, "DNASE2"),
        (67269, 319469, "AGTPBP1"),
        (22317, 78668, "VAMP1"),
        (209707, 100041576, "LCORL"),
        (54204, 100043580, "SEPTIN1"),
        (11668, 320092, "ALDH1A1"),
    ],
)
def test_a_feature_that_overlaps_a_gene_is_not_that_gene(gene, neighbour, human):
    for ids in ([neighbour, gene], [gene], [neighbour]):
        adata = combined([22059, 11461, *ids], ["TP53", "ACTB", human], species={"0": "mouse"})
        assert adata.var["original_0"].dropna().get(human) == (str(gene) if gene in ids else None)


@pytest.mark.parametrize(
    "rat",
    [["Actb", "Nras", "Ppa1"], [81822, 24605, 294504], [f"ENSRNOG{n:011}" for n in (34254, 23079, 63854)]],
)
def test_rat_genes_that_ensembl_names_after_others(rat):
    adata = combined(rat, ["ACTB", "NRAS", "PPA1", "KRAS", "SAR1A"], species={"0": "rat"})
    assert adata.var["original_0"].dropna().to_dict() == dict(zip(["ACTB", "NRAS", "PPA1"], map(str, rat), strict=True))


@pytest.mark.parametrize("species", ["mouse", "rat"])
def test_orthologues_that_share_an_id_with_a_neighbour(species):
    genes = ["Acbd6", "Dctn1", "Klhl23", "Omg", "Calm1", "Smad2", "Il4i1"]
    adata = combined(genes, [gene.upper() for gene in genes], species={"0": species})
    assert adata.var["original_0"].to_dict() == {gene.upper(): gene for gene in genes}


def test_mouse_ids_against_human_sets():
    mouse = gene_table("mouse")
    genes = np.flatnonzero(mouse._rows[["entrez", "human_entrez"]].notna().all(axis=1))[:300]
    symbols = gene_table("human").names(mouse.in_human(genes), "symbol")
    sets = {f"set {i}": symbols[i::10] for i in range(10)}
    results = []
    for names in (mouse.names(genes, "entrez"), symbols):
        adata = make_study(n_genes=300)
        adata.var_names = names
        ec.tl.enrich(fit(adata), sets, key="de")
        results.append(ec.get.enrich(adata).drop(columns="genes"))
    pd.testing.assert_frame_equal(*results)
    assert (results[0]["size"] == 30).all()


def test_signatures_and_queries_in_other_names():
    adata = make_study(n_genes=5)
    adata.var_names, weights = HUMAN["symbol"], [1.0, -2.0, 0.5, 3.0, -1.0]
    fit(adata)
    by_symbol, by_id = (pd.Series(weights, HUMAN[kind]) for kind in ("symbol", "entrez"))
    pd.testing.assert_frame_equal(*(ec.get.similarity(adata, query=query) for query in (by_symbol, by_id)))
    pd.testing.assert_frame_equal(*(ec.tl.score(adata, signature, copy=True).obs for signature in (by_symbol, by_id)))


@pytest.mark.parametrize("options", ["", "--species mouse", "--gene-map map.csv"])
def test_the_command_shows_symbols(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    named([22059, 11461, 16193, 16333]).write_h5ad("mouse.h5ad")
    (tmp_path / "map.csv").write_text("old,new\n16333,16334\n")
    assert main(f"run mouse.h5ad --condition group --control control {options} -o r.xlsx".split()) == 0
    symbols = pd.read_excel("r.xlsx", "de", engine="openpyxl")["symbol"]
    assert set(symbols) == {"Trp53", "Actb", "Il6", "Ins2" if "map" in options else "Ins1"}
