"""Files of gene sets, by rows and by columns."""

import pandas as pd
import pytest

from equichange.io._gene_sets import read_gene_sets

KNOWN = [f"G{i}" for i in range(30)]
SETS = {"first": KNOWN[:5], "second": KNOWN[3:12], "third": KNOWN[20:24]}
EXPECTED = {name: set(genes) for name, genes in SETS.items()}


def by_columns(sets):
    return pd.DataFrame({name: pd.Series(genes) for name, genes in sets.items()})


@pytest.mark.parametrize("n_sets", [1, 2, 3])
@pytest.mark.parametrize(("sep", "index"), [(",", False), (";", True), ("\t", False)])
def test_a_set_per_column(tmp_path, n_sets, sep, index):
    by_columns(SETS).iloc[:, :n_sets].to_csv(tmp_path / "sets.csv", sep=sep, index=index)
    assert read_gene_sets(tmp_path / "sets.csv", KNOWN) == dict(list(EXPECTED.items())[:n_sets])


def test_gmx(tmp_path):
    by_columns({name: ["na", *genes] for name, genes in SETS.items()}).to_csv(tmp_path / "s.gmx", sep="\t", index=False)
    assert read_gene_sets(tmp_path / "s.gmx") == EXPECTED


@pytest.mark.parametrize("description", [[], ["about it"]])
def test_a_set_per_row(tmp_path, description):
    (tmp_path / "sets.csv").write_text("\n".join(",".join([name, *description, *SETS[name]]) for name in SETS))
    assert read_gene_sets(tmp_path / "sets.csv", KNOWN) == EXPECTED


@pytest.mark.parametrize("description", ["", "{}"])
def test_regulons_by_row(tmp_path, description):
    sets = dict(zip(KNOWN[-3:], SETS.values(), strict=True))
    (tmp_path / "s.txt").write_text("\n".join("\t".join([tf, description.format(tf), *sets[tf]]) for tf in sets))
    assert list(read_gene_sets(tmp_path / "s.txt", KNOWN).values()) == list(EXPECTED.values())


def test_a_row_per_gene(tmp_path):
    pd.Series(SETS).explode().rename_axis("source").rename("target").to_csv(tmp_path / "net.csv")
    assert read_gene_sets(tmp_path / "net.csv") == EXPECTED


def test_entrez_ids_that_gaps_made_floats(tmp_path):
    by_columns({"a": [7157, 60], "b": [60, 2597, 1956]}).to_csv(tmp_path / "sets.csv", index=False)
    assert read_gene_sets(tmp_path / "sets.csv", ["7157", "60"])["a"] == {"7157", "60"}


def test_sets_that_are_named_after_genes_are_not_guessed(tmp_path):
    by_columns(dict(zip(KNOWN[-3:], SETS.values(), strict=True))).to_csv(tmp_path / "sets.csv", index=False)
    with pytest.raises(ValueError, match="If each column is a set"):
        read_gene_sets(tmp_path / "sets.csv", KNOWN)
