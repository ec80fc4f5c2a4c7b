"""Known dose-response curves on real noise: false genes, EC50s, benchmark doses, gene sets and potency."""

import anndata as ad
import numpy as np
import pandas as pd
from benchmark_dose_validation import CURVES, DESIGNS, responses
from scipy import special, stats
from scipy.cluster.vq import kmeans2
from testbed import REPORTING, cohort, score

import equichange as ec
from equichange._numerics.fdr import benjamini_hochberg
from equichange._numerics.model.moderation import fit_prior, moderate

HILL = "Hill, slope 1 to 4"


def noise(name, n_samples, n_genes, rng):
    """Draw from a cohort's logs. Return the genes' levels, the residuals in standard deviations, and those."""
    logs = cohort(name).logs()
    logs = logs[:, rng.choice(logs.shape[1], n_genes, replace=False)]
    return logs.mean(axis=0), stats.zscore(logs)[rng.choice(len(logs), n_samples, replace=False)], logs.std(axis=0)


def fit(tool, values, dose, **options):
    adata = ad.AnnData(values, obs=pd.DataFrame({"dose": dose}).rename(index=str))
    getattr(ec.tl, tool)(adata, "dose", scale="log", log_base=2, **options)
    return adata, getattr(ec.get, tool)(adata).set_index("gene").loc[adata.var_names]


def quadratic_trend(values, dose):
    """The genes that limma's moderated F test finds, for a quadratic in the rank of the dose."""
    ranks = np.unique(dose, return_inverse=True)[1]
    rss, df = np.linalg.lstsq(np.vander(ranks, 3), values)[1], np.full(values.shape[1], len(dose) - 3.0)
    variance, df = moderate(rss / df, df, fit_prior(rss / df, df))
    return benjamini_hochberg(stats.f.sf((len(dose) * values.var(axis=0) - rss) / 2 / variance, 2, df)) < 0.05


def false_genes(n_runs=10, n_genes=1000):
    rng, rows, is_true = np.random.default_rng(0), [], np.arange(n_genes) < n_genes // 5
    factors = {"as the others": 1, "1.3 times": 1.3, "twice": 2, "three times": 3}
    factors["three times, in a quarter of the genes"] = np.where(np.arange(n_genes) % 4, 1, 3)
    for label, factor in factors.items():
        row, scores = {"noise of the highest dose": label}, []
        for design, dose in DESIGNS.items():
            for name in REPORTING * n_runs:
                level, residuals, sd = noise(name, len(dose), n_genes, rng)
                residuals[dose == dose.max()] *= factor
                values = level + sd * (residuals + is_true * responses(HILL, dose, n_genes, rng, (2, 6))[0])
                # No gene passes this fold change, which spares the curves.
                found = fit("dose_response", values, dose, min_fold_change=1e9)[1]["padj"].to_numpy() < 0.05
                scores.append([*score(found, is_true), *score(quadratic_trend(values, dose), is_true)])
            row[design] = np.mean(scores[-len(REPORTING) * n_runs :], axis=0)[0]
        _, n_found, their_fdr, they_found = np.mean(scores, axis=0)
        row["found"] = f"{n_found / is_true.sum():.2f}"
        rows.append(row | {"quadratic trend: FDR": their_fdr, "and found": f"{they_found / is_true.sum():.2f}"})
    return rows


def ec50s(n_runs=4, n_genes=1000):
    rng, rows, sensitive = np.random.default_rng(1), [], np.arange(n_genes) < 0.06 * n_genes
    steps = {"half-log steps": [0, 0.1, 0.3, 1, 3, 10, 30, 100], "tenfold steps": [0, 0.01, 0.1, 1, 10, 100]}
    methods = {"default": {}, "no prior": {"prior": None}, "the paper's posterior": {"posterior": "normal"}}
    for label, levels in steps.items():
        dose = np.repeat(levels, 3)
        for sd, slope in (0.15, 1.5), (0.3, 1.5), (0.3, 1), (0.4, 1), (0.3, 0.7):
            errors = {method: [] for method in methods}
            for name in REPORTING * n_runs:
                truth = np.where(sensitive, rng.normal(np.log(0.5), 0.2, n_genes), rng.normal(np.log(20), 0.3, n_genes))
                level, residuals, _ = noise(name, len(dose), n_genes, rng)
                heights = rng.choice([-1, 1], n_genes) * rng.uniform(1, 2, n_genes)
                values = level + heights * special.expit(slope * (np.log(dose + 1e-300)[:, None] - truth))
                for method, options in methods.items():
                    table = fit("dose_response", values + sd * residuals, dose, **options)[1]
                    errors[method].append(table["log_ec50"].to_numpy() - truth)
            row = {"doses": label, "sd": str(sd), "slope": str(slope)}
            for method, found in errors.items():
                ratios = (np.exp(np.nanmedian(np.array(found)[:, genes])) for genes in (sensitive, ~sensitive))
                row[method] = "{:.2f} / {:.2f} / {:.2f}".format(*ratios, np.sqrt(np.nanmean(np.square(found))))
            rows.append(row)
    return rows


def benchmark_doses(n_runs=3, n_genes=1000, n_true=400, n_sets=20):
    rng, rows = np.random.default_rng(2), []
    for kind in CURVES:
        genes, sets = [], []
        for dose in DESIGNS.values():
            for name in REPORTING * n_runs:
                changes, truth = responses(kind, dose, n_true, rng)
                level, residuals, sd = noise(name, len(dose), n_genes, rng)
                # A set's genes vary together, and respond in the direction in which they do so.
                clusters = kmeans2(residuals[:, :n_true].T, n_sets, minit="++", rng=rng)[1]
                residuals[:, :n_true] += np.abs(changes) * rng.choice([-1, 1], n_sets)[clusters]
                adata, table = fit("benchmark_dose", level + sd * residuals, dose)
                table = table[:n_true].assign(truth=truth, source=clusters.astype(str)).reset_index(names="target")
                ec.tl.point_of_departure(adata, table, n_resamples=300)
                found = ec.get.point_of_departure(adata)
                for column, members in ("truth", table[table["padj"] < 0.05]), ("of_all", table):
                    found[column] = found["set"].map(members.groupby("source")["truth"].median())
                sets.append(found)
                genes.append(table.dropna(subset="bmd"))
        row = {"true curve": kind}
        for label, found in ("genes", pd.concat(genes)), ("sets", pd.concat(sets)):
            row[f"{label}: `bmd` / truth"] = f"{(found['bmd'] / found['truth']).median():.2f}"
            row[f"{label}: `bmdl` ≤ truth"] = (found["bmdl"] <= found["truth"]).mean()
            row[f"{label}: `bmdu` ≥ truth"] = (found["bmdu"] >= found["truth"]).mean()
        rows.append(row | {"the same, with missed genes": (found["bmdu"] >= found["of_all"]).mean()})
    return rows


def potency(n_runs=5, n_genes=600):
    rng, rows, dose = np.random.default_rng(3), [], np.repeat([1, 3, 10, 30, 100.0], 3)
    obs = pd.DataFrame({"dose": np.r_[0, 0, dose, dose], "study": np.repeat(["vehicle", "a", "b"], [2, 15, 15])})
    for label, sign in ("the same", 1), ("opposite", -1):
        row = {"directions": label}
        for middle in 2, 10:
            pvalues = []
            for name in REPORTING * n_runs:
                level, residuals, _ = noise(name, len(obs), n_genes, rng)
                curves = special.expit(1.5 * (np.log(dose)[:, None] - rng.normal(np.log(middle), 0.3, n_genes)))
                curves *= rng.choice([-1, 1], n_genes) * rng.uniform(1.5, 3, n_genes)
                changes = np.vstack([np.zeros((2, n_genes)), curves, sign * curves])
                adata = ad.AnnData(level + changes + 0.15 * residuals, obs=obs.rename(index=str))
                ec.tl.dose_response(adata, "dose", study="study", control="vehicle", scale="log", log_base=2)
                pvalues.extend(ec.get.potency(adata)["pval"].dropna())
            row[f"EC50 near {middle}: p < 0.05"] = np.mean(np.less(pvalues, 0.05))
            row[f"near {middle}: p < 0.001"] = f"{np.mean(np.less(pvalues, 0.001)):.4f}"
        rows.append(row)
    return rows


TABLES = {"dose-false-genes": false_genes, "dose-bmds": benchmark_doses, "dose-potency": potency, "dose-ec50s": ec50s}
