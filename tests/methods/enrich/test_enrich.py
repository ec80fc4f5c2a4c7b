import gzip

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import external, fit, fitted_studies, make_table, refused

import equichange as ec

every_method = pytest.mark.parametrize("method", ["auto", "ecea", "ora"])


def names(numbers):
    return [f"g{number}" for number in numbers]


SETS = {"same/way": names(range(30)), "opposite": names(range(100, 130)), "unchanged": names(range(500, 560))}


def compared(effect_a, effect_b):
    rng = np.random.default_rng(0)
    adata = ec.pp.combine({"a": make_table(effect_a, rng=rng), "b": make_table(effect_b, rng=rng)}, complete=True)
    ec.tl.eci(adata, independent=True, n_resamples=10)
    return adata


@pytest.fixture
def adata():
    """Genes 0 to 99 are equivalent and 100 to 149 inverse. Only one study has those from 900."""
    return compared(np.repeat([2, 2, 0], [100, 50, 850]), np.repeat([2, -2, 0], [100, 50, 750]))


def run(adata, sets, **options):
    ec.tl.enrich(adata, sets, **options)
    return ec.get.enrich(adata).set_index("set")


@every_method
def test_calls_and_genes(adata, method):
    table = run(adata, SETS | {"small": ["g1"]}, method=method)
    assert table["call"].to_dict() == {"same/way": "equivalent", "opposite": "inverse", "unchanged": "none"}
    assert table["direction"][["same/way", "opposite"]].tolist() == ["up", "up_down"]
    assert set(table.loc["opposite", "genes"].split(";")) == set(SETS["opposite"])
    assert ec.get.enrich(adata[:, ["g100", "g999"]]).set_index("set").loc["opposite", "genes"] == "g100"
    assert (ec.get.enrich(adata[:, ["g999"]])["genes"] == "").all()
    widths = [bar.get_width() for bar in ec.pl.enrich(adata, show=False).patches]
    assert sorted(widths) == sorted(table["score"][table["score"] != 0])
    pd.testing.assert_frame_equal(
        run(adata[:, ::-1].copy(), dict(reversed(SETS.items())), method=method, n_jobs=1), table
    )


def test_a_signed_set_is_tested_in_halves():
    effect = np.repeat([2, -2, 0], [30, 30, 940])
    signed = pd.DataFrame({"source": "own", "target": names(range(60)), "weight": effect[:60]})
    table = run(compared(effect, effect), pd.concat([signed, signed[30:].assign(source="repressed")]))
    assert (table["call"] == "equivalent").all()
    assert table["direction"].to_dict() == {"own (positive)": "up", "own (negative)": "down", "repressed": "down"}


def test_ora_is_fishers_test_on_the_tested_genes(adata):
    members = [*names(range(90, 100)), *names(range(870, 950)), "not measured"]
    row = run(adata, {"set": members}, method="ora").loc["set"]
    genes = ec.get.eci(adata).dropna(subset="pval")
    counts = pd.crosstab(genes["gene"].isin(members), genes["call"] == "equivalent")
    assert row["size"] == 40
    assert row["pval"] == pytest.approx(2 * stats.fisher_exact(counts, "greater").pvalue)


def test_ecea_agrees_with_shuffling_the_running_sum(adata):
    eci = ec.get.eci(adata).dropna(subset="eci").sort_values("eci", ascending=False)
    members = names([*range(6), *range(300, 320)])

    def score(inside):
        weights = np.abs(eci["eci"].to_numpy()) * inside
        walk = np.cumsum(weights / weights.sum() - ~inside / np.sum(~inside))
        return walk[np.abs(walk).argmax()]

    inside, rng = eci["gene"].isin(members).to_numpy(), np.random.default_rng(0)
    null = np.array([score(rng.permutation(inside)) for _ in range(4000)])
    row = run(adata, {"set": members}, method="ecea").loc["set"]
    assert row["score"] == pytest.approx(score(inside) / null[null > 0].mean(), rel=0.05)
    assert row["pval"] == pytest.approx(np.mean(null[null > 0] >= score(inside)), abs=0.03)


@every_method
def test_random_sets(adata, method):
    rng = np.random.default_rng(0)
    sets = {f"set {i}": names(rng.choice(900, rng.integers(10, 80), replace=False)) for i in range(1000)}
    assert (run(adata, sets, method=method)["pval"] < 0.05).mean() <= 0.065


def test_among_agreeing_genes_only_opposite_change_is_inverse(capfd):
    adata = compared(np.repeat([2, 2, 0], [400, 30, 570]), np.repeat([2, -2, 0], [400, 30, 570]))
    table = run(adata, {"unchanged": names(range(600, 800)), "opposite": names(range(400, 500))}, method="ecea")
    assert table["call"].to_dict() == {"opposite": "inverse", "unchanged": "none"}
    assert table.loc["unchanged", "pval"] > 0.05
    assert "NaN" not in capfd.readouterr().err


@every_method
def test_interferon_response_in_the_quickstart(method):
    adata = ec.datasets.influenza()
    sick = adata.obs["outcome"] == "symptomatic"
    ec.tl.de(adata, "hours", case=69, control=0, study="sex", block="subject", mask_obs=sick)
    ec.tl.eci(adata, n_resamples=10)
    table = run(adata, external("data/gene_sets/h.all.v7.0.symbols.gmt"), method=method)
    assert table.filter(like="INTERFERON", axis=0)["call"].tolist() == ["equivalent"] * 2


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\t\t\r\n\r\n").encode("utf-16"),
        lambda text: ("My sets\n" + text.replace("\t", ",")).encode("utf-8-sig"),
    ],
)
def test_sources_of_sets(adata, save, tmp_path):
    expected = run(adata, SETS, method="ora")
    path = tmp_path / "sets.gmt"
    path.write_bytes(save("".join("\t".join([name, "", *genes]) + "\n" for name, genes in SETS.items())))
    table = pd.Series(SETS).explode().rename_axis("source").reset_index(name="target")
    for source in (path, table):
        pd.testing.assert_frame_equal(run(adata, source, method="ora"), expected)


def test_groups_are_tested_one_by_one():
    parts = {name: fitted_studies(seed=seed) for seed, name in enumerate(["T", "B"])}
    adata = fit(ad.concat(parts, label="cell_type", index_unique="-"), study="study", groupby="cell_type")
    for own in (adata, parts["B"]):
        ec.tl.eci(own, n_resamples=10)
    grouped = run(adata, SETS)
    pd.testing.assert_frame_equal(grouped[grouped["group"] == "B"].drop(columns="group"), run(parts["B"], SETS))
    assert len(ec.pl.enrich(adata, show=False)) == 2


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"ids": [f"ENSG{n}" for n in range(50)]}, "Only 0 of.*'ENSG0'.*'g"),
        ({"upper": [f"G{n}" for n in range(50)]}, "letter case"),
        ({"small": ["g1"]}, "Change `min_size`"),
        ({"text": "g1"}, "must be a list of genes"),
        ({}, "holds no genes"),
        (pd.DataFrame({"pathway": ["x"], "gene": ["g1"]}), "`source`.*`target`"),
    ],
)
def test_bad_sets(adata, sets, message):
    with refused(adata, message, (TypeError, ValueError)):
        ec.tl.enrich(adata, sets)
