"""Every getter and plot. A row of the table has the slowest of its kind, so that none hides in a sum."""

from functools import cache, partial
from inspect import Parameter, signature

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import timed

import equichange as ec

from . import inputs
from .job import Race, job, typical_seconds

# These compute rather than read, and are jobs of their own.
TIMED_APART = {ec.get.similarity, ec.get.overlap, ec.get.potency}
SLOWEST = "The slowest of them, on results for {n_genes} genes"


@cache
def results(n_genes):
    """AnnDatas that together hold every kind of result."""
    pair, cohorts = inputs.two_studies(n_genes), inputs.cohorts(6, n_genes)
    for tool in (ec.tl.eci, ec.tl.sdef, ec.tl.rank_overlap, ec.tl.sam, partial(ec.tl.tost, margin=1)):
        tool(pair)
    ec.tl.power(pair, n_samples=[10, 20], n_resamples=10)
    ec.tl.enrich(pair, inputs.gene_sets(pair, 50))
    for tool in (ec.tl.sharing, ec.tl.meta, ec.tl.replicability, ec.tl.holdout, ec.tl.impact):
        tool(cohorts)
    drugs = ec.tl.ftest(ec.tl.de(inputs.drugs(3, n_genes), "drug", control="control", copy=True), copy=True)
    doses = ec.datasets.simulate_dose_response(n_genes, flat_share=0.7)
    ec.tl.dose_response(doses, "dose")
    ec.tl.benchmark_dose(doses, "dose")
    ec.tl.point_of_departure(doses, inputs.gene_sets(doses, 50))
    cells = ec.datasets.simulate_screen(n_perturbations=10, n_genes=n_genes // 10)
    ec.tl.screen(cells, "target", control="non-targeting", guide="guide")
    by_word = {"dose": doses, "departure": doses, "guides": cells, "ftest": drugs}
    many = "sharing", "meta", "replicability", "holdout", "impact", "forest", "heatmap", "dotplot", "similarity"
    return pair, by_word | dict.fromkeys(many, cohorts)


def calls(module, n_genes):
    """Yield each function of a module, with an AnnData that has its result."""
    pair, by_word = results(n_genes)
    for name in module.__all__:
        function = getattr(module, name)
        adata = next((own for word, own in by_word.items() if word in name), pair)
        gene = signature(function).parameters.get("gene")
        if function not in TIMED_APART:
            yield partial(function, adata, *[adata.var_names[-1]] * bool(gene and gene.default is Parameter.empty))


def slowest(calls, run):
    """Time all of them. The likely ones run again, since a first call also imports and compiles."""
    seconds = {call: timed(partial(run, call)) for call in calls}
    for call in sorted(seconds, key=seconds.get)[-8:]:
        seconds[call] = timed(partial(run, call))
    ranked = sorted(seconds, key=seconds.get, reverse=True)
    print("Slowest:", ", ".join(f"{call.func.__name__} {seconds[call]:.2f} s" for call in ranked[:5]))
    return partial(run, ranked[0])


def draw(plot):
    plot(show=False)
    plt.gcf().canvas.draw()
    plt.close("all")


@job("The other getters", SLOWEST, "Sorting a pandas table of as many genes", **inputs.GENES)
def getters(folder, n_genes):
    table = pd.DataFrame(np.random.default_rng(0).random((n_genes, 10))).assign(gene=inputs.gene_names(n_genes))
    baseline = partial(typical_seconds, partial(table.sort_values, [0, "gene"]))
    return Race(slowest(calls(ec.get, n_genes), lambda getter: getter()), baseline)


@job("The plots, drawn", SLOWEST, "Matplotlib's scatter plot of as many points", **inputs.GENES)
def plots(folder, n_genes):
    x, y, colour = np.random.default_rng(0).random((3, n_genes))
    baseline = partial(typical_seconds, partial(draw, lambda show: plt.scatter(x, y, 4, colour)))
    return Race(slowest(calls(ec.pl, n_genes), draw), baseline)
