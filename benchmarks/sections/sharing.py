"""tl.sharing: its calls beside mashr's, each pattern as a list of its own, and what borrowing does to a difference."""

from functools import cache
from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
import testbed
from common import external_study
from many_studies import DESIGNS, N_GENES, N_STUDIES, cached_mashr, dealt_studies, judged, kang, planted_effects, wide

import equichange as ec

NOISE = [("Yu", 3), ("pickrell", 3), ("yeast", 3), ("Yu", 5), ("pickrell", 5)]
N_PLANTED, N_PLANTED_WITH_MASHR, N_REAL = 12, 2, 3
REAL_DESIGNS, WITH_MASHR, WITHOUT_MASHR = ["independent", "shared control"], ["all", "half"], ["few reversed", "none"]
PATTERNS = ["shared", "subset", "specific", "opposite"]


def true_patterns(truth, tested):
    """Return for each pattern the genes of which its claim is true."""
    sizes, n_tested = np.abs(truth) * tested, tested.sum(axis=1)
    n_small = np.sum(tested & (sizes < sizes.max(axis=1, keepdims=True) / 2), axis=1)
    # Thinning lowers a gene's counts in all but its highest group, which can turn it off in a study.
    off = ~tested & (np.maximum(truth, 0) < truth.max(axis=1, keepdims=True) - np.log2(5))
    n_up, n_down = (np.sum(tested & (sign * truth > 0), axis=1) for sign in (1, -1))
    alike = np.maximum(n_up, n_down)
    claims = (
        alike == n_tested,
        (alike > 1) & ((n_small > 0) | off.any(axis=1)),
        (alike > 0) & (n_small == n_tested - 1),
        n_up * n_down > 0,
    )
    return dict(zip(PATTERNS, claims, strict=True))


def pattern_scores(lists, truth, tested):
    is_true, scores = true_patterns(truth, tested), {}
    for pattern, listed in lists.items():
        scores[f"{pattern} false"], scores[f"{pattern} true"] = testbed.score(listed, is_true[pattern])
    return scores


def by_sharing(adata, truth):
    ec.tl.sharing(adata)
    table, truth = ec.get.sharing(adata), truth[np.sort(adata.var_names.astype(int))]
    lfsr, pattern = (
        wide(table, "lfsr"),
        ec.get.sharing_patterns(adata).set_index("gene")["pattern"].rename(int).sort_index(),
    )
    lists = {name: (pattern == name).to_numpy() for name in PATTERNS}
    return judged(truth, wide(table, "log_fc"), lfsr) | pattern_scores(lists, truth, ~np.isnan(lfsr))


def by_lists(estimate, error_rate, truth):
    """Read the patterns off the calls, as one would from a Venn diagram."""
    tested = ~np.isnan(error_rate)
    lists = true_patterns(np.where(error_rate < 0.05, np.sign(estimate), 0), tested)
    return judged(truth, estimate, error_rate) | pattern_scores(lists, truth, tested)


def every_method(adata, arguments, truth, labels):
    found = {"mashr": by_lists(*cached_mashr(adata, arguments), truth)} if labels["with_mashr"] else {}
    ec.tl.de(adata, **arguments)
    de = ec.get.de(adata)
    parts = de.dropna(subset="se").groupby("study", observed=True)
    tables = ec.pp.combine({name: part[["gene", "log_fc", "se", "df"]] for name, part in parts})
    found["each alone"] = by_lists(wide(de, "log_fc"), wide(de, "padj"), truth)
    found["samples"], found["tables"] = by_sharing(adata, truth), by_sharing(tables, truth)
    return [labels | {"method": method} | scores for method, scores in found.items()]


@cache
def planted_runs():
    runs = []
    for seed, (design, (source, n), number) in enumerate(product(DESIGNS, NOISE, range(N_PLANTED)), 1000):
        rng, kind = np.random.default_rng(seed), ["blocks", "scattered"][number % 2]
        effects = planted_effects(kind, N_GENES, rng)
        adata, arguments = dealt_studies(source, design, effects, n, rng)
        labels = {
            "design": design,
            "noise": source,
            "n": n,
            "effects": kind,
            "with_mashr": number < N_PLANTED_WITH_MASHR,
        }
        runs += every_method(adata, arguments | {"condition": "group"}, effects.T, labels)
    return pd.DataFrame(runs)


@cache
def real_runs():
    runs = []
    cases = [
        case
        for scenarios in (WITH_MASHR, WITHOUT_MASHR)
        for case in product(REAL_DESIGNS, scenarios, testbed.REPORTING)
    ]
    for (seed, (design, scenario, cohort)), number in product(enumerate(cases), range(N_REAL)):
        rng = np.random.default_rng([seed, number])
        effects = testbed.true_effects(cohort, scenario, rng, N_STUDIES)
        adata, arguments = testbed.samples(cohort, effects, 3, rng, design)
        labels = {"design": design, "effects": scenario, "with_mashr": number == 0 and scenario in WITH_MASHR}
        runs += every_method(adata[:, :N_GENES].copy(), arguments, effects.T[:N_GENES], labels)
    return pd.DataFrame(runs)


def calls(runs, keys):
    rows = []
    for labels, part in runs.groupby(keys, sort=False):
        false, power = (part.groupby("method")[column].mean() for column in ("false", "power"))
        paired = part[part["with_mashr"]].groupby("method")["power"].mean()
        rows.append(
            dict(zip(keys, labels, strict=True))
            | {"false share": false["samples"], "false, tables": false["tables"], "false, mashr": false["mashr"]}
            | {"power": power["samples"], "power, each alone": power["each alone"]}
            | {"× mashr": f"{paired['samples'] / paired['mashr']:.2f}"}
            | {"× mashr, tables": f"{paired['tables'] / paired['mashr']:.2f}"}
        )
    return rows


def patterns():
    rows = []
    for effects, part in pd.concat([planted_runs(), real_runs()]).groupby("effects", sort=False):
        for name, methods in {"`tl.sharing`": ["samples", "tables"], "each alone": ["each alone"]}.items():
            means = part[part["method"].isin(methods)].mean(numeric_only=True)
            scores = {
                pattern: f"{means[f'{pattern} true']:.1f} ({means[f'{pattern} false']:.2f})" for pattern in PATTERNS
            }
            rows.append({"effects": effects, "method": name} | scores)
    return rows


def differences():
    """Six studies of 4 against 4. A hundredth of the genes are twice as strong in the first."""
    rows = []
    for se, share in product([0.05, 0.1, 0.2], [0.2, 1]):
        squares = np.zeros((2, 2))
        for seed in range(4):
            rng, n_genes = np.random.default_rng(seed), 4000
            odd = np.outer(np.arange(n_genes) < n_genes / 100, np.arange(N_STUDIES) == 0)
            truth = (rng.normal(size=n_genes) * (np.arange(n_genes) < share * n_genes))[:, None] * (1 + odd)
            obs = pd.DataFrame(product(range(N_STUDIES), [0] * 4 + [1] * 4), columns=["study", "group"]).rename(
                index=str
            )
            sd = se * np.sqrt(2 * 4 / rng.chisquare(6, n_genes))
            values = 8 + truth.T[obs["study"]] * obs[["group"]].to_numpy() + sd * rng.normal(size=(len(obs), n_genes))
            adata = ad.AnnData(values, obs)
            ec.tl.de(adata, "group", case=1, control=0, study="study", method="limma")
            ec.tl.sharing(adata)
            errors = [(wide(getter(adata), "log_fc") - truth) ** 2 for getter in (ec.get.sharing, ec.get.de)]
            squares += [[error[genes].sum() for genes in (odd, ~odd)] for error in errors]
        of_odd, of_others = np.sqrt(squares[0] / squares[1])
        errors = {"error of those effects": f"{of_odd:.2f}×", "of all others": f"{of_others:.2f}×"}
        rows.append({"standard error": f"{se:g}", "genes that change": f"{share:.0%}"} | errors)
    return rows


def pulls():
    mammary = external_study("data/mammary/GSE60450")
    ec.tl.de(mammary, "cell_type", case="luminal", control="basal", study="status")
    rows = []
    for name, adata, across, label in [("Kang", kang(), "groups", "group"), ("mammary", mammary, "studies", "study")]:
        ec.tl.sharing(adata, across=across)
        plain = ec.get.de(adata).set_index([label, "gene"]).rename_axis(["study", "gene"])
        pull = ((ec.get.sharing(adata).set_index(["study", "gene"])["log_fc"] - plain["log_fc"]) / plain["se"]).abs()
        rows.append(
            {
                "data": name,
                "estimates": pull.count(),
                "largest pull": f"{pull.max():.1f}",
                "at the limit": (pull > 2.999).sum(),
            }
        )
    return rows


TABLES = {
    "sharing": lambda: calls(planted_runs(), ["design", "n"]),
    "sharing-by-noise": lambda: calls(planted_runs().query("design == 'shared control' and n == 3"), ["noise"]),
    "sharing-real": lambda: calls(real_runs().query("effects in @WITH_MASHR"), ["design", "effects"]),
    "sharing-patterns": patterns,
    "sharing-differences": differences,
    "sharing-pulls": pulls,
}
