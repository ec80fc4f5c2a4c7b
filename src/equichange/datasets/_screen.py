"""The counts of a pooled CRISPR screen, with known truth."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._checks.arguments import check_between, check_count

_CONTROL = "non-targeting"
_COUNTS_PER_GENE, _CELL_DISPERSION = 2.0, 0.3
_KNOCKDOWN = -2.5
# The share of the genes that a module moves, and that an odd guide does.
_MODULE_GENES, _OFF_TARGET_GENES = 0.08, 0.02
# Cell states, each of which moves a tenth of the genes together.
_N_STATES, _STATE_SD = 5, 0.3
_MAX_VALUES = 2 * 10**9


def simulate_screen(
    *,
    n_perturbations: int = 30,
    n_genes: int = 500,
    n_cells: int = 100,
    n_controls: int = 1000,
    n_guides: int = 3,
    n_modules: int = 3,
    n_lanes: int = 2,
    cell_lines: Sequence[str] = ("a",),
    active: float = 0.5,
    n_odd_guides: int = 0,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate the counts of a Perturb-seq screen with one guide per cell.

    Counts are negative binomial, and genes vary together with the state of the cell. Lanes differ in depth, in
    expression and in their share of each perturbation. An active perturbation knocks down the gene that it is named
    after, and moves the genes of its module, at a strength of its own. The others do nothing. In every cell line but
    the first, the second module is reversed and the third has no effect.

    Parameters
    ----------
    n_perturbations
        The number of targets, at most `n_genes`.
    n_genes
        Number of genes.
    n_cells
        The typical number of cells per perturbation and cell line. Perturbations vary around it.
    n_controls
        The non-targeting cells of each cell line.
    n_guides
        Guides per target. The control has three times as many.
    n_modules
        The number of sets of perturbations that act alike.
    n_lanes
        Number of lanes.
    cell_lines
        Names of the cell lines.
    active
        The share of the perturbations that do something.
    n_odd_guides
        So many guides also change genes of their own: one of the control, and then one per target, from the last.
    rng
        A seed or a Generator.

    Returns
    -------
    Cells × genes.

    `X`
        Sparse counts.
    `obs`
        `target` (a gene, or `non-targeting`), `guide`, `lane`, `cell_line` and `total_counts`, which includes genes
        that are not in `X`.
    `uns["truth"]`
        A row per cell line, target and gene that changes: `cell_line`, `target`, `gene` and the true `log_fc`.
    `uns["targets"]`
        `target`, and its `module`: a number from 1, or 0 for an inert one.
    `uns["odd_guides"]`
        Their names.

    Examples
    --------
    >>> import equichange as ec
    >>> cells = ec.datasets.simulate_screen(n_perturbations=12, n_genes=100)
    >>> cells.uns["targets"]["module"].tolist()
    [1, 2, 3, 1, 2, 3, 0, 0, 0, 0, 0, 0]
    """
    counts = {"n_genes": n_genes, "n_cells": n_cells, "n_controls": n_controls, "n_guides": n_guides}
    for name, count in (counts | {"n_modules": n_modules, "n_lanes": n_lanes}).items():
        check_count(name, count, 1)
    check_count("n_perturbations", n_perturbations, 1, n_genes)
    check_count("n_odd_guides", n_odd_guides, 0, n_perturbations + 1)
    if active != 1:
        check_between("active", active, 0, 1, include_low=True)
    is_list = np.ndim(cell_lines) == 1 and all(isinstance(name, str) for name in cell_lines)
    if not is_list or not 0 < len(set(cell_lines)) == len(cell_lines):
        raise ValueError(f"`cell_lines` must be a list of different names; got {cell_lines!r}.")
    if len(cell_lines) * (int(n_perturbations) * int(n_cells) + int(n_controls)) * int(n_genes) > _MAX_VALUES:
        raise ValueError(f"Cells × genes would exceed {_MAX_VALUES:,}. Ask for fewer perturbations, cells or genes.")

    random = np.random.default_rng(rng)

    def changes(n_sets: int, share: float, low: float, high: float) -> np.ndarray:
        shape = n_sets, n_genes
        chosen = random.random(shape).argsort(axis=1) < np.ceil(share * n_genes)
        return chosen * random.choice([-1, 1], shape) * random.uniform(low, high, shape)

    genes = np.array([f"gene{number}" for number in range(n_genes)], object)
    targets = [*genes[:n_perturbations], _CONTROL]
    n_active = round(active * n_perturbations)
    modules = np.where(np.arange(n_perturbations) < n_active, np.arange(n_perturbations) % n_modules + 1, 0)
    programs = np.vstack([np.zeros(n_genes), changes(n_modules, _MODULE_GENES, 0.4, 1.5)])
    strength = random.uniform(0.6, 1.2, (n_perturbations, 1))
    off_target = dict(
        zip(range(n_perturbations, -1, -1), changes(n_odd_guides, _OFF_TARGET_GENES, 1.5, 2.5), strict=False)
    )
    states = changes(_N_STATES, 0.1, _STATE_SD, 2 * _STATE_SD)
    baseline = random.normal(0, 1.5, n_genes)
    baseline[:n_perturbations] = np.abs(baseline[:n_perturbations])  # a screen targets genes that are expressed
    lane_shift, lane_depth = random.normal(0, 0.2, (n_lanes, n_genes)), random.normal(0, 0.3, n_lanes)

    blocks, labels, truth = [], [], []
    for number, line in enumerate(cell_lines):
        level = baseline + random.normal(0, 0.5, n_genes)
        level -= np.log2(np.exp2(level).mean() / _COUNTS_PER_GENE)
        response = np.select([modules == 2, modules == 3], [-1, 0], 1)[:, None] if number else 1
        log_fc = np.vstack([response * strength * programs[modules], np.zeros(n_genes)])
        log_fc[np.arange(n_active), np.arange(n_active)] = _KNOCKDOWN
        changed = np.nonzero(log_fc)
        columns = {"target": genes[changed[0]], "gene": genes[changed[1]], "log_fc": log_fc[changed]}
        truth.append(pd.DataFrame({"cell_line": line, **columns}))
        for at, target in enumerate(targets):
            size = n_controls if target == _CONTROL else max(round(n_cells * random.lognormal(0, 0.3)), 1)
            guide = random.integers(n_guides * (3 if target == _CONTROL else 1), size=size)
            lane = random.choice(n_lanes, size, p=random.dirichlet(np.full(n_lanes, 10)))
            depth = random.lognormal(lane_depth[lane], 0.3)
            shifts = lane_shift[lane] + random.normal(size=(size, _N_STATES)) @ states
            shifts[guide == 0] += off_target.get(at, 0)
            expected = depth[:, None] * np.exp2(level + log_fc[at] + shifts)
            values = random.poisson(random.gamma(1 / _CELL_DISPERSION, _CELL_DISPERSION * expected))
            blocks.append(sparse.csr_matrix(values.astype(np.int32)))
            totals = values.sum(axis=1) + random.poisson(depth * 20 * _COUNTS_PER_GENE * n_genes)
            names = {"guide": [f"{target}_g{i + 1}" for i in guide], "lane": [f"lane{i + 1}" for i in lane]}
            labels.append(pd.DataFrame({"target": target, **names, "cell_line": line, "total_counts": totals}))

    obs = pd.concat(labels, ignore_index=True)
    order = random.permutation(len(obs))
    obs = _with_categories(obs).iloc[order].set_axis([f"cell{number}" for number in range(len(obs))])
    uns = {
        "truth": _with_categories(pd.concat(truth, ignore_index=True)),
        "targets": _with_categories(pd.DataFrame({"target": targets[:-1], "module": modules})),
        "odd_guides": np.array([f"{targets[at]}_g1" for at in off_target], object),
    }
    return AnnData(sparse.vstack(blocks, format="csr")[order], obs=obs, var=pd.DataFrame(index=genes), uns=uns)


def _with_categories(table: pd.DataFrame) -> pd.DataFrame:
    """Turn text into categories, in the order of their first appearance."""
    text = table.select_dtypes(exclude="number")
    return table.assign(
        **{name: pd.Categorical.from_codes(*pd.factorize(text[name].to_numpy(object))) for name in text}
    )
