"""A batch that nobody recorded: `tl.de(hidden=)` beside sva, and the methods that build on such fits."""

import subprocess
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import testbed

import equichange as ec

N_DATA_SETS = 5  # per cohort

# The share of the genes that the batch moves, and by how many of their standard deviations.
MOVED, STRENGTH = 0.5, 1.5
# The share of the cases that are in the second batch, and of the controls that are in the first.
BATCHES = {"none": None, "balanced": 0.5, "confounded": 0.75}
# Each batch, with the share of a cohort's effects that the cases have.
SETTINGS = [("none", 1), ("balanced", 1), ("confounded", 1), ("confounded", 0.15), ("confounded", 0)]
FITS = [("no batch", None, {}), ('confounded, `hidden="auto"`', 0.75, {"hidden": "auto"})]


def with_batch(adata, name, share, rng):
    """Put the samples of each group into two batches, which differ in half of the genes."""
    if share is None:
        return adata
    source, in_second = testbed.cohort(name), np.zeros(adata.n_obs, bool)
    keys = [column for column in ("study", "group") if column in adata.obs]
    for rows in adata.obs.groupby(keys).indices.values():
        n_usual = min(int(share * len(rows) + 0.5), len(rows) - 1)
        usual = rng.permutation(len(rows)) < n_usual
        in_second[rows] = ~usual if adata.obs["group"].iloc[rows[0]] == "control" else usual
    steps = STRENGTH * source.logs().std(axis=0) * rng.normal(size=adata.n_vars) * (rng.random(adata.n_vars) < MOVED)
    changes = np.outer(in_second, steps)
    if (adata.X % 1 == 0).all():
        adata.X = rng.binomial(adata.X.astype(int), 2 ** (changes - changes.max(axis=0))).astype(float)
    else:
        adata.X = adata.X + changes
    adata.obs["batch"] = np.where(in_second, "second", "first")
    return adata


_SVA = """
suppressMessages(library(sva))
for (file in Sys.glob(file.path(commandArgs(TRUE), "*.csv"))) {
  logs <- as.matrix(read.csv(file, header = FALSE))
  model <- cbind(1, rep(1:0, each = ncol(logs) / 2))
  set.seed(1)
  capture.output(found <- sva(logs, model, model[, 1, drop = FALSE]))
  write(if (found$n.sv) found$sv else numeric(), paste0(file, ".factors"), 1)
}
"""


def surrogate_variables(data_sets):
    """Run R's sva with its defaults on each data set; counts as log CPM."""
    with tempfile.TemporaryDirectory() as folder:
        for number, adata in enumerate(data_sets):
            is_counts = (adata.X % 1 == 0).all()
            logs = np.log2((adata.X + 0.5) / adata.X.sum(axis=1, keepdims=True) * 1e6) if is_counts else adata.X
            np.savetxt(f"{folder}/{number}.csv", logs.T, "%.6f", ",")
        subprocess.run(["Rscript", "-e", _SVA, folder], check=True)
        texts = [Path(f"{folder}/{number}.csv.factors").read_text() for number in range(len(data_sets))]
    return [np.array(text.split(), float).reshape(-1, data_sets[0].n_obs).T for text in texts]


def scored(adata, effects, **options):
    ec.tl.de(adata, "group", case="case", control="control", **options)
    table = ec.get.de(adata)
    log_fc = testbed.by_gene(table[table["padj"] < 0.05], "log_fc", len(effects))
    return testbed.score(~np.isnan(log_fc), log_fc * effects > 0)


def batches():
    table = []
    for (batch, changed), n in product(SETTINGS, [4, 8, 16]):
        share = BATCHES[batch]
        data_sets, truths = [], []
        for name, number in product(testbed.REPORTING, range(N_DATA_SETS)):
            rng, effects = np.random.default_rng([n, number]), testbed.cohort(name).effects
            effects = effects * (rng.random(len(effects)) < changed)
            data_sets.append(with_batch(testbed.samples(name, effects[None], n, rng)[0], name, share, rng))
            truths.append(effects)
        scores = {}
        for adata, effects, factors in zip(data_sets, truths, surrogate_variables(data_sets), strict=True):
            adata.obs[names := [f"sv{number}" for number in range(factors.shape[1])]] = factors
            methods = {
                "Ignored": {},
                "Known": {"covariates": ["batch"] if share else []},
                "sva": {"covariates": names},
                '`hidden="auto"`': {"hidden": "auto"},
                "`hidden=2`": {"hidden": 2},
            }
            for method, options in methods.items():
                scores.setdefault(method, []).append(scored(adata, effects, **options))
        cells = {method: "{:.3f} / {:.0f}".format(*np.mean(found, axis=0)) for method, found in scores.items()}
        table.append({"Batch": batch, "Effects": f"{changed:.0%}", "n": n} | cells)
    return table


def listed_by_methods(adata, effects):
    """Yield each method that builds on the fits, with the false share and the true calls of its list."""
    n_genes, signs = effects.shape[1], np.sign(effects)
    estimated = np.sign(testbed.by_study(adata, "log_fc", n_genes))
    in_both = (estimated == signs).all(axis=0)
    for method, options in {"eci": {"n_resamples": 0}, "bca": {"method": "bca", "n_resamples": 200}}.items():
        ec.tl.eci(adata, **options)
        calls = testbed.by_gene(ec.get.eci(adata), "call", n_genes)
        yield method, testbed.score(np.isin(calls, ["equivalent", "inverse"]), in_both)
    for method, options in {"rbm": {"pool": True}, "sam": {}}.items():
        getattr(ec.tl, method)(adata, ["0"], n_resamples=200, **options)
        padj = testbed.by_gene(ec.get.de(adata, key=method), "padj", n_genes)
        yield method, testbed.score(padj < 0.05, estimated[0] == signs[0])
    ec.tl.sharing(adata)
    table = ec.get.sharing(adata).query("lfsr < 0.05")
    is_true = np.sign(table["log_fc"]) == signs[table["study"].astype(int), table["gene"].astype(int)]
    yield "sharing", testbed.score(np.ones(len(table), bool), is_true.to_numpy())


def pair_verdicts(adata):
    """Yield each test of the whole pair, with whether it finds that the studies have something in common."""
    ec.tl.sdef(adata, n_resamples=100)
    yield "sdef", ec.get.sdef(adata)["pval"].iloc[0] < 0.05
    yield "similarity", ec.get.similarity(adata)["pval"].iloc[0] < 0.05
    ec.tl.holdout(adata)
    yield "holdout", (ec.get.holdout(adata)["pval"] < 0.05).mean()


def downstream():
    table = []
    for design, n, (label, share, options) in product(["independent", "shared control", "shared donors"], [8], FITS):
        lists, verdicts = {}, {}
        for name, number in product(testbed.REPORTING, range(N_DATA_SETS)):
            for scenario in ("half", "none"):
                rng = np.random.default_rng([n, number])
                effects = testbed.true_effects(name, scenario, rng)
                adata, arguments = testbed.samples(name, effects, n, rng, design)
                ec.tl.de(with_batch(adata, name, share, rng), **arguments, **options)
                found, of = (
                    (listed_by_methods(adata, effects), lists)
                    if scenario == "half"
                    else (pair_verdicts(adata), verdicts)
                )
                for method, outcome in found:
                    of.setdefault(method, []).append(outcome)
        row = {method: "{:.3f} / {:.0f}".format(*np.mean(found, axis=0)) for method, found in lists.items()}
        row |= {method: f"{np.mean(found):.2f}" for method, found in verdicts.items()}
        table.append({"Design": design, "n": n, "Fit": label} | row)
    return table


TABLES = {"hidden-batch": batches, "hidden-downstream": downstream}
