import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import by_gene, fit, make_study, saved_and_read

import equichange as ec


def named(names, **options):
    adata = make_study(n_genes=len(names), **options)
    adata.var_names = names
    return adata


@pytest.mark.parametrize("kinds", ["dense dense", "sparse sparse", "sparse dense"])
@pytest.mark.parametrize("counts", [False, True])
def test_each_study_is_fitted_as_it_would_be_alone(kinds, counts):
    first = make_study(counts=counts)[:, :150].copy()
    second = make_study(seed=1, counts=counts)[:, :49:-1].copy()
    for adata, kind in zip((first, second), kinds.split(), strict=True):
        adata.X = sparse.csr_matrix(adata.X) if kind == "sparse" else adata.X
    adata = ec.pp.combine({"a": first, "b": second})
    assert sparse.issparse(adata.X) == ("sparse" in kinds)
    assert adata.obs_names.is_unique
    assert adata.varm["measured"].sum(axis=0).tolist() == [150, 150]
    table = by_gene(ec.get.de(fit(adata)))
    for name, alone in (("a", first), ("b", second)):
        pd.testing.assert_frame_equal(
            table.loc[name].dropna(subset="mean_expr"), by_gene(ec.get.de(fit(alone))).loc["case"]
        )


def test_inner_join_layers_and_inputs_untouched(caplog):
    first, second = make_study(), make_study(seed=1)[:, 100:].copy()
    first.layers["both"], second.layers["both"], first.layers["one"] = first.X + 1, second.X + 1, first.X
    adata = ec.pp.combine({"a": first, "b": second}, join="inner")
    assert list(adata.var_names) == list(second.var_names)
    np.testing.assert_array_equal(adata.layers["both"], np.vstack([first.X[:, 100:], second.X]) + 1)
    assert "Leaving out the layers 'one'" in caplog.text
    assert "study" not in first.obs


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_annotations_that_differ_can_be_saved(kind, tmp_path):
    first, second = make_study(), make_study(seed=1)[:, 50:].copy()
    first.obs = first.obs.assign(donor=range(10), treated=True, note=list("abcdefghij"), study="GSE1")
    first.obs["dose"] = pd.Categorical([1, 2] * 5)
    first.var["chromosome"], second.var["chromosome"], second.var["flag"] = "1", "1", True
    first.var["mean"], second.var["mean"] = 1.0, 2.0
    adata = saved_and_read(ec.pp.combine({"a": first, "b": second}), tmp_path, kind)
    assert adata.obs["donor"].tolist()[9:11] == ["9", "d0"]
    assert adata.obs["treated"].isna().tolist() == [False] * 10 + [True] * 10
    assert adata.obs["study_original"].iloc[0] == "GSE1"
    assert isinstance(adata.obs["dose"].dtype, pd.CategoricalDtype)
    assert list(adata.var) == ["chromosome", "flag"]


def test_renaming_the_studies_keeps_what_was_measured():
    first, second = make_study(), make_study(seed=1)[:, 100:].copy()
    second.X = sparse.csr_matrix(second.X)
    adata = ec.pp.combine({"a": first, "b": second})
    adata.obs["study"] = adata.obs["study"].cat.rename_categories(["b", "a"])
    assert by_gene(ec.get.de(fit(adata))).loc["a", "mean_expr"].notna().sum() == 100


def test_ensembl_versions_are_matched_and_collisions_reported(caplog):
    ids = [f"ENSG{number:011}" for number in range(30)]
    versioned = named([f"{name}.7" for name in ids] + [f"{ids[0]}.7_PAR_Y"], counts=True)
    adata = ec.pp.combine({"a": versioned, "b": named(ids, counts=True)})
    assert list(adata.var_names) == [*ids, f"{ids[0]}_PAR_Y"]
    assert "_PAR_Y' collide" in caplog.text
    summed = ec.pp.combine({"a": versioned, "b": named(ids, counts=True)}, duplicates="sum")
    np.testing.assert_array_equal(summed.X[:10, 0], versioned.X[:, 0] + versioned.X[:, -1])
    assert ec.pp.combine({"a": versioned, "b": versioned}).var_names[0] == f"{ids[0]}.7"


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ([f"ENSG{n:011}" for n in range(100)], "no genes in common.*'GENE0'.*'ENSG00000000000'.*gene_symbols"),
        (["GENE0", *(f"ENSG{n:011}" for n in range(99))], "only 1 genes in common"),
        (["GENE0", *(f"Gene{n}" for n in range(1, 100))], "letter case.*'GENE1'.*'Gene1'"),
    ],
)
def test_names_of_different_kinds(other, message):
    with pytest.raises(ValueError, match=message):
        ec.pp.combine({"a": named([f"GENE{n}" for n in range(100)]), "b": named(other)})


def test_dates_are_reported_and_kept(caplog):
    adata = ec.pp.combine({"a": named(["2-Sep", "TP53", "MARCH2"]), "b": named(["SEPT2", "TP53", "MARCH2"])})
    assert "dates: '2-Sep'." in caplog.text
    assert list(adata.var_names) == ["2-Sep", "TP53", "MARCH2", "SEPT2"]


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_probes_become_genes(convert):
    probes = named(["p1", "p2", "p3", "p4"])
    probes.X = convert(np.tile(np.array([100, 200, 30, 4], np.uint8), (10, 1)))
    probes.var["symbol"] = ["A", "A", "B", None]
    studies = {"a": probes, "b": named(["B", "A"])}
    with pytest.raises(ValueError, match=r"duplicate gene names: 'A'.*sum.*max_mean"):
        ec.pp.combine(studies, gene_symbols="symbol")
    for rule, expected in {"sum": [300, 30], "max_mean": [200, 30]}.items():
        assert ec.pp.combine(studies, gene_symbols="symbol", duplicates=rule).to_df().iloc[0].tolist() == expected
    dropped = ec.pp.combine(studies, gene_symbols="symbol", duplicates="drop")
    assert dropped[:, "A"].varm["measured"].tolist() == [[False, True]]


@pytest.mark.parametrize(
    ("studies", "options", "message"),
    [
        ([make_study()], {}, "takes a dictionary"),
        ({"a": np.zeros((2, 2))}, {}, "is a ndarray"),
        ({"a": ec.pp.combine({"x": make_study()})}, {}, "itself combined"),
        ({"a": make_study()}, {"gene_symbols": "symbol"}, "no input has a column 'symbol'"),
        ({"a": make_study()}, {"join": "left"}, "`join`"),
    ],
)
def test_bad_arguments(studies, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ec.pp.combine(studies, **options)


def test_the_genes_of_another_input_do_not_change_a_fit():
    uneven = make_study(4, 16, n_genes=300)
    uneven.X[:4] += np.random.default_rng(1).normal(0, 0.4, (4, 300))
    alone = ec.get.de(fit(uneven.copy())).set_index("gene")["se"]
    assert "unequal variances" in ec.get.studies(fit(uneven.copy()))["notes"][0]
    together = ec.get.de(fit(ec.pp.combine({"a": uneven, "b": make_study(n_genes=6000, seed=1)})))
    np.testing.assert_allclose(together.query("study == 'a'").set_index("gene")["se"][alone.index], alone)
