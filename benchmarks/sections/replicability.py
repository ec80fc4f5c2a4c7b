"""The up and the down list of tl.replicability, beside counting the lists that hold a gene."""

from itertools import product

import numpy as np
import pandas as pd
import testbed

import equichange as ec

N_DATA_SETS, N_SAMPLES = 6, 4


def scenarios(name, n_studies, needed, rng):
    """Each study has a half of its own; or the decreases, or all changes, fall one study short of the claim."""
    effects, too_few = testbed.cohort(name).effects, np.arange(n_studies)[:, None] < needed - 1
    yield "own halves", testbed.true_effects(name, "own halves", rng, n_studies)
    yield "only increases", effects * (too_few | (effects > 0))
    yield "none", effects * too_few


def lists():
    table = []
    for design, (n_studies, needed) in product(["independent", "shared control"], [(3, 2), (6, 2), (5, 3), (4, 4)]):
        rows = []
        for name, number in product(testbed.REPORTING, range(N_DATA_SETS)):
            rng = np.random.default_rng([n_studies, number])
            for scenario, effects in scenarios(name, n_studies, needed, rng):
                adata, n_genes = testbed.fitted(name, effects, N_SAMPLES, rng, design), effects.shape[1]
                ec.tl.replicability(adata, min_studies=needed)
                result = ec.get.replicability(adata)
                direction = testbed.by_gene(result[result["padj"] < 0.05], "direction", n_genes)
                log_fc, padj = (testbed.by_study(adata, column, n_genes) for column in ("log_fc", "padj"))
                for way, sign in (("up", 1), ("down", -1)):
                    is_true = (sign * effects > 0).sum(axis=0) >= needed
                    counted = ((sign * log_fc > 0) & (padj < 0.05)).sum(axis=0) >= needed
                    for method, listed in (("`tl.replicability`", direction == way), ("Counting lists", counted)):
                        rows.append((method, scenario, way, *testbed.score(listed, is_true)))
        table.append({"Design": design, "Studies": f"{needed} of {n_studies}"})
        frame = pd.DataFrame(rows, columns=["method", "scenario", "list", "fdr", "true"])
        for method, part in frame.groupby("method", sort=False):
            rates = part.groupby(["scenario", "list"])["fdr"].mean()
            table[-1][method] = f"{rates.mean():.3f}, {rates.max():.3f} / {2 * part['true'].mean():.0f}"
    return table


TABLES = {"replicability": lists}
