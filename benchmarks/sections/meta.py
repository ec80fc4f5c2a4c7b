"""tl.meta: its level among heterogeneous studies, and the effect that it chooses."""

from itertools import product

import numpy as np
import pandas as pd
import real_noise
import testbed
from common import external_study
from many_studies import COHORTS, N_GENES, judged

import equichange as ec


def levels():
    """Every gene has a mean effect of zero but a tenth, and a spread between studies of 0, 0.3 or 1."""
    rows = []
    for design, sizes in product(["independent", "shared control"], [[3] * 3, [3, 6, 20], [3, 3, 5, 8, 10], [3] * 10]):
        runs = []
        for seed in range(10):
            rng = np.random.default_rng(seed)
            mean, tau = (np.arange(N_GENES) < 200) * rng.choice([-1.5, 1.5], N_GENES), rng.choice([0, 0.3, 1], N_GENES)
            effects = mean + tau * rng.normal(size=(len(sizes), N_GENES))
            controls = sizes if design == "independent" else [4]
            all_effects = np.vstack([effects, np.zeros((len(controls), N_GENES))])
            adata = real_noise.deal(["Yu", "pickrell"][seed % 2], all_effects, sizes + controls, rng, logs=True)
            for number in range(len(sizes)):
                ec.tl.de(adata, "group", case=number, control=len(sizes) + number % len(controls))
            ec.tl.meta(adata)
            table = ec.get.meta(adata).set_index("gene").rename(int).sort_index()
            missed, null = (table["ci_low"] > mean) | (table["ci_high"] < mean), mean == 0
            wald = (table["effect"] / table["se"]).abs() > 1.96
            listed = judged(mean[:, None], table[["effect"]].to_numpy(), table[["padj"]].to_numpy())
            runs.append(
                {f"level, τ = {own:g}": (table["pval"] < 0.05)[null & (tau == own)].mean() for own in (0, 0.3, 1)}
                | {"interval misses": missed.mean(), "FDR": listed["false"], "power": listed["power"]}
                | {"z test, τ = 1": wald[null & (tau == 1)].mean()}
            )
        name = f"{len(sizes)} × {sizes[0]}" if len(set(sizes)) == 1 else ", ".join(map(str, sizes))
        rows.append({"design": design, "cases": name} | pd.DataFrame(runs).mean().to_dict())
    return rows


def choice():
    """Five studies of 5 against 5 with real effects. Every gene varies between them by half of its own spread."""
    rows = []
    for name, factors in {
        "one scale": (1, 1),
        "one has a quarter of the noise": (1, 0.25),
        "one has a quarter of the scale": (0.25, 1),
    }.items():
        runs = []
        for seed, cohort in enumerate(["Yu", "Lapointe", "CPTAC RNA"] * 3):
            rng, logs = np.random.default_rng(seed), testbed.cohort(cohort).logs()
            mean = testbed.cohort(cohort).effects
            effects = mean + 0.5 * np.nanstd(logs, axis=0) * rng.normal(size=(5, len(mean)))
            adata, arguments = testbed.samples(cohort, effects, 5, rng)
            first, level = (adata.obs["study"] == "0").to_numpy(), np.nanmean(logs, axis=0)
            signal = np.outer(adata.obs["group"][first] == "case", effects[0])
            adata.X[first] = level + factors[0] * (signal + factors[1] * (adata.X[first] - level - signal))
            ec.tl.de(adata, **arguments, method="limma")
            run = {}
            for effect in ("log_fc", "hedges", "auto"):
                table = ec.get.meta(ec.tl.meta(adata, effect=effect, copy=True))
                pooled, pval, padj = (
                    testbed.by_gene(table, column, len(mean)) for column in ("effect", "pval", "padj")
                )
                false, run[f"true genes, {effect}"] = testbed.score(padj < 0.05, pooled * mean > 0)
            runs.append(
                {"chose g": table.attrs["effect"] == "hedges", "level": np.mean(pval[mean == 0] < 0.05), "FDR": false}
                | run
            )
        means = pd.DataFrame(runs).mean()
        rows.append({"studies": name} | {key: round(value) if "true" in key else value for key, value in means.items()})
    return rows


def prostate():
    adata = ec.pp.combine({name: external_study(f"data/prostate/{name}") for name in COHORTS})
    ec.tl.de(adata, "group", case="case", control="control")
    rows = []
    for name, studies in {
        "all six": COHORTS,
        "without Study7": COHORTS[:5],
        "Welsh, Yu, Varambally": COHORTS[:3],
    }.items():
        tables = {
            effect: ec.get.meta(ec.tl.meta(adata, studies, effect=effect, copy=True))
            for effect in ("log_fc", "hedges", "auto")
        }
        found = {f"genes, {effect}": (table["padj"] < 0.05).sum() for effect, table in tables.items()}
        rows.append({"cohorts": name, "chosen": tables["auto"].attrs["effect"]} | found)
    return rows


TABLES = {"meta": levels, "meta-choice": choice, "meta-prostate": prostate}
