"""The influenza challenge study."""

from importlib.resources import files

import pandas as pd
from anndata import AnnData


def influenza() -> AnnData:
    """Load blood expression of 17 volunteers before and after a challenge with influenza H3N2.

    The data are from Huang et al. (2011), *PLoS Genetics* 7: e1002234 (GEO GSE30550), as the Bioconductor package
    qusage (Yaari et al. 2013) prepared them. Please cite them.

    Returns
    -------
    51 samples × 4,147 genes of log2 microarray values. `obs` has `subject`, `hours` (0, 69 or 93), `outcome`
    (`symptomatic` or `asymptomatic`) and `sex` (`female` or `male`).

    Examples
    --------
    >>> import equichange as ec
    >>> ec.datasets.influenza().shape
    (51, 4147)
    """
    folder = files(__package__) / "data"
    with (folder / "influenza_expression.csv.gz").open("rb") as file:
        expression = pd.read_csv(file, index_col=0, compression="gzip").rename_axis(None)
    with (folder / "influenza_samples.csv").open("rb") as file:
        obs = pd.read_csv(file, index_col=0, dtype=dict.fromkeys(["subject", "outcome", "sex"], "category"))
    values = expression[obs.index].to_numpy().T.copy()
    return AnnData(values, obs=obs.rename_axis(None), var=expression[[]])
