"""The genes that go up and those that go down in a single study."""

from itertools import product

import numpy as np
import pandas as pd
import testbed

import equichange as ec

N_DATA_SETS = 5
METHODS = {"de": None, "rbm": {"pool": True, "n_resamples": 200}, "sam": {"n_resamples": 200}}


def lists():
    table = []
    for design, n in [("independent", 3), ("independent", 6), ("independent", 12), ("uneven", 4)]:
        rows = []
        for name, number in product(testbed.REPORTING, range(N_DATA_SETS)):
            effects = testbed.cohort(name).effects
            adata = testbed.fitted(name, effects[None], n, np.random.default_rng([n, number]), design)
            for method, options in METHODS.items():
                if options:
                    getattr(ec.tl, method)(adata, **options)
                result = ec.get.de(adata, key=method)
                log_fc = testbed.by_gene(result[result["padj"] < 0.05], "log_fc", len(effects))
                rows += [(method, sign, *testbed.score(sign * log_fc > 0, sign * effects > 0)) for sign in (1, -1)]
        table.append({"Design": design, "n": n})
        for method, part in pd.DataFrame(rows, columns=["method", "list", "fdr", "true"]).groupby("method"):
            down, up = part.groupby("list")["fdr"].mean()
            table[-1][f"`tl.{method}`"] = f"{up:.3f}, {down:.3f} / {2 * part['true'].mean():.0f}"
    return table


TABLES = {"one-study": lists}
