"""Write the tables of docs/performance.md. Run it on a quiet machine; name parts to run only those."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import anndata as ad
import baselines
import numpy as np
import pandas as pd
from common import external_study, peak_megabytes, publish, seconds, timed
from performance_pseudobulk import pseudobulk_from_disk, pseudobulk_in_memory
from performance_studies import against_voom, many_studies

import equichange as ec
from equichange._methods.sdef.stats.lists import Grid, depths
from equichange._methods.sdef.stats.thinning import shuffle_genes

N_GENES, SIZES = 20_000, {"a": (36, 16), "b": (8, 8)}


def two_studies(n_genes=N_GENES, times=1, *, counts=False):
    """A tenth of the genes change in both studies."""
    rng, sizes = np.random.default_rng(0), times * np.array(list(SIZES.values()))
    obs = {
        "study": np.repeat(list(SIZES), sizes.sum(axis=1)),
        "group": np.repeat(["case", "control"] * 2, sizes.ravel()),
    }
    values = rng.normal(size=(sizes.sum(), n_genes)) / np.sqrt(rng.chisquare(4, n_genes) + 0.5)
    values[obs["group"] == "case", : n_genes // 10] += rng.uniform(-2, 2, n_genes // 10)
    values += rng.uniform(5, 10, n_genes)
    return de(ad.AnnData(rng.poisson(2**values) if counts else values, obs=pd.DataFrame(obs).rename(index=str)))


def de(adata):
    ec.tl.de(adata, "group", case="case", control="control", study="study")
    return adata


def against_baselines():
    adata, curves, rows = two_studies(), external_study("reference/dose/vpa"), []

    def compare(name, call, baseline):
        own = seconds(call)
        rows.append(
            {
                "Call": name,
                "Seconds": own,
                "Baseline": baseline[0],
                "Its seconds": f"{baseline[1]:.1f}",
                "Ratio": f"{baseline[1] / own:.0f}×",
            }
        )

    both = "limma on both studies, 1,000 times", baselines.limma_loop(N_GENES, SIZES.values())
    compare("`tl.de`, then `tl.eci`", lambda: ec.tl.eci(de(adata)), both)
    compare('`tl.eci(method="bca")`', partial(ec.tl.eci, adata, method="bca"), both)
    compare("`tl.sdef`", partial(ec.tl.sdef, adata), both)
    one = "limma on the 52 samples, 1,000 times", baselines.limma_loop(N_GENES, [SIZES["a"]])
    compare("`tl.rbm`", partial(ec.tl.rbm, adata, ["a"]), one)
    compare("`tl.rbm(pool=True)`", partial(ec.tl.rbm, adata, ["a"], pool=True), one)
    compare('`tl.rbm(prior="resampled")`', partial(ec.tl.rbm, adata, ["a"], prior="resampled"), one)
    compare("`tl.sam`", partial(ec.tl.sam, adata, ["a"]), ("A NumPy loop", baselines.numpy_sam(adata.X[:52], 36)))
    grid, rng = Grid(0.01, signed=False), np.random.default_rng(0)
    for n_lists in (2, 4):
        depth = depths(rng.random((n_lists, 200_000)) ** 2, None, grid.thresholds)
        shuffles = "Vectorised NumPy shuffles", baselines.numpy_shuffles(len(grid) - depth, len(grid))
        compare(
            f"sdef's gene null, {n_lists} lists of 200,000", partial(shuffle_genes, depth, grid, 1000, rng), shuffles
        )
    drc = "drc's fits alone", baselines.drc_fits()
    compare(
        "`tl.dose_response(select=False)`, 7,191 genes", partial(ec.tl.dose_response, curves, "dose", select=False), drc
    )
    publish("performance", "baselines", rows)


def cost(call):
    return f"{timed(call):.2f} s, {peak_megabytes(call):,.0f} MB"


def dose_series(n_genes=N_GENES, times=1):
    series = ec.datasets.simulate_dose_response(n_genes=n_genes)
    noise = np.random.default_rng(0).normal(0, 0.05, (times * series.n_obs, n_genes))
    return ad.AnnData(
        np.tile(series.X, (times, 1)) + noise,
        obs=pd.concat([series.obs] * times).reset_index(drop=True).rename(index=str),
    )


def scaling():
    sets = {f"set {i}": np.random.default_rng(i).choice(N_GENES, 100, replace=False) for i in range(50)}
    methods = {  # the call, its data, and its usual number of resamples
        "`tl.de`": (de, two_studies, None),
        "`tl.de`, counts": (de, partial(two_studies, counts=True), None),
        "`tl.eci`": (ec.tl.eci, two_studies, 1000),
        "`tl.eci`, counts": (ec.tl.eci, partial(two_studies, counts=True), 1000),
        '`tl.eci(method="bca")`': (partial(ec.tl.eci, method="bca"), two_studies, 1000),
        "`tl.tost`": (partial(ec.tl.tost, margin=1), two_studies, None),
        "`tl.replicability`": (ec.tl.replicability, two_studies, None),
        "`tl.sdef`": (ec.tl.sdef, two_studies, 1000),
        "`tl.rbm`, both studies": (ec.tl.rbm, two_studies, 1000),
        "`tl.sam`, both studies": (ec.tl.sam, two_studies, 1000),
        "`tl.power`, two sizes": (partial(ec.tl.power, n_samples=[10, 20]), two_studies, 100),
        "`tl.enrich`, 50 sets": (
            partial(ec.tl.enrich, gene_sets=sets),
            lambda **size: ec.tl.eci(two_studies(**size), copy=True),
            None,
        ),
        "`tl.dose_response`, 27 samples": (partial(ec.tl.dose_response, dose="dose", select=False), dose_series, None),
    }
    rows = []
    for name, (call, data, n_resamples) in methods.items():
        call(usual := data())
        rows.append(
            {
                "Call": name,
                "Usual size": cost(partial(call, usual)),
                "10× genes": cost(partial(call, data(n_genes=10 * N_GENES))),
                "10× samples": cost(partial(call, data(times=10))),
                "10× resamples": cost(partial(call, usual, n_resamples=10 * n_resamples)) if n_resamples else "",
            }
        )
    publish("scaling", "scaling", rows)


def arrays():
    methylation = ec.datasets.simulate_two_groups((4, 5), n_genes=485_577)
    ec.tl.de(methylation, "group", case="case", control="control")
    adata = two_studies(485_000)
    calls = {
        "`tl.de`, then `tl.eci`: 485,000 features, 68 samples": lambda: ec.tl.eci(de(adata)),
        '`tl.eci(method="bca")`: the same': partial(ec.tl.eci, adata, method="bca"),
        "`tl.rbm(pool=True)`: 485,577 sites, 9 samples": partial(ec.tl.rbm, methylation, pool=True),
        "`tl.sam`: the same": partial(ec.tl.sam, methylation),
        "`tl.dose_response`: 54,675 genes": partial(ec.tl.dose_response, dose_series(54_675), "dose", select=False),
    }
    publish("scaling", "arrays", [{"Call": name, "Time and memory": cost(call)} for name, call in calls.items()])


def start():
    def fresh(setup, statement):
        code = f"import time; {setup}; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
        with tempfile.TemporaryDirectory() as cache:
            run = partial(
                subprocess.check_output, [sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}
            )
            return {"New environment": f"{float(run()):.2f} s", "Later sessions": f"{float(run()):.2f} s"}

    flu = "import equichange as ec; adata = ec.datasets.influenza()"
    fit = "ec.tl.de(adata, 'hours', case=69, control=0, study='sex', block='subject')"
    steps = {
        "`import equichange`, after anndata": ("import anndata", "import equichange"),
        "The first `tl.de` and `tl.eci`": (flu, f"{fit}; ec.tl.eci(adata)"),
        'The same with `method="bca"`': (flu, f"{fit}; ec.tl.eci(adata, method='bca')"),
        "The first `tl.dose_response`": (
            flu,
            "ec.tl.dose_response(ec.datasets.simulate_dose_response(n_genes=300), 'dose')",
        ),
    }
    publish("scaling", "start", [{"Step": name} | fresh(*step) for name, step in steps.items()])


if __name__ == "__main__":
    for part in (
        against_baselines,
        against_voom,
        many_studies,
        scaling,
        arrays,
        start,
        pseudobulk_in_memory,
        pseudobulk_from_disk,
    ):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
