"""Threads, forks, interrupts and the import."""

import _thread
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from support import fitted_studies, refused
from threadpoolctl import threadpool_info

import equichange as ec
from equichange._methods.eci.replicates import neighbours
from equichange._numerics.parallel import map_tiles
from equichange._numerics.threads import thread_count
from equichange._public import public

METHODS = {
    "eci": lambda adata, **options: ec.get.eci(ec.tl.eci(adata, copy=True, **options)),
    "bca": lambda adata, **options: ec.get.eci(ec.tl.eci(adata, method="bca", copy=True, **options)),
    "sdef": lambda adata, **options: ec.get.sdef(ec.tl.sdef(adata, copy=True, **options)),
    "rbm": lambda adata, **options: ec.get.de(ec.tl.rbm(adata, copy=True, **options), key="rbm"),
    "sam": lambda adata, **options: ec.get.de(ec.tl.sam(adata, copy=True, **options), key="sam"),
}


def run(method, n_jobs):
    return METHODS[method](fitted_studies(n_genes=600), n_jobs=n_jobs, n_resamples=300)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*is multi-threaded:DeprecationWarning")
def test_after_a_fork():
    expected = [run(method, 2) for method in METHODS]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.starmap_async(run, [(method, 2) for method in METHODS]).get(120)
    for own, before in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(own, before, check_exact=True)


def test_an_interrupt_drops_the_remaining_tiles(request):
    # A shell's background jobs ignore Ctrl-C.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, former))
    started = []

    def work(tile):
        started.append(tile)
        if tile == 5:
            _thread.interrupt_main()

    n_threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        list(map_tiles(work, range(100_000), label="test"))
    assert len(started) < 100
    assert threading.active_count() <= n_threads + 1  # the progress bar keeps one


@pytest.mark.parametrize("method", ["eci", "sdef", "rbm", "sam"])
def test_an_interrupt_leaves_the_anndata_as_it_was(method, monkeypatch):
    adata = fitted_studies()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("equichange._numerics.parallel.progress_bar", interrupt)
    with refused(adata, None, KeyboardInterrupt):
        getattr(ec.tl, method)(adata)


@pytest.mark.parametrize(
    ("environment", "n_jobs", "expected"),
    [
        ({}, None, 8),
        ({"OMP_NUM_THREADS": "3"}, None, 3),
        ({"OMP_NUM_THREADS": "4,2", "NUMBA_NUM_THREADS": ""}, None, 4),
        ({"OMP_NUM_THREADS": "4", "NUMBA_NUM_THREADS": "2"}, None, 2),
        ({"OMP_NUM_THREADS": "64"}, None, 8),
        ({"OMP_NUM_THREADS": "1"}, 5, 5),
        ({"OMP_NUM_THREADS": "1"}, -1, 8),
    ],
)
def test_a_call_keeps_to_its_threads(monkeypatch, environment, n_jobs, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    @public
    def call(*, n_jobs=None):
        of_blas = {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
        return thread_count(), set(map_tiles(lambda _: thread_count(), range(9), label="test")), of_blas - {1}

    assert call(n_jobs=n_jobs) == (expected, {1}, set())


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr("equichange._checks.messages._QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    list(map_tiles(abs, range(20), label="Working"))
    assert ("Working" in capsys.readouterr().err) == is_terminal


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, env=os.environ | environment
    ).stdout


def test_the_import_loads_nothing_heavy():
    assert python("import sys, equichange; print({'numba', 'matplotlib', 'scanpy'} & set(sys.modules))") == "set()\n"


def test_a_small_comparison_needs_no_compiler(tmp_path):
    rng, paths = np.random.default_rng(0), [tmp_path / "a.csv", tmp_path / "b.csv"]
    for n_genes, path in zip((300, 280), paths, strict=True):
        path.write_text("gene,log_fc,se\n" + "".join(f"g{i},{rng.normal()},0.5\n" for i in range(n_genes)))
    code = f"""
import gc, sys
from equichange._command import main
sys.argv[1:] = {["compare", *map(str, paths), "-o", str(tmp_path / "report.html")]}
print(main(), gc.isenabled(), {{"numba", "scanpy", "scipy.stats"}} & set(sys.modules))"""
    assert python(code).splitlines()[-1] == "0 True set()"


def test_kernels_work_without_a_place_for_their_cache():
    code = """
import numba.core.caching
numba.core.caching.CacheImpl._locator_classes.clear()
import numpy as np
from equichange._numerics.tails import tabulated_confidence
print(f"{tabulated_confidence(np.array([[1.96]]), np.array([[np.inf]]))[0, 0]:.2f}")
"""
    assert python(code) == "0.95\n"


def test_threads_that_take_a_group_each_start_none_of_their_own(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    adata, threads = fitted_studies(n_genes=1200), set()
    adata.obs["type"] = np.arange(adata.n_obs) % 2
    ec.tl.de(adata, "group", case="case", control="control", study="study", groupby="type", key_added="by_type")

    def recorded(*arguments):
        threads.add(threading.current_thread())
        return neighbours(*arguments)

    monkeypatch.setattr("equichange._methods.eci.bootstrap.neighbours", recorded)
    ec.tl.eci(adata, n_jobs=2, de_key="by_type")
    assert 1 <= len(threads) <= 2
