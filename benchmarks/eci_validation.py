"""Error rates, power and interval coverage of tl.eci. Usage: python benchmarks/eci_validation.py [data sets]"""

import sys

import numpy as np
from common import markdown
from simulations import (
    VARIANTS,
    call_signs,
    false_share_and_power,
    in_gene_order,
    mixed_effects,
    rate_and_power,
    simulate,
)

import equichange as ec

N_DATA_SETS = int(sys.argv[1]) if len(sys.argv) > 1 else 50


def data_sets(variant, n):
    for seed in range(N_DATA_SETS):
        rng = np.random.default_rng([n, seed])
        effects = mixed_effects(rng, upward=0.9 if variant.endswith("up") else 0.5)
        yield effects, simulate(effects, n, rng, variant)


def eci(adata, **options):
    ec.tl.eci(adata, **options)
    return in_gene_order(ec.get.eci(adata))


def default_test():
    rates, intervals = [], []
    for variant in VARIANTS:
        rates.append({"Data": variant})
        intervals.append({"Data": variant})
        for n in (3, 5, 10, 20, 50):
            outcomes, excluded, covered = [], [], []
            for (a, b), adata in data_sets(variant, n):
                table = eci(adata)
                outcomes.append(false_share_and_power(call_signs(table), np.sign(a * b)))
                tested = table["eci"].notna()
                excluded.append(
                    ((table["ci_low"] > 0) | (table["ci_high"] < 0))[tested & ((a != 0) != (b != 0))].mean()
                )
                ratio = a * b / np.maximum(np.maximum(a**2, b**2), 1e-9)
                inside = (table["ratio_low"] <= ratio) & (ratio <= table["ratio_high"])
                covered.append(inside[tested & ((a != 0) | (b != 0))].mean())
            rates[-1][f"n = {n}"] = rate_and_power(outcomes)
            intervals[-1][f"n = {n}"] = f"{np.mean(excluded):.1%} / {np.mean(covered):.0%}"
    print("FDR / power of the default\n\n" + markdown(rates))
    print("ECI intervals that wrongly exclude 0 / ratio intervals that cover\n\n" + markdown(intervals))


def intersection(adata, column, cutoff):
    a, b = (in_gene_order(table) for _, table in ec.get.de(adata).groupby("study"))
    both = (a[column].to_numpy() < cutoff) & (b[column].to_numpy() < cutoff)
    return np.sign(a["log_fc"].to_numpy() * b["log_fc"].to_numpy()) * both


def alternatives():
    rows = {}
    for n in (3, 5, 10, 20):
        outcomes = {}
        for (a, b), adata in data_sets("plain", n):
            published, truth = eci(adata, method="bca"), np.sign(a * b)
            similar = truth * (np.minimum(abs(a), abs(b)) > 0.5 * np.maximum(abs(a), abs(b)))
            for name, called, true in (
                ("`tl.eci`", call_signs(eci(adata, n_resamples=10)), truth),
                ("`tl.eci(independent=False)`", call_signs(eci(adata, n_resamples=10, independent=False)), truth),
                ("Both lists at padj < 0.05", intersection(adata, "padj", 0.05), truth),
                ("Both lists at p < 0.05", intersection(adata, "pval", 0.05), truth),
                ('`method="bca"`, its calls', call_signs(published), truth),
                ('`method="bca"`, padj alone', np.sign(published["eci"]) * (published["padj"] < 0.05), truth),
                ("`min_ratio=0.5`, against that truth", call_signs(eci(adata, n_resamples=10, min_ratio=0.5)), similar),
            ):
                outcomes.setdefault(name, []).append(false_share_and_power(np.asarray(called), true))
        for name, own in outcomes.items():
            rows.setdefault(name, {"Method": name})[f"n = {n}"] = rate_and_power(own)
    print("FDR / power of the alternatives\n\n" + markdown(list(rows.values())))


if __name__ == "__main__":
    default_test()
    alternatives()
