"""The default test of gene sets, and gene sets for every kind of result."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from support import external, external_study, fit, fitted_studies, make_study, make_table, refused, saved_and_read

import equichange as ec

# Sets of 20 genes: up in all three studies, down in two, up in one, and unchanged.
CHANGES = {"all": [2, 2, 2], "two": [-2, 0, -2], "one": [0, 3, 0]} | {f"flat {i}": [0, 0, 0] for i in range(22)}
SETS = {name: [f"g{20 * number + i}" for i in range(20)] for number, name in enumerate(CHANGES)}


def cohorts():
    effects = np.repeat(list(CHANGES.values()), 20, axis=0).T
    return {
        name: make_study(8, 8, effect=own, seed=k) for k, (name, own) in enumerate(zip("abc", effects, strict=True))
    }


@pytest.fixture(scope="module")
def fitted():
    adata = fit(ec.pp.combine(cohorts()))
    ec.tl.replicability(adata, min_studies=2)
    ec.tl.meta(adata)
    ec.tl.sharing(adata)
    return adata


def calls(adata, **options):
    table = ec.get.enrich(adata, **options).query("call != 'none'")
    return set(table[[column for column in ("study", "set", "call") if column in table]].itertuples(index=False))


IN_EACH = {*((study, "all", "up") for study in "abc"), ("a", "two", "down"), ("c", "two", "down"), ("b", "one", "up")}


@pytest.mark.parametrize(
    ("key", "method", "expected"),
    [
        *((key, method, IN_EACH) for key in ("de", "sharing") for method in ("auto", "ora")),
        *(("replicability", method, {("all", "up"), ("two", "down")}) for method in ("auto", "ora")),
        ("meta", "auto", {("all", "up"), ("two", "down")}),
    ],
)
def test_each_kind_of_result_has_its_own_claim(fitted, key, method, expected):
    adata = ec.tl.enrich(fitted, SETS, key=key, method=method, alpha=0.02, copy=True)
    # The other sets are below the average of all genes, which one strong set raises.
    assert {call for call in calls(adata) if "flat" not in call[-2]} == expected
    assert len(calls(adata)) <= len(expected) + 1
    top = ec.get.enrich(adata).query("set == 'all'").iloc[0]
    assert 15 <= len(top["genes"].split(";")) == len(set(top["genes"].split(";")) & set(SETS["all"]))


def test_each_studys_own_test_is_kept_and_drawn(fitted, tmp_path):
    adata = saved_and_read(ec.tl.enrich(fitted, SETS, key="replicability", copy=True), tmp_path)
    alone = ec.tl.enrich(fitted, SETS, key="de", copy=True)
    pd.testing.assert_frame_equal(ec.get.enrich(adata, per_study=True), ec.get.enrich(alone).drop(columns="genes"))
    for own, n_sets, arrows in ((adata, 2, "↑↑↑↓↓"), (alone, 3, "↑↑↑↑↓↓")):
        ax = ec.pl.enrich(own, view="studies", n_sets=n_sets, show=False)
        assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b", "c"]
        assert "".join(sorted(text.get_text() for text in ax.texts)) == arrows
    assert len(ec.pl.enrich(alone, study="b", n_sets=4, show=False).patches) == 4


def test_coexpressed_sets_are_not_found_by_chance():
    rng, n_sets = np.random.default_rng(0), 400
    adata = make_study(effect=np.zeros(10 * n_sets))
    adata.X += np.repeat(rng.normal(size=(adata.n_obs, n_sets)), 10, axis=1)
    modules = dict(enumerate(adata.var_names.to_numpy().reshape(n_sets, 10)))
    ec.tl.enrich(fit(adata), modules)
    assert 0.01 < (ec.get.enrich(adata)["pval"] < 0.05).mean() < 0.09


def test_a_table_gets_the_assumed_correlation(caplog):
    rng = np.random.default_rng(0)
    noise = np.sqrt(0.9) * rng.normal(size=12_000) + np.sqrt(0.1) * np.repeat(rng.normal(size=400), 30)
    adata = ec.pp.combine({"table": make_table(noise, se=1), "other": make_table(noise[::-1], se=1)})
    modules = dict(enumerate(np.array([f"g{i}" for i in range(12_000)]).reshape(400, 30)))
    rates = []
    for correlation in (0.1, 0):
        ec.tl.enrich(adata, modules, key="de", studies=["table"], correlation=correlation)
        rates.append((ec.get.enrich(adata)["pval"] < 0.05).mean())
    assert 0.015 < rates[0] < 0.085 < 0.15 < rates[1]
    assert "assumed to have a correlation of 0.1" in caplog.text


def test_swapping_studies_and_signs(fitted):
    def result(adata, studies):
        ec.tl.eci(adata, studies, n_resamples=0)
        ec.tl.enrich(adata, SETS)
        return ec.get.enrich(adata).set_index("set").sort_index()

    adata = fitted.copy()
    fit(adata, case="control", control="case", mask_obs=adata.obs["study"] == "c", name="flipped")
    plain, flipped = result(adata, ["a", "c"]), result(adata[:, ::-1].copy(), ["flipped", "a"])
    np.testing.assert_allclose(flipped[["score", "padj"]] * [-1, 1], plain[["score", "padj"]])
    assert flipped.loc[["all", "two"], "direction"].tolist() == ["down_up", "up_down"]


def test_cell_types():
    adata = fit(ad.concat(cohorts(), label="type", index_unique="-"), groupby="type")
    ec.tl.enrich(adata, SETS)
    assert ec.pl.enrich(adata, show=False).images[0].get_array().shape == (15, 3)
    ec.tl.eci(adata, ["a", "c"], across="groups", n_resamples=0)
    ec.tl.enrich(adata, SETS, alpha=0.01)
    assert calls(adata) == {("all", "equivalent"), ("two", "equivalent")}


def test_gene_symbols_are_matched_and_shown(fitted):
    adata = fitted.copy()
    adata.var["symbol"] = adata.var_names.str.replace("g", "S").where(adata.var_names != "g1", "S0")
    symbols = {name: [gene.replace("g", "S") for gene in genes] for name, genes in SETS.items()}
    with refused(adata, "gene_symbols"):
        ec.tl.enrich(adata, symbols, key="meta")
    ec.tl.enrich(adata, symbols, key="meta", gene_symbols="symbol")
    by_symbol, by_name = ec.get.enrich(adata), ec.get.enrich(ec.tl.enrich(fitted, SETS, key="meta", copy=True))
    pd.testing.assert_frame_equal(by_symbol.drop(columns="genes"), by_name.drop(columns="genes"))
    assert by_symbol["genes"][0].startswith("S")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Run `tl.eci` first, or pass one of these as `key`: 'de', 'replicability', 'meta', 'sharing'"),
        ({"key": "meta", "method": "ecea"}, "no ECI"),
        ({"key": "meta", "studies": ["a"]}, "its own studies"),
        ({"key": "de", "correlation": -1}, "correlation"),
    ],
)
def test_refusals(fitted, options, message):
    with refused(fitted, message):
        ec.tl.enrich(fitted, SETS, **options)


def test_androgen_deprivation_reverses_the_androgen_response_of_tumours():
    adata = fit(ec.pp.combine({"adt": external_study("data/adt/adt"), "Welsh": external_study("data/prostate/Welsh")}))
    ec.tl.eci(adata, n_resamples=0)
    ec.tl.enrich(adata, external("data/gene_sets/h.all.v7.0.symbols.gmt"))
    row = ec.get.enrich(adata).head(3).set_index("set").loc["HALLMARK_ANDROGEN_RESPONSE"]
    assert (row["call"], row["direction"]) == ("inverse", "down_up")


@pytest.mark.parametrize("method", ["auto", "ora"])
def test_a_set_that_replicates_both_ways_goes_neither(method):
    studies = {}
    for seed, sign in enumerate([1, 1, -1, -1]):
        studies[f"s{seed}"] = make_study(8, 8, effect=np.repeat([3 * sign, 3, 0], [20, 20, 260]), seed=seed)
    adata = fit(ec.pp.combine(studies))
    ec.tl.replicability(adata)
    ec.tl.enrich(
        adata, {"split": adata.var_names[:20], "up": adata.var_names[20:40]}, key="replicability", method=method
    )
    assert ec.get.enrich(adata).set_index("set")["call"].to_dict() == {"up": "up", "split": "none"}
    both_ways = ec.get.replicability(adata).query("both_directions")["gene"]
    assert len(both_ways) >= 15
    assert not ec.get.signature(adata, key="replicability")["target"].isin(both_ways).any()


@pytest.mark.parametrize("key", ["replicability", "meta", "sharing", "eci"])
@pytest.mark.parametrize("change", [{"alpha": 0.049}, {"independent": True}])
def test_other_arguments_of_its_origin_outdate_the_result(key, change):
    adata, origin = fitted_studies(), getattr(ec.tl, key)
    origin(adata)
    ec.tl.enrich(adata, {"first": adata.var_names[:20]}, key=key, method="ora")
    origin(adata)
    assert len(ec.get.enrich(adata))
    origin(adata, **change)
    with refused(adata, "Run `tl.enrich` again"):
        ec.get.enrich(adata)


@pytest.mark.parametrize("as_table", [False, True])
def test_unchanged_sets_do_not_oppose_a_strong_one(as_table):
    adata = fit(make_study(8, 8, effect=2.0 * (np.arange(200) < 70)))
    adata = ec.pp.combine({"a": ec.get.de(adata)}) if as_table else adata
    ec.tl.enrich(adata, {name: [f"g{i}" for i in range(70 * at, 70 * at + 60)] for at, name in enumerate("uvw")})
    assert ec.get.enrich(adata).set_index("set")["call"].to_dict() == {"u": "up", "v": "none", "w": "none"}
