"""The shrunken fold changes of `get.de` against the plain ones, on real effects."""

from itertools import product

import anndata as ad
import numpy as np
import pandas as pd
import testbed
from scipy import sparse
from screen_validation import dealt, nuclei

import equichange as ec

N_DATA_SETS, N_TOP = 5, 100


def summary(table):
    """Score rows of `get.de` that have their `truth`. A precise effect is over twofold, and ten times its error."""
    table = table.dropna(subset="log_fc_shrunk")
    errors = table[["log_fc", "log_fc_shrunk"]].sub(table["truth"], axis=0) ** 2
    precise = table[(table["log_fc"].abs() > 1) & (table["log_fc"].abs() > 10 * table["se"])]
    kept = precise["log_fc_shrunk"] / precise["log_fc"]
    of_studies = errors.groupby(table["study"]).sum()

    def true_size_of_top(column):
        top = table.sort_values(column, key=np.abs, ascending=False).groupby("study").head(N_TOP)
        return (np.sign(top[column]) * top["truth"]).mean()

    return {
        "Squared error, shrunken / plain": f"{errors['log_fc_shrunk'].sum() / errors['log_fc'].sum():.2f}",
        "Worst data set": f"{(of_studies['log_fc_shrunk'] / of_studies['log_fc']).max():.2f}",
        "True change of the top 100: shrunken, plain": ", ".join(
            f"{true_size_of_top(column):.2f}" for column in ("log_fc_shrunk", "log_fc")
        ),
        "Precise effects keep: median, least": f"{kept.median():.0%}, {kept.min():.0%}" if len(kept) else "none",
    }


def of_samples():
    for name, n in product(testbed.REPORTING, (3, 6, 12)):
        effects, fits, tables = testbed.cohort(name).effects, [], []
        for number in range(N_DATA_SETS):
            adata = testbed.fitted(name, effects[None], n, np.random.default_rng([n, number]))
            for found, source in ((fits, adata), (tables, testbed.as_tables(adata))):
                table = ec.get.de(source, shrunk=True)
                found.append(table.assign(study=number, truth=effects[table["gene"].astype(int)]))
        yield {"Data": name, "n": n} | summary(pd.concat(fits))
        if n == 6:
            yield {"Data": f"{name}, as a table", "n": n} | summary(pd.concat(tables))


def of_cells():
    """Each perturbation gets a random half of the effects of an infection, as losses, by thinning real nuclei."""
    cells, losses = nuclei(), -np.abs(testbed.cohort("Pickrell").effects)
    counts = sparse.coo_array(cells.X)
    for n_cells in (30, 100, 400):
        rng = np.random.default_rng(n_cells)
        obs = dealt(cells, n_cells, rng, most=10).obs
        names = obs["target"].cat.categories.drop("control")
        effects = rng.choice(losses, (cells.n_vars, len(names))) * (rng.random((cells.n_vars, len(names))) < 0.5)
        column = names.get_indexer(obs["target"])[counts.row]
        kept = rng.binomial(counts.data.astype(int), np.where(column < 0, 1, 2 ** effects[counts.col, column]))
        screen = ad.AnnData(sparse.csr_array((kept, counts.coords), counts.shape), obs, cells.var)
        # The depth from before the thinning, so that the other genes do not rise.
        screen.obs["total_counts"] = counts.sum(axis=1)
        ec.tl.screen(screen, "target", control="control", donor="donor")
        table = ec.get.de(screen, shrunk=True)
        truth = effects[cells.var_names.get_indexer(table["gene"]), names.get_indexer(table["study"])]
        yield {"Data": "Screen of nuclei", "n": f"{n_cells} cells"} | summary(table.assign(truth=truth))


TABLES = {"shrinkage": lambda: [*of_samples(), *of_cells()]}
