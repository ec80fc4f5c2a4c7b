"""Accuracy and coverage of `tl.dose_response`: the tables of results/dose_response.md.

python benchmarks/dose_validation.py [--runs 100]
"""

import argparse
from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd
from common import EXTERNAL, external_study, publish
from scipy import special, stats

import equichange as ec
from equichange._methods.dose.stats.prior import estimate_prior, normal_posterior

RESPONDING = ["fitted", "unbounded", "outside_range"]
PRIORS = ["ml", "robust", "mixture"]
REFERENCE = external_study("reference/dose/vpa")
CURVES, DRC = (pd.read_csv(EXTERNAL / f"reference/dose/vpa.{name}.csv.gz", index_col=0) for name in ("truth", "drc"))
TRUTH = CURVES["log_ec50"].to_numpy()
INSIDE = (np.log(25) <= TRUTH) & (np.log(1000) >= TRUTH)


def fresh(rng, *, factor=1.0, mirrored=False):
    """New noise around the true curves. `mirrored` reflects them in their value at dose 0."""
    b, c, d, log_ec50 = CURVES[["b", "c", "d", "log_ec50"]].to_numpy().T
    with np.errstate(divide="ignore"):
        log_dose = np.log(REFERENCE.obs["dose"].to_numpy() / factor)[:, None]
    means = c + (d - c) * special.expit(-b * (log_dose - log_ec50))
    means = 2 * means[0] - means if mirrored else means
    return ad.AnnData(means + rng.normal(0, 0.1, means.shape), REFERENCE.obs.copy(), REFERENCE.var.copy())


def fit(adata, **options):
    ec.tl.dose_response(adata, "dose", **{"select": False} | options)
    return ec.get.dose_response(adata).set_index("gene").loc[adata.var_names]


def interval_of(table):
    return tuple(table[["log_ec50", "ci_low", "ci_high"]].to_numpy().T)


def accuracy(estimate, low, high):
    errors = (estimate - TRUTH) ** 2
    return {
        "MSE, inside": np.nanmean(errors[INSIDE]),
        "MSE, all": np.nanmean(errors),
        "without an estimate": int(np.isnan(estimate).sum()),
        "coverage, all": np.mean((low <= TRUTH) & (high >= TRUTH)),
        "median width, inside": np.median((high - low)[INSIDE]),
    }


def as_published(estimates, se):
    """The paper's four methods, from any fits. Its priors take every gene; a failed standard error is infinite."""
    se = np.nan_to_num(se, nan=np.inf, posinf=np.inf)
    margin = stats.t.ppf(0.975, REFERENCE.n_obs - 4) * se
    shrunken = {kind: normal_posterior(estimates, se, estimate_prior(estimates, kind), 0.05) for kind in PRIORS}
    return {"direct": (estimates, estimates - margin, estimates + margin)} | shrunken


def overall(runs):
    table = fit(REFERENCE)
    repeated = pd.DataFrame(runs)
    close = (table["rss"] <= 1.01 * DRC["rss"]).mean()
    rows = [{"": "RSS at most 1% above drc's", "reference data": close, "fresh noise": "–"}]
    for name, value in accuracy(*interval_of(table)).items():
        spread = "{:.3g} ({:.3g} to {:.3g})".format(*repeated[name].agg(["mean", "min", "max"]))
        rows.append({"": name, "reference data": value, "fresh noise": spread})
    publish("dose_response", "dose-accuracy", rows)
    ratio = table["rss"] / DRC["rss"]
    print(f"RSS / drc's: at most {ratio.max():.4f}; below 0.99 for {(ratio < 0.99).mean():.1%} of genes.\n")

    table = table.assign(
        covered=(table["ci_low"] <= TRUTH) & (table["ci_high"] >= TRUTH), error=(table["log_ec50"] - TRUTH).abs()
    )
    ec10 = np.exp(CURVES["log_ec50"] - np.log(9) / CURVES["b"].abs())
    table["covered_10"] = ec10.between(table["ec10_low"], table["ec10_high"]).where(table["ec10"].notna()).astype(float)
    rows = [
        {
            "status": status,
            "genes": len(part),
            "coverage": part["covered"].mean(),
            "coverage, EC10": part["covered_10"].mean() if part["error"].count() else "–",
            "median absolute error": part["error"].median() if part["error"].count() else "–",
        }
        for status, part in table.groupby("status", observed=True)
    ]
    publish("dose_response", "dose-status", rows)


def options():
    rows = [
        {"fits": "ours", "prior": str(prior), "posterior": posterior}
        | accuracy(*interval_of(fit(REFERENCE, prior=prior, posterior=posterior)))
        for posterior in ("grid", "normal")
        for prior in (None, *PRIORS)
    ]
    for name, found in as_published(DRC["log_ec50"].to_numpy(), DRC["se_log_ec50"].to_numpy()).items():
        rows.append({"fits": "drc", "prior": name.replace("direct", "None"), "posterior": "normal"} | accuracy(*found))
    publish("dose_response", "dose-options", rows)


def simulate(n_runs):
    """Return each gene's MSE and coverage by method, the default's accuracy per run, and the priors."""
    rng, errors, covered, runs, priors = np.random.default_rng(0), {}, {}, [], []
    for _ in range(n_runs):
        table = fit(fresh(rng))
        raw = table["log_ec50_raw"].to_numpy()
        methods = as_published(raw, table["se"].to_numpy()) | {"default": interval_of(table)}
        for name, (estimate, low, high) in methods.items():
            errors.setdefault(name, []).append((estimate - TRUTH) ** 2)
            covered[name] = covered.get(name, 0) + ((low <= TRUTH) & (high >= TRUTH)) / n_runs
        runs.append(accuracy(*methods["default"]))
        ml, robust = estimate_prior(raw, "ml"), estimate_prior(raw, "robust")
        priors.append([ml.means[0], ml.sds[0], robust.means[0], robust.sds[0], table["log_ec50_raw"].count()])
    errors = {name: pd.DataFrame(own).mean().to_numpy() for name, own in errors.items()}
    return errors, covered, runs, np.mean(priors, axis=0)


def paper(errors, covered, priors):
    rows, verdicts = [], {}
    for name in [*PRIORS, "default"]:
        ratio = errors[name] / errors["direct"]
        low = np.maximum(errors[name], errors["direct"]) < 0.1
        verdicts[name] = np.select([low, ratio <= 1 / 1.1, ratio >= 1.1], ["low", "better", "worse"], "similar")
        better = verdicts[name] == "better"
        rows.append(
            {"method": name}
            | {verdict: (verdicts[name] == verdict).sum() for verdict in ("low", "better", "similar", "worse")}
            | {"worse, truth < 6.91": ((verdicts[name] == "worse") & (np.log(1000) > TRUTH)).sum()}
            | {
                "MSE ratio of the better, median": np.median(ratio[better]),
                "and 1st percentile": np.quantile(ratio[better], 0.01),
            }
        )
    publish("dose_response", "dose-paper-genes", rows)

    def line(name, stated, published, default):
        return {"": name, "the paper": stated, "ours, as published": published, "ours, default": default}

    def coverage(name, verdict):
        genes = verdicts[name] == verdict
        return f"{covered['direct'][genes].mean():.2f} → {covered[name][genes].mean():.2f}"

    def lowest(name):
        return "{:.2f}, {:.2f}".format(*np.quantile(covered[name], [0.01, 0.05]))

    rows = [
        line("Genes in the analysis", "6,891 of 7,191", f"{priors[4]:,.0f}", f"{priors[4]:,.0f}"),
        line("Prior mean, `ml`", "6.895 (real data)", priors[0], "–"),
        line("Prior mean, `robust`", "6.383 (real data)", priors[2], priors[2]),
        line("Prior sd, `ml` against `robust`", "far larger", f"{priors[1]:.2f} against {priors[3]:.2f}", "–"),
        line(
            "Coverage per gene: 1st, 5th percentile",
            "as low as 0.6 (direct)",
            f"{lowest('direct')} (direct)",
            lowest("default"),
        ),
        line(
            "Coverage, direct → shrunken, better genes",
            "very similar (`ml`)",
            coverage("ml", "better"),
            coverage("default", "better"),
        ),
        line(
            "Coverage, direct → shrunken, worse genes",
            "considerably lower (`ml`)",
            coverage("ml", "worse"),
            coverage("default", "worse"),
        ),
    ]
    publish("dose_response", "dose-paper", rows)
    print(f"The true log EC50s have mean {TRUTH.mean():.3f} and median {np.median(TRUTH):.3f}.\n")


def other_data():
    rng, rows = np.random.default_rng(2), []
    for name, design in {
        "the paper's design": {},
        "20% missing values": {},
        "t(3) noise": {"noise_sd": 0},
        "negative binomial counts, CV 0.1": {"noise_sd": 0},
        "0 and four doses, in duplicate": {"doses": (37, 111, 333, 1000), "n_replicates": 2, "n_controls": 2},
        "20 doses, no replicates": {"doses": np.geomspace(10, 1000, 20), "n_replicates": 1, "n_controls": 0},
    }.items():
        adata = ec.datasets.simulate_dose_response(15_000, flat_share=0.8, rng=rng, **design)
        if "missing" in name:
            adata.X[rng.random(adata.shape) < 0.2] = np.nan
        elif "t(3)" in name:
            adata.X += 0.1 / np.sqrt(3) * rng.standard_t(3, adata.shape)
        elif "counts" in name:
            means = 2 ** adata.X.clip(max=16) * rng.uniform(0.5, 2, (adata.n_obs, 1))
            adata.X = rng.negative_binomial(100, 100 / (100 + means))
        table = fit(adata, select=True).join(adata.var)
        found = table[table["status"].isin(RESPONDING)]
        true = found[found["responds"]]
        covered = true["true_log_ec50"].between(true["ci_low"], true["ci_high"])
        rows.append(
            {
                "data": name,
                "responders found": len(true) / table["responds"].sum(),
                "flat genes found": len(found) - len(true),
                "coverage": covered.mean(),
                "coverage, `fitted`": covered[true["status"] == "fitted"].mean(),
            }
        )
    publish("dose_response", "dose-other", rows)


def potency():
    rng, rows = np.random.default_rng(1), []
    for name, factor, mirrored, shared in (
        ("equal EC50s", 1, False, False),
        ("equal, shared control", 1, False, True),
        ("equal, shared control, opposite directions", 1, True, True),
        ("EC50s doubled in a", 2, False, False),
    ):
        adata = ad.concat(
            {"a": fresh(rng, factor=factor, mirrored=mirrored), "b": fresh(rng)}, label="study", index_unique="_"
        )
        if shared:
            adata = adata[(adata.obs["dose"] > 0) | (adata.obs["study"] == "b")].copy()
            adata.obs["study"] = adata.obs["study"].astype(str).where(adata.obs["dose"] > 0, "vehicle")
        ec.tl.dose_response(adata, "dose", study="study", control="vehicle" if shared else None)
        table = ec.get.potency(adata, ["a", "b"]).dropna()
        rows.append(
            {
                "truth": name,
                "genes": len(table),
                "coverage": ((table["ci_low"] <= np.log(factor)) & (np.log(factor) <= table["ci_high"])).mean(),
                "p < 0.05": (table["pval"] < 0.05).mean(),
                "p < 0.001": f"{(table['pval'] < 0.001).mean():.4f}",
                "calls at FDR 0.05": (table["padj"] < 0.05).sum(),
                "median ratio": np.exp(table["log_ratio"].median()),
            }
        )
    publish("dose_response", "dose-potency", rows)


def real_runs():
    adata = ec.pp.combine({name: external_study(f"data/dose/{name}") for name in ("run1", "run2", "run3")})
    ec.tl.dose_response(adata, "dose", posterior="normal", key_added="normal")
    ec.tl.dose_response(adata, "dose")
    table, normal = (ec.get.dose_response(adata, key=key).set_index("gene") for key in ("dose_response", "normal"))
    table["normal"] = normal["log_ec50"].to_numpy()
    studies = dict(list(table.groupby("study")))
    rows = []
    for names in combinations(studies, 2):
        both = studies[names[0]].join(studies[names[1]], lsuffix="_a", rsuffix="_b")
        for genes, statuses in ("responding", RESPONDING), ("fitted", ["fitted"]):
            part = both[both["status_a"].isin(statuses) & both["status_b"].isin(statuses)]
            pairs = [(part[f"{column}_a"], part[f"{column}_b"]) for column in ("log_ec50_raw", "normal", "log_ec50")]
            rows.append(
                {
                    "runs": ", ".join(names),
                    "genes in both": f"{len(part)} {genes}",
                    "median difference": f"{np.median(pairs[-1][0] - pairs[-1][1]):.2f}",
                    "RMS difference": " / ".join(f"{np.sqrt(np.mean((a - b) ** 2)):.2f}" for a, b in pairs),
                    "Spearman": " / ".join(f"{a.corr(b, method='spearman'):.2f}" for a, b in pairs),
                    "potency p < 0.05": (ec.get.potency(adata[:, part.index], names)["pval"] < 0.05).mean(),
                }
            )
    publish("dose_response", "dose-runs", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of fresh noise; the paper has 1,000")
    errors, covered, runs, priors = simulate(parser.parse_args().runs)
    overall(runs)
    options()
    paper(errors, covered, priors)
    other_data()
    potency()
    real_runs()


if __name__ == "__main__":
    main()
