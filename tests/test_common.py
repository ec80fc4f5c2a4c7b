"""What every declared method must do."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from inspect import signature

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from recipes import (
    EFFECT,
    STUDIES,
    all_getters,
    call,
    evidence,
    in_label_order,
    n_findings,
    prepared,
    read,
    ready,
    recipe,
    result,
    takes,
    usual_key,
)
from support import fit, make_table, refused, saved_and_read, shared_control
from threadpoolctl import threadpool_info

import equichange as ec
from equichange._runner.registry import methods


def for_each(condition=lambda method: True):
    """Run a test on the methods that meet a condition, which stays with the test for methods that come later."""

    def decorate(test):
        test.applies_to = condition
        chosen = [method for method in methods().values() if condition(method)]
        return pytest.mark.parametrize("method", chosen, ids=lambda method: method.name)(test)

    return decorate


def stores(method):
    return method.namespace == "tl"


def compares(method):
    return method.family == "compares studies"


def has_sources(method):
    return stores(method) and recipe(method).prepare is not None


def allows_for_noise(method):
    # The plain intersection has no error rate.
    return compares(method) and method.name != "overlap"


def test_every_tool_is_declared():
    assert set(ec.tl.__all__) == {method.name for method in methods().values() if stores(method)}


@for_each(stores)
def test_copy_and_key(method):
    adata = ready(method)
    before, keys = adata.copy(), set(adata.uns)
    expected = read(method, call(method, adata, copy=True))
    assert set(adata.uns) == keys
    assert_frame_equal(adata.obs, before.obs)

    assert call(method, adata, key_added="other") is None
    assert_frame_equal(read(method, adata, "other"), expected)
    assert usual_key(method) not in set(adata.uns) - keys
    assert (adata.X != before.X).sum() == 0

    changed = read(method, adata, "other")
    changed.loc[:, changed.select_dtypes(float).columns] = -7.0
    assert_frame_equal(read(method, adata, "other"), expected)


@for_each(stores)
def test_saving_and_reopening(method, tmp_path):
    adata = call(method, ready(method), copy=True)
    again = saved_and_read(adata, tmp_path)
    for getter in all_getters(method):
        assert_frame_equal(getter(again), getter(adata), check_dtype=False)
    assert_frame_equal(result(method, again), read(method, adata))


def test_all_results_survive_zarr(tmp_path):
    chosen = [method for method in methods().values() if has_sources(method) and compares(method)]
    adata = ready(chosen[0])
    for method in chosen:
        call(method, adata)
    again = saved_and_read(adata, tmp_path, "zarr")
    for method in chosen:
        assert_frame_equal(read(method, again), read(method, adata))


def with_names(adata):
    """Give all genes but the first a symbol, of which the last two share theirs."""
    adata.var["name"] = [None, *adata.var_names[1:-2].str.upper(), "TWICE", "TWICE"]
    return adata, adata.var["name"].fillna(adata.var_names[0])


@for_each(lambda method: method.name != "score")
def test_every_table_of_genes_takes_symbols(method):
    adata, symbols = with_names(ready(method))
    if stores(method):
        call(method, adata)
        getters = [partial(getattr(ec.get, method.kind), key=usual_key(method)), *all_getters(method)[1:]]
    else:
        getters = [getattr(ec.get, method.name)]
    for getter in [*getters, *([partial(ec.get.signature, key=usual_key(method))] if method.calls else [])]:
        plain = getter(adata)
        if "genes" in plain:
            lists = [";".join(symbols[gene] for gene in genes.split(";") if gene) for genes in plain["genes"]]
            assert getter(adata, gene_symbols="name")["genes"].tolist() == lists != plain["genes"].tolist()
        for names in {"gene", "target"} & set(plain):
            table = getter(adata, gene_symbols="name")
            assert table.columns[plain.columns.get_loc(names) + 1] == "symbol"
            assert table.pop("symbol").tolist() == symbols[plain[names]].tolist()
            assert_frame_equal(table, plain)
            assert table.attrs == plain.attrs
            with refused(adata, "must name a column of `var`"):
                getter(adata, gene_symbols="other")


@pytest.mark.parametrize(
    "name", [name for name in ec.get.__all__ if "gene" in signature(getattr(ec.get, name)).parameters]
)
def test_every_getter_of_one_gene_takes_its_symbol(name):
    method = methods()["dose_response" if name.startswith("dose") else "de"]
    (adata, _), getter = with_names(call(method, ready(method), copy=True)), getattr(ec.get, name)
    for gene in ("G5", "g5"):
        assert_frame_equal(getter(adata, gene, gene_symbols="name"), getter(adata, "g5"))
    with refused(adata, "Several genes have the symbol 'TWICE'"):
        getter(adata, "TWICE", gene_symbols="name")


def test_a_query_may_name_symbols():
    adata, symbols = with_names(ready(methods()["similarity"]))
    query = pd.Series(EFFECT, adata.var_names)[:-2]
    found = ec.get.similarity(adata, query=query.rename(symbols), gene_symbols="name")
    assert_frame_equal(found, ec.get.similarity(adata, query=query))


@for_each(stores)
def test_views(method):
    adata = ready(method)
    keys, view = set(adata.uns), adata[:, :]
    call(method, view)
    assert set(adata.uns) == keys
    assert usual_key(method) not in adata.obs

    whole, genes = read(method, view), view.var_names[[100, 3, 7]]
    part = read(method, view[:, genes])
    if "gene" in whole:
        whole = whole[whole["gene"].isin(genes)]
    numbers = whole.select_dtypes("number").columns
    assert_frame_equal(in_label_order(part)[numbers], in_label_order(whole)[numbers])


@for_each()
def test_the_order_of_the_genes(method):
    adata = recipe(method).data()
    shuffled = adata[:, np.random.default_rng(0).permutation(adata.n_vars)].copy()
    found, expected = (in_label_order(result(method, data)) for data in (prepared(method, shuffled), ready(method)))
    assert_frame_equal(found, expected, rtol=1e-3, atol=1e-4)


@for_each(compares)
def test_the_order_of_the_studies(method):
    found, expected = (result(method, ready(method), studies=names) for names in (STUDIES[::-1], STUDIES))
    assert len(found) == len(expected) > 0
    assert_frame_equal(evidence(found), evidence(expected), rtol=1e-3, atol=1e-4)


# Counts of cells have no mirror image.
@for_each(lambda method: method.name != "screen")
def test_flipped_signs(method):
    found, expected = result(method, prepared(method, recipe(method).data(-1))), result(method, ready(method))
    assert len(found) == len(expected) > 0
    # Simulated studies get the same noise on opposite effects.
    assert_frame_equal(evidence(found), evidence(expected), rtol=0.03 if "power" in found else 1e-3, atol=1e-4)
    for signed in {"log_fc", "log_fc_a", "effect"} & set(found):
        np.testing.assert_allclose(np.sort(found[signed]), np.sort(-expected[signed]), rtol=1e-3, atol=1e-4)


@for_each(lambda method: takes(method, "n_jobs"))
def test_threads(method):
    adata = ready(method)
    expected, blas = result(method, adata, n_jobs=1), threadpool_info()
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda n_jobs: result(method, adata, n_jobs=n_jobs), [2, None]):
            assert_frame_equal(found, expected, check_exact=True)
    assert threadpool_info() == blas


@for_each(lambda method: takes(method, "rng"))
def test_a_seed_repeats_a_run(method):
    adata = ready(method)
    first, second = (result(method, adata, rng=np.random.default_rng(5)) for _ in range(2))
    assert_frame_equal(first, second, check_exact=True)


@for_each(has_sources)
def test_a_result_is_out_of_date_after_another_fit(method):
    adata = call(method, ready(method), copy=True)
    expected = read(method, adata)
    assert_frame_equal(read(method, prepared(method, adata)), expected)
    adata.obs["age"] = np.random.default_rng(0).normal(size=adata.n_obs)
    recipe(method).prepare(adata, covariates="age")
    for getter in all_getters(method):
        with refused(adata, f"Run `{method.function}` again"):
            getter(adata)


@for_each(lambda method: has_sources(method) and method.kind != "de")
def test_a_result_is_out_of_date_after_genes_are_renamed(method):
    adata = call(method, ready(method), copy=True)
    for names in (adata.var_names.str.upper(), adata.var_names[::-1]):
        adata.var_names = names
        for getter in all_getters(method):
            with refused(adata, f"renamed.*Run `{method.function}` again"):
                getter(adata)


@for_each(lambda method: has_sources(method) or allows_for_noise(method))
def test_changed_samples_are_refused(method):
    adata = ready(method)
    with refused(fewer := adata[1:].copy(), "dropped.*Run `tl.[a-z_]+` again"):
        call(method, fewer)
    if stores(method):
        expected = read(method, adata := call(method, adata, copy=True))
    adata.X[-1, -1] += 1
    with refused(adata, "values of .* have changed.*Run `tl.[a-z_]+` again"):
        call(method, adata)
    if stores(method):
        assert_frame_equal(read(method, adata), expected)


@for_each(allows_for_noise)
def test_independent_studies_need_not_be_declared(method, caplog):
    adata = ready(method)
    found, expected = result(method, adata, independent=True), result(method, adata)
    assert "contradicted" not in caplog.text
    assert n_findings(found) == pytest.approx(n_findings(expected), rel=0.1)
    with refused(adata, "`independent` must be one of"):
        call(method, adata, independent="yes")


@for_each(allows_for_noise)
def test_independent_true_ignores_what_is_shared_and_warns(method, caplog):
    adata = fit(shared_control(6, effect=EFFECT), case=["a", "b"])
    allowed = result(method, adata)
    assert "contradicted" not in caplog.text
    ignored = result(method, adata, independent=True)
    assert "`independent=True` is contradicted by the samples: study 'a' and study 'b' share samples" in caplog.text
    assert not ignored.equals(allowed) or method.name in ("sdef", "rank_overlap")  # whose p-values are at their floor


@for_each(allows_for_noise)
def test_independent_false_is_the_most_cautious(method, caplog):
    adata = ready(method)
    usual = n_findings(result(method, adata))
    with caplog.at_level(logging.WARNING):
        cautious = n_findings(result(method, adata, independent=False))
    assert cautious <= usual
    if "cannot be tested" in caplog.text:
        assert usual > cautious == 0
    else:
        assert cautious > 0 or method.name == "meta"  # two studies leave its test one degree of freedom


@for_each(lambda method: compares(method) or method.needs.samples)
def test_tables_are_taken_as_declared(method):
    rng = np.random.default_rng(0)
    tables = {name: make_table(EFFECT, rng=rng) for name in STUDIES}
    options = {"n_pilot": 6} if takes(method, "n_pilot") else {}
    if method.needs.samples:
        with refused(adata := ec.pp.combine(tables), "imported tables"):
            call(method, adata)
        return
    assert len(result(method, ec.pp.combine(tables), **options))
    tables[STUDIES[0]].attrs["shrunken"] = True
    if method.needs.unshrunken is True:
        with refused(adata := ec.pp.combine(tables), "shrunken"):
            call(method, adata, **options)
    else:
        assert len(result(method, ec.pp.combine(tables), **options))


@for_each(stores)
def test_a_failed_call_changes_nothing(method, monkeypatch):
    adata = call(method, ready(method), copy=True)
    expected = read(method, adata)
    adata.uns["mine"] = pd.DataFrame()
    for key, message in (("a/b", "without slashes"), ("mine", "already holds something else")):
        with refused(adata, message):
            call(method, adata, key_added=key)

    assign, interruptions = ad.AnnData.__setattr__, [KeyboardInterrupt]

    def interrupted(self, name, value):
        if self is adata and name in ("varm", "obs") and interruptions:
            raise interruptions.pop()
        assign(self, name, value)

    monkeypatch.setattr(ad.AnnData, "__setattr__", interrupted)
    with refused(adata, None, KeyboardInterrupt):
        call(method, adata, key_added="other")
    assert_frame_equal(read(method, adata), expected)
