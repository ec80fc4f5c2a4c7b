"""The error rates and the power of `tl.screen` on real cells, beside Wilcoxon's test and pysceptre.

Install illico and pysceptre apart from the package, and put them on `PYTHONPATH`. pysceptre is slow, so its p-values
are kept in the folder `EQUICHANGE_CACHE`. Name parts to run only those: nulls, guides, alike, power.
"""

import os
import sys
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from common import EXTERNAL, publish
from scipy import sparse, stats

import equichange as ec

CACHE = Path(os.environ.get("EQUICHANGE_CACHE", Path(tempfile.gettempdir()) / "equichange"))
N_INERT = 300


def nuclei():
    return ad.read_h5ad(EXTERNAL / "data/nuclei/velmeshev_asd.h5ad")


def papalexi():
    return ad.read_h5ad(EXTERNAL / "data/screens/papalexi.h5ad")


def gasperini():
    return ad.read_h5ad(EXTERNAL / "data/screens/gasperini_highmoi.h5ad")


def dealt(cells, n_cells, rng, *, uneven=False, n_controls=1000, most=50):
    """Deal cells to inert perturbations. If `uneven`, each group favours some donors, and deep or shallow cells."""
    labels, left = np.full(cells.n_obs, None), np.arange(cells.n_obs)
    log_depth, donor = np.log(cells.obs["total_counts"].to_numpy(float)), cells.obs["donor"].cat.codes.to_numpy()
    sizes = {"control": n_controls} | {
        f"p{i}": n_cells for i in range(min((cells.n_obs - n_controls) // n_cells, most))
    }
    for name, size in sizes.items():
        liking = uneven * (rng.normal(0, 0.7) * log_depth + rng.normal(0, 0.7, donor.max() + 1)[donor])
        order = left[np.argsort(-liking[left] - rng.gumbel(size=len(left)))]
        labels[order[:size]], left = name, order[size:]
    cells.obs["target"] = pd.Categorical(labels)
    return cells


def wilcoxon(cells):
    from illico import asymptotic_wilcoxon

    cells = cells[cells.obs["target"].notna()]
    scaled = sparse.diags_array(1e4 / cells.obs["total_counts"].to_numpy()) @ cells.X
    logs = ad.AnnData(sparse.csr_matrix(scaled.log1p(), dtype=np.float32), obs=cells.obs[["target"]].astype(str))
    pvalues = asymptotic_wilcoxon(logs, True, "target", "control")["p_value"]
    return pvalues.unstack().drop(index="control", errors="ignore").to_numpy()


def error_rates(pvalues):
    tested = [row[~np.isnan(row)] for row in np.vstack(pvalues)]
    any_call = np.mean([stats.false_discovery_control(row).min() < 0.05 for row in tested])
    return f"{np.mean(np.concatenate(tested) < 0.001):.5f}", f"{any_call:.1%}"


def nulls():
    cells, rows = nuclei(), []
    for uneven in (False, True):
        for n_cells in (10, 30, 100, 500):
            rng, ours, theirs = np.random.default_rng(n_cells), [], []
            while sum(map(len, ours)) < N_INERT:
                dealt(cells, n_cells, rng, uneven=uneven)
                ec.tl.screen(cells, "target", control="control", block="donor" if uneven else None, min_cells=5)
                ours.append(cells.varm["de_pval"].T)
                if len(ours) <= 2:
                    theirs.append(wilcoxon(cells))
            names = "p < 0.001", "Any call", "Wilcoxon: p < 0.001", "Wilcoxon: any call"
            rates = dict(zip(names, error_rates(ours) + error_rates(theirs), strict=True))
            rows.append({"Lanes and depths": "uneven" if uneven else "even", "Cells": n_cells} | rates)
    publish("validation", "nulls", rows)


def guides():
    """Test each real control guide as a perturbation."""
    cells, pvalues = papalexi(), []
    cells = cells[cells.obs["target"] == "non-targeting"].copy()
    for guide in cells.obs["guide"].unique():
        cells.obs["is_it"] = cells.obs["guide"] == guide
        ec.tl.screen(cells, "is_it", control=False, block="replicate")
        pvalues.append(cells.varm["de_pval"].T)
    cells = gasperini()
    library = cells.uns["guides"].astype(str)
    is_control = (library["target"] == "non-targeting").to_numpy()
    ec.tl.screen(cells, "guide_counts", targets=np.where(is_control, library["guide"], None), block="batch")
    rows = []
    for name, found in (("Papalexi", np.vstack(pvalues)), ("Gasperini", cells.varm["de_pval"].T)):
        level, any_call = error_rates([found])
        rows.append({"Screen": name, "Control guides": len(found), "p < 0.001": level, "Any call": any_call})
    publish("screens", "guides", rows)


def alike():
    """Compare inert perturbations, which share nothing but the noise of their controls."""
    cells, rng, rows = nuclei(), np.random.default_rng(0), []
    sets = EXTERNAL / "data/gene_sets/h.all.v7.0.symbols.gmt"
    for n_cells, n_controls in ((15, 1000), (100, 1000), (300, 150)):
        ec.tl.screen(dealt(cells, n_cells, rng, n_controls=n_controls), "target", control="control")
        names, with_gene = list(ec.get.studies(cells)["study"])[:16], []
        for pair in zip(names[::2], names[1::2], strict=True):
            ec.tl.eci(cells, pair, n_resamples=0)
            with_gene.append((ec.get.eci(cells)["call"] != "none").any())
        ec.tl.replicability(cells, names[:8])
        ec.tl.sharing(cells, names[:8])
        ec.tl.enrich(cells, sets, key="de")
        row = {
            "Cells, controls": f"{n_cells}, {n_controls}",
            "`get.similarity`: pairs called": f"{(ec.get.similarity(cells)['call'] != 'none').mean():.1%}",
            "`tl.eci`: of 8 pairs, with any gene": sum(with_gene),
            "`tl.replicability`: genes": (ec.get.replicability(cells)["padj"] < 0.05).sum(),
            "`tl.sharing`: genes": ec.get.sharing(cells).query("lfsr < 0.05")["gene"].nunique(),
            "`tl.enrich`: p < 0.05": f"{(ec.get.enrich(cells)['pval'] < 0.05).mean():.1%}",
        }
        rows.append(row)
    publish("screens", "alike", rows)


def thinned(cells, n_controls, sizes, up):
    """Change 70 expressed genes in every perturbation by about four standard errors, by dropping counts at random."""
    rng = np.random.default_rng(int(up))
    cells = cells[rng.permutation(cells.n_obs)[: n_controls + sum(sizes)]]
    expressed = np.flatnonzero(np.asarray(cells.X.mean(axis=0)).ravel() > 0.25)
    cells = cells[:, np.sort(rng.choice(expressed, 70, replace=False))].copy()
    counts, sizes = cells.X.toarray(), [n_controls, *sizes]
    cells.obs["target"] = np.repeat(["control", *(f"p{i}" for i in range(len(sizes) - 1))], sizes)
    change = np.minimum(4 * counts.std(axis=0) / counts.mean(axis=0) / np.sqrt(sizes)[:, None], 3)
    change[0] = 0
    kept = np.minimum(np.exp(change) / 2, 1) if up else np.exp(-change)
    cells.X = sparse.csr_matrix(rng.binomial(counts, kept.repeat(sizes, axis=0)))
    return cells


def beside_pysceptre(name, cells, block, members, pairs=None, controls=None):
    """Join the stored screen with pysceptre's p-values, which allow for the same block and for the log depth."""
    if not (path := CACHE / f"{name}.csv").exists():
        from pysceptre import run_discovery_analysis

        if pairs is None:
            pairs = pd.MultiIndex.from_product([cells.var_names, list(members)], names=["response_id", "grna_target"])
            pairs = pairs.to_frame(index=False)
        design = np.column_stack([pd.get_dummies(cells.obs[block]).to_numpy(float), np.log(cells.obs["total_counts"])])
        options = {} if controls is None else {"moi": "low", "ntc_grna_cells": {"control": controls}}
        counts = cells.X.T.tocsr().astype(float)
        CACHE.mkdir(exist_ok=True)
        run_discovery_analysis(counts, list(cells.var_names), design, members, pairs, seed=0, **options).to_csv(path)
    theirs = pd.read_csv(path).rename(columns={"grna_target": "study", "response_id": "gene"})
    return theirs.merge(ec.get.de(cells), how="left").fillna({"pval": 1, "p_value": 1})


def one_guide_per_cell(name, cells, block, control):
    ec.tl.screen(cells, "target", control=control, block=block)
    members = dict(cells.obs.groupby("target", observed=True).indices)
    return beside_pysceptre(name, cells, block, members, controls=members.pop(control))


def power():
    tables, real = {}, papalexi()
    controls = real[real.obs["target"] == "non-targeting"]
    for up, way in enumerate(("down", "up")):
        cells = thinned(nuclei(), 2000, [30, 100, 300] * 3, up)
        tables[f"Nuclei, thinned {way}"] = one_guide_per_cell(f"nuclei{up}", cells, "cell_type", "control")
        cells = thinned(controls, 1400, [30, 100, 190] * 3, up)
        tables[f"Papalexi's controls, thinned {way}"] = one_guide_per_cell(
            f"papalexi{up}", cells, "replicate", "control"
        )
    tables["Papalexi, all pairs"] = every = one_guide_per_cell("papalexi", real, "replicate", "non-targeting")
    tables["Papalexi, the targets' own genes"] = every.query("study == gene")

    cells = gasperini()
    library, has_guide = cells.uns["guides"], (cells.obsm["guide_counts"] >= 5).tocsc()
    ec.tl.screen(cells, "guide_counts", targets=library, control="non-targeting", block="batch")
    columns = library.groupby("target", observed=True).indices
    members = {name: np.flatnonzero(has_guide[:, at].sum(axis=1)) for name, at in columns.items()}
    known = cells.uns["positive_controls"]
    pairs = pd.concat([known, cells.uns["cis_pairs"]]).astype(str)
    pairs = pairs.rename(columns={"target": "grna_target", "gene": "response_id"})
    every = beside_pysceptre("gasperini", cells, "batch", members, pairs)
    is_known = every["study"].isin(known["target"])
    tables |= {"Gasperini, known targets": every[is_known], "Gasperini, genes near enhancers": every[~is_known]}

    def found(table, level):
        return f"{(table['pval'] < level).sum()} ({(table['p_value'] < level).sum()})"

    levels = {"p < 0.01": 0.01, "p < 0.001": 1e-3, "p < 0.0001": 1e-4, "p < 0.00001": 1e-5}
    rows = [
        {"Data": name, "Pairs": len(table)} | {label: found(table, level) for label, level in levels.items()}
        for name, table in tables.items()
    ]
    publish("screens", "power", rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["nulls", "guides", "alike", "power"]:
        globals()[part]()
