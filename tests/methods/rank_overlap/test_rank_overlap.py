import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import by_gene, fit, fitted_studies, make_study, make_table, refused, saved_and_read, shared_control

import equichange as ec

SIGNS = {"up": (1, 1), "down": (-1, -1), "up_down": (1, -1), "down_up": (-1, 1)}


def mapped(adata, *studies, **options):
    ec.tl.rank_overlap(adata, *studies, **{"n_resamples": 99} | options)
    return ec.get.rank_overlap(adata).set_index("quadrant")


@pytest.fixture(scope="module")
def crossed():
    """Some genes go up in both studies, and some up in `a` and down in `b`."""
    effects = {"a": np.repeat([2, 2, 0], [40, 40, 320]), "b": np.repeat([2, -2, 0], [40, 40, 320])}
    return fit(ec.pp.combine({name: make_study(8, 8, effect=own, seed=ord(name)) for name, own in effects.items()}))


def test_counts_equal_set_intersections_with_ties_gaps_and_unequal_lists():
    rng = np.random.default_rng(0)
    z = (rng.normal(size=300) + rng.normal(size=(2, 300))).round(1)
    z[0, rng.choice(300, 20)] = np.nan
    adata = ec.pp.combine({"a": make_table(z[0], se=1)[:280], "b": make_table(z[1], se=1)[30:]}, complete=True)
    peaks, cells = mapped(adata, step=7), ec.get.rank_overlap_map(adata)
    common = pd.DataFrame(z.T).rename(index="g{}".format)[30:280].dropna()

    def top(study, sign, rank):
        ordered = (sign * common[study]).sort_values(ascending=False)
        assert 0 < ordered.iloc[rank - 1] > ordered.iloc[rank]
        return set(ordered.index[:rank])

    for quadrant, own in cells.groupby("quadrant"):
        first, second = SIGNS[quadrant]
        a, b = {i: top(0, first, i) for i in set(own["rank_a"])}, {j: top(1, second, j) for j in set(own["rank_b"])}
        assert own["n_genes"].tolist() == [len(a[i] & b[j]) for i, j in zip(own["rank_a"], own["rank_b"], strict=True)]
        assert max(a) == (first * common[0] > 0).sum()
        tails = stats.hypergeom.sf(own["n_genes"] - 1, len(common), own["rank_a"], own["rank_b"])
        np.testing.assert_allclose(own["surprise"], -np.log10(tails), atol=1e-8)
        peak, best = peaks.loc[quadrant], own.loc[own["surprise"].idxmax()]
        assert (peak["rank_a"], peak["rank_b"]) == (best["rank_a"], best["rank_b"])
        assert set(peak["genes"].split(";")) - {""} == a[peak["rank_a"]] & b[peak["rank_b"]]


def test_quadrants_genes_and_labels(crossed, tmp_path):
    table = mapped(crossed)
    assert set(table.index[table["pval"] < 0.05]) == {"up", "up_down"}
    found = set(table.loc["up_down", "genes"].split(";"))
    assert len(found & {f"g{i}" for i in range(40, 80)}) > 0.8 * max(len(found), 40)
    again = saved_and_read(crossed, tmp_path)
    pd.testing.assert_frame_equal(ec.get.rank_overlap(again).set_index("quadrant"), table)
    labels = [text.get_text() for text in ec.pl.rank_overlap(again, show=False).texts]
    assert f"Up in a,\ndown in b\np = {table.loc['up_down', 'pval']:.2g}" in labels
    assert len(labels) == 4


def test_order_of_studies_and_genes(crossed):
    table = mapped(crossed).sort_index()
    swapped = mapped(crossed[:, ::-1].copy(), ["b", "a"], n_jobs=1)
    swapped = swapped.rename(index={"up_down": "down_up", "down_up": "up_down"}).sort_index()
    pd.testing.assert_frame_equal(swapped.assign(rank_a=swapped["rank_b"], rank_b=swapped["rank_a"]), table)


def test_a_shared_control_is_no_overlap_as_samples_or_as_tables():
    rejected = []
    for seed in range(3):
        adata = fit(shared_control(seed=seed, effect=np.zeros(400)), case=["a", "b"])
        de = by_gene(ec.get.de(adata))
        tables = ec.pp.combine({name: de.loc[name].reset_index() for name in "ab"})
        rejected += [mapped(own)["pval"].min() < 0.05 for own in (adata, tables)]
        assert ec.get.rank_overlap_map(adata)["surprise"].max() > 4
    assert sum(rejected) <= 2


def test_a_table_against_samples():
    samples = make_study(8, 8, effect=np.repeat([2, 0], [80, 320]))
    other = make_table(np.repeat([-2, 0], [80, 320]), rng=np.random.default_rng(0))
    table = mapped(fit(ec.pp.combine({"samples": samples, "table": other})), ["samples", "table"])
    assert list(table.index[table["pval"] < 0.05]) == ["up_down"]


def test_too_few_replicates_and_too_fine_a_map(caplog):
    assert mapped(fitted_studies(n_case=3, n_control=3))["pval"].min() >= 0.1
    assert "no p-value below 0.1 is possible" in caplog.text
    adata = fitted_studies(n_genes=1200)
    with refused(adata, "`step` must be at least 2"):
        ec.tl.rank_overlap(adata, step=1)


@pytest.mark.parametrize(
    ("n_up", "n_down", "sign", "found"),
    [(600, 0, 1, {"up"}), (1000, 0, -1, {"up_down"}), (600, 100, 1, {"up", "down"})],
)
def test_overlap_on_one_side_makes_none_on_the_other(n_up, n_down, sign, found):
    rng = np.random.default_rng(0)
    truth = np.repeat([1.5, -1.5, 0], [n_up, n_down, 2000 - n_up - n_down])
    adata = ec.pp.combine({"a": make_table(truth, rng=rng), "b": make_table(sign * truth, rng=rng)})
    ec.tl.rank_overlap(adata, n_resamples=200)
    assert set(ec.get.rank_overlap(adata).query("pval < 0.05")["quadrant"]) == found
