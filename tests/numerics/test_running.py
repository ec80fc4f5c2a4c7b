"""Threads, forks, interrupts and the import."""

import _thread
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import pandas as pd
import pytest
from support import fitted_studies, refused

import equichange as ec
from equichange._numerics.parallel import map_tiles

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
        list(map_tiles(work, range(100_000), n_jobs=2, label="test"))
    assert len(started) < 100
    assert threading.active_count() <= n_threads + 1  # the progress bar keeps one


@pytest.mark.parametrize("method", ["eci", "sdef", "rbm", "sam"])
def test_an_interrupt_leaves_the_anndata_as_it_was(method, monkeypatch):
    adata = fitted_studies()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("concurrent.futures.Future.result", interrupt)
    with refused(adata, None, KeyboardInterrupt):
        getattr(ec.tl, method)(adata)


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, env=os.environ | environment
    ).stdout


def test_the_import_loads_nothing_heavy():
    assert python("import sys, equichange; print({'numba', 'matplotlib', 'scanpy'} & set(sys.modules))") == "set()\n"


def test_kernels_work_without_a_place_for_their_cache():
    code = """
import numba.core.caching
numba.core.caching.CacheImpl._locator_classes.clear()
import numpy as np
from equichange._numerics.tails import tabulated_confidence
print(f"{tabulated_confidence(np.array([[1.96]]), np.array([[np.inf]]))[0, 0]:.2f}")
"""
    assert python(code) == "0.95\n"
