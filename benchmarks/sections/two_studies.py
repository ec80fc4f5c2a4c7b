"""The equivalent and the inverse list of two studies, each scored by itself."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import testbed

import equichange as ec

N_DATA_SETS = 12  # per cohort, design and scenario
DESIGNS = [
    *product(["independent", "shared control"], [3, 6, 12]),
    ("treated disease", 6),
    ("shared donors", 6),
    ("uneven", 4),
]
SCENARIOS = ["all", "half", "half reversed", "few reversed", "own halves", "none"]
LISTS = {"equivalent": 1, "inverse": -1}
# The oracle picks one of these for the larger p-value.
THRESHOLDS = np.geomspace(1e-6, 0.5, 80)
MARGIN, MIN_RATIO = 1, 0.3
OPTIONS = {
    "`tl.eci(independent=False)`": ("eci", {"independent": False, "n_resamples": 0}),
    f"`tl.eci(min_ratio={MIN_RATIO})`": ("eci", {"min_ratio": MIN_RATIO, "n_resamples": 0}),
    f"`tl.tost(margin={MARGIN})`": ("tost", {"margin": MARGIN}),
    '`tl.eci(method="bca")`': ("eci", {"method": "bca", "n_resamples": 200}),
}


def called(adata, n_genes, tool="eci", **options):
    getattr(ec.tl, tool)(adata, **options)
    return np.isin(testbed.by_gene(getattr(ec.get, tool)(adata), "call", n_genes), list(LISTS))


def data_sets(designs, scenarios, n_data_sets):
    for name, (design, n), scenario in product(testbed.REPORTING, designs, scenarios):
        for number in range(n_data_sets):
            rng = np.random.default_rng([n, testbed.SCENARIOS.index(scenario), number])
            effects = testbed.true_effects(name, scenario, rng)
            labels = {"cohort": name, "design": design, "n": n, "scenario": scenario}
            yield labels, effects, testbed.fitted(name, effects, n, rng, design)


def scored(labels, calls, signs, effects, is_claimed=True):
    """A row per list. A true call has both signs right."""
    for name, direction in LISTS.items():
        is_true = (signs == np.sign(effects)).all(axis=0) & is_claimed
        false_share, n_true = testbed.score(calls & (signs.prod(axis=0) == direction), is_true)
        has_true = np.any((np.sign(effects.prod(axis=0)) == direction) & is_claimed)
        yield labels | {"list": name, "has_true": has_true, "fdr": false_share, "true": n_true}


@cache
def outcomes():
    """The mean FDR and true calls of each method in each list of each cohort, design and scenario."""
    rows, by_threshold = [], {}
    for labels, effects, adata in data_sets(DESIGNS, SCENARIOS, N_DATA_SETS):
        n_genes = effects.shape[1]
        log_fc, pval, padj = (testbed.by_study(adata, column, n_genes) for column in ("log_fc", "pval", "padj"))
        signs = np.sign(log_fc)
        methods = {"samples": called(adata, n_genes, n_resamples=0), "two lists": (padj < 0.05).all(axis=0)}
        if labels["n"] == 6 and labels["design"] != "treated disease":
            methods["tables"] = called(testbed.as_tables(adata), n_genes, n_resamples=0)
        for method, calls in methods.items():
            rows += scored(labels | {"method": method}, calls, signs, effects)
        for name, direction in LISTS.items():
            larger = np.where(signs.prod(axis=0) == direction, pval.max(axis=0), 1)
            true = larger[(signs == np.sign(effects)).all(axis=0)]
            n_all, n_true = (np.searchsorted(np.sort(values), THRESHOLDS) for values in (larger, true))
            curve = (n_all - n_true) / np.maximum(n_all, 1), n_true
            by_threshold.setdefault((*labels.values(), name), []).append(curve)
    keys = ["cohort", "design", "n", "scenario", "list"]
    means = pd.DataFrame(rows).groupby([*keys, "has_true", "method"], as_index=False, sort=False).mean()
    curves = {key: np.mean(found, axis=0) for key, found in by_threshold.items()}
    oracle = {key: n_true[fdr <= 0.05].max(initial=0) for key, (fdr, n_true) in curves.items()}
    return means.assign(oracle=[oracle[key] for key in means[keys].itertuples(index=False, name=None)])


def of_oracle(table):
    return f"{table['true'].sum() / table['oracle'].sum():.0%}" if table["oracle"].any() else ""


def rate_and_calls(table):
    calls = f"{table['true'].mean():.1f}" if table["has_true"].any() else "–"
    return f"{table['fdr'].mean():.3f} / {calls}"


def mean_and_worst(table, keys=("scenario", "list")):
    rates = table.groupby(list(keys))["fdr"].mean()
    return f"{rates.mean():.3f}, {rates.max():.3f}"


def scenarios():
    rows = []
    table = outcomes().query("design == 'independent' and n == 6")
    for (scenario, name), part in table.groupby(["scenario", "list"], sort=False):
        ours, usual = (part[part["method"] == method] for method in ("samples", "two lists"))
        rows.append({"The second study has": scenario, "List": name, "`tl.eci`": rate_and_calls(ours)})
        rows[-1] |= {"Two lists": rate_and_calls(usual), "Of the oracle's": of_oracle(ours)}
    return rows


def cohorts():
    rows = []
    for (name, n), part in outcomes().query("design == 'independent'").groupby(["cohort", "n"], sort=False):
        rows.append({"Cohort": name, "n": n})
        for scenario, kind in (("all", "equivalent"), ("few reversed", "inverse")):
            found = part[(part["scenario"] == scenario) & (part["list"] == kind)].set_index("method")
            numbers = {"`tl.eci`": found["true"]["samples"], "two lists": found["true"]["two lists"]}
            numbers["oracle"] = found["oracle"]["samples"]
            rows[-1] |= {f"{kind.capitalize()}: {method}": f"{value:.1f}" for method, value in numbers.items()}
    return rows


def designs():
    rows = []
    for (design, n), part in outcomes().groupby(["design", "n"], sort=False):
        usual = part[part["method"] == "two lists"]
        for form, ours in part[part["method"] != "two lists"].groupby("method"):
            rows.append({"Design": design, "n": n, "From": form, "FDR: mean, worst": mean_and_worst(ours)})
            rows[-1] |= {"Two lists": mean_and_worst(usual), "Power": of_oracle(ours)}
            rows[-1]["Power of two lists"] = of_oracle(usual)
    return rows


def options():
    rows = []
    compared = [("independent", 6), ("independent", 12), ("shared control", 12)]
    for labels, effects, adata in data_sets(compared, ["half", "few reversed"], 3):
        n_genes, sizes = effects.shape[1], np.abs(effects)
        signs = np.sign(testbed.by_study(adata, "log_fc", n_genes))
        for name, (tool, arguments) in OPTIONS.items():
            is_claimed = sizes.min(axis=0) > arguments.get("min_ratio", 0) * sizes.max(axis=0)
            is_claimed &= np.ptp(sizes, axis=0) < arguments.get("margin", np.inf)
            calls = called(adata, n_genes, tool, **arguments)
            rows += scored(labels | {"method": name}, calls, signs, effects, is_claimed)
    return [
        {"Method": method}
        | {
            f"{design}, n = {n}": f"{mean_and_worst(cell)} / {cell['true'].mean() * len(LISTS):.0f}"
            for (design, n), cell in part.groupby(["design", "n"], sort=False)
        }
        for method, part in pd.DataFrame(rows).groupby("method", sort=False)
    ]


def nothing_changed():
    rates = {}
    small = list(product(["independent", "shared control"], [2, 3]))
    for labels, effects, adata in data_sets(small, ["no effects"], 30):
        has_call = called(adata, effects.shape[1], n_resamples=0).any()
        rates.setdefault(labels["design"], {}).setdefault(f"n = {labels['n']}", []).append(has_call)
    return [
        {"Design": design} | {n: f"{np.mean(found):.1%}" for n, found in row.items()} for design, row in rates.items()
    ]


TABLES = {
    "eci-scenarios": scenarios,
    "eci-cohorts": cohorts,
    "eci-designs": designs,
    "eci-options": options,
    "nothing-changed": nothing_changed,
}
