"""One gene under several spellings, and several genes under one name."""

import numpy as np
import pytest
from support import make_study, make_table

import equichange as ec

COMMON = [f"G{i}" for i in range(8)]


def named(genes):
    adata = make_study(2, 2, n_genes=len(genes))
    adata.var["symbol"] = genes
    return adata


def combined(*inputs):
    return ec.pp.combine({str(i): named(genes) for i, genes in enumerate(inputs)}, gene_symbols="symbol")


@pytest.mark.parametrize(
    ("first", "second", "gene"),
    [
        ("HLA-DRA", "HLA.DRA", "HLA-DRA"),
        ("1110008F13Rik", "X1110008F13Rik", "1110008F13Rik"),
        ("Metazoa_SRP", "Metazoa-SRP", "Metazoa_SRP"),
        ("NM_000546.5", "NM_000546.6", "NM_000546"),
        ("ENSG00000141510.5_2", "ENSG00000141510.6", "ENSG00000141510"),
        ("TP53 /// TP53", "TP53", "TP53"),
        ("P1;P2", "P1;P2", "P1;P2"),
    ],
)
def test_spellings_of_one_gene(first, second, gene):
    for one, other in ((first, second), (second, first)):
        adata = combined([one, *COMMON], [other, *COMMON])
        assert list(adata.var_names) == [gene, *COMMON]
        assert adata.varm["measured"].all()


def test_names_that_one_input_tells_apart_stay_apart():
    assert combined(["A-1", "A.1", *COMMON], ["A.1", *COMMON]).n_vars == 10


@pytest.mark.parametrize("mark", [" /// ", "///", ";", ", ", "|"])
def test_a_feature_of_several_genes_is_left_out(mark, caplog):
    genes = [f"G0{mark}MIR9", *COMMON]
    adata = combined(genes, COMMON)
    assert list(adata.var_names) == COMMON
    np.testing.assert_array_equal(adata.X[:4], named(genes).X[:, 1:])
    assert "1 features of '0' that name several genes" in caplog.text


@pytest.mark.parametrize("kind", [float, str])
def test_entrez_ids_that_a_gap_made_floats(kind):
    ids = np.array([7157, 60, np.nan, 2597])
    table = make_table([0.1, -0.2, 0.3], gene=["60", "2597", "7157"])
    adata = ec.pp.combine({"a": named([kind(x) if x == x else None for x in ids]), "b": table}, gene_symbols="symbol")
    assert list(adata.var_names) == ["7157", "60", "2597"]
