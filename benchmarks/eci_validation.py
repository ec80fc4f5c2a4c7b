"""The coverage of the intervals of tl.eci, and the simulation of Neums et al."""

import numpy as np
from common import external_study, publish
from simulations import VARIANTS, in_gene_order, mixed_effects, simulate

import equichange as ec

N_DATA_SETS = 40


def data_sets(variant, n):
    for seed in range(N_DATA_SETS):
        rng = np.random.default_rng([n, seed])
        effects = mixed_effects(rng, upward=0.9 if variant.endswith("up") else 0.5)
        yield effects, simulate(effects, n, rng, variant)


def eci(adata, **options):
    return in_gene_order(eci_table(adata, **options))


def coverage():
    intervals = []
    for variant in VARIANTS:
        intervals.append({"Data": variant})
        for n in (3, 5, 10, 20, 50):
            excluded, covered = [], []
            for (a, b), adata in data_sets(variant, n):
                table = eci(adata)
                tested = table["eci"].notna()
                excluded.append(
                    ((table["ci_low"] > 0) | (table["ci_high"] < 0))[tested & ((a != 0) != (b != 0))].mean()
                )
                ratio = a * b / np.maximum(np.maximum(a**2, b**2), 1e-9)
                inside = (table["ratio_low"] <= ratio) & (ratio <= table["ratio_high"])
                covered.append(inside[tested & ((a != 0) | (b != 0))].mean())
            intervals[-1][f"n = {n}"] = f"{np.mean(excluded):.1%} / {np.mean(covered):.0%}"
    publish("eci", "eci-intervals", intervals)


def neums_scores(n, reference):
    scores = {}
    for seed in range(N_DATA_SETS):
        adata = ec.datasets.simulate_eci(n, reference=reference, rng=seed)
        ec.tl.de(adata, "group", case="case", control="control", study="study")
        truth = set(adata.var_names[adata.var["call"] == "equivalent"])
        published = eci_table(adata, method="bca")
        for name, table in {
            '`tl.eci(method="bca")`': published,
            "The same, if the ECI is positive": published[published["eci"] > 0],
            "`tl.eci`": eci_table(adata, n_resamples=0),
            '`tl.tost(margin=1, method="published")`': tost_table(adata, method="published"),
            "`tl.tost(margin=1)`": tost_table(adata),
            "Both lists at padj < 0.05": ec.get.overlap(adata).assign(padj=0),
        }.items():
            called = set(table["gene"][table["padj"] < 0.05])
            right = len(called & truth)
            f1, false_share = 2 * right / (len(called) + len(truth)), (len(called) - right) / max(len(called), 1)
            scores.setdefault(name, []).append([f1, false_share])
    return {name: "{:.3f} ({:.2f})".format(*np.mean(own, axis=0)) for name, own in scores.items()}


def eci_table(adata, **options):
    return ec.get.eci(ec.tl.eci(adata, copy=True, **options))


def tost_table(adata, **options):
    return ec.get.tost(ec.tl.tost(adata, margin=1, copy=True, **options))


def neums():
    rows = [
        {
            "Effects from": "Pancreas (the paper)",
            "Method": "ECI bootstrap",
            "n = 10": "0.925",
            "n = 20": "0.953, one run",
        },
        {"Effects from": "Pancreas (the paper)", "Method": "TOST", "n = 10": "below 0.2", "n = 20": "0, one run"},
    ]
    for source, reference in {"Prostate (Welsh)": external_study("data/prostate/Welsh"), "The default": None}.items():
        small, large = (neums_scores(n, reference) for n in (10, 20))
        rows += [
            {"Effects from": source, "Method": name, "n = 10": small[name], "n = 20": large[name]} for name in small
        ]
    publish("eci", "neums", rows)


if __name__ == "__main__":
    coverage()
    neums()
