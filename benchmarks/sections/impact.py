"""`tl.impact` on real noise, and the similarity of inert perturbations."""

import anndata as ad
import numpy as np
import pandas as pd
import testbed
from scipy import sparse
from screen_validation import dealt, nuclei, papalexi

import equichange as ec

INTERFERON = ["IFNGR1", "IFNGR2", "JAK2", "STAT1"]


def impacts(adata):
    return ec.get.impact(ec.tl.impact(adata, copy=True)).set_index("study")


def true_impacts(adata, effects):
    """The root mean square of each study's true changes, genes × studies, over the genes that it tested."""
    tested = ec.get.de(adata).pivot(index="gene", columns="study", values="se").notna()
    return np.sqrt((effects**2).where(tested).mean())


def summary(found):
    active, inert = found[found["truth"] > 0], found[found["truth"] == 0]
    return {
        "Estimate / truth": f"{(active['impact'] / active['truth']).median():.2f}",
        "Covered": f"{found['truth'].between(found['ci_low'], found['ci_high']).mean():.0%}",
        "Covered, with an effect": f"{active['truth'].between(active['ci_low'], active['ci_high']).mean():.0%}",
        "Inert with p < 0.05": f"{(inert['pval'] < 0.05).mean():.1%}",
        "Power": f"{(active['pval'] < 0.05).mean():.0%}",
        "Significant genes": f"{active['n_changed'].median():.0f}",
    }


def of_samples():
    for name in testbed.REPORTING:
        for n in (3, 6):
            rng, found = np.random.default_rng(n), []
            cohort = testbed.cohort(name)
            for _ in range(20):
                effects = np.outer([1, 0.5, 0, 0], cohort.effects)
                adata = testbed.fitted(name, effects, n, rng)
                truth = true_impacts(adata, pd.DataFrame(effects.T, adata.var_names, list("0123")))
                found.append(impacts(adata).assign(truth=truth))
            yield {"Noise": name, "Samples or cells": n} | summary(pd.concat(found))


def of_cells():
    """Every second perturbation lowers a tenth of the genes, by thinning their counts."""
    cells = nuclei()
    counts = sparse.csr_array(cells.X)
    for n_cells in (10, 30, 100, 400):
        rng, found = np.random.default_rng(n_cells), []
        for _ in range(2 + n_cells // 100):
            labels = dealt(cells, n_cells, rng).obs["target"]
            names = labels.cat.categories.drop("control")
            effects = -rng.uniform(0.3, 2.5, (cells.n_vars, len(names))) * (
                rng.random((cells.n_vars, len(names))) < 0.1
            )
            effects[:, 1::2] = 0
            thinned, entries = counts.copy(), counts.tocoo()
            column = names.get_indexer(labels)[entries.row]
            thinned.data = rng.binomial(
                counts.data.astype(int), np.where(column < 0, 1, 2 ** effects[entries.col, column])
            )
            screen = ad.AnnData(thinned, cells.obs, cells.var)
            ec.tl.screen(screen, "target", control="control", donor="donor")
            found.append(
                impacts(screen).assign(truth=true_impacts(screen, pd.DataFrame(effects, cells.var_names, names)))
            )
        yield {"Noise": "nuclei", "Samples or cells": n_cells} | summary(pd.concat(found))


def coverage():
    return [*of_samples(), *of_cells()]


def thinning():
    cells, rng, rows = papalexi(), np.random.default_rng(0), []
    for share in (1, 0.3, 0.1):
        found = []
        for _ in range(1 if share == 1 else 5):
            part = cells[(cells.obs["target"] == "non-targeting") | (rng.random(cells.n_obs) < share)].copy()
            ec.tl.screen(part, "target", control="non-targeting", block="replicate")
            found.append(impacts(part).loc[INTERFERON, ["impact", "n_changed"]])
        means = pd.concat(found).groupby("study").mean()
        cells_of = {name: f"{row['impact']:.2f} ({row['n_changed']:.0f})" for name, row in means.iterrows()}
        rows.append({"Cells kept": f"{share:.0%}"} | cells_of)
    return rows


def inert_pairs():
    cells, rows = nuclei(), []
    for n_perturbations, n_cells, n_parts in ((20, 60, 3), (40, 60, 3), (40, 60, 1), (100, 30, 2), (300, 10, 0)):
        rng, called = np.random.default_rng(n_perturbations), {"cells": [], "pseudobulks": []}
        for _ in range(3):
            screen = dealt(cells, n_cells, rng, n_controls=3000, most=n_perturbations)
            screen = screen[screen.obs["target"].notna()].copy()
            ec.tl.screen(screen, "target", control="control")
            called["cells"].append(np.mean(ec.get.similarity(screen)["call"] != "none"))
            if n_parts:
                turn = screen.obs.groupby("target", observed=True).cumcount()
                screen.obs["part"] = (
                    turn % np.where(screen.obs["target"] == "control", n_parts, max(n_parts, 2))
                ).astype(str)
                samples = ec.pp.pseudobulk(screen, ["target", "part"])
                ec.tl.de(samples, "target", control="control")
                called["pseudobulks"].append(np.mean(ec.get.similarity(samples)["call"] != "none"))
        shares = {f"Called, from {name}": f"{np.max(runs):.2%}" if runs else "" for name, runs in called.items()}
        rows.append(
            {"Perturbations": n_perturbations, "Cells each": n_cells, "Control samples": n_parts or ""} | shares
        )
    return rows


TABLES = {"impact": coverage, "impact-thinning": thinning, "inert-pairs": inert_pairs}
