"""Error rates and power of get.similarity, tl.enrich and tl.rank_overlap on real noise.

Name some of `similarity`, `gene_sets` and `rank_overlap` to run only those.
"""

import sys

import numpy as np
import pandas as pd
from common import EXTERNAL, external_study, publish
from real_noise import deal, independent_studies, shared_control

import equichange as ec

PAGE = "signatures"
N_GENES = 2000
# The standard deviation of the log2 changes, which a tenth of the genes have.
EFFECT_SIZES = {"Yu": 1.5, "pickrell": 1.5, "yeast": 1.0}
HALLMARK = EXTERNAL / "data/gene_sets/h.all.v7.0.symbols.gmt"


def percent(values):
    return f"{np.mean(values):.1%}"


def correlated_effects(rng, source, correlation):
    effects = np.zeros((2, N_GENES))
    covariance = EFFECT_SIZES[source] ** 2 * np.array([[1, correlation], [correlation, 1]])
    effects[:, : N_GENES // 10] = rng.multivariate_normal([0, 0], covariance, N_GENES // 10).T
    return effects


def fitted_pair(source, effects, n, rng, design):
    """Two studies called "0" and "1". Counts stay counts."""
    if design == "independent":
        adata = independent_studies(source, effects, n, rng)
        ec.tl.de(adata, "group", case="case", control="control", study="study")
    elif design == "shared control":
        adata = shared_control(source, effects, n, rng)
        ec.tl.de(adata, "group", case=["0", "1"], control="control")
    else:  # the cases of the first study are the controls of the second
        adata = deal(source, np.array([0 * effects[0], effects[0], effects[0] + effects[1]]), [n] * 3, rng)
        ec.tl.de(adata, "group", case="1", control="0", name="0")
        ec.tl.de(adata, "group", case="2", control="1", name="1")
    return adata


def as_tables(adata):
    return ec.pp.combine(dict(iter(ec.get.de(adata).groupby("study"))), complete=True)


def similarity(n_runs=30):
    rng, runs = np.random.default_rng(0), []
    for source in EFFECT_SIZES:
        for design in ("independent", "shared control", "treated disease"):
            for n in (3, 6):
                for truth in [-0.7, 0, 0.7, np.nan] * n_runs:
                    effects = correlated_effects(rng, source, np.nan_to_num(truth))
                    effects[1] *= not np.isnan(truth)
                    adata = fitted_pair(source, effects, n, rng, design)
                    labels = {"source": source, "design": design, "n": n, "truth": truth}
                    runs.append(ec.get.similarity(adata).assign(**labels, form="samples"))
                    if design == "shared control":
                        runs.append(ec.get.similarity(as_tables(adata)).assign(**labels, form="tables"))
    runs = pd.concat(runs)

    def summary(own):
        estimated, related = own.dropna(subset=["truth", "correlation"]), own[own["truth"].abs() > 0]
        inert = own[own["truth"].isna()]
        medians = own.groupby("truth")[["correlation", "raw_correlation"]].median()
        return {
            "Median at −0.7, 0, 0.7": ", ".join(f"{value:.2f}" for value in medians["correlation"]),
            "Raw": ", ".join(f"{value:.2f}" for value in medians["raw_correlation"]),
            "Interval covers": percent(estimated["truth"].between(estimated["ci_low"], estimated["ci_high"])),
            "Power": percent(related["call"] == np.where(related["truth"] > 0, "equivalent", "inverse")),
            "Unrelated: p < 0.05": percent(own["pval"][own["truth"] == 0] < 0.05),
            "One inert: p < 0.05": percent(inert["pval"] < 0.05),
            "… has an estimate": percent(inert["correlation"].notna()),
        }

    for page, keys in (("error_rates", ["form", "design", "n"]), (PAGE, ["source", "form", "design", "n"])):
        rows = [
            dict(zip([key if key == "n" else key.capitalize() for key in keys], labels, strict=True)) | summary(own)
            for labels, own in runs.groupby(keys)
        ]
        publish(page, "similarity", rows)


def known_gene_sets():
    flu = ec.datasets.influenza()
    sick = flu.obs["outcome"] == "symptomatic"
    ec.tl.de(flu, "hours", case=69, control=0, study="sex", block="subject", mask_obs=sick)
    prostate = ec.pp.combine({"adt": external_study("data/adt/adt"), "Welsh": external_study("data/prostate/Welsh")})
    for study, block in (("adt", "patient"), ("Welsh", None)):
        own = prostate.obs["study"] == study
        ec.tl.de(prostate, "group", case="case", control="control", block=block, mask_obs=own, name=study)
    expected = [(flu, "Influenza", ["INTERFERON_ALPHA", "INTERFERON_GAMMA"]), (prostate, "Prostate", ["ANDROGEN"])]
    rng, rows = np.random.default_rng(0), {method: {"Method": f'`"{method}"`'} for method in ("auto", "ecea", "ora")}
    for adata, name, responses in expected:
        ec.tl.eci(adata, n_resamples=0)
        tested = ec.get.eci(adata).dropna(subset="pval")["gene"].sort_values().to_numpy()
        random = {f"set {i}": rng.choice(tested, rng.integers(10, 200), replace=False) for i in range(2000)}
        for method, row in rows.items():
            ec.tl.enrich(adata, random, method=method)
            level = percent(ec.get.enrich(adata)["pval"] < 0.05)
            if method == "auto":
                level += f" (each study: {percent(ec.get.enrich(adata, per_study=True)['pval'] < 0.05)})"
            row[f"{name}: random sets with p < 0.05"] = level
            ec.tl.enrich(adata, HALLMARK, method=method)
            table = ec.get.enrich(adata)
            for response in responses:
                found = table[table["set"] == f"HALLMARK_{response}_RESPONSE"].iloc[0]
                text = f"{found['call']}, rank {found.name + 1}, padj {found['padj']:.2g}"
                row[response.replace("_", " ").capitalize()] = text
    publish(PAGE, "enrich", list(rows.values()))


def rank_overlap(n_runs=40, n=5):
    rng, rows = np.random.default_rng(0), []

    def rejects(adata):
        ec.tl.rank_overlap(adata, n_resamples=200)
        return ec.get.rank_overlap(adata)["pval"].min() < 0.05

    def shuffling_rejects(adata):
        """Bonferroni's bound on the map's smallest hypergeometric p-value, which is stricter than shuffling genes."""
        surprise = ec.get.rank_overlap_map(adata)["surprise"]
        return surprise.max() > -np.log10(0.05 / len(surprise))

    for source in EFFECT_SIZES:
        for design in ("independent", "shared control"):
            found = {}
            for truth, size, count in (
                ("No effect", [[0], [0]], n_runs),
                ("One inert", [[1], [0]], n_runs // 2),
                ("Alike", 1, n_runs // 2),
            ):
                for _ in range(count):
                    adata = fitted_pair(source, size * correlated_effects(rng, source, 0.7), n, rng, design)
                    found.setdefault(truth, []).append(rejects(adata))
                    found.setdefault(f"{truth}, tables", []).append(rejects(as_tables(adata)))
                    if truth == "No effect":
                        found.setdefault("No effect, independent genes", []).append(shuffling_rejects(adata))
            rows.append(
                {"Noise": source, "Design": design} | {name: f"{np.mean(own):.0%}" for name, own in found.items()}
            )
    publish("error_rates", "rank_overlap", rows)


if __name__ == "__main__":
    parts = {"similarity": [similarity], "gene_sets": [known_gene_sets], "rank_overlap": [rank_overlap]}
    for name in sys.argv[1:] or parts:
        for part in parts[name]:
            part()
