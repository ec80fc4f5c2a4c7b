"""Validate sdef: the paper's examples, error rates and power, and real studies. Prints Markdown tables.

Usage: python benchmarks/sdef_validation.py [paper] [real] [shuffled] [simulated] [--runs N]
"""

import argparse
from pathlib import Path
from unittest import mock

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import EXTERNAL, external_study, publish
from common import textbook_fit as fit

import equichange as ec

PROSTATE = ("Welsh", "Yu", "Varambally")
FIGURE = Path(__file__).parent / "results" / "sdef.png"
# With 199 permutations, p < 0.05 has a level of 4.5%.
N_RESAMPLES = 199
N_GENES, N_MODULES = 1000, 10
# No p-value depends on the posterior, which would take most of the time.
without_posterior = mock.patch("equichange._methods.sdef.stats.curve.posterior_ratios", lambda *_: np.ones(1))  # noqa: PT008


def prostate():
    return {name: external_study(f"data/prostate/{name}") for name in PROSTATE}


def summary(adata, studies=None, **options):
    ec.tl.sdef(adata, studies, **options)
    return ec.get.sdef(adata).set_index("rule")


def chosen(rule):
    return "none" if np.isnan(rule["h"]) else f"h = {rule['h']:g}, {rule['n_common']:,} genes"


def paper(runs):
    rows = []
    for name in ("liver_muscle", "three_tissues"):
        pvals = pd.read_csv(EXTERNAL / f"reference/sdef/{name}.pvals.csv.gz", index_col=0)
        expected = pd.read_csv(EXTERNAL / f"reference/sdef/{name}.expected.csv").set_index("h")
        adata = ec.pp.combine({k: pd.DataFrame({"gene": p.index, "pval": p.to_numpy()}) for k, p in pvals.items()})
        rules = summary(adata, independent=True)
        curve = ec.get.sdef_curve(adata).set_index("h").loc[expected.index]
        for source, table in (("sdef 1.7", expected), ("equichange", curve)):
            top, credible = table.loc[table["T"].idxmax()], table[table["R_low"] > 1]
            doubled = credible[credible["R"] >= 2]
            rows.append(
                {
                    "Lists": name.replace("_", " "),
                    "Program": source,
                    "T_max": f"{top['T']:.4f} at h = {top.name:g}, {top['n_common']:.0f} genes",
                    "R there": f"{top['R']:.2f} ({top['R_low']:.2f} to {top['R_high']:.2f})",
                    "R2": f"h = {doubled.index[-1]:g}, {doubled['n_common'].iloc[-1]} genes"
                    if len(doubled)
                    else "none",
                    "Band at h = 1": f"{table['R_low'].iloc[-1]:.3f} to {table['R_high'].iloc[-1]:.3f}",
                }
            )
        print(
            f"{name}: largest difference in T {np.abs(curve['T'] - expected['T']).max():.0e}; "
            f"pval {rules['pval'].iloc[0]:.3f}, pval_t_max {rules['pval_t_max'].iloc[0]:.3f}\n"
        )
    publish("sdef", "blangiardo", rows)


def real(runs):
    cohorts = fit(ec.pp.combine(prostate()))
    mov10 = external_study("data/mov10/mov10")
    mov10.obs["group"] = mov10.obs["group"].str.removeprefix("MOV10_")
    fit(mov10, case=["knockdown", "overexpression"])
    rows = []

    def add(label, adata, studies=None, **options):
        by_genes = summary(adata, studies, null="genes", **options)["pval"].iloc[0]
        rules = summary(adata, studies, **options)
        top = rules.loc["T_max"]
        row = {"Studies": label, "T_max": f"{top['T']:.2f} at {chosen(top)}", "R2": chosen(rules.loc["R2"])}
        rows.append(row | {**top[["pval", "pval_t_max", "verdict"]], "pval, genes": by_genes})

    for studies in (PROSTATE[:2], PROSTATE[::2], PROSTATE[1:], PROSTATE):
        add(", ".join(studies), cohorts, studies)
    add("the three, same direction", cohorts, direction="same")
    for direction in ("any", "opposite", "same"):
        add(f"MOV10, {direction} direction", mov10, direction=direction)
    publish("sdef", "sdef-real", rows)

    ec.tl.sdef(cohorts)
    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    ec.pl.sdef(cohorts, ax=axes[0], show=False)
    ec.pl.sdef_null(cohorts, ax=axes[1], show=False)
    ec.pl.sdef(mov10, ax=axes[2], show=False)
    figure.savefig(FIGURE, dpi=75)


def rejections(label, make, runs, **options):
    """Return the share of data sets with p < 0.05, under the default null and under the paper's."""
    pvals = []
    for seed in range(runs):
        adata = make(np.random.default_rng(seed))
        own = {"n_resamples": N_RESAMPLES, "rng": seed, "n_jobs": 1, **options}
        default, genes = (summary(adata, null=null, **own).iloc[0] for null in ("auto", "genes"))
        pvals.append([default["pval"], default["pval_t_max"], genes["pval"], genes["pval_t_max"]])
    names = ["pval", "pval_t_max", "pval, genes", "pval_t_max, genes"]
    return {"Design": label, **dict(zip(names, np.mean(np.array(pvals) < 0.05, axis=0).tolist(), strict=True))}


@without_posterior
def shuffled(runs):
    studies = prostate()
    shared = studies["Welsh"].var_names.intersection(studies["Yu"].var_names)
    fitted = fit(
        ec.pp.combine({name: study[:, shared.intersection(study.var_names)] for name, study in studies.items()})
    )

    def shuffle(name, others):
        def make(rng):
            adata = fitted.copy()
            own = (adata.obs["study"] == name).to_numpy()
            adata.obs.loc[own, "group"] = rng.permutation(adata.obs.loc[own, "group"].to_numpy())
            return fit(adata, mask_obs=own, name=name)

        return rejections(f"{name} shuffled, against {' and '.join(others)}", make, runs, studies=[name, *others])

    def shared_control(size):
        def make(rng):
            tumours = studies["Yu"][studies["Yu"].obs["group"] == "case"]
            adata = tumours[rng.choice(tumours.n_obs, 3 * size, replace=False)].copy()
            adata.obs["group"] = np.repeat(["a", "b", "control"], size)
            return fit(adata, case=["a", "b"])

        return rejections(f"Yu's tumours in three groups of {size}, one the shared control", make, runs)

    rows = [shuffle("Welsh", ["Yu"]), shuffle("Yu", ["Welsh"]), shuffle("Varambally", ["Welsh", "Yu"])]
    rows += [shared_control(6), shared_control(15)]
    publish("sdef", "sdef-shuffled", rows)


class Simulation:
    """Genes in co-expressed modules. Effects favour some modules, as real ones do."""

    def __init__(self, rng):
        self.rng = rng
        self.module = rng.integers(N_MODULES, size=N_GENES)
        self.loading = rng.choice([-0.6, 0.6], N_GENES)
        self.sd = 1 / np.sqrt(rng.chisquare(4, N_GENES) + 0.2)
        self.mean = rng.uniform(5, 10, N_GENES)
        self.shared = self.effect()

    def noise(self, n):
        factors = self.rng.normal(size=(n, N_MODULES))[:, self.module]
        return self.sd * (factors * self.loading + 0.8 * self.rng.normal(size=(n, N_GENES)))

    def effect(self):
        chance = np.where(self.module == self.rng.integers(N_MODULES), 0.5, 0.06)
        return (self.rng.random(N_GENES) < chance) * np.sign(self.loading) * self.rng.uniform(0.5, 2, N_GENES)

    def effects(self, truth, n_studies):
        """The last study has no effect, effects of its own, or half of the others' effects."""
        half = np.where(self.rng.random(N_GENES) < 0.5, self.shared, self.effect())
        last = {"none": 0, "one": 0, "unrelated": self.rng.permutation(self.effect()), "shared": half}[truth]
        return [self.shared * (truth != "none")] * (n_studies - 1) + [last + np.zeros(N_GENES)]

    def data(self, groups, n, effects, noise, *, counts=False, age=False, same_donors=True):
        donors = [f"d{i % n if same_donors else i}" for i in range(len(noise))]
        obs = pd.DataFrame({"group": np.repeat(groups, n), "donor": donors}).rename(index=str)
        obs["age"] = self.rng.normal(size=len(obs)) + 0.5 * (obs["group"] == "control")
        values = np.repeat([*effects, np.zeros(N_GENES)], n, axis=0) + noise
        values += age * np.outer(obs["age"], self.sd * self.loading * (self.module < 3))
        if counts:
            values = self.rng.poisson(self.rng.uniform(0.3, 2, (len(obs), 1)) * 2 ** (self.mean + 0.5 * values))
        return ad.AnnData(
            values + (0 if counts else self.mean), obs=obs, var=pd.DataFrame(index=map(str, range(N_GENES)))
        )


def separate(sim, truth, n=8, n_studies=2, table=None, rbm=False, **kind):
    studies = {
        f"s{k}": sim.data(["case", "control"], n, [effect], sim.noise(2 * n), **kind)
        for k, effect in enumerate(sim.effects(truth, n_studies))
    }
    if table is not None:
        name = list(studies)[table]
        imported = ec.get.de(fit(studies[name]))[["gene", "pval"]]
        return fit(ec.pp.combine(studies | {name: imported}, complete=True))
    adata = fit(ec.pp.combine(studies), covariates=["age"] * kind.get("age", False))
    if rbm:
        ec.tl.rbm(adata, n_resamples=N_RESAMPLES, n_jobs=1)
    return adata


def one_control(sim, truth, n=8, n_studies=2, paired=False, **kind):
    cases = [f"s{k}" for k in range(n_studies)]
    noise = sim.noise(n * (n_studies + 1)) + paired * np.tile(sim.noise(n), (n_studies + 1, 1))
    adata = sim.data([*cases, "control"], n, sim.effects(truth, n_studies), noise, **kind)
    return fit(adata, case=cases, block="donor" if paired else None, covariates=["age"] * kind.get("age", False))


def same_donors(sim, truth, n=8, n_studies=2, paired=False, **kind):
    """Tissues of the same donors. Half of the noise in a donor and condition is the same in all of them."""
    common = sim.noise(2 * n)
    tissues = {
        f"s{k}": sim.data(
            ["case", "control"], n, [effect], (common + sim.noise(2 * n)) / 2**0.5, same_donors=paired, **kind
        )
        for k, effect in enumerate(sim.effects(truth, n_studies))
    }
    adata = ad.concat(tissues, label="tissue", index_unique="-")
    return fit(adata, study="tissue", donor="donor", block="donor" if paired else None)


DESIGNS = [
    ("Independent", separate, {}, {}),
    ("Independent, 4 per group", separate, {"n": 4}, {}),
    ("Independent, counts", separate, {"counts": True}, {}),
    ("Independent, covariate", separate, {"age": True}, {}),
    ("Independent, three studies", separate, {"n_studies": 3}, {}),
    ("Independent, same direction", separate, {}, {"direction": "same"}),
    ("Independent, by `log_fc`", separate, {}, {"rank_by": "log_fc"}),
    ("Independent, by `tl.rbm`", separate, {"rbm": True}, {"de_key": "rbm"}),
    ("First study a table", separate, {"table": 0}, {}),
    ("Last study a table", separate, {"table": 1}, {}),
    ("Shared control", one_control, {}, {}),
    ("Shared control, same direction", one_control, {}, {"direction": "same"}),
    ("Shared control, counts and covariate", one_control, {"counts": True, "age": True}, {}),
    ("Shared control, paired", one_control, {"paired": True}, {}),
    ("Shared control, three studies", one_control, {"n_studies": 3}, {}),
    ("Shared donors", same_donors, {}, {}),
    ("Shared donors, paired counts", same_donors, {"paired": True, "counts": True}, {}),
    ("Shared donors, three studies", same_donors, {"n_studies": 3}, {}),
]
TRUTHS = {"none": "No effects", "one": "None in the last", "unrelated": "Unrelated effects", "shared": "Power"}


@without_posterior
def simulated(runs):
    rows = []
    for number, (label, make, design, options) in enumerate(DESIGNS):
        row = {"Design": label}
        for truth, name in TRUTHS.items():
            pvals = []
            for seed in range(runs):
                adata = make(Simulation(np.random.default_rng([number, seed])), truth, **design)
                own = {"n_resamples": N_RESAMPLES, "rng": seed, "n_jobs": 1, **options}
                pvals.append(summary(adata, **own)["pval"].iloc[0])
            row[name] = float(np.mean(np.array(pvals) < 0.05))
        rows.append(row)
    publish("sdef", "sdef-simulated", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, real, shuffled, simulated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=100, help="data sets per error rate")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.runs)
