"""Single-cell counts of two cohorts, with known truth."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._checks.arguments import check_between, check_count

_STUDIES = ("a", "b")
_CONDITIONS = ("control", "case")
_COUNTS_PER_GENE = 1.0
_CELL_DISPERSION = 0.3
_MAX_VALUES = 2 * 10**9


def simulate_cohorts(
    *,
    n_donors: int = 6,
    n_genes: int = 1000,
    n_cells: int = 50,
    cell_types: Sequence[str] = ("B cell", "Monocyte", "T cell"),
    donor_sd: float = 0.4,
    shared: float = 0.1,
    specific: float = 0.1,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate single-cell counts of two cohorts of cases and controls.

    Counts are negative binomial. Genes differ in abundance, by cell type and by cohort; cells differ in
    depth. Each donor shifts each gene, partly in all cell types alike, so a donor's cells are not
    replicates. Changes are drawn per cell type and cohort, with absolute log2 fold change uniform from 0.5 to 2.

    Parameters
    ----------
    n_donors
        Donors per condition in each cohort.
    n_genes
        Number of genes.
    n_cells
        The typical number of cells per donor and cell type. Samples vary around it.
    cell_types
        Names of the cell types.
    donor_sd
        The typical standard deviation of a gene between donors, in log2 units.
    shared
        The share of genes that change in both cohorts; a fifth of them change inversely.
    specific
        The share of genes that change in the first cohort alone, and likewise in the second.
    rng
        A seed or a Generator.

    Returns
    -------
    Cells × genes.

    `X`
        Sparse counts.
    `obs`
        `study` (`a`, `b`), `donor` (unique across cohorts), `condition` (`control`, `case`), `cell_type`.
    `uns["truth"]`
        A row per cell type and gene, named as in `get.eci`: `group`, `gene`, the true log2 fold changes
        `log_fc_a` and `log_fc_b`, and the true `call`.

    Examples
    --------
    >>> import equichange as ec
    >>> cells = ec.datasets.simulate_cohorts(n_genes=200)
    >>> cells.obs["donor"].nunique()
    24
    >>> cells.uns["truth"].query("group == 'T cell'")["call"].value_counts().to_dict()
    {'none': 180, 'equivalent': 16, 'inverse': 4}
    """
    for name, count in (("n_donors", n_donors), ("n_genes", n_genes), ("n_cells", n_cells)):
        check_count(name, count, 1)
    for name, value, high in (("donor_sd", donor_sd, 3), ("shared", shared, 1), ("specific", specific, 0.5)):
        check_between(name, value, 0, high, include_low=True)
    if shared + 2 * specific > 1:
        raise ValueError("`shared` and twice `specific` are shares of the genes, so their sum is at most 1.")
    is_list = np.ndim(cell_types) == 1 and all(isinstance(name, str) for name in cell_types)
    if not is_list or not 0 < len(set(cell_types)) == len(cell_types):
        raise ValueError(f"`cell_types` must be a list of different names; got {cell_types!r}.")
    if 4 * int(n_donors) * len(cell_types) * int(n_cells) * int(n_genes) > _MAX_VALUES:
        raise ValueError(f"Cells × genes would exceed {_MAX_VALUES:,}. Ask for fewer donors, cells or genes.")

    random = np.random.default_rng(rng)
    shape = (len(cell_types), n_genes)
    log_fc = np.stack([_draw_changes(random, n_genes, shared, specific) for _ in cell_types], axis=1)
    baseline = random.normal(0, 2, n_genes) + random.normal(0, 1, shape)
    baseline -= np.log2(np.exp2(baseline).mean(axis=1, keepdims=True) / _COUNTS_PER_GENE)
    cohort_shift = random.normal(0, 0.3, (len(_STUDIES), n_genes))
    gene_sd = donor_sd * np.sqrt(10 / random.chisquare(10, n_genes))

    blocks, samples = [], []
    for cohort, is_case, number in product(range(2), range(2), range(n_donors)):
        study, condition = _STUDIES[cohort], _CONDITIONS[is_case]
        donor_shift = gene_sd * (random.normal(size=n_genes) + random.normal(size=shape)) / np.sqrt(2)
        means = np.exp2(baseline + cohort_shift[cohort] + donor_shift + is_case * log_fc[cohort])
        donor_depth = random.normal(0, 0.2)
        for cell_type, mean in zip(cell_types, means, strict=True):
            size = max(round(n_cells * random.lognormal(0, 0.4)), 1)
            expected = random.lognormal(donor_depth, 0.3, (size, 1)) * mean
            counts = random.poisson(random.gamma(1 / _CELL_DISPERSION, _CELL_DISPERSION * expected))
            blocks.append(sparse.csr_matrix(counts.clip(max=2**31 - 1).astype(np.int32)))
            samples += [(study, f"{study}{is_case * n_donors + number + 1}", condition, cell_type)] * size

    labels = pd.DataFrame(samples, columns=["study", "donor", "condition", "cell_type"])
    obs = pd.DataFrame({name: _in_order(column) for name, column in labels.items()})
    obs.index = [f"cell{number}" for number in range(len(obs))]
    genes = [f"gene{number}" for number in range(n_genes)]
    a, b = log_fc.reshape(2, -1)
    truth = {
        "group": _in_order(np.repeat(list(cell_types), n_genes)),
        "gene": _in_order(np.tile(genes, len(cell_types))),
        "log_fc_a": a,
        "log_fc_b": b,
        "call": pd.Categorical.from_codes(
            np.select([a * b > 0, a * b < 0], [0, 1], 2), ["equivalent", "inverse", "none"]
        ),
    }
    counts = sparse.vstack(blocks, format="csr")
    return AnnData(counts, obs=obs, var=pd.DataFrame(index=genes), uns={"truth": pd.DataFrame(truth)})


def _draw_changes(random: np.random.Generator, n_genes: int, shared: float, specific: float) -> np.ndarray:
    """Return cohorts × genes log2 fold changes."""
    n_shared, n_specific = round(shared * n_genes), round(specific * n_genes)
    both, only_a, only_b, _ = np.split(random.permutation(n_genes), np.cumsum([n_shared, n_specific, n_specific]))
    direction = np.zeros((2, n_genes))
    direction[:, both] = direction[0, only_a] = direction[1, only_b] = 1
    direction[1, both[: round(n_shared / 5)]] = -1
    return direction * random.choice([-1, 1], n_genes) * random.uniform(0.5, 2, (2, n_genes)) + 0.0


def _in_order(labels: np.ndarray | pd.Series) -> pd.Categorical:
    return pd.Categorical.from_codes(*pd.factorize(np.asarray(labels, dtype=object)))
