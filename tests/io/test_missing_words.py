"""The readers and `pp.combine` agree on which words mean missing."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import equichange as ec

GENES = ["Act5C", "nan", "na", "N/A", "---"]


def test_the_fly_genes_stay_and_gaps_go_in_every_reader():
    table = pd.DataFrame({"gene": GENES, "log_fc": [1, -1, 0.1, 2, 3], "pval": [0.01, 0.01, 0.9, 0.1, 0.1]})
    matrix = pd.DataFrame({"gene": GENES, "a": range(5), "b": range(5)})
    samples = AnnData(np.ones((2, 5)), var=pd.DataFrame(index=GENES))
    assert list(ec.io.read_de(table)["gene"]) == GENES[:3]
    assert list(ec.io.read_matrix(matrix).var_names) == GENES[:3]
    assert list(ec.pp.combine({"one": samples}).var_names) == GENES[:3]


def test_gaps_that_were_made_text_are_no_gene():
    var = pd.DataFrame({"symbol": ["ACTB", "nan", "nan", "TP53"]}, index=list("abcd"))
    combined = ec.pp.combine({"one": AnnData(np.ones((2, 4)), var=var)}, gene_symbols="symbol", duplicates="sum")
    assert list(combined.var_names) == ["ACTB", "TP53"]


@pytest.mark.parametrize("word", ["n/a", "NULL", "null", "NAN", "#n/a", "-"])
def test_a_word_among_numbers_is_missing_but_may_be_a_label_elsewhere(tmp_path, word):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text(f"sample,age,drug,genotype,salt\na,41,+,WT,Na\nb,{word},-,NULL,K\nc,57,N/a,none,na\n")
    obs = ec.io.read_matrix(pd.DataFrame({"gene": ["g"], "a": [1], "b": [2], "c": [3]}), samples=sheet).obs
    np.testing.assert_array_equal(obs["age"], [41, np.nan, 57])
    assert list(obs["drug"].dropna()) == ["+", "-"]
    assert list(obs["genotype"]) == ["WT", "NULL", "none"]
    assert list(obs["salt"].dropna()) == ["Na", "K"]
