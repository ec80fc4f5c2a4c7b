"""How the common test runs each declared method. A comparison without required arguments needs no entry."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from inspect import signature

import numpy as np
import pandas as pd
from support import fit, make_study

import equichange as ec

N_GENES = 120
EFFECT = np.repeat([2.5, -2.5, 0], [15, 10, N_GENES - 25])
SETS = {"up/set": [f"g{i}" for i in range(15)], "quiet": [f"g{i}" for i in range(60, 80)]}
STUDIES = ["a/1", "b\\2"]
# The columns that say how sure a result is, which neither the order of the studies nor the sign may change.
EVIDENCE = ["pval", "padj", "lfsr", "power", "bmd"]


def two_studies(sign=1):
    studies = {name: make_study(6, 6, effect=EFFECT, seed=seed) for seed, name in enumerate(STUDIES)}
    return flipped(ec.pp.combine(studies), sign)


def ratios(sign=1):
    arrays = make_study(6, 0, effect=EFFECT)
    arrays.X = sign * (arrays.X - arrays.X.mean(axis=0) + EFFECT + np.random.default_rng(1).normal(0, 0.2, N_GENES))
    return arrays


def doses(sign=1):
    adata = ec.datasets.simulate_dose_response(n_genes=N_GENES)
    adata.var_names = [f"g{i}" for i in range(N_GENES)]
    return flipped(adata, sign)


def cells(sign=1):
    adata = ec.datasets.simulate_screen(n_perturbations=3, n_genes=N_GENES, n_controls=300)
    adata.var_names = [f"g{i}" for i in range(N_GENES)]
    return adata


def flipped(adata, sign):
    centre = adata.X.mean(axis=0)
    adata.X = centre + sign * (adata.X - centre)
    return adata


def with_eci(adata, **options):
    ec.tl.eci(fit(adata, **options), n_resamples=0)


def in_one_fit(adata, **options):
    fit(adata, formula="~ group * study", **options)


def with_benchmark_doses(adata, **options):
    ec.tl.benchmark_dose(adata, "dose", **options)


@dataclass(frozen=True)
class Recipe:
    data: Callable = two_studies
    """Takes a sign, which turns every change around."""
    prepare: Callable | None = fit
    """Makes what the method starts from. It takes `covariates`."""
    arguments: dict = field(default_factory=dict)


RECIPES = {
    "de": Recipe(prepare=None, arguments={"condition": "group", "case": "case", "control": "control"}),
    "de_ratios": Recipe(ratios, None),
    "screen": Recipe(cells, None, {"perturbation": "target", "control": "non-targeting", "guide": "guide"}),
    "dose_response": Recipe(doses, None, {"dose": "dose"}),
    "benchmark_dose": Recipe(doses, None, {"dose": "dose"}),
    "point_of_departure": Recipe(doses, with_benchmark_doses, {"gene_sets": SETS}),
    "enrich": Recipe(prepare=with_eci, arguments={"gene_sets": SETS}),
    "ftest": Recipe(prepare=in_one_fit),
    "score": Recipe(prepare=None, arguments={"signature": {"g0": 1, "g20": -1}}),
    "power": Recipe(arguments={"n_samples": [4, 8]}),
    "tost": Recipe(arguments={"margin": 2.5}),
}


def recipe(method):
    return RECIPES.get(method.name, Recipe())


def function(method):
    return getattr(getattr(ec, method.namespace), method.name)


def takes(method, argument):
    return argument in signature(function(method)).parameters


def prepared(method, adata):
    if recipe(method).prepare:
        recipe(method).prepare(adata)
    return adata


@cache
def _ready(data, prepare):
    adata = data()
    if prepare:
        prepare(adata)
    return adata


def ready(method):
    """Return new data on which the method can run."""
    return _ready(recipe(method).data, recipe(method).prepare).copy()


def call(method, adata, **options):
    quick = {"n_resamples": 60} if takes(method, "n_resamples") else {}
    return function(method)(adata, **quick | recipe(method).arguments | options)


def usual_key(method):
    return signature(function(method)).parameters["key_added"].default


def read(method, adata, key=None):
    key = key or usual_key(method)
    if key in adata.obs:
        return adata.obs[[key]].set_axis(["score"], axis=1)
    return getattr(ec.get, method.kind)(adata, key=key)


def all_getters(method):
    """List the getters of a method's further tables too, such as `sdef_curve`."""
    names = [name for name in ec.get.__all__ if name == method.name or name.startswith(f"{method.name}_")]
    return [partial(read, method), *(getattr(ec.get, name) for name in names if name != method.kind)]


def result(method, adata, **options):
    """Run the method on a copy, and return its table."""
    if method.namespace == "get":
        return call(method, adata, **options)
    return read(method, call(method, adata, copy=True, **options))


def in_label_order(table):
    labels = [name for name in ("group", "study", "gene", "set", "quadrant") if name in table]
    return table.sort_values(labels).reset_index(drop=True) if labels else table


def evidence(table):
    return pd.DataFrame({name: np.sort(table[name]) for name in EVIDENCE if name in table})


def n_findings(table):
    """Count the calls, or what stands for them."""
    if "verdict" in table:
        return table["verdict"].isin(["significant", "agrees", "opposes"]).sum()
    if "n_calls" in table:
        return table["n_calls"].sum()
    return (table[next(name for name in ("lfsr", "padj", "pval") if name in table)] < 0.05).sum()
